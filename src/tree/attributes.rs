//! Descriptions of files to make and attributes to set. The gate and the holding area act on them.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Timespec, Timestamps, XattrFlags};

use super::stat::Owner;
use crate::content::ReadFile;
use crate::version::Shape;

/// Something to make.
#[derive(Clone, Copy)]
pub struct Blueprint<'a> {
    pub shape: Shape,
    pub owner: Owner,
    /// A symlink's target, or the content of a file that is not copied from `content`.
    pub text: &'a [u8],
    pub content: Option<&'a ReadFile>,
    pub mtime: Option<SystemTime>,
}

impl<'a> Blueprint<'a> {
    pub fn empty(shape: Shape, owner: Owner) -> Self {
        Self::with_text(shape, owner, b"")
    }

    pub fn with_text(shape: Shape, owner: Owner, text: &'a [u8]) -> Self {
        Self { shape, owner, text, content: None, mtime: None }
    }
}

/// A change to a file that leaves its content alone.
#[derive(Debug, Clone, Copy)]
pub enum Alteration<'a> {
    Mode(u32),
    Owner {
        uid: Option<u32>,
        gid: Option<u32>,
    },
    Times {
        atime: When,
        mtime: When,
    },
    /// Sets an extended attribute, or removes it if there is no value.
    Extended {
        name: &'a [u8],
        value: Option<&'a [u8]>,
        flags: XattrFlags,
    },
}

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

    /// The time that a file has after this is set, if it had `current`.
    pub fn or(self, current: SystemTime) -> SystemTime {
        match self {
            Self::Unchanged => current,
            Self::Now => SystemTime::now(),
            Self::At(time) => time,
        }
    }
}

pub fn timestamps(atime: When, mtime: When) -> Timestamps {
    Timestamps { last_access: atime.timespec(), last_modification: mtime.timespec() }
}
