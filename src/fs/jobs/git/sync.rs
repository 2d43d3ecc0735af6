//! One sync of each repository in which the views have their own refs.
//!
//! The sync claims the git directory and runs outside the lock. So no view can change what is being
//! checked, and everything else in the views goes on.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use super::verdicts::CommitJudge;
use super::{adopt, ending, proven, removal};
use crate::fs::jobs::git_memory::Remembered;
use crate::fs::jobs::host_edits;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::{ClaimKind, QUIET};
use crate::fs::steps::fork;
use crate::gate::GitWrites;
use crate::git::{self, Fault, Memories, Report, Repository, Sides, ViewWrites};
use crate::journal::Event;
use crate::path::RelPath;
use crate::version::Side;

/// Whether a repository that a view has made may be given to the host now.
#[derive(Clone, Copy, PartialEq)]
enum Adoption {
    Now,
    Later,
}

/// Lands what can land, and brings the host's work into the views.
pub fn sync(job: &mut Job) {
    sync_all(job, Adoption::Now);
}

/// Syncs if git has gone quiet. Returns when to call again.
pub fn sync_if_due(job: &mut Job) -> Option<Instant> {
    let parts = job.lock();
    let (is_due, may_adopt) = (parts.git_timer.is_due(), parts.git_timer.may_adopt());
    drop(parts);
    if is_due {
        sync_all(job, if may_adopt { Adoption::Now } else { Adoption::Later });
        // The agent's next commit must not undo what the host has just pulled.
        host_edits::merge_all(job);
    }
    job.lock().git_timer.next_sync()
}

fn sync_all(job: &mut Job, adoption: Adoption) {
    if job.shared().tree.is_draft() {
        return super::draft::follow_host(job);
    }
    let mut parts = job.lock();
    parts.git_timer.sync_begins();
    let mut dirs: Vec<_> = parts.forks.dirs().cloned().collect();
    drop(parts);
    // A submodule's commits land before the commit that names them.
    dirs.sort_by_key(|dir| Reverse(dir.depth()));
    let mut reports = BTreeMap::new();
    for dir in dirs {
        let _claim = job.claim(ClaimKind::Writes, [dir.clone()]);
        let mut report =
            sync_one(job, &dir, adoption).unwrap_or_else(|fault| unchecked(job, &dir, &fault));
        if let Err(error) = ending::end_if_level(job, &dir, &report) {
            report.notes.push(format!("cannot tidy the view's copy: {error}"));
        }
        reports.insert(dir, report);
    }
    let mut parts = job.lock();
    if let Err(error) = parts.forks.save() {
        log::warn!("cannot save the state of git: {error}");
    }
    if reports.values().any(|report| report.retry) {
        parts.git_timer.sync_met_lock();
    } else {
        parts.git_timer.sync_succeeded();
    }
    drop(parts);
    job.memory.git.set_reports(reports);
}

/// The report on a repository that could not be checked at all.
fn unchecked(job: &Job, dir: &RelPath, fault: &Fault) -> Report {
    let is_final = matches!(fault, Fault::Refused(_));
    let ahead = !is_final || ending::has_own_history(&job.lock(), dir);
    let note = format!("holdfs cannot check it, so no commit lands: {fault}");
    Report {
        notes: Vec::from_iter(ahead.then_some(note)),
        ahead,
        retry: !is_final,
        ..Report::default()
    }
}

fn sync_one(job: &mut Job, dir: &RelPath, adoption: Adoption) -> Result<Report, Fault> {
    let nothing_landed = || Ok(Report { ahead: true, ..Report::default() });
    if !ending::check_fork(job, dir)? {
        return nothing_landed();
    }
    let judge = CommitJudge::new(job.shared(), None);
    if !judge.has_policy() {
        return Err(io::Error::other("the rules cannot be loaded").into());
    }
    if adoption == Adoption::Later && !Repository::is_real(&job.shared().tree, dir) {
        job.lock().git_timer.put_off();
        return nothing_landed();
    }
    job.lock().follow_names();
    adopt::adopt(job, &judge, dir)?;
    removal::remove_spent_work_trees(job, &judge, dir);

    // While branches move, all that is named now stays named. `CommitJudge` adds what a landing
    // commit names. Both last until the judge has heard that the tips have moved.
    let mut parts = job.lock();
    parts.follow_names();
    let named = parts.judge.names.references().clone();
    drop(parts);
    let _names = job.keep_names([named]);
    let compared = compare(job, &judge, dir);
    let mut parts = job.lock();
    if compared.as_ref().map_or(true, |(report, _)| report.moved) {
        parts.judge.names.tips_moved();
    }
    let (report, repository) = compared?;
    report.gone.iter().try_for_each(|dir| fork::drop_git_state(&mut parts, dir))?;
    drop(parts);
    proven::land_checkouts(job, &report.checkouts);
    let mut parts = job.lock();
    fork::uncover_progress(&mut parts, &repository)?;
    if parts.git_timer.is_quiet() {
        fork::uncover_objects(&mut parts, dir)?;
    } else {
        parts.git_timer.sync_in(QUIET);
    }
    Ok(report)
}

/// Compares the two sides outside the lock, then gives the views what that has for them.
fn compare(
    job: &mut Job,
    judge: &CommitJudge,
    dir: &RelPath,
) -> Result<(Report, Repository), Fault> {
    let (shared, mut parts) = (job.shared(), job.lock());
    fork::watch(&mut parts, dir);
    let mut repository = fork::repository(&parts, dir);
    let removed =
        repository.work_trees.extract_if(1.., |linked| fork::is_removed(&parts, &linked.dir));
    repository.elsewhere.extend(removed.map(|linked| linked.dir).collect::<Vec<_>>());
    let news = parts.forks.take_news(dir);
    let mut fork = parts.forks.get(dir).cloned().unwrap_or_default();
    let (approved, named) =
        (&parts.forks.approved().clone(), &parts.judge.names.references().clone());
    let setting = parts.judge.names.setting_of(&repository);
    let writer = parts.forks.last_writer().and_then(|view| parts.views.get(view));
    let (view, run) = writer.map(|writer| (writer.side(), writer.run())).unzip();
    drop(parts);

    job.memory.git.take_in(dir, news)?;
    let key = &job.memory.git.key();
    let Remembered { memo, judged, names } = job.memory.git.of(dir);
    names.use_setting(setting);
    let (files, complete) =
        (Live::new(shared, Side::SHARED), |record| Event { view, run, ..record });
    let (writes, real) = (ViewWrites::new(&files), &GitWrites::new(&shared.gate, &complete));
    let (tree, unseen, store) = (&shared.tree, &*shared.unseen, &shared.store);
    let sides =
        Sides { tree, view: &writes, verdicts: judge, approved, named, unseen, store, key, real };
    shared.let_others_run();
    let mut report =
        git::sync(sides, &repository, Memories { fork: &mut fork, memo, judged, names })?;
    if let Err(error) = judged.save() {
        log::warn!("cannot save what has been judged in {dir:?}: {error}");
    }
    for (branch, count) in report.replayed.drain(..) {
        job.memory.git.note_replayed(dir, branch, count);
    }

    let mut parts = job.lock();
    parts.forks.dropped_tips().append(&mut report.dropped);
    fork::write_views(&mut parts, dir, writes.into_changes())?;
    parts.forks.set(dir, fork);
    Ok((report, repository))
}
