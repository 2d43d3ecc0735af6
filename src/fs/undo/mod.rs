//! Takes back what a run did to the real tree, and brings back what was rejected.
//!
//! An old version may be the agent's own work, from a time when its path passed. So each step goes
//! through the gate as it stands now, and what is gated goes into the queue.

mod authors;
mod history;
mod report;
mod rewind;
mod steps;
mod take;

use std::sync::Arc;

pub use history::Past;
pub use report::{Fate, Step, Subject, Undo, Why, Wish};

use super::Core;
use super::gate::removable;
use crate::error::{Error, Result};
use crate::git;
use crate::holding::Entry;
use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::{Decision, Policy, Verdict};
use crate::version::{Kind, Side, Version};
use steps::Steps;

fn has_content(version: &Version) -> bool {
    matches!(version.kind, Kind::File | Kind::Symlink)
}

impl Core {
    /// Works out the steps, and takes them if they are the ones that were agreed to.
    pub fn undo(
        &mut self,
        past: Past,
        policy: &Policy,
        wish: &Wish,
        by: &Arc<Process>,
    ) -> Result<Undo> {
        self.settle_all()?;
        self.follow_names();
        let mut undo = self.differences(past, wish)?;
        undo.steps = self.give_fates(undo.steps, policy, wish);
        let Some(agreed) = &wish.agreed else { return Ok(undo) };
        if *agreed != undo.digest() {
            return Err(Error::new("nothing was undone: the files changed after they were shown")
                .hint("run the command again"));
        }
        self.take_steps(&mut undo, policy, by)?;
        Ok(undo)
    }

    /// All that is not as it was, before the gate has had its say.
    fn differences(&self, past: Past, wish: &Wish) -> Result<Undo> {
        let step = |(path, then): (RelPath, Option<Version>)| match self.tree.version(&path) {
            Ok(now) => (now != then).then(|| Step::new(path, now, then)),
            Err(_) => {
                Some(Step { fate: Fate::Skipped(Why::Unreadable), ..Step::new(path, None, then) })
            }
        };
        let mut history = match past {
            Past::Run(history) => history,
            Past::Rejected(subject, versions) => {
                return Ok(Undo::new(subject, versions.into_iter().filter_map(step).collect()));
            }
        };
        let found = history.catch_up()?;
        let mut undo = Undo::new(found.subject(), rewind::rewind(&self.tree, found));
        if wish.paths.is_empty() {
            undo.refs = git::plan_restores(&self.tree, &found.refs);
            undo.changed_stash = found.changed_stash;
        }
        Ok(undo)
    }

    fn give_fates(&self, steps: Vec<Step>, policy: &Policy, wish: &Wish) -> Vec<Step> {
        let mut steps = Steps::new(&self.tree, steps);
        if !wish.rejected && !wish.paths.is_empty() {
            steps.select(&wish.paths);
        }
        for step in steps.all.values_mut().filter(|it| !it.is_skipped()) {
            step.fate = match self.judge_step(policy, step).verdict {
                _ if !self.can_supply(step) => Fate::Skipped(Why::Gone),
                Verdict::Pass if !wish.rejected => Fate::Lands,
                Verdict::Pass | Verdict::Hold => Fate::Held,
                Verdict::Private | Verdict::Deny => Fate::Skipped(Why::NeverLands),
            };
        }
        steps.reconcile(&self.tree);
        for step in steps.all.values_mut() {
            if step.fate == Fate::Held && self.is_occupied(step) {
                step.fate = Fate::Skipped(Why::Occupied);
            }
        }
        steps.reconcile(&self.tree);
        steps.all.into_values().collect()
    }

    /// The strictest verdict on what goes and what comes. What a mounted view would hold is held.
    fn judge_step(&self, policy: &Policy, step: &Step) -> Decision {
        let around = self.surroundings(None);
        let shapes = [step.now.map(|it| removable(it.shape())), step.then.map(Version::shape)];
        let mut decisions = Vec::new();
        for shape in shapes.into_iter().flatten() {
            let views = self.views.ids().into_iter().map(|id| &self.views[id]);
            let mounted = views.map(|view| view.policy.judge(&step.path, shape, &around));
            decisions.extend(mounted.filter(|it| it.verdict == Verdict::Hold));
            decisions.push(policy.judge(&step.path, shape, &around));
        }
        decisions.into_iter().max_by_key(|it| it.verdict).expect("a step changes something")
    }

    /// Whether the store or the real tree has the content that comes back.
    fn can_supply(&self, step: &Step) -> bool {
        step.then.filter(has_content).is_none_or(|then| {
            let is_real = || {
                let real = self.tree.version(step.from.as_ref().unwrap_or(&step.path));
                real.is_ok_and(|it| it.is_some_and(|it| it.blake3 == then.blake3))
            };
            self.store.has(&then.blake3, then.size) || is_real()
        })
    }

    /// Whether holding the step would replace an entry, or lie beneath one that is no directory.
    fn is_occupied(&self, step: &Step) -> bool {
        let layers = [Side::Agent, Side::Ide].map(|side| self.holding.layer(side));
        let entry = |path| layers.iter().find_map(|it| it.get(path));
        let is_dir = |id| self.holding.object(id).is_ok_and(|it| it.shape.is_dir());
        let is_open = |it: &Entry| !it.terms.private && it.object.is_some_and(is_dir);
        let own = entry(step.path.as_bytes());
        let is_clear = |dir: RelPath| {
            [Side::Agent, Side::Ide].into_iter().all(|side| {
                self.holding.layer(side).get(dir.as_bytes()).is_none_or(is_open)
                    || self.removes_only_directories(side, &dir)
            })
        };
        let is_made = step.now.is_none()
            && step.then.is_some_and(Version::is_dir)
            && own.is_some_and(is_open);
        own.is_some() && !is_made
            || !step.path.ancestors().all(is_clear)
            || !step.then.is_some_and(Version::is_dir)
                && layers.iter().any(|it| it.beneath(&step.path).next().is_some())
    }

    /// Whether `dir` is removed in a view, and no file with it. By itself that is not in the
    /// queue, so nobody could decide it. It gives way to a file that comes back.
    fn removes_only_directories(&self, side: Side, dir: &RelPath) -> bool {
        let layer = self.holding.layer(side);
        let is_bare = |Entry { object, terms, .. }: &Entry| {
            object.is_none() && terms.base.is_some_and(Version::is_dir)
        };
        layer.get(dir.as_bytes()).is_some_and(is_bare)
            && layer.beneath(dir).all(|(_, entry)| is_bare(entry))
    }
}
