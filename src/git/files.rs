//! One side's files, as git reads and writes them.

use std::io;
use std::path::PathBuf;

use super::fault::{Result, refuse};
use crate::content::{ReadFile, link_to, read_up_to};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Kind;

/// `rest`, a constant, beneath `dir`.
pub fn at(dir: &RelPath, rest: &str) -> RelPath {
    dir.append(&RelPath::new(rest).expect("a valid path"))
}

pub trait Files {
    /// `None` unless a regular file is there.
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>>;

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>>;

    fn has(&self, path: &RelPath) -> bool;

    /// The path by which the host's programs reach `path`. A view's files have none.
    fn location(&self, _path: &RelPath) -> Option<PathBuf> {
        None
    }

    fn content(&self, path: &RelPath, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file(path)? else { return Ok(None) };
        let content = read_up_to(&file, limit)?;
        content.map(Some).ok_or_else(|| refuse(format_args!("{path} has over {limit} bytes")))
    }
}

impl Files for Tree {
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>> {
        let is_file = self.stat(path)?.is_some_and(|it| it.shape.kind == Kind::File);
        match is_file.then(|| self.open(path)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened,
        }
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        self.list(dir)?.into_iter().map(|it| Ok((dir.join(it.name)?, it.kind))).collect()
    }

    fn has(&self, path: &RelPath) -> bool {
        self.exists(path)
    }

    fn location(&self, path: &RelPath) -> Option<PathBuf> {
        std::fs::read_link(link_to(&self.inode(path).ok()?)).ok()
    }
}

/// A side whose files can be changed by git's protocol: take `PATH.lock`, look, then replace.
pub trait Locks {
    fn files(&self) -> &dyn Files;

    fn take(&self, path: &RelPath) -> Result<()>;

    /// Replaces or removes the file, which ends the lock.
    fn replace(&self, path: &RelPath, content: Option<&[u8]>) -> Result<()>;

    fn release(&self, path: &RelPath);
}

pub fn lock_of(path: &RelPath) -> RelPath {
    RelPath::new([path.as_bytes(), b".lock"].concat()).expect("a longer name is valid too")
}

/// Whether `path` locks a file of which each side has its own, so that the other must not see it.
pub fn is_own_lock(path: &RelPath) -> bool {
    let is_own = |it: &[u8]| {
        it.ends_with(b"HEAD") || matches!(it, b"index" | b"packed-refs" | b"AUTO_MERGE")
    };
    path.name().strip_suffix(b".lock").is_some_and(is_own) && path.is_in_git()
}

pub struct Lock<'a> {
    side: &'a dyn Locks,
    path: RelPath,
    held: bool,
}

impl<'a> Lock<'a> {
    pub fn take(side: &'a dyn Locks, path: RelPath) -> Result<Self> {
        side.take(&path).map(|()| Self { side, path, held: true })
    }

    pub fn path(&self) -> &RelPath {
        &self.path
    }

    pub fn replace(mut self, content: Option<&[u8]>) -> Result<()> {
        self.side.replace(&self.path, content)?;
        self.held = false;
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if self.held {
            self.side.release(&self.path);
        }
    }
}
