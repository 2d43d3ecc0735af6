//! A git directory outside the project, served as an ordinary directory `.git`. That is the case
//! in a linked worktree, in a submodule and behind a symlink.

#![expect(clippy::disallowed_methods, reason = "opens git directories to read; makes memory files")]

mod layout;
mod submodule;
mod substitutes;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use parking_lot::Mutex;
use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::Errno;

pub use layout::{Layout, Root};
use layout::{POINTER_LIMIT, is_merged, within};
use submodule::Tie;

use super::beneath::{DIRECTORY, is_absence, open_beneath, open_dir, split};
use super::stat::Stat;
use super::temp::TEMP_PREFIX;
use crate::content::{link_to, read_up_to};
use crate::path::RelPath;
use crate::version::Version;

pub struct ExternalGit {
    layout: Layout,
    project: File,
    own: File,
    common: File,
    substitutes: Mutex<HashMap<RelPath, (Version, File)>>,
}

/// A new open file description of the same inode.
fn reopen(file: &File, access: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(link_to(file), access | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn read_beneath(dir: &File, path: &[u8], limit: u64) -> Option<Vec<u8>> {
    let file = open_beneath(dir, path, OFlags::PATH).ok()?;
    file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    read_up_to(&reopen(&file, OFlags::RDONLY).ok()?, limit).ok()?
}

fn refusal() -> io::Error {
    let why = "it ties the project to a git directory outside it, so change it on the host";
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

impl ExternalGit {
    pub(super) fn new(project: &File, layout: Layout) -> io::Result<Self> {
        let (own, common) = (open_dir(&layout.own)?, open_dir(&layout.common)?);
        let (project, substitutes) = (project.try_clone()?, Mutex::default());
        Ok(Self { layout, project, own, common, substitutes })
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn dir(&self, root: Root) -> &File {
        match root {
            Root::Project => &self.project,
            Root::Own => &self.own,
            Root::Common => &self.common,
        }
    }

    /// Which git directory has `rest` now. A merged directory may exist in either, and a temporary
    /// file is beside its target, which its name does not tell.
    fn root_of(&self, rest: &[u8]) -> Option<Root> {
        let root = Root::of(rest)?;
        let (parent, name) = split(rest);
        let either =
            is_merged(rest) || is_merged(parent) && name.starts_with(TEMP_PREFIX.as_bytes());
        let has = |root| open_beneath(self.dir(root), rest, OFlags::PATH).is_ok();
        Some(if either && !has(root) && has(root.other()) { root.other() } else { root })
    }

    /// The directory in which `path` is kept, and the way from there. `None` for a hidden file.
    fn place<'a>(&self, path: &'a RelPath) -> Option<(Root, &'a [u8])> {
        match within(path.as_bytes(), b".git") {
            Some(rest) => Some((self.root_of(rest)?, rest)),
            None => Some((Root::Project, path.as_bytes())),
        }
    }

    pub(super) fn open(&self, path: &RelPath, flags: OFlags) -> io::Result<File> {
        if let Some(content) = self.substitute(path) {
            return self.open_substitute(path, content, flags);
        }
        let (root, rest) = self.place(path).ok_or(Errno::NOENT)?;
        open_beneath(self.dir(root), rest, flags)
    }

    /// Where the inode of `path` is, for a change to it. A substitute has none that could change.
    pub fn place_of_inode<'a>(&self, path: &'a RelPath) -> io::Result<(Root, &'a [u8])> {
        if self.substitute(path).is_some() {
            return Err(refusal());
        }
        Ok(self.place(path).ok_or(Errno::NOENT)?)
    }

    /// Where the name `path` is made or removed.
    pub fn place_of_name<'a>(&self, path: &'a RelPath) -> io::Result<(Root, &'a [u8])> {
        if self.substitute(path).is_some() || path.as_bytes().eq_ignore_ascii_case(b".git") {
            return Err(refusal());
        }
        self.place(path).ok_or_else(refusal)
    }

    /// As [`Self::place_of_name`], for a swap, which can translate a submodule's substitutes.
    pub fn place_of_swap<'a>(&self, path: &'a RelPath) -> io::Result<(Root, &'a [u8])> {
        if Tie::at(path).is_some() {
            self.place(path).ok_or_else(refusal)
        } else {
            self.place_of_name(path)
        }
    }

    /// Refuses a merged directory, which would take the main work tree's files along.
    pub fn check_movable(&self, path: &RelPath) -> io::Result<()> {
        let is_merged = within(path.as_bytes(), b".git").is_some_and(is_merged);
        if self.layout.is_linked() && is_merged { Err(refusal()) } else { Ok(()) }
    }

    /// The attributes of a merged directory that `root` lacks, as the other git directory has it.
    pub fn twin(&self, root: Root, rest: &[u8]) -> io::Result<Stat> {
        if root == Root::Project || rest.is_empty() || !is_merged(rest) {
            return Err(Errno::NOENT.into());
        }
        Stat::of(&open_beneath(self.dir(root.other()), rest, DIRECTORY)?)
    }

    /// Every name that `dir` may have, if it is not simply one real directory.
    pub(super) fn candidates(&self, dir: &RelPath) -> io::Result<Option<Vec<Vec<u8>>>> {
        let Some(rest) = within(dir.as_bytes(), b".git").filter(|rest| is_merged(rest)) else {
            return Ok(None);
        };
        let mut names = Vec::new();
        for root in [&self.own, &self.common] {
            names.extend(names_in(root, rest)?);
        }
        if rest.is_empty() {
            names.extend(substitutes::ADDED.map(Vec::from));
        }
        names.sort();
        names.dedup();
        Ok(Some(names))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        Ok([&self.own, &self.common].into_iter().try_for_each(rustix::fs::syncfs)?)
    }

    pub(super) fn foreign_heads(&self) -> Vec<Vec<u8>> {
        let siblings = names_in(&self.common, b"worktrees").unwrap_or_default();
        let own = self.layout.own.strip_prefix(&self.layout.common).ok();
        let dirs = siblings.into_iter().map(|name| [b"worktrees/", &name[..]].concat());
        let dirs = dirs.filter(|dir| own.is_none_or(|own| own.as_os_str().as_bytes() != dir));
        let main = (self.layout.is_linked() && !self.is_bare()).then(|| b"HEAD".to_vec());
        let heads = main.into_iter().chain(dirs.map(|dir| [&dir[..], b"/HEAD"].concat()));
        heads.filter_map(|head| read_beneath(&self.common, &head, POINTER_LIMIT)).collect()
    }
}

fn names_in(root: &File, rest: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let dir = match open_beneath(root, rest, OFlags::RDONLY | OFlags::DIRECTORY) {
        Err(error) if is_absence(&error) => return Ok(Vec::new()),
        dir => Dir::new(dir?)?,
    };
    let names = dir.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))).collect()
}
