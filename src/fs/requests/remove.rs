//! The operations that take a name away.

use std::io;

use rustix::io::Errno;

use super::admit::admit;
use super::copy::with_content;
use super::hold::{RealFile, leave};
use super::replace::replacing;
use super::request::Request;
use super::{earlier_saves, slow, stand_ins, unopened};
use crate::content::ReadFile;
use crate::fs::parts::{Access, Caller, ClaimKind, LARGE_FILE, NodeId, Parts, Ruling, ViewId};
use crate::fs::steps::changes::{changed, touch_parent};
use crate::fs::steps::record;
use crate::gate::Mutation;
use crate::holding::{Found, Overlay, Place, present};
use crate::journal::Op;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo, Verdict};
use crate::tree::Stat;
use crate::version::Kind;

/// A file up to this size may be closed after its removal has been answered.
const SMALL: u64 = 64 << 10;

/// Whether a change to the holding area alone still needs a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Recorded {
    NotYet,
    /// The record of a move stands for it.
    WithMove,
}

pub fn unlink(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
) -> io::Result<()> {
    remove(request, caller, parent, name, Op::Unlink)
}

pub fn rmdir(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
) -> io::Result<()> {
    remove(request, caller, parent, name, Op::Rmdir)
}

fn remove(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
    op: Op,
) -> io::Result<()> {
    let (view, path) = (caller.view, request.wait_for_name(Access::Change, parent, name)?);
    request.follow_names_for(&path);
    let found = present(request.overlay_of(view).resolve(&path)?)?;
    check_removable(request.overlay_of(view), &path, found, op)?;
    // Removing a small held file also hides the real one behind it, which is then hashed.
    let behind = real_behind(request.overlay_of(view), &path, found)?;
    if found.stat.stored().max(behind.map_or(0, |real| real.stored())) > LARGE_FILE {
        request.claim(ClaimKind::Entries, vec![path.clone()])?;
    }
    let ruling = rule_leaving(request, &path, found)?;
    admit(request, caller, op, &ruling)?;
    stand_ins::keep_original(request, caller, Op::Unlink, &path)?;
    slow::record_hash(request, found.backing())?;
    earlier_saves::before_unlink(request, caller, &path)?;
    unopened::before_removal(request, view, &path);
    let pinned = pin_if_large(request, &path, found);
    let old_name = request.overlay_of(view).moved_from(&path);
    vacate(request, caller, ruling, found, Recorded::NotYet)?;
    request.views[view].nodes.remove(&path);
    changed(request, Some(view), &path);
    old_name.iter().for_each(|old_name| release_old_name(request, caller, old_name));
    request.slowly(found.stat.stored(), || drop(pinned));
    Ok(())
}

/// Most of what removing a file costs falls to whoever closes it last. With this descriptor, that
/// can be done outside the lock.
pub fn pin_if_large(request: &Request, path: &RelPath, found: Found) -> Option<ReadFile> {
    match found.place {
        _ if found.stat.stored() <= LARGE_FILE => None,
        Place::Held(object, _) => request.holding.files().open(object).ok(),
        _ if request.descriptors.may_stay_open(found.stat.id) => request.tree.inode(path).ok(),
        _ => None,
    }
}

/// Makes the checks that `unlink` or `rmdir` makes on any file system.
pub fn check_removable(overlay: Overlay, path: &RelPath, found: Found, op: Op) -> io::Result<()> {
    match (op, found.stat.is_dir()) {
        (Op::Rmdir, false) => Err(Errno::NOTDIR.into()),
        (Op::Rmdir, true) if !overlay.list(path)?.is_empty() => Err(Errno::NOTEMPTY.into()),
        (Op::Unlink, true) => Err(Errno::ISDIR.into()),
        _ => Ok(()),
    }
}

/// The operation that removes such a file.
pub fn removal_of(stat: &Stat) -> Op {
    if stat.is_dir() { Op::Rmdir } else { Op::Unlink }
}

/// The real file at the path of `found`, which may be beneath a held one.
fn real_behind(overlay: Overlay, path: &RelPath, found: Found) -> io::Result<Option<Stat>> {
    if found.is_real() { Ok(Some(found.stat)) } else { overlay.real(path) }
}

/// The ruling on taking `found` away from `path`. What counts is the real file, if there is one:
/// removing a source file that the view has made executable is an ordinary deletion.
pub fn rule_leaving(request: &mut Request, path: &RelPath, found: Found) -> io::Result<Ruling> {
    let (view, overlay) = (request.view(), request.overlay_of(request.view()));
    let real = real_behind(overlay, path, found)?;
    let ruling = request.rule(view, path, real.unwrap_or(found.stat).shape.without_setid())?;
    if ruling.passes()
        && let Some(entry) = overlay.entry(path).cloned()
        && slow::real_version(request, path)?.is_none_or(|now| Some(now) != entry.details.base)
    {
        // The view has never seen the real file that it would delete.
        return Ok(Ruling::like(path, &entry));
    }
    Ok(ruling)
}

