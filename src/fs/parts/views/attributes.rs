//! Where a node is now, and the attributes that a view shows for it.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use rustix::io::Errno;

use super::nodes::{Node, NodeId};
use super::notices::Notice;
use super::reloads::Reloads;
use super::view::View;
use crate::holding::{Backing, Overlay, Reading};
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};
use crate::version::{Kind, Side};

/// For what the watcher cannot keep true: a host edit still shows within 100 ms.
const SHORT: Duration = Duration::from_millis(50);

/// A node's name, if it still has one, and its backing's attributes.
pub type Located = (Option<RelPath>, Stat);

#[derive(Debug, Clone, Copy)]
pub struct Attr {
    pub node: NodeId,
    pub stat: Stat,
    /// How long the kernel may keep the name and the attributes.
    pub ttl: Duration,
}

/// `ESTALE` makes the kernel look the name up again.
pub fn locate(view: &View, overlay: Overlay, id: NodeId) -> io::Result<Located> {
    let (node, holding) = (view.nodes.get(id)?, overlay.holding);
    let removed = (None, Stat { nlink: 0, ..node.last });
    let lost =
        || if node.paths.is_empty() { Ok(removed.clone()) } else { Err(Errno::STALE.into()) };
    if let Backing::Held(id) = node.backing {
        let Ok(object) = holding.object(id) else { return lost() };
        // Of several names, the journal should have one that is held.
        let is_private = |(writer, path): &&(Side, RelPath)| {
            holding.layer(*writer).get(path.as_bytes()).is_some_and(|entry| entry.details.private)
        };
        let path = object.names.iter().min_by_key(is_private).map(|(_, path)| path.clone());
        return Ok((path, holding.stat(id)?));
    }
    for path in &node.paths {
        if let Some(found) = overlay.shown(path)?.filter(|found| found.backing() == node.backing) {
            return Ok((Some(path.clone()), found.stat));
        }
    }
    let Some(open) = &node.open else { return lost() };
    if node.stand_in.is_some() {
        return Ok(removed);
    }
    // The host may have moved the open file.
    let stat = Stat::of(open.file())?;
    let moved =
        if stat.nlink > 0 && !open.removed { overlay.tree.locate(open.file()) } else { None };
    Ok((moved.filter(|path| overlay.entry(path).is_none()), stat))
}

impl Attr {
    /// How long the kernel may keep what the watcher keeps true.
    pub const LONG: Duration = Duration::from_secs(3600);

    /// What the view shows of a node whose backing has the attributes `stat`.
    pub(in crate::fs) fn of(
        view: &mut View,
        overlay: Overlay,
        id: NodeId,
        mut stat: Stat,
    ) -> io::Result<Self> {
        let hears_opens = view.hears_opens();
        let node = view.nodes.get_mut(id)?;
        // Where the watcher hears nothing, only this can tell the kernel that its pages are outdated.
        let is_outdated = |cached: &mut Stamp| *cached != stat.stamp();
        if !hears_opens
            && node.backing.is_real()
            && !node.paths.is_empty()
            && node.cached.take_if(is_outdated).is_some()
        {
            view.notices.add(Notice::Inode(id));
        }
        note_change(node, &stat);
        stat = as_shown(&view.reloads, Some(node), stat);
        // A write through a name outside the project raises no event here.
        let is_linked = node.backing.is_real() && stat.nlink > 1;
        let is_heard = node.lasting && !is_linked && (node.watched || !stat.is_dir());
        let mut ttl = if is_heard { Self::LONG } else { SHORT };
        if let Some(text) = &node.stand_in {
            stat.size = text.len() as u64;
            stat.blocks = stat.size.div_ceil(512);
        }
        if let Reading::Empty { since } = overlay.reading(node.backing)
            && !node.has_page_writers()
        {
            // No save or merge may change these, or an editor would load nothing over its text.
            let time = UNIX_EPOCH + Duration::from_millis(since);
            stat = Stat { size: 0, blocks: 0, atime: time, mtime: time, ctime: time, ..stat };
        }
        if node.withheld && stat.shape.kind == Kind::File {
            // Git and shells would try to run it, and fail.
            stat.shape.mode &= !0o111;
        }
        let path = node.paths.first();
        // An editor's write to this inode goes elsewhere, and the kernel must not believe its size.
        let is_written_elsewhere = !overlay.side.is_confined()
            && !stat.is_dir()
            && path.is_some_and(|path| overlay.own_entry(path).is_some());
        if node.fleeting || node.withheld || is_written_elsewhere {
            ttl = Duration::ZERO;
        }
        if let Some(path) = path
            && stat.is_dir()
        {
            stat.nlink = overlay.link_count(path, &stat)?;
        }
        Ok(Self { node: id, stat, ttl })
    }
}

/// What a lookup of the real file at `path`, which has the attributes `stat`, would show.
pub fn real_as_shown(view: &View, path: &RelPath, stat: Stat) -> Stat {
    let is_current = |node: &&Node| (node.last.id, node.last.stamp()) == (stat.id, stat.stamp());
    as_shown(&view.reloads, view.nodes.node_at(path.as_bytes()).filter(is_current), stat)
}

/// Puts in the inode number and the times that only the view has.
fn as_shown(reloads: &Reloads, node: Option<&Node>, mut stat: Stat) -> Stat {
    if let Some(time) = reloads.time_of(&stat) {
        (stat.mtime, stat.ctime) = (time, time);
    }
    let Some(node) = node else { return stat };
    stat.id.ino = node.borrowed_ino.unwrap_or(stat.id.ino);
    if let Some(times) = &node.times {
        // A directory keeps the view's own times after a change to it, apart from this one.
        let ctime = if stat.is_dir() { times.ctime.max(stat.ctime) } else { times.ctime };
        (stat.atime, stat.mtime, stat.ctime) = (times.atime, times.mtime, ctime);
    }
    stat
}

/// If somebody else has changed the backing, the view's own times no longer count.
fn note_change(node: &mut Node, stat: &Stat) {
    if node.last.stamp() != stat.stamp() {
        node.own = false;
        if !stat.is_dir() || node.times.as_ref().is_some_and(|times| stat.mtime > times.ctime) {
            node.times = None;
        }
    }
    node.last = *stat;
}
