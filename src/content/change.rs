//! One change to the content of an open file.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;

use rustix::fs::FallocateFlags;
use rustix::io::ReadWriteFlags;

#[derive(Debug, Clone, Copy)]
pub enum ContentChange<'a> {
    WriteAt(u64, &'a [u8]),
    /// The kernel's idea of the end is out of date if the host appends too, so this names no offset.
    Append(&'a [u8]),
    Resize(u64),
    Allocate {
        mode: FallocateFlags,
        offset: u64,
        len: u64,
    },
}

impl<'a> ContentChange<'a> {
    /// A write at `offset`, or at the end if there is none.
    pub fn write(offset: Option<u64>, data: &'a [u8]) -> Self {
        offset.map_or(Self::Append(data), |offset| Self::WriteAt(offset, data))
    }

    /// The bytes that it writes.
    pub fn data(&self) -> &'a [u8] {
        match self {
            Self::WriteAt(_, data) | Self::Append(data) => data,
            Self::Resize(_) | Self::Allocate { .. } => &[],
        }
    }

    /// Whether it only adds to the end of a file that has `size` bytes.
    pub fn only_appends(&self, size: u64) -> bool {
        match *self {
            Self::Append(_) => true,
            Self::WriteAt(offset, _) => offset >= size,
            Self::Resize(_) | Self::Allocate { .. } => false,
        }
    }

    /// Returns the offset at which its data went, if it is a write.
    pub fn apply(&self, file: &File) -> io::Result<Option<u64>> {
        match *self {
            Self::WriteAt(offset, data) => file.write_all_at(data, offset).map(|()| Some(offset)),
            Self::Append(data) => append(file, data).map(Some),
            Self::Resize(size) => file.set_len(size).map(|()| None),
            Self::Allocate { mode, offset, len } => {
                rustix::fs::fallocate(file, mode, offset, len)?;
                Ok(None)
            }
        }
    }
}

fn append(file: &File, data: &[u8]) -> io::Result<u64> {
    let mut rest = data;
    while !rest.is_empty() {
        let written = rustix::io::pwritev2(file, &[IoSlice::new(rest)], 0, ReadWriteFlags::APPEND)?;
        rest = &rest[written..];
    }
    Ok(file.metadata()?.len().saturating_sub(data.len() as u64))
}
