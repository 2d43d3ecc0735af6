//! What approved files name. A task, a hook or a manifest is only as safe as the script that it
//! calls, so that script is gated too. Nothing here runs anything: `docs/references.md` says what is
//! followed, and what is not.

mod command;
mod discover;
mod follow;
mod found;
mod incremental;
mod outside;
mod place;
mod read;
pub mod shell;
mod survey;
mod table;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use discover::Sources;
pub use found::{Command, Extent, References, Step, Target, Unfollowed};
pub use incremental::{Changes, Incremental, Subject};
pub use outside::Outside;
pub use survey::trusted;

use crate::path::RelPath;
use crate::policy::{Context, Decision, Options, Policy};
use crate::tree::Tree;
use crate::version::{Kind, Shape};
use follow::Follower;

/// A larger file is not read.
const FILE_LIMIT: u64 = 4 << 20;

static DEFAULT: LazyLock<Policy> =
    LazyLock::new(|| Policy::new(&Options::default(), &[], None).expect("it has no input"));

/// The project's files: the real tree, or a view of it.
pub trait Content {
    fn kind(&self, path: &RelPath) -> Option<Kind>;
    /// A file's content or a symlink's target, unless it is over the limit.
    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>>;
    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)>;
}

impl Content for Tree {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        Some(self.stat(path).ok()??.shape.kind)
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.read(path, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        let entries = self.list(dir).unwrap_or_default().into_iter();
        entries.filter_map(|it| Some((dir.join(it.name).ok()?, it.kind))).collect()
    }
}

struct Existing<'a>(&'a dyn Content);

impl Context for Existing<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        self.0.kind(path).is_some()
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.exists(path)
    }

    fn tracked(&self, _: &RelPath) -> bool {
        false
    }
}

/// The embedded rules' verdict. What the host's tools do is not for a user's rule to change.
fn judge(content: &dyn Content, path: &RelPath, shape: Shape) -> Decision {
    DEFAULT.judge(path, shape, &Existing(content))
}

pub fn is_secret(tree: &Tree, path: &RelPath) -> bool {
    DEFAULT.secret(path, &Existing(tree)).is_some()
}

/// All that the real tree's `sources` and the user's own set-up name.
pub fn follow_all(tree: &Tree, sources: &Sources, outside: &[Outside]) -> References {
    let project = tree.path().unwrap_or_default();
    let mut follower = Follower::new(tree, &project, outside.first());
    follower.reads_outside = true;
    sources.start(&mut follower);
    for outside in outside {
        outside.start(&mut follower, sources);
    }
    follower.finish()
}

/// Whether `path` is of a kind that can name other files.
pub fn can_name(path: &RelPath) -> bool {
    let is_shipped = |name: &[u8]| matches!(name, b"node_modules" | b"site-packages");
    !path.names().any(is_shipped)
}

/// What the one file `path` names, for its review.
pub fn follow_one(
    content: &dyn Content,
    project: &std::path::Path,
    path: &RelPath,
    now: &References,
) -> References {
    let mut follower = Follower::new(content, project, None);
    follower.start_any(path, now.target(path));
    follower.finish()
}
