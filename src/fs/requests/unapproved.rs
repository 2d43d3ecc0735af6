//! Reading a held file in a view that is not confined.
//!
//! Its handles go round the kernel's pages, so each read comes here and is judged as things are then.

use std::fs::File;
use std::io;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

use crate::fs::parts::{Handle, NodeId, Parts, ViewId};
use crate::holding::{Backing, Reading};
use crate::policy::Verdict;
use crate::version::Shape;

/// The handle for a reader of a node that the view does not read freely.
pub fn reader_handle(parts: &mut Parts, view: ViewId, id: NodeId) -> io::Result<Handle> {
    let node = parts.views[view].nodes.get(id)?;
    // Such a writer came before the file was gated, and a mapping could find its bytes in the pages.
    let has_page_writers = node.has_page_writers();
    let backing = node.backing;
    let approved = match parts.overlay_of(view).reading(backing) {
        Reading::ContentWhilePassing if still_passes(parts, view, backing)? => None,
        Reading::Empty { .. } if !has_page_writers && !has_real_file(parts, view, id) => {
            Some(File::from(memfd_create("holdfs-empty", MemfdFlags::CLOEXEC)?).into())
        }
        _ => return Err(refuse(parts, view, id)),
    };
    Ok(Handle { direct: true, approved: Some(approved), ..Handle::reader(id, None) })
}

/// Whether a handle on the node may read the node's own file now.
pub fn may_read(parts: &mut Parts, view: ViewId, id: NodeId) -> io::Result<bool> {
    let node = parts.views[view].nodes.get(id)?;
    let (backing, was_withheld) = (node.backing, node.withheld);
    let Backing::Held(object) = backing else { return Ok(true) };
    match parts.overlay_of(view).reading(backing) {
        // Rejected content has no name left to be judged by.
        Reading::Content => Ok(!was_withheld || !parts.holding.object(object)?.names.is_empty()),
        Reading::ContentWhilePassing => still_passes(parts, view, backing),
        Reading::Empty { .. } | Reading::Refused => Ok(false),
    }
}

/// Whether a file in a moved directory would pass under each of its names, but for the move.
fn still_passes(parts: &mut Parts, view: ViewId, backing: Backing) -> io::Result<bool> {
    let Backing::Held(object) = backing else { return Ok(false) };
    parts.follow_names();
    let (object, policy) = (parts.holding.object(object)?, parts.views[view].policy());
    let around = parts.judge.surroundings(&parts.holding);
    for (_, path) in &object.names {
        let passes = |shape: Shape| policy.judge(path, shape, &around).verdict() == Verdict::Pass;
        let replaced = parts.tree.stat(path)?.map(|real| real.shape.without_setid());
        if !passes(object.shape) || !replaced.is_none_or(passes) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The error for reading held content. If there is an approved file, it has the kernel look again
/// and find that one.
pub fn refuse(parts: &Parts, view: ViewId, id: NodeId) -> io::Error {
    if has_real_file(parts, view, id) { Errno::STALE.into() } else { Errno::ACCESS.into() }
}

/// Whether a lookup of the node's name would now give a real file.
fn has_real_file(parts: &Parts, view: ViewId, id: NodeId) -> bool {
    let known = parts.views[view].nodes.get(id).ok().and_then(|node| node.paths.first().cloned());
    known.or_else(|| parts.locate(view, id).ok()?.0).is_some_and(|path| {
        parts.overlay_of(view).shown(&path).is_ok_and(|found| found.is_some_and(|at| at.is_real()))
    })
}
