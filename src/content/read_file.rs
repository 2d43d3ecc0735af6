//! An open file that can only be read, whatever its descriptor would allow.

use std::fs::{File, Metadata};
use std::io::{self, IoSliceMut, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{AtFlags, OFlags, SeekFrom, Statx, StatxFlags};
use rustix::io::ReadWriteFlags;

/// It does not give its descriptor out, so nothing can write to it, truncate it or change its mode.
/// Clones share one descriptor.
#[derive(Debug, Clone)]
pub struct ReadFile(Arc<File>);

/// A descriptor that only this module can use.
pub struct Descriptor<'a>(pub(super) &'a File);

/// What the functions of this module read from: a [`ReadFile`], or any other open file.
pub trait Readable {
    fn descriptor(&self) -> Descriptor<'_>;
}

impl Readable for File {
    fn descriptor(&self) -> Descriptor<'_> {
        Descriptor(self)
    }
}

impl Readable for Arc<File> {
    fn descriptor(&self) -> Descriptor<'_> {
        Descriptor(self)
    }
}

impl Readable for ReadFile {
    fn descriptor(&self) -> Descriptor<'_> {
        Descriptor(&self.0)
    }
}

impl From<File> for ReadFile {
    fn from(file: File) -> Self {
        Self(file.into())
    }
}

impl From<Arc<File>> for ReadFile {
    fn from(file: Arc<File>) -> Self {
        Self(file)
    }
}

impl ReadFile {
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    /// The whole content, if it has `size` bytes and can be had without waiting for a disk.
    pub fn read_cached(&self, size: usize) -> Option<Vec<u8>> {
        let mut content = vec![0; size + 1];
        let buffers = &mut [IoSliceMut::new(&mut content)];
        let read = rustix::io::preadv2(&self.0, buffers, 0, ReadWriteFlags::NOWAIT).ok()?;
        content.truncate(read);
        (read == size).then_some(content)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    pub fn seek(&self, to: SeekFrom) -> io::Result<u64> {
        Ok(rustix::fs::seek(&self.0, to)?)
    }

    /// Brings to the disk what others have written to it.
    pub fn sync_all(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    /// The target, if this is a symlink that was opened with `O_PATH`.
    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.0, "", Vec::new())?.into_bytes())
    }

    /// Drops it. Returns whether that closed the descriptor, because no clone was left.
    pub fn close(self) -> bool {
        Arc::into_inner(self.0).is_some()
    }
}

impl Read for ReadFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Read for &ReadFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

/// The descriptor's link in `/proc`, for calls that take a path. It leads to that very inode, and
/// follows nothing further.
pub fn link_to(file: &impl Readable) -> PathBuf {
    format!("/proc/self/fd/{}", file.descriptor().0.as_raw_fd()).into()
}

/// Makes reading a file or directory, which was opened with `flags`, leave its access time alone.
/// holdfs reads at any moment, to hash or to scan, and must not undo a time that a program has set.
pub fn keeping_atime(file: OwnedFd, flags: OFlags) -> File {
    if !flags.contains(OFlags::PATH) {
        // Only the file's owner may ask for this, so asking at the open would make that fail.
        let _ = rustix::fs::fcntl_setfl(&file, flags | OFlags::NOATIME);
    }
    file.into()
}

/// The attributes of the name in the directory `file`, or of `file` itself if `name` is empty. A
/// symlink is not followed.
pub fn statx(file: &impl Readable, name: &[u8]) -> io::Result<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    Ok(rustix::fs::statx(file.descriptor().0, name, flags, wanted)?)
}

/// The whole content, or `None` if there is more than `limit`.
pub fn read_up_to(file: &impl Readable, limit: u64) -> io::Result<Option<Vec<u8>>> {
    if file.descriptor().0.metadata()?.len() > limit {
        return Ok(None);
    }
    let mut content = Vec::new();
    ReadAt::new(file, 0).take(limit.saturating_add(1)).read_to_end(&mut content)?;
    Ok((content.len() as u64 <= limit).then_some(content))
}

/// Reads a file from a position on, whatever happens to its descriptor's offset.
pub struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> ReadAt<'a> {
    pub fn new(file: &'a impl Readable, offset: u64) -> Self {
        Self { file: file.descriptor().0, offset }
    }
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}
