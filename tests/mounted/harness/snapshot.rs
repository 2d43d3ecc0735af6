//! What a tree had at one moment, to tell later what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Dir;

/// Each path's type and mode, with its content or target.
type Entries = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub struct Snapshot {
    root: PathBuf,
    entries: Entries,
}

impl Snapshot {
    pub fn of(dir: &Dir) -> Self {
        Self { root: dir.root.clone(), entries: walk(&dir.root) }
    }

    /// The paths that have since been made, removed or altered, in order.
    pub fn changed(&self) -> Vec<String> {
        let now = walk(&self.root);
        let paths: BTreeSet<_> = self.entries.keys().chain(now.keys()).collect();
        let changed = paths.into_iter().filter(|&path| self.entries.get(path) != now.get(path));
        changed.map(|path| path.strip_prefix(&self.root).unwrap().display().to_string()).collect()
    }
}

pub(super) fn walk(dir: &Path) -> Entries {
    let mut entries = Entries::new();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        let metadata = path.symlink_metadata().unwrap();
        let mut content = Vec::new();
        if metadata.is_dir() {
            entries.append(&mut walk(&path));
        } else if metadata.is_symlink() {
            content = path.read_link().unwrap().into_os_string().into_vec();
        } else if metadata.is_file() {
            content = fs::read(&path).unwrap();
        }
        entries.insert(path, (metadata.mode(), content));
    }
    entries
}
