//! One comparison of a repository's two sides. Whatever only one side has changed since they last
//! agreed goes to the other: from the host as it is, from the views once it has been checked.

mod deepen;
mod heads;
mod indexes;
mod memo;
mod outgoing;
mod refs;
mod restore;
mod stash;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use gix_hash::ObjectId;

pub use memo::Memo;
pub use restore::{Moved, Restore, plan_restores, restore};

use super::check::{Carried, Checker, Gate};
use super::diff::Finder;
use super::draft::Draft;
use super::fault::{Fault, Result};
use super::files::{Files, at};
use super::format;
use super::host::Host;
use super::objects::Objects;
use super::refs::{Refs, Value, describe_ref, read_head};
use super::repository::Repository;
use super::state::{Approval, Fork};
use crate::path::RelPath;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::Version;

pub struct Sides<'a> {
    pub tree: &'a Tree,
    pub view: &'a Draft<'a>,
    pub gate: &'a dyn Gate,
    pub approved: &'a BTreeSet<Approval>,
    /// Gets the content of what waits, for the diff.
    pub store: &'a Store,
    /// Tells this project's pins from those of another work tree's.
    pub key: &'a str,
    /// Writes to the journal that a file of the host's git directory is about to change, and how.
    pub record: &'a mut dyn FnMut(&RelPath, String) -> io::Result<()>,
}

/// A ref whose commits carry what nobody has approved.
#[derive(Debug, Clone)]
pub struct Waiting {
    pub name: RelPath,
    pub tip: String,
    /// The id and subject of each new commit, newest first.
    pub commits: Vec<(String, Vec<u8>)>,
    pub carried: Vec<Carried>,
    /// The other name that it would land under, because the host's has moved.
    pub aside: Option<RelPath>,
}

/// A gated file that a move of the host's `HEAD` has changed.
#[derive(Debug, Clone, Copy)]
pub struct Checkout {
    pub old: Option<Version>,
    pub new: Option<Version>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub waiting: Vec<Waiting>,
    /// What else does not land, and why.
    pub notes: Vec<String>,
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
    checker: Checker<'a>,
    /// `None` while the repository is only in the views.
    writer: Option<Host<'a>>,
    host: Side,
    view: Side,
    fork: &'a mut Fork,
    memo: &'a mut Memo,
    report: Report,
    /// The host's commits that unlanded ones build on.
    pins: BTreeSet<ObjectId>,
    /// The files of the move that is about to land.
    planned: Vec<(RelPath, Checkout)>,
    /// The rejections that still apply.
    rejected: BTreeSet<(RelPath, String)>,
}

/// An error is about the repository as a whole: nothing has landed.
pub fn sync(
    sides: Sides,
    repository: &Repository,
    fork: &mut Fork,
    memo: &mut Memo,
) -> Result<Report> {
    let Sides { tree, view, gate, approved, .. } = sides;
    let dir = &repository.dir;
    let is_real = tree.has(&at(dir, "HEAD"));
    let hash = format::check(if is_real { tree } else { view }, dir)?;
    let objects = &Objects::open(tree, view, dir, hash)?;
    let side = |files| {
        let heads = repository.work_trees.iter().map(|it| read_head(files, &it.dir)).collect();
        Refs::read(files, dir, &fork.refs).map(|refs| Side { refs, heads })
    };
    let mut sync = Sync {
        host: side(tree)?,
        view: side(view)?,
        writer: is_real.then(|| Host::new(tree, dir)).transpose()?,
        checker: Checker {
            tree,
            gate,
            repository,
            objects,
            finder: Finder::new(objects),
            approved,
        },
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
    // A deletion can make room for a name, and what lands under another name has to come back.
    if sync.round() {
        let checkouts = std::mem::take(&mut sync.report.checkouts);
        sync.report = Report { checkouts, ..Report::default() };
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
    if !sync.report.retry {
        sync.fork.rejected = sync.rejected;
    }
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
