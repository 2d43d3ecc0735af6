//! Works out the steps of an undo, outside the lock.

use std::sync::Arc;

use super::fates::give_fates;
use super::history::Past;
use super::report::{Fate, Step, Undo, Why, Wish};
use super::rewind::rewind;
use super::take::take_steps;
use crate::error::{Error, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::settle_all;
use crate::git;
use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::Tree;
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
    let mut undo = differences(&job.shared().tree, past, wish)?;
    undo.steps = give_fates(job, undo.steps, policy, wish);
    let Some(agreed) = &wish.agreed else { return Ok(undo) };
    if *agreed != undo.digest() {
        return Err(Error::new("nothing was undone: the files changed after they were shown")
            .hint("run the command again"));
    }
    take_steps(job, &mut undo, policy, by)?;
    Ok(undo)
}

/// All that is not as it was, before the policy has had its say.
fn differences(tree: &Tree, past: Past, wish: &Wish) -> Result<Undo> {
    let step = |(path, then): (RelPath, Option<Version>)| match tree.version(&path) {
        Ok(now) => (now != then).then(|| Step::new(path, now, then)),
        Err(_) => {
            Some(Step { fate: Fate::Skipped(Why::Unreadable), ..Step::new(path, None, then) })
        }
    };
    let mut history = match past {
        Past::Run(history) => history,
        Past::Rejected(subject, versions) => {
            return Ok(Undo::new(subject, versions.into_iter().filter_map(step).collect()));
        }
    };
    let found = history.catch_up()?;
    let mut undo = Undo::new(found.subject(), rewind(tree, found));
    if wish.paths.is_empty() {
        undo.refs = git::plan_restores(tree, &found.refs);
        undo.changed_stash = found.changed_stash;
    }
    Ok(undo)
}
