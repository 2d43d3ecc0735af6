//! A git directory outside the project, served as an ordinary directory `.git`. That is the case
//! in a linked worktree, in a submodule and behind a symlink.

mod layout;
mod stand_in;
mod submodule;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use parking_lot::Mutex;
use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::Errno;

pub use layout::Layout;
use layout::{Home, POINTER_LIMIT, is_merged, within};
use submodule::Tie;

use super::{DirEntry, Stat, TEMP_PREFIX, Tree, inode, is_absence, open_beneath, open_dir};
use crate::path::RelPath;
use crate::version::Version;

pub(super) struct Graft {
    pub layout: Layout,
    root: File,
    own: File,
    common: File,
    stand_ins: Mutex<HashMap<RelPath, (Version, File)>>,
}

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

fn read_beneath(dir: &File, path: &[u8], limit: u64) -> Option<Vec<u8>> {
    let file = open_beneath(dir, path, OFlags::PATH).ok()?;
    file.metadata().ok().filter(|it| it.is_file())?;
    inode::read_up_to(&inode::reopen(&file, OFlags::RDONLY).ok()?, limit).ok()?
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|&b| b == b'/').map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

fn refusal() -> io::Error {
    let why = "it ties the project to a git directory outside it, so change it on the host";
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

impl Graft {
    pub fn new(root: &File, layout: Layout) -> io::Result<Self> {
        let (own, common) = (open_dir(&layout.own)?, open_dir(&layout.common)?);
        Ok(Self { layout, root: root.try_clone()?, own, common, stand_ins: Mutex::default() })
    }

    fn dir(&self, home: Home) -> &File {
        if home == Home::Own { &self.own } else { &self.common }
    }

    fn is_linked(&self) -> bool {
        self.layout.own != self.layout.common
    }

    /// Where `rest` is now. A merged directory may exist in either home, and a temporary file is
    /// beside its target, which its name does not tell.
    fn home(&self, rest: &[u8]) -> Option<Home> {
        let home = Home::of(rest)?;
        let (parent, name) = split(rest);
        let either =
            is_merged(rest) || is_merged(parent) && name.starts_with(TEMP_PREFIX.as_bytes());
        let has = |home| open_beneath(self.dir(home), rest, OFlags::PATH).is_ok();
        Some(if either && !has(home) && has(home.other()) { home.other() } else { home })
    }

    pub fn open(&self, path: &RelPath, flags: OFlags) -> io::Result<File> {
        if let Some(content) = self.stand_in(path) {
            return self.open_stand_in(path, content, flags);
        }
        match within(path.as_bytes(), b".git") {
            Some(rest) => open_beneath(self.dir(self.home(rest).ok_or(Errno::NOENT)?), rest, flags),
            None => open_beneath(&self.root, path.as_bytes(), flags),
        }
    }

    /// Refuses a path whose inode is not the real one.
    pub fn check_real(&self, path: &RelPath) -> io::Result<()> {
        self.stand_in(path).map_or(Ok(()), |_| Err(refusal()))
    }

    /// Refuses a merged directory, which would take the main work tree's files along.
    pub fn check_movable(&self, path: &RelPath) -> io::Result<()> {
        let merged = self.is_linked() && within(path.as_bytes(), b".git").is_some_and(is_merged);
        if merged { Err(refusal()) } else { Ok(()) }
    }

    /// The directory in which the name `path` is made or removed.
    pub fn around(&self, path: &RelPath) -> io::Result<File> {
        self.check_real(path)?;
        self.around_unchecked(path)
    }

    /// As [`Self::around`], for a swap, which can translate a submodule's stand-ins.
    pub fn around_swap(&self, path: &RelPath) -> io::Result<File> {
        if Tie::at(path).is_some() { self.around_unchecked(path) } else { self.around(path) }
    }

    fn around_unchecked(&self, path: &RelPath) -> io::Result<File> {
        if path.as_bytes().eq_ignore_ascii_case(b".git") {
            return Err(refusal());
        }
        match within(path.as_bytes(), b".git") {
            Some(rest) => self.dir_in(self.home(rest).ok_or_else(refusal)?, split(rest).0),
            None => open_beneath(&self.root, path.split().0, DIRECTORY),
        }
    }

    /// Opens a directory. A merged one that only the other home has so far is made.
    fn dir_in(&self, home: Home, rest: &[u8]) -> io::Result<File> {
        match open_beneath(self.dir(home), rest, DIRECTORY) {
            Err(error) if is_absence(&error) && !rest.is_empty() && is_merged(rest) => {
                let twin = Stat::of(&open_beneath(self.dir(home.other()), rest, DIRECTORY)?)?;
                let (parent, name) = split(rest);
                let parent = self.dir_in(home, parent)?;
                rustix::fs::mkdirat(&parent, name, Mode::from_raw_mode(twin.shape.mode))?;
                let made = open_beneath(&parent, name, DIRECTORY)?;
                if rustix::process::geteuid().is_root() {
                    inode::chown(&made, Some(twin.owner.uid), Some(twin.owner.gid))?;
                }
                Ok(made)
            }
            opened => opened,
        }
    }

    /// Every name that `dir` may have, if it is not simply one real directory.
    pub fn candidates(&self, dir: &RelPath) -> io::Result<Option<Vec<Vec<u8>>>> {
        let Some(rest) = within(dir.as_bytes(), b".git").filter(|rest| is_merged(rest)) else {
            return Ok(None);
        };
        let mut names = Vec::new();
        for home in [&self.own, &self.common] {
            names.extend(names_in(home, rest)?);
        }
        if rest.is_empty() {
            names.extend(stand_in::ADDED.map(Vec::from));
        }
        names.sort();
        names.dedup();
        Ok(Some(names))
    }

    pub fn sync(&self) -> io::Result<()> {
        Ok([&self.own, &self.common].into_iter().try_for_each(rustix::fs::syncfs)?)
    }

    fn foreign_heads(&self) -> Vec<Vec<u8>> {
        let siblings = names_in(&self.common, b"worktrees").unwrap_or_default();
        let own = self.layout.own.strip_prefix(&self.layout.common).ok();
        let dirs = siblings.into_iter().map(|name| [b"worktrees/", &name[..]].concat());
        let dirs = dirs.filter(|dir| own.is_none_or(|own| own.as_os_str().as_bytes() != dir));
        let main = (self.is_linked() && !self.is_bare()).then(|| b"HEAD".to_vec());
        let heads = main.into_iter().chain(dirs.map(|dir| [&dir[..], b"/HEAD"].concat()));
        heads.filter_map(|head| read_beneath(&self.common, &head, POINTER_LIMIT)).collect()
    }
}

fn names_in(home: &File, rest: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let dir = match open_beneath(home, rest, OFlags::RDONLY | OFlags::DIRECTORY) {
        Err(error) if is_absence(&error) => return Ok(Vec::new()),
        dir => Dir::new(dir?)?,
    };
    let names = dir.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))).collect()
}

impl Tree {
    /// Whether `.git` stands for a git directory outside the project.
    pub fn is_grafted(&self) -> bool {
        self.graft.is_some()
    }

    /// The content of `HEAD` in each other work tree of the repository that `.git` does not show.
    pub fn foreign_heads(&self) -> Vec<Vec<u8>> {
        self.graft.as_ref().map(Graft::foreign_heads).unwrap_or_default()
    }

    /// The entries for those of `names` that `dir` has.
    pub(super) fn entries(&self, dir: &RelPath, names: Vec<Vec<u8>>) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for name in names {
            let stat = self.stat(&dir.join(&name)?)?;
            entries.extend(stat.map(|it| DirEntry { name, kind: it.shape.kind, ino: it.id.ino }));
        }
        Ok(entries)
    }
}
