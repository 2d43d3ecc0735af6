//! What an `fsync` must bring to the disk: the file, its name, its records, and the old content
//! that is not known to be there yet.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::content::ReadFile;
use crate::store::Store;
use crate::version::{Hash, Version};

/// Beyond this many saved files, one flush of their file system is cheaper than one for each.
const FEW: usize = 32;

/// The old content that views have saved. It counts as flushed only once a flush has succeeded, so
/// an `fsync` that overtakes another one does that work too.
#[derive(Default)]
pub struct Unflushed {
    /// The last few that were saved, newest first.
    latest: VecDeque<Hash>,
    saved: u64,
    /// How many of the first `saved` are on the disk.
    flushed: Arc<AtomicU64>,
}

impl Unflushed {
    pub fn add(&mut self, old: &Version) {
        if old.has_content() {
            self.latest.truncate(FEW - 1);
            self.latest.push_front(old.blake3);
            self.saved += 1;
        }
    }

    /// The work of bringing `files` to the disk, after the old content and the journal.
    pub fn flush(&self, store: &Store, journal: Arc<File>, files: Vec<ReadFile>) -> Flush {
        let (saved, flushed) = (self.saved, self.flushed.clone());
        Flush { old_content: self.paths(store), saved, flushed, journal, files }
    }

    /// The files to flush and the directories that name them, or `None` if there are too many.
    fn paths(&self, store: &Store) -> Option<BTreeSet<PathBuf>> {
        let owed = (self.saved - self.flushed.load(Ordering::Acquire)) as usize;
        let mut paths = BTreeSet::new();
        for hash in self.latest.iter().take(owed) {
            paths.extend(store.path(hash).ancestors().take(3).map(Path::to_owned));
        }
        (owed <= FEW).then_some(paths)
    }
}

/// The work of an `fsync`, to be done outside the lock.
pub struct Flush {
    old_content: Option<BTreeSet<PathBuf>>,
    saved: u64,
    flushed: Arc<AtomicU64>,
    journal: Arc<File>,
    files: Vec<ReadFile>,
}

impl Flush {
    pub fn run(self) -> io::Result<()> {
        match &self.old_content {
            Some(paths) => paths.iter().try_for_each(|path| self.sync_stored(path))?,
            None => rustix::fs::syncfs(&self.journal)?,
        }
        self.flushed.fetch_max(self.saved, Ordering::Release);
        self.journal.sync_all()?;
        self.files.iter().try_for_each(|file| file.sync_all())
    }

    fn sync_stored(&self, path: &Path) -> io::Result<()> {
        match File::open(path) {
            Ok(file) => file.sync_all(),
            // `gc` has dropped it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            // No descriptor may be left. The journal is on the store's file system.
            Err(_) => Ok(rustix::fs::syncfs(&self.journal)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::version::Shape;

    #[test]
    fn old_content_is_owed_until_a_flush_that_began_after_it_has_run() {
        let state = tempfile::tempdir().unwrap();
        let (store, journal) =
            (Store::open(state.path()).unwrap(), Arc::new(tempfile::tempfile().unwrap()));
        let [first, second] = [b"1", b"2"].map(|text| Version::of(Shape::FILE, text));
        let owed = |unflushed: &Unflushed| {
            let paths = unflushed.paths(&store)?;
            Some([first, second].map(|old| paths.contains(&store.path(&old.blake3))))
        };
        let mut unflushed = Unflushed::default();
        unflushed.add(&first);
        let flush = unflushed.flush(&store, journal, Vec::new());
        unflushed.add(&second);
        assert_eq!(owed(&unflushed), Some([true, true]));
        flush.run().unwrap();
        assert_eq!(owed(&unflushed), Some([false, true]));
        (0..FEW).for_each(|_| unflushed.add(&first));
        assert_eq!(owed(&unflushed), None, "so many are flushed with their file system");
    }
}
