//! Decides whether each step of an undo lands, is held or is skipped.

use std::io;

use super::report::{Fate, Step, Why, Wish};
use super::steps::Steps;
use crate::fs::jobs::job::Job;
use crate::fs::lock::Shared;
use crate::fs::parts::Parts;
use crate::holding::{Entry, Holding};
use crate::path::RelPath;
use crate::policy::{Decision, Policy, Verdict};
use crate::version::{Kind, Side, Version};

/// Tells the held entries that the undo leaves where they are.
pub type Stays<'a> = &'a dyn Fn(Side, &RelPath, &Entry) -> bool;

pub fn give_fates(
    job: &Job,
    steps: Vec<Step>,
    policy: &Policy,
    wish: &Wish,
    stays: Stays,
) -> Vec<Step> {
    let shared = job.shared();
    let mut steps = Steps::new(&shared.tree, steps);
    if !wish.rejected && !wish.paths.is_empty() {
        steps.select(&wish.paths);
    }
    for step in steps.all.values_mut().filter(|step| !step.is_skipped()) {
        if !can_supply(shared, step) {
            step.fate = Fate::Skipped(Why::Gone);
        }
    }
    let mut parts = job.lock();
    parts.follow_names();
    for step in steps.all.values_mut().filter(|step| !step.is_skipped()) {
        parts.pause();
        step.fate = match judge_step(&parts, policy, step).verdict() {
            Verdict::Pass if !wish.rejected => Fate::Lands,
            Verdict::Pass | Verdict::Hold => Fate::Held,
            Verdict::Private | Verdict::Deny => Fate::Skipped(Why::NeverLands),
        };
    }
    parts.unlocked(|| steps.reconcile(&shared.tree));
    for step in steps.all.values_mut().filter(|step| step.fate == Fate::Held) {
        parts.pause();
        if is_occupied(&parts.holding, step, stays) {
            step.fate = Fate::Skipped(Why::Occupied);
        }
    }
    drop(parts);
    steps.reconcile(&shared.tree);
    steps.all.into_values().collect()
}

/// The strictest verdict on what goes and what comes. What a mounted view would hold is held. If all
/// of them pass, it is the one on what comes.
pub fn judge_step(parts: &Parts, policy: &Policy, step: &Step) -> Decision {
    let around = parts.judge.surroundings(&parts.holding);
    let shapes = [step.now.map(|now| now.shape().without_setid()), step.then.map(Version::shape)];
    let mut decisions = Vec::new();
    for shape in shapes.into_iter().flatten() {
        let mounted =
            parts.views.iter().map(|view| view.policy().judge(&step.path, shape, &around));
        decisions.extend(mounted.filter(|decision| decision.verdict() == Verdict::Hold));
        decisions.push(policy.judge(&step.path, shape, &around));
    }
    decisions.into_iter().max_by_key(Decision::verdict).expect("a step changes something")
}

/// Whether the store or the real tree has the content that comes back.
fn can_supply(shared: &Shared, step: &Step) -> bool {
    step.then.filter(Version::has_content).is_none_or(|then| {
        let real = || shared.tree.version(step.from.as_ref().unwrap_or(&step.path)).ok().flatten();
        shared.store.has(&then.blake3, then.size)
            || real().is_some_and(|real| real.blake3 == then.blake3)
            || save_from_start(shared, step, then).unwrap_or(false)
    })
}

/// A version that was only appended to is not saved. This takes it from the start of a later one.
fn save_from_start(shared: &Shared, step: &Step, then: Version) -> io::Result<bool> {
    let is_longer = |later: &Version| later.kind == Kind::File && later.size > then.size;
    let Some(later) = step.later.filter(is_longer) else { return Ok(false) };
    let real = || shared.tree.open(step.from.as_ref().unwrap_or(&step.path));
    shared.store.put_start(&shared.store.get(&later.blake3).or_else(|_| real())?, &then)
}

/// Whether holding the step would replace an entry, or lie beneath one that is no directory.
fn is_occupied(holding: &Holding, step: &Step, stays: Stays) -> bool {
    let is_held_dir =
        |entry: &Entry| !entry.details.private && entry.object.is_some_and(|id| holding.is_dir(id));
    let is_clear = |dir: RelPath| {
        holding.entries_at(&dir).all(|(side, entry)| {
            !stays(side, &dir, entry)
                || is_held_dir(entry)
                || removes_only_directories(holding, side, &dir)
        })
    };
    let own = holding.entries_at(&step.path).find(|(side, entry)| stays(*side, &step.path, entry));
    let becomes_dir = step.then.is_some_and(Version::is_dir);
    let has_beneath = |side| {
        holding.layer(side).beneath(&step.path).any(|(path, entry)| stays(side, path, entry))
    };
    let is_made_already =
        step.now.is_none() && becomes_dir && own.is_some_and(|(_, entry)| is_held_dir(entry));
    own.is_some() && !is_made_already
        || !step.path.ancestors().all(is_clear)
        || !becomes_dir && Side::ALL.into_iter().any(has_beneath)
}

/// Whether `dir` is removed in a view, and no file with it. By itself that is not in the queue, so
/// nobody could decide it. It gives way to a file that comes back.
pub fn removes_only_directories(holding: &Holding, side: Side, dir: &RelPath) -> bool {
    let layer = holding.layer(side);
    let is_removed_dir =
        |entry: &Entry| entry.is_gone() && entry.details.base.is_some_and(Version::is_dir);
    layer.get(dir.as_bytes()).is_some_and(is_removed_dir)
        && layer.beneath(dir).all(|(_, entry)| is_removed_dir(entry))
}
