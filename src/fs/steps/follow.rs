//! Has open files follow a file across the gate. Crossing always copies, so no inode is ever on both
//! sides, and a node's backing changes while its id stays.

use std::io;

use super::changes::changed;
use crate::content::ReadFile;
use crate::fs::parts::{NodeId, Notice, Parts, Times, ViewId};
use crate::holding::{Backing, Found, Holding, ObjectId, Place, present};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Stat;
use crate::version::Side;

/// Points a node, and whoever has it open, at another file with the same content. `file` is that
/// file, if the caller has it open.
pub fn follow(
    parts: &mut Parts,
    view: ViewId,
    id: NodeId,
    to: Found,
    file: Option<ReadFile>,
) -> io::Result<()> {
    let is_withheld = !parts.overlay_of(view).reads_freely(to.backing());
    let node = parts.views[view].nodes.get(id)?;
    // Whoever has a stand-in open keeps it, and the name gets a new node.
    if node.stand_in.is_some() && node.open.is_some() {
        for path in node.paths.clone() {
            parts.views[view].nodes.unbind(&path);
        }
        return Ok(());
    }
    let file = match (file, to.place) {
        _ if node.open.is_none() => None,
        (Some(file), _) => Some(file),
        (None, Place::Held(object, _)) => Some(parts.holding.file(object)?.into()),
        (None, _) => Some(parts.tree.open(present(node.paths.first())?)?),
    };
    let nodes = &mut parts.views[view].nodes;
    nodes.unshare(id);
    nodes.take_kept(id);
    let node = nodes.get_mut(id)?;
    let left = std::mem::replace(&mut node.backing, to.backing());
    // A writer can still put bytes in the kernel's pages before the gate sees them.
    node.withheld = is_withheld || node.withheld && node.has_writers();
    (node.last, node.own, node.stand_in) = (to.stat, false, None);
    (node.cached, node.borrowed_ino, node.times) = (None, None, None);
    if let Some((open, file)) = node.open.as_mut().zip(file) {
        open.replace_file(file);
    }
    if let Backing::Held(_) = to.backing() {
        nodes.share(id);
    }
    withhold_if_secret(parts, view, id);
    parts.judge.style_sheets.take_emptied(left);
    left.object().into_iter().for_each(|object| parts.holding.collect(object));
    Ok(())
}

/// `origin` has copied the file that `was` at `path` into the holding area. Each view's node for it
/// follows to `to`, if that is what the view shows there now. The other views' kernels hear of it.
pub fn follow_copy(
    parts: &mut Parts,
    origin: ViewId,
    path: &RelPath,
    was: Stat,
    to: Found,
) -> io::Result<()> {
    for view in parts.views.ids() {
        let (overlay, nodes) = (parts.overlay_of(view), &parts.views[view].nodes);
        let Some(id) = nodes.at(path.as_bytes()) else { continue };
        let node = nodes.get(id)?;
        // Those who write through the kernel's pages cannot stay on the approved file's inode.
        let writes_pages = view == origin && node.has_page_writers();
        let shows = overlay.shown(path)?.is_some_and(|now| now.backing() == to.backing());
        if node.last.id != was.id || !(shows || writes_pages) {
            continue;
        }
        let ino = node.borrowed_ino.unwrap_or(was.id.ino);
        let keeps_number = was.nlink == 1 || was.is_dir() || node.paths.len() > 1;
        follow(parts, view, id, to, None)?;
        parts.views[view].nodes.get_mut(id)?.borrowed_ino = keeps_number.then_some(ino);
        if view != origin || !parts.side(view).is_confined() {
            parts.views[view].notices.add(Notice::Inode(id));
        }
    }
    changed(parts, Some(origin), path);
    Ok(())
}

/// Drops entries whose paths the real tree now has as the view had them. Open files follow.
pub fn let_go(parts: &mut Parts, side: Side, paths: &[RelPath]) -> io::Result<()> {
    let_go_quietly(parts, side, paths)?;
    paths.iter().for_each(|path| changed(parts, None, path));
    Ok(())
}

