//! The directories of the last few milliseconds. A tool asks about many names in the same few, and
//! with one of them open a name costs one system call, not three.
//!
//! They serve only for looking. To change or open a file, the tree starts from the root again.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::MutexGuard;
use rustix::fs::OFlags;

use super::{Stat, Tree, is_absence};
use crate::path::RelPath;

/// For how long a change by the host can go unnoticed. A request that came this much earlier would
/// have got the same answer.
const FRESH: Duration = Duration::from_millis(5);
const MOST: usize = 32;

#[derive(Default)]
pub struct Recent {
    dirs: HashMap<Box<[u8]>, File>,
    found: HashMap<RelPath, Option<Stat>>,
    since: Option<Instant>,
}

impl Tree {
    fn recent(&self) -> MutexGuard<'_, Recent> {
        let mut recent = self.recent.lock();
        if recent.since.is_none_or(|it| it.elapsed() > FRESH) || recent.dirs.len() >= MOST {
            recent.dirs.clear();
            recent.found.clear();
            recent.since = Some(Instant::now());
        }
        recent
    }

    /// What is at `path`, or was a moment ago. The rules ask this of the same markers for each file
    /// in a directory.
    pub fn had(&self, path: &RelPath) -> Option<Stat> {
        if let Some(known) = self.recent().found.get(path) {
            return *known;
        }
        let found = self.glance(path).ok()?;
        if self.graft.is_none() {
            self.recent.lock().found.insert(path.clone(), found);
        }
        found
    }

    /// As [`Self::stat`], but it may miss that the host has just moved a directory above `path`.
    pub fn glance(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        if self.graft.is_some() || path.is_root() {
            return self.stat(path);
        }
        let (parent, name) = path.split();
        let look = |dir: &File| Stat::at(dir, name).map(|it| Stat { nlink: it.nlink.max(1), ..it });
        let mut recent = self.recent();
        let found = match recent.dirs.get(parent) {
            _ if parent.is_empty() => look(&self.root),
            Some(dir) => look(dir),
            None => {
                let dir = super::open_beneath(&self.root, parent, OFlags::PATH | OFlags::DIRECTORY);
                dir.and_then(|dir| look(recent.dirs.entry(parent.into()).or_insert(dir)))
            }
        };
        match found {
            Err(error) if is_absence(&error) => Ok(None),
            found => found.map(Some),
        }
    }

    /// A name is about to change, or has: nothing at or beneath `path` is known any more.
    pub fn name_changes(&self, path: &RelPath) {
        let mut recent = self.recent.lock();
        recent.dirs.retain(|dir, _| !dir.starts_with(path.as_bytes()));
        recent.found.retain(|known, _| !known.starts_with(path));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rustix::fs::RenameFlags;

    use super::*;
    use crate::tree::Permit;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn a_glance_follows_no_symlink_and_knows_the_trees_own_changes() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("a")).unwrap();
        fs::write(dir.path().join("a/file"), "").unwrap();
        std::os::unix::fs::symlink("a", dir.path().join("link")).unwrap();
        let tree = Tree::plain(dir.path()).unwrap();
        let agrees = || {
            for name in ["a", "a/file", "b/file", "link", "link/file", "a/file/x"].map(path) {
                let fresh = tree.stat(&name).unwrap();
                assert_eq!(
                    (tree.glance(&name).unwrap(), tree.had(&name).is_some()),
                    (fresh, fresh.is_some())
                );
            }
        };
        agrees();
        let [from, to] = ["a", "b"].map(|it| Permit::landing(&path(it)));
        tree.rename(&from, &to, RenameFlags::empty()).unwrap();
        agrees();
        fs::rename(dir.path().join("b"), dir.path().join("a")).unwrap();
        std::thread::sleep(2 * FRESH);
        agrees();
    }
}
