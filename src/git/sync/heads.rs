//! Each work tree's `HEAD`.

use gix_hash::ObjectId;
use gix_object::Kind;

use super::outgoing::Verdict;
use super::{Reason, Sync};
use crate::git::diff::{Differ, Difference};
use crate::git::fault::{Result, refuse};
use crate::git::files::at;
use crate::git::history::leads_to;
use crate::git::progress::{is_rebasing, merging, under_way};
use crate::git::refs::{self, Value, describe_ref};
use crate::path::RelPath;

impl Sync<'_, '_> {
    pub(super) fn dir(&self, work_tree: usize) -> RelPath {
        self.repository.work_trees[work_tree].dir.clone()
    }

    pub(super) fn head_name(&self, work_tree: usize) -> RelPath {
        let own = self.dir(work_tree).strip_prefix(&self.repository.dir);
        at(&own.expect("it is beneath"), "HEAD")
    }

    /// Returns whether the views have got a new branch.
    pub(super) fn reconcile_head(&mut self, work_tree: usize) -> Result<bool> {
        let (dir, name) = (self.dir(work_tree), self.head_name(work_tree));
        let Some(host) = self.host.heads[work_tree].clone() else { return Ok(false) };
        let base = self.fork.heads.entry(dir.clone()).or_insert(host.clone()).clone();
        let Some(view) = self.view.heads[work_tree].clone() else {
            return Err(refuse("it names no branch or commit"));
        };
        if host == view {
            self.fork.heads.insert(dir, host);
        } else if is_rebasing(self.sides.view, &dir) && !is_rebasing(self.sides.tree, &dir) {
            self.stays(Reason::Rebase, &name);
        } else if host == base && self.is_overtaken(work_tree) && self.waits_on_branch(&view) {
            // The agent may still be at work there, so the views leave it only once it has landed.
            self.report.ahead = true;
        } else if host != base || self.is_overtaken(work_tree) {
            // The files are the host's choice too, so its move wins.
            let saved = self.save_detached(&view, &base)?;
            let (draft, common) = (self.sides.view, &self.repository.dir);
            let swap = || refs::swap(draft, common, &name, Some(&view), Some(&host));
            let to = self.view.refs.resolve(&host).or(self.host.commit(work_tree));
            self.move_view(work_tree, to, swap)?;
            if let Value::Symbolic(branch) = view {
                self.fork.left.insert(branch);
            }
            self.view.heads[work_tree] = Some(host.clone());
            self.fork.heads.insert(dir, host);
            return Ok(saved);
        } else {
            self.offer_head(work_tree, &host, view)?;
        }
        Ok(false)
    }

    /// Commits that only the views' `HEAD` leads to get a branch before it moves away.
    fn save_detached(&mut self, view: &Value, base: &Value) -> Result<bool> {
        let Some(id) = view.id().filter(|id| view != base && !self.objects.host_has(id)) else {
            return Ok(false);
        };
        let name =
            at(&RelPath::root(), &format!("refs/heads/holdfs/detached-{}", id.to_hex_with_len(12)));
        let old = self.view.refs.get(&name).cloned();
        refs::swap(self.sides.view, &self.repository.dir, &name, old.as_ref(), Some(view))?;
        self.view.refs.set(&name, Some(view));
        self.fork.left.insert(name);
        (self.report.ahead, self.report.retry) = (true, true);
        Ok(true)
    }

    fn offer_head(&mut self, work_tree: usize, old: &Value, new: Value) -> Result<()> {
        let (from, to) = (self.host.commit(work_tree), self.host.refs.resolve(&new));
        let name = self.head_name(work_tree);
        if let Value::Symbolic(branch) = &new
            && self.is_checked_out_elsewhere(branch)
        {
            let branch = describe_ref(branch);
            return Err(refuse(format_args!("another work tree has {branch} checked out")));
        }
        match to {
            // Its branch waits, or has no commit yet.
            None if from.is_some() => self.report.ahead = true,
            None => {}
            Some(tip) => {
                self.objects.expect(&tip, Kind::Commit)?;
                let mut examined =
                    self.examiner.examine(tip, self.offer_of(Vec::new()), self.fork)?;
                let Verdict::Lands = self.decide(&name, &mut examined, Some(work_tree), None)?
                else {
                    return Ok(());
                };
            }
        }
        if to.is_none() && from.is_some() {
            return Ok(());
        }
        self.write_ref(&name, Some(work_tree), Some(old), Some(&new), to)?;
        if let Some(detached) = old.id() {
            self.note_if_dropped(&name, detached, to);
        }
        self.host.heads[work_tree] = Some(new.clone());
        self.fork.heads.insert(self.dir(work_tree), new.clone());
        let Some((writer, to)) = self.writer.as_ref().zip(to) else { return Ok(()) };
        // In these words, `git switch -` finds its way back.
        let [old, new] = [old, &new].map(|it| it.to_string().replacen("ref: refs/heads/", "", 1));
        let (log, from) = (at(&self.dir(work_tree), "logs/HEAD"), from.unwrap_or(to.kind().null()));
        Ok(writer.log(&log, &from, &to, &format!("checkout: moving from {old} to {new}"))?)
    }

    pub(super) fn differences(
        &self,
        from: Option<ObjectId>,
        to: Option<ObjectId>,
    ) -> Result<Vec<Difference>> {
        self.objects.restart_count();
        let tree =
            |id: Option<ObjectId>| id.map(|id| Ok(self.objects.commit(&id)?.tree)).transpose();
        let (from, to): (Result<_>, Result<_>) = (tree(from), tree(to));
        Differ::new(self.objects).compare(from?, to?)
    }

    /// Whether the views have committed the merge that the host's work tree is in.
    pub(super) fn concludes_merge(&self, work_tree: usize, tip: ObjectId) -> bool {
        let dir = self.dir(work_tree);
        let merged = merging(self.sides.tree, &dir);
        merged.filter(|_| under_way(self.sides.view, &dir).is_none()).is_some_and(|theirs| {
            let mut parents = theirs.into_iter().chain(self.host.commit(work_tree));
            parents.all(|parent| leads_to(self.objects, tip, parent))
        })
    }

    /// Frees the branch of a host's `HEAD`, which stays at `commit`.
    pub(super) fn detach(&mut self, work_tree: usize, commit: Value) -> Result<()> {
        let (name, old) = (self.head_name(work_tree), self.host.heads[work_tree].clone());
        self.swap_ref(&name, old.as_ref(), Some(&commit))?;
        self.fork.heads.insert(self.dir(work_tree), commit.clone());
        self.host.heads[work_tree] = Some(commit);
        Ok(())
    }

    /// Puts a `HEAD` of the views on another branch with the same commit.
    pub(super) fn redirect(&mut self, work_tree: usize, branch: RelPath) -> Result<()> {
        let (name, new) = (self.head_name(work_tree), Some(Value::Symbolic(branch)));
        let head = &mut self.view.heads[work_tree];
        refs::swap(self.sides.view, &self.repository.dir, &name, head.as_ref(), new.as_ref())?;
        *head = new;
        Ok(())
    }
}
