//! Works out the queue from a copy of the held entries. This lands nothing and drops nothing.

use std::collections::HashSet;

use super::git;
use super::job::Job;
use super::named::NewlyNamed;
use crate::error::{Doing, Result};
use crate::holding::{self, Change, HeldEntries, Pending, PrivateRoots, Queue};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::version::Kind;

/// Every change, with the parts that people are not shown.
pub fn pending(job: &Job) -> Result<(Vec<Pending>, NewlyNamed)> {
    let shared = job.shared();
    let mut attachments = git::attachments(job).doing("read a git directory")?;
    let parts = job.lock();
    let mut entries = HeldEntries::of(&parts.holding, &parts.shelf);
    drop(parts);
    entries.hash(&shared.objects).doing("read the holding area")?;
    entries.share_hashes(&mut job.lock().holding);
    let alone = entries.pending(&shared.tree);
    let mut newly = NewlyNamed::default();
    if !alone.is_empty() {
        let mut parts = job.lock();
        parts.follow_names();
        let now = parts.judge.names.references().clone();
        drop(parts);
        let ties;
        (newly, ties) = NewlyNamed::find(job, &now, &alone);
        attachments.extend(ties);
    }
    let mut all = holding::attach(alone, attachments);
    all.retain(|pending| !is_idle(&pending.change));
    all.iter_mut().for_each(|pending| newly.show_in(&shared.tree, &mut pending.change));
    Ok((holding::rank(all, &job.memory.ids), newly))
}

/// Whether the change only adds an empty file that would do nothing. That stays held, unlisted.
fn is_idle(change: &Change) -> bool {
    let [edit] = &change.edits[..] else { return false };
    let is_empty = edit.new.is_some_and(|new| new.kind == Kind::File && new.size == 0);
    let is_only_added = edit.old.is_none() && !edit.conflict && change.commits.is_empty();
    is_empty && is_only_added && Policy::is_idle_when_empty(&edit.rule)
}

/// The queue, for a person. It remembers which ids they have been shown.
pub fn queue(job: &mut Job) -> Result<Queue> {
    let (pending, _) = pending(job)?;
    job.memory.ids.note_shown(&pending);
    let roots = PrivateRoots::of(&job.lock().holding);
    let mut private = roots.describe(&job.shared().tree);
    private.extend(git::stuck_repositories(job));
    let held = pending.into_iter().map(|pending| pending.change).collect();
    Ok(Queue { held, private, notes: git::notes(job) })
}

/// The held changes, for a reader who is not shown their ids.
pub fn held(job: &Job) -> Result<Vec<Change>> {
    Ok(pending(job)?.0.into_iter().map(|pending| pending.change).collect())
}

/// Those of `paths` that have been held ever since they were taken from the newly held ones.
pub fn still_held(job: &Job, mut paths: HashSet<RelPath>) -> HashSet<RelPath> {
    let mut parts = job.lock();
    paths.retain(|path| {
        parts.pause();
        let holding = &parts.holding;
        holding.entries_at(path).any(|(_, entry)| !entry.rule.is_for_draft())
            && holding.newly_held().is_none_or(|again| !again.contains(path))
    });
    paths
}