/// Takes `found` away from the ruling's path. A directory is empty in the view.
pub fn vacate(
    request: &mut Request,
    caller: &Caller,
    mut ruling: Ruling,
    found: Found,
    recorded: Recorded,
) -> io::Result<()> {
    let (view, path) = (caller.view, &ruling.path().clone());
    let real = real_behind(request.overlay_of(view), path, found)?;
    if ruling.passes()
        && real.is_some_and(|real| real.is_dir())
        && !request.tree.list(path)?.is_empty()
    {
        hold_with_contents(request, caller, &mut ruling);
    }
    let mut event = request.views[view].ruled_event(caller, removal_of(&found.stat), &ruling);
    if let (true, Some(real)) = (ruling.passes(), real) {
        // Closing a small file need not keep the caller. A large one's space is free when it goes on.
        let is_small = real.shape.kind == Kind::File && (1..=SMALL).contains(&real.size);
        let may_pin = is_small && request.descriptors.may_stay_open(real.id);
        let pinned = if may_pin { request.tree.inode(path).ok() } else { None };
        replacing(request, &[&ruling], event, |_| Mutation::Remove {
            path,
            kind: real.shape.kind,
        })?;
        pinned.into_iter().for_each(|file| request.notifier.close_soon(file));
        if real.nlink == 1 || real.is_dir() {
            request.views[view].written.forget(real.id);
        }
        let updates = leave(request, caller, &ruling, RealFile::Gone)?;
        return request.holding.commit(updates);
    }
    if let (Place::Held(object, _), false) = (found.place, ruling.is(Verdict::Private)) {
        event = with_content(request, event, object)?;
    }
    if recorded == Recorded::NotYet {
        record::intent(request, &event)?;
    }
    let real = if real.is_some() { RealFile::Stays } else { RealFile::Gone };
    let left =
        leave(request, caller, &ruling, real).and_then(|updates| request.holding.commit(updates));
    if recorded == Recorded::NotYet { record::outcome(request, &event, left) } else { left }?;
    touch_parent(request, view, path);
    Ok(())
}

/// Whether the removal of `path` is held only because its file was renamed to a gated name.
pub fn waits_for_new_name(parts: &Parts, view: ViewId, path: &RelPath) -> bool {
    let entry = parts.overlay_of(view).own_entry(path);
    entry.is_some_and(|entry| entry.is_gone() && entry.rule == RuleInfo::builtin(Builtin::Renamed))
        && !parts.claims.block(path, Access::Tidy)
}

/// Lands such a removal, now that it has no held file to wait for.
pub fn release_old_name(request: &mut Request, caller: &Caller, path: &RelPath) {
    remove_old_name(request, caller, path)
        .unwrap_or_else(|error| log::warn!("{path:?} stays held: {error}"));
}

fn remove_old_name(request: &mut Request, caller: &Caller, path: &RelPath) -> io::Result<()> {
    let view = caller.view;
    if !waits_for_new_name(request, view, path) {
        return Ok(());
    }
    let base = request.overlay_of(view).own_entry(path).and_then(|entry| entry.details.base);
    // What the host has written there since is not the view's to remove.
    if slow::real_version(request, path)? != base {
        return Ok(());
    }
    let Some(real) = request.overlay_of(view).real(path)? else { return Ok(()) };
    let ruling = request.rule(view, path, real.shape.without_setid())?;
    // Hashing a large file has let go of the lock.
    if ruling.passes() && waits_for_new_name(request, view, path) {
        vacate(request, caller, ruling, Found::real(real), Recorded::NotYet)?;
        changed(request, Some(view), path);
    }
    Ok(())
}

/// A real directory goes when the gated files that are still in it go.
fn hold_with_contents(parts: &Parts, caller: &Caller, ruling: &mut Ruling) {
    let inside = parts.holding.layer(parts.side(caller.view)).beneath(ruling.path());
    match inside
        .map(|(_, entry)| entry)
        .filter(|entry| !entry.is_mask())
        .min_by_key(|entry| entry.details.private)
    {
        Some(entry) => drop(ruling.follow(Ruling::like(ruling.path(), entry).decision())),
        None => ruling.hold(Builtin::HeldParent),
    }
    ruling.set_tree(None);
}
