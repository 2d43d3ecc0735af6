//! Answers the requests that concern the queue and the policy.

use std::sync::Arc;

use serde_json::Value;

use super::protocol::{Explained, Mounted, REVISION, Request, Status};
use super::socket::json;
use super::{access, always, rules, run_state};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::forward;
use crate::fs::jobs::draft;
use crate::fs::jobs::undo::{Past, save_for_person, undo};
use crate::fs::{Explanation, FileSystem, NoNotifier, SystemClock, explain_unheld, jobs};
use crate::git;
use crate::holding::Change;
use crate::journal::{Event, Process};
use crate::path::RelPath;
use crate::policy::Options;
use crate::policy::Policy;
use crate::profile::Kept;
use crate::project::Draft;
use crate::project::Project;
use crate::references::Outside;
use crate::signing::Signer;
use crate::tree::Tree;

/// `status`: what the daemon knows, if this is the daemon.
pub fn answer(
    project: &Project,
    core: &FileSystem,
    request: &Request,
    by: &Arc<Process>,
    status: Status,
) -> Result<Value> {
    Ok(match request {
        Request::Approve(_) | Request::ApproveAlways(_) if project.draft.is_some() => {
            return Err(Error::new("a draft lands only as a whole").hint("use `holdfs draft land`"));
        }
        Request::Revision => json(REVISION),
        Request::Settle => json(jobs::flush_journal(&mut core.job())?),
        Request::Sign => json(flush_and_sign(core)?),
        Request::Status | Request::Glance => {
            let (last_refused, last_stood_in) = run_state::last_refused(project);
            let mut job = core.job();
            // Only a daemon records writes and syncs git by itself.
            let has_daemon = status.pid.is_some();
            if matches!(request, Request::Glance) && has_daemon {
                jobs::tidy_queue(&mut job);
            } else {
                jobs::settle_queue(&mut job);
            }
            let is_git_behind = has_daemon && core.is_git_behind();
            let (queue, state_full) = (jobs::queue(&mut job)?, jobs::reached_limit(&job));
            json(Status {
                queue,
                last_refused,
                last_stood_in,
                hints: core.hints(),
                state_full,
                is_git_behind,
                ..status
            })
        }
        Request::Resolve(ids) => json(jobs::changes(&mut core.job(), ids)?),
        Request::Approve(ids) => {
            json(jobs::approve(&mut core.job(), ids.subject(), ids.only(), by)?)
        }
        Request::ProposeRules(ids) => json(always::propose(project, &mut core.job(), ids)?),
        Request::ApproveAlways(ids) => json(always::approve(project, &mut core.job(), ids, by)?),
        Request::Reload => json(rules::reload(project, &mut core.job(), by)?),
        Request::Reject(ids) => {
            json(jobs::reject(&mut core.job(), ids.subject(), ids.only(), ids.reason(), by)?)
        }
        Request::Parts(ids, only, outcome) => {
            json(jobs::parts_of_changes(&mut core.job(), ids, only, *outcome)?)
        }
        Request::Take(path) => {
            let policy = rules::load(project, &Default::default())?;
            json(jobs::take(&mut core.job(), &policy, path, by)?)
        }
        Request::PrivateTrees => json(core.private_trees()),
        Request::Rebase(ids) => json(jobs::rebase(&mut core.job(), ids)?),
        Request::Amend(id, path, content) => {
            let policy = rules::load(project, &Default::default())?;
            json(jobs::amend(&mut core.job(), &policy, (id, path, *content), by)?)
        }
        Request::Restore(path, version) => {
            let policy = rules::load(project, &Default::default())?;
            json(jobs::restore(&mut core.job(), &policy, (path, *version), by)?)
        }
        Request::Discard(path) => {
            json(jobs::discard(&mut core.job(), path.subject(), path.reason(), by)?)
        }
        Request::Profile(edit) => {
            let mut job = core.job();
            json(Kept::of(project).edit(edit, |event| {
                let event = Event { process: Some(by.clone()), ..event };
                core.journal().append(&event).doing("write the journal")?;
                jobs::flush_journal(&mut job)
            })?)
        }
        Request::Undo(wish) => {
            let policy = rules::load(project, &Default::default())?;
            let past = Past::read(&project.journal_dir(), wish)?;
            json(undo(&mut core.job(), past, &policy, wish, by)?)
        }
        Request::UndoTo(savepoint, wish) => {
            let policy = rules::load(project, &Default::default())?;
            let past = Past::since(&project.journal_dir(), savepoint)?;
            json(undo(&mut core.job(), past, &policy, wish, by)?)
        }
        Request::Savepoint(name) => json(save_for_person(&mut core.job(), name.as_deref(), by)?),
        Request::DraftContents => json(draft::contents(&mut core.job())?),
        Request::OfferDraft(wish) => {
            let (found, policy) = draft_and_policy(project, wish)?;
            json(draft::offer(&mut core.job(), &found, wish, &policy)?)
        }
        Request::LandDraft(wish, id) => {
            let (found, policy) = draft_and_policy(project, wish)?;
            json(draft::land(&mut core.job(), (&found, wish), &policy, id, by)?)
        }
        Request::RecordDraft(name, what) => json(draft::record(&core.job(), name, what, by)?),
        Request::Gc(sweep) => json(jobs::gc(&mut core.job(), project, sweep, by)?),
        Request::Explain(paths, options) => {
            let mounted = jobs::mounted_policy(&core.job());
            let policy = match mounted.filter(|_| options.is_none()) {
                Some(policy) => policy,
                None => rules::load(project, &or_profiles(project, options)?)?,
            };
            explain(paths, |path| core.explain(&policy, path))?
        }
        Request::Grant(..) | Request::Revoke(..) => return Err(access::no_jail()),
        Request::Mount(_) | Request::Unmount(_) | Request::Run(_) => {
            return Err(Error::new("only the daemon mounts views"));
        }
    })
}

