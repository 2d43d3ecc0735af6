//! The real tree. Every access starts at a descriptor that was opened at the start, and follows no
//! symlink, so no state of the project can lead it elsewhere.

#![expect(clippy::disallowed_methods, reason = "opens the project, and only to read")]

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{Dir, FileType, OFlags, StatVfs};
use rustix::io::Errno;

use super::beneath::{DIRECTORY, is_absence, open_beneath, open_dir};
use super::external_git::{ExternalGit, Layout, Root};
use super::lent::Lent;
use super::recent::Recent;
use super::stat::Stat;
use crate::bytes::show;
use crate::content::{self, ReadFile, hash_file, link_to};
use crate::error::Doing;
use crate::path::RelPath;
use crate::version::{Kind, Shape, Version};

/// Clones share their descriptors, and any thread may use one.
#[derive(Clone)]
pub struct Tree {
    root: Arc<File>,
    external_git: Option<Arc<ExternalGit>>,
    recent: Arc<Mutex<Recent>>,
    /// Only a draft has it. `root` is then the draft's copy of the project.
    lent: Option<Arc<Lent>>,
}

#[derive(Debug, Clone)]
pub struct DirEntry {
    pub name: Vec<u8>,
    pub kind: Kind,
    pub ino: u64,
}

impl Tree {
    /// A project. If its `.git` leads to a git directory elsewhere, `.git` is that directory.
    pub fn new(root: &Path) -> io::Result<Self> {
        let tree = Self::plain(root)?;
        let external_git = Layout::find(root).map(|layout| ExternalGit::new(&tree.root, layout));
        Ok(Self { external_git: external_git.transpose()?.map(Arc::new), ..tree })
    }

    /// As [`Self::new`], with an error for a person.
    pub fn of_project(root: &Path) -> crate::error::Result<Self> {
        Self::new(root).doing(format_args!("open {}", show(root)))
    }

    /// A directory just as it is, with nothing from outside it.
    pub fn plain(root: &Path) -> io::Result<Self> {
        Ok(Self {
            root: open_dir(root)?.into(),
            external_git: None,
            recent: Arc::default(),
            lent: None,
        })
    }

    /// A draft's `copy` of the project, with what the `host` has at the paths that are `lent`.
    pub fn of_draft(copy: &Path, host: Self, lent: BTreeSet<RelPath>) -> io::Result<Self> {
        Ok(Self { lent: Some(Lent::new(host, lent).into()), ..Self::plain(copy)? })
    }

    pub fn is_draft(&self) -> bool {
        self.lent.is_some()
    }

    /// The real tree, also if this is a draft of it.
    pub fn host(&self) -> &Self {
        self.lent.as_ref().map_or(self, |lent| lent.host())
    }

    /// Whether nothing at or beneath `path` can ever change, because it is a draft's own copy.
    pub fn is_fixed(&self, path: &RelPath) -> bool {
        self.lent.as_ref().is_some_and(|lent| !lent.has(path) && !lent.has_beneath(path))
    }

    fn lender(&self, path: &RelPath) -> Option<&Self> {
        self.lent.as_ref().filter(|lent| lent.has(path)).map(|lent| lent.host())
    }

    /// The git directory that `.git` stands for, if that is outside the project.
    pub fn external_git(&self) -> Option<&ExternalGit> {
        self.external_git.as_deref()
    }

    /// The content of `HEAD` in each other work tree of the repository that `.git` does not show.
    pub fn foreign_heads(&self) -> Vec<Vec<u8>> {
        self.external_git().map(ExternalGit::foreign_heads).unwrap_or_default()
    }

    /// A path to one of the directories from which accesses start.
    pub(crate) fn link_to_root(&self, root: Root) -> PathBuf {
        link_to(self.external_git().map_or(&*self.root, |git| git.dir(root)))
    }

    fn at(&self, path: &RelPath, flags: OFlags) -> io::Result<File> {
        if let Some(host) = self.lender(path) {
            return host.at(path, flags);
        }
        match self.external_git() {
            Some(git) => git.open(path, flags),
            None => open_beneath(&self.root, path.as_bytes(), flags),
        }
    }

    /// A descriptor that names the inode and gives no access to its content.
    pub fn inode(&self, path: &RelPath) -> io::Result<ReadFile> {
        self.at(path, OFlags::PATH).map(ReadFile::from)
    }

    pub fn exists(&self, path: &RelPath) -> bool {
        self.at(path, OFlags::PATH).is_ok()
    }

    pub fn stat(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        found_by_name(self.at(path, OFlags::PATH).and_then(|file| Stat::of(&file)))
    }

    /// As [`Self::stat`] with one system call, not three. It may miss that the host has moved a
    /// directory above `path` in the last few milliseconds.
    pub fn stat_quickly(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        if let Some(host) = self.lender(path) {
            return host.stat_quickly(path);
        }
        if self.external_git.is_some() || path.is_root() {
            return self.stat(path);
        }
        found_by_name(self.recent.lock().stat(&self.root, path))
    }

