//! Makes a savepoint: a record, after which each version that the agent has written is saved before
//! it is next overwritten. Nothing is copied until then.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::snapshot::{Snapshot, hash_held, held_now};
use super::view_refs;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::git;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::{record_hash, settle, settle_all};
use crate::fs::parts::{ClaimKind, Parts};
use crate::holding::Backing;
use crate::journal::{Event, Op, Process, Savepoint};
use crate::store::Want;
use crate::version::Side;

/// Returns the savepoint's number.
pub fn save_for_person(job: &mut Job, name: Option<&str>, by: &Arc<Process>) -> Result<u64> {
    let event = Event { process: Some(by.clone()), ..named(name)? };
    settle_all(job)?;
    let number = save(job, Want::Always, |_| event)?;
    job.shared().journal.seal().doing("write the journal")?;
    Ok(number)
}

/// It does only what the agent's next pause would, and only so often.
pub fn save_for_jail(job: &mut Job, name: Option<&str>, (run, jail): (u64, u64)) -> Result<u64> {
    let event = Event { run: Some(run), jail: Some(jail), ..named(name)? };
    let admitted = job.lock().pauses.admit_jail();
    admitted.map_err(|wait| {
        Error::new("the jails have asked for too many savepoints")
            .hint(format_args!("try again in {} s", wait.as_secs() + 1))
    })?;
    let clock = &job.shared().clock;
    let began = clock.now();
    let saved = save_unasked(job, event);
    job.lock().pauses.charge_jail(clock.now() - began);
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
    if is_mounted && let Err(error) = save_unasked(job, Event::default()) {
        log::warn!("cannot make a savepoint: {error}");
    }
    job.lock().pauses.next_savepoint()
}

fn named(name: Option<&str>) -> Result<Event> {
    name.into_iter().try_for_each(Savepoint::check_name)?;
    Ok(Event { detail: name.map(String::from), ..Event::default() })
}

fn save_unasked(job: &mut Job, event: Event) -> Result<u64> {
    // A commit that was made before the savepoint must not land after it.
    let is_behind = job.lock().git_timer.is_behind();
    if is_behind {
        git::sync(job);
    }
    save(job, Want::IfSmall, |_| event)
}

/// `describe` gets the savepoint's number, and returns what its record says of who made it.
pub fn save(job: &mut Job, want: Want, describe: impl FnOnce(u64) -> Event) -> Result<u64> {
    // Files that are open hold still, so that each is hashed once, and outside the lock.
    let open =
        Vec::from_iter(job.lock().hashing.iter().filter_map(|(_, file)| file.path().cloned()));
    let _claim = job.claim(ClaimKind::Writes, open);
    settle(job)?;
    hash_held(job).doing("read the holding area")?;
    let refs = view_refs::read(job);
    let mut parts = job.lock();
    parts.wait_for_large_requests();
    record_late_hashes(&mut parts).doing("write the journal")?;
    let held = held_now(&mut parts).doing("read the holding area")?;
    let list = Snapshot { held, refs }.save(&parts.store).doing("save the list of held files")?;
    let (blake3, size) = list.map(|(hash, size)| (hash.to_string(), size)).unzip();
    parts.limit.charge(size.unwrap_or(0));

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

/// After this, the next write to any real or held file has a record of its own.
fn record_late_hashes(parts: &mut Parts) -> io::Result<()> {
    let matters = |file: &Backing| file.object().is_none_or(|id| parts.holding.is_held(id));
    let owed = Vec::from_iter(parts.hashing.iter().map(|(file, _)| file).filter(matters));
    owed.into_iter().try_for_each(|file| record_hash(parts, file))
}
