//! The updates to the holding area that a ruling leads to.
//!
//! The base of a held path is the real version that its approval replaces. The host does not wait
//! while a file is copied. So the base is the hash of the copy, or is read before the copying starts.
//! Whatever the host writes meanwhile then shows as a conflict.

use std::io;

use super::request::Request;
use super::slow;
use crate::fs::parts::{Base, Caller, Parts, Ruling, ViewId};
use crate::fs::steps::merge::merger;
use crate::holding::{Backing, Details, Entry, ObjectId, Update};
use crate::path::RelPath;
use crate::policy::{Builtin, Inspector, Verdict};
use crate::text::merge;
use crate::tree::Stat;
use crate::version::{Kind, Shape, Side, Version};

/// The base of an entry that is made by this ruling.
fn base_of(request: &mut Request, ruling: &Ruling) -> io::Result<Option<Version>> {
    let (view, path) = (request.view(), ruling.path());
    if ruling.is(Verdict::Private) {
        return Ok(None);
    }
    let overlay = request.overlay_of(view);
    if let Some(entry) = overlay.entry(path).filter(|entry| entry.waits()) {
        return Ok(entry.details.base);
    }
    let merger = merger(request, view, ruling);
    let lock = merger.and_then(|inspector| overlay.own_entry(&inspector.lock(path)?));
    if let Some(at_lock) = lock.and_then(|lock| lock.details.guarded.as_deref()) {
        return Ok(Some(*at_lock));
    }
    match (ruling.base(), merger) {
        (Base::Seen(version), _) => Ok(version),
        (Base::Unread, Some(inspector)) => save_base(request, path, inspector),
        (Base::Unread, None) => slow::real_version(request, path),
    }
}

/// Reads the base now, before slow work during which the host could change it.
pub fn read_base(request: &mut Request, ruling: &mut Ruling) -> io::Result<()> {
    if ruling.is(Verdict::Hold) {
        ruling.set_base(base_of(request, ruling)?);
    }
    Ok(())
}

/// Takes the base from `copy`, a fresh copy of the real file whose attributes were `real`.
pub fn take_base_from(
    request: &mut Request,
    ruling: &mut Ruling,
    copy: ObjectId,
    real: &Stat,
) -> io::Result<()> {
    if !ruling.is(Verdict::Hold) {
        return Ok(());
    }
    let version = copied_version(request, copy, real)?;
    // A merge reads the content of its base from the store.
    if let Some(inspector) = merger(request, request.view(), ruling)
        && version.kind == Kind::File
        && inspector.too_large(ruling.path(), version.size).is_none()
    {
        request.store.put(&request.holding.files().open(copy)?)?;
    }
    ruling.set_base(Some(version));
    Ok(())
}

/// The real version that `copy` was made from. A copy itself has no setuid or setgid bit.
pub fn copied_version(request: &mut Request, copy: ObjectId, real: &Stat) -> io::Result<Version> {
    Ok(Version { mode: real.shape.mode, ..slow::held_version(request, copy)? })
}

/// The real version, with its content saved for a merge.
fn save_base(parts: &Parts, path: &RelPath, inspector: Inspector) -> io::Result<Option<Version>> {
    match parts.tree.stat(path)? {
        Some(real)
            if real.shape.kind == Kind::File && inspector.too_large(path, real.size).is_none() =>
        {
            let (hash, size) = parts.store.put(&parts.tree.open(path)?)?;
            Ok(Some(Version::new(real.shape, size, hash)))
        }
        _ => parts.tree.version(path),
    }
}

/// If `lock` is the lock of a merged file, the real version of that file now. A view's lock is
/// private and does not stop the host. What the host writes between the lock and its rename would
/// look like something that the view had removed, so the base is taken when the lock is.
fn base_for_lock(parts: &Parts, view: ViewId, lock: &Ruling) -> Option<Box<Version>> {
    if !lock.is(Verdict::Private) {
        return None;
    }
    let path = RelPath::new(lock.path().as_bytes().strip_suffix(b".lock")?).ok()?;
    let inspector = merger(parts, view, &parts.rule(view, &path, Shape::FILE).ok()?)?;
    save_base(parts, &path, inspector).ok()?.map(Box::new)
}

/// Returns whether the host's later edits may be merged into the file, and saves its base for that.
fn prepare_merge(request: &Request, ruling: &Ruling, base: Option<Version>, id: ObjectId) -> bool {
    let (view, path) = (request.view(), ruling.path());
    let is_file = request.holding.object(id).is_ok_and(|object| object.shape.kind == Kind::File);
    let stands_alone =
        ruling.decision().tree().is_none() && merger(request, view, ruling).is_none();
    if !ruling.is(Verdict::Hold) || !is_file || !stands_alone {
        return false;
    }
    let around = request.judge.surroundings(&request.holding).doubting_the_index();
    if request.side(view).is_confined()
        && request.views[view].policy().secret(path, &around).is_some()
    {
        return false;
    }
    // If the host has changed the file already, the base is not saved, and that is a conflict.
    base.is_none_or(|base| {
        let save = |text: Vec<u8>| request.store.put_bytes(&text).ok();
        let save_real = || request.tree.read(path, merge::LIMIT).ok().flatten().and_then(save);
        base.kind == Kind::File
            && base.size <= merge::LIMIT
            && (request.store.has(&base.blake3, base.size) || save_real() == Some(base.blake3))
    })
}

