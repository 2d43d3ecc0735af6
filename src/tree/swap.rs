//! Compare-and-swap on one path of the real tree.

use std::fs::File;
use std::io;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::write::remove_in;
use super::{Blueprint, Owner, Permit, Tree, inode};
use crate::content::has_hash;
use crate::version::{Kind, Version};

/// Turns `from` into `to`. A directory is never exchanged with another type: that takes two swaps.
pub struct Swap<'a> {
    pub permit: Permit,
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// `to`'s content or target.
    pub content: Option<&'a File>,
    pub owner: Owner,
    /// Where the new file waits, and then the old one, in the same directory.
    pub temp: &'a str,
    /// Whether the new file reaches the disk before its name does.
    pub sync: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SwapError {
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

impl Tree {
    /// Does nothing if the path has `to` already, so it can be repeated after a crash, once
    /// [`Self::tidy_swap`] has run.
    pub fn swap(&self, swap: &Swap) -> Result<(), SwapError> {
        let current = self.version_among(swap.permit.path(), &[swap.from, swap.to])?;
        if swap.from.or(swap.to).is_some_and(Version::is_dir) {
            return self.swap_dir(swap, current);
        }
        if current == swap.to {
            return Ok(());
        }
        if current != swap.from {
            return Err(SwapError::Conflict);
        }
        let (dir, name) = self.beside_swap(swap)?;
        let temp = swap.temp.as_bytes();
        let rename = |from, to, flags| rustix::fs::renameat_with(&dir, from, &dir, to, flags);
        let Some(to) = swap.to else {
            rename(name, temp, RenameFlags::NOREPLACE)?;
            return self.check_displaced(swap, &dir);
        };
        let flags = if current.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        self.stage(swap, to, &dir)
            .and_then(|()| Ok(rename(temp, name, flags)?))
            .inspect_err(|_| drop(remove_in(&dir, temp, Kind::File)))?;
        current.map_or(Ok(()), |_| self.check_displaced(swap, &dir))
    }

    fn beside_swap<'a>(&self, swap: &'a Swap) -> io::Result<(File, &'a [u8])> {
        let path = swap.permit.path();
        match &self.graft {
            Some(graft) => Ok((graft.around_swap(path)?, path.name())),
            None => self.beside(&swap.permit),
        }
    }

    /// Makes the new file under the temporary name, and proves that it is `to`.
    fn stage(&self, swap: &Swap, to: Version, dir: &File) -> Result<(), SwapError> {
        let mut what = Blueprint::empty(to.shape(), swap.owner);
        let content = || swap.content.ok_or(SwapError::Damaged);
        let mut target = Vec::new();
        match to.kind {
            Kind::File => what.content = Some(content()?),
            Kind::Symlink => target = inode::read_up_to(content()?, to.size)?.unwrap_or_default(),
            _ => {}
        }
        if to.kind != Kind::File && blake3::hash(&target) != to.blake3 {
            return Err(SwapError::Damaged);
        }
        let file =
            self.make_in(dir, swap.temp.as_bytes(), Blueprint { target: &target, ..what })?;
        if to.kind == Kind::File {
            if !has_hash(&file, &to.blake3)? {
                return Err(SwapError::Damaged);
            }
            self.graft.iter().try_for_each(|it| it.localize(swap.permit.path(), &file))?;
            if swap.sync {
                file.sync_all()?;
            }
        }
        Ok(())
    }

    /// The host may have written between the check and the exchange. If so, its file goes back.
    fn check_displaced(&self, swap: &Swap, dir: &File) -> Result<(), SwapError> {
        let (name, temp) = (swap.permit.path().name(), swap.temp.as_bytes());
        let temp_path = swap.permit.path().parent().join(temp).map_err(io::Error::from)?;
        let stand_in =
            self.graft.as_ref().and_then(|it| it.displaced(swap.permit.path(), &temp_path));
        let displaced = stand_in
            .map_or_else(|| self.version_among(&temp_path, &[swap.from]), |it| Ok(Some(it)));
        if displaced.is_ok_and(|it| it == swap.from) {
            return Ok(remove_in(dir, temp, Kind::File)?);
        }
        let flags = if swap.to.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        rustix::fs::renameat_with(dir, temp, dir, name, flags)?;
        if swap.to.is_some() {
            remove_in(dir, temp, Kind::File)?;
        }
        Err(SwapError::Conflict)
    }

    /// Deals with the temporary file of a swap that a crash interrupted.
    pub fn tidy_swap(&self, swap: &Swap) -> Result<(), SwapError> {
        let temp = swap.permit.path().parent().join(swap.temp).map_err(io::Error::from)?;
        if self.stat(&temp)?.is_none() {
            return Ok(());
        }
        let (dir, _) = self.beside_swap(swap)?;
        let exchanged =
            swap.from.is_some() && self.version_among(swap.permit.path(), &[swap.to])? == swap.to;
        match exchanged {
            true => self.check_displaced(swap, &dir),
            false => Ok(remove_in(&dir, temp.name(), Kind::File)?),
        }
    }

    fn swap_dir(&self, swap: &Swap, current: Option<Version>) -> Result<(), SwapError> {
        match (current, swap.to) {
            (Some(other), _) if !other.is_dir() => Err(SwapError::Conflict),
            (None, None) => Ok(()),
            (None, Some(_)) if swap.from.is_some() => Err(SwapError::Conflict),
            (None, Some(to)) => {
                self.make(&swap.permit, Blueprint::empty(to.shape(), swap.owner))?;
                Ok(())
            }
            (Some(_), Some(_)) if swap.from.is_none() => Ok(()),
            (Some(_), Some(to)) => Ok(inode::chmod(&self.handle(&swap.permit)?, to.mode)?),
            // What is still in it is the host's: its private trees, or files that it has added.
            (Some(_), None) => match self.remove(&swap.permit, Kind::Dir) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => Ok(removed?),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::RelPath;
    use crate::version::Shape;

    #[test]
    fn sparse_content_is_swapped_under_the_hashes_that_the_first_release_gave_it() {
        let sparse = |size: u64| {
            let file = tempfile::NamedTempFile::new().unwrap();
            file.as_file().set_len(size).unwrap();
            let shape = Shape { kind: Kind::File, mode: 0o600 };
            (file, Version::new(shape, size, blake3::hash(&vec![0; size as usize])))
        };
        let ((old, from), (new, to)) = (sparse(65 << 20), sparse(66 << 20));
        let (dir, path) = (tempfile::tempdir().unwrap(), RelPath::new("a.md").unwrap());
        old.persist(dir.path().join("a.md")).unwrap();
        let tree = Tree::new(dir.path()).unwrap();
        assert_ne!(tree.version(&path).unwrap(), Some(from));
        let swap = Swap {
            permit: Permit::landing(&path),
            from: Some(from),
            to: Some(to),
            content: Some(new.as_file()),
            owner: Owner::of_this_process(),
            temp: "temp",
            sync: false,
        };
        tree.swap(&swap).unwrap();
        assert_eq!(tree.version_among(&path, &[Some(to)]).unwrap(), Some(to));
    }
}
