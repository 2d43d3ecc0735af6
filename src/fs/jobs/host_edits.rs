//! Merges the host's later edits into held text files. The merged text becomes the held version, so
//! it is what the views have, what is shown and what the id covers. Nothing lands.

use std::collections::HashSet;
use std::io;

use super::job::Job;
use crate::fs::lock::Shared;
use crate::fs::parts::{Access, ClaimKind, Parts};
use crate::fs::steps::changes::changed;
use crate::holding::{Backing, Edit, Shelved, Update};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::text::merge::{self, Overlap};
use crate::tree::Blueprint;
use crate::version::{Kind, Shape, Side, Version};

/// A held version, set against the real file as it is now.
struct Merged {
    real: Version,
    text: Vec<u8>,
    version: Version,
}

/// Merges whatever can be merged with no person. The rest stays as it is, in conflict.
pub fn merge_all(job: &Job) {
    let left_behind = carried_by_left_branches(job);
    let mut parts = job.lock();
    let mergeable = parts.holding.entries().filter(|(_, _, entry)| entry.details.mergeable);
    let held = Vec::from_iter(
        mergeable.map(|(side, path, entry)| (side, path.clone(), entry.details.base)),
    );
    let shelved = Vec::from_iter(parts.shelf.iter().map(Shelved::edit));
    let tree = &job.shared().tree;
    let is_outdated = |path: &RelPath, base: Option<Version>| {
        let is_small = |size| (1..=merge::LIMIT).contains(&size);
        tree.stat(path).is_ok_and(|real| real.is_some_and(|real| is_small(real.size)))
            && tree.version_among(path, &[base]).ok() != Some(base)
    };
    let outdated: Vec<_> = parts.unlocked(|| {
        held.into_iter()
            .filter(|(_, path, base)| !left_behind.contains(path) && is_outdated(path, *base))
            .collect()
    });
    drop(parts);
    let warn = |path: &RelPath, merged: io::Result<bool>| {
        if let Err(error) = merged {
            log::warn!("{path:?} stays in conflict: {error}");
        }
    };
    for (side, path, _) in outdated {
        if !job.lock().claims.block(&path, Access::Tidy) {
            let _claim = job.claim(ClaimKind::Entries, [path.clone()]);
            warn(&path, merge_entry(job, side, &path, Overlap::Conflicts));
        }
    }
    for edit in shelved.iter().filter(|edit| is_outdated(&edit.path, edit.old)) {
        warn(&edit.path, merge_shelved(job, edit, Overlap::Conflicts));
    }
}

/// The held files of a branch that the host has left land in its commits, and not in the work tree.
fn carried_by_left_branches(job: &Job) -> HashSet<RelPath> {
    let waiting = job.memory.git.reports().values().flat_map(|report| &report.waiting);
    let carried = waiting.filter(|one| one.is_left).flat_map(|one| &one.carried);
    carried.flat_map(|one| one.places.iter().cloned()).collect()
}

/// Returns whether it has merged. The job has claimed the path.
pub fn merge_entry(job: &Job, side: Side, path: &RelPath, overlap: Overlap) -> io::Result<bool> {
    let Some(mut entry) = job.lock().overlay(side).own_entry(path).cloned() else {
        return Ok(false);
    };
    let Some(object) = entry.object else { return Ok(false) };
    if !entry.details.mergeable || side.is_confined() && is_secret(job, path)? {
        return Ok(false);
    }
    let (shared, mut parts) = (job.shared(), job.lock());
    if parts.holding.object(object)?.names.len() > 1 || is_being_written(&parts, side, path) {
        return Ok(false);
    }
    let (shape, owner) = parts.holding.object(object).map(|held| (held.shape, held.owner))?;
    let merged = parts.unlocked(|| {
        let Some(held) = shared.objects.read(object, merge::LIMIT)? else { return Ok(None) };
        with_real(shared, path, entry.details.base, (shape, &held), overlap)
    });
    let Some(Merged { real, text, version }) = merged? else { return Ok(false) };
    record(shared, &Edit::new(side, path, Some(real), Some(version), entry.rule.clone()))?;
    parts.limit.charge(real.size + version.size);
    let made = parts.holding.create(Blueprint::with_text(version.shape(), owner, &text))?.0;
    (entry.object, entry.details.base) = (Some(made), Some(real));
    let committed = parts.holding.commit(vec![Update::Set(side, path.clone(), entry)]);
    parts.holding.collect(made);
    changed(&mut parts, None, path);
    committed.map(|()| true)
}

