//! File locks. Each lock owner gets an open file description of its own, so the kernel does the
//! bookkeeping, and on a passing file the host's processes see the locks too.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, OFlags};
use rustix::io::Errno;

use super::gate::removable;
use super::nodes::Backing;
use super::{Core, ViewId};
use crate::tree::inode::reopen;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockOwner {
    /// `fcntl` locks.
    Records(u64),
    Flock(u64),
}

#[derive(Default)]
pub struct Locks {
    /// What is locked. It stays the same while the file is open, even if the file crosses the gate.
    subject: Option<File>,
    /// Each owner's description, and the handle that it last came through.
    owners: HashMap<LockOwner, (Arc<File>, u64)>,
}

impl Locks {
    pub fn release_handle(&mut self, handle: u64) {
        self.owners.retain(|_, (_, through)| *through != handle);
    }
}

impl Core {
    /// The description on which to take `owner`'s locks, outside the core's lock.
    pub fn lock_file(
        &mut self,
        view: ViewId,
        handle: u64,
        owner: LockOwner,
    ) -> io::Result<Arc<File>> {
        let (id, has_subject) =
            self.handle(view, handle).map(|(it, open)| (it.node, open.locks.subject.is_some()))?;
        if !self.handle(view, handle)?.1.locks.owners.contains_key(&owner) {
            self.take_descriptors(2)?;
        }
        let mut passes = false;
        if !has_subject && let (Some(path), stat) = self.locate(view, id)? {
            passes = self.rule(view, &path, removable(stat.shape))?.permit().is_some();
        }
        let node = self.views[view].nodes.get_mut(id)?;
        let open = node.open.as_mut().ok_or(Errno::BADF)?;
        let subject = match open.locks.subject.take() {
            Some(subject) => subject,
            None if passes || matches!(node.backing, Backing::Held(_)) => open.file.try_clone()?,
            // A view must not be able to block the host's tools on a gated file.
            None => rustix::fs::memfd_create("lock", MemfdFlags::CLOEXEC)?.into(),
        };
        let subject = open.locks.subject.insert(subject);
        let file = match open.locks.owners.get(&owner) {
            Some((file, _)) => file.clone(),
            None => Arc::new(
                reopen(subject, OFlags::RDWR).or_else(|_| reopen(subject, OFlags::RDONLY))?,
            ),
        };
        open.locks.owners.insert(owner, (file.clone(), handle));
        Ok(file)
    }

    /// A process that closes any descriptor of a file loses its `fcntl` locks on it.
    pub fn flush(&mut self, view: ViewId, handle: u64, owner: u64) {
        let view = &mut self.views[view];
        let node = view.handles.get(&handle).and_then(|it| view.nodes.get_mut(it.node).ok());
        if let Some(open) = node.and_then(|node| node.open.as_mut()) {
            open.locks.owners.remove(&LockOwner::Records(owner));
        }
    }
}
