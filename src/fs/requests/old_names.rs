//! What becomes of the old name when a person renames a file to a gated one.
//!
//! An agent's passing source goes at once. In a view that is not confined it waits in one change with
//! the new name, so that a rejection brings it back.

use std::io;

use super::left_behind;
use super::moving::Item;
use super::remove::{release_old_name, waits_for_new_name};
use super::request::Request;
use crate::fs::parts::{Caller, Parts, ViewId};
use crate::fs::steps::redundant::drop_if_redundant;
use crate::holding::{Group, Update};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, Verdict};
use crate::version::Kind;

/// Notes where the item comes from, unless the view has made it or the move is only a save.
pub fn note_origin(parts: &Parts, view: ViewId, item: &mut Item) -> io::Result<()> {
    let (overlay, from, to) = (parts.overlay_of(view), item.from.path(), item.to.path());
    if overlay.side.is_confined() || item.found.stat.is_dir() || item.to.is_git_state() {
        return Ok(());
    }
    let is_from_project = match overlay.real(from)? {
        Some(real) if parts.views[view].written.has_made(real.id) => {
            let replaces = overlay.resolve(to)?.is_some() || overlay.real(to)?.is_some();
            !replaces && !Policy::is_temporary(from)
        }
        Some(_) => true,
        None => item.found.own_object(overlay.side).is_none(),
    };
    item.origin = overlay
        .moved_from(from)
        .or_else(|| is_from_project.then(|| from.clone()))
        .or_else(|| overlay.moved_from(to));
    Ok(())
}

/// Holds the removal of a single passing file's name, if its new name is held.
pub fn hold_with_new_name(items: &mut [Item]) {
    if let [Item { found, from, to, origin }] = items
        && found.stat.shape.kind == Kind::File
        && from.passes()
        && to.is(Verdict::Hold)
        && origin.as_ref() == Some(from.path())
    {
        from.hold(Builtin::Renamed);
    }
}

/// The items have moved. A failure here leaves more in the queue than need be, and loses nothing.
pub fn settle(request: &mut Request, caller: &Caller, items: &[Item]) {
    let side = request.side(caller.view);
    if side.is_confined() {
        return;
    }
    for item @ Item { to, origin, .. } in items.iter().rev() {
        request.pause();
        if items[0].found.stat.is_dir() && to.is(Verdict::Hold) {
            drop_if_back(request, caller.view, item)
                .unwrap_or_else(|error| log::warn!("{:?} stays held: {error}", to.path()));
        }
        let Some(origin) = origin else { continue };
        let arrived = request.overlay(side).own_entry(to.path());
        match arrived.and_then(|entry| entry.details.group) {
            Some(group) => keep_in_group(request, caller.view, origin, group)
                .unwrap_or_else(|error| log::warn!("{origin:?} is a change of its own: {error}")),
            None => release_old_name(request, caller, origin),
        }
    }
}

/// A directory that is back in its place must not go on holding what is written in it.
fn drop_if_back(parts: &mut Parts, view: ViewId, Item { found, to, .. }: &Item) -> io::Result<()> {
    if found.stat.is_dir() {
        left_behind::uncover(parts, view, to.path())?;
    }
    drop_if_redundant(parts, parts.side(view), to.path()).map(drop)
}

/// The file may have moved on into another change, such as a moved directory.
fn keep_in_group(
    parts: &mut Parts,
    view: ViewId,
    old_name: &RelPath,
    group: Group,
) -> io::Result<()> {
    let (side, group) = (parts.side(view), Some(Group { binding: false, ..group }));
    match parts.overlay(side).own_entry(old_name).cloned() {
        Some(mut entry)
            if entry.details.group != group && waits_for_new_name(parts, view, old_name) =>
        {
            entry.details.group = group;
            parts.holding.commit(vec![Update::Set(side, old_name.clone(), entry)])
        }
        _ => Ok(()),
    }
}
