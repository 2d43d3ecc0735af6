//! Opening a path so that it cannot lead out of a directory.

#![expect(clippy::disallowed_methods, reason = "opens the project; only the gate asks to write")]

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::content::keeping_atime;

/// Opens a directory only to name it.
pub(crate) const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

/// Whether the error says that the path leads nowhere. A symlink on the way counts as that.
pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Follows no symlink and no `..`. An empty path is `dir` itself. It refuses to open for writing.
pub(crate) fn open_beneath(dir: &File, path: &[u8], flags: OFlags) -> io::Result<File> {
    if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC) {
        return Err(Errno::PERM.into());
    }
    open_beneath_for_gate(dir, path, flags)
}

/// As [`open_beneath`], with any flags. `clippy.toml` refuses it elsewhere.
pub(crate) fn open_beneath_for_gate(dir: &File, path: &[u8], flags: OFlags) -> io::Result<File> {
    const PATH_MAX: usize = libc::PATH_MAX as usize;
    if path.len() >= PATH_MAX {
        let slash = path[..PATH_MAX].iter().rposition(|&b| b == b'/').ok_or(Errno::NAMETOOLONG)?;
        let midway = open_beneath(dir, &path[..slash], DIRECTORY)?;
        return open_beneath_for_gate(&midway, &path[slash + 1..], flags);
    }
    let path: &[u8] = if path.is_empty() { b"." } else { path };
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(keeping_atime(rustix::fs::openat2(dir, path, flags, Mode::empty(), resolve)?, flags))
}

pub(crate) fn open_dir(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// The directory around a path, and its last name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|&b| b == b'/').map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gates_form_opens_for_writing() {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("file"), "text").unwrap();
        let dir = &open_dir(project.path()).unwrap();
        for flags in [OFlags::WRONLY, OFlags::RDWR, OFlags::CREATE, OFlags::TRUNC] {
            assert!(open_beneath(dir, b"file", flags).is_err());
            assert!(open_beneath_for_gate(dir, b"file", flags).is_ok());
        }
    }
}
