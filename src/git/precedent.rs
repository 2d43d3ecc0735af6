//! The edits that the host's own commits have made, which a rebase or a cherry-pick may repeat.

use std::collections::{HashMap, HashSet};

use gix_hash::ObjectId;

use super::diff::{Differ, Difference, Item};
use super::history::{self, Reach};
use super::objects::Objects;
use crate::path::RelPath;

/// How many of the host's commits are searched.
const SEARCHED: usize = 1000;

/// For a version of a path, the versions that it was changed to.
pub struct Precedents(HashMap<(RelPath, Option<Item>), Vec<Option<Item>>>);

impl Precedents {
    /// Those in the commits of `branches` that `tip` does not build on.
    pub fn find(objects: &Objects, branches: &[ObjectId], tip: ObjectId) -> Self {
        let mut below = Reach::new(objects, [tip]);
        let apart =
            history::stretch(objects, branches, SEARCHED, |id, it| below.contains(id, it.time));
        let (mut differ, mut found) = (Differ::new(objects), HashMap::<_, Vec<_>>::new());
        for (_, commit) in apart.unwrap_or_default().commits {
            let parent = commit.parents.first().map(|it| objects.commit(it).map(|it| it.tree));
            let differences =
                parent.transpose().and_then(|it| differ.compare(it, Some(commit.tree)));
            for Difference { path, old, new } in differences.unwrap_or_default() {
                found.entry((path, old)).or_default().push(new);
            }
        }
        Self(found)
    }

    /// Whether they lead from its old version to its new one, in one step or, squashed, in several.
    /// The new version alone would not do: a branch from an old commit could vouch for a revert.
    pub fn cover(&self, Difference { path, old, new }: &Difference) -> bool {
        let (mut todo, mut seen) = (vec![*old], HashSet::new());
        while let Some(version) = todo.pop() {
            let next = self.0.get(&(path.clone(), version)).into_iter().flatten();
            todo.extend(next.filter(|it| seen.insert(**it)));
        }
        seen.contains(new)
    }
}
