//! Brings the record and the queue up to date with what the views have done so far.

use std::io;

use super::job::Job;
use super::{git, tidy};
use crate::error::{Doing, Result};
use crate::fs::parts::{ClaimKind, Parts};
use crate::fs::steps::{hashes, scans, unasked};
use crate::holding::Backing;
use crate::path::RelPath;

/// Records every write and hint so far. It does not wait for writers to close, since a close reaches
/// the daemon only some time after it has returned.
pub fn settle(job: &mut Job) -> Result<()> {
    job.shared().journal.lock().write_posted();
    scan_what_was_read(job);
    let files = Vec::from_iter(job.lock().hashing.iter().map(|(file, _)| file));
    let hashed = hash_large_files(job, files).and_then(|()| record_hashes(job));
    save_removed_files(job);
    tidy::delete_unwanted(&mut job.lock());
    hashed.and(job.shared().journal.write_gathered()).doing("write the journal")
}

/// As [`settle`], and lands the commits that can land.
pub fn settle_all(job: &mut Job) -> Result<()> {
    settle(job).map(|()| git::sync(job))
}

/// As [`settle_all`], and takes out of the queue what needs no decision. Reading the queue changes
/// nothing, so a command that shows it calls this first.
pub fn settle_queue(job: &mut Job) {
    // The queue must open on a full disk too: rejecting is one way to free it.
    if let Err(error) = settle_all(job).and_then(|()| tidy::tidy(job).doing("tidy the queue")) {
        log::warn!("{error}");
    }
}

/// In place of [`settle_queue`], for a reader who asks often. It does only what a writer's close or
/// the host's edit has made due, and only once.
pub fn tidy_queue(job: &mut Job) {
    tidy::tidy(job).unwrap_or_else(|error| log::warn!("cannot tidy the queue: {error}"));
}

/// As [`settle_all`], and flushes the journal.
pub fn flush_journal(job: &mut Job) -> Result<()> {
    settle_all(job)?;
    job.shared().journal.sync_handle().and_then(|file| file.sync_data()).doing("flush the journal")
}

/// Copies to the store the held files that have been removed, and that may still be open.
fn save_removed_files(job: &Job) {
    let (store, mut parts) = (&job.shared().store, job.lock());
    for (id, file) in parts.holding.unsaved() {
        match parts.unlocked(|| store.put(&file)) {
            Ok(_) => parts.holding.note_saved(id),
            // It is still saved when it is closed.
            Err(error) => log::warn!("cannot save held content yet: {error}"),
        }
    }
    parts.holding.collect_closed();
}

fn scan_what_was_read(job: &Job) {
    let mut parts = job.lock();
    for file in Vec::from_iter(scans::waiting(&parts, &RelPath::root())) {
        if let Some(mut scan) = scans::open(&parts, &file) {
            parts.unlocked(|| scan.run());
            scans::finish(&mut parts, scan);
        }
    }
    parts.hints.save();
}

/// Records the hashes of those `files` for which that takes long. Only whoever writes such a file waits for that.
pub fn hash_large_files(job: &Job, files: Vec<Backing>) -> io::Result<()> {
    let mut parts = job.lock();
    for file in files {
        if parts.hashing.costly(file).is_none() {
            continue;
        }
        let path = parts.hashing.get(file).and_then(|written| written.path().cloned());
        let claim = parts.claim(ClaimKind::Writes, path.into_iter().collect());
        if let Some(mut owed) = parts.hashing.costly(file) {
            parts.unlocked(|| owed.hash());
            hashes::accept_hash(&mut parts, owed);
        }
        parts.end_claim(claim);
        record_hash(&mut parts, file)?;
    }
    Ok(())
}

fn record_hashes(job: &Job) -> io::Result<()> {
    let mut parts = job.lock();
    let written: Vec<_> = parts.hashing.iter().map(|(file, _)| file).collect();
    for file in written {
        parts.pause();
        // A large file that has been written again since `hash_large_files` owes a later version.
        if parts.hashing.is_cheap(file) {
            record_hash(&mut parts, file)?;
        }
    }
    Ok(())
}

/// The file's close will find no hash owed, so the look at it that a close brings is done now.
pub fn record_hash(parts: &mut Parts, file: Backing) -> io::Result<()> {
    // An empty file is most likely in the middle of a save.
    let held = parts.hashing.get(file).filter(|written| !file.is_real() && written.size() > 0);
    let held = held.and_then(|written| Some((written.view(), written.path()?.clone())));
    hashes::record_hash(parts, file)?;
    if let Some((view, path)) = held
        && let Err(error) = unasked::land_if_inert(parts, view, &path)
    {
        log::warn!("{path:?} stays held: {error}");
    }
    Ok(())
}
