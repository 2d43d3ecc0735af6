//! Records of what took effect without the core's lock: the end of a grant must not wait for it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Core;
use crate::journal::{Event, Process};

/// The records of one revocation or expiry.
pub struct Posted {
    /// The command that asked, with its `process` record.
    pub by: Option<(Process, Event)>,
    pub events: Vec<Event>,
}

/// Records that wait for the journal, the oldest first.
#[derive(Clone, Default)]
pub struct Outbox(Arc<Mutex<Vec<Posted>>>);

impl Outbox {
    /// Runs `act`, which must not wait, and posts its records in the same step. So whoever has seen
    /// its effect finds them here.
    pub fn post<T>(&self, posted: Posted, act: impl FnOnce() -> T) -> T {
        let mut waiting = self.0.lock();
        if !posted.events.is_empty() {
            waiting.push(posted);
        }
        act()
    }
}

impl Core {
    pub fn outbox(&self) -> Outbox {
        self.outbox.clone()
    }

    /// Writes what has been posted. What a full disk refuses stays for the next call.
    pub fn record_posted(&mut self) {
        let mut taken = std::mem::take(&mut *self.outbox.0.lock());
        while let Some(Posted { by, events }) = taken.first_mut() {
            if let Some((process, introduction)) = by.take() {
                let process = self.introduce(process, introduction);
                events.iter_mut().for_each(|event| event.process = Some(process.clone()));
            }
            while let Some(event) = events.first() {
                if let Err(error) = self.journal.append(event) {
                    log::warn!("cannot write the journal: {error}");
                    self.outbox.0.lock().splice(..0, taken);
                    return;
                }
                events.remove(0);
            }
            taken.remove(0);
        }
    }

    /// Asks whether a grant is in force, for a record that follows under the same lock. If the grant
    /// has ended, the journal says so first. If it ends later, the journal says so after.
    pub fn check_grant(&mut self, is_granted: impl FnOnce() -> bool) -> bool {
        self.record_posted();
        let granted = is_granted();
        if !granted {
            self.record_posted();
        }
        granted
    }
}
