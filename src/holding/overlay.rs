//! What a view has at a path: its layer of the holding area, laid over the real tree.

use std::collections::BTreeMap;
use std::io;

use rustix::io::Errno;

use super::area::Holding;
use super::entry::{Entry, ObjectId};
use crate::content::ReadFile;
use crate::git::is_own_lock;
use crate::path::RelPath;
use crate::tree::{DirEntry, FileId, Stat, Tree, is_landing_name};
use crate::version::{Kind, Shape, Side};

/// It only reads.
#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    pub tree: &'a Tree,
    pub holding: &'a Holding,
    pub side: Side,
}

#[derive(Debug, Clone, Copy)]
pub struct Found {
    pub stat: Stat,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Real,
    /// In the layer of the side that is named.
    Held(ObjectId, Side),
    /// A directory that the host has removed from around something held.
    Implied,
}

/// The file behind a name or an open handle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Backing {
    /// Whatever directory is at the path: it may be real, held or both.
    Dir,
    Real(FileId),
    Held(ObjectId),
}

impl Backing {
    pub fn object(self) -> Option<ObjectId> {
        if let Self::Held(id) = self { Some(id) } else { None }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::Real(_))
    }
}

impl Found {
    pub fn real(stat: Stat) -> Self {
        Self { stat, place: Place::Real }
    }

    pub fn is_real(&self) -> bool {
        self.place == Place::Real
    }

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

/// `ENOENT` if nothing was found.
pub fn present<T>(found: Option<T>) -> io::Result<T> {
    found.ok_or(Errno::NOENT.into())
}

/// A number below 2⁶³ that depends on the name alone.
pub fn name_hash(name: &[u8]) -> u64 {
    use std::hash::Hasher;
    let mut hasher = std::hash::DefaultHasher::new();
    hasher.write(name);
    hasher.finish() >> 1
}

impl<'a> Overlay<'a> {
    /// The entry that decides what the view has at `path`, whoever wrote it.
    pub fn entry(&self, path: &RelPath) -> Option<&'a Entry> {
        self.holding.entry(self.side, path.as_bytes()).map(|(_, entry)| entry)
    }

    /// The entry in the view's own layer.
    pub fn own_entry(&self, path: &RelPath) -> Option<&'a Entry> {
        self.holding.layer(self.side).get(path.as_bytes())
    }

    /// The first name of the file that the view holds at `path`, if it came there by a move.
    pub fn moved_from(&self, path: &RelPath) -> Option<RelPath> {
        self.own_entry(path)?.details.moved_from.clone()
    }

    /// Whether a private tree hides the real file, or it concerns only the host's git or a landing.
    pub fn hides_real(&self, path: &RelPath) -> bool {
        is_own_lock(path) || is_landing_name(path.name()) || self.is_in_own_tree(path)
    }

    /// Whether `path` is in a directory that has nothing of the real tree's.
    pub fn is_in_own_tree(&self, path: &RelPath) -> bool {
        path.ancestor_bytes().any(|dir| self.holding.hides(self.side, dir))
    }

    /// The real file at `path`, even under an entry of its own, unless it is hidden.
    pub fn real(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        if self.hides_real(path) { Ok(None) } else { self.tree.stat_quickly(path) }
    }

    /// What an operation on `path` acts on.
    pub fn resolve(&self, path: &RelPath) -> io::Result<Option<Found>> {
        let Self { tree, holding, side } = *self;
        let held =
            |id, writer| Ok(Found { stat: holding.stat(id)?, place: Place::Held(id, writer) });
        if let Some((writer, entry)) = holding.entry(side, path.as_bytes()) {
            return entry.object.map(|id| held(id, writer)).transpose();
        }
        if let Some(stat) = self.real(path)? {
            return Ok(Some(Found::real(stat)));
        }
        // A view has the others' new names, so that an editor does not take them for free.
        for other in side.others() {
            let entry = holding.layer(other).get(path.as_bytes());
            if let Some(id) =
                entry.filter(|entry| entry.is_live_hold()).and_then(|entry| entry.object)
            {
                return held(id, other).map(Some);
            }
        }
        if Side::ALL.into_iter().any(|side| holding.layer(side).holds_within(path)) {
            let root = present(tree.stat(&RelPath::root())?)?;
            let ino = Holding::ino(name_hash(path.as_bytes()) >> 12 | 1 << 51);
            let stat = Stat { id: FileId { dev: 0, ino }, shape: Shape::DIR, nlink: 1, ..root };
            return Ok(Some(Found { stat, place: Place::Implied }));
        }
        Ok(None)
    }

    /// What a lookup of `path` gives. A view that is not confined reads approved content, so where
    /// the real tree has a file it shows that one, and its own held version is only ever written.
    pub fn shown(&self, path: &RelPath) -> io::Result<Option<Found>> {
        let found = self.resolve(path)?;
        if let Some(found) = found.filter(|found| self.must_not_read(found.backing()))
            && let Some(stat) = self.real(path)?
            && stat.shape.kind == found.stat.shape.kind
        {
            return Ok(Some(Found::real(stat)));
        }
        Ok(found)
    }

    /// The content of `found`, which is at `path`.
    pub fn open(&self, path: &RelPath, found: Found) -> io::Result<ReadFile> {
        match found.place {
            Place::Held(object, _) => self.holding.files().open(object),
            _ => self.tree.open(path),
        }
    }

    /// The entries of a directory.
    pub fn list(&self, dir: &RelPath) -> io::Result<Vec<DirEntry>> {
        let mut around = dir.ancestor_bytes().chain([dir.as_bytes()]);
        let is_hidden = around.any(|dir| self.holding.hides(self.side, dir));
        let mut real = if is_hidden { Vec::new() } else { self.tree.list(dir)? };
        real.retain(|DirEntry { name, .. }| {
            let is_lock =
                name.ends_with(b".lock") && dir.join(name).is_ok_and(|path| is_own_lock(&path));
            !is_lock && !is_landing_name(name)
        });
        let held = Side::ALL.into_iter().flat_map(|side| self.holding.layer(side).children(dir));
        let held: Vec<_> = held.collect();
        if held.is_empty() {
            return Ok(real);
        }
        let mut entries: BTreeMap<_, _> =
            real.into_iter().map(|entry| (entry.name, (entry.kind, entry.ino))).collect();
        for path in held {
            match self.listed(&path)? {
                Some(listed) => entries.insert(path.name().into(), listed),
                None => entries.remove(path.name()),
            };
        }
        Ok(entries.into_iter().map(|(name, (kind, ino))| DirEntry { name, kind, ino }).collect())
    }

    /// The type and inode number that a listing has for `path`.
    pub(super) fn listed(&self, path: &RelPath) -> io::Result<Option<(Kind, u64)>> {
        // The common case needs no system call.
        if let Some(entry) = self.entry(path)
            && self.side.is_confined()
        {
            let describe = |id| Ok((self.holding.object(id)?.shape.kind, Holding::ino(id)));
            return entry.object.map(describe).transpose();
        }
        Ok(self.shown(path)?.map(|found| (found.stat.shape.kind, found.stat.id.ino)))
    }
}
