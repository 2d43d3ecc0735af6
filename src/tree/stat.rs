//! A file's attributes.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::version::Shape;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub dev: u64,
    pub ino: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    pub fn of_this_process() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub id: FileId,
    pub shape: Shape,
    pub owner: Owner,
    pub nlink: u32,
    pub rdev: u32,
    pub size: u64,
    pub blocks: u64,
    pub atime: SystemTime,
    pub mtime: SystemTime,
    pub ctime: SystemTime,
}

/// Differs between two moments if the file changed in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64, SystemTime, SystemTime);

impl Stat {
    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::from)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp(self.size, self.mtime, self.ctime)
    }

    pub fn is_dir(&self) -> bool {
        self.shape.is_dir()
    }
}

impl From<Metadata> for Stat {
    fn from(meta: Metadata) -> Self {
        let time = |seconds: i64, nanos: i64| {
            let whole = Duration::from_secs(seconds.unsigned_abs());
            let base = if seconds < 0 { UNIX_EPOCH - whole } else { UNIX_EPOCH + whole };
            base.checked_add(Duration::from_nanos(nanos as u64)).unwrap_or(base)
        };
        Self {
            id: FileId { dev: meta.dev(), ino: meta.ino() },
            shape: Shape::from_raw(meta.mode()),
            owner: Owner { uid: meta.uid(), gid: meta.gid() },
            nlink: meta.nlink() as u32,
            rdev: meta.rdev() as u32,
            size: meta.size(),
            blocks: meta.blocks(),
            atime: time(meta.atime(), meta.atime_nsec()),
            mtime: time(meta.mtime(), meta.mtime_nsec()),
            ctime: time(meta.ctime(), meta.ctime_nsec()),
        }
    }
}
