//! Opens files with flags that `File::open` lacks, in ways that cannot change a file.
//!
//! `clippy.toml` refuses every `open` that takes flags, since it cannot see which they are.

#![expect(clippy::disallowed_methods, reason = "it owns no file: it opens to read, and devices")]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};

/// A FIFO does not block this, and a terminal does not become the controlling one.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

fn open(path: impl rustix::path::Arg, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?)
}

/// Opens a path that may not be a regular file, without waiting.
pub fn to_read(path: &Path) -> io::Result<File> {
    open(path, READ).map(File::from)
}

/// As [`to_read`], but fails if the last name is a symlink.
pub fn to_read_unless_symlink(path: &Path) -> io::Result<File> {
    open(path, READ | OFlags::NOFOLLOW).map(File::from)
}

/// Opens the entry `name` of a directory that is already open.
pub fn to_read_in(dir: impl AsFd, name: &str) -> io::Result<File> {
    Ok(rustix::fs::openat(dir, name, READ | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// A descriptor that only says where `path` is (`O_PATH`). It fails at any symlink on the way.
pub fn location(dir: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    rustix::fs::openat2(dir, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// `/dev/null`, for output that nobody reads.
pub fn null() -> io::Result<OwnedFd> {
    open("/dev/null", OFlags::WRONLY)
}

/// This process's controlling terminal.
pub fn terminal() -> io::Result<OwnedFd> {
    open("/dev/tty", OFlags::RDWR)
}

/// The master of a new pseudo-terminal, which does not block.
pub fn terminal_master() -> io::Result<OwnedFd> {
    open("/dev/ptmx", OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK)
}
