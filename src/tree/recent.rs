//! The directories of the last few milliseconds. A tool asks about many names in the same few, and
//! with one of them open a name costs one system call, not three.
//!
//! They serve only for looking. To change or open a file, holdfs starts from the root again.

#![expect(clippy::disallowed_methods, reason = "opens the project, and only to read")]

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::beneath::{DIRECTORY, open_beneath};
use super::stat::Stat;
use crate::path::RelPath;

/// For how long a change by the host can go unnoticed. A request that came this much earlier would
/// have got the same answer.
pub const FRESH: Duration = Duration::from_millis(5);
const MOST_DIRECTORIES: usize = 32;

#[derive(Default)]
pub struct Recent {
    dirs: HashMap<Box<[u8]>, File>,
    found: HashMap<RelPath, Option<Stat>>,
    since: Option<Instant>,
}

impl Recent {
    fn expire(&mut self) {
        let is_old = self.since.is_none_or(|since| since.elapsed() > FRESH);
        if is_old || self.dirs.len() >= MOST_DIRECTORIES {
            self.dirs.clear();
            self.found.clear();
            self.since = Some(Instant::now());
        }
    }

    /// What [`Self::remember`] was told of `path`, if that was only a moment ago.
    pub fn known(&mut self, path: &RelPath) -> Option<Option<Stat>> {
        self.expire();
        self.found.get(path).copied()
    }

    pub fn remember(&mut self, path: &RelPath, found: Option<Stat>) {
        self.found.insert(path.clone(), found);
    }

    pub fn stat(&mut self, root: &File, path: &RelPath) -> io::Result<Stat> {
        self.expire();
        let (parent, name) = path.split();
        if parent.is_empty() {
            return Stat::at(root, name);
        }
        if let Some(dir) = self.dirs.get(parent) {
            return Stat::at(dir, name);
        }
        let dir = open_beneath(root, parent, DIRECTORY)?;
        Stat::at(&*self.dirs.entry(parent.into()).or_insert(dir), name)
    }

    pub fn forget(&mut self, path: &RelPath) {
        self.dirs.retain(|dir, _| !dir.starts_with(path.as_bytes()));
        self.found.retain(|known, _| !known.starts_with(path));
    }
}
