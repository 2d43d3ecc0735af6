//! The core's answers as fuser's replies.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{Errno, FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo};
use fuser::{ReplyAttr, ReplyCreate, ReplyData, ReplyEmpty, ReplyEntry, ReplyXattr, TimeOrNow};
use fuser::{ReplyDirectory, ReplyLock, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyStatx};
use fuser::{ReplyWrite, StatxAttr};
use rustix::fs::{SeekFrom, StatVfs};

use crate::content::ReadFile;
use crate::fs::{Attr, Listed, Opened};
use crate::sys::RangeLock;
use crate::tree::When;
use crate::version::Kind;

pub fn errno(error: io::Error) -> Errno {
    match error.raw_os_error() {
        // The kernel would take it to mean that we never support the operation, and stop asking.
        Some(libc::ENOSYS) => Errno::EOPNOTSUPP,
        Some(code) => Errno::from_i32(code),
        None => {
            log::warn!("a request failed: {error}");
            Errno::EIO
        }
    }
}

pub fn file_type(kind: Kind) -> FileType {
    match kind {
        Kind::File => FileType::RegularFile,
        Kind::Dir => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        Kind::Fifo => FileType::NamedPipe,
        Kind::Socket => FileType::Socket,
        Kind::Device => FileType::CharDevice,
    }
}

pub fn when(time: Option<TimeOrNow>) -> When {
    match time {
        None => When::Unchanged,
        Some(TimeOrNow::Now) => When::Now,
        Some(TimeOrNow::SpecificTime(time)) => When::At(time),
    }
}

fn file_attr(Attr { stat, .. }: &Attr, ino: u64) -> FileAttr {
    FileAttr {
        ino: INodeNo(ino),
        size: stat.size,
        blocks: stat.blocks,
        atime: stat.atime,
        mtime: stat.mtime,
        ctime: stat.ctime,
        crtime: stat.ctime,
        kind: file_type(stat.shape.kind),
        perm: stat.shape.mode as u16,
        nlink: stat.nlink,
        uid: stat.owner.uid,
        gid: stat.owner.gid,
        rdev: stat.rdev,
        blksize: 4096,
        flags: 0,
    }
}

/// fuser sends an entry's inode number as its node id. Where the two differ, the attributes expire
/// at once, and the `getattr` that follows has the true number.
fn attr_ttl(attr: &Attr) -> Duration {
    if attr.node == attr.stat.id.ino { attr.ttl } else { Duration::ZERO }
}

fn open_flags(opened: Opened) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_DIRECT_IO, opened.direct);
    flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.keep_cache);
    flags.set(FopenFlags::FOPEN_NOFLUSH, opened.direct);
    flags
}

pub fn entry(reply: ReplyEntry, result: io::Result<Attr>) {
    match result {
        Ok(found) => reply.entry_with_ttls(
            &attr_ttl(&found),
            &found.ttl,
            &file_attr(&found, found.node),
            Generation(0),
        ),
        Err(error) => reply.error(errno(error)),
    }
}

/// The node 0 is a missing name that the kernel may remember. It reads no other attribute then.
pub fn absent(reply: ReplyEntry, ttl: Option<Duration>) {
    let Some(ttl) = ttl else { return reply.error(Errno::ENOENT) };
    let nothing = FileAttr {
        ino: INodeNo(0),
        size: 0,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: FileType::RegularFile,
        perm: 0,
        nlink: 0,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: 0,
        flags: 0,
    };
    reply.entry(&ttl, &nothing, Generation(0));
}

pub fn created(reply: ReplyCreate, result: io::Result<(Attr, Opened)>) {
    match result {
        Ok((found, opened)) => {
            let (attr, handle, flags) =
                (file_attr(&found, found.node), FileHandle(opened.handle), open_flags(opened));
            reply.created_with_ttls(
                &attr_ttl(&found),
                &found.ttl,
                &attr,
                Generation(0),
                handle,
                flags,
            );
        }
        Err(error) => reply.error(errno(error)),
    }
}

