//! Each work tree's `HEAD`, and the index and gated files that move with it.

use gix_hash::ObjectId;
use gix_object::Kind;

use super::outgoing::Verdict;
use super::{Checkout, Sync};
use crate::git::check::Carried;
use crate::git::diff::{Differ, Difference, Item};
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::{Files, Lock, at, lock_of};
use crate::git::index::{Index, Present};
use crate::git::refs::{self, Value};
use crate::git::state::Approval;
use crate::git::{BLOB_LIMIT, FILE_LIMIT};
use crate::path::RelPath;

const REBASE: [&str; 2] = ["rebase-merge", "rebase-apply"];
const OTHER_WORK: [&str; 4] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"];

/// The file that shows a merge, rebase or the like to be under way.
pub fn under_way(files: &dyn Files, dir: &RelPath) -> Option<RelPath> {
    REBASE.iter().chain(&OTHER_WORK).map(|name| at(dir, name)).find(|path| files.has(path))
}

impl Sync<'_, '_> {
    fn dir(&self, work_tree: usize) -> RelPath {
        self.repository.work_trees[work_tree].dir.clone()
    }

    pub(super) fn head_name(&self, work_tree: usize) -> RelPath {
        let own = self.dir(work_tree).strip_prefix(&self.repository.dir);
        at(&own.expect("it is beneath"), "HEAD")
    }

    pub(super) fn reconcile_head(&mut self, work_tree: usize) -> Result<()> {
        let (dir, name) = (self.dir(work_tree), self.head_name(work_tree));
        let Some(host) = self.host.heads[work_tree].clone() else { return Ok(()) };
        let base = self.fork.heads.entry(dir.clone()).or_insert(host.clone()).clone();
        let Some(view) = self.view.heads[work_tree].clone() else {
            return Err(refuse("it names no branch or commit"));
        };
        let rebases = |files: &dyn Files| REBASE.iter().any(|it| files.has(&at(&dir, it)));
        if host == view {
            self.fork.heads.insert(dir, host);
        } else if rebases(self.sides.view) && !rebases(self.sides.tree) {
            self.report.ahead = true;
        } else if host != base {
            // The files are the host's choice too, so its move wins.
            self.save_detached(&view, &base)?;
            let (draft, common) = (self.sides.view, &self.repository.dir);
            let swap = || refs::swap(draft, common, &name, Some(&view), Some(&host));
            self.move_view(work_tree, self.view.refs.resolve(&host), swap)?;
            self.view.heads[work_tree] = Some(host.clone());
            self.fork.heads.insert(dir, host);
        } else {
            self.offer_head(work_tree, &host, view)?;
        }
        Ok(())
    }

    /// Commits that only the views' `HEAD` leads to get a branch before it moves away.
    fn save_detached(&mut self, view: &Value, base: &Value) -> Result<()> {
        let Some(id) = view.id().filter(|id| view != base && !self.objects.host_has(id)) else {
            return Ok(());
        };
        let name =
            at(&RelPath::root(), &format!("refs/heads/holdfs/detached-{}", id.to_hex_with_len(12)));
        let old = self.view.refs.get(&name).cloned();
        refs::swap(self.sides.view, &self.repository.dir, &name, old.as_ref(), Some(view))?;
        self.view.refs.set(&name, Some(view));
        (self.report.ahead, self.report.retry) = (true, true);
        Ok(())
    }

    fn offer_head(&mut self, work_tree: usize, old: &Value, new: Value) -> Result<()> {
        let (from, to) = (self.host.commit(work_tree), self.host.refs.resolve(&new));
        let name = self.head_name(work_tree);
        match to {
            // Its branch waits, or has no commit yet.
            None if from.is_some() => self.report.ahead = true,
            None => {}
            Some(tip) => {
                self.objects.expect(&tip, Kind::Commit)?;
                let examined = self.examine(tip, false, &[])?;
                let Verdict::Lands = self.decide(&name, tip, examined, Some(work_tree), None)?
                else {
                    return Ok(());
                };
            }
        }
        if to.is_none() && from.is_some() {
            return Ok(());
        }
        self.write_ref(&name, Some(work_tree), Some(old), Some(&new), to)?;
        self.host.heads[work_tree] = Some(new.clone());
        self.fork.heads.insert(self.dir(work_tree), new.clone());
        let Some((writer, to)) = self.writer.as_ref().zip(to) else { return Ok(()) };
        // In these words, `git switch -` finds its way back.
        let [old, new] = [old, &new].map(|it| it.to_string().replacen("ref: refs/heads/", "", 1));
        let (log, from) = (at(&self.dir(work_tree), "logs/HEAD"), from.unwrap_or(to.kind().null()));
        Ok(writer.log(&log, &from, &to, &format!("checkout: moving from {old} to {new}"))?)
    }

    fn differences(&self, from: Option<ObjectId>, to: Option<ObjectId>) -> Result<Vec<Difference>> {
        self.objects.restart_count();
        let tree =
            |id: Option<ObjectId>| id.map(|id| Ok(self.objects.commit(&id)?.tree)).transpose();
        let (from, to): (Result<_>, Result<_>) = (tree(from), tree(to));
        Differ::new(self.objects).compare(from?, to?)
    }

