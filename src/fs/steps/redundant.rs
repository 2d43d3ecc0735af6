//! Takes out of the queue the edits that came to nothing: the real tree has what the view has.

use std::io;

use super::follow::let_go;
use crate::fs::parts::{Access, LARGE_FILE, Parts};
use crate::holding::{Backing, Entry, ObjectId};
use crate::path::RelPath;
use crate::tree::Stat;
use crate::version::{Side, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tidied {
    Dropped,
    Kept,
    /// It has the real file's size and mode, and is too large to be compared under the lock.
    Uncompared(ObjectId),
}

pub fn drop_if_redundant(parts: &mut Parts, side: Side, path: &RelPath) -> io::Result<Tidied> {
    let Some(entry) = parts.holding.layer(side).get(path.as_bytes()).cloned() else {
        return Ok(Tidied::Kept);
    };
    if parts.claims.block(path, Access::Tidy) {
        return Ok(Tidied::Kept);
    }
    // A real file that cannot be read is not known to be the same, and shows as a conflict.
    let tidied = compare(parts, side, path, &entry).unwrap_or(Tidied::Kept);
    if tidied == Tidied::Dropped {
        let_go(parts, side, std::slice::from_ref(path))?;
    }
    Ok(tidied)
}

fn compare(parts: &mut Parts, side: Side, path: &RelPath, entry: &Entry) -> io::Result<Tidied> {
    let is_redundant = match (entry.object, parts.tree.stat(path)?) {
        (None, None) => !parts.holding.others_hold_within(side, path),
        (None, Some(real)) => {
            entry.is_mask() || has_been_refilled(parts, side, path, entry, &real)?
        }
        (Some(_), None) => false,
        (Some(id), Some(real)) => {
            let held = parts.holding.stat(id)?;
            // Its other names, a writer or an earlier save would be parted from it.
            let is_in_use = held.nlink > 1
                || parts.hashing.is_owed(Backing::Held(id))
                || side == Side::PERSON && parts.overwritten.has(path);
            if held.is_dir() {
                let has_same_mode = entry.details.base.is_none() || real.shape == held.shape;
                real.is_dir() && !entry.details.opaque && has_same_mode
            } else if is_in_use || (real.shape, real.size) != (held.shape, held.size) {
                false
            } else if real.stored() > LARGE_FILE {
                return Ok(Tidied::Uncompared(id));
            } else {
                parts.tree.version(path)? == Some(parts.holding.version(id)?)
            }
        }
    };
    Ok(if is_redundant { Tidied::Dropped } else { Tidied::Kept })
}

/// Whether the host has put something new in a directory that the view had emptied and removed.
fn has_been_refilled(
    parts: &Parts,
    side: Side,
    dir: &RelPath,
    entry: &Entry,
    real: &Stat,
) -> io::Result<bool> {
    if !real.is_dir() || !entry.details.base.is_some_and(Version::is_dir) || entry.details.opaque {
        return Ok(false);
    }
    let is_new = |name| dir.join(name).is_ok_and(|path| parts.overlay(side).entry(&path).is_none());
    Ok(parts.tree.list(dir)?.into_iter().any(|child| is_new(child.name)))
}
