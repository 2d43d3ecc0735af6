//! Changes to the real tree.

use std::fs::File;
use std::io::{self, Write};
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::inode::{self, When};
use super::{Owner, Permit, Stat, TEMP_PREFIX, Tree, open_beneath};
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// Something to make.
#[derive(Clone, Copy)]
pub struct Blueprint<'a> {
    pub shape: Shape,
    pub owner: Owner,
    /// A symlink's target.
    pub target: &'a [u8],
    /// A file's content.
    pub content: Option<&'a File>,
    pub mtime: Option<SystemTime>,
}

impl Blueprint<'_> {
    pub fn empty(shape: Shape, owner: Owner) -> Self {
        Self { shape, owner, target: b"", content: None, mtime: None }
    }
}

impl Tree {
    /// The directory around the permitted path, and the last name.
    pub(super) fn beside<'a>(&self, permit: &'a Permit) -> io::Result<(File, &'a [u8])> {
        self.name_changes(permit.path());
        let (parent, name) = permit.path().split();
        let dir = match &self.graft {
            Some(graft) => graft.around(permit.path()),
            None => open_beneath(&self.root, parent, OFlags::PATH | OFlags::DIRECTORY),
        };
        Ok((dir?, name))
    }

    /// Makes something at a free name. A file comes back open for reading and writing.
    pub fn make(&self, permit: &Permit, what: Blueprint) -> io::Result<File> {
        let (dir, name) = self.beside(permit)?;
        self.make_in(&dir, name, what)
    }

    pub(super) fn make_in(&self, dir: &File, name: &[u8], what: Blueprint) -> io::Result<File> {
        let mode = Mode::from_raw_mode(what.shape.mode);
        let node = |kind| rustix::fs::mknodat(dir, name, kind, mode, 0);
        let file = if what.shape.kind == Kind::File {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            rustix::fs::openat(dir, name, flags, mode)?.into()
        } else {
            match what.shape.kind {
                Kind::Dir => rustix::fs::mkdirat(dir, name, mode),
                Kind::Symlink => rustix::fs::symlinkat(what.target, dir, name),
                Kind::Fifo => node(FileType::Fifo),
                Kind::Socket => node(FileType::Socket),
                Kind::File | Kind::Device => Err(Errno::PERM),
            }?;
            open_beneath(dir, name, OFlags::PATH)?
        };
        self.fill(&file, what).inspect_err(|_| drop(remove_in(dir, name, what.shape.kind)))?;
        Ok(file)
    }

    fn fill(&self, file: &File, what: Blueprint) -> io::Result<()> {
        if let Some(content) = what.content {
            crate::content::copy(content, file)?;
        }
        let made = Stat::of(file)?;
        if self.user.uid == 0 && made.owner != what.owner {
            inode::chown(file, Some(what.owner.uid), Some(what.owner.gid))?;
        }
        // The caller's umask is in the mode already; ours must not apply on top of it. A directory
        // keeps the setgid bit that it inherited.
        let mode = what.shape.mode | (made.shape.mode & libc::S_ISGID);
        if made.shape.mode != mode && what.shape.kind != Kind::Symlink {
            inode::chmod(file, mode)?;
        }
        what.mtime.map_or(Ok(()), |mtime| inode::set_times(file, When::Unchanged, When::At(mtime)))
    }

    /// Puts a new inode at the path in one step, over whatever file is there. `confirm` can stop
    /// that once the content has been copied.
    pub fn place(
        &self,
        permit: &Permit,
        what: Blueprint,
        confirm: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<File> {
        let (dir, name) = self.beside(permit)?;
        let temp = Self::temp_name()?;
        let file = self.make_in(&dir, temp.as_bytes(), what)?;
        confirm().inspect_err(|_| drop(remove_in(&dir, temp.as_bytes(), what.shape.kind)))?;
        rename_temp(&dir, &temp, name)?;
        Ok(file)
    }

    /// Fails with `ESTALE` unless `path` still has the file that had `before`, unchanged. A
    /// directory's entries may differ.
    pub fn expect(&self, path: &RelPath, before: Option<&Stat>) -> io::Result<()> {
        let state = |stat: &Stat| (stat.id, (!stat.is_dir()).then(|| stat.stamp()));
        if self.glance(path)?.as_ref().map(state) == before.map(state) {
            Ok(())
        } else {
            Err(Errno::STALE.into())
        }
    }

    /// A name for a file that is on its way in or out.
    pub fn temp_name() -> io::Result<String> {
        let mut random = [0; 8];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        Ok(format!("{TEMP_PREFIX}{:016x}", u64::from_ne_bytes(random)))
    }

    pub fn is_temp_name(name: &[u8]) -> bool {
        let digits = name.strip_prefix(TEMP_PREFIX.as_bytes());
        digits.is_some_and(|it| it.len() == 16 && it.iter().all(u8::is_ascii_hexdigit))
    }

    /// Makes a file appear with all of `content` in it, by way of the caller's own name `temp`.
    pub fn place_bytes(
        &self,
        permit: &Permit,
        (what, content): (Blueprint, &[u8]),
        temp: &str,
        flags: RenameFlags,
    ) -> io::Result<()> {
        self.remove_beside(permit, temp)?;
        let (dir, name) = self.beside(permit)?;
        self.make_in(&dir, temp.as_bytes(), what)?
            .write_all(content)
            .and_then(|()| Ok(rustix::fs::renameat_with(&dir, temp, &dir, name, flags)?))
            .inspect_err(|_| drop(remove_in(&dir, temp.as_bytes(), Kind::File)))
    }

    /// Removes what a crash in [`Self::place_bytes`] may have left.
    pub fn remove_beside(&self, permit: &Permit, temp: &str) -> io::Result<()> {
        match remove_in(&self.beside(permit)?.0, temp.as_bytes(), Kind::File) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Opens an existing file for changing its content.
    pub fn open_to_write(&self, permit: &Permit) -> io::Result<File> {
        self.check_real(permit)?;
        self.despite_mode(permit, 0o600, || self.at(permit.path(), OFlags::RDWR | OFlags::NONBLOCK))
    }

    /// Opens a file that is about to be replaced or removed, to save its content.
    pub fn open_to_save(&self, permit: &Permit) -> io::Result<File> {
        self.despite_mode(permit, 0o400, || self.open(permit.path()))
    }

    /// The kernel has checked the caller's access already, and the caller may need less than we
    /// do: a write-only file still has to be hashed.
    fn despite_mode(
        &self,
        permit: &Permit,
        bits: u32,
        open: impl Fn() -> io::Result<File>,
    ) -> io::Result<File> {
        open().or_else(|error| {
            if Errno::from_io_error(&error) != Some(Errno::ACCESS) {
                return Err(error);
            }
            let file = self.handle(permit)?;
            let mode = Stat::of(&file)?.shape.mode;
            inode::chmod(&file, mode | bits).map_err(|_| error)?;
            let opened = open();
            inode::chmod(&file, mode).and(opened)
        })
    }

    /// A descriptor for changing attributes with [`inode`]'s functions.
    pub fn handle(&self, permit: &Permit) -> io::Result<File> {
        self.check_real(permit)?;
        self.peek(permit.path())
    }

    fn check_real(&self, permit: &Permit) -> io::Result<()> {
        self.graft.as_ref().map_or(Ok(()), |graft| graft.check_real(permit.path()))
    }

    pub fn remove(&self, permit: &Permit, kind: Kind) -> io::Result<()> {
        let (dir, name) = self.beside(permit)?;
        remove_in(&dir, name, kind)
    }

    pub fn rename(&self, from: &Permit, to: &Permit, flags: RenameFlags) -> io::Result<()> {
        if let Some(graft) = &self.graft {
            [from, to].iter().try_for_each(|end| graft.check_movable(end.path()))?;
        }
        let ((from_dir, from_name), (to_dir, to_name)) = (self.beside(from)?, self.beside(to)?);
        Ok(rustix::fs::renameat_with(from_dir, from_name, to_dir, to_name, flags)?)
    }

    pub fn link(&self, from: &Permit, to: &Permit) -> io::Result<()> {
        let ((from_dir, from_name), (to_dir, to_name)) = (self.beside(from)?, self.beside(to)?);
        Ok(rustix::fs::linkat(from_dir, from_name, to_dir, to_name, AtFlags::empty())?)
    }

    /// As [`Self::link`], over the file that is at `to`.
    pub fn link_over(&self, from: &Permit, to: &Permit) -> io::Result<()> {
        let ((from_dir, from_name), (dir, name)) = (self.beside(from)?, self.beside(to)?);
        let temp = Self::temp_name()?;
        rustix::fs::linkat(from_dir, from_name, &dir, &temp, AtFlags::empty())?;
        rename_temp(&dir, &temp, name)
    }
}

pub(super) fn remove_in(dir: &File, name: &[u8], kind: Kind) -> io::Result<()> {
    let flags = if kind == Kind::Dir { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(rustix::fs::unlinkat(dir, name, flags)?)
}

fn rename_temp(dir: &File, temp: &str, name: &[u8]) -> io::Result<()> {
    let renamed = rustix::fs::renameat(dir, temp, dir, name);
    Ok(renamed.inspect_err(|_| drop(remove_in(dir, temp.as_bytes(), Kind::File)))?)
}
