//! The rules under which the views run: putting them on the record, and changing them.

use std::io;
use std::sync::Arc;

use super::git;
use super::job::Job;
use super::settle::settle;
use crate::error::{Doing, Result};
use crate::fs::lock::Shared;
use crate::fs::steps::follow::withhold_open_secrets;
use crate::fs::steps::hashes::record_hashes_within;
use crate::journal::{Event, Op, Scope};
use crate::path::RelPath;
use crate::policy::{Context, Options, Policy, embedded};

/// Records each rule file of `policy`. `about` says for which view.
pub fn record_rules(shared: &Shared, about: &Event, policy: &Policy) -> io::Result<()> {
    let record = |scope, name: &str, text: &str| {
        let event = Event { scope: Some(scope), detail: Some(name.into()), ..about.clone() };
        shared.record_with(event, text.as_bytes())
    };
    record(Scope::BuiltIn, "rules/", &embedded::all())?;
    policy.user_files().try_for_each(|file| record(Scope::User, &file.name, &file.text))?;
    policy.project_files().try_for_each(|file| record(Scope::Project, &file.name, &file.text))
}

/// The options of each mounted view.
pub fn mounted_options(job: &Job) -> Vec<Options> {
    job.lock().views.iter().map(|view| view.policy().options().clone()).collect()
}

/// The policy of the agent view, or else of any view.
pub fn mounted_policy(job: &Job) -> Option<Arc<Policy>> {
    job.lock().views.iter().min_by_key(|view| view.side()).map(|view| view.policy().clone())
}

/// If commits wait to be judged and no view is there to say by which policy, takes that of `load`.
pub fn judge_commits_by(job: &Job, load: impl FnOnce() -> Option<Arc<Policy>>) {
    let needs_policy = job.lock().forks.need_policy();
    if let Some(policy) = needs_policy.then(load).flatten() {
        job.lock().forks.judge_by(policy);
    }
}

/// `load` reads the policy that a run would have if it began now. A merge asks it for the secrets.
pub fn find_next_policy_by(job: &mut Job, load: impl Fn() -> Result<Arc<Policy>> + Send + 'static) {
    job.memory.next_policy = Some(Box::new(load));
}

/// Lets a policy ask what exists, under the lock. Where git's index cannot be read, it tracks nothing.
pub fn with_context<T>(job: &Job, ask: impl FnOnce(&dyn Context) -> T) -> T {
    let parts = job.lock();
    ask(&parts.judge.surroundings(&parts.holding).doubting_the_index())
}

/// Gives every view, and the check on commits, the policy that `load` makes of its options. `events`
/// and the rules go on the record first, and then `save` runs. On any error no policy changes.
pub fn replace_policy(
    job: &mut Job,
    load: impl Fn(&Options) -> Result<Arc<Policy>>,
    events: &[Event],
    save: impl FnOnce() -> Result<()>,
) -> Result<()> {
    settle(job)?;
    // The rest is under the lock, so that the journal has each write under the rules that judged it.
    let (shared, mut locked) = (job.shared(), job.lock());
    locked.wait_while(|parts| parts.claims.of_requests().next().is_some());
    let parts = &mut *locked;
    record_hashes_within(parts, &RelPath::root()).doing("write the journal")?;
    let views = parts.views.iter().map(|view| Ok((view.id(), load(view.policy().options())?)));
    let for_views: Vec<_> = views.collect::<Result<_>>()?;
    let writers = parts.forks.policies(&parts.views).iter();
    let for_commits: Vec<_> = writers.map(|(_, old)| load(old.options())).collect::<Result<_>>()?;
    let record = || {
        events.iter().try_for_each(|event| shared.journal.append(event).map(drop))?;
        for (view, policy) in &for_views {
            record_rules(shared, &parts.views[*view].event(Op::Rules), policy)?;
        }
        shared.journal.seal()
    };
    record().doing("write the journal")?;
    save().inspect_err(|error| {
        let detail = Some(error.to_string());
        shared.journal.append_or_warn(&Event { op: Op::Failed, detail, ..Event::default() });
    })?;
    for ((_, old), new) in parts.forks.policies(&parts.views).iter_mut().zip(for_commits) {
        *old = new;
    }
    for_views.into_iter().for_each(|(view, policy)| parts.views.set_policy(view, policy));
    withhold_open_secrets(parts);
    drop(locked);
    git::sync(job);
    Ok(())
}
