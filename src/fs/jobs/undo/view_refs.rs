//! Puts back the refs that only the views have, such as a branch whose commits wait in the queue.

use std::collections::BTreeSet;

use super::persons_writes::PersonsWrites;
use super::report::ViewRef;
use super::snapshot::ViewRefs;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::ClaimKind;
use crate::fs::steps::fork;
use crate::git::{self, Fault, Moved, Repository, ViewWrites};
use crate::path::RelPath;
use crate::version::Side;

/// The refs that the last sync has left in the views.
pub fn read(job: &Job) -> ViewRefs {
    let (view, mut all) = (Live::new(job.shared(), Side::SHARED), ViewRefs::new());
    for (dir, report) in job.memory.git.reports() {
        if !report.ahead || !Repository::is_real(&job.shared().tree, dir) {
            continue;
        }
        let Some(fork) = job.lock().forks.get(dir).cloned() else { continue };
        // A repository that cannot be read says so in the queue.
        let refs = git::unlanded_refs(&view, dir, &fork).unwrap_or_default();
        all.extend(refs.into_iter().map(|(name, value)| ((dir.clone(), name), value)));
    }
    all
}

/// What waited at a savepoint and has landed since stays on the host. Takes those values out of
/// `then`, and returns the moves that came after them.
pub fn keep_landed(moves: &[Moved], then: &mut ViewRefs) -> Vec<Moved> {
    let mut moves = moves.to_vec();
    then.retain(|(dir, name), value| {
        let is_landing = |moved: &Moved| moved.is_of(dir, name) && moved.gives(value);
        let Some(landing) = moves.iter().position(is_landing) else { return true };
        moves.extract_if(..=landing, |moved| moved.is_of(dir, name)).for_each(drop);
        false
    });
    moves
}

/// A step for each ref that is not as `then` has it, and whose path `is_wanted`.
pub fn plan(
    job: &Job,
    then: &ViewRefs,
    by_person: &PersonsWrites,
    is_wanted: impl Fn(&RelPath) -> bool,
) -> Vec<ViewRef> {
    let (now, tree, view) = (read(job), &job.shared().tree, Live::new(job.shared(), Side::SHARED));
    let step = |key @ (dir, name): &(RelPath, RelPath)| {
        let (now, then) = (now.get(key).cloned(), then.get(key).cloned());
        if now == then || !is_wanted(&dir.append(name)) {
            return None;
        }
        let obstacle = if by_person.has(Side::SHARED, &dir.append(name)) {
            Some("you have moved it since, through the IDE view".into())
        } else if let Some(what) = git::under_way(&view, dir) {
            Some(format!("the views are in the middle of a {what}"))
        } else if then.as_ref().is_some_and(|value| !git::views_have(tree, &view, dir, value)) {
            Some("the views no longer have its commit".into())
        } else {
            None
        };
        Some(ViewRef { dir: dir.clone(), name: name.clone(), now, then, obstacle })
    };
    BTreeSet::from_iter(now.keys().chain(then.keys())).into_iter().filter_map(step).collect()
}

/// `steps` are in the order that [`plan`] gave. The caller syncs afterwards.
pub fn take(job: &Job, steps: &[&ViewRef]) -> Result<(), Fault> {
    for steps in steps.chunk_by(|a, b| a.dir == b.dir) {
        let dir = &steps[0].dir;
        let _claim = job.claim(ClaimKind::Writes, [dir.clone()]);
        let mut parts = job.lock();
        if parts.forks.get(dir).is_none() {
            fork::begin(&mut parts, dir)?;
        }
        let repository = fork::repository(&parts, dir);
        let agreed = parts.forks.get(dir).cloned().unwrap_or_default();
        drop(parts);
        let files = Live::new(job.shared(), Side::SHARED);
        let writes = ViewWrites::new(&files);
        let moves = Vec::from_iter(steps.iter().map(|step| (step.name.clone(), step.then.clone())));
        git::move_views(&job.shared().tree, &writes, (&repository, &agreed), &moves)?;
        let changes = writes.into_changes();
        fork::write_views(&mut job.lock(), dir, changes)?;
    }
    Ok(())
}
