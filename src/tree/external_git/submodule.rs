//! The two files that tie a submodule to its git directory, as a view and as the host spell them.
//! Both spellings are the ones that `git submodule update` writes, so that it changes nothing.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::layout::normalize;
use super::substitutes::parse;
use super::{Layout, refusal};
use crate::git_pointer;
use crate::path::RelPath;

#[derive(Clone, Copy)]
pub(super) enum Tie {
    /// The file `.git` in the submodule.
    Pointer,
    /// A config file in its git directory, which may have `core.worktree`.
    Config,
}

impl Tie {
    pub fn at(path: &RelPath) -> Option<Self> {
        match path.split() {
            ([_, ..], b".git") if !path.as_bytes().starts_with(b".git/") => Some(Self::Pointer),
            (dir, b"config" | b"config.worktree") if dir.starts_with(b".git/modules/") => {
                Some(Self::Config)
            }
            _ => None,
        }
    }

    /// Where `text`, a file in `dir`, leads.
    fn target(self, dir: &Path, text: &[u8]) -> Option<PathBuf> {
        Some(normalize(&match self {
            Self::Pointer => dir.join(git_pointer::target(text)?),
            Self::Config => dir.join(OsStr::from_bytes(&parse(text)?.string("core.worktree")?)),
        }))
    }

    /// `text`, made to lead from `dir` to `target`.
    fn lead(self, dir: &Path, text: &[u8], target: &Path) -> Option<Vec<u8>> {
        let way = relative(dir, target);
        match self {
            Self::Pointer => Some(git_pointer::text(&way)),
            Self::Config => {
                let mut config = parse(text)?;
                config.set_existing_raw_value("core.worktree", way.as_os_str().as_bytes()).ok()?;
                Some(config.to_bstring().into())
            }
        }
    }
}

impl Layout {
    /// What a view shows for the real `text` at `path`, if that ties a submodule of the project.
    pub(super) fn for_view(&self, tie: Tie, path: &RelPath, text: &[u8]) -> Option<Vec<u8>> {
        let dir = self.root.join(path.parent().as_os_str());
        let target = tie.target(&self.on_host(&dir), text)?;
        let target = match tie {
            Tie::Pointer => {
                let module = target.strip_prefix(self.own.join("modules")).ok()?;
                self.root.join(".git/modules").join(module)
            }
            Tie::Config => Some(target).filter(|target| target.starts_with(&self.root))?,
        };
        tie.lead(&dir, text, &target)
    }

    /// The inverse of [`Self::for_view`], or `None` for a text that lands as it is. A text that has
    /// no exact inverse would mean something else on the host, and is refused.
    pub(super) fn for_host(
        &self,
        tie: Tie,
        path: &RelPath,
        text: &[u8],
    ) -> io::Result<Option<Vec<u8>>> {
        let dir = self.root.join(path.parent().as_os_str());
        let reach = match tie {
            Tie::Pointer => self.root.join(".git"),
            Tie::Config => self.root.clone(),
        };
        let Some(target) = tie.target(&dir, text).filter(|target| target.starts_with(&reach))
        else {
            return Ok(None);
        };
        let real = tie.lead(&self.on_host(&dir), text, &self.on_host(&target));
        let is_exact =
            |real: &Vec<u8>| self.for_view(tie, path, real).is_some_and(|shown| shown == text);
        real.filter(is_exact).map(Some).ok_or_else(refusal)
    }

    /// Where a path of a view really is, given that git does not share it between work trees.
    fn on_host(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root.join(".git")).map_or(path.into(), |rest| self.own.join(rest))
    }
}

/// The way from one absolute path to another.
fn relative(dir: &Path, to: &Path) -> PathBuf {
    let shared = dir.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let ups = dir.components().skip(shared).map(|_| Component::ParentDir);
    ups.chain(to.components().skip(shared)).collect()
}
