//! The host's private files, such as `__pycache__`, in a directory that an editor moves.
//!
//! A view that is not confined may not write such files, so they stay where they are. The move is
//! then held as one change, and the view hides them with the directory's old name.

use std::io;

use super::moving::Item;
use super::remove::{Recorded, vacate};
use super::request::Request;
use crate::fs::parts::{Caller, Parts, ViewId};
use crate::fs::steps::changes::changed;
use crate::path::RelPath;
use crate::policy::{RuleInfo, Verdict};

fn is_read_only(rule: &RuleInfo) -> bool {
    !rule.per_view && !rule.is_git_state()
}

/// Whether `item`, which is beneath the moving directory `top`, cannot go along.
pub fn stays(parts: &Parts, view: ViewId, top: &Item, item: &Item) -> bool {
    !parts.side(view).is_confined()
        && item.found.is_real()
        && item.from.is(Verdict::Private)
        && is_read_only(item.from.rule())
        && !top.from.is(Verdict::Private)
}

/// The rest has moved, and the kernel takes these for moved too.
pub fn hide(request: &mut Request, caller: &Caller, items: &[Item]) -> io::Result<()> {
    for Item { found, from, to, .. } in items {
        request.pause();
        vacate(request, caller, from.clone(), *found, Recorded::WithMove)?;
        changed(request, None, to.path());
    }
    Ok(())
}

/// The view has a directory at `dir` again, so it shows what was left there.
pub fn uncover(parts: &mut Parts, view: ViewId, dir: &RelPath) -> io::Result<()> {
    let (side, layer) = (parts.side(view), parts.holding.layer(parts.side(view)));
    let is_hidden = |path: &RelPath| {
        let entry = layer.get(path.as_bytes());
        entry.is_some_and(|entry| {
            entry.is_gone() && entry.details.private && is_read_only(&entry.rule)
        })
    };
    let hidden = Vec::from_iter(layer.children(dir).filter(is_hidden));
    parts.holding.unset(hidden.iter().map(|path| (side, path.clone())))?;
    hidden.iter().for_each(|path| changed(parts, None, path));
    Ok(())
}
