//! The views' own copy of a repository's refs, `HEAD` and index.
//!
//! They are copied together, at the first write to any of them. Copied one by one, a commit of the
//! host's could move the branch under an index that has stayed behind.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::changes::changed;
use super::keep_open;
use crate::fs::parts::{Parts, QUIET};
use crate::git::{self, Files, Fork, Repository, STASH_LOG, at, is_own_ref};
use crate::holding::{Details, Entry, ObjectId, Update};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::tree::{Blueprint, Owner, Stat};
use crate::version::{Kind, Shape, Side};

fn set(dir: &RelPath, path: &RelPath, object: Option<ObjectId>) -> Update {
    let details = Details {
        private: true,
        opaque: *path == at(dir, "refs"),
        tree: Some(dir.depth()),
        since: Details::now(),
        ..Details::default()
    };
    let rule = RuleInfo::builtin(Builtin::GitState);
    Update::Set(Side::SHARED, path.clone(), Entry { object, rule, details })
}

/// The views' own directory `refs`, if they have one.
pub fn own_refs<'a>(parts: &'a Parts, dir: &RelPath) -> Option<&'a Entry> {
    parts.overlay(Side::SHARED).own_entry(&at(dir, "refs"))
}

pub fn repository(parts: &Parts, dir: &RelPath) -> Repository {
    Repository::find_with_views(&parts.tree, &parts.overlay(Side::SHARED), dir)
}

/// The entries with git's data of one repository. A submodule's are its own fork's.
pub fn git_entries<'a>(
    parts: &'a Parts,
    dir: &'a RelPath,
) -> impl Iterator<Item = (Side, &'a RelPath, &'a Entry)> {
    let within =
        |side| parts.holding.layer(side).within(dir).map(move |(path, entry)| (side, path, entry));
    Side::ALL.into_iter().flat_map(within).filter(|(_, path, entry)| {
        entry.is_git_state() && path.names().nth(dir.depth()) != Some(b"modules")
    })
}

/// Commits what `build` gives, whose new objects go again if that fails, and tells the kernels.
fn commit(
    parts: &mut Parts,
    build: impl FnOnce(&mut Parts, &mut Vec<Update>) -> io::Result<()>,
) -> io::Result<()> {
    let mut updates = Vec::new();
    let committed = build(parts, &mut updates).and_then(|()| {
        for update in &updates {
            if let Update::Set(_, path, _) | Update::Unset(_, path) = update {
                keep_open::before_removal(parts, path);
            }
        }
        parts.holding.commit(updates.clone())
    });
    for update in updates {
        if let Update::Set(_, _, Entry { object: Some(id), .. }) = update {
            parts.holding.collect(id);
        }
        if let Update::Set(_, path, _) | Update::Unset(_, path) = update {
            changed(parts, None, &path);
        }
    }
    committed
}

fn commit_all(parts: &mut Parts, all: Vec<Update>) -> io::Result<()> {
    commit(parts, |_, updates| {
        *updates = all;
        Ok(())
    })
}

pub fn begin(parts: &mut Parts, dir: &RelPath) -> io::Result<()> {
    let mut fork = Fork::default();
    if Repository::is_real(&parts.tree, dir) {
        let is_fresh = own_refs(parts, dir).is_none();
        copy_refs(parts, dir)?;
        if is_fresh {
            fork = Fork::begin(&parts.overlay(Side::SHARED), &repository(parts, dir));
        }
        fork.anchor = own_refs(parts, dir).and_then(|refs| refs.object).unwrap_or(ObjectId::MAX);
        watch(parts, dir);
        // The host may have moved before the watches were there.
        parts.git_timer.sync_in(QUIET);
    }
    parts.forks.begin(dir, fork);
    parts.forks.save()
}

/// Gives the views their own `refs`, and copies of what goes with it. If they have a `refs` already,
/// they made the repository themselves, and get none of the host's history.
fn copy_refs(parts: &mut Parts, dir: &RelPath) -> io::Result<()> {
    let (refs, copies_history) = (at(dir, "refs"), own_refs(parts, dir).is_none());
    let work_trees = repository(parts, dir).work_trees;
    let own = work_trees.iter().flat_map(|own| ["index", "HEAD"].map(|name| at(&own.dir, name)));
    // Popped from the end: loose refs come before `packed-refs`, to which git moves them.
    let mut todo: Vec<_> =
        own.chain([STASH_LOG, "packed-refs", "refs"].map(|name| at(dir, name))).collect();
    commit(parts, |parts, updates| {
        while let Some(path) = todo.pop() {
            if let Some(entry) = parts.overlay(Side::SHARED).own_entry(&path) {
                updates.extend((path == refs).then(|| set(dir, &path, entry.object)));
                continue;
            }
            let is_history = path.starts_with(&refs)
                || !work_trees.iter().any(|own| own.dir == path.parent())
                || path.name() == b"packed-refs";
            let file = if copies_history || !is_history { parts.tree.file(&path)? } else { None };
            let stat = match &file {
                Some(file) => Some(Stat::of(file)?),
                None => parts.tree.stat(&path)?.filter(Stat::is_dir),
            };
            let what = match stat {
                Some(Stat { shape, owner, mtime, .. }) => Some(Blueprint {
                    content: file.as_ref(),
                    mtime: Some(mtime),
                    ..Blueprint::empty(shape, owner)
                }),
                None => {
                    (path == refs).then(|| Blueprint::empty(Shape::DIR, Owner::of_this_process()))
                }
            };
            let object = what.map(|what| parts.holding.create(what)).transpose()?;
            updates.push(set(dir, &path, object.map(|(id, _)| id)));
            let children = parts.tree.children(&path)?.into_iter().map(|(child, _)| child);
            todo.extend(children.filter(|child| {
                !child.name().ends_with(b".lock")
                    && !child.strip_prefix(dir).is_some_and(|name| is_own_ref(&name))
            }));
        }
        Ok(())
    })
}

