//! The journal behind a lock of its own, so that any thread can write a record without the core.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::Size;
use super::notary::Notary;
use super::record::{Event, Process};
use super::writer::Journal;
use crate::error::Result;

#[derive(Clone)]
pub struct SharedJournal(Arc<Locks>);

/// In the order in which they are taken.
struct Locks {
    /// Held while a seal waits for the disk, so that seals are written in order.
    sealing: Mutex<()>,
    journal: Mutex<Journal>,
    /// Records that wait for the journal, the oldest first.
    posted: Mutex<Vec<Posted>>,
}

/// The records of one revocation or expiry. The end of a grant must not wait even for the disk.
pub struct Posted {
    /// The command that asked, with its `process` record.
    pub by: Option<(Process, Event)>,
    pub events: Vec<Event>,
}

/// The journal's lock. While somebody has it, nobody else's record comes between theirs.
pub struct Appending<'a> {
    journal: MutexGuard<'a, Journal>,
    posted: &'a Mutex<Vec<Posted>>,
}

impl SharedJournal {
    pub fn open(dir: &Path) -> Result<Self> {
        let journal = Mutex::new(Journal::open(dir)?);
        Ok(Self(Arc::new(Locks { sealing: Mutex::default(), journal, posted: Mutex::default() })))
    }

    pub fn lock(&self) -> Appending<'_> {
        Appending { journal: self.0.journal.lock(), posted: &self.0.posted }
    }

    /// Returns the record's `seq`.
    pub fn append(&self, event: &Event) -> io::Result<u64> {
        self.lock().append(event)
    }

    /// As [`Journal::gather`].
    pub fn gather(&self, event: &Event, began: impl FnOnce()) -> io::Result<u64> {
        self.0.journal.lock().gather(event, began)
    }

    pub fn write_gathered(&self) -> io::Result<()> {
        self.0.journal.lock().write_gathered()
    }

    /// For a record whose loss must not fail what the caller does.
    pub fn append_or_warn(&self, event: &Event) {
        if let Err(error) = self.append(event) {
            log::warn!("cannot write the journal: {error}");
        }
    }

    /// As [`Journal::seal`]. Others go on appending while this waits for the disk.
    pub fn seal(&self) -> io::Result<()> {
        let _sealing = self.0.sealing.lock();
        let Some(unsealed) = self.0.journal.lock().unsealed()? else { return Ok(()) };
        let head = unsealed.seal()?;
        self.0.journal.lock().note_sealed(head);
        Ok(())
    }

    /// Syncing this file makes every record so far durable.
    pub fn sync_handle(&self) -> io::Result<Arc<File>> {
        self.0.journal.lock().sync_handle()
    }

    pub fn size(&self) -> Size {
        self.0.journal.lock().size()
    }

    pub fn notary(&self) -> Arc<Notary> {
        self.0.journal.lock().notary()
    }

    /// Runs `act`, which must not wait, and posts its records in the same step. So whoever has seen
    /// its effect finds the records, and [`Appending::write_posted`] writes them.
    pub fn post<T>(&self, posted: Posted, act: impl FnOnce() -> T) -> T {
        let mut waiting = self.0.posted.lock();
        if !posted.events.is_empty() {
            waiting.push(posted);
        }
        act()
    }
}

impl Appending<'_> {
    pub fn append(&mut self, event: &Event) -> io::Result<u64> {
        self.journal.append(event)
    }

    pub(super) fn write_gathered(&mut self) -> io::Result<()> {
        self.journal.write_gathered()
    }

    /// The `seq` that the next record gets.
    pub fn next_seq(&self) -> u64 {
        self.journal.next_seq()
    }

    /// Writes `event` as the record of `process`, which comes back with its id. A full disk must not
    /// stop a read or a revocation, so after a failure it comes back without one.
    pub fn introduce(&mut self, process: Process, event: Event) -> Arc<Process> {
        let known = Arc::new(Process { id: Some(self.next_seq()), ..process.clone() });
        let recorded = self.append(&Event { process: Some(known.clone()), ..event });
        recorded.map_or_else(|_| Arc::new(process), |_| known)
    }

    /// Writes what has been posted. What a full disk refuses stays for the next call.
    pub fn write_posted(&mut self) {
        let mut taken = std::mem::take(&mut *self.posted.lock());
        while let Some(Posted { by, events }) = taken.first_mut() {
            if let Some((process, introduction)) = by.take() {
                let process = self.introduce(process, introduction);
                events.iter_mut().for_each(|event| event.process = Some(process.clone()));
            }
            while let Some(event) = events.first() {
                if let Err(error) = self.append(event) {
                    log::warn!("cannot write the journal: {error}");
                    self.posted.lock().splice(..0, taken);
                    return;
                }
                events.remove(0);
            }
            taken.remove(0);
        }
    }

    /// Asks whether a grant is in force, for a record that follows under this lock. If the grant
    /// has ended, the journal says so first. If it ends later, the journal says so after.
    pub fn check_grant(&mut self, is_granted: impl FnOnce() -> bool) -> bool {
        self.write_posted();
        let granted = is_granted();
        if !granted {
            self.write_posted();
        }
        granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{Op, Reader};

    #[test]
    fn the_end_of_a_grant_waits_for_no_writer_and_is_recorded_before_its_refusal() {
        let dir = tempfile::tempdir().unwrap();
        let journal = SharedJournal::open(dir.path()).unwrap();
        let event = |op| Event { op, ..Event::default() };
        let mut appending = journal.lock();
        let is_granted =
            || journal.post(Posted { by: None, events: vec![event(Op::Revoke)] }, || false);
        assert!(!appending.check_grant(is_granted));
        appending.append(&event(Op::Read)).unwrap();
        let mut ops = Vec::new();
        Reader::new(dir.path()).each(|record| ops.push(record.event.op)).unwrap();
        assert_eq!(ops, [Op::Revoke, Op::Read]);
    }
}