pub fn attr(reply: ReplyAttr, result: io::Result<Attr>) {
    match result {
        Ok(found) => reply.attr(&found.ttl, &file_attr(&found, found.stat.id.ino)),
        Err(error) => reply.error(errno(error)),
    }
}

/// Only this reply can carry a birth time. Tools such as uv take it for a directory's identity.
pub fn statx(reply: ReplyStatx, result: io::Result<Attr>) {
    match result {
        Ok(attr) => {
            let basic = StatxAttr::from(file_attr(&attr, attr.stat.id.ino));
            reply.statx(&attr.ttl, &StatxAttr { btime: attr.stat.btime, ..basic });
        }
        Err(error) => reply.error(errno(error)),
    }
}

/// Has `find` look for the next data or hole. The kernel does every other kind of seek itself.
pub fn seek(
    reply: ReplyLseek,
    offset: i64,
    whence: i32,
    find: impl FnOnce(SeekFrom) -> io::Result<u64>,
) {
    let from = match whence {
        libc::SEEK_DATA => SeekFrom::Data(offset as u64),
        libc::SEEK_HOLE => SeekFrom::Hole(offset as u64),
        _ => return reply.error(Errno::EINVAL),
    };
    match find(from) {
        Ok(found) => reply.offset(found as i64),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn empty(reply: ReplyEmpty, result: io::Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn data(reply: ReplyData, result: io::Result<impl AsRef<[u8]>>) {
    match result {
        Ok(data) => reply.data(data.as_ref()),
        Err(error) => reply.error(errno(error)),
    }
}

/// Reads all that there is of `size` bytes: to the kernel, a short read is the end of the file.
pub fn read<'a>(
    file: &ReadFile,
    offset: u64,
    size: u32,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    let (size, mut filled) = (size as usize, 0);
    buffer.resize(size.max(buffer.len()), 0);
    while filled < size {
        match file.read_at(&mut buffer[filled..size], offset + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(&buffer[..filled])
}

pub fn xattr(reply: ReplyXattr, room: u32, result: io::Result<Vec<u8>>) {
    match result {
        Ok(value) if room == 0 => reply.size(value.len() as u32),
        Ok(value) if value.len() > room as usize => reply.error(Errno::ERANGE),
        Ok(value) => reply.data(&value),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn opened_to_read(reply: ReplyOpen, result: io::Result<Opened>) {
    match result {
        Ok(opened) => {
            reply.opened(FileHandle(opened.handle), open_flags(opened) | FopenFlags::FOPEN_NOFLUSH)
        }
        Err(error) => reply.error(errno(error)),
    }
}

pub fn opened_to_write(reply: ReplyOpen, result: io::Result<Opened>) {
    match result {
        Ok(opened) => reply.opened(FileHandle(opened.handle), open_flags(opened)),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn written(reply: ReplyWrite, result: io::Result<u32>) {
    match result {
        Ok(len) => reply.written(len),
        Err(error) => reply.error(errno(error)),
    }
}

/// As many of the entries after the cookie `after` as the reply has room for.
pub fn listing(mut reply: ReplyDirectory, after: u64, result: io::Result<Arc<[Listed]>>) {
    let listing = match result {
        Ok(listing) => listing,
        Err(error) => return reply.error(errno(error)),
    };
    for entry in &listing[listing.partition_point(|entry| entry.cookie <= after)..] {
        let name = OsStr::from_bytes(&entry.name);
        if reply.add(INodeNo(entry.ino), entry.cookie, file_type(entry.kind), name) {
            break;
        }
    }
    reply.ok();
}

pub fn statfs(reply: ReplyStatfs, result: io::Result<StatVfs>) {
    match result {
        Ok(disk) => reply.statfs(
            disk.f_blocks,
            disk.f_bfree,
            disk.f_bavail,
            disk.f_files,
            disk.f_ffree,
            disk.f_bsize as u32,
            255,
            disk.f_frsize as u32,
        ),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn lock(reply: ReplyLock, result: io::Result<RangeLock>) {
    match result {
        Ok(lock) => reply.locked(lock.start, lock.end, lock.kind, lock.pid),
        Err(error) => reply.error(errno(error)),
    }
}
