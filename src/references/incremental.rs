//! What a tree names, kept up to date while the tree changes. It serves git's commits, of which
//! thousands can be judged in a row.
//!
//! Each file from which references start is followed by itself, and what it looked at is noted. So
//! a change costs only the starts that looked at the changed path, however large the project is.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::follow::Follower;
use super::found::keys_above;
use super::{Attempt, Content, Outside, References, Sources, Target};
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::is_style_sheet;
use crate::version::Kind;

/// What differs between two trees.
#[derive(Default)]
pub struct Changes {
    /// The files that have other content.
    pub edited: Vec<RelPath>,
    /// The files and directories that have come, gone or changed their type.
    pub renamed: Vec<RelPath>,
}

/// A question that a start has asked of the tree, or a place at which it names something.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Kind(RelPath),
    Bytes(RelPath),
    Listing(RelPath),
    /// A target's path, in lower case.
    Target(Vec<u8>),
    /// It puts a directory on Python's search path.
    ExtendsSearchPath,
    /// It looks for an import there.
    UsesSearchPath,
}

/// It needs no `try_` methods: a commit that cannot be read is not judged at all.
struct Recorder<'a> {
    content: &'a dyn Content,
    asked: RefCell<Vec<Key>>,
}

impl Content for Recorder<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        self.asked.borrow_mut().push(Key::Kind(path.clone()));
        self.content.kind(path)
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.asked.borrow_mut().push(Key::Bytes(path.clone()));
        self.content.bytes(path, limit)
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.asked.borrow_mut().push(Key::Listing(dir.clone()));
        self.content.names(dir)
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        self.asked.borrow_mut().push(Key::Bytes(path.clone()));
        self.content.head(path)
    }
}

/// A tree, and the user's set-up around it.
pub struct Subject<'a> {
    pub content: &'a dyn Content,
    pub project: &'a Path,
    pub outside: &'a [Outside],
}

#[derive(Default)]
pub struct Incremental {
    sources: Sources,
    /// What each start names, and the keys under which `starts_by_key` lists it. The user's set-up
    /// is the start at the top of the project.
    by_start: HashMap<RelPath, (Arc<References>, Vec<Key>)>,
    starts_by_key: HashMap<Key, BTreeSet<RelPath>>,
    /// What all starts together put on Python's search path.
    search_path: BTreeSet<RelPath>,
}

impl Incremental {
    pub fn new(subject: &Subject) -> Self {
        let mut new = Self { sources: Sources::find(subject.content), ..Self::default() };
        let starts: Vec<_> = new.sources.paths().cloned().collect();
        for start in starts.iter().chain([&RelPath::root()]) {
            new.follow(subject, start);
        }
        new.settle_search_path(subject);
        new
    }

    /// Takes in a changed tree. Returns what the starts that were followed again named before.
    pub fn update(&mut self, subject: &Subject, changes: &Changes) -> Vec<Arc<References>> {
        let mut keys: Vec<_> = changes.edited.iter().cloned().map(Key::Bytes).collect();
        let mut stale = BTreeSet::new();
        for path in &changes.renamed {
            keys.extend([Key::Kind(path.clone()), Key::Bytes(path.clone())]);
            keys.extend([Key::Listing(path.clone()), Key::Listing(path.parent())]);
            // A directory's files are among the changes themselves.
            if subject.content.kind(path) != Some(Kind::Dir)
                && self.sources.update(subject.content, path, true)
            {
                stale.insert(path.clone());
            }
        }
        for sheet in changes.edited.iter().filter(|path| is_style_sheet(path)) {
            if self.sources.update(subject.content, sheet, true) {
                stale.insert(sheet.clone());
            }
        }
        stale.extend(keys.iter().filter_map(|key| self.starts_by_key.get(key)).flatten().cloned());
        let mut before: Vec<_> = stale.iter().filter_map(|start| self.forget(start)).collect();
        for start in &stale {
            self.follow(subject, start);
        }
        before.extend(self.settle_search_path(subject));
        before
    }

