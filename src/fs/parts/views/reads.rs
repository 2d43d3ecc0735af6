//! The versions of files that one view has read, and those of them that wait to be scanned.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::content::ReadFile;
use crate::fs::parts::caller::ViewId;
use crate::holding::{Backing, Overlay};
use crate::origins::{self, Flag};
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};

#[derive(Default)]
pub struct Reads {
    seen: HashMap<RelPath, Stamp>,
    /// A file stays here while it is being scanned, so that settling cannot miss it.
    unscanned: BTreeMap<RelPath, (Backing, Stat)>,
}

/// A file to scan outside the lock.
pub struct Scan {
    pub view: ViewId,
    pub path: RelPath,
    pub stat: Stat,
    file: Option<ReadFile>,
    pub flags: Vec<Flag>,
}

impl Scan {
    pub fn run(&mut self) {
        if let Some(file) = self.file.take() {
            match origins::scan(&file, self.stat.size) {
                Ok(flags) => self.flags = flags,
                Err(error) => log::warn!("cannot scan {:?}: {error}", self.path),
            }
        }
    }
}

impl Reads {
    pub fn has_seen(&self, path: &RelPath, stat: &Stat) -> bool {
        self.seen.get(path) == Some(&stat.stamp())
    }

    pub fn has_seen_any_version(&self, path: &RelPath) -> bool {
        self.seen.contains_key(path)
    }

    pub fn note_seen(&mut self, path: &RelPath, stat: &Stat) {
        self.seen.insert(path.clone(), stat.stamp());
    }

    /// Returns whether it is the only one that waits.
    pub fn queue_scan(&mut self, path: &RelPath, backing: Backing, stat: Stat) -> bool {
        self.unscanned.insert(path.clone(), (backing, stat));
        self.unscanned.len() == 1
    }

    pub fn count_unscanned(&self) -> usize {
        self.unscanned.len()
    }

    /// The files at and beneath `top` that wait to be scanned.
    pub fn unscanned_within(&self, top: &RelPath) -> impl Iterator<Item = &RelPath> + use<'_> {
        let beneath = (!self.unscanned.is_empty())
            .then(|| self.unscanned.range::<[u8], _>(top.beneath().bounds()));
        self.unscanned
            .get_key_value(top)
            .into_iter()
            .chain(beneath.into_iter().flatten())
            .map(|(path, _)| path)
    }

    pub fn open_scan(&self, view: ViewId, overlay: Overlay, path: &RelPath) -> Option<Scan> {
        let (backing, stat) = *self.unscanned.get(path)?;
        let file = match backing {
            Backing::Held(object) => overlay.holding.files().open(object),
            _ => overlay.tree.open(path),
        };
        // What the host has put there since was not read.
        let is_same = |now: Stat| (now.id, now.size, now.mtime) == (stat.id, stat.size, stat.mtime);
        let file = file.ok().filter(|file| Stat::of(file).is_ok_and(is_same));
        Some(Scan { view, path: path.clone(), stat, file, flags: Vec::new() })
    }

    /// False if the file has been scanned or read anew since the scan began.
    pub fn finish_scan(&mut self, scan: &Scan) -> bool {
        let is_current = self.unscanned.get(&scan.path).is_some_and(|(_, stat)| *stat == scan.stat);
        if is_current {
            self.unscanned.remove(&scan.path);
        }
        is_current
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_read_anew_during_its_scan_still_waits() {
        let old = Stat::of(&tempfile::tempfile().unwrap()).unwrap();
        let (new, backing) = (Stat { size: 1, ..old }, Backing::Held(1));
        let [dir, path, beside] = ["a", "a/file", "ab"].map(|name| RelPath::new(name).unwrap());
        let scan = |stat| Scan {
            view: ViewId(1),
            path: path.clone(),
            stat,
            file: None,
            flags: Vec::new(),
        };
        let mut reads = Reads::default();
        reads.note_seen(&path, &old);
        assert!(reads.has_seen(&path, &old) && !reads.has_seen(&path, &new));
        assert!(reads.queue_scan(&path, backing, old) && !reads.queue_scan(&beside, backing, old));
        reads.queue_scan(&path, backing, new);
        assert!(!reads.finish_scan(&scan(old)));
        assert_eq!(Vec::from_iter(reads.unscanned_within(&dir)), [&path]);
        assert!(reads.finish_scan(&scan(new)) && reads.unscanned_within(&dir).next().is_none());
    }
}
