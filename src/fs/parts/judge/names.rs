//! Keeps up to date what approved files and the local branches name.
//!
//! It is worked out when a verdict first needs it, so a run that writes nothing does not wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::epoch::Epoch;
use crate::fs::parts::clock::Clock;
use crate::fs::parts::watches::Watches;
use crate::git::{BranchNames, Dropped, Real, Repository, Setting, at};
use crate::path::RelPath;
use crate::references::{self, OuterInputs, Outside, References, Sources};
use crate::tree::Tree;
use crate::version::Shape;

/// Beyond this many paths to look at again, the whole project is walked.
const MOST_DOUBTS: usize = 10_000;
/// The least time between two walks that make up for a missing watch.
const UNWATCHED: Duration = Duration::from_secs(1);

/// How much of the real tree a change concerns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// The content or the attributes of one file.
    File,
    /// A name has come or gone, and with it everything beneath.
    Name,
}

pub struct Names {
    tree: Tree,
    epoch: Epoch,
    clock: Arc<dyn Clock>,
    references: Arc<References>,
    /// What counts as named too, for as long as a landing or a sync is under way.
    kept: Vec<Arc<References>>,
    /// The files from which references start, once they have been found.
    sources: Option<Sources>,
    /// The set-up of each user who has started a view or asked a question, the latest first.
    outside: Vec<Outside>,
    /// Where `sources` may be out of date.
    doubts: BTreeMap<RelPath, Extent>,
    must_walk: bool,
    /// While a [`Walk`] is out: the doubts that were cleared up in the sources that it will replace.
    cleared_during_walk: Option<Vec<(RelPath, Extent)>>,
    /// `references` may be out of date.
    is_stale: bool,
    /// When to walk again, if a watch could not be had.
    next_walk: Option<Instant>,
    /// What was read of the repository around the project.
    outer: Option<OuterInputs>,
    /// When to look again at that, and at what could not be read.
    next_check: Option<Instant>,
    branches: BranchNames,
    /// `branches` may be out of date.
    tips_moved: bool,
}

/// A search of the whole project for sources, which needs no lock.
pub struct Walk(Sources, Tree);

impl Walk {
    pub fn run(&mut self) {
        self.0.find_again(&self.1);
    }
}

impl Names {
    pub fn new(tree: Tree, epoch: Epoch, clock: Arc<dyn Clock>) -> Self {
        Self {
            tree,
            epoch,
            clock,
            references: Arc::default(),
            kept: Vec::new(),
            sources: None,
            outside: Vec::new(),
            doubts: BTreeMap::new(),
            must_walk: false,
            cleared_during_walk: None,
            is_stale: false,
            next_walk: None,
            outer: None,
            next_check: None,
            branches: BranchNames::default(),
            tips_moved: true,
        }
    }

    /// As of the last [`Self::follow`].
    pub fn references(&self) -> &Arc<References> {
        &self.references
    }

    pub fn kept(&self) -> &[Arc<References>] {
        &self.kept
    }

    /// Has these count as named until [`Self::release`] gets the number that this returns.
    pub fn keep(&mut self, named: impl IntoIterator<Item = Arc<References>>) -> usize {
        let before = self.kept.len();
        self.kept.extend(named);
        if self.kept.len() > before {
            self.epoch.advance();
        }
        before
    }

    pub fn release(&mut self, count_before: usize) {
        self.kept.truncate(count_before);
    }

    /// What bears on the names of any commit in a repository.
    pub fn setting_of(&self, repository: &Repository) -> Setting {
        self.branches.setting_of(&self.tree, repository)
    }

    pub fn look_outside(&mut self, outside: Outside) {
        self.outside.retain(|known| *known != outside);
        self.outside.insert(0, outside);
        self.is_stale = true;
    }

    /// A view has made or left the directory at `path` with this shape, and the gate let that pass.
    pub fn note_mode(&mut self, path: &RelPath, shape: Shape) {
        if let Some(sources) = &mut self.sources
            && shape.is_closed_dir()
        {
            sources.know(path);
            self.must_walk |= self.cleared_during_walk.is_some();
        }
    }

    /// A ref of the host's has moved.
    pub fn tips_moved(&mut self) {
        self.tips_moved = true;
        self.epoch.advance();
    }

    /// The real tree has changed at `path`.
    pub fn real_changed(&mut self, path: &RelPath, extent: Extent) {
        if extent == Extent::Name {
            self.epoch.advance();
        }
        if self.branches.depend_on(path) {
            self.tips_moved();
        }
        let Some(sources) = &self.sources else { return };
        if !self.is_stale && self.references.is_outdated_by(path, &self.tree) {
            self.is_stale = true;
            self.epoch.advance();
        }
        if !self.must_walk && (extent == Extent::Name || sources.depend_on(path)) {
            self.doubts.insert(path.clone(), Extent::Name);
        }
        if self.doubts.len() > MOST_DOUBTS {
            self.doubts.clear();
            self.must_walk = true;
        }
    }

    /// In place of [`Self::real_changed`] for each of very many paths, which the next write would
    /// have to look at under the lock. Only a job may call it.
    pub fn begin_walk(&mut self) -> Option<Walk> {
        self.cleared_during_walk = Some(Vec::new());
        Some(Walk(self.sources.clone()?, self.tree.clone()))
    }

