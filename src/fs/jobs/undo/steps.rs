//! Makes a set of steps that can be taken together: both ends of a move, and the directories
//! around each file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::report::{Fate, Step, Why};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Shape, Version};

pub struct Steps {
    pub all: BTreeMap<RelPath, Step>,
    /// The other ends of each path's moves.
    ends: HashMap<RelPath, Vec<RelPath>>,
}

fn is_dir(version: Option<Version>) -> bool {
    version.is_some_and(Version::is_dir)
}

impl Steps {
    /// Adds the directories that have gone from around the steps' paths.
    pub fn new(tree: &Tree, steps: Vec<Step>) -> Self {
        let mut ends = HashMap::<_, Vec<_>>::new();
        for (path, from) in steps.iter().filter_map(|step| Some((&step.path, step.from.as_ref()?)))
        {
            ends.entry(path.clone()).or_default().push(from.clone());
            ends.entry(from.clone()).or_default().push(path.clone());
        }
        let arriving = steps.iter().filter(|step| step.then.is_some() && !step.is_skipped());
        let dirs: BTreeSet<_> = arriving.flat_map(|step| step.path.ancestors()).collect();
        let missing = dirs.into_iter().filter(|dir| matches!(tree.stat(dir), Ok(None)));
        let made = missing.map(|dir| Step::new(dir, None, Some(Version::of(Shape::DIR, b""))));
        Self { all: made.chain(steps).map(|step| (step.path.clone(), step)).collect(), ends }
    }

    /// Keeps the steps at and beneath `tops`, and those that they need.
    pub fn select(&mut self, tops: &[RelPath]) {
        let named = self.all.keys().filter(|path| tops.iter().any(|top| path.starts_with(top)));
        let (mut todo, mut kept) = (named.cloned().collect::<Vec<_>>(), BTreeMap::new());
        while let Some(path) = todo.pop() {
            let Some(step) = self.all.remove(&path) else { continue };
            todo.extend(self.ends.get(&path).into_iter().flatten().cloned());
            let is_missing =
                |dir: &RelPath| self.all.get(dir).is_some_and(|step| !is_dir(step.now));
            todo.extend(path.ancestors().filter(|dir| step.then.is_some() && is_missing(dir)));
            kept.insert(path, step);
        }
        self.all = kept;
    }

    /// Holds or skips each step that depends on one that is held or skipped.
    pub fn reconcile(&mut self, tree: &Tree) {
        let paths: Vec<_> = self.all.keys().rev().cloned().collect();
        let mut again = true;
        while std::mem::take(&mut again) {
            for path in &paths {
                if let Some(fate) = self.obstacle(tree, &self.all[path]) {
                    self.all.entry(path.clone()).and_modify(|step| step.fate = fate);
                    again = true;
                }
            }
        }
    }

    /// The step's new fate, if it cannot have the one that it has.
    fn obstacle(&self, tree: &Tree, step: &Step) -> Option<Fate> {
        if step.is_skipped() {
            return None;
        }
        let mut ends = self.ends.get(&step.path).into_iter().flatten();
        if ends.any(|end| self.all.get(end).is_some_and(Step::is_skipped)) {
            return Some(Fate::Skipped(Why::OtherEnd));
        }
        if is_dir(step.now) && !is_dir(step.then) {
            match self.emptying(tree, &step.path) {
                None => return Some(Fate::Skipped(Why::NotEmpty)),
                Some(Fate::Held) if step.fate == Fate::Lands => return Some(Fate::Held),
                Some(_) => {}
            }
        }
        let parent = step.path.parent();
        match self.taken(&parent).filter(|step| !is_dir(step.now)) {
            _ if step.then.is_none() => None,
            None => (!tree.is_dir(&parent)).then_some(Fate::Skipped(Why::NoDirectory)),
            Some(dir) if !is_dir(dir.then) => Some(Fate::Skipped(Why::NoDirectory)),
            Some(dir) => (dir.fate == Fate::Held && step.fate == Fate::Lands).then_some(Fate::Held),
        }
    }

    fn taken(&self, path: &RelPath) -> Option<&Step> {
        self.all.get(path).filter(|step| !step.is_skipped())
    }

    /// Whether the steps empty the directory at once, after an approval, or never.
    fn emptying(&self, tree: &Tree, dir: &RelPath) -> Option<Fate> {
        let range = dir.beneath();
        let mut beneath = self.all.range::<[u8], _>(range.bounds());
        if beneath.any(|(_, step)| !step.is_skipped() && step.then.is_some()) {
            return None;
        }
        tree.list(dir).ok()?.into_iter().try_fold(Fate::Lands, |so_far, entry| {
            let fate = self.taken(&dir.join(entry.name).ok()?)?.fate;
            Some(if fate == Fate::Held { fate } else { so_far })
        })
    }
}
