//! What one view has changed.
//!
//! A view remembers the size and times with which it left each real file. A file that has other
//! ones was written by the host, another view or another run, and must be saved before it changes.

use foldhash::{HashMap, HashSet};

use crate::tree::{FileId, Stamp, Stat};

#[derive(Default)]
pub struct Written {
    anything: bool,
    /// Real files as it left them. What they had before is saved already.
    stamps: HashMap<FileId, Stamp>,
    /// The real files that it has created, any of which may be the temporary file of a save.
    made: HashSet<FileId>,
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
        self.stamps.get(&file).copied()
    }

    /// Notes that a real file is as this view made it.
    pub fn note(&mut self, stat: &Stat) {
        self.stamps.insert(stat.id, stat.stamp());
    }

    pub fn note_made(&mut self, file: FileId) {
        self.made.insert(file);
    }

    pub fn has_made(&self, file: FileId) -> bool {
        self.made.contains(&file)
    }

    /// The file has gone, and another may get its inode number.
    pub fn forget(&mut self, file: FileId) {
        self.stamps.remove(&file);
        self.made.remove(&file);
    }

    pub fn forget_all(&mut self) {
        self.stamps.clear();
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
        written.note(&Stat::of(&file).unwrap());
        assert!(written.is_own(&Stat::of(&file).unwrap()));
        file.write_all(b"the host's").unwrap();
        assert!(!written.is_own(&Stat::of(&file).unwrap()));
    }
}