/// Whether the real file is a secret from an agent that runs now or next. It may have become one
/// since the edit was held, and the agent can read all that is merged into its own file.
fn is_secret(job: &Job, path: &RelPath) -> io::Result<bool> {
    let next = job.memory.next_policy.as_ref().map(|load| load()).transpose();
    let next = next.map_err(|error| io::Error::other(error.message))?;
    let parts = job.lock();
    let around = parts.judge.surroundings(&parts.holding).doubting_the_index();
    let mut policies = parts.views.iter().map(|view| view.policy()).chain(&next);
    Ok(policies.any(|policy| policy.secret(path, &around).is_some()))
}

/// Whether a merge into the held file has to wait for its writer, or for an editor's save to end.
pub fn is_being_written(parts: &Parts, side: Side, path: &RelPath) -> bool {
    let Some(entry) = parts.overlay(side).own_entry(path) else { return false };
    let has_writer = entry.object.map(Backing::Held).is_some_and(|held| {
        parts.hashing.is_owed(held) || parts.views.iter().any(|view| view.has_writer_on(held))
    });
    entry.details.mergeable && (has_writer || parts.overwritten.has(path))
}

/// Returns whether it has merged.
pub fn merge_shelved(job: &Job, edit: &Edit, overlap: Overlap) -> io::Result<bool> {
    let (shared, Some(held)) = (job.shared(), edit.new) else { return Ok(false) };
    let Some(text) = shared.store.read(held, merge::LIMIT) else { return Ok(false) };
    let merged = with_real(shared, &edit.path, edit.old, (held.shape(), &text), overlap)?;
    let Some(Merged { real, version, .. }) = merged else { return Ok(false) };
    record(shared, &Edit { new: Some(version), ..edit.clone() })?;
    let shelf = &mut job.lock().shelf;
    let next = shelf.iter().find(|one| one.is(edit));
    let next = next.map(|one| Shelved { base: Some(real), version, ..one.clone() });
    shelf.update(|one| one.is(edit), next).map(|()| true)
}

/// `None` if the three are not all text files, or cannot be merged. The real text goes into the
/// store as the base of the next merge, and the merged text as what a later run's edit starts from.
fn with_real(
    shared: &Shared,
    path: &RelPath,
    base: Option<Version>,
    (shape, held): (Shape, &[u8]),
    overlap: Overlap,
) -> io::Result<Option<Merged>> {
    let base_text = base.map_or(Some(Vec::new()), |base| shared.store.read(base, merge::LIMIT));
    let real_shape = shared.tree.stat(path)?.map(|stat| stat.shape);
    let (Some(base_text), Some(real_shape), Some(real_text)) =
        (base_text, real_shape, shared.tree.read(path, merge::LIMIT)?)
    else {
        return Ok(None);
    };
    let is_mergeable =
        (shape.kind, real_shape.kind) == (Kind::File, Kind::File) && !held.is_empty();
    if !is_mergeable {
        return Ok(None);
    }
    let Some(text) = merge::with_host(&base_text, held, &real_text, overlap) else {
        return Ok(None);
    };
    shared.store.put_bytes(&real_text)?;
    shared.store.put_bytes(&text)?;
    let has_kept_mode = base.is_some_and(|base| base.mode == shape.mode);
    let shape = if has_kept_mode { real_shape.without_setid() } else { shape };
    let (real, version) = (Version::of(real_shape, &real_text), Version::of(shape, &text));
    Ok(Some(Merged { real, text, version }))
}

fn record(shared: &Shared, merged: &Edit) -> io::Result<()> {
    let detail = Some("merged with the real file".into());
    let event = Event { op: Op::Write, verdict: Some(Verdict::Hold), detail, ..merged.event() };
    shared.journal.append(&event).map(drop)
}
