//! What the daemon's own threads do when the core has [`Work`](super::Work) for them.

use std::time::Instant;

use super::file_system::FileSystem;
use super::jobs;
pub use super::parts::OwedHash;
use super::parts::WatchEvent;
use super::steps::changes::{INDEX_SLACK, announce_deletions};
use super::steps::unasked::writer_finished;
use super::steps::{hashes, host_changes, scans};
use crate::path::RelPath;

/// How many files are opened at once for scanning.
const SCANS_AT_ONCE: usize = 32;

/// Passes on what the watcher has seen. The root stands for everything.
pub fn host_reported(core: &FileSystem, reports: impl IntoIterator<Item = (RelPath, WatchEvent)>) {
    let mut parts = core.shared().lock();
    for (path, event) in reports {
        parts.pause();
        host_changes::host_reported(&mut parts, &path, event);
    }
}

/// The closed file whose hash has been owed for longest. The caller has let go of the last one.
pub fn next_owed_hash(core: &FileSystem) -> Option<OwedHash> {
    let mut parts = core.shared().lock();
    parts.holding.collect_closed();
    announce_deletions(&parts);
    parts.hashing.next_closed()
}

/// Records the hash of a file, if that has stayed quiet while it was hashed.
pub fn record_owed_hash(core: &FileSystem, owed: OwedHash) {
    let (mut parts, file) = (core.shared().lock(), owed.backing());
    if hashes::accept_hash(&mut parts, owed) {
        writer_finished(&mut parts, file);
    }
}

pub fn count_unscanned(core: &FileSystem) -> usize {
    core.shared().lock().views.iter().map(|view| view.reads.count_unscanned()).sum()
}

/// Scans what the views have read, outside the lock, until nothing waits.
pub fn scan_what_was_read(core: &FileSystem) {
    let (mut parts, everything) = (core.shared().lock(), RelPath::root());
    loop {
        let waiting = scans::waiting(&parts, &everything).take(SCANS_AT_ONCE);
        let mut batch: Vec<_> = waiting.filter_map(|file| scans::open(&parts, &file)).collect();
        if batch.is_empty() {
            return;
        }
        parts.unlocked(|| batch.iter_mut().for_each(|scan| scan.run()));
        batch.into_iter().for_each(|scan| scans::finish(&mut parts, scan));
    }
}

/// Syncs git if that has gone quiet. Returns when to call again.
pub fn sync_git_if_due(core: &FileSystem) -> Option<Instant> {
    jobs::sync_if_due(&mut core.job())
}

/// Makes a savepoint if the agent has paused. Returns when to call again.
pub fn save_if_paused(core: &FileSystem) -> Option<Instant> {
    jobs::undo::save_if_paused(&mut core.job())
}

pub fn write_gathered_records(core: &FileSystem) {
    if let Err(error) = core.journal().write_gathered() {
        log::warn!("cannot write the journal: {error}");
    }
}

pub fn delete_unwanted(core: &FileSystem) {
    jobs::delete_unwanted(&mut core.shared().lock());
}

pub fn compact_index(core: &FileSystem) {
    jobs::compact_index(&mut core.job(), INDEX_SLACK);
}