    pub fn finish_walk(&mut self, walk: Option<Walk>) {
        // A walk that was made under the lock meanwhile is newer, and has taken the list away.
        if let Some((Walk(sources, _), cleared)) = walk.zip(self.cleared_during_walk.take()) {
            self.sources = Some(sources);
            for (path, extent) in cleared {
                let known = self.doubts.entry(path).or_insert(extent);
                *known = extent.max(*known);
            }
        }
        self.is_stale = true;
        self.tips_moved();
    }

    /// Catches up with every change that has been reported. `dropped` are the tips that views have
    /// taken off branches, of which it forgets those that no longer matter.
    pub fn follow(&mut self, watches: &mut Watches, dropped: &mut Vec<Dropped>) {
        let now = self.clock.now();
        let next_walk = self.next_walk.or(watches.first_failure().map(|time| time + UNWATCHED));
        let is_walk_due = next_walk.is_some_and(|due| due <= now);
        self.must_walk |= is_walk_due;
        if self.next_check.is_some_and(|due| due <= now) {
            self.must_walk |= self.references.is_provisional();
            self.is_stale |= self.outer.as_ref().is_some_and(OuterInputs::have_changed);
            self.next_check = Some(now + UNWATCHED);
        }
        self.find_sources(watches);
        self.follow_sources(watches);
        self.follow_branches(watches, dropped);
        if is_walk_due {
            // However large the project, walking takes a tenth of the time at most.
            let end = self.clock.now();
            self.next_walk = Some(end + UNWATCHED.max((end - now) * 9));
        }
    }

    fn find_sources(&mut self, watches: &mut Watches) {
        let (doubts, newly_watched) = (std::mem::take(&mut self.doubts), watches.take_new());
        match (&mut self.sources, std::mem::take(&mut self.must_walk)) {
            (None, _) => (self.sources, self.is_stale) = (Some(Sources::find(&self.tree)), true),
            (Some(sources), true) => {
                sources.find_again(&self.tree);
                self.cleared_during_walk = None;
                self.is_stale = true;
            }
            (Some(sources), false) => {
                let mut doubts = doubts;
                newly_watched
                    .into_iter()
                    .for_each(|dir| _ = doubts.entry(dir).or_insert(Extent::File));
                self.cleared_during_walk
                    .iter_mut()
                    .for_each(|cleared| cleared.extend(doubts.clone()));
                for (path, extent) in doubts {
                    self.is_stale |= sources.update(&self.tree, &path, extent == Extent::Name);
                }
            }
        }
    }

    fn follow_sources(&mut self, watches: &mut Watches) {
        let Some(sources) = self.sources.as_ref().filter(|_| self.is_stale) else { return };
        let (found, outer) = references::follow_all(&self.tree, sources, &self.outside);
        let is_unwatched = outer.is_some() || found.is_provisional();
        self.next_check = is_unwatched.then(|| self.clock.now() + UNWATCHED);
        for dir in found.directories().difference(&self.references.directories()) {
            watches.add(dir);
        }
        (self.references, self.outer, self.is_stale) = (found.into(), outer, false);
        self.tips_moved();
    }

    /// Adds what the local branches name to what the real tree does.
    fn follow_branches(&mut self, watches: &mut Watches, dropped: &mut Vec<Dropped>) {
        let have_moved = std::mem::take(&mut self.tips_moved);
        let Some(sources) = self.sources.as_ref().filter(|_| have_moved) else {
            return;
        };
        let real =
            Real { tree: &self.tree, sources, named: &self.references, outside: &self.outside };
        let targets = self.branches.refresh(&real, dropped);
        Arc::make_mut(&mut self.references).set_branch_targets(targets);
        self.epoch.advance();
        for dir in self.branches.repositories() {
            watches.add_unread(dir);
            let below = vec![(at(dir, "refs/heads"), usize::MAX), (at(dir, "worktrees"), 1)];
            if !watches.add_trees(below) {
                watches.note_failure();
            }
        }
        for dir in self.branches.directories() {
            watches.add(&dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::clock::StillClock;
    use crate::fs::parts::notifier::NoNotifier;

    #[test]
    fn a_change_that_no_watch_reports_is_found_by_a_later_walk() {
        let project = tempfile::tempdir().unwrap();
        let (tree, clock) = (Tree::new(project.path()).unwrap(), StillClock::new());
        let mut watches = Watches::new(tree.clone(), Arc::new(NoNotifier), clock.clone());
        let epoch = Epoch::default();
        let mut names = Names::new(tree, epoch.clone(), clock.clone());
        assert!(!watches.add(&RelPath::root()));
        let mut is_named = || {
            names.follow(&mut watches, &mut Vec::new());
            names.references().target(&RelPath::new("setup.js").unwrap()).is_some()
        };
        assert!(!is_named());
        let manifest = r#"{"scripts": {"postinstall": "node setup.js"}}"#;
        std::fs::write(project.path().join("package.json"), manifest).unwrap();
        let lease = epoch.lease();
        assert!(!is_named() && lease.is_valid());
        clock.pass(UNWATCHED);
        assert!(is_named() && !lease.is_valid());
    }
}
