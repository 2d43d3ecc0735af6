//! Files beneath a directory that an agent may be writing. No symlink is followed there, and
//! nothing is opened in a way that could wait.

#![expect(clippy::disallowed_methods, reason = "it owns the private homes and shared logins")]

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::content::read_up_to;
use crate::own_files;

/// The most bytes in one file.
pub const LARGEST: u64 = 32 << 20;
/// Follows the name of a file that was set aside. No agent loads a file with this ending.
pub const SET_ASIDE: &str = ".replaced-";

/// Differs between two moments if the file changed in between. Nobody can set a change time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    pub changed: (i64, i64),
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        Self { inode: meta.ino(), size: meta.len(), changed: (meta.ctime(), meta.ctime_nsec()) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Data,
    Program,
}

pub struct Files(File);

impl Files {
    /// Makes the directory if need be. No agent can write to its parents.
    pub fn create(root: &Path) -> io::Result<Self> {
        own_files::make_dir(root)?;
        Self::open(root)
    }

    pub fn open(root: &Path) -> io::Result<Self> {
        File::open(root).map(Self)
    }

    fn at(&self, path: &Path, flags: OFlags) -> Result<File, Errno> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(&self.0, path, flags, Mode::empty(), resolve).map(File::from)
    }

    fn parent<'a>(&self, path: &'a Path) -> Result<(File, &'a OsStr), Errno> {
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.at(dir, OFlags::PATH | OFlags::DIRECTORY)?, name))
    }

    /// As [`Self::parent`]. It makes the directories, and sets aside what is in their way.
    fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(File, &'a OsStr)> {
        if let Ok(found) = self.parent(path) {
            return Ok(found);
        }
        let dir = path.parent().ok_or(Errno::INVAL)?;
        let (above, name) = self.make_parent(dir)?;
        if self
            .at(dir, OFlags::PATH)
            .is_ok_and(|found| !found.metadata().is_ok_and(|meta| meta.is_dir()))
        {
            self.set_aside(dir)?;
        }
        match rustix::fs::mkdirat(above, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => Ok(self.parent(path)?),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Of whatever is at the path.
    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        Some(Stamp::of(&self.at(path, OFlags::PATH).ok()?.metadata().ok()?))
    }

    /// `None` unless it is a plain file that can be read and is not too large.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let file = self.at(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).ok()?;
        file.metadata().ok().filter(Metadata::is_file)?;
        read_up_to(&file, LARGEST).ok()?
    }

    /// The paths of what is directly in a directory.
    pub fn list(&self, dir: &Path) -> Vec<PathBuf> {
        let opened =
            self.at(dir, OFlags::RDONLY | OFlags::DIRECTORY).and_then(rustix::fs::Dir::new);
        let entries = opened.into_iter().flatten().map_while(Result::ok);
        let names = entries.map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        names.filter(|name| name != "." && name != "..").map(|name| dir.join(name)).collect()
    }

    /// Replaces the file in one step, so that a running agent never reads half of it.
    pub fn write(&self, path: &Path, content: &[u8], access: Access) -> io::Result<Stamp> {
        let (dir, name) = self.make_parent(path)?;
        let temporary = format!(".holdfs-{}", jiff::Timestamp::now().as_nanosecond());
        let mode = if access == Access::Program { Mode::RWXU } else { Mode::RUSR | Mode::WUSR };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&dir, &temporary, flags, mode)?);
        let rename = |()| Ok(rustix::fs::renameat(&dir, &temporary, &dir, name)?);
        if let Err(error) = file.write_all(content).and_then(rename) {
            let _ = rustix::fs::unlinkat(&dir, &temporary, AtFlags::empty());
            return Err(error);
        }
        Ok(Stamp::of(&file.metadata()?))
    }

    /// Renames whatever is at the path, so that nothing is lost when it is replaced.
    pub fn set_aside(&self, path: &Path) -> io::Result<()> {
        let (dir, name) = self.parent(path)?;
        let mut aside = name.to_owned();
        aside.push(format!("{SET_ASIDE}{}", jiff::Timestamp::now().as_millisecond()));
        Ok(rustix::fs::renameat(&dir, name, &dir, aside)?)
    }

    /// Removes a file if it is there, and the directories below `top` that this leaves empty.
    pub fn remove(&self, path: &Path, top: &Path) -> io::Result<()> {
        let unlink = |path, flags| {
            self.parent(path).and_then(|(dir, name)| rustix::fs::unlinkat(dir, name, flags))
        };
        match unlink(path, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
            Err(errno) => return Err(errno.into()),
        }
        let mut dirs = path.ancestors().skip(1).take_while(|dir| !top.starts_with(dir));
        dirs.find(|dir| unlink(dir, AtFlags::REMOVEDIR).is_err());
        Ok(())
    }
}