    /// Plans for the gated files that differ between the host's commit and `tip`, in which all is
    /// approved or was the host's. Returns those that need a decision even so.
    pub(super) fn check_out(&mut self, work_tree: usize, tip: ObjectId) -> Result<Vec<Carried>> {
        let Some(root) = &self.repository.work_trees[work_tree].root else { return Ok(Vec::new()) };
        let (checker, dir) = (&self.checker, self.dir(work_tree));
        let busy = Some(lock_of(&at(&dir, "index"))).filter(|lock| self.sides.view.has(lock));
        if let Some(path) = under_way(self.sides.tree, &dir).or(busy) {
            return Err(Fault::Busy(path));
        }
        let tree = self.objects.commit(&tip)?.tree;
        let (mut carried, mut checkouts) = (Vec::new(), Vec::new());
        for file in self.differences(self.host.commit(work_tree), Some(tip))? {
            let [old, new] = [file.old, file.new].map(|it| it.filter(|it| !it.is_gitlink()));
            let file = Difference { old, new, ..file };
            let path = root.append(&file.path);
            let held = || self.sides.gate.holds(&path, &|| checker.version(new).ok().flatten());
            let Some(rule) = checker.rule(root, &file, &tree).or_else(held) else { continue };
            let version = checker.version(new)?;
            if checker.is_real(&path, version) {
                continue;
            }
            let is_free = self.sides.approved.contains(&Approval::new(&path, version))
                || self.sides.gate.lands_unasked()
                    && !checker.names_new_work(root, &file, &tree, self.fork)?;
            if is_free {
                checkouts.push((path, Checkout { old: checker.version(old)?, new: version }));
            } else {
                let (places, commit) = (vec![path.clone()], tip.to_string());
                carried.push(Carried { path, places, version, item: new, commit, rule });
            }
        }
        self.planned = if carried.is_empty() { checkouts } else { Vec::new() };
        Ok(carried)
    }

    /// Has `swap` move a `HEAD` of the host to the commit `to`, under the lock of its index.
    pub(super) fn move_host(
        &mut self,
        work_tree: usize,
        to: Option<ObjectId>,
        swap: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (from, dir, tree) = (self.host.commit(work_tree), self.dir(work_tree), self.sides.tree);
        let planned = std::mem::take(&mut self.planned);
        let Some(root) = self.repository.work_trees[work_tree].root.as_ref().filter(|_| from != to)
        else {
            return swap(self);
        };
        let differences = self.differences(from, to)?;
        let writer = crate::git::host::Host::new(tree, &self.repository.dir)?;
        let lock = Lock::take(&writer, at(&dir, "index"))?;
        let mut index = Index::read(tree, &dir, self.objects.hash)?;
        index.apply(&differences, |path, item| self.present(&root.append(path), item));
        let (digest, content) = (index.digest(), index.into_bytes()?);
        swap(self)?;
        lock.replace(Some(&content))?;
        self.memo.index_moved(tree, &dir);
        self.fork.indexes.insert(dir, digest.to_string());
        for (path, step) in planned {
            self.report.checkouts.entry(path).or_insert(step).new = step.new;
        }
        Ok(())
    }

    fn present(&self, path: &RelPath, item: Item) -> Present {
        let tree = self.sides.tree;
        let Ok(Some(stat)) = tree.stat(path) else { return Present::Other };
        let content = tree.read(path, BLOB_LIMIT).ok().flatten();
        let id =
            content.and_then(|it| gix_object::compute_hash(item.id.kind(), Kind::Blob, &it).ok());
        match id == Some(item.id) {
            true => Present::Same(stat),
            false if self.sides.gate.is_secret(path) => Present::Secret,
            false => Present::Other,
        }
    }

    /// As [`Self::move_host`], for the views.
    pub(super) fn move_view(
        &self,
        work_tree: usize,
        to: Option<ObjectId>,
        swap: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (from, dir, view) = (self.view.commit(work_tree), self.dir(work_tree), self.sides.view);
        if from == to || self.repository.work_trees[work_tree].root.is_none() {
            return swap();
        }
        let lock = Lock::take(view, at(&dir, "index"))?;
        let moved = Index::read(view, &dir, self.objects.hash).and_then(|mut index| {
            index.apply(&self.differences(from, to)?, |_, _| Present::Other);
            index.into_bytes()
        });
        // An index that cannot be moved makes way for the host's.
        let content =
            moved.map(Some).or_else(|_| self.sides.tree.content(lock.path(), FILE_LIMIT))?;
        swap()?;
        lock.replace(content.as_deref())
    }

    /// What the host has staged shows in the views, unless they have staged something themselves.
    pub(super) fn refresh_indexes(&mut self) {
        for work_tree in 0..self.repository.work_trees.len() {
            let dir = self.dir(work_tree);
            let is_level = self.host.commit(work_tree) == self.view.commit(work_tree);
            if self.sides.view.has(&lock_of(&at(&dir, "index"))) || !is_level {
                continue;
            }
            if self.memo.index_moved(self.sides.tree, &dir)
                && let Err(fault) = self.refresh_index(work_tree, &dir)
            {
                log::debug!("the views keep their index in {dir:?}: {fault}");
            }
        }
        let tree = self.sides.tree;
        let is_gone = |dir: &&RelPath| **dir != self.repository.dir && !tree.has(dir);
        self.report.gone = self.fork.heads.keys().filter(is_gone).cloned().collect();
        self.fork.heads.retain(|dir, _| !self.report.gone.contains(dir));
    }

    fn refresh_index(&mut self, work_tree: usize, dir: &RelPath) -> Result<()> {
        let (tree, view, hash) = (self.sides.tree, self.sides.view, self.objects.hash);
        let host = Index::read(tree, dir, hash)?;
        let digest = host.digest().to_string();
        let last = self.fork.indexes.insert(dir.clone(), digest.clone());
        if last.as_ref() == Some(&digest) {
            return Ok(());
        }
        let own = Index::read(view, dir, hash)?;
        let staged = own.digest().to_string();
        self.objects.restart_count();
        if staged != digest
            && (Some(staged) == last || own.matches(self.objects, self.view.commit(work_tree))?)
        {
            Lock::take(view, at(dir, "index"))?.replace(Some(&host.into_bytes()?))?;
        }
        Ok(())
    }
}