    /// What is at `path`, or was a few milliseconds ago. The rules ask this of the same markers for
    /// each file in a directory.
    pub fn stat_cached(&self, path: &RelPath) -> Option<Stat> {
        if let Some(host) = self.lender(path) {
            return host.stat_cached(path);
        }
        if self.external_git.is_some() || path.is_root() {
            return self.stat(path).ok()?;
        }
        let mut recent = self.recent.lock();
        if let Some(known) = recent.known(path) {
            return known;
        }
        let found = found_by_name(recent.stat(&self.root, path)).ok()?;
        recent.remember(path, found);
        found
    }

    /// A name has changed, so the two quick forms of `stat` must forget all at and beneath it.
    pub fn forget_cached(&self, path: &RelPath) {
        self.recent.lock().forget(path);
        self.lent.iter().for_each(|lent| lent.host().forget_cached(path));
    }

    /// Fails with `ESTALE` unless `path` still has the file that had `before`, unchanged. A
    /// directory's entries may differ.
    pub fn expect(&self, path: &RelPath, before: Option<&Stat>) -> io::Result<()> {
        let state = |stat: &Stat| (stat.id, (!stat.is_dir()).then(|| stat.stamp()));
        if self.stat_quickly(path)?.as_ref().map(state) == before.map(state) {
            Ok(())
        } else {
            Err(Errno::STALE.into())
        }
    }

    pub fn is_dir(&self, path: &RelPath) -> bool {
        self.at(path, DIRECTORY).is_ok()
    }

    /// Opens for reading. It does not block if a FIFO has taken the file's place.
    pub fn open(&self, path: &RelPath) -> io::Result<ReadFile> {
        self.at(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).map(ReadFile::from)
    }

    pub fn read_link(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        self.inode(path)?.read_link()
    }

    /// A file's content or a symlink's target. `None` for anything else, or beyond `limit`.
    pub fn read(&self, path: &RelPath, limit: u64) -> io::Result<Option<Vec<u8>>> {
        match self.stat(path)?.map(|stat| stat.shape.kind) {
            Some(Kind::File) => content::read_up_to(&self.open(path)?, limit),
            Some(Kind::Symlink) => self.read_link(path).map(Some),
            _ => Ok(None),
        }
    }

    /// The entries of a directory, or none if there is no directory there.
    pub fn list(&self, path: &RelPath) -> io::Result<Vec<DirEntry>> {
        if let Some(host) = self.lender(path) {
            return host.list(path);
        }
        if let Some(git) = self.external_git()
            && let Some(names) = git.candidates(path)?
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
        if let Some(lent) = &self.lent {
            entries.extend(self.entries(path, lent.names_in(path))?);
        }
        if self.external_git.is_some() && path.is_root() {
            entries.retain(|entry| entry.name != b".git");
            entries.extend(self.entries(path, vec![b".git".into()])?);
        }
        Ok(entries)
    }

    /// The entries for those of `names` that `dir` has.
    fn entries(&self, dir: &RelPath, names: Vec<Vec<u8>>) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for name in names {
            if let Some(stat) = self.stat(&dir.join(&name)?)? {
                entries.push(DirEntry { name, kind: stat.shape.kind, ino: stat.id.ino });
            }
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
    pub fn path(&self) -> io::Result<PathBuf> {
        std::fs::read_link(link_to(&self.host().root))
    }

    /// The name that an open file has in the project now, after the host has moved it.
    pub fn locate(&self, file: &ReadFile) -> Option<RelPath> {
        let root = self.path().ok()?;
        let now = std::fs::read_link(link_to(file)).ok()?;
        let path = match now.strip_prefix(root) {
            Ok(inside) => RelPath::new(inside.as_os_str().as_bytes()).ok()?,
            Err(_) => self.external_git()?.layout().name_of(&now)?,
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
        let device = Stat::of(&self.root).ok()?.id.dev;
        LOCAL.contains(&kind).then_some(device)
    }

    /// Flushes the whole file system that holds the project, and its git directory's.
    pub fn sync(&self) -> io::Result<()> {
        self.external_git().map_or(Ok(()), ExternalGit::sync)?;
        Ok(rustix::fs::syncfs(&self.root)?)
    }
}

/// What was found by name has a link, though a file in memory counts none.
fn found_by_name(stat: io::Result<Stat>) -> io::Result<Option<Stat>> {
    match stat {
        Ok(stat) => Ok(Some(Stat { nlink: stat.nlink.max(1), ..stat })),
        Err(error) if is_absence(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::tree::recent::FRESH;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn the_quick_forms_of_stat_follow_no_symlink_and_catch_up() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("a")).unwrap();
        fs::write(dir.path().join("a/file"), "").unwrap();
        std::os::unix::fs::symlink("a", dir.path().join("link")).unwrap();
        let tree = Tree::plain(dir.path()).unwrap();
        let agrees = || {
            for name in ["a", "a/file", "b/file", "link", "link/file", "a/file/x"].map(path) {
                let fresh = tree.stat(&name).unwrap();
                assert_eq!(tree.stat_quickly(&name).unwrap(), fresh);
                assert_eq!(tree.stat_cached(&name).is_some(), fresh.is_some());
            }
        };
        agrees();
        fs::rename(dir.path().join("a"), dir.path().join("b")).unwrap();
        ["a", "b"].iter().for_each(|name| tree.forget_cached(&path(name)));
        agrees();
        fs::rename(dir.path().join("b"), dir.path().join("a")).unwrap();
        std::thread::sleep(2 * FRESH);
        agrees();
    }
}
