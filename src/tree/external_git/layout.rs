//! Where a git directory outside the project is, and which of its files has which name beneath
//! `.git`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::content::read_up_to;
use crate::git_pointer;
use crate::path::RelPath;

/// Git's own limit on a pointer file.
pub(super) const POINTER_LIMIT: u64 = 1 << 20;

/// The kernel's limit on symlinks in one path.
const MAX_LINKS: u32 = 40;

/// What git shares between work trees (`common_list` in its `path.c`), and git-lfs's store.
const SHARED: &[&str] = &[
    "branches",
    "common",
    "config",
    "gc.pid",
    "hooks",
    "info",
    "lfs",
    "logs",
    "lost-found",
    "objects",
    "packed-refs",
    "packed-refs.new",
    "refs",
    "remotes",
    "rr-cache",
    "shallow",
    "svn",
];

/// What each work tree has for itself inside the shared directories.
const UNSHARED: &[&str] = &[
    "info/sparse-checkout",
    "logs/HEAD",
    "logs/refs/bisect",
    "logs/refs/rewritten",
    "logs/refs/worktree",
    "refs/bisect",
    "refs/rewritten",
    "refs/worktree",
];

/// What belongs to other work trees, or names places that a view does not have.
const HIDDEN: &[&str] = &["commondir", "gitdir", "worktrees"];

/// A directory from which paths of the real tree count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Project,
    /// The work tree's own git directory.
    Own,
    /// The one that all work trees share. It is the same as `Own` unless the work tree is linked.
    Common,
}

impl Root {
    /// Where `rest`, a path beneath `.git`, is kept. A lock goes with its target.
    pub(super) fn of(rest: &[u8]) -> Option<Self> {
        let rest = rest.strip_suffix(b".lock").unwrap_or(rest);
        let first = rest.split(|&b| b == b'/').next().unwrap_or_default();
        let among = |list: &[&str]| list.iter().any(|dir| within(rest, dir.as_bytes()).is_some());
        // The file system may ignore case.
        if HIDDEN.iter().any(|name| first.eq_ignore_ascii_case(name.as_bytes())) {
            return None;
        }
        Some(if among(SHARED) && !among(UNSHARED) { Self::Common } else { Self::Own })
    }

    /// The other git directory.
    pub(super) fn other(self) -> Self {
        if self == Self::Own { Self::Common } else { Self::Own }
    }
}

/// Whether the directory `rest` has entries from both roots.
pub(super) fn is_merged(rest: &[u8]) -> bool {
    let holds = |path: &&str| within(path.as_bytes(), rest).is_some_and(|tail| !tail.is_empty());
    rest.is_empty() || UNSHARED.iter().any(holds)
}

/// The rest of `path`, if it is `dir` or lies beneath it.
pub(super) fn within<'a>(path: &'a [u8], dir: &[u8]) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(dir)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
}

/// The canonical paths of a project and of the git directories that its `.git` leads to.
#[derive(Debug, Clone)]
pub struct Layout {
    pub(super) root: PathBuf,
    pub(super) own: PathBuf,
    pub(super) common: PathBuf,
}

impl Layout {
    /// `None` unless `.git` is a pointer or symlink to a git directory wholly apart from the
    /// project: no file may have two names, since each name has its own verdict.
    pub fn find(root: &Path) -> Option<Self> {
        let root = root.canonicalize().ok()?;
        let dot_git = root.join(".git");
        let step = |to: PathBuf| resolve_outside(&root, &to, &mut 0).filter(|real| *real != root);
        let target = match dot_git.read_link() {
            Ok(target) => step(root.join(target))?,
            Err(_) if dot_git.is_dir() => return None,
            Err(_) => dot_git,
        };
        // Git takes a relative pointer from the project, even one that it reached by a symlink.
        let own = if target.is_dir() {
            target
        } else {
            step(root.join(git_pointer::target(&read_small(&target)?)?))?
        };
        let common = match read_small(&own.join("commondir")) {
            Some(text) => step(own.join(line(&text)))?,
            None => own.clone(),
        };
        let is_git = own.join("HEAD").symlink_metadata().is_ok()
            && common.join("objects").is_dir()
            && common.join("refs").is_dir();
        // A linked worktree has two stacks of reftables, and one directory cannot show both.
        let fits = own == common || !common.join("reftable").exists();
        let layout = Self { root, own, common };
        (is_git && fits && layout.name_of(&layout.root).is_none()).then_some(layout)
    }

    /// Whether the project is a linked work tree, as against a submodule or a main work tree.
    pub fn is_linked(&self) -> bool {
        self.own != self.common
    }

    /// The repository's git directory, if that has the project among its linked work trees. Any
    /// project can point at a repository, but only the repository can point back.
    pub fn registered_in(&self) -> Option<&Path> {
        let back = normalize(&self.own.join(line(&read_small(&self.own.join("gitdir"))?)));
        let is_listed = self.own.parent()? == self.common.join("worktrees");
        (is_listed && back.parent()?.canonicalize().ok()? == self.root).then_some(&self.common)
    }

    /// The name in the project of a path in the git directories, if it is served.
    pub fn name_of(&self, real: &Path) -> Option<RelPath> {
        let served = |(dir, root): (&PathBuf, Root)| {
            let rest = real.strip_prefix(dir).ok()?.as_os_str().as_bytes();
            let here = Root::of(rest)? == root || is_merged(rest) || self.own == self.common;
            here.then_some(RelPath::new(".git").ok()?.append(&RelPath::new(rest).ok()?))
        };
        [(&self.own, Root::Own), (&self.common, Root::Common)].into_iter().find_map(served)
    }

    /// The directories whose entries `dir` shows, if it is `.git` or lies beneath it.
    pub fn sources(&self, dir: &RelPath) -> Option<Vec<PathBuf>> {
        let rest = within(dir.as_bytes(), b".git")?;
        let roots = [(&self.own, Root::Own), (&self.common, Root::Common)].into_iter();
        let roots = roots.filter(|(_, root)| is_merged(rest) || Root::of(rest) == Some(*root));
        let dirs = roots.map(|(dir, _)| normalize(&dir.join(OsStr::from_bytes(rest))));
        Some(dirs.filter(|dir| dir.is_dir()).collect())
    }
}

/// The canonical form of an absolute path, unless the way there uses a name inside the project,
/// which the agent could redirect.
fn resolve_outside(root: &Path, path: &Path, links: &mut u32) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            _ if real == root => return None,
            part => {
                let next = real.join(part);
                if !next.symlink_metadata().ok()?.is_symlink() {
                    real = next;
                    continue;
                }
                *links = Some(*links + 1).filter(|count| *count <= MAX_LINKS)?;
                real = resolve_outside(root, &real.join(next.read_link().ok()?), links)?;
            }
        }
    }
    Some(real)
}

fn read_small(path: &Path) -> Option<Vec<u8>> {
    // Opening a FIFO would block.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    read_up_to(&File::open(path).ok()?, POINTER_LIMIT).ok()?
}

fn line(mut text: &[u8]) -> &Path {
    while let [rest @ .., b'\n' | b'\r'] = text {
        text = rest;
    }
    Path::new(OsStr::from_bytes(text))
}

/// An absolute path without `.` and `..`, by its text alone.
pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}
