//! In a view that does not hear of opens, any file may still be open. So holdfs opens a file that
//! is about to lose its name, and keeps it until the kernel forgets the node.

use std::io;

use rustix::io::Errno;

use super::follow::secret_name;
use crate::fs::parts::{Backed, Handle, NodeId, Parts, ViewId};
use crate::holding::{Backing, present};
use crate::path::RelPath;
use crate::version::Kind;

/// The file at `path` is about to be removed or replaced.
pub fn before_removal(parts: &mut Parts, path: &RelPath) {
    for view in parts.views.ids() {
        if let Some(id) = parts.views[view].nodes.at(path.as_bytes()) {
            keep_until_forgotten(parts, view, id);
        }
    }
}

/// A secret is never kept, since it is known only by its name. Whoever has it open gets `ESTALE`
/// once it has lost that, as they do if the file cannot be opened now.
pub fn keep_until_forgotten(parts: &mut Parts, view: ViewId, id: NodeId) {
    let this = &parts.views[view];
    let is_plain_file = |id| {
        let node = this.nodes.get(id);
        node.is_ok_and(|node| node.last.shape.kind == Kind::File && node.stand_in.is_none())
    };
    if this.hears_opens() || this.kept_open.has(id) || !is_plain_file(id) {
        return;
    }
    if secret_name(parts, view, id).is_none()
        && let Ok(handle) = open(parts, view, id)
    {
        parts.views[view].kept_open.add(id, handle);
    }
}

fn open(parts: &mut Parts, view: ViewId, id: NodeId) -> io::Result<u64> {
    if !parts.descriptors.has(1) {
        parts.descriptors.count_again();
    }
    parts.descriptors.take(1)?;
    let node = parts.views[view].nodes.get(id)?;
    let source = match node.backing {
        Backing::Held(object) => Backed::by(parts.holding.file(object)?)?,
        Backing::Real(expected) => {
            let source = Backed::by(parts.tree.open(present(node.paths.first())?)?)?;
            (source.stat.id == expected).then_some(source).ok_or(Errno::STALE)?
        }
        Backing::Dir => return Err(Errno::ISDIR.into()),
    };
    Ok(parts.views[view].open(source, Handle::reader(id, None))?.handle)
}

/// Frees descriptors. A file that still has a name can be opened again.
pub fn close_named_files(parts: &mut Parts) {
    for view in parts.views.iter_mut() {
        for id in view.kept_open.nodes() {
            if view.nodes.get(id).is_ok_and(|node| !node.paths.is_empty())
                && let Some(handle) = view.kept_open.take(id)
            {
                view.close(handle);
            }
        }
    }
}
