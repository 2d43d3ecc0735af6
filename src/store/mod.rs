//! Content kept in files named by its hash: what was rejected, overwritten or deleted.
//!
//! A blob appears under its name whole or not at all. Storing does not wait for the disk, since
//! it is on the path of ordinary writes: approval and unmount flush the state directory.

#![expect(clippy::disallowed_methods, reason = "owns the store")]

mod limit;
mod sweep;
mod want;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
pub use limit::{Limit, Measurement, bytes_in};
use sweep::Saving;
pub use sweep::Sweeping;
use tempfile::NamedTempFile;
pub use want::Want;

use crate::bytes::show;
pub use crate::content::hash_file;
use crate::content::{self, ReadAt, ReadFile, Readable};
use crate::error::{Doing, Result};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Hash, Kind, Version};

/// A smaller file is read once, into memory.
const SMALL: usize = 16 << 10;

/// Clones know of each other's work, so that one can drop old content while another saves.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    saving: Arc<Saving>,
}

pub struct Blob {
    pub hash: Hash,
    pub size: u64,
    /// Less than `size` for a sparse file.
    pub on_disk: u64,
    pub saved: Timestamp,
}

#[derive(Debug, Default)]
pub struct Verified {
    pub blobs: u64,
    /// The files that do not have the content that their names promise.
    pub bad: Vec<PathBuf>,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        make_dir(dir).doing(format_args!("create {}", show(dir)))?;
        Ok(Self { dir: dir.into(), saving: Arc::default() })
    }

    pub fn path(&self, hash: &Hash) -> PathBuf {
        let name = hash.to_hex();
        self.dir.join(&name[..2]).join(name.as_str())
    }

    pub fn get(&self, hash: &Hash) -> io::Result<ReadFile> {
        File::open(self.path(hash)).map(ReadFile::from)
    }

    /// Stores a file's content. The hash and size are of the bytes that were stored, even if the
    /// file changes meanwhile.
    pub fn put(&self, from: &impl Readable) -> io::Result<(Hash, u64)> {
        let mut small = [0; SMALL];
        if let Some(size) = read_whole(from, &mut small)? {
            return Ok((self.put_bytes(&small[..size])?, size as u64));
        }
        let (hash, size) = hash_file(from)?;
        self.saving.note(hash);
        if self.has(&hash, size) {
            return Ok((hash, size));
        }
        let _copying = self.saving.begin_copy();
        let copy = NamedTempFile::new_in(&self.dir)?;
        let (hash, size) = content::copy_and_hash(from, copy.as_file())?;
        self.saving.note(hash);
        self.keep(copy, &hash)?;
        Ok((hash, size))
    }

    /// The content of a file's version, if the store has it whole and it is no larger than `limit`.
    pub fn read(&self, version: Version, limit: u64) -> Option<Vec<u8>> {
        let content = content::read_up_to(&self.get(&version.blake3).ok()?, limit).ok()??;
        (version.kind == Kind::File && content::hash_bytes(&content) == version.blake3)
            .then_some(content)
    }

    /// Stores `version` if the file begins with its content. Returns whether it does.
    pub fn put_start(&self, from: &impl Readable, version: &Version) -> io::Result<bool> {
        self.saving.note(version.blake3);
        let _copying = self.saving.begin_copy();
        let copy = NamedTempFile::new_in(&self.dir)?;
        if content::copy_start(from, version.size, copy.as_file())?.0 != version.blake3 {
            return Ok(false);
        }
        self.keep(copy, &version.blake3).map(|()| true)
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = content::hash_bytes(bytes);
        self.saving.note(hash);
        if !self.has(&hash, bytes.len() as u64) {
            let _copying = self.saving.begin_copy();
            let copy = NamedTempFile::new_in(&self.dir)?;
            copy.as_file().write_all(bytes)?;
            self.keep(copy, &hash)?;
        }
        Ok(hash)
    }

    /// Stores what the real tree has at `path`, if it is of this kind and has any content.
    pub fn put_real(&self, tree: &Tree, path: &RelPath, kind: Kind) -> io::Result<()> {
        match tree.stat(path)?.map(|stat| stat.shape.kind).filter(|now| *now == kind) {
            Some(Kind::File) => self.put(&tree.open(path)?).map(drop),
            Some(Kind::Symlink) => self.put_bytes(&tree.read_link(path)?).map(drop),
            _ => Ok(()),
        }
    }

    /// Moves in a regular file of the state directory, which nothing may write any more.
    pub fn adopt(&self, file: &Path, hash: &Hash) -> io::Result<()> {
        self.saving.note(*hash);
        fs::set_permissions(file, Permissions::from_mode(0o600))?;
        fs::rename(file, self.make_room(hash)?)
    }

    /// Call it before looking for content to drop. What is saved from then on stays.
    pub fn begin_sweep(&self) -> Sweeping<'_> {
        self.saving.begin_sweep()
    }

    /// Removes the unfinished copies that a crash has left. While a copy is under way it does
    /// nothing, since it could not tell that one from them.
    pub fn remove_leftovers(&self) -> io::Result<()> {
        let Some(_no_copies) = self.saving.exclude_copies() else { return Ok(()) };
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub fn blobs(&self) -> io::Result<Vec<Blob>> {
        let mut blobs = Vec::new();
        for dir in fs::read_dir(&self.dir)? {
            let dir = dir?;
            if !dir.file_type()?.is_dir() {
                continue;
            }
            for file in fs::read_dir(dir.path())? {
                let file = file?;
                let Some(hash) = self.hash_at(&file.path()) else { continue };
                // An adopted file keeps the modification time that its writer chose.
                let meta = file.metadata()?;
                let saved = Timestamp::from_second(meta.ctime()).map_err(io::Error::other)?;
                blobs.push(Blob { hash, size: meta.len(), on_disk: limit::on_disk(&meta), saved });
            }
        }
        Ok(blobs)
    }

    /// Hashes every blob again, and calls `step` for each. Its memory does not grow with the store.
    pub fn verify(&self, mut step: impl FnMut()) -> Result<Verified> {
        let listing = format!("list {}", show(&self.dir));
        let list = |dir: &Path| fs::read_dir(dir).doing(&listing);
        let mut verified = Verified::default();
        // The files at the top are copies in progress.
        for dir in list(&self.dir)? {
            let Some(dir) = Some(dir.doing(&listing)?.path()).filter(|path| path.is_dir()) else {
                continue;
            };
            for blob in list(&dir)? {
                let blob = blob.doing(&listing)?.path();
                step();
                verified.blobs += 1;
                if !self.is_intact(&blob) {
                    verified.bad.push(blob);
                }
            }
        }
        Ok(verified)
    }

    /// The hash whose content belongs at `blob`, if any does.
    fn hash_at(&self, blob: &Path) -> Option<Hash> {
        let hash = Hash::from_hex(blob.file_name()?.as_encoded_bytes()).ok()?;
        (self.path(&hash) == blob).then_some(hash)
    }

    fn is_intact(&self, blob: &Path) -> bool {
        let Some(hash) = self.hash_at(blob) else { return false };
        File::open(blob).and_then(|file| content::has_hash(&file, &hash)).unwrap_or(false)
    }

    /// The size tells a blob from the empty file that a power loss can leave under its name.
    pub fn has(&self, hash: &Hash, size: u64) -> bool {
        fs::metadata(self.path(hash)).is_ok_and(|blob| blob.len() == size)
    }

    fn keep(&self, copy: NamedTempFile, hash: &Hash) -> io::Result<()> {
        if let Err(first) = copy.persist(self.path(hash)) {
            first.file.persist(self.make_room(hash)?)?;
        }
        Ok(())
    }

    fn make_room(&self, hash: &Hash) -> io::Result<PathBuf> {
        let path = self.path(hash);
        path.parent().map_or(Ok(()), make_dir)?;
        Ok(path)
    }
}

