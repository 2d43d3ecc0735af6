//! Lands the held files that need no person: an inspector shows them to be inert, or they pass now.

use std::io;

use super::follow::let_go;
use super::hashes::record_hash;
use super::merge::{is_merged, merge};
use super::record;
use super::redundant::{Tidied, drop_if_redundant};
use super::saves::{self, has_other_saves};
use crate::fs::parts::{Access, Parts, Postponed, ViewId};
use crate::gate::{Content, Grounds, Inert, Mutation, Swap};
use crate::holding::Backing;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::inspect::lock::is_lock;
use crate::policy::{Inspector, Verdict, stand_in};
use crate::version::{Kind, Shape, Side, Version};

/// So many quiet files may wait for their hash. Each keeps a descriptor open meanwhile.
const MOST_QUIET: usize = 32;

/// The view has no handle for writing on the file any more. If it does not hear of closes, its
/// programs may still have the file open, so their work counts as finished once it has gone quiet.
pub fn writing_handle_closed(parts: &mut Parts, view: ViewId, backing: Backing) {
    if parts.views[view].hears_opens() {
        return writer_finished(parts, backing);
    }
    parts.hashing.put_off(backing);
    if let Some(oldest) = parts.hashing.oldest_closed_beyond(MOST_QUIET) {
        writer_finished(parts, oldest);
    }
}

/// The file's last writer has gone. A record that cannot be written now is tried again later.
pub fn writer_finished(parts: &mut Parts, backing: Backing) {
    parts.judge.style_sheets.take_emptied(backing);
    let Some(written) = parts.hashing.get(backing) else { return };
    let (view, path) = (written.view(), written.path().cloned());
    if !parts.hashing.is_cheap(backing) || record_hash(parts, backing).is_err() {
        return parts.hashing.put_off(backing);
    }
    if let (Backing::Held(_), Some(path)) = (backing, path) {
        finish_save(parts, view, &path);
    }
}

/// As [`tidy_path`], where a failure is not the caller's.
pub fn finish_save(parts: &mut Parts, view: ViewId, path: &RelPath) {
    tidy_path(parts, view, path).unwrap_or_else(|error| log::warn!("{path:?} stays held: {error}"));
}

/// Merges, drops or lands a held path whose writer has finished with it, if any of those will do.
pub fn tidy_path(parts: &mut Parts, view: ViewId, path: &RelPath) -> io::Result<()> {
    // A record that a full disk delayed can outlive its view. The file then stays held.
    let Some(side) = parts.views.get(view).map(|view| view.side()) else { return Ok(()) };
    if parts.overlay(side).own_entry(path).is_none_or(|entry| entry.details.private) {
        return Ok(());
    }
    if postpone_if_claimed(parts, view, path) {
        return Ok(());
    }
    if has_other_saves(parts, side, path) {
        saves::finish(parts, path)?;
    }
    if is_merged(parts, side, path) {
        return merge(parts, side, path);
    }
    if drop_if_redundant(parts, side, path)? == Tidied::Dropped {
        return land_inert_locks(parts, view, path);
    }
    land_if_inert(parts, view, path)
}

/// Returns whether a claim is in the way. [`tidy_path`] then runs when that has ended.
fn postpone_if_claimed(parts: &mut Parts, view: ViewId, path: &RelPath) -> bool {
    let is_claimed = parts.claims.block(path, Access::Tidy);
    if is_claimed {
        parts.claims.postpone(Postponed::Tidying(view, path.clone()));
    }
    is_claimed
}

pub fn land_if_inert(parts: &mut Parts, view: ViewId, path: &RelPath) -> io::Result<()> {
    if parts.views.get(view).is_none() || postpone_if_claimed(parts, view, path) {
        return Ok(());
    }
    let Some(proof) = prove_inert(parts, view, path)? else { return Ok(()) };
    let grounds = [Grounds::Inert(proof)];
    if !parts.tree.is_dir(&path.parent()) {
        land(parts, view, &path.parent(), &grounds)?;
    }
    land(parts, view, path, &grounds)?;
    land_inert_locks(parts, view, path)
}

