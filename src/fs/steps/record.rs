//! Records an intent, then acts on it. Nothing happens unless the journal has taken the record.

use std::io;

use rustix::io::Errno;

use super::gather::gather;
use super::hashes::note_if_passed;
use super::scans::scan_within;
use crate::fs::parts::Parts;
use crate::gate::{Applied, Grounds, Mutation};
use crate::holding::Entry;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::tree::Stat;
use crate::version::Side;

/// What has to happen before the record of `intent` is written.
pub fn prepare(parts: &mut Parts, intent: &Event) -> io::Result<()> {
    intent.path.iter().chain(&intent.from).for_each(|path| scan_within(parts, path));
    note_if_passed(&parts.unseen, intent)
}

/// `intent` is on the record.
pub fn note(parts: &mut Parts, intent: &Event) {
    if let Some(view) = intent.run.and_then(|run| parts.views.of_run(run)) {
        view.written.note_record();
    }
    if is_agents_work(intent) {
        parts.pauses.agent_wrote();
    }
    intent.old.iter().for_each(|old| parts.unflushed.add(old));
}

/// Whether a savepoint would differ for it. A build's private files and git's index do not count.
fn is_agents_work(intent: &Event) -> bool {
    let is_git_data = || intent.rule.as_deref().map(RuleClass::of) == Some(RuleClass::GitShared);
    intent.view.is_some_and(Side::is_confined)
        && (intent.verdict != Some(Verdict::Private) || is_git_data())
}

/// Records the intent of a change to the holding area. Give the outcome to [`outcome`].
pub fn intent(parts: &mut Parts, intent: &Event) -> io::Result<()> {
    prepare(parts, intent)?;
    if is_of_file_that_can_land(parts, intent) {
        parts.journal.append(intent)?;
    } else {
        gather(&parts.journal, &*parts.notifier, intent)?;
    }
    note(parts, intent);
    Ok(())
}

/// A record's verdict is only what the rules now say of its `path`. The file may be held all the
/// same: as the source of a move, or from before the rules made its path private.
fn is_of_file_that_can_land(parts: &Parts, intent: &Event) -> bool {
    let entry = |path: &RelPath| Some(parts.holding.entry(intent.view?, path.as_bytes())?.1);
    let can_land = |entry: &Entry| !entry.details.private || entry.is_ignored_output();
    intent.path.as_ref().and_then(entry).is_some_and(can_land)
        || intent.from.as_ref().is_some_and(|from| entry(from).is_none_or(can_land))
}

/// Records a failure to act on `intent`, and passes the result on.
pub fn outcome<T>(parts: &Parts, intent: &Event, result: io::Result<T>) -> io::Result<T> {
    // The caller gets the first error, which matters more than the loss of this record.
    result.inspect_err(|error| drop(parts.journal.append(&intent.failure(error))))
}

/// Has the gate record and make a change to the real tree.
pub fn real(
    parts: &mut Parts,
    event: &Event,
    mutation: Mutation,
    grounds: &[Grounds],
) -> io::Result<Applied> {
    real_unless_changed(parts, event, mutation, grounds, None)
}

/// As [`real`]. With `saved`, it fails with `ESTALE` unless the path still has what was saved.
pub fn real_unless_changed(
    parts: &mut Parts,
    event: &Event,
    mutation: Mutation,
    grounds: &[Grounds],
    saved: Option<Option<Stat>>,
) -> io::Result<Applied> {
    prepare(parts, event)?;
    let mut permit = parts.gate.permit(mutation, grounds, event)?;
    if let Some(before) = saved {
        permit = permit.unless_changed(before);
    }
    let (seq, applied) = (permit.record(), permit.apply());
    if seq.is_some() {
        note(parts, event);
    }
    applied
}

/// Call it before `bytes` of `path` go into the store or the holding area. It refuses, on the record,
/// once the state has reached its size limit.
pub fn take_room(parts: &mut Parts, path: Option<&RelPath>, bytes: u64) -> io::Result<()> {
    if bytes > 0 && parts.limit.is_reached() {
        return refuse_room(parts, path);
    }
    parts.limit.charge(bytes);
    Ok(())
}

pub fn refuse_room(parts: &mut Parts, path: Option<&RelPath>) -> io::Result<()> {
    parts.limit.note_refusal();
    let detail = Some("the state is at its size limit; see `holdfs gc`".into());
    parts.journal.append(&Event {
        op: Op::Failed,
        path: path.cloned(),
        detail,
        ..Event::default()
    })?;
    Err(Errno::DQUOT.into())
}
