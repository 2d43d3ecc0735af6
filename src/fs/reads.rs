//! Puts the first read of each version of a file on the record, and has its text scanned.
//!
//! Opening counts as reading, since the kernel may answer the reads from its own pages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use foldhash::HashMap;
use jiff::Timestamp;

use super::handles::Backed;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place};
use super::{Caller, Core, ViewId};
use crate::journal::{Event, Op};
use crate::origins::{self, Flag};
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};
use crate::version::{Kind, Side};

/// How many files are opened at once for scanning.
const BATCH: usize = 32;

/// One view's.
#[derive(Default)]
pub struct Reads {
    seen: HashMap<RelPath, Stamp>,
    /// A file stays here while it is being scanned, so that settling cannot miss it.
    unscanned: BTreeMap<RelPath, (Backing, Stat)>,
}

impl Reads {
    pub fn has_seen(&self, path: &RelPath, stat: &Stat) -> bool {
        self.seen.get(path) == Some(&stat.stamp())
    }
}

/// A file to scan outside the lock.
pub struct Scan {
    view: ViewId,
    path: RelPath,
    stat: Stat,
    file: Option<File>,
    flags: Vec<Flag>,
}

impl Scan {
    pub fn run(&mut self) {
        if let Some(file) = self.file.take() {
            match origins::scan(&file, self.stat.size) {
                Ok(flags) => self.flags = flags,
                Err(error) => log::warn!("cannot scan {:?}: {error}", self.path),
            }
        }
    }
}

impl Core {
    /// The view is opening `file`, which is no secret of the agent view, and may read it.
    pub(super) fn note_read(
        &mut self,
        caller: &Caller,
        id: NodeId,
        path: &RelPath,
        Backed { file, stat }: &Backed,
    ) -> io::Result<()> {
        if path.is_in_git() {
            return Ok(());
        }
        let view = caller.view;
        let (stat, this) = (*stat, &self.views[view]);
        if this.reads.has_seen(path, &stat) || stat.shape.kind != Kind::File {
            return Ok(());
        }
        let backing = this.nodes.get(id)?.backing;
        let object = if let Backing::Held(object) = backing { Some(object) } else { None };
        // The IDE view reads nothing held but its swap files, and it is refused no secret.
        let real = Found { stat, place: Place::Real };
        if this.side == Side::Ide
            && (object.is_some() || self.secret(&this.policy, path, real).is_some())
        {
            return Ok(());
        }
        // The next verdict depends on the scan, and the open fails if there can be none.
        let is_urgent = this.policy.awaits_hint();
        let flags = if is_urgent { origins::scan(file, stat.size)? } else { Vec::new() };
        let (jail, process) = (caller.process.jail, Some(caller.process.clone()));
        let seen =
            Event { op: Op::Seen, object, jail, process, ..self.read_event(view, path, &stat) };
        // A full disk must not stop reads. The next open tries again.
        if self.journal.append(&seen).is_ok() {
            self.views[view].reads.seen.insert(path.clone(), stat.stamp());
        }
        self.flagged(view, path, &stat, flags);
        if !is_urgent {
            let unscanned = &mut self.views[view].reads.unscanned;
            if unscanned.is_empty() {
                self.host.scans_waiting();
            }
            unscanned.insert(path.clone(), (backing, stat));
        }
        Ok(())
    }

    /// A writer that comes back to its own file reads no news, and must not pay for a scan each time.
    pub(super) fn is_own_version(&self, view: ViewId, id: NodeId, stat: &Stat) -> bool {
        let this = &self.views[view];
        this.nodes.get(id).is_ok_and(|node| {
            matches!(node.backing, Backing::Held(_))
                || self.dirty.get(&node.backing).is_some_and(|it| it.view == view)
                || self.is_own(view, stat)
        })
    }

    pub(super) fn read_event(&self, view: ViewId, path: &RelPath, stat: &Stat) -> Event {
        Event {
            path: Some(path.clone()),
            size: Some(stat.size),
            mtime: Timestamp::try_from(stat.mtime).ok(),
            view: Some(self.views[view].side),
            run: Some(self.views[view].run),
            ..Event::default()
        }
    }

    /// Some of the files that wait to be scanned, or none if none does.
    pub fn next_scans(&self) -> Vec<Scan> {
        let waiting =
            self.views.ids().into_iter().flat_map(|view| {
                self.views[view].reads.unscanned.keys().map(move |path| (view, path))
            });
        waiting.take(BATCH).filter_map(|(view, path)| self.open_scan(view, path)).collect()
    }

    fn open_scan(&self, view: ViewId, path: &RelPath) -> Option<Scan> {
        let (backing, stat) = *self.views[view].reads.unscanned.get(path)?;
        let file = match backing {
            Backing::Held(object) => self.holding.open_to_read(object),
            _ => self.tree.open(path),
        };
        // What the host has put there since was not read.
        let is_same = |now: Stat| (now.id, now.size, now.mtime) == (stat.id, stat.size, stat.mtime);
        let file = file.ok().filter(|file| Stat::of(file).is_ok_and(is_same));
        Some(Scan { view, path: path.clone(), stat, file, flags: Vec::new() })
    }

    /// Records what a scan found, unless the file has been scanned or read anew meanwhile.
    pub fn scanned(&mut self, Scan { view, path, stat, flags, .. }: Scan) {
        let Some(this) = self.views.get_mut(view) else { return };
        if this.reads.unscanned.get(&path).is_some_and(|it| it.1 == stat) {
            this.reads.unscanned.remove(&path);
            self.flagged(view, &path, &stat, flags);
        }
    }

    /// Scans what still waits at and beneath `top`, before it changes or a person is told.
    pub(super) fn scan_within(&mut self, top: &RelPath) {
        for view in self.views.ids() {
            let unscanned = &self.views[view].reads.unscanned;
            if unscanned.is_empty() {
                continue;
            }
            let beneath = top.beneath();
            let beneath = unscanned.range::<[u8], _>(beneath.bounds()).map(|(path, _)| path);
            for path in [top].into_iter().chain(beneath).cloned().collect::<Vec<_>>() {
                if let Some(mut scan) = self.open_scan(view, &path) {
                    scan.run();
                    self.scanned(scan);
                }
            }
        }
    }
}
