//! The gated files that move with a `HEAD` of the host.

use std::sync::Arc;

use gix_hash::ObjectId;

use super::{Checkout, Sync};
use crate::git::check::Carried;
use crate::git::diff::Difference;
use crate::git::fault::{Fault, Result};
use crate::git::files::{Files, at, lock_of};
use crate::git::progress::under_way;
use crate::git::state::PathVersion;
use crate::policy::{Builtin, RuleInfo};
use crate::version::Version;

impl Sync<'_, '_> {
    /// Plans for the gated files that differ between the host's commit and `tip`, in which all is
    /// approved or was the host's. Returns those that need a decision even so.
    pub(super) fn check_out(
        &mut self,
        work_tree: usize,
        tip: ObjectId,
    ) -> Result<Vec<Arc<Carried>>> {
        let Some(root) = &self.repository.work_trees[work_tree].root else { return Ok(Vec::new()) };
        self.ensure_can_move(work_tree, tip)?;
        let (checker, tree) = (self.checker, self.objects.commit(&tip)?.tree);
        let (mut carried, mut free, mut checkouts) = (Vec::new(), Vec::new(), Vec::new());
        for file in self.differences(self.host.commit(work_tree), Some(tip))? {
            let [old, new] = [file.old, file.new].map(|it| it.filter(|it| !it.is_gitlink()));
            let file = Difference { old, new, ..file };
            let path = root.append(&file.path);
            let held = || self.sides.verdicts.holds(&path, &|| checker.version(new).ok().flatten());
            let naming = checker.naming(&path);
            let Some(rule) = checker.rule(root, &file, &tree, naming).or_else(held) else {
                continue;
            };
            let version = checker.version(new)?;
            if checker.is_real(&path, version) || checker.real_form(&path, new).is_some() {
                continue;
            }
            // The view's git has written what the host's would, which may have other line ends.
            let is_held =
                |form: &Version| self.sides.verdicts.holds(&path, &|| Some(*form)).is_some();
            let converted = checker.converted(&path, new).filter(is_held);
            let approval = PathVersion::new(&path, version);
            let is_approved = self.sides.approved.contains(&approval);
            let is_only_named = |naming| checker.is_gated_only_as_named(root, &file, &tree, naming);
            // An older rule file or profile may hide less from the next run.
            let is_for_holdfs = rule == RuleInfo::builtin(Builtin::OwnRules)
                || path.names().next() == Some(b".holdfs");
            let may_reveal = is_for_holdfs && self.sides.verdicts.hides_any();
            let needs_decision = || -> Result<bool> {
                Ok(!self.sides.verdicts.lands_unasked()
                    || may_reveal
                    || self.fork.gated.contains(&approval)
                    || naming.is_some_and(is_only_named) && checker.is_unseen(&path, version)?
                    || checker.names_new_work(root, &file, &tree, self.fork)?)
            };
            let is_free = is_approved || !needs_decision()?;
            // If no view holds an approved file, a second approval would change nothing.
            let can_wait = !is_approved || held().is_some() || converted.is_some();
            let (places, commit) = (vec![path.clone()], tip.to_string());
            let one = Carried {
                path,
                places,
                version,
                committed: version,
                item: new,
                commit,
                rule,
                repeats: None,
            };
            if is_free {
                let old = checker.real_form(&one.path, old).or(checker.version(old)?);
                checkouts.push(Checkout {
                    path: one.path.clone(),
                    old,
                    new: converted.or(version),
                });
                free.extend(can_wait.then(|| Arc::new(one)));
            } else {
                carried.push(Arc::new(one));
            }
        }
        if !free.is_empty() {
            let is_replaced =
                |path| checkouts.binary_search_by(|other: &Checkout| other.path.cmp(path)).is_ok();
            let exposed = self.exposed(work_tree, tip)?;
            if exposed.iter().any(|one| !is_replaced(&one.path)) {
                carried.extend(free);
            }
        }
        self.planned = if carried.is_empty() { checkouts } else { Vec::new() };
        Ok(carried)
    }

    fn ensure_can_move(&self, work_tree: usize, tip: ObjectId) -> Result<()> {
        let dir = self.dir(work_tree);
        let unfinished = under_way(self.sides.tree, &dir);
        if let Some(what) = unfinished.filter(|_| !self.concludes_merge(work_tree, tip)) {
            return Err(Fault::Unfinished(what));
        }
        let lock = lock_of(&at(&dir, "index"));
        if self.sides.view.has(&lock) { Err(Fault::Busy(lock)) } else { Ok(()) }
    }
}
