//! The edits that the host's own commits have made, which a rebase or a cherry-pick may repeat.

use std::collections::{HashMap, HashSet};

use gix_hash::ObjectId;

use super::diff::{Differ, Difference, Item};
use super::history::{self, Reach};
use super::objects::{Links, Objects};
use crate::path::RelPath;

/// How many of the host's commits are searched.
const SEARCHED: usize = 1000;

/// Keeps the edits of each commit that it has read.
pub struct Precedents<'a> {
    objects: &'a Objects<'a>,
    edits: HashMap<ObjectId, Vec<Difference>>,
}

/// For a version of a path, the versions that it was changed to.
pub struct Edits(HashMap<(RelPath, Option<Item>), Vec<Option<Item>>>);

impl<'a> Precedents<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, edits: HashMap::new() }
    }

    /// The edits in the commits of `branches` that `tip` does not build on.
    pub fn apart_from(&mut self, branches: &[ObjectId], tip: ObjectId) -> Edits {
        let objects = self.objects;
        let mut below = Reach::new(objects, [tip]);
        let is_below = |id: &ObjectId, links: &Links| below.contains(id, links.time);
        let apart = history::stretch(objects, branches, SEARCHED, is_below).unwrap_or_default();
        let (mut differ, mut found) = (Differ::new(objects), HashMap::<_, Vec<_>>::new());
        let mut edits_of = |id: &ObjectId| {
            let commit = objects.commit(id)?;
            let parent = commit.parents.first().map(|parent| objects.commit(parent)).transpose()?;
            differ.compare(parent.map(|parent| parent.tree), Some(commit.tree))
        };
        for id in apart {
            let edits = self.edits.entry(id).or_insert_with(|| edits_of(&id).unwrap_or_default());
            for Difference { path, old, new } in edits {
                found.entry((path.clone(), *old)).or_default().push(*new);
            }
        }
        Edits(found)
    }
}

impl Edits {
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
