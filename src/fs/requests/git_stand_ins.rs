//! What git, and no other program, gets in the IDE view: an index with [marks](crate::git::Marks),
//! an `info/exclude` with more patterns, and placeholders for new files that are not approved.
//!
//! Each is a stand-in with no name, and the kernel asks for these names at every use. So an editor or
//! a copy gets the true file, and nothing can be written through a stand-in.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::lookup::{hand_over, lookup};
use super::request::Request;
use super::stand_ins;
use crate::fs::parts::{Access, Attr, Backed, Caller, NodeId, Parts, ViewId};
use crate::fs::steps::git_marks;
use crate::holding::{Backing, present};
use crate::journal::Op;
use crate::path::RelPath;
use crate::tree::{FileId, Stat};
use crate::version::{Kind, Shape};

/// The largest `info/exclude` that git reads.
const EXCLUDE_LIMIT: u64 = 100 << 20;

struct StandIn {
    text: Arc<[u8]>,
    stat: Stat,
}

/// Whether this name needs [`lookup_by`].
pub fn depends_on_caller(request: &Request, parent: NodeId, name: &[u8]) -> bool {
    let view = &request.views[request.view()];
    let is_placeholder = || {
        request.forks.has_placeholders()
            && view.child(parent, name).is_ok_and(|path| request.forks.placeholder(&path).is_some())
    };
    !view.side().is_confined() && (matches!(name, b"index" | b"exclude") || is_placeholder())
}

/// A lookup in which git gets its stand-in.
pub fn lookup_by(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
) -> io::Result<Attr> {
    let path = request.wait_for_name(Access::Look, parent, name)?;
    let stand_in = if caller.is_git() { stand_in(request, caller.view, &path)? } else { None };
    let Some(StandIn { text, stat }) = stand_in else { return lookup(request, parent, name) };
    let nodes = &mut request.views[caller.view].nodes;
    let id = nodes.add(Backing::Real(FileId::default()), stat);
    let node = nodes.get_mut(id)?;
    (node.stand_in, node.fleeting) = (Some(text), true);
    hand_over(request, caller.view, id, stat)
}

fn stand_in(parts: &mut Parts, view: ViewId, path: &RelPath) -> io::Result<Option<StandIn>> {
    let shown = parts.overlay_of(view).shown(path)?;
    if let Some(stat) = parts.forks.placeholder(path) {
        // Git may have replaced the file since it read the index.
        let is_same = shown.is_some_and(|shown| shown.stat.id == stat.id);
        return Ok(is_same.then(|| StandIn { text: vec![b'\n'; stat.size as usize].into(), stat }));
    }
    match (path.parent(), path.name()) {
        (dir, b"index") => {
            let index = git_marks::marks(parts, view, &dir)?.index.clone().zip(shown);
            Ok(index.map(|((text, mtime), shown)| StandIn {
                text,
                stat: Stat { id: FileId::default(), mtime, ..shown.stat },
            }))
        }
        (info, b"exclude") if info.name() == b"info" => exclude(parts, view, path),
        _ => Ok(None),
    }
}

/// All work trees of a repository share this file, so it has the patterns of each.
fn exclude(parts: &mut Parts, view: ViewId, path: &RelPath) -> io::Result<Option<StandIn>> {
    let (info, mut patterns) = (path.parent(), Vec::new());
    for work_tree in git_marks::work_trees(parts, &info.parent()) {
        patterns.extend(&git_marks::marks(parts, view, &work_tree.dir)?.patterns);
    }
    if patterns.is_empty() {
        return Ok(None);
    }
    let overlay = parts.overlay_of(view);
    let approved = match overlay.shown(path)?.filter(|shown| shown.is_real()) {
        None => Some(Vec::new()),
        Some(real) if real.stat.shape.kind == Kind::File => parts.tree.read(path, EXCLUDE_LIMIT)?,
        Some(_) => None,
    };
    // The person's own patterns must not be lost, as they would be behind a symlink.
    let Some(approved) = approved else { return Ok(None) };
    let around = present(overlay.shown(&info)?)?.stat;
    let stat = Stat { id: FileId::default(), shape: Shape::FILE, nlink: 1, ..around };
    Ok(Some(StandIn { text: [&approved[..], b"\n", &patterns].concat().into(), stat }))
}

/// The node's path, if it is a stale file that a git which is changing the index may not read.
pub fn refused_path(parts: &Parts, view: ViewId, id: NodeId) -> Option<&RelPath> {
    let view = &parts.views[view];
    if view.side().is_confined() {
        return None;
    }
    let node = view.nodes.get(id).ok()?;
    let path = match node.stand_in {
        Some(_) => parts.forks.path_of_placeholder(node.last.id),
        None => node.paths.first(),
    };
    path.filter(|path| parts.forks.refuses(path))
}

/// The text to open in place of the node's file, if it is one of git's stand-ins.
pub fn open(parts: &mut Parts, caller: &Caller, id: NodeId) -> io::Result<Option<Backed>> {
    if let Some(path) = refused_path(parts, caller.view, id).cloned()
        && caller.is_git()
        && parts.forks.has_locked_index(caller.process.pid)
    {
        let why = "git would stage a stale file";
        stand_ins::note_withheld(parts, caller, Op::Read, &path, None, why)?;
        return Err(Errno::ACCESS.into());
    }
    let node = parts.views[caller.view].nodes.get(id)?;
    match node.stand_in.clone() {
        Some(text) if node.backing == Backing::Real(FileId::default()) => {
            stand_ins::in_memory(parts, &text).map(Some)
        }
        _ => Ok(None),
    }
}
