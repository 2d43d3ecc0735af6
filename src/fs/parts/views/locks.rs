//! The file locks on one open node. Each lock owner gets an open file description of its own, so
//! the kernel does the bookkeeping, and on a passing file the host's processes see the locks too.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use crate::gate::{LockFile, Lockable};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockOwner {
    /// `fcntl` locks.
    Records(u64),
    Flock(u64),
}

#[derive(Default)]
pub struct Locks {
    /// What is locked. It stays the same while the file is open, even if the file crosses the gate.
    subject: Option<Lockable>,
    hands_over: bool,
    /// Each owner's description, and the handle that it last came through.
    owners: HashMap<LockOwner, (Arc<LockFile>, u64)>,
}

impl Locks {
    pub fn has_subject(&self) -> bool {
        self.subject.is_some()
    }

    pub fn set_subject(&mut self, subject: Lockable) {
        self.subject = Some(subject);
    }

    /// Whether the locks hand data over between the view and the host. Whoever takes such a lock
    /// must find what the last holder wrote, which the kernel's caches of a view would otherwise
    /// show only some milliseconds later.
    pub fn hands_over(&self) -> bool {
        self.hands_over
    }

    pub fn begin_handing_over(&mut self) {
        self.hands_over = true;
    }

    pub fn knows(&self, owner: LockOwner) -> bool {
        self.owners.contains_key(&owner)
    }

    /// The description on which to take the owner's locks.
    pub fn file_of(&mut self, owner: LockOwner, handle: u64) -> io::Result<Arc<LockFile>> {
        let file = match self.owners.get(&owner) {
            Some((file, _)) => file.clone(),
            None => self.subject.as_ref().ok_or(Errno::BADF)?.new_owner()?.into(),
        };
        self.owners.insert(owner, (file.clone(), handle));
        Ok(file)
    }

    pub fn release_owner(&mut self, owner: LockOwner) {
        self.owners.remove(&owner);
    }

    pub(super) fn release_handle(&mut self, handle: u64) {
        self.owners.retain(|_, (_, through)| *through != handle);
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::FlockOperation::NonBlockingLockExclusive;

    use super::*;

    #[test]
    fn owners_exclude_each_other_until_the_holders_handle_is_closed() {
        let mut locks = Locks::default();
        locks.set_subject(Lockable::apart().unwrap());
        let take = |locks: &mut Locks, number| {
            locks.file_of(LockOwner::Flock(number), number).unwrap().flock(NonBlockingLockExclusive)
        };
        take(&mut locks, 1).unwrap();
        assert_eq!(take(&mut locks, 2).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        locks.release_handle(1);
        take(&mut locks, 2).unwrap();
    }
}
