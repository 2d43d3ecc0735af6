//! Makes a savepoint: a record, after which each version that the agent has written is saved before
//! it is next overwritten. Nothing is copied until then.

use std::sync::Arc;
use std::time::Instant;

use super::snapshot::{HeldPaths, Snapshot, hash_held, held_now};
use super::view_refs;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::git;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::{hash_large_files, record_hash, settle_all};
use crate::fs::lock::Locked;
use crate::fs::parts::{ClaimKind, Parts};
use crate::holding::Backing;
use crate::journal::{Event, Op, Process, Savepoint};
use crate::store::Want;
use crate::version::Side;

const SAVE_LIST: &str = "save the list of held files";

/// Returns the savepoint's number.
pub fn save_for_person(job: &mut Job, name: Option<&str>, by: &Arc<Process>) -> Result<u64> {
    let event = Event { process: Some(by.clone()), ..named(name)? };
    settle_all(job)?;
    let number = save(job, Want::Always, |_| event)?;
    job.shared().journal.seal().doing("write the journal")?;
    Ok(number)
}

/// Makes the savepoint that the agent's next pause would, unless the jails have asked too often.
/// `run` is their view's number. Returns the savepoint's.
pub fn save_for_jail(job: &mut Job, name: Option<&str>, (run, jail): (u64, u64)) -> Result<u64> {
    let event = Event { run: Some(run), jail: Some(jail), ..named(name)? };
    let admitted = job.lock().pauses.admit_jail();
    admitted.map_err(|wait| {
        Error::new("the jails have asked for too many savepoints")
            .hint(format_args!("try again in {} s", wait.as_secs() + 1))
    })?;
    let began = job.shared().clock.now();
    let saved = save_for_agent(job, event);
    job.lock().pauses.charge_jail(job.shared().clock.now() - began);
    saved
}

/// Makes a savepoint if the agent has written and then paused. Returns when to call again.
pub fn save_if_paused(job: &mut Job) -> Option<Instant> {
    let mut parts = job.lock();
    if !parts.pauses.is_due() {
        return parts.pauses.next_savepoint();
    }
    parts.pauses.reset();
    let is_mounted = parts.views.run_of_side(Side::Agent).is_some();
    drop(parts);
    let began = job.shared().clock.now();
    if is_mounted && let Err(error) = save_for_agent(job, Event::default()) {
        log::debug!("no savepoint at this pause: {error}");
    }
    let pauses = &mut job.lock().pauses;
    pauses.rest_after(job.shared().clock.now() - began);
    pauses.next_savepoint()
}

fn named(name: Option<&str>) -> Result<Event> {
    name.into_iter().try_for_each(Savepoint::check_name)?;
    Ok(Event { detail: name.map(String::from), ..Event::default() })
}

/// Makes a savepoint that no person has asked for.
fn save_for_agent(job: &mut Job, event: Event) -> Result<u64> {
    // Each list of held files takes room, so a jail could otherwise fill the disk with them.
    if job.lock().limit.is_reached() {
        return Err(Error::new("the project's state is at its size limit")
            .hint("a person can make room outside the jail, with `holdfs gc`"));
    }
    // A commit that was made before the savepoint must not land after it.
    let is_behind = job.lock().git_timer.is_behind();
    if is_behind {
        git::sync(job);
    }
    save(job, Want::IfSmall, |_| event)
}

/// `describe` gets the savepoint's number, and returns what its record says of who made it.
pub fn save(job: &mut Job, want: Want, describe: impl FnOnce(u64) -> Event) -> Result<u64> {
    let refs = view_refs::read(job);
    // Writers wait for the claim, so the long waits come before it.
    job.lock().wait_for_large_requests();
    hash_held(job).doing("read the holding area")?;
    let parts = job.lock();
    let files = being_written(&parts);
    let paths =
        Vec::from_iter(files.iter().filter_map(|file| parts.hashing.get(*file)?.path().cloned()));
    drop(parts);
    // The claim keeps those files still, so that each is hashed once, and outside the lock.
    let _claim = job.claim(ClaimKind::Writes, paths);
    hash_large_files(job, files).doing("write the journal")?;

    let (store, mut parts) = (&job.shared().store, job.lock());
    let mut snapshot = Snapshot { held: held_at_rest(&mut parts, want)?, refs };
    // A long list is written outside the lock. It is written again if a view has changed it meanwhile.
    let mut list = parts.unlocked(|| snapshot.save(store)).doing(SAVE_LIST)?;
    parts.limit.charge(list.map_or(0, |(_, size)| size));
    if snapshot.update(held_at_rest(&mut parts, want)?) {
        list = snapshot.save(store).doing(SAVE_LIST)?;
        parts.limit.charge(list.map_or(0, |(_, size)| size));
    }
    let (blake3, size) = list.map(|(hash, size)| (hash.to_string(), size)).unzip();

    let mut journal = job.shared().journal.lock();
    let event = Event { op: Op::Savepoint, blake3, size, ..describe(journal.next_seq()) };
    let number = journal.append(&event).doing("write the journal")?;
    drop(journal);
    for view in parts.views.iter_mut().filter(|view| view.side().is_confined()) {
        view.written.want_all(want);
    }
    parts.holding.want_held(want);
    parts.pauses.reset();
    Ok(number)
}

/// The real and held files whose hashes are owed. A build's private files are no part of a savepoint.
fn being_written(parts: &Parts) -> Vec<Backing> {
    let matters = |file: &Backing| file.object().is_none_or(|id| parts.holding.is_held(id));
    parts.hashing.iter().map(|(file, _)| file).filter(matters).collect()
}

/// The held entries, with every write so far on the record. While the lock is kept, the next write
/// to any real or held file then has a record of its own.
fn held_at_rest(parts: &mut Locked, want: Want) -> Result<HeldPaths> {
    parts.wait_for_large_requests();
    let files = being_written(parts);
    // Every view would wait for the hash of such a file.
    if want < Want::Always && !files.iter().all(|file| parts.hashing.is_cheap(*file)) {
        return Err(Error::new("a large file is being written").hint("try again once that is done"));
    }
    files.into_iter().try_for_each(|file| record_hash(parts, file)).doing("write the journal")?;
    held_now(parts).doing("read the holding area")
}
