//! Dropping the oldest segments. A signed `prune` record comes first, and stays in the chain. So
//! [`super::verify`] can tell this from a deletion by hand, wherever a crash stops it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::{
    Event, Op, PassedValues, Process, Reader, Record, SharedJournal, Unsearched, checkpoint,
    segment,
};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;

/// What a `prune` record says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pruning {
    /// Its own `seq`.
    pub record: u64,
    pub time: String,
    /// The last record that goes.
    pub through: u64,
}

/// Drops the segments before the one that begins with the record `keep_from`. It drops nothing from
/// a damaged journal, or without a signature. It may wait for ssh-agent, and for a `verify` to end.
pub fn prune(journal: &SharedJournal, dir: &Path, keep_from: u64, by: &Arc<Process>) -> Result<()> {
    announce(journal, dir, keep_from, by)?;
    let removed = remove_segments(dir, keep_from);
    journal.size().measure(dir);
    removed.doing(format_args!("drop old segments from {}", show(dir)))
}

pub(super) fn announce(
    journal: &SharedJournal,
    dir: &Path,
    keep_from: u64,
    by: &Arc<Process>,
) -> Result<()> {
    // Dropping the damaged part would make the journal look whole.
    super::verify(dir, |_, _| Ok(()))?;
    restate(journal, dir, keep_from)?;
    let (through, process) = (Some(keep_from - 1), Some(by.clone()));
    let intent = Event { op: Op::Prune, through, process, ..Event::default() };
    let seq = journal.append(&intent).doing("write the journal")?;
    sign_up_to(journal, dir, seq).inspect_err(|error| {
        let failure = intent.failure(&io::Error::other(error.message.clone()));
        journal.append_or_warn(&Event { through, ..failure });
    })
}

/// Records again what must stay out of bundles and patches, for when the records before `keep_from`
/// have gone.
fn restate(journal: &SharedJournal, dir: &Path, keep_from: u64) -> Result<()> {
    let (mut reader, mut values) = (Reader::new(dir), PassedValues::default());
    let mut unsearched = Unsearched::default();
    let mut take = |record: Record| {
        // The search of a jail that stays says nothing of the versions that the runs before it had.
        if record.seq < keep_from || record.event.op != Op::Start {
            unsearched.take(&record);
        }
        let Record { seq, mut event, .. } = record;
        // A restated path counts for every run, so a record that stays adds none. Its content does
        // count, since only a dropped record may say what a merge made of it.
        if seq >= keep_from && matches!(event.op, Op::Sensitive | Op::Read) {
            event.path = None;
        }
        values.take(&event);
    };
    reader.each(&mut take)?;
    // A move that came between the reading and the new records would be missed.
    let mut journal = journal.lock();
    journal.write_gathered().doing("write the journal")?;
    reader.each(take)?;
    let mut events = values.restate(unsearched.files(|view| view < keep_from)).into_iter();
    events.try_for_each(|event| journal.append(&event).map(drop)).doing("write the journal")
}

fn sign_up_to(journal: &SharedJournal, dir: &Path, seq: u64) -> Result<()> {
    journal.seal().doing("seal the journal")?;
    journal.notary().catch_up()?;
    if checkpoint::end(dir)?.last.is_none_or(|last| last.seq < seq) {
        return Err(Error::new("there is no key to sign with").hint("`holdfs doctor` says why"));
    }
    Ok(())
}

/// The oldest goes first, so that what is left is always one chain.
fn remove_segments(dir: &Path, keep_from: u64) -> io::Result<()> {
    let no_verifier = File::open(dir)?;
    no_verifier.lock()?;
    for first in segment::list(dir)?.into_iter().take_while(|first| *first < keep_from) {
        let path = segment::path(dir, first);
        own_files::remove(&path).and_then(|()| own_files::flush_name(&path))?;
    }
    Ok(())
}

/// No segment is dropped while the result lives. It is `None` if there is no journal to lock.
pub(super) fn postpone(dir: &Path) -> Option<File> {
    File::open(dir).ok().filter(|dir| dir.lock_shared().is_ok())
}

/// Fails if the journal no longer has the record that gave a run or a savepoint its `number`.
pub fn check_not_pruned(dir: &Path, what: &str, number: u64) -> Result<()> {
    let first = super::first(dir)?;
    if (1..first).contains(&number) {
        return Err(Error::new(format_args!(
            "{what} {number} is older than the journal, which now begins at record {first}"
        ))
        .hint("`holdfs gc` drops old records, and `holdfs verify` says when it did"));
    }
    Ok(())
}

/// The error for a journal in which no run begins.
pub fn no_run(dir: &Path) -> Error {
    let message = match super::first(dir) {
        Ok(2..) => "this project has had no run since `holdfs gc` dropped its old records",
        _ => "this project has had no run",
    };
    Error::new(message).hint("begin one with `holdfs run`")
}
