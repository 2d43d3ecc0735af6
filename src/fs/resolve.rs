//! What a view has at a path: the holding area laid over the real tree.

use std::collections::BTreeMap;
use std::io;

use rustix::io::Errno;

use super::Core;
use super::nodes::Backing;
use crate::git::is_own_lock;
use crate::holding::{Holding, ObjectId};
use crate::path::RelPath;
use crate::tree::{DirEntry, FileId, Stat};
use crate::version::{Kind, Shape, Side};

#[derive(Debug, Clone, Copy)]
pub struct Found {
    pub stat: Stat,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Real,
    /// In the entries of the view named.
    Held(ObjectId, Side),
    /// A directory that the host has removed from around something held.
    Implied,
}

impl Found {
    pub fn backing(&self) -> Backing {
        match self.place {
            Place::Held(id, _) if !self.stat.is_dir() => Backing::Held(id),
            Place::Real if !self.stat.is_dir() => Backing::Real(self.stat.id),
            _ => Backing::Dir,
        }
    }

    /// The object, if `side` may change it in place.
    pub fn own_object(&self, side: Side) -> Option<ObjectId> {
        match self.place {
            Place::Held(id, writer) if writer == side => Some(id),
            _ => None,
        }
    }
}

pub fn present<T>(found: Option<T>) -> io::Result<T> {
    found.ok_or(Errno::NOENT.into())
}

impl Core {
    /// Whether a private tree hides the real file, or it is a lock that concerns the host's git alone.
    pub(super) fn is_hidden(&self, side: Side, path: &RelPath) -> bool {
        is_own_lock(path) || path.ancestor_bytes().any(|dir| self.holding.hides(side, dir))
    }

    /// The real file at `path`, even under an entry of its own, unless it is hidden.
    pub(super) fn real(&self, side: Side, path: &RelPath) -> io::Result<Option<Stat>> {
        match self.is_hidden(side, path) {
            true => Ok(None),
            false => self.tree.glance(path),
        }
    }

    /// What an operation on `path` acts on.
    pub(super) fn resolve(&self, side: Side, path: &RelPath) -> io::Result<Option<Found>> {
        let held =
            |id, writer| Ok(Found { stat: self.holding.stat(id)?, place: Place::Held(id, writer) });
        if let Some((writer, entry)) = self.holding.entry(side, path.as_bytes()) {
            return entry.object.map(|id| held(id, writer)).transpose();
        }
        if let Some(stat) = self.real(side, path)? {
            return Ok(Some(Found { stat, place: Place::Real }));
        }
        // The IDE view has the agent's new names, so that an editor does not take them for free.
        let agents = self.holding.layer(Side::Agent).get(path.as_bytes());
        if let Some(id) = agents.filter(|entry| entry.is_live_hold()).and_then(|entry| entry.object)
        {
            return held(id, Side::Agent).map(Some);
        }
        if [Side::Agent, Side::Ide].iter().any(|side| self.holding.layer(*side).holds_within(path))
        {
            let root = present(self.tree.stat(&RelPath::root())?)?;
            let ino = Holding::ino(super::lookup::cookie(path.as_bytes()) >> 12 | 1 << 51);
            let stat = Stat { id: FileId { dev: 0, ino }, shape: Shape::DIR, nlink: 1, ..root };
            return Ok(Some(Found { stat, place: Place::Implied }));
        }
        Ok(None)
    }

    /// What a lookup of `path` gives. The IDE view reads approved content, so where the real tree
    /// has a file it shows that one, and its own held version is only ever written.
    pub(super) fn shown(&self, side: Side, path: &RelPath) -> io::Result<Option<Found>> {
        let found = self.resolve(side, path)?;
        if let Some(found) = found.filter(|it| self.is_veiled(side, it.backing()))
            && let Some(stat) = self.real(side, path)?
            && stat.shape.kind == found.stat.shape.kind
        {
            return Ok(Some(Found { stat, place: Place::Real }));
        }
        Ok(found)
    }

    /// Whether `side` must not see this content. The IDE view reads only its own swap files, and git's data.
    pub(super) fn is_veiled(&self, side: Side, backing: Backing) -> bool {
        let (Side::Ide, Backing::Held(id)) = (side, backing) else { return false };
        let is_swap = |(writer, path): &(Side, RelPath)| {
            let entry = self.holding.layer(*writer).get(path.as_bytes());
            entry.is_some_and(|it| it.is_shared() || *writer == side && it.terms.private)
        };
        !self.holding.object(id).is_ok_and(|object| object.names.iter().all(is_swap))
    }

    /// The entries of a directory, by name.
    pub(super) fn list(&self, side: Side, dir: &RelPath) -> io::Result<Vec<DirEntry>> {
        let hidden =
            dir.ancestor_bytes().chain([dir.as_bytes()]).any(|dir| self.holding.hides(side, dir));
        let mut real = if hidden { Vec::new() } else { self.tree.list(dir)? };
        real.retain(|it| {
            !(it.name.ends_with(b".lock") && dir.join(&it.name).is_ok_and(|it| is_own_lock(&it)))
        });
        let held = [Side::Agent, Side::Ide].map(|side| self.holding.layer(side).children(dir));
        let held: Vec<_> = held.into_iter().flatten().collect();
        if held.is_empty() {
            return Ok(real);
        }
        let mut entries: BTreeMap<_, _> =
            real.into_iter().map(|it| (it.name, (it.kind, it.ino))).collect();
        for path in held {
            match self.listed(side, &path)? {
                Some(listed) => entries.insert(path.name().into(), listed),
                None => entries.remove(path.name()),
            };
        }
        Ok(entries.into_iter().map(|(name, (kind, ino))| DirEntry { name, kind, ino }).collect())
    }

    pub(super) fn listed(&self, side: Side, path: &RelPath) -> io::Result<Option<(Kind, u64)>> {
        // The common case needs no system call.
        if let (Side::Agent, Some((_, entry))) = (side, self.holding.entry(side, path.as_bytes())) {
            let describe = |id| Ok((self.holding.object(id)?.shape.kind, Holding::ino(id)));
            return entry.object.map(describe).transpose();
        }
        Ok(self.shown(side, path)?.map(|it| (it.stat.shape.kind, it.stat.id.ino)))
    }
}
