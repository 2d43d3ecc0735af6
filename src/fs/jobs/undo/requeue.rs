//! Works out how the held entries go back to what they were at a savepoint.
//!
//! The agent's entries and those that an undo has made give way. What a person has saved, amended
//! or taken stays, as their edits to the real tree do.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use super::persons_writes::PersonsWrites;
use super::report::{Fate, Holds, QueueStep, Step, Why};
use super::snapshot::{Held, HeldPaths, hash_held, held_now};
use crate::fs::jobs::job::Job;
use crate::fs::lock::Shared;
use crate::holding::{Details, ObjectId};
use crate::path::RelPath;
use crate::store::Want;
use crate::version::{Hash, Side, Version};

type Key = (Side, RelPath);

/// Whether going back may drop or replace such an entry.
pub fn gives_way(by_person: &PersonsWrites, side: Side, path: &RelPath, details: &Details) -> bool {
    !details.private && !is_editors(side, path, details) && !by_person.has(side, path)
}

/// Whether the IDE view has made the entry. An undo holds its own on that side too.
fn is_editors(side: Side, path: &RelPath, details: &Details) -> bool {
    !side.is_confined() && details.moved_from.as_ref() != Some(path)
}

struct Comparison<'a> {
    shared: &'a Shared,
    now: &'a HeldPaths,
    then: &'a HeldPaths,
    by_person: &'a PersonsWrites,
    /// The steps in the real tree.
    real: BTreeMap<&'a RelPath, &'a Step>,
    /// The content that held files have now.
    at_hand: HashSet<Hash>,
}

/// Compares the entries whose paths are wanted with `then`. Takes out of `steps` those that would go
/// into the queue where `then` has an entry, or where they are already.
pub fn plan(
    job: &Job,
    then: &HeldPaths,
    by_person: &PersonsWrites,
    steps: &mut Vec<Step>,
    is_wanted: impl Fn(&RelPath) -> bool,
) -> io::Result<Vec<QueueStep>> {
    hash_held(job)?;
    save_moved_out(job)?;
    let mut parts = job.lock();
    let mut now = held_now(&mut parts)?;
    let mut keys = wanted_keys(&now, then, is_wanted);
    // A held tree can have turned out to be private since.
    keys.retain(|(side, path)| {
        parts.overlay(*side).own_entry(path).is_none_or(|entry| !entry.details.private)
    });
    drop(parts);
    let at_hand = now.values().filter_map(|held| Some(held.version?.blake3)).collect();
    let was_held =
        |path: &RelPath| Side::ALL.iter().any(|side| then.contains_key(&(*side, path.clone())));
    steps.retain(|step| {
        let key = (Side::PERSON, step.path.clone());
        let is_there = |held: &Held| held.versions() == (step.now, step.then);
        let is_queued =
            step.fate == Fate::Held && !was_held(&step.path) && now.get(&key).is_some_and(is_there);
        if is_queued {
            now.remove(&key);
        }
        !is_queued
    });
    let real = steps.iter().map(|step| (&step.path, step)).collect();
    let comparison = Comparison { shared: job.shared(), now: &now, then, by_person, real, at_hand };
    let mut queue = Vec::from_iter(keys.iter().filter_map(|key| comparison.step(key)));
    steps.retain(|step| !(is_for_the_queue(step) && was_held(&step.path)));
    leave_repositories(&mut queue);
    keep_trees_whole(&mut queue);
    Ok(queue)
}

/// A file that was held at a savepoint may have moved into a private tree since. The store gets its
/// content, so that it can be held again.
fn save_moved_out(job: &Job) -> io::Result<()> {
    let (shared, parts) = (job.shared(), job.lock());
    let private = parts.holding.entries().filter(|(_, _, entry)| entry.details.private);
    let objects = private.filter_map(|(_, _, entry)| entry.object);
    let is_wanted =
        |id: &ObjectId| parts.holding.want(*id) != Want::No && !parts.holding.is_dir(*id);
    let wanted = Vec::from_iter(objects.filter(is_wanted));
    drop(parts);
    // One that a view has removed meanwhile has gone to the store by itself.
    wanted
        .into_iter()
        .flat_map(|id| shared.objects.open(id))
        .try_for_each(|file| shared.store.put(&file).map(drop))
}

fn is_for_the_queue(step: &Step) -> bool {
    matches!(step.fate, Fate::Held | Fate::Skipped(Why::Occupied))
}

