//! The system calls that change the real tree. Each starts from a descriptor that was opened at the
//! start, and follows no symlink.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use crate::content::{self, ReadFile, keeping_atime, link_to};
use crate::git::{GitAction, GitWrite};
use crate::path::RelPath;
use crate::tree::{
    Alteration, Blueprint, DIRECTORY, ExternalGit, Owner, Root, Stat, Tree, When, is_absence,
    open_beneath, open_beneath_for_gate, open_dir, split, temp_name, timestamps,
};
use crate::version::Kind;

pub(super) struct Disk {
    tree: Tree,
    /// In the order of [`Root`]. Only the project's, unless its git directory is outside it.
    roots: Vec<File>,
    user: Owner,
    /// A lock appears with this content already in it, so one that a crash has left can be told
    /// from the host's, and from that of another project's daemon.
    lock_text: Vec<u8>,
}

/// A copy on the project's file system that has no name yet.
pub struct Prepared(File);

/// How [`ExternalGit`] finds where a path is kept.
type Placing = for<'a> fn(&ExternalGit, &'a RelPath) -> io::Result<(Root, &'a [u8])>;

impl Disk {
    pub fn new(tree: &Tree, holding_dir: &Path) -> io::Result<Self> {
        let count = if tree.external_git().is_some() { 3 } else { 1 };
        let roots = [Root::Project, Root::Own, Root::Common].into_iter().take(count);
        let roots =
            roots.map(|root| open_dir(&tree.link_to_root(root))).collect::<io::Result<_>>()?;
        let project = blake3::hash(holding_dir.as_os_str().as_bytes());
        let lock_text = format!("# holdfs {project}\n").into();
        Ok(Self { tree: tree.clone(), roots, user: Owner::of_this_process(), lock_text })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn lock_text(&self) -> &[u8] {
        &self.lock_text
    }

    fn place_of<'a>(&self, path: &'a RelPath, placing: Placing) -> io::Result<(Root, &'a [u8])> {
        self.tree
            .external_git()
            .map_or(Ok((Root::Project, path.as_bytes())), |git| placing(git, path))
    }

    /// Opens a directory. One that only the other of two git directories has so far is made.
    fn dir(&self, root: Root, rest: &[u8]) -> io::Result<File> {
        match (open_beneath(&self.roots[root as usize], rest, DIRECTORY), self.tree.external_git())
        {
            (Err(error), Some(git)) if is_absence(&error) => {
                let Ok(twin) = git.twin(root, rest) else { return Err(error) };
                let (parent, name) = split(rest);
                self.make_in(
                    &self.dir(root, parent)?,
                    name,
                    Blueprint::empty(twin.shape, twin.owner),
                )
            }
            (opened, _) => opened,
        }
    }

    /// Runs `change` with the directory around `path` and the last name.
    pub fn beside<T, E: From<io::Error>>(
        &self,
        path: &RelPath,
        placing: Placing,
        change: impl FnOnce(&File, &[u8]) -> Result<T, E>,
    ) -> Result<T, E> {
        let (root, rest) = self.place_of(path, placing)?;
        let changed = change(&self.dir(root, split(rest).0)?, path.name());
        self.tree.forget_cached(path);
        changed
    }

    fn at_name<T>(
        &self,
        path: &RelPath,
        change: impl FnOnce(&File, &[u8]) -> io::Result<T>,
    ) -> io::Result<T> {
        self.beside(path, ExternalGit::place_of_name, change)
    }

    fn open(&self, path: &RelPath, flags: OFlags) -> io::Result<File> {
        let (root, rest) = self.place_of(path, ExternalGit::place_of_inode)?;
        open_beneath_for_gate(&self.roots[root as usize], rest, flags)
    }

    /// A descriptor for [`Self::alter`].
    pub fn inode(&self, path: &RelPath) -> io::Result<File> {
        self.open(path, OFlags::PATH)
    }

    /// Makes something at a free name. A file comes back open for reading and writing.
    pub fn make(&self, path: &RelPath, what: Blueprint) -> io::Result<File> {
        self.at_name(path, |dir, name| self.make_in(dir, name, what))
    }

    pub fn make_in(&self, dir: &File, name: &[u8], what: Blueprint) -> io::Result<File> {
        let mode = Mode::from_raw_mode(what.shape.mode);
        let node = |kind| rustix::fs::mknodat(dir, name, kind, mode, 0);
        let file = if what.shape.kind == Kind::File {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            keeping_atime(rustix::fs::openat(dir, name, flags, mode)?, flags)
        } else {
            match what.shape.kind {
                Kind::Dir => rustix::fs::mkdirat(dir, name, mode),
                Kind::Symlink => rustix::fs::symlinkat(what.text, dir, name),
                Kind::Fifo => node(FileType::Fifo),
                Kind::Socket => node(FileType::Socket),
                Kind::File | Kind::Device => Err(Errno::PERM),
            }?;
            open_beneath(dir, name, OFlags::PATH)?
        };
        self.fill(&file, what).inspect_err(|_| drop(remove_in(dir, name, what.shape.kind)))?;
        Ok(file)
    }

    fn fill(&self, mut file: &File, what: Blueprint) -> io::Result<()> {
        match what.content {
            Some(content) => content::copy(content, file)?,
            None if what.shape.kind == Kind::File => file.write_all(what.text)?,
            None => {}
        }
        let made = Stat::of(file)?;
        if self.user.uid == 0 && made.owner != what.owner {
            let Owner { uid, gid } = what.owner;
            self.alter(file, Alteration::Owner { uid: Some(uid), gid: Some(gid) })?;
        }
        // The caller's umask is in the mode already, and the daemon's must not apply on top of it. A
        // directory keeps the setgid bit that it inherited.
        let mode = what.shape.mode | (made.shape.mode & libc::S_ISGID);
        if made.shape.mode != mode && what.shape.kind != Kind::Symlink {
            self.alter(file, Alteration::Mode(mode))?;
        }
        let Some(mtime) = what.mtime.map(When::At) else { return Ok(()) };
        self.alter(file, Alteration::Times { atime: When::Unchanged, mtime })
    }

    pub fn prepare(&self, path: &RelPath, what: Blueprint) -> io::Result<Prepared> {
        let (root, rest) = self.place_of(path, ExternalGit::place_of_name)?;
        let dir = open_beneath(&self.roots[root as usize], split(rest).0, DIRECTORY)?;
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(what.shape.mode);
        let file = keeping_atime(rustix::fs::openat(dir, ".", flags, mode)?, flags);
        self.fill(&file, what).map(|()| Prepared(file))
    }

    /// Puts a new inode at the path in one step, over whatever file is there. `confirm` can stop
    /// that once the content has been copied.
    pub fn place(
        &self,
        path: &RelPath,
        what: Blueprint,
        prepared: Option<&Prepared>,
        confirm: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<File> {
        self.at_name(path, |dir, name| {
            let temp = temp_name()?;
            let is_for_this =
                |copy: &&Prepared| Stat::of(&copy.0).is_ok_and(|made| made.shape == what.shape);
            let file = match prepared.filter(is_for_this) {
                Some(Prepared(copy)) => {
                    let file = copy.try_clone()?;
                    rustix::fs::linkat(CWD, link_to(copy), dir, &temp, AtFlags::SYMLINK_FOLLOW)?;
                    file
                }
                None => self.make_in(dir, temp.as_bytes(), what)?,
            };
            confirm().inspect_err(|_| drop(remove_in(dir, temp.as_bytes(), what.shape.kind)))?;
            rename_temp(dir, &temp, name, RenameFlags::empty()).map(|()| file)
        })
    }

    /// Gives `names` a copy of their own, if their file `inode` has other names too.
    pub fn copy_if_shared(&self, names: &[RelPath], inode: &File) -> io::Result<Option<File>> {
        let stat = Stat::of(inode)?;
        if stat.is_dir() || stat.nlink as usize <= names.len() {
            return Ok(None);
        }
        let original = self.open_to_read(&names[0])?;
        let before = Stat::of(&original)?;
        let what = Blueprint {
            content: Some(&original),
            mtime: Some(before.mtime),
            ..Blueprint::empty(before.shape.without_setid(), before.owner)
        };
        // The copy must not replace what the host writes while it is being made.
        let copy =
            self.place(&names[0], what, None, || self.tree.expect(&names[0], Some(&before)))?;
        for other in &names[1..] {
            let temp = temp_name()?;
            self.between(&names[0], other, |from_dir, from, dir, name| {
                rustix::fs::linkat(from_dir, from, dir, &temp, AtFlags::empty())?;
                rename_temp(dir, &temp, name, RenameFlags::empty())
            })?;
        }
        Ok(Some(copy))
    }

    pub fn open_to_write(&self, path: &RelPath) -> io::Result<File> {
        self.despite_mode(path, 0o600, || self.open(path, OFlags::RDWR | OFlags::NONBLOCK))
    }

    pub fn open_to_read(&self, path: &RelPath) -> io::Result<ReadFile> {
        self.despite_mode(path, 0o400, || self.tree.open(path))
    }

    /// Runs `open`, and if the file's mode refuses that, once more with `bits` added for a moment.
    fn despite_mode<T>(
        &self,
        path: &RelPath,
        bits: u32,
        open: impl Fn() -> io::Result<T>,
    ) -> io::Result<T> {
        open().or_else(|error| {
            if Errno::from_io_error(&error) != Some(Errno::ACCESS) {
                return Err(error);
            }
            let inode = self.inode(path)?;
            let mode = Stat::of(&inode)?.shape.mode;
            self.alter(&inode, Alteration::Mode(mode | bits)).map_err(|_| error)?;
            let opened = open();
            self.alter(&inode, Alteration::Mode(mode)).and(opened)
        })
    }

    /// `file` may be open only with `O_PATH`, for which some calls need its link in `/proc`.
    pub fn alter(&self, file: &File, change: Alteration) -> io::Result<()> {
        Ok(match change {
            Alteration::Mode(mode) => rustix::fs::chmod(link_to(file), Mode::from_raw_mode(mode)),
            Alteration::Owner { uid, gid } => {
                let (uid, gid) = (uid.map(Uid::from_raw), gid.map(Gid::from_raw));
                rustix::fs::chownat(file, "", uid, gid, AtFlags::EMPTY_PATH)
            }
            Alteration::Times { atime, mtime } => {
                rustix::fs::utimensat(file, "", &timestamps(atime, mtime), AtFlags::EMPTY_PATH)
            }
            Alteration::Extended { name, value: Some(value), flags } => {
                rustix::fs::setxattr(link_to(file), name, value, flags)
            }
            Alteration::Extended { name, .. } => rustix::fs::removexattr(link_to(file), name),
        }?)
    }

    pub fn remove(&self, path: &RelPath, kind: Kind) -> io::Result<()> {
        self.at_name(path, |dir, name| remove_in(dir, name, kind))
    }

    fn between(
        &self,
        from: &RelPath,
        to: &RelPath,
        change: impl FnOnce(&File, &[u8], &File, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.at_name(from, |from_dir, from| {
            self.at_name(to, |dir, to| change(from_dir, from, dir, to))
        })
    }

    pub fn rename(&self, from: &RelPath, to: &RelPath, flags: RenameFlags) -> io::Result<()> {
        if let Some(git) = self.tree.external_git() {
            [from, to].into_iter().try_for_each(|end| git.check_movable(end))?;
        }
        self.between(from, to, |from_dir, from, dir, to| {
            Ok(rustix::fs::renameat_with(from_dir, from, dir, to, flags)?)
        })
    }

    pub fn link(&self, from: &RelPath, to: &RelPath) -> io::Result<()> {
        self.between(from, to, |from_dir, from, dir, to| {
            Ok(rustix::fs::linkat(from_dir, from, dir, to, AtFlags::empty())?)
        })
    }

    /// Returns the file, if the action leaves one open to be written.
    pub fn write_git(&self, write: &GitWrite) -> io::Result<Option<File>> {
        let path = write.path();
        let remove_temp = |dir: &File, temp: &str| match remove_in(dir, temp.as_bytes(), Kind::File)
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        };
        match write.action() {
            GitAction::Make(what) => return self.make(path, what).map(Some),
            GitAction::Append => {
                let mut file = self.open_to_write(path)?;
                return file.seek(SeekFrom::End(0)).map(|_| Some(file));
            }
            GitAction::Place { what, temp, flags } => self.at_name(path, |dir, name| {
                remove_temp(dir, temp)?;
                self.make_in(dir, temp.as_bytes(), what)?;
                rename_temp(dir, temp, name, flags)
            }),
            GitAction::MoveFrom(temp) => self.rename(temp, path, RenameFlags::NOREPLACE),
            GitAction::Remove(kind) => self.remove(path, kind),
            GitAction::RemoveTemporary(temp) => self.at_name(path, |dir, _| remove_temp(dir, temp)),
        }?;
        Ok(None)
    }
}

pub(super) fn remove_in(dir: &File, name: &[u8], kind: Kind) -> io::Result<()> {
    let flags = if kind == Kind::Dir { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(rustix::fs::unlinkat(dir, name, flags)?)
}

fn rename_temp(dir: &File, temp: &str, name: &[u8], flags: RenameFlags) -> io::Result<()> {
    let renamed = rustix::fs::renameat_with(dir, temp, dir, name, flags);
    Ok(renamed.inspect_err(|_| drop(remove_in(dir, temp.as_bytes(), Kind::File)))?)
}
