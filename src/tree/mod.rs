//! The real tree. Every access starts at a descriptor opened at the start and follows no symlink,
//! so no state of the project can lead it elsewhere. This file reads; changing anything takes a
//! [`Permit`].

mod graft;
pub mod inode;
mod permit;
mod recent;
mod stat;
mod swap;
mod write;

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;
use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, StatVfs};
use rustix::io::Errno;

use graft::Graft;
pub use graft::Layout;
pub use permit::Permit;
pub use stat::{FileId, Owner, Stamp, Stat};
pub use swap::{Swap, SwapError};
pub use write::Blueprint;

use crate::bytes::show;
use crate::content::{self, hash_file};
use crate::error::Doing;
use crate::path::RelPath;
use crate::version::{Kind, Shape, Version};

const TEMP_PREFIX: &str = ".holdfs-";

pub struct Tree {
    root: File,
    graft: Option<Graft>,
    user: Owner,
    recent: Mutex<recent::Recent>,
}

#[derive(Debug, Clone)]
pub struct DirEntry {
    pub name: Vec<u8>,
    pub kind: Kind,
    pub ino: u64,
}

/// Whether the error says that the path leads nowhere: a symlink on the way counts as that.
fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

fn open_beneath(dir: &File, path: &[u8], flags: OFlags) -> io::Result<File> {
    const PATH_MAX: usize = libc::PATH_MAX as usize;
    if path.len() >= PATH_MAX {
        let slash = path[..PATH_MAX].iter().rposition(|&b| b == b'/').ok_or(Errno::NAMETOOLONG)?;
        let midway = open_beneath(dir, &path[..slash], OFlags::PATH | OFlags::DIRECTORY)?;
        return open_beneath(&midway, &path[slash + 1..], flags);
    }
    let path: &[u8] = if path.is_empty() { b"." } else { path };
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(dir, path, flags, Mode::empty(), resolve)?.into())
}

