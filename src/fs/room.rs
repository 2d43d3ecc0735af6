//! Refuses a view's write that would add to the state, once that has reached its size limit.

use std::io;

use rustix::io::Errno;

use super::Core;
use crate::journal::{Event, Op};
use crate::path::RelPath;

impl Core {
    /// The size limit, if the state has reached it.
    pub fn reached_limit(&mut self) -> Option<u64> {
        self.limit.is_reached().then_some(self.limit.bytes())
    }

    /// The same, if a write has been refused for it. This measures nothing otherwise.
    pub fn refused_at_limit(&mut self) -> Option<u64> {
        self.limit.has_refused.then(|| self.reached_limit()).flatten()
    }

    /// Before `bytes` of `path` go into the store or the holding area.
    pub(super) fn claim_room(&mut self, path: Option<&RelPath>, bytes: u64) -> io::Result<()> {
        if bytes > 0 && self.limit.is_reached() {
            return self.refuse_room(path);
        }
        self.limit.charge(bytes);
        Ok(())
    }

    /// The same for an allocation, which could take a whole disk in one call.
    pub(super) fn claim_all_room(&mut self, path: Option<&RelPath>, bytes: u64) -> io::Result<()> {
        if bytes > self.limit.bytes() {
            self.refuse_room(path)
        } else {
            self.claim_room(path, bytes)
        }
    }

    fn refuse_room(&mut self, path: Option<&RelPath>) -> io::Result<()> {
        self.limit.has_refused = true;
        let detail = Some("the state is at its size limit; see `holdfs gc`".into());
        let event = Event { op: Op::Failed, path: path.cloned(), detail, ..Event::default() };
        self.journal.append(&event)?;
        Err(Errno::DQUOT.into())
    }
}
