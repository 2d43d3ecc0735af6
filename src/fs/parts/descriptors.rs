//! Shares out the descriptors: first for deciding and recording, then for the views' open files, and
//! the rest for files that were read and may be read again.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::tree::{FileId, Tree};

/// For commands' connections, callers, the journal, the store, scans and landing.
const RESERVE: u64 = 256;
/// Each pins an inode in the kernel.
const MOST_KEPT: u64 = 32 << 10;
/// For the proxy and `--read` mounts, which cannot ask for what is kept.
const LEAST_LEFT: u64 = 2048;

pub struct Descriptors {
    /// How many the views can certainly have without another count.
    spare: u64,
    most_kept: usize,
    /// Where files may stay open.
    device: Option<u64>,
}

fn for_views() -> u64 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit - RESERVE.min(limit / 2)
}

impl Descriptors {
    pub fn new(tree: &Tree) -> Self {
        let room = for_views();
        let most_kept = MOST_KEPT.min(room.saturating_sub(LEAST_LEFT.max(room / 4))) as usize;
        Self { spare: 0, most_kept, device: tree.local_device() }
    }

    pub fn has(&self, count: u64) -> bool {
        self.spare >= count
    }

    /// Whether so few are left that the next request would need another count.
    pub fn is_short(&self) -> bool {
        self.spare < RESERVE / 4
    }

    pub fn count_again(&mut self) {
        self.spare = match fs::read_dir("/proc/self/fd") {
            Ok(open) => for_views().saturating_sub(open.count() as u64),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => 0,
            Err(_) => for_views(),
        };
    }

    /// Fails with `ENFILE`, since `EMFILE` would say that the caller has reached its own limit.
    pub fn take(&mut self, count: u64) -> io::Result<()> {
        self.spare = self.spare.checked_sub(count).ok_or(Errno::NFILE)?;
        Ok(())
    }

    pub fn give_back(&mut self) {
        self.spare += 1;
    }

    /// Whether the file is a burden to nobody if it stays open for longer than a view needs it.
    pub fn may_stay_open(&self, file: FileId) -> bool {
        Some(file.dev) == self.device
    }

    /// Whether one more closed file may be kept open, besides `kept` others.
    pub fn may_keep(&self, kept: usize) -> bool {
        kept < self.most_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_views_never_get_the_reserve() {
        let mut descriptors = Descriptors::new(&Tree::plain("/".as_ref()).unwrap());
        descriptors.count_again();
        descriptors.take(1).unwrap();
        let refusal = descriptors.take(for_views()).unwrap_err();
        assert_eq!(Errno::from_io_error(&refusal), Some(Errno::NFILE));
        assert!(descriptors.has(1), "a refusal takes none");
    }
}
