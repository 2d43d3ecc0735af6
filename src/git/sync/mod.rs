//! One comparison of a repository's two sides. Whatever only one side has changed since they last
//! agreed goes to the other: from the host as it is, from the views once it has been checked.

mod checkout;
mod deepen;
mod exposed;
mod heads;
mod hidden;
mod import;
mod indexes;
mod memo;
mod outgoing;
mod refs;
mod remarks;
mod replay;
mod restore;
mod sizes;
mod stash;
mod switches;
mod unlanded;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gix_hash::ObjectId;

pub use hidden::mark_hidden;
pub(super) use import::import_objects;
pub(super) use indexes::has_item;
pub use memo::Memo;
use remarks::{Reason, Staying};
pub use restore::{Moved, Restore, plan_restores, restore};
pub use unlanded::{move_views, unlanded_refs, views_have};

use super::check::{Carried, Checker, Verdicts};
use super::examine::Examiner;
use super::fault::{Fault, Result};
use super::files::{Files, at};
use super::format;
use super::history::Reach;
use super::judged::Judged;
use super::names::CommitNames;
use super::objects::Objects;
use super::real_git::{GitGate, RealGit};
use super::refs::{Area, Refs, Value, describe_ref, read_head};
use super::remote::default_branches::fetched_tips;
use super::repository::Repository;
use super::state::{Dropped, Fork, PathVersion};
use super::unseen::Unseen;
use super::view_writes::ViewWrites;
use crate::path::RelPath;
use crate::references::References;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::Version;

pub struct Sides<'a> {
    pub tree: &'a Tree,
    pub view: &'a ViewWrites<'a>,
    pub verdicts: &'a dyn Verdicts,
    pub approved: &'a BTreeSet<PathVersion>,
    /// What the real tree and the branches name.
    pub named: &'a References,
    pub unseen: &'a Unseen,
    /// Gets the content of what waits, for the diff.
    pub store: &'a Store,
    /// Tells this project's pins from those of another work tree's.
    pub key: &'a str,
    pub real: &'a dyn GitGate,
}

/// What lasts from one sync of a repository to the next.
pub struct Memories<'a> {
    pub fork: &'a mut Fork,
    pub memo: &'a mut Memo,
    pub judged: &'a mut Judged,
    pub names: &'a mut CommitNames,
}

/// A ref whose commits carry what nobody has approved.
#[derive(Debug, Clone)]
pub struct Waiting {
    pub name: RelPath,
    pub tip: String,
    /// How many commits are new.
    pub count: usize,
    /// The ids and subjects of the newest.
    pub newest: Vec<(String, Vec<u8>)>,
    pub carried: Vec<Arc<Carried>>,
    /// The host has switched away from this branch, so its files do not belong in the work tree.
    pub is_left: bool,
    /// The host's main work tree moves to this branch when it lands.
    pub switches_host: bool,
    /// The other name that it would land under, because the host's has moved.
    pub aside: Option<RelPath>,
}

impl Waiting {
    /// Whether a work tree may be on these commits once they have landed.
    pub fn needs_its_files(&self) -> bool {
        !self.is_left && (Area::of(&self.name) == Some(Area::Branch) || self.name.name() == b"HEAD")
    }
}

/// A gated file that a move of the host's `HEAD` has changed.
#[derive(Debug, Clone)]
pub struct Checkout {
    path: RelPath,
    old: Option<Version>,
    new: Option<Version>,
}

impl Checkout {
    pub fn path(&self) -> &RelPath {
        &self.path
    }

    /// Whether the edit is that change, as far as git tells versions apart.
    pub fn covers(&self, path: &RelPath, old: Option<Version>, new: Option<Version>) -> bool {
        *path == self.path
            && PathVersion::is_same(old, self.old)
            && PathVersion::is_same(new, self.new)
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub waiting: Vec<Waiting>,
    /// What else does not land, and why.
    pub notes: Vec<String>,
    /// The refs that stay in the views by design.
    pub staying: Staying,
    /// The tips that the views have taken off the host's branches.
    pub dropped: Vec<Dropped>,
    /// The branches on which so many commits were made again, on top of the host's.
    pub replayed: Vec<(RelPath, usize)>,
    /// A ref of the host has moved.
    pub moved: bool,
    pub checkouts: BTreeMap<RelPath, Checkout>,
    /// The git directories of linked work trees that the host has removed.
    pub gone: Vec<RelPath>,
    /// The views have a ref or a `HEAD` that the host has not.
    pub ahead: bool,
    /// A person has rejected commits that the views still have.
    pub rejected: bool,
    /// A lock was in the way.
    pub retry: bool,
}

/// One side's refs, and its `HEAD` in each work tree.
struct Side {
    refs: Refs,
    heads: Vec<Option<Value>>,
}

impl Side {
    fn commit(&self, work_tree: usize) -> Option<ObjectId> {
        self.refs.resolve(self.heads[work_tree].as_ref()?)
    }

