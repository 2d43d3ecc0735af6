//! Takes out of the queue what needs no decision, and keeps the holding area's index short.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::host_edits;
use super::job::Job;
use crate::content::hash_file;
use crate::fs::lock::Locked;
use crate::fs::parts::{Access, ClaimKind, Parts, ViewId};
use crate::fs::steps::follow::let_go;
use crate::fs::steps::merge::{merge_at, merged_paths};
use crate::fs::steps::redundant::{Tidied, drop_if_redundant};
use crate::fs::steps::saves;
use crate::holding::{Backing, Details, Entry, ObjectId, Shelved, Update};
use crate::path::RelPath;
use crate::policy::{RuleInfo, Verdict};
use crate::version::{Shape, Side, Version};

/// Drops every held entry that the real tree has caught up with.
pub fn tidy(job: &mut Job) -> io::Result<()> {
    let mut parts = job.lock();
    for view in parts.views.ids() {
        rejudge_trees(&mut parts, view)?;
    }
    for path in parts.overwritten.paths() {
        parts.pause();
        saves::finish(&mut parts, &path)?;
    }
    drop(parts);
    hold_committed(job)?;
    host_edits::merge_all(job);
    let mut parts = job.lock();
    tidy_shelf(&mut parts)?;
    merged_paths(&parts).iter().for_each(|(path, _)| merge_at(&mut parts, path));
    for side in Side::ALL {
        parts.pause();
        let held = parts.holding.layer(side).iter().filter(|(_, entry)| !entry.details.private);
        for path in held.map(|(path, _)| path.clone()).collect::<Vec<_>>().iter().rev() {
            parts.pause();
            if let Tidied::Uncompared(object) = drop_if_redundant(&mut parts, side, path)? {
                let claim = parts.claim(ClaimKind::Entries, [path.clone()].into());
                let is_redundant = is_same_as_real(&mut parts, side, path, object);
                parts.end_claim(claim);
                if is_redundant == Some(true) {
                    let_go(&mut parts, side, std::slice::from_ref(path))?;
                }
            }
        }
    }
    Ok(())
}

/// Deletes the files of objects that have gone, outside the lock, until none waits.
pub fn delete_unwanted(parts: &mut Locked) {
    while parts.holding.has_deletions() {
        let deletions = parts.holding.next_deletions();
        parts.unlocked(|| deletions.run());
        parts.holding.end_deletions(deletions);
    }
}

/// Takes off the shelf what the real tree has.
fn tidy_shelf(parts: &mut Locked) -> io::Result<()> {
    let (tree, mut landed) =
        (&parts.shared().tree, Vec::from_iter(parts.shelf.iter().map(Shelved::edit)));
    if landed.is_empty() {
        return Ok(());
    }
    parts.unlocked(|| {
        landed.retain(|edit| tree.version_among(&edit.path, &[edit.new]).ok() == Some(edit.new));
    });
    parts.shelf.update(|one| landed.iter().any(|edit| one.is(edit)), None)
}

/// Compares a large held file with the real one, outside the lock. `None` if either cannot be read,
/// or the entry changed before the path was claimed.
fn is_same_as_real(parts: &mut Locked, side: Side, path: &RelPath, id: ObjectId) -> Option<bool> {
    let (shared, object) = (parts.shared(), parts.holding.object(id).ok()?);
    if object.names != [(side, path.clone())] || parts.hashing.is_owed(Backing::Held(id)) {
        return None;
    }
    let (shape, known) = (object.shape, object.known_version());
    parts.unlocked(|| {
        let hashed = || hash_file(&shared.objects.open(id).ok()?).ok();
        let held =
            known.or_else(|| hashed().map(|(hash, size)| Version::new(shape, size, hash)))?;
        Some(shared.tree.version(path).ok()? == Some(held))
    })
}

/// npm makes `node_modules` before `package.json`, so a held tree can turn out to be private.
/// The reverse happens to a file that git no longer ignores.
pub fn rejudge_trees(parts: &mut Parts, view: ViewId) -> io::Result<()> {
    let side = parts.side(view);
    if !side.is_confined() {
        return Ok(());
    }
    let layer = parts.holding.layer(side);
    let is_new_tree = |(path, entry): &(&RelPath, &Entry)| {
        entry.is_live_hold()
            && entry.details.base.is_none()
            && entry.binding().is_none()
            && entry.details.tree.is_some_and(|depth| depth == path.depth())
            && !parts.claims.block(path, Access::Tidy)
    };
    let mut updates = Vec::new();
    for (root, _) in layer.iter().filter(is_new_tree) {
        let ruling = parts.rule(view, root, Shape::DIR)?;
        if !ruling.is(Verdict::Private) || ruling.decision().tree() != Some(root) {
            continue;
        }
        for (path, entry) in layer.within(root) {
            let (tree, since) = (Some(root.depth()), entry.details.since);
            let details =
                Details { private: true, opaque: path == root, tree, since, ..Details::default() };
            let entry = Entry { object: entry.object, rule: ruling.rule().clone(), details };
            updates.push(Update::Set(side, path.clone(), entry));
        }
    }
    parts.holding.commit(updates)?;
    hold_unignored(parts, view)
}

/// Holds the files that were private only while git ignored them and did not track them.
fn hold_unignored(parts: &mut Parts, view: ViewId) -> io::Result<()> {
    let (side, mut updates) = (parts.side(view), Vec::new());
    for (path, entry) in parts.holding.layer(side).iter() {
        let (true, Some(object)) = (entry.is_ignored_output(), entry.object) else { continue };
        let ruling = parts.rule(view, path, parts.holding.object(object)?.shape)?;
        if ruling.is(Verdict::Hold) && !parts.claims.block(path, Access::Tidy) {
            updates.push(Update::Set(side, path.clone(), as_held(entry, ruling.rule())));
        }
    }
    parts.holding.commit(updates)
}

/// Holds the ignored files that waiting commits have after `git add -f`, so that each is in the
/// change of its commit. The commit would otherwise land, and leave the host without the file.
fn hold_committed(job: &Job) -> io::Result<()> {
    let waiting = job.memory.git.reports().values().flat_map(|report| &report.waiting);
    let carried = waiting.filter(|one| one.needs_its_files()).flat_map(|one| &one.carried);
    let rules = BTreeMap::from_iter(carried.map(|one| (&one.path, &one.rule)));
    let (mut parts, mut updates) = (job.lock(), Vec::new());
    for (path, rule) in rules {
        if let Some(entry) = parts.holding.layer(Side::SHARED).get(path.as_bytes())
            && entry.is_ignored_output()
            && !entry.is_gone()
            && !parts.claims.block(path, Access::Tidy)
        {
            updates.push(Update::Set(Side::SHARED, path.clone(), as_held(entry, rule)));
        }
    }
    parts.holding.commit(updates)
}

/// A private file has no base. So if the host has a file there too, the two are in conflict.
fn as_held(private: &Entry, rule: &Arc<RuleInfo>) -> Entry {
    let details = Details { since: private.details.since, ..Details::default() };
    Entry { object: private.object, rule: rule.clone(), details }
}

/// Rewrites the index, if it has `slack` more updates than twice what its state needs.
pub fn compact_index(job: &mut Job, slack: usize) {
    let mut parts = job.lock();
    if parts.holding.is_index_bloated(slack) {
        let mut compaction = parts.holding.begin_compaction();
        parts.unlocked(|| compaction.write());
        parts.holding.finish_compaction(compaction);
    }
}