/// The wanted paths, the other ends of their moves, and the held directories that they were in.
fn wanted_keys(
    now: &HeldPaths,
    then: &HeldPaths,
    is_wanted: impl Fn(&RelPath) -> bool,
) -> BTreeSet<Key> {
    let all = || now.iter().chain(then);
    let group = |held: &Held| held.details.group.map(|group| group.id);
    let wanted = all().filter(|((_, path), _)| is_wanted(path));
    let groups: HashSet<_> = wanted.filter_map(|(_, held)| group(held)).collect();
    let chosen = all().filter(|((_, path), held)| {
        is_wanted(path) || group(held).is_some_and(|id| groups.contains(&id))
    });
    let mut keys: BTreeSet<Key> = chosen.map(|(key, _)| key.clone()).collect();
    let dirs = keys.iter().flat_map(|(side, path)| path.ancestors().map(|dir| (*side, dir)));
    let dirs = Vec::from_iter(dirs.filter(|key| then.contains_key(key)));
    keys.extend(dirs);
    keys
}

impl Comparison<'_> {
    fn step(&self, key @ (side, path): &Key) -> Option<QueueStep> {
        let (now, mut then) = (self.now.get(key), self.then.get(key).cloned());
        let real_step = self.real.get(path);
        // An approval has replaced the entry's base, so the entry now stands against the approved
        // version. If the host had edited the file first, the old base stays: the host's lines are
        // then merged in or in conflict, and the entry does not revert them.
        if let (Some(then), Some(step)) = (&mut then, real_step)
            && is_for_the_queue(step)
            && step.then == then.details.base
        {
            then.details.base = step.now;
        }
        if now.map(Held::versions) == then.as_ref().map(Held::versions) {
            return None;
        }
        let real = match real_step {
            Some(step) if step.fate == Fate::Lands => Some(step.then),
            _ if then.is_some() => self.shared.tree.version(path).ok(),
            _ => None,
        };
        let then = then.filter(|then| !real.is_some_and(|real| has_landed(then, real)));
        let is_saved = |held: &Held| is_editors(*side, path, &held.details);
        let is_persons = self.by_person.has(*side, path) || now.is_some_and(is_saved);
        if then.is_none() && (now.is_none() || is_persons && !side.is_confined()) {
            return None;
        }
        let is_outdated = |then: &Held| is_saved(then) && real != Some(then.details.base);
        let skipped = if is_persons || then.as_ref().is_some_and(is_outdated) {
            Some(Why::Changed)
        } else if then.as_ref().and_then(|then| then.version).is_some_and(|one| self.lacks(one)) {
            Some(Why::Gone)
        } else {
            None
        };
        let (now, holds) = (Holds::of(now), Holds::of(then.as_ref()));
        Some(QueueStep { view: *side, path: path.clone(), now, then: holds, skipped, entry: then })
    }

    fn lacks(&self, version: Version) -> bool {
        version.has_content()
            && !self.at_hand.contains(&version.blake3)
            && !self.shared.store.has(&version.blake3, version.size)
    }
}

/// Whether the real tree, which has `real`, makes the entry needless.
fn has_landed(held: &Held, real: Option<Version>) -> bool {
    let is_mask = held.version.is_none() && held.details.base.is_none();
    held.version == real && !is_mask
}

/// A repository's private data goes with the decision on its `.git`, and could not be brought back.
fn leave_repositories(queue: &mut Vec<QueueStep>) {
    let is_top = |step: &QueueStep| step.path.name() == b".git";
    let tops =
        Vec::from_iter(queue.iter().filter(|step| is_top(step)).map(|step| step.path.clone()));
    queue.retain(|step| is_top(step) || !tops.iter().any(|top| step.path.starts_with(top)));
    for step in queue.iter_mut().filter(|step| is_top(step)) {
        step.skipped = Some(Why::Repository);
    }
}

/// Nothing comes back beneath a skipped path, and a directory stays while one is in it.
fn keep_trees_whole(queue: &mut [QueueStep]) {
    let skipped = queue.iter().filter(|step| step.skipped.is_some());
    let skipped: HashSet<_> = skipped.map(|step| step.path.clone()).collect();
    let around: HashSet<_> = skipped.iter().flat_map(RelPath::ancestors).collect();
    for step in queue.iter_mut().filter(|step| step.skipped.is_none()) {
        if step.path.ancestors().any(|dir| skipped.contains(&dir)) {
            step.skipped = Some(Why::NoDirectory);
        } else if around.contains(&step.path) && step.now.is_dir() && !step.then.is_dir() {
            step.skipped = Some(Why::NotEmpty);
        }
    }
}
