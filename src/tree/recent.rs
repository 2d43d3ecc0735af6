//! The directories of the last few milliseconds. A tool asks about many names in the same few, and
//! with one of them open a name costs one system call, not three.
//!
//! They serve only for looking. Every change, and every open, starts from the root again.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::{Stat, Tree, is_absence};
use crate::path::RelPath;

/// For how long the host's move of a directory can go unnoticed. A look that was this much earlier
/// would have given the same answer.
const FRESH: Duration = Duration::from_millis(2);
const MOST: usize = 32;

#[derive(Default)]
pub struct Recent {
    dirs: HashMap<Box<[u8]>, File>,
    since: Option<Instant>,
}

impl Tree {
    /// As [`Self::stat`], but it may miss that the host has just moved a directory above `path`.
    pub fn glance(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        if self.graft.is_some() || path.is_root() {
            return self.stat(path);
        }
        let (parent, name) = path.split();
        let look = |dir: &File| Stat::at(dir, name).map(|it| Stat { nlink: it.nlink.max(1), ..it });
        let mut recent = self.recent.lock();
        if recent.since.is_some_and(|it| it.elapsed() > FRESH) || recent.dirs.len() >= MOST {
            *recent = Recent::default();
        }
        let found = match recent.dirs.get(parent) {
            _ if parent.is_empty() => look(&self.root),
            Some(dir) => look(dir),
            None => {
                recent.since.get_or_insert_with(Instant::now);
                let dir = super::open_beneath(&self.root, parent, OFlags::PATH | OFlags::DIRECTORY);
                dir.and_then(|dir| look(recent.dirs.entry(parent.into()).or_insert(dir)))
            }
        };
        match found {
            Err(error) if is_absence(&error) => Ok(None),
            found => found.map(Some),
        }
    }

    /// A name is about to change, or has: `path` may no longer be the directory that it was.
    pub fn name_changes(&self, path: &RelPath) {
        self.recent.lock().dirs.retain(|dir, _| !dir.starts_with(path.as_bytes()));
    }
}
