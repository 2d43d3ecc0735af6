//! Operations on an inode that is already open, perhaps only with `O_PATH`. Some go through the
//! descriptor's `/proc` link, which leads to that very inode and follows nothing further.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};

use crate::content::ReadAt;

/// A time to set.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum When {
    #[default]
    Unchanged,
    Now,
    At(SystemTime),
}

impl When {
    fn timespec(self) -> Timespec {
        let nanos = match self {
            Self::Unchanged => return Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT },
            Self::Now => return Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW },
            Self::At(time) => match time.duration_since(UNIX_EPOCH) {
                Ok(after) => after.as_nanos() as i128,
                Err(before) => -(before.duration().as_nanos() as i128),
            },
        };
        const SECOND: i128 = 1_000_000_000;
        Timespec { tv_sec: nanos.div_euclid(SECOND) as _, tv_nsec: nanos.rem_euclid(SECOND) as _ }
    }

    pub fn or(self, current: SystemTime) -> SystemTime {
        match self {
            Self::Unchanged => current,
            Self::Now => SystemTime::now(),
            Self::At(time) => time,
        }
    }
}

pub fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A new open file description, with its own offset and locks.
pub fn reopen(file: &File, access: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(link_to(file), access | OFlags::CLOEXEC, Mode::empty())?.into())
}

pub fn chmod(file: &File, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::chmod(link_to(file), Mode::from_raw_mode(mode))?)
}

pub fn chown(file: &File, uid: Option<u32>, gid: Option<u32>) -> io::Result<()> {
    let (uid, gid) = (uid.map(Uid::from_raw), gid.map(Gid::from_raw));
    Ok(rustix::fs::chownat(file, "", uid, gid, AtFlags::EMPTY_PATH)?)
}

pub fn timestamps(atime: When, mtime: When) -> Timestamps {
    Timestamps { last_access: atime.timespec(), last_modification: mtime.timespec() }
}

pub fn set_times(file: &File, atime: When, mtime: When) -> io::Result<()> {
    Ok(rustix::fs::utimensat(file, "", &timestamps(atime, mtime), AtFlags::EMPTY_PATH)?)
}

/// The whole content, or `None` if there is more than `limit`.
pub fn read_up_to(file: &File, limit: u64) -> io::Result<Option<Vec<u8>>> {
    if file.metadata()?.len() > limit {
        return Ok(None);
    }
    let mut content = Vec::new();
    ReadAt::new(file, 0).take(limit.saturating_add(1)).read_to_end(&mut content)?;
    Ok((content.len() as u64 <= limit).then_some(content))
}
