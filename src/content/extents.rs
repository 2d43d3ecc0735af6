//! Finds, reads and copies the parts of a file that are not holes.
//!
//! Threads share descriptors, and asking for a hole moves a descriptor's offset. So everything
//! here reads and writes at given positions.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, copy_file_range, seek};
use rustix::io::Errno;

use super::BLOCK;
use super::read_file::Readable;

/// The most that is read at once. A smaller file is not searched for holes.
pub const PIECE: usize = 64 << 10;

/// The first stretch of whole blocks between `from` and `size` that may have data.
fn next_extent(file: &File, from: u64, size: u64) -> io::Result<Option<Range<u64>>> {
    if from >= size {
        return Ok(None);
    }
    if size <= PIECE as u64 {
        return Ok(Some(from..size));
    }
    let find = || {
        let start = seek(file, SeekFrom::Data(from))?;
        Ok((start, seek(file, SeekFrom::Hole(start))?))
    };
    let block = BLOCK as u64;
    match find() {
        Ok((start, _)) if start >= size => Ok(None),
        Ok((start, end)) => {
            let end = end.max(start + 1).next_multiple_of(block);
            Ok(Some((start - start % block).max(from)..end.min(size)))
        }
        Err(Errno::NXIO) => Ok(None),
        // The file system cannot tell where its holes are.
        Err(Errno::INVAL | Errno::OPNOTSUPP) => Ok(Some(from..size)),
        Err(error) => Err(error.into()),
    }
}

/// How many of a file's first `size` bytes are not in holes.
pub fn stored(file: &File, size: u64) -> io::Result<u64> {
    let (mut offset, mut stored) = (0, 0);
    while let Some(extent) = next_extent(file, offset, size)? {
        stored += extent.end - extent.start;
        offset = extent.end;
    }
    Ok(stored)
}

/// What a file stores, in order. Each piece starts at a block's boundary.
pub struct Pieces<'a> {
    file: &'a File,
    size: u64,
    /// What is left of the current extent.
    unread: Range<u64>,
    buffer: Vec<u8>,
}

impl<'a> Pieces<'a> {
    pub fn new(file: &'a File, size: u64) -> Self {
        Self { file, size, unread: 0..0, buffer: Vec::new() }
    }

    /// The next piece, with its offset.
    pub fn read(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        if self.unread.is_empty() {
            let Some(extent) = next_extent(self.file, self.unread.end, self.size)? else {
                return Ok(None);
            };
            self.unread = extent;
        }
        let offset = self.unread.start;
        let wanted = (self.unread.end - offset).min(PIECE as u64);
        self.buffer.resize(wanted as usize, 0);
        let filled = fill(self.file, offset, &mut self.buffer)?;
        self.unread.start += filled as u64;
        if filled < self.buffer.len() {
            (self.size, self.unread.end) = (self.unread.start, self.unread.start);
        }
        Ok(Some((offset, &self.buffer[..filled])))
    }

    /// The size that it was given, or less if the file has shrunk while it was read.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// Reads until `buffer` is full or the file ends. Returns how many bytes that was.
fn fill(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Copies `from` into the empty file `to`. Holes stay holes, and extents are shared where the file
/// system can do that.
pub fn copy(from: &impl Readable, to: &File) -> io::Result<()> {
    let from = from.descriptor().0;
    let (size, mut copied) = (from.metadata()?.len(), 0);
    while let Some(extent) = next_extent(from, copied, size)? {
        copied = copy_extent(from, to, extent.clone())?;
        if copied < extent.end {
            // The file has shrunk.
            return Ok(());
        }
    }
    if copied < size { to.set_len(size) } else { Ok(()) }
}

/// Returns the offset that it reached.
fn copy_extent(from: &File, to: &File, Range { mut start, end }: Range<u64>) -> io::Result<u64> {
    while start < end {
        let (mut source, mut target) = (start, start);
        let len = (end - start).min(1 << 30) as usize;
        match copy_file_range(from, Some(&mut source), to, Some(&mut target), len) {
            // The kernel cannot copy between these two files, or the source has ended.
            Ok(0)
            | Err(Errno::XDEV | Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP | Errno::PERM) => {
                break;
            }
            Ok(copied) => start += copied as u64,
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut buffer = Vec::new();
    while start < end {
        buffer.resize((end - start).min(PIECE as u64) as usize, 0);
        let filled = fill(from, start, &mut buffer)?;
        to.write_all_at(&buffer[..filled], start)?;
        start += filled as u64;
        if filled < buffer.len() {
            break;
        }
    }
    Ok(start)
}
