//! A file's attributes.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Statx, StatxFlags, StatxTimestamp, makedev};

use crate::content::{self, Readable};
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
    /// When the file was made, if its file system records that.
    pub btime: Option<SystemTime>,
}

/// Differs between two moments if the file changed in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64, SystemTime, SystemTime);

impl Stamp {
    pub fn size(&self) -> u64 {
        self.0
    }
}

impl Stat {
    pub fn of(file: &impl Readable) -> io::Result<Self> {
        Self::at(file, b"")
    }

    /// Of one name in `dir`, which is not followed.
    pub fn at(dir: &impl Readable, name: &[u8]) -> io::Result<Self> {
        content::statx(dir, name).map(Self::from)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp(self.size, self.mtime, self.ctime)
    }

    /// How many bytes a copy takes on disk. Holes take none.
    pub fn stored(&self) -> u64 {
        self.size.min(self.blocks * 512)
    }

    pub fn is_dir(&self) -> bool {
        self.shape.is_dir()
    }
}

impl From<Statx> for Stat {
    fn from(raw: Statx) -> Self {
        let time = |StatxTimestamp { tv_sec, tv_nsec, .. }| {
            let whole = Duration::from_secs(tv_sec.unsigned_abs());
            let base = if tv_sec < 0 { UNIX_EPOCH - whole } else { UNIX_EPOCH + whole };
            base.checked_add(Duration::from_nanos(tv_nsec.into())).unwrap_or(base)
        };
        Self {
            id: FileId { dev: makedev(raw.stx_dev_major, raw.stx_dev_minor), ino: raw.stx_ino },
            shape: Shape::from_raw(raw.stx_mode.into()),
            owner: Owner { uid: raw.stx_uid, gid: raw.stx_gid },
            nlink: raw.stx_nlink,
            rdev: makedev(raw.stx_rdev_major, raw.stx_rdev_minor) as u32,
            size: raw.stx_size,
            blocks: raw.stx_blocks,
            atime: time(raw.stx_atime),
            mtime: time(raw.stx_mtime),
            ctime: time(raw.stx_ctime),
            btime: (raw.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| time(raw.stx_btime)),
        }
    }
}
