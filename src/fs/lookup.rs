//! The operations that only look: names, attributes, link targets and listings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use super::gate::removable;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place, present};
use super::{Core, ViewId};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Stat;
use crate::version::{Kind, Side};

/// For what the watcher keeps true.
pub const LONG: Duration = Duration::from_secs(3600);
/// For what it cannot: a host edit still shows within 100 ms.
const SHORT: Duration = Duration::from_millis(50);

const NAME_MAX: usize = 255;

/// A node's name, if it still has one, and its backing's attributes.
pub type Located = (Option<RelPath>, Stat);

#[derive(Debug, Clone, Copy)]
pub struct Attr {
    pub node: NodeId,
    pub stat: Stat,
    /// How long the kernel may keep the name and the attributes.
    pub ttl: Duration,
}

#[derive(Debug, Clone)]
pub struct Listed {
    /// The position after this entry.
    pub cookie: u64,
    pub name: Vec<u8>,
    pub kind: Kind,
    pub ino: u64,
}

/// Positions in a listing depend on names alone, so they stay valid while entries come and go, and
/// an open directory needs no handle. 1 and 2 are `.` and `..`.
pub fn cookie(name: &[u8]) -> u64 {
    use std::hash::Hasher;
    let mut hasher = std::hash::DefaultHasher::new();
    hasher.write(name);
    (hasher.finish() >> 1).max(3)
}

impl Core {
    pub(super) fn dir_path(&self, view: ViewId, dir: NodeId) -> io::Result<RelPath> {
        present(self.views[view].nodes.get(dir)?.paths.first().cloned())
    }

    pub(super) fn child(&self, view: ViewId, parent: NodeId, name: &[u8]) -> io::Result<RelPath> {
        if name.len() > NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        Ok(self.dir_path(view, parent)?.join(name)?)
    }

    pub fn lookup(&mut self, view: ViewId, parent: NodeId, name: &[u8]) -> io::Result<Attr> {
        let path = self.child(view, parent, name)?;
        let found = present(self.shown(self.views[view].side, &path)?)?;
        self.enter(view, &path, found)
    }

    pub fn forget(&mut self, view: ViewId, node: NodeId, count: u64) {
        self.views[view].nodes.forget(node, count);
    }

    /// Hands the kernel the node for what is at `path`.
    pub(super) fn enter(&mut self, view: ViewId, path: &RelPath, found: Found) -> io::Result<Attr> {
        let (side, backing, stat) = (self.views[view].side, found.backing(), found.stat);
        let veiled = self.is_veiled(side, backing);
        let fleeting = !stat.is_dir() && self.may_stand_in(view, path);
        let stand_in = if fleeting { self.stand_in(view, path, found) } else { None };
        // An open names no path, so names may share a node only if a write means the same for all.
        let shared = match backing {
            Backing::Dir => false,
            _ if stand_in.is_some() => false,
            Backing::Held(_) => true,
            Backing::Real(_) => {
                stat.nlink > 1 && self.rule(view, path, removable(stat.shape))?.is(Verdict::Pass)
            }
        };
        let nodes = &mut self.views[view].nodes;
        let fits = |id: &NodeId| {
            nodes.get(*id).is_ok_and(|node| {
                node.backing == backing
                    && node.last.shape.kind == stat.shape.kind
                    && node.unreadable == veiled
                    && node.stand_in == stand_in
            })
        };
        let known = nodes.at(path.as_bytes()).filter(fits);
        let known = known.or_else(|| nodes.sharing(backing).filter(|id| shared && fits(id)));
        let id = known.unwrap_or_else(|| nodes.add(backing, stat));
        nodes.bind(id, path);
        if shared {
            nodes.share(id);
        }
        let is_heard = nodes.at_mut(path.split().0).is_some_and(|it| it.watched && it.lasting);
        let node = nodes.get_mut(id)?;
        node.unreadable = veiled;
        node.lasting = is_heard;
        (node.stand_in, node.fleeting) = (stand_in, fleeting);
        if stat.is_dir() && !node.watched {
            self.watch(view, id);
        }
        self.hand_over(view, id, stat)
    }

    /// The reply that makes the kernel count one more lookup.
    pub(super) fn hand_over(&mut self, view: ViewId, id: NodeId, stat: Stat) -> io::Result<Attr> {
        self.views[view].nodes.remember(id)?;
        self.attr(view, id, stat)
    }

    /// What the view shows of a node whose backing has the attributes `stat`.
    pub(super) fn attr(&mut self, view: ViewId, id: NodeId, mut stat: Stat) -> io::Result<Attr> {
        let node = self.views[view].nodes.get_mut(id)?;
        if node.last.stamp() != stat.stamp() {
            node.own = false;
            if !stat.is_dir() || stat.mtime > node.times.as_ref().map_or(stat.mtime, |it| it.ctime)
            {
                node.times = None;
            }
        }
        node.last = stat;
        stat.id.ino = node.borrowed_ino.unwrap_or(stat.id.ino);
        if let Some(times) = &node.times {
            // Only a directory's outlast a change.
            let ctime = if stat.is_dir() { times.ctime.max(stat.ctime) } else { times.ctime };
            (stat.atime, stat.mtime, stat.ctime) = (times.atime, times.mtime, ctime);
        }
        // A write through a name outside the project raises no event here.
        let linked = matches!(node.backing, Backing::Real(_)) && stat.nlink > 1;
        let heard = node.lasting && !linked && (node.watched || !stat.is_dir());
        let mut ttl = if heard { LONG } else { SHORT };
        if node.fleeting {
            ttl = Duration::ZERO;
        }
        if let Some(text) = &node.stand_in {
            stat.size = text.len() as u64;
            stat.blocks = stat.size.div_ceil(512);
        }
        if node.unreadable {
            // git and shells would try to run it, and fail.
            stat.shape.mode &= if stat.shape.kind == Kind::File { !0o111 } else { !0 };
            ttl = Duration::ZERO;
        }
        let path = node.paths.first().cloned();
        if let Some(path) = path.as_ref().filter(|_| stat.is_dir()) {
            stat.nlink = self.link_count(self.views[view].side, path, &stat)?;
        }
        // An editor's write to this inode goes elsewhere, and the kernel must not believe its size.
        if self.views[view].side == Side::Ide
            && !stat.is_dir()
            && path.is_some_and(|path| self.holding.layer(Side::Ide).get(path.as_bytes()).is_some())
        {
            ttl = Duration::ZERO;
        }
        Ok(Attr { node: id, stat, ttl })
    }

