//! What one view has changed.
//!
//! A view remembers the size and times with which it left each real file. A file that has other
//! ones was written by the host, another view or another run, and must be saved before it changes.
//! So must one that another jail of the view wrote, or that a savepoint has.

use foldhash::{HashMap, HashSet};

use crate::store::Want;
use crate::tree::{FileId, Stamp, Stat};
use crate::version::{Hash, Version};

#[derive(Default)]
pub struct Written {
    anything: bool,
    left: HashMap<FileId, Left>,
    /// The real files that it has created, any of which may be the temporary file of a save.
    made: HashSet<FileId>,
}

/// A real file as the view left it.
struct Left {
    stamp: Stamp,
    /// The jail that wrote it last, if that is known.
    jail: Option<u64>,
    /// Whether it, or the start of it, still has to be saved.
    want: Want,
    /// The hash and size in its `write` record, until it is next written.
    digest: Option<(Hash, u64)>,
}

impl Left {
    fn is_of_other_than(&self, jail: Option<u64>) -> bool {
        self.jail.zip(jail).is_some_and(|(writer, jail)| writer != jail)
    }
}

impl Written {
    pub fn anything(&self) -> bool {
        self.anything
    }

    /// One of its changes is on the record.
    pub fn note_record(&mut self) {
        self.anything = true;
    }

    /// Whether a real file is as this view left it.
    pub fn is_own(&self, stat: &Stat) -> bool {
        self.stamp_of(stat.id) == Some(stat.stamp())
    }

    pub fn stamp_of(&self, file: FileId) -> Option<Stamp> {
        self.left.get(&file).map(|left| left.stamp)
    }

    /// Whether a real file is as this view left it, and no other jail than `jail` did that.
    pub fn is_own_of(&self, stat: &Stat, jail: Option<u64>) -> bool {
        self.is_own(stat) && !self.left[&stat.id].is_of_other_than(jail)
    }

    /// Why `jail` would have to save a real file before it overwrites that.
    pub fn want(&self, stat: &Stat, jail: Option<u64>) -> Want {
        if self.is_own_of(stat, jail) { self.left[&stat.id].want } else { Want::Theirs }
    }

    /// A savepoint has each of the files as it is now.
    pub fn want_all(&mut self, want: Want) {
        self.left.values_mut().for_each(|left| left.want = left.want.max(want));
    }

    /// The version of a file that is as this view left it, if that is on the record.
    pub fn version(&self, stat: &Stat) -> Option<Version> {
        let (hash, size) = self.left.get(&stat.id)?.digest?;
        (self.is_own(stat) && size == stat.size).then(|| Version::new(stat.shape, size, hash))
    }

    /// `jail` has made a real file, or is about to write to it.
    pub fn begin(&mut self, stat: &Stat, jail: Option<u64>, want: Want) {
        self.left.insert(stat.id, Left { stamp: stat.stamp(), jail, want, digest: None });
    }

    pub fn note_written(&mut self, stat: &Stat) {
        if let Some(left) = self.left.get_mut(&stat.id) {
            (left.stamp, left.digest) = (stat.stamp(), None);
        }
    }

    /// The file has other times, and the same content.
    pub fn note_touched(&mut self, stat: &Stat) {
        if let Some(left) = self.left.get_mut(&stat.id) {
            left.stamp = stat.stamp();
        }
    }

    pub fn note_digest(&mut self, file: FileId, digest: (Hash, u64)) {
        if let Some(left) = self.left.get_mut(&file) {
            left.digest = Some(digest);
        }
    }

    pub fn note_made(&mut self, file: FileId) {
        self.made.insert(file);
    }

    pub fn has_made(&self, file: FileId) -> bool {
        self.made.contains(&file)
    }

    /// The file has gone, and another may get its inode number.
    pub fn forget(&mut self, file: FileId) {
        self.left.remove(&file);
        self.made.remove(&file);
    }

    pub fn forget_all(&mut self) {
        self.left.clear();
        self.made.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_is_the_views_own_only_until_somebody_else_writes_it() {
        let (mut written, mut file) = (Written::default(), tempfile::tempfile().unwrap());
        assert!(!written.is_own(&Stat::of(&file).unwrap()));
        written.begin(&Stat::of(&file).unwrap(), None, Want::No);
        assert!(written.is_own(&Stat::of(&file).unwrap()));
        file.write_all(b"the host's").unwrap();
        assert!(!written.is_own(&Stat::of(&file).unwrap()));
    }
}