/// The views have their own `refs`, so no lookup asks for these watches.
pub fn watch(parts: &mut Parts, dir: &RelPath) {
    let below = [("refs", usize::MAX), ("worktrees", 1), ("logs/refs", 0)];
    let below = below.map(|(name, depth)| (at(dir, name), depth));
    if !parts.watches.add_trees([(dir.clone(), 0)].into_iter().chain(below).collect()) {
        parts.git_timer.watch_failed();
    }
}

/// Whether the views have removed or replaced the repository as a whole.
pub fn is_severed(parts: &Parts, dir: &RelPath) -> bool {
    let anchor = parts.forks.get(dir).map(|fork| fork.anchor).filter(|anchor| *anchor != 0);
    anchor.zip(own_refs(parts, dir)).is_some_and(|(anchor, refs)| refs.object != Some(anchor))
}

/// Whether a view has removed a linked work tree's git directory.
pub fn is_removed(parts: &Parts, own: &RelPath) -> bool {
    parts.overlay(Side::SHARED).entry(own).is_some_and(Entry::is_gone)
}

/// Applies what a sync has for the views, in one transaction, so that no git sees half of it.
pub fn write_views(
    parts: &mut Parts,
    dir: &RelPath,
    changes: BTreeMap<RelPath, Option<Vec<u8>>>,
) -> io::Result<()> {
    let Some(top) = parts.overlay(Side::SHARED).resolve(dir)? else { return Ok(()) };
    let (mode, owner) = (top.stat.shape.mode, top.stat.owner);
    commit(parts, |parts, updates| {
        let mut made = BTreeSet::new();
        for (path, content) in &changes {
            let beneath = parts.holding.layer(Side::SHARED).beneath(path);
            updates.extend(beneath.map(|(path, _)| Update::Unset(Side::SHARED, path.clone())));
            let Some(content) = content else {
                // The views' `refs` hides the host's, so a missing ref needs no entry.
                let is_ref = path.starts_with(&at(dir, "refs"));
                updates.push(if is_ref {
                    Update::Unset(Side::SHARED, path.clone())
                } else {
                    set(dir, path, None)
                });
                continue;
            };
            for parent in path.ancestors().filter(|parent| parent.starts_with(dir)) {
                let found = parts.overlay(Side::SHARED).resolve(&parent)?;
                if !found.is_some_and(|found| found.stat.is_dir()) && made.insert(parent.clone()) {
                    let what = Blueprint::empty(Shape { kind: Kind::Dir, mode }, owner);
                    updates.push(set(dir, &parent, Some(parts.holding.create(what)?.0)));
                }
            }
            let what = Blueprint::with_text(
                Shape { kind: Kind::File, mode: mode & 0o666 },
                owner,
                content,
            );
            updates.push(set(dir, path, Some(parts.holding.create(what)?.0)));
        }
        Ok(())
    })
}

/// The host's objects come back after a `gc` or an `lfs prune` in a view, since the host may yet use
/// any of them.
pub fn uncover_objects(parts: &mut Parts, dir: &RelPath) -> io::Result<()> {
    let (stores, layer) =
        ([at(dir, "objects"), at(dir, "lfs/objects")], parts.holding.layer(Side::SHARED));
    let mut updates = Vec::new();
    for (path, entry) in stores.iter().flat_map(|store| layer.within(store)) {
        if entry.is_gone() && entry.is_git_state() {
            updates.push(Update::Unset(Side::SHARED, path.clone()));
        } else if entry.details.opaque && entry.is_git_state() {
            updates.push(set(dir, path, entry.object));
        }
    }
    commit_all(parts, updates)
}

/// A view's end to one of the host's merges must not hide the next.
pub fn uncover_progress(parts: &mut Parts, repository: &Repository) -> io::Result<()> {
    let mut updates = Vec::new();
    for path in repository.work_trees.iter().flat_map(|own| git::progress_files(&own.dir)) {
        for (side, entry) in parts.holding.entries_at(&path) {
            if entry.is_git_state() && entry.is_gone() && !parts.tree.exists(&path) {
                let within = parts.holding.layer(side).within(&path);
                updates.extend(within.map(|(path, _)| Update::Unset(side, path.clone())));
            }
        }
    }
    commit_all(parts, updates)
}

pub fn drop_git_state(parts: &mut Parts, dir: &RelPath) -> io::Result<()> {
    let updates =
        git_entries(parts, dir).map(|(side, path, _)| Update::Unset(side, path.clone())).collect();
    commit_all(parts, updates)
}

/// With no view left, a lock is that of a git that was killed.
pub fn clear_view_locks(parts: &mut Parts) {
    let mut updates = Vec::new();
    for (dir, side) in parts.forks.dirs().flat_map(|dir| Side::ALL.map(|side| (dir, side))) {
        let entries = parts.holding.layer(side).beneath(dir);
        let locks = entries
            .filter(|(path, entry)| entry.details.private && path.name().ends_with(b".lock"));
        updates.extend(locks.map(|(path, _)| Update::Unset(side, path.clone())));
    }
    commit_all(parts, updates)
        .unwrap_or_else(|error| log::warn!("cannot clear git's locks: {error}"));
}
