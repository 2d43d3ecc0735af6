//! Records what changes nothing in the real tree.

use std::io;

use crate::fs::parts::{Notifier, Work};
use crate::journal::{Event, SharedJournal};

/// The record of a first read or of a private file may wait in memory for a second, and any other is
/// written now.
pub fn gather(journal: &SharedJournal, notifier: &dyn Notifier, event: &Event) -> io::Result<u64> {
    journal.gather(event, || notifier.wake(Work::Records))
}
