//! Copies the real tree into the state directory, with its modes and times, for a draft to begin from.

#![expect(clippy::disallowed_methods, reason = "owns the drafts' copies of the project")]

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timestamps};

use crate::content;
use crate::own_files;
use crate::path::RelPath;
use crate::tree::{Owner, Stat, Tree, When, is_absence, is_temp_name, timestamps};
use crate::version::Kind;

/// A larger file is lent, as a dependency tree is.
const LARGEST: u64 = 256 << 20;

/// A copy whose directories have yet to get their modes and times.
pub struct Copied {
    top: PathBuf,
    dirs: Vec<Directory>,
    lent: BTreeSet<RelPath>,
}

struct Directory {
    path: RelPath,
    stat: Stat,
    /// Its files and symlinks.
    leaves: Vec<(RelPath, Kind)>,
}

enum Fate {
    Copied,
    Lent,
    LeftOut,
}

impl Copied {
    /// What holdfs cannot read is lent too, so that the draft meets the same refusal.
    pub fn of(
        host: &Tree,
        top: &Path,
        is_lent: &dyn Fn(&RelPath, Kind) -> bool,
    ) -> io::Result<Self> {
        let mut copy = Self { top: top.into(), dirs: Vec::new(), lent: BTreeSet::new() };
        let mut todo = vec![RelPath::root()];
        while let Some(dir) = todo.pop() {
            todo.extend(copy.make_dir(host, dir, is_lent)?);
        }
        // Two threads that fill one directory would wait for each other.
        let owner = Owner::of_this_process();
        let leaves = copy.dirs.par_iter().flat_map_iter(|dir| &dir.leaves);
        let lent = leaves.filter_map(|(path, kind)| {
            match copy_leaf(host, (path, *kind), &copy.place(path), owner) {
                Ok(Fate::Lent) => Some(Ok(path.clone())),
                Ok(Fate::Copied | Fate::LeftOut) => None,
                Err(error) => Some(Err(io::Error::new(error.kind(), format!("{path}: {error}")))),
            }
        });
        let lent: Vec<RelPath> = lent.collect::<io::Result<_>>()?;
        copy.lent.extend(lent);
        Ok(copy)
    }

    pub fn lent(&self) -> &BTreeSet<RelPath> {
        &self.lent
    }

    /// Gives the copy a file that the host has not, or has with other content.
    pub fn put(&mut self, path: &RelPath, content: &[u8]) -> io::Result<()> {
        // A symlink in the copy could lead back into the real tree.
        if path.ancestors().any(|dir| self.place(&dir).is_symlink()) {
            return Err(io::Error::other(format!("{path} is behind a symlink")));
        }
        own_files::make_dir(&self.place(&path.parent()))?;
        own_files::replace_keeping_mode(&self.place(path), content)
    }

    /// Returns what is lent.
    pub fn finish(self) -> io::Result<BTreeSet<RelPath>> {
        for Directory { path, stat, .. } in self.dirs.iter().rev() {
            give_attributes(&File::open(self.place(path))?, stat, Owner::of_this_process())?;
        }
        Ok(self.lent)
    }

    fn place(&self, path: &RelPath) -> PathBuf {
        self.top.join(path.as_os_str())
    }

    /// Returns the directories in it that are copied too.
    fn make_dir(
        &mut self,
        host: &Tree,
        path: RelPath,
        is_lent: &dyn Fn(&RelPath, Kind) -> bool,
    ) -> io::Result<Vec<RelPath>> {
        let Some(stat) = host.stat(&path)?.filter(Stat::is_dir) else { return Ok(Vec::new()) };
        let entries = match host.list(&path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.lent.insert(path);
                return Ok(Vec::new());
            }
            entries => entries?,
        };
        DirBuilder::new().mode(0o700).create(self.place(&path))?;
        let is_git_dir = path.is_in_git() && entries.iter().any(|entry| entry.name == b"HEAD");
        let (mut dirs, mut leaves) = (Vec::new(), Vec::new());
        for entry in entries {
            let child = path.join(&entry.name)?;
            let fate = match &entry.name[..] {
                name if is_temp_name(name) => Fate::LeftOut,
                b"objects" | b"lfs" if is_git_dir => Fate::Lent,
                // Other work trees, and the host's git at work, are nothing to the draft's git.
                b"worktrees" | b"gc.pid" if is_git_dir => Fate::LeftOut,
                name if path.is_in_git() && name.ends_with(b".lock") => Fate::LeftOut,
                _ if !child.is_in_git() && is_lent(&child, entry.kind) => Fate::Lent,
                _ => Fate::Copied,
            };
            match (fate, entry.kind) {
                (Fate::Lent, _) => _ = self.lent.insert(child),
                (Fate::Copied, Kind::Dir) => dirs.push(child),
                (Fate::Copied, Kind::File | Kind::Symlink) => leaves.push((child, entry.kind)),
                _ => {}
            }
        }
        self.dirs.push(Directory { path, stat, leaves });
        Ok(dirs)
    }
}

/// A path that the host removes or replaces meanwhile is left out.
fn copy_leaf(
    host: &Tree,
    (path, kind): (&RelPath, Kind),
    to: &Path,
    own: Owner,
) -> io::Result<Fate> {
    let source = match if kind == Kind::File { host.open(path) } else { host.inode(path) } {
        Err(error) if is_absence(&error) => return Ok(Fate::LeftOut),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(Fate::Lent),
        source => source?,
    };
    let stat = Stat::of(&source)?;
    match stat.shape.kind {
        Kind::File if stat.stored() > LARGEST => return Ok(Fate::Lent),
        Kind::File if kind == Kind::File => {
            let copy = File::options().write(true).create_new(true).mode(0o600).open(to)?;
            content::copy(&source, &copy)?;
            give_attributes(&copy, &stat, own)?;
        }
        Kind::Symlink => {
            std::os::unix::fs::symlink(OsStr::from_bytes(&source.read_link()?), to)?;
            rustix::fs::utimensat(CWD, to, &times(&stat), AtFlags::SYMLINK_NOFOLLOW)?;
        }
        _ => return Ok(Fate::LeftOut),
    }
    Ok(Fate::Copied)
}

fn give_attributes(copy: &File, stat: &Stat, own: Owner) -> io::Result<()> {
    if stat.owner != own {
        // Only root can give a file away. For anybody else the copy stays their own.
        let _ = std::os::unix::fs::fchown(copy, Some(stat.owner.uid), Some(stat.owner.gid));
    }
    copy.set_permissions(Permissions::from_mode(stat.shape.without_setid().mode))?;
    Ok(rustix::fs::futimens(copy, &times(stat))?)
}

fn times(stat: &Stat) -> Timestamps {
    timestamps(When::At(stat.atime), When::At(stat.mtime))
}

/// Removes a directory of the state with all that is in it, even read-only directories.
pub fn remove(top: &Path) -> io::Result<()> {
    let mut todo = Vec::from_iter(top.exists().then(|| top.to_owned()));
    if todo.is_empty() {
        return Ok(());
    }
    while let Some(dir) = todo.pop() {
        own_files::close_to_others(&dir)?;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            todo.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    fs::remove_dir_all(top)
}