fn open_dir(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

impl Tree {
    /// A project. If its `.git` leads to a git directory elsewhere, `.git` is that directory.
    pub fn new(root: &Path) -> io::Result<Self> {
        let tree = Self::plain(root)?;
        let graft = Layout::find(root).map(|layout| Graft::new(&tree.root, layout)).transpose()?;
        Ok(Self { graft, ..tree })
    }

    /// As [`Self::new`], with an error for a person.
    pub fn of_project(root: &Path) -> crate::error::Result<Self> {
        Self::new(root).doing(format_args!("open {}", show(root)))
    }

    /// A directory just as it is, with nothing from outside it.
    pub fn plain(root: &Path) -> io::Result<Self> {
        let (user, recent) = (Owner::of_this_process(), Mutex::default());
        Ok(Self { root: open_dir(root)?, graft: None, user, recent })
    }

    fn at(&self, path: &RelPath, flags: OFlags) -> io::Result<File> {
        match &self.graft {
            Some(graft) => graft.open(path, flags),
            None => open_beneath(&self.root, path.as_bytes(), flags),
        }
    }

    /// A descriptor that names the inode and gives no access to its content.
    pub fn peek(&self, path: &RelPath) -> io::Result<File> {
        self.at(path, OFlags::PATH)
    }

    pub fn stat(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        match self.peek(path) {
            // What was found by name has a link, though a file in memory counts none.
            Ok(file) => Stat::of(&file).map(|it| Some(Stat { nlink: it.nlink.max(1), ..it })),
            Err(error) if is_absence(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn is_dir(&self, path: &RelPath) -> bool {
        self.at(path, OFlags::PATH | OFlags::DIRECTORY).is_ok()
    }

    /// Opens for reading. It does not block if a FIFO has taken the file's place.
    pub fn open(&self, path: &RelPath) -> io::Result<File> {
        self.at(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)
    }

    pub fn read_link(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(self.peek(path)?, "", Vec::new())?.into_bytes())
    }

    /// A file's content or a symlink's target. `None` for anything else, or beyond `limit`.
    pub fn read(&self, path: &RelPath, limit: u64) -> io::Result<Option<Vec<u8>>> {
        match self.stat(path)?.map(|stat| stat.shape.kind) {
            Some(Kind::File) => inode::read_up_to(&self.open(path)?, limit),
            Some(Kind::Symlink) => self.read_link(path).map(Some),
            _ => Ok(None),
        }
    }

    /// The entries of a directory, or none if there is no directory there.
    pub fn list(&self, path: &RelPath) -> io::Result<Vec<DirEntry>> {
        if let Some(graft) = &self.graft
            && let Some(names) = graft.candidates(path)?
        {
            return self.entries(path, names);
        }
        let dir = match self.at(path, OFlags::RDONLY | OFlags::DIRECTORY) {
            Err(error) if is_absence(&error) => return Ok(Vec::new()),
            dir => Dir::new(dir?)?,
        };
        let mut entries = Vec::new();
        for entry in dir {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let shape = match entry.file_type() {
                _ if matches!(name, b"." | b"..") => continue,
                FileType::Unknown => self.stat(&path.join(name)?)?.map(|stat| stat.shape),
                known => Some(Shape::from_raw(known.as_raw_mode())),
            };
            let listed =
                |shape: Shape| DirEntry { name: name.into(), kind: shape.kind, ino: entry.ino() };
            entries.extend(shape.map(listed));
        }
        if self.is_grafted() && path.is_root() {
            entries.retain(|entry| entry.name != b".git");
            entries.extend(self.entries(path, vec![b".git".into()])?);
        }
        Ok(entries)
    }

    /// What is at `path` now, hashed afresh.
    pub fn version(&self, path: &RelPath) -> io::Result<Option<Version>> {
        let Some(stat) = self.stat(path)? else { return Ok(None) };
        Ok(Some(match stat.shape.kind {
            Kind::File => {
                let (hash, size) = hash_file(&self.open(path)?)?;
                Version::new(stat.shape, size, hash)
            }
            Kind::Symlink => Version::of(stat.shape, &self.read_link(path)?),
            _ => Version::of(stat.shape, b""),
        }))
    }

    /// As [`Self::version`], to be compared with stored versions. Version 0.1 recorded another
    /// hash for sparse content: a file that is one of `known` under that hash gets that hash.
    pub fn version_among(
        &self,
        path: &RelPath,
        known: &[Option<Version>],
    ) -> io::Result<Option<Version>> {
        let Some(now) = self.version(path)? else { return Ok(None) };
        if content::is_sparse_digest(&now.blake3) {
            for &Version { size, blake3, .. } in known.iter().flatten() {
                let may_be_same = size == now.size && !content::is_sparse_digest(&blake3);
                if may_be_same && content::has_hash(&self.open(path)?, &blake3)? {
                    return Ok(Some(Version { blake3, ..now }));
                }
            }
        }
        Ok(Some(now))
    }

    /// Where the project is now.
    pub fn path(&self) -> io::Result<std::path::PathBuf> {
        std::fs::read_link(inode::link_to(&self.root))
    }

    /// The name that an open file has in the project now, after the host has moved it.
    pub fn locate(&self, file: &File) -> Option<RelPath> {
        let root = self.path().ok()?;
        let now = std::fs::read_link(inode::link_to(file)).ok()?;
        let path = match now.strip_prefix(root) {
            Ok(inside) => RelPath::new(inside.as_os_str().as_bytes()).ok()?,
            Err(_) => self.graft.as_ref()?.layout.name_of(&now)?,
        };
        (self.stat(&path).ok()??.id == Stat::of(file).ok()?.id).then_some(path)
    }

    pub fn statfs(&self) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(&self.root)?)
    }

    /// The project's device, if an open file there is no burden to anybody else. A network file
    /// system would keep a removed one under another name.
    pub fn local_device(&self) -> Option<u64> {
        const ZFS: u32 = 0x2fc1_2fc1;
        const LOCAL: [u32; 7] = [
            libc::EXT4_SUPER_MAGIC as u32,
            libc::XFS_SUPER_MAGIC as u32,
            libc::BTRFS_SUPER_MAGIC as u32,
            libc::F2FS_SUPER_MAGIC as u32,
            libc::BCACHEFS_SUPER_MAGIC as u32,
            libc::TMPFS_MAGIC as u32,
            ZFS,
        ];
        let kind = rustix::fs::fstatfs(&self.root).ok()?.f_type as u32;
        Some(Stat::of(&self.root).ok()?.id.dev).filter(|_| LOCAL.contains(&kind))
    }

    /// Flushes the whole file system that holds the project, and its git directory's.
    pub fn sync(&self) -> io::Result<()> {
        self.graft.as_ref().map_or(Ok(()), Graft::sync)?;
        Ok(rustix::fs::syncfs(&self.root)?)
    }
}
