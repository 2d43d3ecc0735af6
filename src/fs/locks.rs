//! File locks. Each lock owner gets an open file description of its own, so the kernel does the
//! bookkeeping, and on a passing file the host's processes see the locks too.
//!
//! Such a lock also hands data over. Whoever takes it must find what the last holder wrote, which
//! the kernel's caches of a view would otherwise show only some milliseconds later.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, OFlags};
use rustix::io::Errno;

use super::gate::removable;
use super::nodes::{Backing, NodeId};
use super::{Core, ViewId};
use crate::tree::inode::reopen;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockOwner {
    /// `fcntl` locks.
    Records(u64),
    Flock(u64),
}

pub trait CatchUp: Send + Sync {
    /// Returns once the core has heard of all that the host has changed so far. The caller must
    /// not have the core's lock.
    fn wait(&self);
}

/// How to take or release a lock, outside the core's lock.
pub struct Locking {
    pub file: Arc<File>,
    pub node: NodeId,
    /// First, stores through the view's mappings must reach the real file.
    pub writes_back: bool,
    /// Afterwards, the kernel must forget the file's pages, and all that `watcher` reports. The
    /// watcher alone would not do: it hears nothing of a store through the host's mapping.
    pub refreshes: bool,
    pub watcher: Option<Arc<dyn CatchUp>>,
}

#[derive(Default)]
pub struct Locks {
    /// What is locked. It stays the same while the file is open, even if the file crosses the gate.
    subject: Option<File>,
    /// The locks hand data over between the view and the host.
    hands_over: bool,
    /// Each owner's description, and the handle that it last came through.
    owners: HashMap<LockOwner, (Arc<File>, u64)>,
}

impl Locks {
    pub fn hands_over(&self) -> bool {
        self.hands_over
    }

    pub fn release_handle(&mut self, handle: u64) {
        self.owners.retain(|_, (_, through)| *through != handle);
    }
}

impl Core {
    /// `kind` is `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub fn locking(
        &mut self,
        view: ViewId,
        handle: u64,
        owner: LockOwner,
        kind: i32,
    ) -> io::Result<Locking> {
        let file = self.lock_file(view, handle, owner)?;
        let (handle, open) = self.handle(view, handle)?;
        let hands_over = open.locks.hands_over;
        Ok(Locking {
            file,
            node: handle.node,
            // A read lock can replace a write lock, and then lets the host's readers in.
            writes_back: hands_over && kind != libc::F_WRLCK && open.page_writers > 0,
            refreshes: hands_over && kind != libc::F_UNLCK,
            watcher: self.host.watcher(),
        })
    }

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
        let (mut passes, mut hands_over) = (false, false);
        if !has_subject && let (Some(path), stat) = self.locate(view, id)? {
            passes = self.rule(view, &path, removable(stat.shape))?.permit().is_some();
            // SQLite locks its shared memory for each statement, and reads it under no lock. So
            // dropping those pages would cost much, and still not share them with the host.
            hands_over = passes && !path.name().ends_with(b"-shm");
        }
        let node = self.views[view].nodes.get_mut(id)?;
        let open = node.open.as_mut().ok_or(Errno::BADF)?;
        open.locks.hands_over |= hands_over;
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
