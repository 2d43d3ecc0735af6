//! Lands a draft as one landing: its files, and with them the host's branch and index.

use std::sync::Arc;

use super::contents::Wish;
use super::offer::{Worked, work_out};
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::decide::decision_records;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::settle_all;
use crate::fs::jobs::{git, land as landing};
use crate::fs::parts::ClaimKind;
use crate::gate::{GitWrites, Grounds, git_record};
use crate::git::Fault;
use crate::git::draft::{Destination, FastForward, git_dir};
use crate::holding::{Approval, Edit, Pending};
use crate::journal::{Event, Op, Process};
use crate::policy::{Builtin, Policy, RuleInfo};
use crate::project::Draft;
use crate::version::Side;

/// Why a landing has stopped.
enum Stop {
    Git(Fault),
    Other(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Git(fault)
    }
}

/// Writes to the project's journal what has become of a draft.
pub fn record(job: &Job, name: &str, what: &str, by: &Arc<Process>) -> Result<()> {
    let journal = &job.shared().journal;
    journal.append(&event(name, what, by)).and_then(|_| journal.seal()).doing("write the journal")
}

fn event(name: &str, what: &str, by: &Arc<Process>) -> Event {
    let (draft, detail, process) = (Some(name.into()), Some(what.into()), Some(by.clone()));
    Event { op: Op::Draft, draft, detail, process, ..Event::default() }
}

/// Returns the number by which `undo` knows the landing. The caller has the draft's lock.
pub fn land(
    job: &mut Job,
    (draft, wish): (&Draft, &Wish),
    policy: &Arc<Policy>,
    typed: &str,
    by: &Arc<Process>,
) -> Result<u64> {
    settle_all(job)?;
    // No view may change what lands, or what that would have the host run, once it has been compared.
    let claim =
        job.claim(ClaimKind::Entries, wish.contents.edits.iter().map(|edit| edit.path.clone()));
    let shared = job.shared();
    let landed = work_out(job, (draft, wish), (policy, &shared.store), |job, worked| {
        if let Some(obstacle) = worked.offer.obstacle {
            return Err(obstacle);
        }
        let name = &wish.name;
        let named = &worked.pending.change.named;
        let _claim = job.claim(ClaimKind::Entries, named.iter().map(|file| file.path.clone()));
        let is_as_shown =
            named.iter().all(|file| shared.tree.version(&file.path).ok().flatten() == file.version);
        // No list of earlier ids would tell a start that fits two of them, so only a whole one counts.
        let is_it = is_as_shown && typed.eq_ignore_ascii_case(&worked.offer.id);
        let approval =
            if is_it { job.memory.ids.approve(&worked.pending, &[typed.into()]) } else { None };
        let approval = approval.ok_or_else(|| {
                Error::new(format_args!(
                    "{typed} is not the id of the draft {name}: it or your files changed after that was shown"
                ))
                .hint(format_args!(
                    "nothing has landed; see it as it is now with `holdfs draft diff {name}`"
                ))
            })?;
        land_approved(job, worked, approval, (name, by)).map_err(|stop| {
            let why = match stop {
                Stop::Git(fault) => fault.to_string(),
                Stop::Other(error) => error.message,
            };
            Error::new(format_args!("the draft {name} has not landed: {why}"))
                .hint("the draft is as it was; mend that, and run the command again")
        })
    });
    drop(claim);
    git::sync(job);
    landed
}

fn land_approved(
    job: &mut Job,
    Worked { pending, commits, .. }: Worked,
    approval: Approval,
    (name, by): (&str, &Arc<Process>),
) -> std::result::Result<u64, Stop> {
    let shared = job.shared();
    let mut journal = shared.journal.lock();
    let run = journal.next_seq();
    let first = Event {
        run: Some(run),
        change: Some(pending.change.id.clone()),
        ..event(name, "landing", by)
    };
    journal.append(&first).doing("write the journal").map_err(Stop::Other)?;
    drop(journal);

    let complete = |event| Event { run: Some(run), process: Some(by.clone()), ..event };
    let gate = &GitWrites::new(&shared.gate, &complete);
    if let Some((commits, _)) = &commits {
        let shown =
            Vec::from_iter(pending.change.edits.iter().map(|edit| (edit.path.clone(), edit.new)));
        commits.import((gate, &mut job.memory.git.of(&git_dir()).names), &shown)?;
    }
    let land = |forward| {
        land_files(job, &pending, (approval, forward), (&complete, by)).map_err(Stop::Other)
    };
    match commits {
        Some((commits, Destination::Head)) => {
            commits.forward((gate, &shared.store), |forward| land(Some(forward)))?
        }
        Some((commits, Destination::Branch(branch))) => {
            land(None)?;
            commits.set_branch(gate, &branch)?;
            landing::tell_parts(job, [git_dir().append(&branch)].into_iter());
        }
        None => land(None)?,
    }
    shared.journal.seal().unwrap_or_else(|error| log::warn!("cannot seal the journal: {error}"));
    Ok(run)
}

fn land_files(
    job: &Job,
    pending: &Pending,
    (approval, forward): (Approval, Option<FastForward>),
    (complete, by): (&dyn Fn(Event) -> Event, &Arc<Process>),
) -> Result<()> {
    let (shared, mut edits) = (job.shared(), pending.parts.clone());
    let mut records = decision_records(&shared.tree, Op::Approve, pending, by);
    for rewrite in forward.iter().flat_map(FastForward::rewrites) {
        let rule = RuleInfo::builtin(Builtin::GitState);
        edits.push(Edit::new(Side::SHARED, &rewrite.path, rewrite.old, rewrite.new, rule));
        records.push(git_record(&rewrite.path, rewrite.detail.clone()));
    }
    let grounds = Vec::from_iter(
        [Grounds::Approved(approval)].into_iter().chain(forward.map(Grounds::Forward)),
    );
    let plan = shared.gate.plan_from_store(&edits).doing("save what it replaces")?;
    let describe = |_| (pending.change.id.clone(), records.into_iter().map(complete));
    let permit = shared.gate.permit_landing(plan, &grounds, describe).doing("write the journal")?;
    let landed = landing::land(job, permit);
    landing::tell_parts(job, edits.into_iter().map(|edit| edit.path));
    landed
}
