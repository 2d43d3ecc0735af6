//! When the views' copy of a repository no longer fits the host's, or is no longer needed.

use std::io;

use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::Parts;
use crate::fs::steps::fork;
use crate::git::{self, Fault, Files, Report, Repository, at};
use crate::path::RelPath;
use crate::version::Side;

/// Deals with a repository that has come or gone. Returns whether there is something to sync.
pub fn check_fork(job: &mut Job, dir: &RelPath) -> Result<bool, Fault> {
    let parts = job.lock();
    let (view, tables) = (parts.overlay(Side::SHARED), at(dir, "reftable"));
    // To a sync, the views' `refs` would look as if every branch had been deleted.
    if view.has(&tables) && !parts.tree.exists(&tables) {
        return Err(Fault::Refused("the view keeps its refs in reftables".into()));
    }
    let is_copy = parts.forks.get(dir).is_some_and(|fork| fork.anchor != 0);
    let (is_real, has_refs) =
        (Repository::is_real(&parts.tree, dir), fork::own_refs(&parts, dir).is_some());
    if !is_real && !is_copy && fork::git_entries(&parts, dir).next().is_some() {
        return Ok(git::read_head(&view, dir).is_some());
    }
    drop(parts);
    if !is_real {
        end(job, dir)?;
        return Ok(false);
    }
    let is_discarded = is_copy && !has_refs;
    if is_discarded {
        // A person has discarded the views' copy. One more sync takes its pins away.
        end(job, dir)?;
    }
    if is_discarded || !is_copy {
        fork::begin(&mut job.lock(), dir)?;
    }
    Ok(!fork::is_severed(&job.lock(), dir))
}

/// Whether the views have made objects or, in a format that cannot be read, refs.
pub fn has_own_history(parts: &Parts, dir: &RelPath) -> bool {
    let layer = parts.holding.layer(Side::SHARED);
    ["objects", "reftable"].iter().any(|name| layer.beneath(&at(dir, name)).next().is_some())
}

fn end(job: &mut Job, dir: &RelPath) -> io::Result<()> {
    if job.memory.git.forget(dir)?.unflushed {
        job.shared().tree.sync()?;
    }
    let mut parts = job.lock();
    fork::drop_git_state(&mut parts, dir)?;
    parts.forks.end(dir);
    Ok(())
}

/// Once no view is mounted, the copy goes unless it has something that the host has not.
pub fn end_if_level(job: &mut Job, dir: &RelPath, report: &Report) -> io::Result<()> {
    if report.ahead || report.retry || !job.lock().views.is_empty() {
        return Ok(());
    }
    let (tree, view) = (&job.shared().tree, Live::new(job.shared(), Side::SHARED));
    let is_level = |own: &RelPath| {
        git::under_way(&view, own) == git::under_way(tree, own)
            && git::is_all_committed(tree, &view, dir, own)
    };
    let has_removed_head = fork::git_entries(&job.lock(), dir)
        .any(|(_, path, entry)| entry.is_gone() && path.name() == b"HEAD");
    let linked = view.children(&at(dir, "worktrees"))?;
    if Repository::is_real(tree, dir)
        && !has_removed_head
        && linked.iter().all(|(own, _)| Repository::is_real(tree, own))
        && Repository::find(tree, tree, dir).work_trees.iter().all(|own| is_level(&own.dir))
    {
        end(job, dir)?;
    }
    Ok(())
}
