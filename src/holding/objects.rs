//! The files behind held and private paths.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::area::Holding;
use super::entry::{Object, ObjectId};
use super::index::Update;
use crate::content::{self, hash_file};
use crate::store::Want;
use crate::tree::{Alteration, Blueprint, FileId, Owner, Stat, When, timestamps};
use crate::version::{Hash, Kind, Shape, Version};

/// Sets objects' inode numbers apart from any that the real tree has.
const INO_BASE: u64 = 1 << 52;

/// An object that has neither its content nor a name yet. Filling it needs no lock.
pub struct Unfilled {
    id: ObjectId,
    file: Arc<File>,
}

impl Unfilled {
    pub fn fill(&self, what: Blueprint) -> io::Result<()> {
        match what.content {
            Some(content) => content::copy(content, &self.file)?,
            None => (&*self.file).write_all(what.text)?,
        }
        let Some(mtime) = what.mtime else { return Ok(()) };
        Ok(rustix::fs::futimens(&self.file, &timestamps(When::Unchanged, When::At(mtime)))?)
    }
}

impl Holding {
    pub fn object(&self, id: ObjectId) -> io::Result<&Object> {
        self.state.objects.get(&id).ok_or(Errno::STALE.into())
    }

    fn object_mut(&mut self, id: ObjectId) -> io::Result<&mut Object> {
        self.state.objects.get_mut(&id).ok_or(Errno::STALE.into())
    }

    pub fn is_dir(&self, id: ObjectId) -> bool {
        self.object(id).is_ok_and(|object| object.shape.is_dir())
    }

    /// Makes an object with no name yet. [`Self::collect`] removes it if it never gets one.
    pub fn create(&mut self, what: Blueprint) -> io::Result<(ObjectId, Arc<File>)> {
        let unfilled = self.begin_object()?;
        let filled = unfilled.fill(what);
        self.finish_object(unfilled, what, filled)
    }

