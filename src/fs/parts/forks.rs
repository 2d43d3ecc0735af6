//! The repositories in which the views have their own refs and index, and whose policies their
//! commits must pass.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::caller::ViewId;
use super::views::Views;
use crate::error::Result;
use crate::git::{self, AllBehind, Dropped, Fork, Marks, PathVersion, State, Suspects, at};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::{FileId, Stamp, Stat};

pub struct Forks {
    state: State,
    /// Each view that has used git, with its last known policy. An ended one counts until the next
    /// one uses git.
    writers: Vec<(Option<ViewId>, Arc<Policy>)>,
    news: HashMap<RelPath, News>,
    /// By the path of each index.
    marks: HashMap<RelPath, MarksBasis>,
    /// By the git directory of each work tree.
    stale: HashMap<RelPath, StaleMarks>,
    /// By the path of each `index.lock`, the last process in the IDE view that has taken it.
    lockers: HashMap<RelPath, u32>,
}

/// What git in the IDE view was last told of a work tree.
struct StaleMarks {
    basis: StaleBasis,
    marks: Arc<Marks>,
    /// The paths that may have a mark in the next index that it writes.
    marked: BTreeSet<RelPath>,
}

/// What the marks on stale files in an index were made from.
#[derive(PartialEq)]
pub struct StaleBasis {
    pub index: Option<Stat>,
    pub suspects: Suspects,
    /// The index was so new that the marks are good for one use only.
    pub is_racy: bool,
}

/// What has happened to a repository since its last sync, and outdates what that remembers.
#[derive(Default, Clone, Copy)]
pub struct News {
    pub is_new_fork: bool,
    pub has_new_objects: bool,
}

/// What the marks on hidden files in an index were made from.
pub struct MarksBasis {
    pub index: Option<(FileId, Stamp)>,
    /// The policy and the grants of each view that hides something.
    pub hiders: Vec<(Arc<Policy>, Vec<RelPath>)>,
}

impl Forks {
    pub fn open(dir: &Path) -> Result<Self> {
        let (writers, news, marks, stale, lockers) = Default::default();
        Ok(Self { state: State::open(dir)?, writers, news, marks, stale, lockers })
    }

    pub fn save(&mut self) -> io::Result<()> {
        self.state.save()
    }

    /// Their git directories.
    pub fn dirs(&self) -> impl Iterator<Item = &RelPath> {
        self.state.forks.keys()
    }

    pub fn get(&self, dir: &RelPath) -> Option<&Fork> {
        self.state.forks.get(dir)
    }

    pub fn get_mut(&mut self, dir: &RelPath) -> Option<&mut Fork> {
        self.state.forks.get_mut(dir)
    }

    pub fn begin(&mut self, dir: &RelPath, fork: Fork) {
        self.news.entry(dir.clone()).or_default().is_new_fork = true;
        self.set(dir, fork);
    }

    pub fn set(&mut self, dir: &RelPath, fork: Fork) {
        self.state.forks.insert(dir.clone(), fork);
    }

    pub fn end(&mut self, dir: &RelPath) {
        self.state.forks.remove(dir);
        self.news.remove(dir);
    }

    pub fn note_new_objects(&mut self, dir: &RelPath) {
        self.news.entry(dir.clone()).or_default().has_new_objects = true;
    }

    pub fn take_news(&mut self, dir: &RelPath) -> News {
        self.news.remove(dir).unwrap_or_default()
    }

    /// Whether a change to the real `path` can matter to a sync.
    pub fn depend_on(&self, path: &RelPath) -> bool {
        self.dirs().any(|dir| {
            dir.starts_with(path) || path.starts_with(dir) && !path.starts_with(&at(dir, "objects"))
        })
    }

    /// A view is about to write `path`. Git locks a ref before it deletes it, and `rm -rf .git` does
    /// not. So only a deletion under a lock may land, however long the removal of the files takes.
    pub fn note_ref_write(&mut self, dir: &RelPath, path: &RelPath, view: &dyn git::Files) {
        let stash = at(dir, "refs/stash");
        let path = if *path == at(dir, git::STASH_LOG) { &stash } else { path };
        let is_packed = *path == at(dir, "packed-refs");
        if !is_packed && !path.starts_with(&at(dir, "refs")) {
            return;
        }
        let name = path.strip_prefix(dir).expect("it is beneath");
        let Some(Fork { locked, .. }) = self.get_mut(dir) else { return };
        match name.as_bytes().strip_suffix(b".lock") {
            Some(name) => locked.extend(RelPath::new(name)),
            None if view.has(&git::lock_of(path)) => {}
            None if is_packed => locked.clear(),
            None => drop(locked.remove(&name)),
        }
    }

    /// What has been approved since the oldest fork began.
    pub fn approved(&self) -> &BTreeSet<PathVersion> {
        &self.state.approved
    }

    pub fn approve(&mut self, mut versions: BTreeSet<PathVersion>) {
        self.state.approved.append(&mut versions);
    }

    /// The tips that views have taken off the host's branches, which go on naming files.
    pub fn dropped_tips(&mut self) -> &mut Vec<Dropped> {
        &mut self.state.dropped
    }

    pub fn note_writer(&mut self, view: ViewId, views: &Views) {
        if self.writers.iter().all(|(id, _)| *id != Some(view)) {
            self.writers.retain(|(id, _)| id.is_some_and(|id| views.get(id).is_some()));
            self.writers.push((Some(view), views[view].policy().clone()));
        }
    }

