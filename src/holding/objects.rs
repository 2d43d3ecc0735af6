//! The files behind held and private paths.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Edit, Holding, Object, ObjectId, Update};
use crate::error::{Doing, Error, Result};
use crate::project::Project;
use crate::store::{Store, hash_file};
use crate::tree::inode::{self, When};
use crate::tree::{Blueprint, FileId, Owner, Stat, Tree};
use crate::version::{Hash, Kind, Shape, Version};

/// Sets objects' inode numbers apart from any that the real tree has.
const INO_BASE: u64 = 1 << 52;

impl Holding {
    pub fn object(&self, id: ObjectId) -> io::Result<&Object> {
        self.state.objects.get(&id).ok_or(Errno::STALE.into())
    }

    fn object_mut(&mut self, id: ObjectId) -> io::Result<&mut Object> {
        self.state.objects.get_mut(&id).ok_or(Errno::STALE.into())
    }

    pub(super) fn object_path(&self, id: ObjectId) -> PathBuf {
        self.dir.join(format!("objects/{id}"))
    }

    fn open_object(&self, id: ObjectId, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(rustix::fs::openat(&self.objects_dir, id.to_string(), flags, Mode::RUSR | Mode::WUSR)?
            .into())
    }

    fn new_file(&mut self) -> io::Result<(ObjectId, File)> {
        let id = self.take_id();
        Ok((id, self.open_object(id, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?))
    }

    /// Does the slow part of the next [`Self::create`] now. A failure is left for that to meet.
    pub fn prepare_blank(&mut self) {
        if self.blank.is_none() {
            self.blank = self.new_file().ok();
        }
    }

    pub fn discard_blank(&mut self) {
        if let Some((id, _)) = self.blank.take() {
            // Otherwise the next start sweeps it up.
            let _ = self.delete(id);
        }
    }

    /// Makes an object with no name yet. [`Self::collect`] removes it if it never gets one.
    pub fn create(&mut self, what: Blueprint) -> io::Result<(ObjectId, Arc<File>)> {
        let was_blank = self.blank.is_some();
        let (id, file) = self.blank.take().map_or_else(|| self.new_file(), Ok)?;
        let file = Arc::new(file);
        let fill = || {
            if was_blank {
                inode::set_times(&file, When::Now, When::Now)?;
            }
            match what.content {
                Some(content) => crate::content::copy(content, &file)?,
                None => (&*file).write_all(what.target)?,
            }
            what.mtime.map_or(Ok(()), |at| inode::set_times(&file, When::Unchanged, When::At(at)))
        };
        fill().inspect_err(|_| drop(self.delete(id)))?;
        let object = Object { open: Arc::downgrade(&file), ..Object::new(what.shape, what.owner) };
        self.state.objects.insert(id, object);
        Ok((id, file))
    }

    /// The object's file, open for reading and writing. All users share one descriptor.
    pub fn file(&mut self, id: ObjectId) -> io::Result<Arc<File>> {
        if let Some(file) = self.object(id)?.open.upgrade() {
            return Ok(file);
        }
        let file = Arc::new(self.open_object(id, OFlags::RDWR)?);
        self.object_mut(id)?.open = Arc::downgrade(&file);
        Ok(file)
    }

    pub fn open_to_read(&self, id: ObjectId) -> io::Result<File> {
        self.open_object(id, OFlags::RDONLY)
    }

    pub fn read(&self, id: ObjectId, limit: u64) -> io::Result<Option<Vec<u8>>> {
        inode::read_up_to(&self.open_to_read(id)?, limit)
    }

    pub fn stat(&self, id: ObjectId) -> io::Result<Stat> {
        let object = self.object(id)?;
        let backing = match object.open.upgrade() {
            Some(file) => Stat::of(&file)?,
            None => Stat::at(&self.objects_dir, id.to_string().as_bytes())?,
        };
        let (shape, owner, nlink) = (object.shape, object.owner, object.names.len() as u32);
        Ok(Stat { id: FileId { dev: 0, ino: Self::ino(id) }, shape, owner, nlink, ..backing })
    }

    pub fn ino(id: ObjectId) -> u64 {
        INO_BASE + id
    }

    /// The object that [`Self::stat`] gave this identity, if any: no real device is numbered 0.
    pub fn object_of(file: FileId) -> Option<ObjectId> {
        file.ino.checked_sub(INO_BASE).filter(|_| file.dev == 0)
    }

    pub fn version(&mut self, id: ObjectId) -> io::Result<Version> {
        let version = self.version_now(id)?;
        self.set_digest(id, Some((version.blake3, version.size)));
        Ok(version)
    }

    /// As [`Self::version`], without remembering the hash.
    pub fn version_now(&self, id: ObjectId) -> io::Result<Version> {
        let (hash, size) = match self.object(id)?.digest {
            Some(digest) => digest,
            None => hash_file(&self.open_to_read(id)?)?,
        };
        Ok(Version::new(self.object(id)?.shape, size, hash))
    }

    /// Called with `None` before the content changes.
    pub fn set_digest(&mut self, id: ObjectId, digest: Option<(Hash, u64)>) {
        if let Ok(object) = self.object_mut(id) {
            object.digest = digest;
        }
    }

    pub fn set_attributes(&mut self, id: ObjectId, shape: Shape, owner: Owner) -> io::Result<()> {
        if self.object(id).is_ok_and(|it| (it.shape, it.owner) != (shape, owner)) {
            self.commit(vec![Update::Object(id, shape, owner)])?;
        }
        self.bump_ctime(id)
    }

    pub fn bump_ctime(&mut self, id: ObjectId) -> io::Result<()> {
        Ok(rustix::fs::fchmod(self.file(id)?, Mode::RUSR | Mode::WUSR)?)
    }

    pub fn bump_mtime(&self, id: ObjectId) -> io::Result<()> {
        let times = inode::timestamps(When::Unchanged, When::Now);
        Ok(rustix::fs::utimensat(&self.objects_dir, id.to_string(), &times, AtFlags::empty())?)
    }

    /// Saves the content of an object that will outlive the loss of one name, and may then change.
    pub fn save_if_linked(&mut self, id: ObjectId) -> io::Result<()> {
        if self.object(id)?.names.len() > 1 {
            let file = self.file(id)?;
            self.store.put(&file)?;
        }
        Ok(())
    }

    /// Drops an object that has lost its last name, first saving its content if `save` says so.
    pub(super) fn retire(&mut self, id: ObjectId, save: bool) {
        let Some(object) = self.state.objects.get(&id) else { return };
        if !object.names.is_empty() {
            // Its link count has changed. A stale time is no reason to fail what has happened.
            let _ = self.bump_ctime(id);
            return;
        }
        if save && matches!(object.shape.kind, Kind::File | Kind::Symlink) {
            // A file that is still open could be written again, so the store gets a copy.
            let saved = match object.open.upgrade() {
                Some(file) => self.store.put(&file).map(drop),
                None => self
                    .version(id)
                    .and_then(|it| self.store.adopt(&self.object_path(id), &it.blake3)),
            };
            if let Err(error) = saved {
                // It stays on disk, and the next start saves it.
                log::warn!("cannot save held content: {error}");
                return;
            }
        }
        self.collect(id);
    }

    /// Removes an object if nothing names it and nobody has it open.
    pub fn collect(&mut self, id: ObjectId) {
        if self.object(id).is_ok_and(|it| it.names.is_empty() && it.open.strong_count() == 0) {
            self.state.objects.remove(&id);
            // Gone already if the store adopted it; otherwise the next start sweeps it up.
            let _ = self.delete(id);
        }
    }

    fn delete(&self, id: ObjectId) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.objects_dir, id.to_string(), AtFlags::empty())?)
    }
}