    /// The first half of [`Self::create`].
    pub fn begin_object(&mut self) -> io::Result<Unfilled> {
        let id = self.take_id();
        let file = self.files.open_with(id, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?.into();
        Ok(Unfilled { id, file })
    }

    /// The second half. `filled` is the result of [`Unfilled::fill`].
    pub fn finish_object(
        &mut self,
        Unfilled { id, file }: Unfilled,
        what: Blueprint,
        filled: io::Result<()>,
    ) -> io::Result<(ObjectId, Arc<File>)> {
        filled.inspect_err(|_| self.delete(id))?;
        let object = Object { open: Arc::downgrade(&file), ..Object::new(what.shape, what.owner) };
        self.state.objects.insert(id, object);
        Ok((id, file))
    }

    /// The object's file, open for reading and writing. All users share one descriptor.
    pub fn file(&mut self, id: ObjectId) -> io::Result<Arc<File>> {
        if let Some(file) = self.object(id)?.open.upgrade() {
            return Ok(file);
        }
        let file = Arc::new(self.files.open_with(id, OFlags::RDWR)?);
        self.object_mut(id)?.open = Arc::downgrade(&file);
        Ok(file)
    }

    pub fn stat(&self, id: ObjectId) -> io::Result<Stat> {
        let object = self.object(id)?;
        let backing = match object.open.upgrade() {
            Some(file) => Stat::of(&file)?,
            None => self.files.stat(id)?,
        };
        let (shape, owner, nlink) = (object.shape, object.owner, object.names.len() as u32);
        Ok(Stat { id: FileId { dev: 0, ino: Self::ino(id) }, shape, owner, nlink, ..backing })
    }

    pub fn ino(id: ObjectId) -> u64 {
        INO_BASE + id
    }

    /// The object that [`Self::stat`] gave this identity, if any: no real device is numbered 0.
    pub fn object_of(file: FileId) -> Option<ObjectId> {
        if file.dev == 0 { file.ino.checked_sub(INO_BASE) } else { None }
    }

    /// This hashes the object, unless its hash is known.
    pub fn version(&mut self, id: ObjectId) -> io::Result<Version> {
        if let Some(version) = self.object(id)?.known_version() {
            return Ok(version);
        }
        let (hash, size) = hash_file(&self.files.open(id)?)?;
        self.set_digest(id, (hash, size));
        Ok(Version::new(self.object(id)?.shape, size, hash))
    }

    /// The hash and size of the content as it is now.
    pub fn set_digest(&mut self, id: ObjectId, digest: (Hash, u64)) {
        if let Ok(object) = self.object_mut(id) {
            object.digest = Some(digest);
        }
    }

    /// For a hash from outside the lock, which was begun when the object had had so many `writes`.
    pub fn set_digest_unless_written(&mut self, id: ObjectId, writes: u64, digest: (Hash, u64)) {
        if self.object(id).is_ok_and(|object| object.writes == writes) {
            self.set_digest(id, digest);
        }
    }

    /// Call it before the content changes.
    pub fn forget_digest(&mut self, id: ObjectId) {
        self.save_now(id);
        if let Ok(object) = self.object_mut(id) {
            object.digest = None;
            object.writes += 1;
        }
    }

    /// A new owner takes the setuid and setgid bits away, as on any file system.
    pub fn alter(&mut self, id: ObjectId, change: Alteration) -> io::Result<()> {
        let (file, &Object { shape, owner, .. }) = (self.file(id)?, self.object(id)?);
        let new = match change {
            Alteration::Mode(mode) => (Shape { mode, ..shape }, owner),
            Alteration::Owner { uid, gid } => {
                let owner = Owner { uid: uid.unwrap_or(owner.uid), gid: gid.unwrap_or(owner.gid) };
                (shape.without_setid(), owner)
            }
            Alteration::Times { atime, mtime } => {
                return Ok(rustix::fs::futimens(&file, &timestamps(atime, mtime))?);
            }
            Alteration::Extended { name, value: Some(value), flags } => {
                return Ok(rustix::fs::fsetxattr(&file, name, value, flags)?);
            }
            Alteration::Extended { name, .. } => return Ok(rustix::fs::fremovexattr(&file, name)?),
        };
        if new != (shape, owner) {
            self.commit(vec![Update::Object(id, new.0, new.1)])?;
        }
        self.bump_ctime(id)
    }

    pub fn bump_ctime(&mut self, id: ObjectId) -> io::Result<()> {
        Ok(rustix::fs::fchmod(self.file(id)?, Mode::RUSR | Mode::WUSR)?)
    }

    pub fn bump_mtime(&self, id: ObjectId) -> io::Result<()> {
        let times = timestamps(When::Unchanged, When::Now);
        Ok(rustix::fs::utimensat(
            self.files.descriptor(),
            id.to_string(),
            &times,
            AtFlags::empty(),
        )?)
    }

    /// Whether the object still has a name after it has lost one.
    fn outlives_name(&mut self, id: ObjectId) -> bool {
        let has_names = self.object(id).is_ok_and(|object| !object.names.is_empty());
        if has_names {
            // Its link count has changed. A stale time is no reason to fail what has happened.
            let _ = self.bump_ctime(id);
        }
        has_names
    }

    /// Whether the object has a name that is not private.
    pub fn is_held(&self, id: ObjectId) -> bool {
        let names = self.object(id).into_iter().flat_map(|object| &object.names);
        let mut entries = names.filter_map(|(side, path)| self.layer(*side).get(path.as_bytes()));
        entries.any(|entry| !entry.details.private)
    }

    /// A savepoint has the content of each held object.
    pub fn want_held(&mut self, want: Want) {
        let held = self.entries().filter(|(_, _, entry)| !entry.details.private);
        for id in Vec::from_iter(held.filter_map(|(_, _, entry)| entry.object)) {
            if let Some(object) = self.state.objects.get_mut(&id) {
                object.want = object.want.max(want);
            }
        }
    }

    pub fn want(&self, id: ObjectId) -> Want {
        self.object(id).map_or(Want::No, |object| object.want)
    }

    /// The object is about to get content that no savepoint has.
    pub fn forget_want(&mut self, id: ObjectId) {
        if let Some(object) = self.state.objects.get_mut(&id) {
            object.want = Want::No;
        }
    }

    /// Drops an object if it has lost its last name, which was a private one. If it was held at a
    /// savepoint, it goes to the store.
    pub(super) fn retire_private(&mut self, id: ObjectId) {
        if self.want(id) != Want::No {
            self.retire_held(id);
        } else if !self.outlives_name(id) {
            self.collect(id);
        }
    }

    /// Moves an object to the store if it has lost its last name, which was a held one.
    pub(super) fn retire_held(&mut self, id: ObjectId) {
        if self.outlives_name(id) {
            return;
        }
        let Ok(object) = self.object(id) else { return };
        let saved = match object.open.upgrade() {
            _ if !matches!(object.shape.kind, Kind::File | Kind::Symlink) => Ok(()),
            Some(_) if self.saved_when_closed.contains(&id) => return,
            // A file that is still open could be written again, so the store gets a copy.
            Some(file) => self.store.put(&file).map(drop),
            None => (self.version(id))
                .and_then(|version| self.store.adopt(&self.files.path(id), &version.blake3)),
        };
        match saved {
            Ok(()) => self.collect(id),
            // It stays on disk, and the next start saves it.
            Err(error) => log::warn!("cannot save held content: {error}"),
        }
    }

    /// A held object that is open is about to lose its name. It will be moved to the store once it is
    /// closed, which needs no copy, unless it is written or [needed](Self::unsaved) first.
    pub fn save_when_closed(&mut self, id: ObjectId) {
        if self.is_held(id) && self.object(id).is_ok_and(|object| object.names.len() == 1) {
            self.saved_when_closed.insert(id);
        }
    }

    /// The removed files that would be saved when they are closed. Whoever needs them in the store
    /// sooner copies each, which needs no lock, and then calls [`Self::note_saved`].
    pub fn unsaved(&self) -> Vec<(ObjectId, Arc<File>)> {
        let file_of = |id: &ObjectId| {
            let object = self.object(*id).ok().filter(|object| object.names.is_empty())?;
            Some((*id, object.open.upgrade()?))
        };
        self.saved_when_closed.iter().filter_map(file_of).collect()
    }

    /// A write during the copy has saved the file first, so nothing is lost if the copy was torn.
    pub fn note_saved(&mut self, id: ObjectId) {
        self.saved_when_closed.remove(&id);
    }

    fn save_now(&mut self, id: ObjectId) {
        let is_nameless = self.object(id).is_ok_and(|object| object.names.is_empty());
        if self.saved_when_closed.remove(&id) && is_nameless {
            self.retire_held(id);
        }
    }

    /// Removes an object if nothing names it and nobody has it open.
    pub fn collect(&mut self, id: ObjectId) {
        self.uncollected.remove(&id);
        let Some(object) = self.object(id).ok().filter(|object| object.names.is_empty()) else {
            return;
        };
        if object.open.strong_count() > 0 {
            self.uncollected.insert(id);
            return;
        }
        if self.saved_when_closed.contains(&id) {
            return self.save_now(id);
        }
        self.state.objects.remove(&id);
        self.delete(id);
    }

    /// Tries again for the objects that were open. A read or a hash outside the lock may have been the
    /// last to have one, and says nothing when it lets go.
    pub fn collect_closed(&mut self) {
        std::mem::take(&mut self.uncollected).into_iter().for_each(|id| self.collect(id));
    }
}
