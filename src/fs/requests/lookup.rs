//! The operations that only look: names, attributes, link targets and listings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use super::request::Request;
use super::{stand_ins, unapproved};
use crate::fs::parts::{Access, Attr, Gone, Listed, NodeId, Parts, ROOT, ViewId};
use crate::fs::steps::git_marks;
use crate::holding::{Backing, Found, Holding, Overlay, name_hash, present};
use crate::path::RelPath;
use crate::policy::RuleClass;
use crate::policy::dependency_dirs::is_installed;
use crate::tree::{FileId, Stat};
use crate::version::{Kind, Shape};

pub fn lookup(request: &mut Request, parent: NodeId, name: &[u8]) -> io::Result<Attr> {
    let (view, path) = (request.view(), request.wait_for_name(Access::Look, parent, name)?);
    let found = present(request.overlay_of(view).shown(&path)?)?;
    enter(request, view, &path, found)
}

/// A lookup has just found nothing. Returns how long the kernel may go on believing that.
pub fn note_absent(request: &mut Request, dir: NodeId, name: &[u8]) -> Option<Duration> {
    let view = request.view();
    if !may_stay_absent(request, view, dir, name) {
        return None;
    }
    let view = &mut request.views[view];
    let is_heard = view.nodes.get(dir).is_ok_and(|dir| dir.watched && dir.lasting);
    // The echo of a removal needs the kernel to ask for the name.
    (is_heard && view.echoes.are_done() && view.notices.note_absent(dir, name))
        .then_some(Attr::LONG)
}

/// A name that the kernel takes for missing shows some milliseconds after the host has made it, and
/// any other at once. That is worth it for the dot-files that git and search tools look for in each
/// directory, and in installed packages, where a module's loader tries many names. In a private tree
/// or a draft's own copy it costs nothing, since the host makes no names there.
fn may_stay_absent(parts: &Parts, view: ViewId, dir: NodeId, name: &[u8]) -> bool {
    name.starts_with(b".")
        || parts.views[view].child(dir, name).is_ok_and(|path| {
            is_installed(&path.parent())
                || parts.tree.is_fixed(&path)
                || parts.overlay_of(view).is_in_own_tree(&path)
        })
}

/// Hands the kernel the node for what is at `path`.
pub fn enter(parts: &mut Parts, view: ViewId, path: &RelPath, found: Found) -> io::Result<Attr> {
    let (backing, stat) = (found.backing(), found.stat);
    let withheld = !parts.overlay_of(view).reads_freely(backing);
    let fleeting = !stat.is_dir() && stand_ins::is_possible(parts, view, path);
    let stand_in = if fleeting { stand_ins::text(parts, view, path, found) } else { None };
    let fleeting = fleeting || !stat.is_dir() && git_marks::may_get_marks(parts, view, path);
    // An open names no path, so names may share a node only if a write means the same for all.
    let is_shared = match backing {
        Backing::Dir => false,
        _ if stand_in.is_some() => false,
        Backing::Held(_) => true,
        Backing::Real(_) => {
            stat.nlink > 1 && parts.rule(view, path, stat.shape.without_setid())?.passes()
        }
    };
    let nodes = &mut parts.views[view].nodes;
    let fits = |id: &NodeId| {
        nodes.get(*id).is_ok_and(|node| {
            (node.backing, node.last.shape.kind, node.withheld)
                == (backing, stat.shape.kind, withheld)
                && node.stand_in == stand_in
        })
    };
    let known = nodes.at(path.as_bytes()).filter(fits);
    let known = known.or_else(|| nodes.sharing(backing).filter(|id| is_shared && fits(id)));
    let id = known.unwrap_or_else(|| nodes.add(backing, stat));
    nodes.bind(id, path);
    if is_shared {
        nodes.share(id);
    }
    let is_heard = nodes.node_at(path.split().0).is_some_and(|dir| dir.watched && dir.lasting);
    let node = nodes.get_mut(id)?;
    (node.withheld, node.lasting) = (withheld, is_heard);
    (node.stand_in, node.fleeting) = (stand_in, fleeting);
    if stat.is_dir() && !node.watched {
        parts.refresh(view).watch(id);
    }
    hand_over(parts, view, id, stat)
}

/// The reply that makes the kernel count one more lookup.
pub fn hand_over(parts: &mut Parts, view: ViewId, id: NodeId, stat: Stat) -> io::Result<Attr> {
    let (view, overlay) = parts.view_mut(view);
    view.nodes.remember(id)?;
    Attr::of(view, overlay, id, stat)
}