    fn checked_out(&self, name: &RelPath) -> Option<usize> {
        self.heads.iter().position(|it| matches!(it, Some(Value::Symbolic(it)) if it == name))
    }
}

struct Sync<'a, 'b> {
    sides: Sides<'b>,
    repository: &'a Repository,
    objects: &'a Objects<'a>,
    checker: &'a Checker<'a>,
    examiner: Examiner<'a>,
    /// The commits that the views' remote branches lead to.
    fetched: Reach<'a>,
    /// The versions that wait, and whose content is in the store.
    stored: BTreeSet<PathVersion>,
    /// `None` while the repository is only in the views.
    writer: Option<RealGit<'a>>,
    host: Side,
    view: Side,
    fork: &'a mut Fork,
    memo: &'a mut Memo,
    report: Report,
    /// The host's commits that unlanded ones build on.
    pins: BTreeSet<ObjectId>,
    /// The files of the move that is about to land.
    planned: Vec<Checkout>,
    /// The rejections that still apply.
    rejected: BTreeSet<(RelPath, String)>,
}

/// An error is about the repository as a whole: nothing has landed.
pub fn sync(sides: Sides, repository: &Repository, memories: Memories) -> Result<Report> {
    let Sides { tree, view, verdicts, approved, named, unseen, .. } = sides;
    let Memories { fork, memo, judged, names } = memories;
    let dir = &repository.dir;
    let is_real = tree.has(&at(dir, "HEAD"));
    let hash = format::check(if is_real { tree } else { view }, dir)?;
    let objects = &Objects::open(tree, view, dir, hash)?;
    let side = |files| {
        let heads = repository.work_trees.iter().map(|it| read_head(files, &it.dir)).collect();
        Refs::read(files, dir, &fork.refs).map(|refs| Side { refs, heads })
    };
    let (host, view) = (side(tree)?, side(view)?);
    let checker = &Checker::new((tree, repository, objects), verdicts, approved, named, unseen);
    let heads = (0..host.heads.len()).filter_map(|work_tree| host.commit(work_tree));
    let fetched = fetched_tips(tree, dir, &host.refs);
    let branches = heads.chain(host.refs.tips(Area::Branch)).chain(fetched).collect();
    let mut sync = Sync {
        writer: is_real.then(|| RealGit::new(tree, sides.real, dir)).transpose()?,
        checker,
        examiner: Examiner::new(checker, names, judged, branches),
        fetched: Reach::new(objects, view.refs.tips(Area::Remote)),
        stored: BTreeSet::new(),
        host,
        view,
        sides,
        repository,
        objects,
        fork,
        memo,
        report: Report::default(),
        pins: BTreeSet::new(),
        planned: Vec::new(),
        rejected: BTreeSet::new(),
    };
    sync.find_overtaken_switches();
    // A deletion can make room for a name, and what lands under another name has to come back.
    if sync.round() {
        let Report { checkouts, dropped, replayed, moved, .. } = std::mem::take(&mut sync.report);
        sync.report = Report { checkouts, dropped, replayed, moved, ..Report::default() };
        sync.round();
    }
    let deepened = sync.deepen();
    sync.settle("the deeper history", deepened);
    let stashed = sync.stash();
    sync.settle("the stash", stashed);
    sync.refresh_indexes();
    let pinned = sync.pin().and_then(|()| sync.hide_own_refs());
    sync.settle("a pin", pinned);
    let tidied = sync.writer.iter().try_for_each(|it| it.tidy(repository));
    sync.settle("the removal of an old lock", tidied.map_err(Fault::from));
    sync.note_switches();
    if !sync.report.retry {
        sync.fork.rejected = sync.rejected;
    }
    sync.examiner.finish();
    Ok(sync.report)
}

impl Sync<'_, '_> {
    /// Returns whether another round could do more.
    fn round(&mut self) -> bool {
        let (updates, deletions) = self.differing();
        let mut again = false;
        for name in updates {
            let set_aside = self.reconcile(&name);
            again |= self.settle(describe_ref(&name), set_aside);
        }
        for work_tree in 0..self.repository.work_trees.len() {
            let moved = self.reconcile_head(work_tree);
            again |= self.settle(self.head_name(work_tree), moved);
        }
        for name in deletions {
            let deleted = self.reconcile(&name).map(|_| true);
            again |= self.settle(describe_ref(&name), deleted);
        }
        again
    }

    /// Notes a ref that stays in the views with no fault in it.
    fn stays(&mut self, reason: Reason, name: &RelPath) {
        self.report.ahead = true;
        // In a new repository nothing has landed, and its change in the queue says so.
        if self.writer.is_some() {
            self.report.staying.add(reason, name);
        }
    }

    /// One ref's trouble stops no other.
    fn settle<T: Default>(&mut self, what: impl std::fmt::Display, result: Result<T>) -> T {
        result.unwrap_or_else(|fault| {
            self.report.ahead = true;
            self.report.retry |= !matches!(fault, Fault::Refused(_));
            self.report.notes.push(match fault {
                Fault::Refused(why) => format!("{what} stays in the view: {why}"),
                fault => format!("{what} has to wait: {fault}"),
            });
            T::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Checkout;
    use crate::gate::{Bench, Grounds};

    #[test]
    fn a_checkout_covers_only_the_versions_of_its_two_commits() {
        let bench = Bench::new();
        bench.write(".envrc", "old");
        let edit = bench.edit(".envrc", Some("old"), Some("new"));
        let checkout = Checkout { path: edit.path.clone(), old: edit.old, new: edit.new };
        bench.assert_covers_only(&edit, &[Grounds::CheckedOut(checkout)]);
    }
}
