//! Compare-and-swap on one path of the real tree.
//!
//! The new file is made beside its target and hashed there. Then the two names are exchanged, and
//! what was displaced is hashed too. If that is not what was expected, it goes back.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::disk::{Disk, remove_in};
use crate::content::{ReadFile, has_hash, read_up_to};
use crate::path::RelPath;
use crate::tree::{Alteration, Blueprint, ExternalGit, Owner, temp_name};
use crate::version::{Kind, Shape, Version};

/// Turns `from` into `to`. A directory is never exchanged with another type: that takes two swaps.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub path: &'a RelPath,
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// `to`'s content or target.
    pub content: Content<'a>,
    pub owner: Owner,
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    File(&'a ReadFile),
    Bytes(&'a [u8]),
    /// There is none, or it cannot be found.
    Missing,
}

/// Whether a new file reaches the disk before its name does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    Now,
    Later,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SwapError {
    #[error("it has changed in the real tree")]
    Conflict,
    #[error("its content no longer matches its hash")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Errno> for SwapError {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::EXIST | Errno::NOENT | Errno::NOTEMPTY => Self::Conflict,
            errno => Self::Io(errno.into()),
        }
    }
}

/// A swap by itself, unless the host has `lock`.
pub(super) fn swap_under_lock(disk: &Disk, swap: &Swap, lock: Option<&RelPath>) -> io::Result<()> {
    let Some(lock) = lock else { return alone(disk, swap) };
    let text = disk.lock_text();
    let to = Some(Version::of(Shape::FILE, text));
    alone(disk, &Swap { path: lock, from: None, to, content: Content::Bytes(text), ..*swap })?;
    alone(disk, swap).and(unlock(disk, lock))
}

/// Removes `lock` if it is this project's.
pub(super) fn unlock(disk: &Disk, lock: &RelPath) -> io::Result<()> {
    let text = disk.lock_text();
    if disk.tree().read(lock, text.len() as u64)?.as_deref() != Some(text) {
        return Ok(());
    }
    let (from, owner) = (Some(Version::of(Shape::FILE, text)), Owner::of_this_process());
    alone(disk, &Swap { path: lock, from, to: None, content: Content::Missing, owner })
}

fn alone(disk: &Disk, swap: &Swap) -> io::Result<()> {
    Swapping { disk, swap, temp: &temp_name()? }.run(Flush::Later).map_err(|error| match error {
        SwapError::Io(error) => error,
        other => io::Error::other(other),
    })
}

/// One swap under way.
pub(super) struct Swapping<'a> {
    pub disk: &'a Disk,
    pub swap: &'a Swap<'a>,
    /// Where the new file waits, and then the old one, in the same directory.
    pub temp: &'a str,
}