pub fn getattr(request: &mut Request, id: NodeId) -> io::Result<Attr> {
    request.wait_for_node(Access::Look, id)?;
    let view = request.view();
    let (_, stat) = request.locate(view, id)?;
    let (view, overlay) = request.view_mut(view);
    Attr::of(view, overlay, id, stat)
}

pub fn readlink(request: &mut Request, id: NodeId) -> io::Result<Vec<u8>> {
    request.wait_for_node(Access::Look, id)?;
    let view = request.view();
    let (path, _) = request.locate(view, id)?;
    match request.views[view].nodes.get(id)?.backing {
        Backing::Held(object) if request.side(view).is_confined() => {
            present(request.holding.files().read(object, u64::MAX)?)
        }
        Backing::Held(_) => Err(unapproved::refuse(request, view, id)),
        _ => request.tree.read_link(&path.ok_or(Errno::STALE)?),
    }
}

/// The directory's entries in the order of their cookies. The caller skips those up to `after`.
///
/// A cookie depends on the name alone. So it stays valid while entries come and go, and an open
/// directory needs no handle.
pub fn readdir(request: &mut Request, id: NodeId, after: u64) -> io::Result<Arc<[Listed]>> {
    request.wait_for_node(Access::Look, id)?;
    let view = request.view();
    let (view, overlay) = request.view_mut(view);
    let node = view.nodes.get_mut(id)?;
    node.listed = true;
    if let (Some(listing), 1..) = (node.listing.take(), after) {
        // The kernel asks once more after the last entry, and that is when the memory goes.
        let is_finished = listing.last().is_none_or(|last| last.cookie <= after);
        node.listing = (!is_finished).then(|| listing.clone());
        return Ok(listing);
    }
    let path = view.dir_path(id)?;
    let dot = |cookie, name: &str, path: &[u8]| {
        let ino = view.nodes.node_at(path).map_or(1, |node| node.last.id.ino);
        Listed { cookie, name: name.into(), kind: Kind::Dir, ino }
    };
    let mut listing = vec![dot(1, ".", path.as_bytes()), dot(2, "..", path.split().0)];
    for entry in overlay.list(&path)? {
        if path.is_root() && is_trash(overlay, &entry.name) {
            continue;
        }
        let borrowed = || view.nodes.node_at(path.join(&entry.name).ok()?.as_bytes())?.borrowed_ino;
        let ino =
            if entry.ino >= Holding::ino(0) { borrowed().unwrap_or(entry.ino) } else { entry.ino };
        listing.push(Listed {
            cookie: name_hash(&entry.name).max(3),
            name: entry.name,
            kind: entry.kind,
            ino,
        });
    }
    listing.sort_unstable_by_key(|listed| listed.cookie);
    let listing: Arc<[Listed]> = listing.into();
    view.nodes.get_mut(id)?.listing = Some(listing.clone());
    Ok(listing)
}

/// The trash is found by its name. If it were listed, git and search tools would walk into it.
fn is_trash(overlay: Overlay, name: &[u8]) -> bool {
    let entry = overlay.holding.layer(overlay.side).get(name);
    entry.is_some_and(|entry| entry.rule.class() == RuleClass::WriteOnly)
}

/// Answers the lookup that comes before an echoed removal. The kernel marks what it removes as dead,
/// so this is always a node with no name: the old one, which may be watched, or a new one.
pub fn lookup_gone(request: &mut Request, gone: Gone) -> io::Result<Attr> {
    let view = request.view();
    let nodes = &mut request.views[view].nodes;
    let is_nameless = |(id, backing): &(NodeId, Backing)| {
        nodes.get(*id).is_ok_and(|old| {
            old.paths.is_empty() && (old.backing, old.last.shape.kind) == (*backing, gone.kind)
        })
    };
    let node = match gone.node.filter(is_nameless) {
        Some((id, _)) => id,
        None => {
            let (id, shape) = (FileId::default(), Shape { kind: gone.kind, mode: 0 });
            let stat = Stat { id, shape, size: 0, ..nodes.get(ROOT)?.last };
            nodes.add(Found::real(stat).backing(), stat)
        }
    };
    nodes.remember(node)?;
    Ok(Attr { node, stat: Stat { nlink: 1, ..nodes.get(node)?.last }, ttl: Duration::ZERO })
}

/// Whether an echo may call a name free. The kernel then drops its entry, which for a directory
/// would detach the mounts in it and cut off whoever works there.
pub fn may_seem_free(request: &Request, parent: NodeId, name: &[u8]) -> bool {
    let view = &request.views[request.view()];
    view.child(parent, name).is_ok_and(|path| !view.nodes.has_directory(&path))
}
