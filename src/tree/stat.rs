//! A file's attributes.

use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Statx, StatxFlags, StatxTimestamp, makedev};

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
    pub fn of(file: &File) -> io::Result<Self> {
        Self::at(file, b"")
    }

    /// Of one name in `dir`, which is not followed.
    pub fn at(dir: &File, name: &[u8]) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        Ok(rustix::fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?.into())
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
    fn from(it: Statx) -> Self {
        let time = |StatxTimestamp { tv_sec, tv_nsec, .. }| {
            let whole = Duration::from_secs(tv_sec.unsigned_abs());
            let base = if tv_sec < 0 { UNIX_EPOCH - whole } else { UNIX_EPOCH + whole };
            base.checked_add(Duration::from_nanos(tv_nsec.into())).unwrap_or(base)
        };
        Self {
            id: FileId { dev: makedev(it.stx_dev_major, it.stx_dev_minor), ino: it.stx_ino },
            shape: Shape::from_raw(it.stx_mode.into()),
            owner: Owner { uid: it.stx_uid, gid: it.stx_gid },
            nlink: it.stx_nlink,
            rdev: makedev(it.stx_rdev_major, it.stx_rdev_minor) as u32,
            size: it.stx_size,
            blocks: it.stx_blocks,
            atime: time(it.stx_atime),
            mtime: time(it.stx_mtime),
            ctime: time(it.stx_ctime),
            btime: (it.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| time(it.stx_btime)),
        }
    }
}
