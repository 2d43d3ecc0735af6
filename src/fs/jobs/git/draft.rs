//! What takes the place of git's sync in a draft: the host's branches come in, and nothing goes out.

use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::parts::ClaimKind;
use crate::fs::steps::fork;
use crate::git::draft::{self, git_dir};
use crate::git::{Fault, Report, Repository, ViewWrites};
use crate::version::Side;

pub fn follow_host(job: &mut Job) {
    // A savepoint notes the refs of a repository that is ahead of the host.
    job.memory.git.set_reports([(git_dir(), Report { ahead: true, ..Report::default() })].into());
    job.lock().git_timer.sync_begins();
    let followed = follow(job);
    let timer = &mut job.lock().git_timer;
    match followed {
        Ok(()) => timer.sync_succeeded(),
        Err(Fault::Busy(_) | Fault::Io(_)) => timer.sync_met_lock(),
        Err(fault) => {
            log::warn!("the draft does not get the host's branches: {fault}");
            timer.sync_succeeded();
        }
    }
}

fn follow(job: &Job) -> Result<(), Fault> {
    let (shared, dir) = (job.shared(), &git_dir());
    if !Repository::is_real(&shared.tree, dir) || !Repository::is_real(shared.tree.host(), dir) {
        return Ok(());
    }
    let _claim = job.claim(ClaimKind::Writes, [dir.clone()]);
    let mut parts = job.lock();
    if parts.forks.get(dir).is_none() {
        fork::begin(&mut parts, dir)?;
    }
    if fork::is_severed(&parts, dir) {
        return Ok(());
    }
    fork::watch(&mut parts, dir);
    let mut fork = parts.forks.get(dir).cloned().unwrap_or_default();
    drop(parts);
    let files = Live::new(shared, Side::SHARED);
    let writes = ViewWrites::new(&files);
    draft::follow_host(&shared.tree, &writes, &mut fork)?;
    let mut parts = job.lock();
    fork::write_views(&mut parts, dir, writes.into_changes())?;
    parts.forks.set(dir, fork);
    if parts.git_timer.is_quiet() {
        fork::uncover_objects(&mut parts, dir)?;
    }
    Ok(parts.forks.save()?)
}