    /// `ESTALE` makes the kernel look the name up again.
    pub(super) fn locate(&mut self, view: ViewId, id: NodeId) -> io::Result<Located> {
        let side = self.views[view].side;
        let node = self.views[view].nodes.get(id)?;
        let removed = Stat { nlink: 0, ..node.last };
        if let Backing::Held(object) = node.backing {
            let Ok(names) = self.holding.object(object).map(|it| &it.names) else {
                return if node.paths.is_empty() {
                    Ok((None, removed))
                } else {
                    Err(Errno::STALE.into())
                };
            };
            // Of several names, the journal should have one that is held.
            let private = |(writer, path): &&(Side, RelPath)| {
                self.holding.layer(*writer).get(path.as_bytes()).is_some_and(|it| it.terms.private)
            };
            let path = names.iter().min_by_key(private).map(|(_, path)| path.clone());
            return Ok((path, self.holding.stat(object)?));
        }
        for path in &node.paths {
            if let Some(found) = self.shown(side, path)?.filter(|it| it.backing() == node.backing) {
                return Ok((Some(path.clone()), found.stat));
            }
        }
        let Some(open) = &node.open else {
            return if node.paths.is_empty() {
                Ok((None, removed))
            } else {
                Err(Errno::STALE.into())
            };
        };
        if node.stand_in.is_some() {
            return Ok((None, removed));
        }
        let stat = Stat::of(&open.file)?;
        let moved = self.tree.locate(&open.file).filter(|_| stat.nlink > 0 && !open.removed);
        Ok((moved.filter(|path| self.holding.entry(side, path.as_bytes()).is_none()), stat))
    }

    pub fn getattr(&mut self, view: ViewId, id: NodeId) -> io::Result<Attr> {
        let (_, stat) = self.locate(view, id)?;
        self.attr(view, id, stat)
    }

    pub fn readlink(&mut self, view: ViewId, id: NodeId) -> io::Result<Vec<u8>> {
        let (path, _) = self.locate(view, id)?;
        match self.views[view].nodes.get(id)?.backing {
            Backing::Held(object) if self.views[view].side == Side::Agent => {
                present(self.holding.read(object, u64::MAX)?)
            }
            Backing::Held(_) => Err(self.veil(view, id, path.as_ref())),
            _ => self.tree.read_link(&path.ok_or(Errno::STALE)?),
        }
    }

    /// The error for reading held content in the IDE view: a new lookup finds the approved file.
    pub(super) fn veil(&mut self, view: ViewId, id: NodeId, path: Option<&RelPath>) -> io::Error {
        let known = self.views[view].nodes.get(id).ok().and_then(|node| node.paths.first());
        match known.or(path).map(|path| self.shown(Side::Ide, path)) {
            Some(Ok(Some(Found { place: Place::Real, .. }))) => Errno::STALE.into(),
            _ => Errno::ACCESS.into(),
        }
    }

    /// The directory's entries in the order of their cookies. The caller skips those up to `after`.
    pub fn readdir(&mut self, view: ViewId, id: NodeId, after: u64) -> io::Result<Arc<[Listed]>> {
        let node = self.views[view].nodes.get_mut(id)?;
        node.listed = true;
        if let Some(listing) = node.listing.take().filter(|_| after > 0) {
            // The kernel asks once more after the last entry; that is when the memory goes.
            let finished = listing.last().is_none_or(|last| last.cookie <= after);
            node.listing = (!finished).then(|| listing.clone());
            return Ok(listing);
        }
        let path = self.dir_path(view, id)?;
        let nodes = &self.views[view].nodes;
        let node_at = |path: &RelPath| nodes.get(nodes.at(path.as_bytes())?).ok();
        let dot = |cookie, name: &str, path| Listed {
            cookie,
            name: name.into(),
            kind: Kind::Dir,
            ino: node_at(path).map_or(1, |it| it.last.id.ino),
        };
        let parent = path.parent();
        let mut listing = vec![dot(1, ".", &path), dot(2, "..", &parent)];
        for entry in self.list(self.views[view].side, &path)? {
            let held = entry.ino >= crate::holding::Holding::ino(0);
            let borrowed =
                held.then(|| node_at(&path.join(&entry.name).ok()?)?.borrowed_ino).flatten();
            let ino = borrowed.unwrap_or(entry.ino);
            listing.push(Listed {
                cookie: cookie(&entry.name),
                name: entry.name,
                kind: entry.kind,
                ino,
            });
        }
        listing.sort_unstable_by_key(|it| it.cookie);
        let listing: Arc<[Listed]> = listing.into();
        self.views[view].nodes.get_mut(id)?.listing = Some(listing.clone());
        Ok(listing)
    }
}
