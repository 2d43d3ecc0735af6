//! The paths that a repository has or has had, whose content `git show` can read.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::diff::Differ;
use super::fault::Result;
use super::files::{Files, at};
use super::format;
use super::index_file::list_index;
use super::objects::Objects;
use super::refs::{Area, Refs, read_head, read_stashes};
use crate::path::RelPath;
use crate::tree::Tree;

/// A run waits for the search, so it goes no further back than this.
const MOST_COMMITS: usize = 200;

/// The paths in the index of the project's repository.
pub fn staged_paths(tree: &Tree) -> Vec<RelPath> {
    let Some(index) = list_index(tree, &at(&RelPath::root(), ".git/index")) else {
        return Vec::new();
    };
    index.entries().iter().filter_map(|entry| RelPath::new(entry.path(&index)).ok()).collect()
}

/// The paths in the newest commits of the project's repository.
#[derive(Default)]
pub struct History {
    pub paths: BTreeSet<RelPath>,
    /// No commit was left out.
    pub is_whole: bool,
}

impl History {
    pub fn of(tree: &Tree) -> Self {
        let (dir, mut history) = (at(&RelPath::root(), ".git"), Self::default());
        history.is_whole = !tree.has(&dir) || history.read(tree, &dir).unwrap_or(false);
        history
    }

    /// Returns whether it has read every commit.
    fn read(&mut self, tree: &Tree, dir: &RelPath) -> Result<bool> {
        let objects = Objects::open(tree, tree, dir, format::check(tree, dir)?)?;
        let refs = Refs::read(tree, dir, &Refs::default())?;
        let head = read_head(tree, dir).and_then(|head| refs.resolve(&head));
        let named =
            [Area::Branch, Area::Remote, Area::Tag].into_iter().flat_map(|area| refs.tips(area));
        let stashes = read_stashes(tree, dir)?.into_iter().map(|stash| stash.id);
        let mut todo: VecDeque<_> = head.into_iter().chain(stashes).chain(named).collect();
        let (mut seen, mut differ) = (HashSet::new(), Differ::new(&objects));
        while let Some(id) = todo.pop_front() {
            let id = objects.peel(id)?.0;
            if !seen.insert(id) {
                continue;
            }
            if seen.len() > MOST_COMMITS {
                return Ok(false);
            }
            let commit = objects.commit(&id)?;
            let parent = commit.parents.first().map(|id| objects.commit(id)).transpose()?;
            let changed = differ.compare(parent.map(|parent| parent.tree), Some(commit.tree))?;
            self.paths.extend(changed.into_iter().map(|difference| difference.path));
            todo.extend(commit.parents.iter().copied());
        }
        Ok(true)
    }
}