    /// While the search path changes, follows the starts that use it again: an imported module can
    /// start a command that adds to it. Returns what those starts named before.
    fn settle_search_path(&mut self, subject: &Subject) -> Vec<Arc<References>> {
        let (mut before, mut search_path) = (Vec::new(), BTreeSet::new());
        loop {
            let starts = |key| self.starts_by_key.get(&key).into_iter().flatten();
            let parts = starts(Key::ExtendsSearchPath).map(|start| &self.by_start[start].0);
            // It only grows from one round to the next, so the rounds end.
            search_path.extend(parts.flat_map(|named| &named.search_path).cloned());
            if search_path == self.search_path {
                return before;
            }
            let stale: Vec<_> = starts(Key::UsesSearchPath).cloned().collect();
            self.search_path.clone_from(&search_path);
            before.extend(stale.iter().filter_map(|start| self.forget(start)));
            stale.iter().for_each(|start| self.follow(subject, start));
        }
    }

    fn forget(&mut self, start: &RelPath) -> Option<Arc<References>> {
        let (named, keys) = self.by_start.remove(start)?;
        for key in keys {
            let Some(starts) = self.starts_by_key.get_mut(&key) else { continue };
            starts.remove(start);
            if starts.is_empty() {
                self.starts_by_key.remove(&key);
            }
        }
        Some(named)
    }

    fn follow(&mut self, subject: &Subject, start: &RelPath) {
        let recorder = Recorder { content: subject.content, asked: RefCell::default() };
        let mut follower = Follower::new(&recorder, subject.project, subject.outside.first());
        self.search_path.iter().for_each(|dir| follower.imports.search_in(dir));
        if start.is_root() {
            follower.reads_outside = true;
            for outside in subject.outside {
                outside.start(&mut follower, &self.sources);
            }
        } else {
            // Only the host's own configuration may lead out of the project, and no commit has that.
            follower.reads_outside = start.name() == b".git";
            self.sources.start_one(start, &mut follower);
        }
        let named = follower.finish();
        let mut keys = recorder.asked.into_inner();
        let lowered = |target: &Target| target.path.as_bytes().to_ascii_lowercase();
        keys.extend(named.targets().map(lowered).map(Key::Target));
        keys.extend((!named.search_path.is_empty()).then_some(Key::ExtendsSearchPath));
        keys.extend(named.uses_search_path.then_some(Key::UsesSearchPath));
        keys.retain(|key| self.starts_by_key.entry(key.clone()).or_default().insert(start.clone()));
        if !keys.is_empty() {
            self.by_start.insert(start.clone(), (Arc::new(named), keys));
        }
    }

    /// The most urgent reason for which the file at `path` is gated.
    pub fn target(&self, path: &RelPath) -> Option<&Target> {
        let targets = self.parts_above(path).into_iter().filter_map(|part| part.target(path));
        targets.min_by_key(|target| target.rule.trigger)
    }

    /// As [`References::new_module`].
    pub fn new_module(&self, path: &RelPath, content: &dyn Content) -> Option<&Target> {
        self.parts_above(path).into_iter().find_map(|part| part.new_module(path, content))
    }

    /// The parts that have a target at or above `path`.
    fn parts_above(&self, path: &RelPath) -> Vec<&References> {
        let lowered = path.as_bytes().to_ascii_lowercase();
        let keys = keys_above(&lowered).map(|(key, _)| Key::Target(key.into()));
        let starts = keys.filter_map(|key| self.starts_by_key.get(&key)).flatten();
        starts.map(|start| &*self.by_start[start].0).collect()
    }

    /// What each start names, for those that name anything.
    pub fn parts(&self) -> impl Iterator<Item = &Arc<References>> {
        let parts = self.by_start.values().map(|(named, _)| named);
        parts.filter(|named| named.targets().next().is_some())
    }
}
