//! Answers the requests that concern the queue and the policy.

use std::sync::Arc;

use serde_json::Value;

use super::protocol::{Explained, Mounted, REVISION, Request, Status};
use super::socket::json;
use super::{access, always, past, rules, run_state};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::forward;
use crate::fs::{Core, Explanation, NoHost, explain_unheld};
use crate::git;
use crate::holding::Change;
use crate::journal::{Event, Process};
use crate::path::RelPath;
use crate::policy::Options;
use crate::profile::{Kept, Profiles};
use crate::project::Project;
use crate::references::Outside;
use crate::signing::Signer;
use crate::tree::Tree;

/// `status`: what the daemon knows, if this is the daemon.
pub fn answer(
    project: &Project,
    core: &mut Core,
    request: &Request,
    by: &Arc<Process>,
    status: Status,
) -> Result<Value> {
    Ok(match request {
        Request::Revision => json(REVISION),
        Request::Settle => json(core.flush_journal()?),
        Request::Sign => json(core.flush_journal().and_then(|()| core.notary().catch_up())?),
        Request::Status => {
            let (last_refused, last_stood_in) = run_state::last_refused(project);
            let (queue, state_full) = (core.queue()?, core.reached_limit());
            json(Status {
                queue,
                last_refused,
                last_stood_in,
                hints: core.hints().to_vec(),
                state_full,
                ..status
            })
        }
        Request::Resolve(ids) => json(core.changes(ids)?),
        Request::Approve(ids) => json(core.approve(ids, by)?),
        Request::ProposeRules(ids) => json(always::propose(project, core, ids)?),
        Request::ApproveAlways(ids) => json(always::approve(project, core, ids, by)?),
        Request::Reload => json(rules::reload(project, core, by)?),
        Request::Reject(ids) => json(core.reject(ids, by)?),
        Request::Rebase(ids) => json(core.rebase(ids)?),
        Request::Discard(path) => json(core.discard(path, by)?),
        Request::Profile(edit) => json(Kept::of(project).edit(edit, |event| {
            core.record(Event { process: Some(by.clone()), ..event }).doing("write the journal")?;
            core.flush_journal()
        })?),
        Request::Undo(_) | Request::Gc(_) => past::answer(project, || core, request, by)?,
        Request::Explain(paths, options) => {
            let policy = match core.mounted_policy().filter(|_| options.is_none()) {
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

/// For a caller that has the project's lock.
pub fn answer_alone(project: &Project, request: &Request) -> Result<Value> {
    let mut core = Core::open(project, Box::new(NoHost))?;
    core.look_outside(Outside::of_this_process());
    // With a broken rule file the queue still opens, and says that no commit lands.
    if let Some(Ok(policy)) =
        core.git_needs_policy().then(|| rules::load(project, &Default::default()))
    {
        core.judge_commits_by(policy);
    }
    let by = Process::of_command(std::process::id());
    let by = match request.decides().then(|| by.introduction()) {
        Some(event) => core.introduce(by, event),
        None => Arc::new(by),
    };
    let notary = core.notary();
    let can_sign = Signer::load().map(|signer| notary.sign_with(signer));
    let reply = answer(project, &mut core, request, &by, Status::default());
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
        Request::Status => json(Status::default()),
        Request::Grant(..) | Request::Revoke(..) => return Err(access::no_jail()),
        Request::Discard(_) => json(0),
        Request::Reload => rules::load(project, &Default::default()).map(|_| json(0))?,
        Request::Explain(paths, options) => {
            let policy = rules::load(project, &or_profiles(project, options)?)?;
            let tree = Tree::of_project(&project.root)?;
            let named = git::all_names(&tree, Outside::of_this_process());
            explain(paths, explain_unheld(&tree, &policy, &named))?
        }
        Request::Resolve(ids) | Request::Approve(ids) | Request::Reject(ids) if ids.is_empty() => {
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
    given.clone().map_or_else(|| Ok(Profiles::read(project)?.tighten(Options::default())), Ok)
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
