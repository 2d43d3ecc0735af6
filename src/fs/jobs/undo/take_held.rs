//! Takes the steps that drop held entries, or hold again what was held at a savepoint.

use std::collections::HashSet;
use std::io;

use super::report::{Holds, QueueStep};
use super::snapshot::held_now;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::land::drop_entries;
use crate::fs::lock::Locked;
use crate::fs::steps::changes::changed;
use crate::holding::{Edit, Entry, ObjectId, Update};
use crate::journal::Event;
use crate::policy::Verdict;
use crate::tree::{Blueprint, Owner};
use crate::version::{Side, Version};

/// Checks that the entries are as they were shown, and has the store keep what comes and goes. The
/// job has claimed the steps' paths.
pub fn prepare(job: &Job, steps: &[&QueueStep]) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    let (shared, mut parts) = (job.shared(), job.lock());
    let now = held_now(&mut parts).doing("read the holding area")?;
    let is_stale =
        |step: &&&QueueStep| Holds::of(now.get(&(step.view, step.path.clone()))) != step.now;
    if let Some(QueueStep { path, .. }) = steps.iter().find(is_stale) {
        return Err(Error::new(format_args!("nothing was undone: {path} has changed meanwhile"))
            .hint("run the command again"));
    }
    let versions = steps.iter().flat_map(|step| [step.now.version(), step.then.version()]);
    let versions = versions.flatten().filter(Version::has_content);
    let mut wanted: HashSet<_> = versions.map(|version| version.blake3).collect();
    let mut objects = Vec::new();
    for ((side, path), held) in &now {
        if held.version.is_some_and(|one| one.has_content() && wanted.remove(&one.blake3)) {
            objects.extend(parts.overlay(*side).own_entry(path).and_then(|entry| entry.object));
        }
    }
    drop(parts);
    let save = |object| shared.store.put(&shared.objects.open(object)?).map(drop);
    objects.into_iter().try_for_each(save).doing("save what is held")
}

/// What the step's record says of it.
pub fn event(step: &QueueStep) -> Event {
    let event = match &step.entry {
        Some(held) => {
            Edit::new(step.view, &step.path, None, held.version, held.rule.clone()).event()
        }
        None => Event {
            path: Some(step.path.clone()),
            view: Some(step.view),
            detail: Some("no longer held".into()),
            ..Event::default()
        },
    };
    Event { verdict: Some(Verdict::Hold), old: step.now.version(), ..event }
}

pub fn drop_held(job: &Job, steps: &[&QueueStep]) -> io::Result<()> {
    Side::ALL.into_iter().try_for_each(|side| {
        let dropped = steps.iter().filter(|step| step.view == side && step.entry.is_none());
        drop_entries(&mut job.lock(), side, dropped.map(|step| step.path.clone()).collect())
    })
}

pub fn hold_again(job: &Job, steps: &[&QueueStep]) -> io::Result<()> {
    let (mut parts, mut updates) = (job.lock(), Vec::new());
    for step in steps {
        let Some(held) = step.entry.clone() else { continue };
        let object = held.version.map(|version| object_of(&mut parts, version)).transpose()?;
        let entry = Entry { object, rule: held.rule, details: held.details };
        updates.push(Update::Set(step.view, step.path.clone(), entry));
    }
    if updates.is_empty() {
        return Ok(());
    }
    parts.holding.commit(updates)?;
    for step in steps {
        parts.pause();
        changed(&mut parts, None, &step.path);
    }
    drop(parts);
    job.shared().objects.sync_file_system()
}

/// Makes an object with no name yet, from a version that the store has.
pub fn object_of(parts: &mut Locked, version: Version) -> io::Result<ObjectId> {
    let content = version.has_content().then(|| parts.store.get(&version.blake3)).transpose()?;
    let empty = Blueprint::empty(version.shape(), Owner::of_this_process());
    let what = Blueprint { content: content.as_ref(), ..empty };
    let unfilled = parts.holding.begin_object()?;
    let filled = parts.unlocked(|| unfilled.fill(what));
    Ok(parts.holding.finish_object(unfilled, what, filled)?.0)
}
