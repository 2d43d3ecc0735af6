//! Writes the records of one jail or mount.

use std::io;

use crate::journal::{Event, SharedJournal};

/// Names a jail or a plain mount in the journal.
#[derive(Clone, Copy)]
pub struct RunId {
    /// The `seq` of the view's `mount` record.
    run: u64,
    /// The `seq` of a jail's `start` record.
    jail: Option<u64>,
}

impl RunId {
    pub fn of_mount(run: u64) -> Self {
        Self { run, jail: None }
    }

    pub fn of_jail(run: u64, jail: u64) -> Self {
        Self { run, jail: Some(jail) }
    }

    /// The number of its view, which jails share.
    pub fn view(self) -> u64 {
        self.run
    }

    pub fn is_jail(self) -> bool {
        self.jail.is_some()
    }

    /// What `status` shows and `--run` takes.
    pub fn number(self) -> u64 {
        self.jail.unwrap_or(self.run)
    }

    /// Marks an event as belonging to this jail or mount.
    pub fn stamp(self, event: Event) -> Event {
        Event { run: Some(self.run), jail: self.jail, ..event }
    }
}

#[derive(Clone)]
pub struct Recorder {
    journal: SharedJournal,
    id: RunId,
}

impl Recorder {
    pub fn new(journal: SharedJournal, id: RunId) -> Self {
        Self { journal, id }
    }

    pub fn id(&self) -> RunId {
        self.id
    }

    pub fn record(&self, event: Event) -> io::Result<u64> {
        let mut journal = self.journal.lock();
        journal.write_posted();
        journal.append(&self.id.stamp(event))
    }

    /// Records the use of a grant, or else its refusal. `event` is told which of the two it is.
    pub fn record_use(
        &self,
        is_granted: impl FnOnce() -> bool,
        event: impl FnOnce(bool) -> Option<Event>,
    ) -> io::Result<()> {
        let mut journal = self.journal.lock();
        let event = event(journal.check_grant(is_granted));
        event.map_or(Ok(()), |event| journal.append(&self.id.stamp(event)).map(drop))
    }
}