fn draft_and_policy(project: &Project, wish: &draft::Wish) -> Result<(Draft, Arc<Policy>)> {
    Ok((project.draft_named(&wish.name)?, rules::load(project, &Options::default())?))
}

fn flush_and_sign(core: &FileSystem) -> Result<u64> {
    jobs::flush_journal(&mut core.job())?;
    // ssh-agent may take its time, so the job has ended by now.
    core.journal().notary().catch_up()
}

/// For a caller that has the project's lock.
pub fn answer_alone(project: &Project, request: &Request) -> Result<Value> {
    let core = FileSystem::open(project, Arc::new(NoNotifier), Arc::new(SystemClock))?;
    core.look_outside(Outside::of_this_process());
    rules::offer_next_policy(project, &mut core.job());
    // With a broken rule file the queue still opens, and says that no commit lands.
    jobs::judge_commits_by(&core.job(), || rules::load(project, &Default::default()).ok());
    let by = Process::of_command(std::process::id());
    let by = match request.decides().then(|| by.introduction()) {
        Some(event) => core.journal().lock().introduce(by, event),
        None => Arc::new(by),
    };
    let notary = core.journal().notary();
    let can_sign = Signer::load().map(|signer| notary.sign_with(signer));
    let reply = answer(project, &core, request, &by, Status::default());
    if notary.is_behind()
        && let Err(error) = can_sign.and_then(|()| notary.catch_up())
    {
        log::warn!("the latest records are not signed: {error}");
    }
    forward::start_if_behind(project);
    reply
}

/// A project that was never mounted holds nothing, and looking at it must not give it state.
pub fn answer_without_state(project: &Project, request: &Request) -> Result<Value> {
    Ok(match request {
        Request::Settle => json(()),
        Request::Status | Request::Glance => json(Status::default()),
        Request::Grant(..) | Request::Revoke(..) => return Err(access::no_jail()),
        Request::Discard(_) => json(0),
        Request::Reload => rules::load(project, &Default::default()).map(|_| json(0))?,
        Request::Explain(paths, options) => {
            let policy = rules::load(project, &or_profiles(project, options)?)?;
            let tree = Tree::of_project(&project.root)?;
            let named = git::all_names(&tree, Outside::of_this_process());
            explain(paths, explain_unheld(&tree, &policy, &named))?
        }
        Request::Resolve(ids) if ids.is_empty() => json([] as [Change; 0]),
        Request::Approve(ids) | Request::Reject(ids) if ids.subject().is_empty() => {
            json([] as [Change; 0])
        }
        Request::Unmount(None) => json([] as [Mounted; 0]),
        _ => {
            return Err(Error::new(format_args!(
                "{} has had no run or mount",
                show(&project.root)
            ))
            .hint("run this in the project, or name it with -C"));
        }
    })
}

/// The options that were given, or else those that a run would have.
fn or_profiles(project: &Project, given: &Option<Options>) -> Result<Options> {
    given.clone().map_or_else(|| rules::options_of_profiles(project), Ok)
}

fn explain(
    paths: &[RelPath],
    mut judge: impl FnMut(&RelPath) -> std::io::Result<Explanation>,
) -> Result<Value> {
    let one = |path: &RelPath| {
        Ok(Explained::new(path, judge(path).doing(format_args!("look at {path}"))?))
    };
    paths.iter().map(one).collect::<Result<Vec<_>>>().map(json)
}
