//! Asks for watches on real directories, and remembers which are new and whether any failed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::clock::Clock;
use super::notifier::Notifier;
use crate::git::Files;
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Kind;

pub struct Watches {
    tree: Tree,
    notifier: Arc<dyn Notifier>,
    clock: Arc<dyn Clock>,
    /// A directory that had no watch may have gained a file that nobody heard of.
    new: BTreeSet<RelPath>,
    first_failure: Option<Instant>,
}

impl Watches {
    pub fn new(tree: Tree, notifier: Arc<dyn Notifier>, clock: Arc<dyn Clock>) -> Self {
        Self { tree, notifier, clock, new: BTreeSet::new(), first_failure: None }
    }

    /// Returns whether changes in `dir` are heard of from now on. Where there is no real directory,
    /// the watch on its parent tells when one appears.
    pub fn add(&mut self, dir: &RelPath) -> bool {
        let is_heard =
            self.tree.is_fixed(dir) || !self.tree.is_dir(dir) || self.notifier.watch(dir);
        if !is_heard {
            self.note_failure();
        }
        is_heard
    }

    /// As [`Self::add`], for a directory that has not just been read.
    pub fn add_unread(&mut self, dir: &RelPath) -> bool {
        self.new.insert(dir.clone());
        self.add(dir)
    }

    /// Watches each real directory, and those down to so many levels beneath it. Returns whether
    /// there was a watch for all of them.
    pub fn add_trees(&self, mut todo: Vec<(RelPath, usize)>) -> bool {
        let mut is_heard = true;
        while let Some((dir, depth)) = todo.pop() {
            if !self.tree.host().is_dir(&dir) {
                continue;
            }
            is_heard &= self.notifier.watch(&dir);
            if depth > 0 {
                let children = self.tree.host().children(&dir).unwrap_or_default();
                let dirs = children.into_iter().filter(|(_, kind)| *kind == Kind::Dir);
                todo.extend(dirs.map(|(path, _)| (path, depth - 1)));
            }
        }
        is_heard
    }

    pub fn note_failure(&mut self) {
        self.first_failure.get_or_insert_with(|| self.clock.now());
    }

    /// The directories that [`Self::add_unread`] has been given since the last call.
    pub fn take_new(&mut self) -> BTreeSet<RelPath> {
        std::mem::take(&mut self.new)
    }

    /// When a watch first failed, if one has. From then on, some changes go unheard.
    pub fn first_failure(&self) -> Option<Instant> {
        self.first_failure
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use parking_lot::Mutex;

    use super::*;
    use crate::fs::parts::clock::StillClock;

    /// It has room for two watches.
    #[derive(Default)]
    struct Watcher(Mutex<Vec<RelPath>>);

    impl Notifier for Watcher {
        fn watch(&self, dir: &RelPath) -> bool {
            let mut asked = self.0.lock();
            asked.push(dir.clone());
            asked.len() <= 2
        }
    }

    #[test]
    fn only_real_directories_are_watched_and_the_first_failure_is_kept() {
        let project = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(project.path().join("a/b/c")).unwrap();
        let [a, b, c, absent] =
            ["a", "a/b", "a/b/c", "absent"].map(|name| RelPath::new(name).unwrap());
        let (watcher, clock) = (Arc::new(Watcher::default()), StillClock::new());
        let mut watches =
            Watches::new(Tree::plain(project.path()).unwrap(), watcher.clone(), clock.clone());
        assert!(watches.add_trees(vec![(a.clone(), 1)]) && watches.add(&absent));
        assert_eq!((&watcher.0.lock()[..], watches.first_failure()), (&[a, b][..], None));

        let first = clock.now();
        assert!(!watches.add_unread(&c));
        clock.pass(Duration::from_secs(1));
        assert!(!watches.add(&c));
        assert_eq!(watches.first_failure(), Some(first));
        assert_eq!([watches.take_new(), watches.take_new()], [[c].into(), BTreeSet::new()]);
    }
}
