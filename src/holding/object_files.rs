//! The directory of objects, for readers that have no lock. A file there can change at any time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags};

use super::change::Edit;
use super::entry::ObjectId;
use crate::content::{ReadFile, hash_bytes, keeping_atime, read_up_to};
use crate::error::{Doing, Error, Result};
use crate::project::Project;
use crate::store::Store;
use crate::tree::Stat;
use crate::version::Version;

#[derive(Clone)]
pub struct ObjectFiles {
    holding_dir: Arc<Path>,
    directory: Arc<File>,
}

impl ObjectFiles {
    pub(crate) fn open_directory(holding_dir: &Path) -> io::Result<Self> {
        let objects = holding_dir.join("objects");
        fs::create_dir_all(&objects)?;
        Ok(Self { holding_dir: holding_dir.into(), directory: File::open(objects)?.into() })
    }

    pub(super) fn directory(&self) -> PathBuf {
        self.holding_dir.join("objects")
    }

    pub(super) fn directory_handle(&self) -> Arc<File> {
        self.directory.clone()
    }

    pub(super) fn descriptor(&self) -> &File {
        &self.directory
    }

    pub(super) fn index_path(&self) -> PathBuf {
        self.holding_dir.join("index.jsonl")
    }

    pub(super) fn path(&self, id: ObjectId) -> PathBuf {
        self.directory().join(id.to_string())
    }

    pub(super) fn open_with(&self, id: ObjectId, flags: OFlags) -> io::Result<File> {
        let (flags, mode) = (flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, Mode::RUSR | Mode::WUSR);
        Ok(keeping_atime(rustix::fs::openat(&self.directory, id.to_string(), flags, mode)?, flags))
    }

    /// The attributes of the file itself, which are not all the object's.
    pub(super) fn stat(&self, id: ObjectId) -> io::Result<Stat> {
        Stat::at(&self.directory, id.to_string().as_bytes())
    }

    /// The file is gone already if the store adopted it. After any other failure, the next start
    /// sweeps it up.
    pub(super) fn delete(&self, id: ObjectId) {
        let _ = rustix::fs::unlinkat(&self.directory, id.to_string(), AtFlags::empty());
    }

    pub fn open(&self, id: ObjectId) -> io::Result<ReadFile> {
        self.open_with(id, OFlags::RDONLY).map(ReadFile::from)
    }

    /// The whole content or target, or `None` if there is more than `limit`.
    pub fn read(&self, id: ObjectId, limit: u64) -> io::Result<Option<Vec<u8>>> {
        read_up_to(&self.open(id)?, limit)
    }

    /// Brings the objects' names and the index to the disk.
    pub fn sync_names(&self) -> io::Result<()> {
        self.directory.sync_all()?;
        File::open(self.index_path())?.sync_all()
    }

    /// Flushes the whole state directory's file system.
    pub fn sync_file_system(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.directory)?)
    }
}

/// For a reader that has no daemon to ask.
pub fn object_path(project: &Project, id: ObjectId) -> PathBuf {
    project.holding_dir().join(format!("objects/{id}"))
}

type Content = Option<Vec<u8>>;

/// What the real tree has at the edit's path now, and what the edit would put there. Either is
/// `None` if it is absent, has no content or is larger than `limit`. It needs no daemon.
pub fn read_edit(project: &Project, edit: &Edit, limit: u64) -> Result<(Content, Content)> {
    let reading = format!("read {}", edit.path);
    // A version in a commit may replace one that only another commit has.
    let committed = edit.old.filter(|_| edit.commit.is_some());
    let committed =
        committed.and_then(|old| Store::open(&project.store_dir()).ok()?.read(old, limit));
    let real = match committed {
        Some(content) => Some(content),
        None => project.tree()?.read(&edit.path, limit).doing(&reading)?,
    };
    let is_readable = |new: &Version| new.has_content() && new.size <= limit;
    let (new, file) = match (edit.new.filter(is_readable), edit.object) {
        (Some(new), Some(id)) => (new, object_path(project, id)),
        (Some(new), None) if edit.is_stored() => {
            (new, Store::open(&project.store_dir())?.path(&new.blake3))
        }
        _ => return Ok((real, None)),
    };
    let held = match File::open(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        file => file.and_then(|file| read_up_to(&file, limit)).doing(&reading)?,
    };
    match held.filter(|content| hash_bytes(content) == new.blake3) {
        Some(content) => Ok((real, Some(content))),
        None => Err(Error::new(format_args!("{} changed while it was being read", edit.path))
            .hint("run the command again")),
    }
}
