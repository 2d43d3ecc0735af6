//! File locks. A write lock needs a writable descriptor, so these types keep theirs to themselves.

use std::fs::File;
use std::io;

use rustix::fs::{FlockOperation, MemfdFlags, Mode, OFlags};

use crate::content::{ReadFile, link_to};
use crate::sys::RangeLock;

/// What the locks on one open file are taken on.
pub struct Lockable(ReadFile);

/// One lock owner's own open file description, so that the kernel does the bookkeeping.
pub struct LockFile(File);

impl Lockable {
    /// The file itself, so that the host's processes see the locks too.
    pub fn of(file: ReadFile) -> Self {
        Self(file)
    }

    /// A file in memory, whose locks block nobody on the host.
    pub fn apart() -> io::Result<Self> {
        Ok(Self(File::from(rustix::fs::memfd_create("lock", MemfdFlags::CLOEXEC)?).into()))
    }

    pub fn new_owner(&self) -> io::Result<LockFile> {
        let open =
            |access| rustix::fs::open(link_to(&self.0), access | OFlags::CLOEXEC, Mode::empty());
        Ok(LockFile(open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))?.into()))
    }
}

impl LockFile {
    pub fn set(&self, lock: RangeLock) -> io::Result<()> {
        lock.set(&self.0)
    }

    /// The lock that stands in the way of `lock`, or one of kind `F_UNLCK`.
    pub fn blocker(&self, lock: RangeLock) -> io::Result<RangeLock> {
        lock.blocker(&self.0)
    }

    pub fn flock(&self, operation: FlockOperation) -> io::Result<()> {
        Ok(rustix::fs::flock(&self.0, operation)?)
    }
}
