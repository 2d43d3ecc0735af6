//! What approved files name. A task, a hook or a manifest is only as safe as the script that it
//! calls, so that script is gated too. Nothing here runs anything: `docs/rules.md` says what is
//! followed, and what is not. Only the real tree and commits are read, never held content.
//!
//! The top of the project is never gated as a whole. The scripts of a repository around the project
//! are not matched with the project's own Python paths.

mod command;
mod content;
mod discover;
mod follow;
mod found;
mod incremental;
pub mod input;
mod modules;
mod outer;
mod outside;
mod place;
mod read;
mod selection;
pub mod shell;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod unread;

use std::sync::LazyLock;

pub use content::{Attempt, Content, HEAD, Obstacle};
pub use discover::Sources;
pub use found::{Command, Extent, References, Step, Target, Unfollowed};
pub use incremental::{Changes, Incremental, Subject};
pub use outer::Inputs as OuterInputs;
pub use outside::Outside;
pub use read::yaml;
pub use selection::Selection;
pub use survey::trusted;

use crate::path::RelPath;
use crate::policy::dependency_dirs;
use crate::policy::{Context, Decision, Options, Policy};
use crate::tree::Tree;
use crate::version::Shape;
use follow::Follower;
use read::Invocation;

/// A larger file is read only if it is text.
const FILE_LIMIT: u64 = 4 << 20;
/// A larger text is not read, and so could name any file.
const TEXT_LIMIT: u64 = 64 << 20;

static DEFAULT: LazyLock<Policy> =
    LazyLock::new(|| Policy::new(&Options::default(), &[], None).expect("it has no input"));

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

/// All that the real tree's `sources`, the user's own set-up and the repository around the project
/// name. Also returns what was read of that repository.
pub fn follow_all(
    tree: &Tree,
    sources: &Sources,
    outside: &[Outside],
) -> (References, Option<OuterInputs>) {
    let project = tree.path().unwrap_or_default();
    let tally = content::Tally::new(tree);
    let mut follower = Follower::new(&tally, &project, outside.first());
    follower.reads_outside = true;
    sources.start(&mut follower);
    for outside in outside {
        outside.start(&mut follower, sources);
    }
    let outer = outer::follow(&mut follower, outside);
    let mut found = follower.finish();
    // The repository around the project reads the project's files by other means.
    if outer.is_none() {
        found.only_found = &tally.only_found() - &found.closed;
    }
    (found, outer)
}

/// Whether `path` is of a kind that can name other files.
pub fn can_name(path: &RelPath) -> bool {
    !dependency_dirs::is_installed(path)
}

/// What the one file `path` names, for its review.
pub fn follow_one(
    content: &dyn Content,
    project: &std::path::Path,
    path: &RelPath,
    now: &References,
) -> References {
    let mut follower = Follower::new(content, project, None);
    follower.is_for_review = true;
    now.search_path.iter().for_each(|dir| follower.imports.search_in(dir));
    follower.start_any(path, now.target(path));
    follower.finish()
}