/// A lock file may have waited only for its manifest.
fn land_inert_locks(parts: &mut Parts, view: ViewId, manifest: &RelPath) -> io::Result<()> {
    for lock in parts.holding.layer(parts.side(view)).held_locks(&parts.tree, manifest) {
        let object = parts.overlay_of(view).own_entry(&lock).and_then(|entry| entry.object);
        if object.is_some_and(|id| !parts.hashing.is_owed(Backing::Held(id))) {
            land_if_inert(parts, view, &lock)?;
        }
    }
    Ok(())
}

/// The shape of `dir`, if the view has merely made it, in a directory that the real tree has.
fn new_directory(parts: &Parts, side: Side, dir: &RelPath) -> Option<Shape> {
    let entry = parts.overlay(side).own_entry(dir)?;
    let details = &entry.details;
    let is_merely_made =
        !details.private && (details.base, details.tree, details.group) == (None, None, None);
    let shape = parts.holding.object(entry.object?).ok()?.shape;
    (is_merely_made && parts.tree.is_dir(&dir.parent())).then_some(shape)
}

fn prove_inert(parts: &Parts, view: ViewId, path: &RelPath) -> io::Result<Option<Inert>> {
    let (side, policy) = (parts.side(view), parts.views[view].policy());
    let Some(entry) = parts.overlay(side).own_entry(path) else { return Ok(None) };
    let (Some(id), None) = (entry.object, entry.binding()) else { return Ok(None) };
    let (base, shape) = (entry.details.base, parts.holding.object(id)?.shape);
    let lands_whole = |inspector: Inspector| !inspector.merges() && inspector.reads(path);
    if shape.kind != Kind::File
        || entry.details.private
        || has_other_saves(parts, side, path)
        || !policy.inspect(&entry.rule).is_some_and(lands_whole)
    {
        return Ok(None);
    }
    // The rules may have changed since the file was first held.
    let ruling = parts.rule(view, path, shape)?;
    if policy.inspect(ruling.rule()).is_none() || !ruling.is(Verdict::Hold) {
        return Ok(None);
    }
    // Alone, a lock file would not match the manifest that the host has.
    let companions = || parts.holding.layer(side).companions(&parts.tree);
    if is_lock(path) && companions().iter().any(|(_, lock)| lock == path) {
        return Ok(None);
    }
    let old = parts.tree.read(path, Inspector::LIMIT)?;
    if old.as_deref().map(blake3::hash) != base.map(|base| base.blake3) {
        return Ok(None);
    }
    let Some(new) = parts.holding.files().read(id, Inspector::LIMIT)? else { return Ok(None) };
    let old = base.map(Version::shape).zip(old.as_deref());
    let proof =
        Inert::prove(policy, &parts.judge.surroundings(&parts.holding), path, old, (shape, &new));
    let dir = path.parent();
    Ok(proof.filter(|proof| {
        parts.tree.is_dir(&dir)
            || new_directory(parts, side, &dir).is_some_and(|shape| proof.may_make_directory(shape))
    }))
}

/// Lands one held path on these grounds. In a conflict it stays held.
pub fn land(
    parts: &mut Parts,
    view: ViewId,
    path: &RelPath,
    grounds: &[Grounds],
) -> io::Result<()> {
    let side = parts.side(view);
    let Some(entry) = parts.overlay(side).own_entry(path).cloned() else { return Ok(()) };
    let Some(id) = entry.object else { return Ok(()) };
    let (old, new, file) =
        (entry.details.base, parts.holding.version(id)?, parts.holding.files().open(id)?);
    if new.kind == Kind::File && stand_in::is_in_file(path, &file)? {
        return Ok(());
    }
    let event = Event {
        path: Some(path.clone()),
        verdict: Some(Verdict::Pass),
        rule: Some(entry.rule.id.clone()),
        mode: Some(new.mode),
        old,
        process: entry.details.process,
        ..parts.views[view].event(Op::Land)
    };
    let owner = parts.holding.object(id)?.owner;
    let swap = Swap { path, from: old, to: Some(new), content: Content::File(&file), owner };
    let saved = old.map_or(Ok(()), |old| parts.store.put_real(&parts.tree, path, old.kind));
    let landed = saved.and_then(|()| {
        record::real(parts, &event.with_content(new), Mutation::Swap { swap, lock: None }, grounds)
    });
    if let Err(error) = landed {
        log::warn!("{path:?} stays held: {error}");
        return Ok(());
    }
    let_go(parts, side, std::slice::from_ref(path))
}
