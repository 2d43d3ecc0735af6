//! The beginning and the end of a view's run.

use std::sync::Arc;

use super::job::Job;
use super::policy::record_rules;
use super::settle::settle;
use super::{git, tidy};
use crate::error::{Doing, Result};
use crate::fs::parts::{ClaimKind, ROOT, ViewId};
use crate::fs::requests::close_handle;
use crate::fs::steps::fork::clear_view_locks;
use crate::holding::present;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::version::Side;

/// When a view ends, the holding area's index is rewritten if it has this many obsolete updates.
const SLACK_AT_END: usize = 1000;

/// Begins a run. `first` is its first record, which this completes.
pub fn mount(job: &mut Job, side: Side, policy: Arc<Policy>, first: Event) -> Result<ViewId> {
    let mut parts = job.lock();
    let root = parts
        .overlay(side)
        .resolve(&RelPath::root())
        .and_then(present)
        .doing("read the project")?;
    let mut journal = job.shared().journal.lock();
    let run = journal.next_seq();
    journal
        .append(&Event { op: Op::Mount, view: Some(side), run: Some(run), ..first })
        .doing("write the journal")?;
    drop(journal);
    if parts.forks.need_policy() {
        parts.forks.judge_by(policy.clone());
    }
    let view = parts.views.add(side, policy.clone(), run, root.stat);
    parts.refresh(view).watch(ROOT);
    parts.holding.delete_later();
    let runs: Vec<_> = parts.views.iter().map(|view| view.run()).collect();
    parts.hints.keep_only(|run| runs.contains(&run));
    let about = parts.views[view].event(Op::Rules);
    drop(parts);
    git::sync(job);
    let recorded = record_rules(job.shared(), &about, &policy).doing("record the rules");
    recorded.map(|()| view).inspect_err(|_| drop(unmount(job, view)))
}

/// Ends a run, once the kernel sends no more requests for it, and flushes everything.
pub fn unmount(job: &mut Job, view: ViewId) -> Result<()> {
    let (shared, mut parts) = (job.shared(), job.lock());
    parts.wait_while(|parts| parts.claims.of_requests().any(|(_, busy)| busy == view));
    let Some(handles) = parts.views.get(view).map(|view| view.handles.numbers()) else {
        return Ok(());
    };
    handles.into_iter().for_each(|handle| close_handle(&mut parts, view, handle));
    drop(parts);
    let settled = settle(job)
        .and_then(|()| tidy::rejudge_trees(&mut job.lock(), view).doing("tidy the queue"));
    // While the view is there, what lands is on the record as its run's.
    git::sync(job);

    let mut locked = job.lock();
    locked.wait_while(|parts| parts.claims.of_requests().any(|(_, busy)| busy == view));
    let parts = &mut *locked;
    // Commits go on being judged by the policy with which the view ends.
    parts.forks.policies(&parts.views);
    let ended = parts.views.remove(view).expect("only a job removes a view");
    let was_last = parts.views.is_empty();
    if was_last {
        clear_view_locks(parts);
        parts.holding.delete_at_once();
    }
    tidy::delete_unwanted(&mut locked);
    drop(locked);
    if was_last {
        git::sync(job);
    }
    if ended.written.anything() {
        tidy::compact_index(job, SLACK_AT_END);
        shared.objects.sync_file_system().doing("flush the holding area")?;
    }
    let journal = &shared.journal;
    journal
        .append(&ended.event(Op::Unmount))
        .and_then(|_| journal.seal())
        .doing("seal the journal")?;
    settled
}

/// Ends these runs though processes may still be in their views, and keeps every lock for good. So
/// nothing happens after the last record.
pub fn unmount_all_and_stop(mut job: Job, views: impl IntoIterator<Item = ViewId>) -> Result<()> {
    let everything = job.claim(ClaimKind::Everything, [RelPath::root()]);
    let ended: Vec<_> = views.into_iter().map(|view| unmount(&mut job, view)).collect();
    std::mem::forget((everything, job.lock(), job.shared().journal.lock(), job));
    ended.into_iter().collect()
}