fn make_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// The file's size, if all of it is now in `buffer`.
fn read_whole(file: &impl Readable, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    let mut size = 0;
    while size < buffer.len() {
        match ReadAt::new(file, size as u64).read(&mut buffer[size..])? {
            0 => return Ok(Some(size)),
            read => size += read,
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store() -> (tempfile::TempDir, Store) {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("store")).unwrap();
        (dir, store)
    }

    #[test]
    fn put_stores_the_whole_file_whatever_its_offset() {
        let (_dir, store) = store();
        let content = [vec![7; 100_000], vec![0; 200_000]].concat();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let (hash, size) = store.put(&file).unwrap();
        assert_eq!((hash, size), (blake3::hash(&content), 300_000));
        assert_eq!(fs::read(store.path(&hash)).unwrap(), content);
    }

    #[test]
    fn an_adopted_file_is_readable_whatever_its_mode_was() {
        let (dir, store) = store();
        let (file, hash) = (dir.path().join("held"), blake3::hash(b"held"));
        fs::write(&file, "held").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o111)).unwrap();
        store.adopt(&file, &hash).unwrap();
        assert!(!file.exists());
        assert_eq!(store.get(&hash).unwrap().metadata().unwrap().permissions().mode(), 0o100600);
    }

    #[test]
    fn a_truncated_blob_is_reported_and_storing_it_again_heals_it() {
        let (_dir, store) = store();
        let hash = store.put_bytes(b"one").unwrap();
        store.put_bytes(b"two").unwrap();
        fs::write(store.path(&hash), "").unwrap();
        let verified = store.verify(|| ()).unwrap();
        assert_eq!((verified.blobs, verified.bad), (2, vec![store.path(&hash)]));
        store.put_bytes(b"one").unwrap();
        assert!(store.verify(|| ()).unwrap().bad.is_empty());
    }
}
