//! Looks for planted instructions in what a view has read. Flagged text gets a record and a row in
//! `status`, and may make the view stricter.

use jiff::Timestamp;

use super::hashes::record_hashes_within;
use crate::fs::parts::{Parts, Scan, ViewId};
use crate::journal::{Event, Op};
use crate::origins::{Flag, Hint};
use crate::path::RelPath;
use crate::tree::Stat;

/// The record of something about the version of a file that a view has read.
pub fn read_event(parts: &Parts, view: ViewId, op: Op, path: &RelPath, stat: &Stat) -> Event {
    let (size, mtime) = (Some(stat.size), Timestamp::try_from(stat.mtime).ok());
    Event { path: Some(path.clone()), size, mtime, ..parts.views[view].event(op) }
}

/// The files at and beneath `top` that wait to be scanned.
pub fn waiting(parts: &Parts, top: &RelPath) -> impl Iterator<Item = (ViewId, RelPath)> {
    let of_view = |view: ViewId| {
        parts.views[view].reads.unscanned_within(top).map(move |path| (view, path.clone()))
    };
    parts.views.iter().flat_map(move |view| of_view(view.id()))
}

/// `None` if the file no longer waits.
pub fn open(parts: &Parts, (view, path): &(ViewId, RelPath)) -> Option<Scan> {
    parts.views.get(*view)?.reads.open_scan(*view, parts.overlay_of(*view), path)
}

/// Records what a scan found, unless the file has been scanned or read anew meanwhile.
pub fn finish(parts: &mut Parts, scan: Scan) {
    if parts.views.get_mut(scan.view).is_some_and(|view| view.reads.finish_scan(&scan)) {
        note_flags(parts, scan.view, &scan.path, &scan.stat, scan.flags);
    }
}

/// Scans what still waits at and beneath `top`, before it changes.
pub fn scan_within(parts: &mut Parts, top: &RelPath) {
    for file in Vec::from_iter(waiting(parts, top)) {
        if let Some(mut scan) = open(parts, &file) {
            scan.run();
            finish(parts, scan);
        }
    }
}

pub fn note_flags(parts: &mut Parts, view: ViewId, path: &RelPath, stat: &Stat, flags: Vec<Flag>) {
    for Flag { pattern, says, line } in flags {
        let read = Event { line: Some(line), ..read_event(parts, view, Op::Hint, path, stat) };
        let (pattern, says) = (pattern.to_owned(), says.to_owned());
        let (rule, detail) = (Some(pattern.clone()), Some(says.clone()));
        parts.journal.append_or_warn(&Event { rule, detail, ..read.clone() });
        let switched = parts.views[view].policy().awaits_hint();
        if switched {
            hold_all(parts, view);
            parts.journal.append_or_warn(&Event { op: Op::Tighten, ..read });
        }
        let (path, run) = (crate::mask::path(path), parts.views[view].run());
        parts.hints.add(Hint { path, line, pattern, says, run, switched });
    }
}

/// It cannot fail, and it lasts through a reload, which keeps each policy's options.
fn hold_all(parts: &mut Parts, view: ViewId) {
    // What was written so far is on the record with the verdict that it had.
    if let Err(error) = record_hashes_within(parts, &RelPath::root()) {
        log::warn!("cannot write the journal: {error}");
    }
    let policy = parts.views[view].policy().holding_all();
    parts.views.set_policy(view, policy.into());
}
