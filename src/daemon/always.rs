//! Standing approvals: proposing a rule for each file of a change, and saving them as it lands.

use std::sync::Arc;

use super::protocol::{Proposal, Proposed};
use super::rules::Files;
use crate::error::{Error, Result};
use crate::fs::jobs::{self, Job};
use crate::holding::{Change, Edit};
use crate::journal::{Event, Op, Process};
use crate::policy::{Options, StandingRule, Verdict};
use crate::project::Project;

/// Fails unless every one of the changes can have its rules, and they would take effect.
pub fn propose(project: &Project, job: &mut Job, ids: &[String]) -> Result<Proposal> {
    plan(project, job, ids).map(|(proposal, _)| proposal)
}

/// Lands the changes, then saves and enforces the rules of those that landed. An id stands for its
/// paths and modes, so these are the rules that [`propose`] gave.
pub fn approve(
    project: &Project,
    job: &mut Job,
    ids: &[String],
    by: &Arc<Process>,
) -> Result<Vec<Result<Change>>> {
    let (Proposal { mut rules, .. }, files) = plan(project, job, ids)?;
    let results = jobs::approve(job, ids, &[], by)?;
    rules.retain(|proposed| results.iter().flatten().any(|change| change.id == proposed.change));
    if rules.is_empty() {
        return Ok(results);
    }
    let event = |Proposed { change, rule, .. }: &Proposed| Event {
        op: Op::Rule,
        path: Some(rule.path.clone()),
        verdict: Some(Verdict::Pass),
        rule: Some(rule.id()),
        change: Some(change.clone()),
        process: Some(by.clone()),
        detail: Some(rule.to_string()),
        ..Event::default()
    };
    let events: Vec<_> = rules.iter().map(event).collect();
    let saved = files.with_rules(&rules).and_then(|files| {
        jobs::replace_policy(job, |options| files.policy(options), &events, || files.save(project))
    });
    saved.map(|()| results).map_err(|error| Error {
        message: format!("the approval landed, but no rule was saved: {error}"),
        ..error
    })
}

fn plan(project: &Project, job: &mut Job, ids: &[String]) -> Result<(Proposal, Files)> {
    let (changes, files) = (jobs::changes(job, ids)?, Files::read(project)?);
    let now = files.policy(&Options::default())?;
    let (mut rules, mut shapes) = (Vec::<Proposed>::new(), Vec::new());
    for change in &changes {
        if let Some(why) = objection(change) {
            return Err(StandingRule::refusal(change.label(), why));
        }
        for Edit { path, new, rule: held_by, .. } in &change.edits {
            let Some(shape) = new.map(|version| version.shape()) else {
                let why = "the change removes it, and a rule would let any new file take its place";
                return Err(StandingRule::refusal(path, why));
            };
            let rule = jobs::with_context(job, |context| StandingRule::new(path, shape, context))?;
            let decision = jobs::with_context(job, |context| now.judge(path, shape, context));
            if decision.verdict() == Verdict::Pass {
                return Err(StandingRule::refusal(path, "the rule files pass it already"));
            }
            if files.own.has_rule(&rule.id())? {
                let why = format!("it has a rule, but the rule {} prevails", decision.rule().id);
                return Err(StandingRule::refusal(path, why));
            }
            shapes.push(shape);
            rules.push(Proposed { change: change.id.clone(), rule, held_by: held_by.clone() });
        }
    }
    let extended = files.with_rules(&rules)?;
    for options in jobs::mounted_options(job).iter().chain([&Options::default()]) {
        // One view may be kept from writing a path that another can.
        let options = Options { allow: Vec::new(), read_only: false, ..options.clone() };
        let policy = extended.policy(&options)?;
        for (Proposed { rule, .. }, shape) in rules.iter().zip(&shapes) {
            let decision =
                jobs::with_context(job, |context| policy.judge(&rule.path, *shape, context));
            if decision.verdict() != Verdict::Pass {
                let why = format!("the rule {} would still apply", decision.rule().id);
                return Err(StandingRule::refusal(&rule.path, why));
            }
        }
    }
    let [_, file] = project.rule_files();
    Ok((Proposal { file, rules }, files))
}

fn objection(change: &Change) -> Option<&'static str> {
    if !change.commits.is_empty() {
        Some("commits wait with it, and a rule cannot stand for commits")
    } else if change.tree.is_some() {
        Some("it is a tree, which is decided as a whole")
    } else {
        None
    }
}
