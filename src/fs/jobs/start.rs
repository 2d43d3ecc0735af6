//! Finishes what a crash has left half done.

use std::io;

use super::job::Job;
use super::land::drop_landed;
use crate::error::Result;
use crate::fs::lock::Shared;
use crate::fs::steps::fork::clear_view_locks;
use crate::fs::steps::merge::merged_paths;
use crate::gate::GitWrites;
use crate::gate::{Grounds, Mutation};
use crate::git::draft::clear_locks;
use crate::journal::{Event, Op};
use crate::policy::Verdict;
use crate::tree::is_temp_name;

/// `last` is the last record that the journal had.
pub fn recover(job: &Job, last: Option<Event>) -> Result<()> {
    let shared = job.shared();
    if let Some(Err(error)) = last.map(|last| remove_leftovers(shared, last)) {
        log::warn!("cannot remove a temporary file: {error}");
    }
    if let Some(Err(error)) = shared.gate.resume()?.map(|plan| drop_landed(job, &plan)) {
        log::warn!("an interrupted approval has landed: {error}");
    }
    if let Err(error) = clear_locks(&shared.tree, &GitWrites::new(&shared.gate, &|record| record)) {
        log::warn!("cannot remove the locks of an interrupted landing: {error}");
    }
    let mut parts = job.lock();
    // The entry of a merge that a crash interrupted is still there.
    for lock in merged_paths(&parts).iter().filter_map(|(path, inspector)| inspector.lock(path)) {
        if let Err(error) = shared.gate.remove_own_lock(&lock) {
            log::warn!("cannot remove {lock:?}: {error}");
        }
    }
    clear_view_locks(&mut parts);
    Ok(())
}

/// Removes the temporary file beside a path that was being replaced. A permit has the journal's lock
/// until it is used, so only the `last` intent can be half done.
fn remove_leftovers(shared: &Shared, last: Event) -> io::Result<()> {
    if last.verdict != Some(Verdict::Pass) && last.op != Op::Land {
        return Ok(());
    }
    for path in last.path.iter().chain(&last.from).chain(&last.links) {
        let dir = path.parent();
        for entry in shared.tree.list(&dir)? {
            if !is_temp_name(&entry.name) || entry.name == path.name() {
                continue;
            }
            let temp = &dir.join(&entry.name)?;
            // A swap may have displaced an edit of the host's.
            shared.store.put_real(&shared.tree, temp, entry.kind)?;
            let (old, path) = (shared.tree.version(temp)?, Some(temp.clone()));
            let record = Event { op: Op::Recover, path, old, ..Event::default() };
            let removal = Mutation::Remove { path: temp, kind: entry.kind };
            shared.gate.permit(removal, &[Grounds::OwnFile], &record)?.apply()?;
        }
    }
    Ok(())
}