/// The updates that give a view `object` at a gated path, or a deletion.
pub fn hold(
    request: &mut Request,
    caller: &Caller,
    ruling: &Ruling,
    object: Option<ObjectId>,
) -> io::Result<Vec<Update>> {
    let base = base_of(request, ruling)?;
    let mergeable = object.is_some_and(|id| prepare_merge(request, ruling, base, id));
    let (overlay, path) = (request.overlay_of(caller.view), ruling.path());
    let (private, before) = (ruling.is(Verdict::Private), overlay.entry(path));
    // A private tree that the view has made is all its own, whatever the host builds there.
    let is_new_private_tree = private
        && object.is_some_and(|id| request.holding.is_dir(id))
        && !ruling.is_git_state()
        && overlay.resolve(path)?.is_none();
    let details = Details {
        base,
        private,
        opaque: is_new_private_tree || before.is_some_and(|entry| entry.details.opaque),
        tree: ruling.decision().tree().map(RelPath::depth),
        group: if private { None } else { ruling.group() },
        process: (!private).then(|| caller.process.clone()),
        ancestry: (!private).then(|| caller.process.ancestry.clone()),
        merged: merger(request, caller.view, ruling).is_some(),
        mergeable,
        taken: false,
        guarded: object.and_then(|_| base_for_lock(request, caller.view, ruling)),
        moved_from: None,
        since: before.map_or_else(Details::now, |entry| entry.details.since),
    };
    let entry = Entry { object, rule: ruling.rule().clone(), details };
    if !entry.is_shared() {
        let set = Update::Set(overlay.side, path.clone(), entry);
        return Ok([set].into_iter().chain(supersede(request, overlay.side, path)).collect());
    }
    // A view's entry of its own would hide the shared one.
    let own = request.holding.entries_at(path).filter(|(side, _)| *side != Side::SHARED);
    let own = own.map(|(side, _)| Update::Unset(side, path.clone()));
    Ok([Update::Set(Side::SHARED, path.clone(), entry)].into_iter().chain(own).collect())
}

/// The updates that leave a view with what the real tree has at `path`.
pub fn unhold(parts: &Parts, side: Side, path: &RelPath) -> Vec<Update> {
    let side = parts.holding.home(side, path);
    let own = parts.overlay(side).own_entry(path).map(|_| Update::Unset(side, path.clone()));
    own.into_iter().chain(supersede(parts, side, path)).collect()
}

/// If the view could read what another one held here, its write replaces that, unless the other is
/// still writing.
fn supersede(parts: &Parts, side: Side, path: &RelPath) -> Option<Update> {
    let (writer, entry) = parts.holding.entry(side, path.as_bytes())?;
    let is_in_use = entry.object.is_some_and(|id| parts.hashing.is_owed(Backing::Held(id)));
    (writer != side && !is_in_use).then(|| Update::Unset(writer, path.clone()))
}

/// Whether the real tree still has a file at a path that a view leaves.
#[derive(Clone, Copy, PartialEq)]
pub enum RealFile {
    Stays,
    Gone,
}

/// The updates after which the view has nothing at the ruling's path.
pub fn leave(
    request: &mut Request,
    caller: &Caller,
    ruling: &Ruling,
    real: RealFile,
) -> io::Result<Vec<Update>> {
    let (side, path) = (request.side(caller.view), ruling.path());
    // What the view shows may be another view's entry, which simply goes.
    let supersedes =
        !side.shows_holds_of().is_empty() && request.overlay(side).own_entry(path).is_none();
    let mut updates = if real == RealFile::Stays {
        hold(request, caller, ruling, None)?
    } else if !supersedes && request.holding.others_hold_within(side, path) {
        let mut mask = ruling.clone();
        mask.hold(Builtin::HeldParent);
        hold(request, caller, &mask, None)?
    } else {
        unhold(request, side, path)
    };
    // One opaque deletion stands for a whole private tree, whatever the host adds to it.
    let is_whole_tree = ruling.is(Verdict::Private) && ruling.decision().tree().is_some();
    if let Some(Update::Set(_, _, entry)) = updates.first_mut() {
        entry.details.opaque |= is_whole_tree;
    }
    if is_whole_tree || real == RealFile::Gone {
        let side = request.holding.home(side, path);
        let inside =
            request.holding.layer(side).beneath(path).filter(|(_, entry)| entry.details.private);
        updates.extend(inside.map(|(path, _)| Update::Unset(side, path.clone())));
    }
    Ok(updates)
}
