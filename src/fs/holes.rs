//! Tells tools such as `cp` and `tar` where a file's holes are, so that they need not read them.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::{Core, ViewId};

/// An open file, to be searched for holes outside the lock.
pub struct Holes {
    file: Arc<File>,
    /// A store through a mapping may be in the kernel's pages, where the file still has a hole.
    may_be_outdated: bool,
}

impl Holes {
    /// Where the next data or hole is. If that is in doubt, all of the file counts as data.
    pub fn seek(&self, from: SeekFrom) -> io::Result<u64> {
        if !self.may_be_outdated {
            return Ok(rustix::fs::seek(&self.file, from)?);
        }
        let size = self.file.metadata()?.len();
        match from {
            SeekFrom::Data(offset) if offset < size => Ok(offset),
            SeekFrom::Hole(offset) if offset < size => Ok(size),
            _ => Err(Errno::NXIO.into()),
        }
    }
}

impl Core {
    pub fn holes(&self, view: ViewId, handle: u64) -> io::Result<Holes> {
        let (_, open) = self.handle(view, handle)?;
        Ok(Holes { file: self.reader(view, handle)?, may_be_outdated: open.page_writers > 0 })
    }
}
