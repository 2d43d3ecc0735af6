//! Works out the steps of an undo, outside the lock.

use std::sync::Arc;

use super::fates::give_fates;
use super::history::{Found, Past, Versions};
use super::report::{Fate, Step, Subject, Undo, Why, Wish};
use super::rewind::rewind;
use super::snapshot::Snapshot;
use super::take::take_steps;
use super::{requeue, view_refs};
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::settle_all;
use crate::fs::lock::Shared;
use crate::git;
use crate::holding::Entry;
use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::version::Version;

/// Works out the steps, and takes them if they are the ones that were agreed to.
pub fn undo(
    job: &mut Job,
    past: Past,
    policy: &Policy,
    wish: &Wish,
    by: &Arc<Process>,
) -> Result<Undo> {
    settle_all(job)?;
    let mut undo = match past {
        Past::Work(mut history) => plan_work(job, history.catch_up()?, policy, wish)?,
        Past::Rejected(subject, versions) => plan_rejected(job, subject, versions, policy, wish),
    };
    let Some(agreed) = &wish.agreed else { return Ok(undo) };
    if *agreed != undo.digest() {
        return Err(Error::new("nothing was undone: the files changed after they were shown")
            .hint("run the command again"));
    }
    take_steps(job, &mut undo, policy, by)?;
    Ok(undo)
}

fn plan_rejected(
    job: &Job,
    subject: Subject,
    versions: Versions,
    policy: &Policy,
    wish: &Wish,
) -> Undo {
    let step = |(path, then): (RelPath, Option<Version>)| match job.shared().tree.version(&path) {
        Ok(now) => (now != then).then(|| Step::new(path, now, then)),
        Err(_) => {
            Some(Step { fate: Fate::Skipped(Why::Unreadable), ..Step::new(path, None, then) })
        }
    };
    let steps = versions.into_iter().filter_map(step).collect();
    Undo::new(subject, give_fates(job, steps, policy, wish, &|_, _, _| true))
}

fn plan_work(job: &Job, found: &Found, policy: &Policy, wish: &Wish) -> Result<Undo> {
    let Shared { tree, store, .. } = job.shared();
    let mut then = Snapshot::load(store, found.list)?;
    let mut steps = rewind(tree, found);
    for step in &mut steps {
        if [&step.path].into_iter().chain(&step.from).any(|path| found.is_shared(path)) {
            step.fate = Fate::Skipped(Why::Shared);
        }
    }
    let is_named = |path: &RelPath| wish.paths.iter().any(|top| path.starts_with(top));
    let requeues =
        |path: &RelPath| found.requeues(path) && (wish.paths.is_empty() || is_named(path));
    let stays = |side, path: &RelPath, entry: &Entry| {
        !(requeues(path) && requeue::gives_way(&found.by_person, side, path, &entry.details))
    };
    let mut undo = Undo::new(found.subject(), give_fates(job, steps, policy, wish, &stays));
    if found.begins_with_savepoint {
        undo.queue = requeue::plan(job, &then.held, &found.by_person, &mut undo.steps, requeues)
            .doing("read the holding area")?;
    }
    if !wish.paths.is_empty() {
        return Ok(undo);
    }
    undo.refs = git::plan_restores(tree, &view_refs::keep_landed(&found.refs, &mut then.refs));
    for moved in found.shared_refs.values() {
        if !undo.refs.iter().any(|restore| moved.is_of(&restore.dir, &restore.name)) {
            undo.refs.push(moved.skipped(Why::Shared.reason()));
        }
    }
    if found.begins_with_savepoint {
        undo.view_refs = view_refs::plan(job, &then.refs, &found.by_person, requeues);
    }
    undo.changed_stash = found.changed_stash;
    Ok(undo)
}
