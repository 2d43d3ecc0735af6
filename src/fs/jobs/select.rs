//! Finds the changes that a person has named, and keeps them as they were shown.

use std::collections::HashSet;
use std::sync::Arc;

use super::job::{Claim, Job, KeptNames};
use super::named::NewlyNamed;
use super::part::parts_of;
use super::queue::pending;
use super::settle::{settle, settle_queue};
use crate::error::Result;
use crate::fs::parts::ClaimKind;
use crate::holding::{Change, Outcome, Pending};
use crate::path::RelPath;
use crate::references::References;

/// Changes that no view can alter for as long as this lives.
pub struct Selected<'a> {
    pub changes: Vec<Pending>,
    newly: NewlyNamed,
    _claim: Claim<'a>,
    _names: KeptNames<'a>,
}

impl Selected<'_> {
    /// For each change, its part at or beneath `only`. With no paths, that is all of it.
    pub fn parts(&self, job: &Job, only: &[RelPath], outcome: Outcome) -> Result<Vec<Pending>> {
        parts_of(job, (&self.changes, &self.newly), only, outcome)
    }
}

/// The changes that ids or their prefixes name, each once. One bad id refuses them all.
fn find(job: &mut Job, ids: &[String]) -> Result<(Vec<Pending>, NewlyNamed)> {
    let (all, newly) = pending(job)?;
    let found: Result<Vec<_>> = ids.iter().map(|id| job.memory.ids.find(&all, id)).collect();
    job.memory.ids.note_shown(&all);
    let mut seen = HashSet::new();
    Ok((found?.into_iter().filter(|one| seen.insert(&one.change.id)).cloned().collect(), newly))
}

pub fn changes(job: &mut Job, ids: &[String]) -> Result<Vec<Change>> {
    settle_queue(job);
    Ok(find(job, ids)?.0.into_iter().map(|pending| pending.change).collect())
}

/// What `--only` would decide of these changes. Each part has the id of its whole.
pub fn parts_of_changes(
    job: &mut Job,
    ids: &[String],
    only: &[RelPath],
    outcome: Outcome,
) -> Result<Vec<Change>> {
    settle_queue(job);
    let (changes, newly) = find(job, ids)?;
    let parts = parts_of(job, (&changes, &newly), only, outcome)?;
    Ok(parts.into_iter().map(|part| part.change).collect())
}

/// What a decision does to the files that the changes name.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// An approval makes the host run them, so from here on a write to one is held.
    Begins,
    Unchanged,
}

/// The views go on while the queue is worked out. So this claims the changes' paths, and if any view
/// has done anything by then, looks the ids up once more.
pub fn select<'a>(job: &mut Job<'a>, ids: &[String], naming: Naming) -> Result<Selected<'a>> {
    let journal = &job.shared().journal;
    settle_queue(job);
    let parts = job.lock();
    // A large request has its record first, and may go on changing things after it.
    let is_calm = parts.claims.of_requests().next().is_none();
    let first_look = is_calm.then(|| journal.lock().next_seq());
    drop(parts);
    let (mut changes, mut newly) = find(job, ids)?;

    let edits = changes.iter().flat_map(|one| one.parts.iter().chain(&one.dropped));
    let roots = changes.iter().flat_map(|one| &one.roots);
    let claim = job.claim(ClaimKind::Entries, edits.map(|edit| &edit.path).chain(roots).cloned());
    let mut kept = Vec::new();
    if naming == Naming::Begins {
        // Halfway through a landing, the real tree may name less than before it and after it.
        let mut parts = job.lock();
        parts.follow_names();
        kept.push(parts.judge.names.references().clone());
        drop(parts);
        let targets = changes.iter().flat_map(|one| newly.targets_of(&one.change));
        kept.push(Arc::new(References::naming(targets.cloned())));
    }
    let names = job.keep_names(kept);

    if naming == Naming::Begins {
        // One that was ruled on before the names were kept would fail, perhaps halfway.
        job.lock().wait_for_large_requests();
    }

    // Once settled, every change has a record, so the same `seq` means that nothing has changed.
    // A failure to settle is no error here, since a rejection must work on a full disk.
    let second_look = settle(job).ok().map(|()| journal.lock().next_seq());
    if first_look.is_none() || second_look != first_look {
        (changes, newly) = find(job, ids)?;
    }
    Ok(Selected { changes, newly, _claim: claim, _names: names })
}