/// As [`let_go`], for a caller that tells the views once all its paths have gone. News of a
/// directory would part the files in it from their nodes before those had followed.
pub fn let_go_quietly(parts: &mut Parts, side: Side, paths: &[RelPath]) -> io::Result<()> {
    let object = |path: &RelPath| {
        let id = parts.holding.layer(side).get(path.as_bytes())?.object?;
        Some((id, parts.holding.stat(id).ok()))
    };
    let objects: Vec<_> = paths.iter().map(object).collect();
    parts.holding.unset(paths.iter().map(|path| (side, path.clone())))?;
    for (path, object) in paths.iter().zip(objects) {
        let Some((object, was)) = object else { continue };
        let Some(stat) = parts.tree.stat(path)? else { continue };
        for view in parts.views.ids() {
            follow_landing(parts, view, (object, was), path, stat)?;
        }
    }
    Ok(())
}

/// The object, whose attributes were `was`, is now the real file at `path`.
fn follow_landing(
    parts: &mut Parts,
    view: ViewId,
    (object, was): (ObjectId, Option<Stat>),
    path: &RelPath,
    real: Stat,
) -> io::Result<()> {
    let (held, nodes) = (Backing::Held(object), &parts.views[view].nodes);
    // An editor writes to the held file through the approved file's node.
    let writes_to_it =
        |id: &NodeId| nodes.get(*id).is_ok_and(|node| node.written_file() == Some(held));
    for id in
        [nodes.sharing(held), nodes.at(path.as_bytes()).filter(writes_to_it)].into_iter().flatten()
    {
        if !parts.overlay_of(view).resolve(path)?.is_some_and(|now| now.is_real()) {
            break;
        }
        let is_gated =
            parts.side(view).is_confined() && parts.rule(view, path, real.shape)?.is(Verdict::Hold);
        let node = parts.views[view].nodes.get(id)?;
        let ino = node.borrowed_ino;
        // If the approved mode shuts holdfs out, whoever has the file open keeps the copy.
        let Ok(file) = node.open.as_ref().map(|_| parts.tree.open(path)).transpose() else {
            continue;
        };
        follow(parts, view, id, Found::real(real), file)?;
        // Git has noted the old number and times, and stops a rebase if they change under it.
        if is_gated && let Some(Stat { id: file, atime, mtime, ctime, .. }) = was {
            let node = parts.views[view].nodes.get_mut(id)?;
            // The number of a real file that has been replaced is free for the next one.
            node.borrowed_ino = ino.or(Some(file.ino)).filter(|ino| *ino >= Holding::ino(0));
            node.times = Some(Box::new(Times { atime, mtime, ctime }));
        }
    }
    Ok(())
}

/// Where a node's backing is, and who wrote it.
pub fn place_behind(parts: &Parts, backing: Backing) -> io::Result<Place> {
    let Backing::Held(object) = backing else { return Ok(Place::Real) };
    let names = &parts.holding.object(object)?.names;
    Ok(Place::Held(object, names.first().map_or(Side::SHARED, |(writer, _)| *writer)))
}

/// The name under which the node is a secret to its view, if it is one.
pub fn secret_name(parts: &Parts, view: ViewId, id: NodeId) -> Option<RelPath> {
    let this = &parts.views[view];
    let node = this.nodes.get(id).ok()?;
    if !this.side().is_confined() || node.stand_in.is_some() {
        return None;
    }
    let found =
        Found { stat: node.last, place: place_behind(parts, node.backing).unwrap_or(Place::Real) };
    let is_secret =
        |path: &&RelPath| parts.judge.secret(this.policy(), &parts.holding, path, found).is_some();
    node.paths.iter().find(is_secret).cloned()
}

/// If an open file has become a secret, its descriptors need a grant from now on. Otherwise they
/// would show whatever the user writes to it later.
fn withhold_if_secret(parts: &mut Parts, view: ViewId, id: NodeId) {
    let this = &parts.views[view];
    if this.hears_opens() && !this.nodes.get(id).is_ok_and(|node| node.open.is_some()) {
        return;
    }
    let Some(path) = secret_name(parts, view, id) else { return };
    let this = &mut parts.views[view];
    this.secrets.note_opened(&path, id);
    this.handles.make_secret(id, &path);
    // The kernel must not answer from its pages.
    this.notices.add(Notice::Inode(id));
}

/// As [`withhold_if_secret`], for every file that is open or may be.
pub fn withhold_open_secrets(parts: &mut Parts) {
    for view in parts.views.ids() {
        for id in parts.views[view].nodes.ids() {
            withhold_if_secret(parts, view, id);
        }
    }
}