    /// The view that used git last for the first time.
    pub fn last_writer(&self) -> Option<ViewId> {
        self.writers.last()?.0
    }

    /// Whether commits wait to be judged, and no view has been mounted to say by which policy.
    pub fn need_policy(&self) -> bool {
        self.writers.is_empty() && !self.state.forks.is_empty()
    }

    pub fn judge_by(&mut self, policy: Arc<Policy>) {
        self.writers = vec![(None, policy)];
    }

    /// The policies that commits must pass. That of a mounted view may have changed since it wrote.
    pub fn policies(&mut self, views: &Views) -> &mut [(Option<ViewId>, Arc<Policy>)] {
        for (id, policy) in &mut self.writers {
            if let Some(view) = id.and_then(|id| views.get(id)) {
                policy.clone_from(view.policy());
            }
        }
        &mut self.writers
    }

    pub fn has_hidden_files(&self) -> bool {
        self.state.forks.values().any(|fork| !fork.hidden.is_empty())
    }

    pub fn has_marks_for(&self, index: &RelPath, basis: &MarksBasis) -> bool {
        self.marks.get(index).is_some_and(|last| {
            let mut pairs = last.hiders.iter().zip(&basis.hiders);
            (last.index, last.hiders.len()) == (basis.index, basis.hiders.len())
                && pairs.all(|(old, new)| Arc::ptr_eq(&old.0, &new.0) && old.1 == new.1)
        })
    }

    pub fn note_marks(&mut self, index: RelPath, basis: MarksBasis) {
        self.marks.insert(index, basis);
    }

    pub fn behind(&self) -> &AllBehind {
        &self.state.behind
    }

    pub fn set_behind(&mut self, behind: AllBehind) -> io::Result<()> {
        if behind == self.state.behind {
            return Ok(());
        }
        self.state.behind = behind;
        self.save()
    }

    /// The real file at `path` stays behind, though nothing is held for it any more.
    pub fn note_rejected(&mut self, path: &RelPath) {
        self.state.behind.get_mut(path).into_iter().for_each(|note| note.is_rejected = true);
    }

    /// Git writes the gated file at `path`, which supersedes an earlier rejection.
    pub fn note_checkout(&mut self, path: &RelPath) {
        self.state.behind.get_mut(path).into_iter().for_each(|note| note.is_rejected = false);
    }

    /// The marks for the git directory `dir`, if they were made from `basis`.
    pub fn stale_marks(&self, dir: &RelPath, basis: &StaleBasis) -> Option<Arc<Marks>> {
        let last = self.stale.get(dir)?;
        (last.basis == *basis && !basis.is_racy).then(|| last.marks.clone())
    }

    pub fn note_stale_marks(
        &mut self,
        dir: &RelPath,
        basis: StaleBasis,
        marks: Marks,
    ) -> Arc<Marks> {
        let (mut marked, marks) = (self.marked_paths(dir), Arc::new(marks));
        marked.extend(marks.marked.iter().cloned());
        self.stale.insert(dir.clone(), StaleMarks { basis, marks: marks.clone(), marked });
        marks
    }

    pub fn marked_paths(&self, dir: &RelPath) -> BTreeSet<RelPath> {
        self.stale.get(dir).map(|last| last.marked.clone()).unwrap_or_default()
    }

    /// Git has written the index back with no marks but on these paths. One git can write it many
    /// times from one reading, so those stay known.
    pub fn keep_marked(&mut self, dir: &RelPath, paths: &BTreeSet<RelPath>) {
        if let Some(StaleMarks { marks, marked, .. }) = self.stale.get_mut(dir) {
            marked.retain(|path| paths.contains(path) || marks.marked.contains(path));
        }
    }

    pub fn has_placeholders(&self) -> bool {
        self.stale.values().any(|last| !last.marks.placeholders.is_empty())
    }

    pub fn placeholder(&self, path: &RelPath) -> Option<Stat> {
        self.stale.values().find_map(|last| last.marks.placeholders.get(path).copied())
    }

    pub fn path_of_placeholder(&self, file: FileId) -> Option<&RelPath> {
        let mut all = self.stale.values().flat_map(|last| &last.marks.placeholders);
        all.find(|(_, stat)| stat.id == file).map(|(path, _)| path)
    }

    pub fn note_index_lock(&mut self, lock: &RelPath, pid: u32) {
        self.lockers.insert(lock.clone(), pid);
    }

    pub fn has_locked_index(&self, pid: u32) -> bool {
        self.lockers.values().any(|locker| *locker == pid)
    }

    pub fn refuses(&self, path: &RelPath) -> bool {
        self.stale.values().any(|last| last.marks.refused.contains(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::Tree;

    #[test]
    fn only_a_ref_that_git_has_locked_counts_as_deleted_by_git() {
        let state = tempfile::tempdir().unwrap();
        let (mut forks, view) =
            (Forks::open(state.path()).unwrap(), Tree::plain(state.path()).unwrap());
        let dir = at(&RelPath::root(), ".git");
        forks.begin(&dir, Fork::default());
        let mut write = |name| {
            forks.note_ref_write(&dir, &at(&dir, name), &view);
            forks.get(&dir).unwrap().locked.len()
        };
        assert_eq!(write("refs/heads/main.lock"), 1);
        assert_eq!(write("index"), 1);
        assert_eq!(write("refs/heads/main"), 0, "the lock has gone, so this is not git's doing");
    }
}