impl Swapping<'_> {
    /// Does nothing if the path has `to` already, so it can be repeated after a crash, once
    /// [`Self::tidy`] has run.
    pub fn run(&self, flush: Flush) -> Result<(), SwapError> {
        let Swap { path, from, to, .. } = *self.swap;
        let current = self.disk.tree().version_among(path, &[from, to])?;
        if from.or(to).is_some_and(Version::is_dir) {
            return self.swap_directory(current);
        }
        if current == to {
            return Ok(());
        }
        if current != from {
            return Err(SwapError::Conflict);
        }
        self.disk.beside(path, ExternalGit::place_of_swap, |dir, name| {
            let temp = self.temp.as_bytes();
            let rename = |from, to, flags| rustix::fs::renameat_with(dir, from, dir, to, flags);
            let Some(to) = to else {
                rename(name, temp, RenameFlags::NOREPLACE)?;
                return self.check_displaced(dir);
            };
            let flags = if from.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
            self.stage(to, dir, flush)
                .and_then(|()| Ok(rename(temp, name, flags)?))
                .inspect_err(|_| drop(remove_in(dir, temp, Kind::File)))?;
            if from.is_some() { self.check_displaced(dir) } else { Ok(()) }
        })
    }

    /// Makes the new file under the temporary name, and proves that it is `to`.
    fn stage(&self, to: Version, dir: &File, flush: Flush) -> Result<(), SwapError> {
        let empty = Blueprint::empty(to.shape(), self.swap.owner);
        let target;
        let what = match (to.kind, self.swap.content) {
            (Kind::File | Kind::Symlink, Content::Missing) => return Err(SwapError::Damaged),
            (Kind::File | Kind::Symlink, Content::Bytes(text)) => Blueprint { text, ..empty },
            (Kind::File, Content::File(file)) => Blueprint { content: Some(file), ..empty },
            (Kind::Symlink, Content::File(file)) => {
                target = read_up_to(file, to.size)?.unwrap_or_default();
                Blueprint { text: &target, ..empty }
            }
            _ => empty,
        };
        if to.kind != Kind::File && blake3::hash(what.text) != to.blake3 {
            return Err(SwapError::Damaged);
        }
        let file = self.disk.make_in(dir, self.temp.as_bytes(), what)?;
        if to.kind != Kind::File {
            return Ok(());
        }
        if !has_hash(&file, &to.blake3)? {
            return Err(SwapError::Damaged);
        }
        if let Some(git) = self.disk.tree().external_git()
            && let Some(text) = git.for_host(self.swap.path, &file)?
        {
            file.write_all_at(&text, 0)?;
            file.set_len(text.len() as u64)?;
        }
        if flush == Flush::Now {
            file.sync_all()?;
        }
        Ok(())
    }

    fn temp_path(&self) -> io::Result<RelPath> {
        Ok(self.swap.path.parent().join(self.temp)?)
    }

    /// The host may have written between the check and the exchange. If so, its file goes back.
    fn check_displaced(&self, dir: &File) -> Result<(), SwapError> {
        let (Swap { path, from, to, .. }, tree) = (*self.swap, self.disk.tree());
        let (temp, temp_path) = (self.temp.as_bytes(), self.temp_path()?);
        let displaced = match tree.external_git().and_then(|git| git.displaced(path, &temp_path)) {
            Some(as_shown) => Ok(Some(as_shown)),
            None => tree.version_among(&temp_path, &[from]),
        };
        if displaced.is_ok_and(|displaced| displaced == from) {
            return Ok(remove_in(dir, temp, Kind::File)?);
        }
        let flags = if to.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        rustix::fs::renameat_with(dir, temp, dir, path.name(), flags)?;
        if to.is_some() {
            remove_in(dir, temp, Kind::File)?;
        }
        Err(SwapError::Conflict)
    }

    /// Deals with the temporary file of a swap that a crash interrupted.
    pub fn tidy(&self) -> Result<(), SwapError> {
        let (Swap { path, from, to, .. }, tree) = (*self.swap, self.disk.tree());
        if tree.stat(&self.temp_path()?)?.is_none() {
            return Ok(());
        }
        self.disk.beside(path, ExternalGit::place_of_swap, |dir, _| {
            let was_exchanged = from.is_some() && tree.version_among(path, &[to])? == to;
            if was_exchanged {
                self.check_displaced(dir)
            } else {
                Ok(remove_in(dir, self.temp.as_bytes(), Kind::File)?)
            }
        })
    }

    fn swap_directory(&self, current: Option<Version>) -> Result<(), SwapError> {
        let (Swap { path, from, to, owner, .. }, disk) = (*self.swap, self.disk);
        match (current, to) {
            (Some(other), _) if !other.is_dir() => Err(SwapError::Conflict),
            (None, None) => Ok(()),
            (None, Some(_)) if from.is_some() => Err(SwapError::Conflict),
            (None, Some(to)) => {
                Ok(disk.make(path, Blueprint::empty(to.shape(), owner)).map(drop)?)
            }
            (Some(_), Some(_)) if from.is_none() => Ok(()),
            (Some(_), Some(to)) => Ok(disk.alter(&disk.inode(path)?, Alteration::Mode(to.mode))?),
            // What is still in it is the host's: its private trees, or files that it has added.
            (Some(_), None) => match disk.remove(path, Kind::Dir) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => Ok(removed?),
            },
        }
    }
}