/// For a reader that has no daemon to ask. The file can change at any time.
pub fn object_path(project: &Project, id: ObjectId) -> std::path::PathBuf {
    project.holding_dir().join(format!("objects/{id}"))
}

type Content = Option<Vec<u8>>;

/// What the real tree has at the edit's path now, and what the edit would put there. Either is
/// `None` if it is absent, has no content or is larger than `limit`. It needs no daemon.
pub fn read_edit(project: &Project, edit: &Edit, limit: u64) -> Result<(Content, Content)> {
    let reading = format!("read {}", edit.path);
    let real =
        Tree::new(&project.root).and_then(|tree| tree.read(&edit.path, limit)).doing(&reading)?;
    let has_content =
        |new: &Version| matches!(new.kind, Kind::File | Kind::Symlink) && new.size <= limit;
    let (new, file) = match (edit.new.filter(has_content), edit.object) {
        (Some(new), Some(id)) => (new, object_path(project, id)),
        (Some(new), None) if edit.commit.is_some() => {
            (new, Store::open(&project.store_dir())?.path(&new.blake3))
        }
        _ => return Ok((real, None)),
    };
    let held = match File::open(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        file => file.and_then(|file| inode::read_up_to(&file, limit)).doing(&reading)?,
    };
    match held.filter(|content| crate::content::hash_bytes(content) == new.blake3) {
        Some(content) => Ok((real, Some(content))),
        None => Err(Error::new(format_args!("{} changed while it was being read", edit.path))
            .hint("run the command again")),
    }
}
