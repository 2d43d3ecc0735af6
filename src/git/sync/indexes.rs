//! Each work tree's two indexes: they move with `HEAD`, and the host's staging shows in the views'.

use std::cell::LazyCell;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::Sync;
use crate::git::conversion::Conversion;
use crate::git::diff::{Difference, Item};
use crate::git::fault::{Fault, Result};
use crate::git::files::{Files, Lock, at, lock_of};
use crate::git::index::{Index, Present};
use crate::git::progress::MERGE;
use crate::git::real_git::RealGit;
use crate::git::refs::Value;
use crate::git::{BLOB_LIMIT, FILE_LIMIT};
use crate::path::RelPath;

fn is_content_of(item: Item, content: Option<Vec<u8>>) -> bool {
    let id = content.and_then(|it| gix_object::compute_hash(item.id.kind(), Kind::Blob, &it).ok());
    id == Some(item.id)
}

pub(in crate::git) fn has_item(files: &dyn Files, path: &RelPath, item: Item) -> bool {
    is_content_of(item, files.content(path, BLOB_LIMIT).ok().flatten())
}

/// Whether the work tree has the item at `path`, as it is or as a checkout converts it.
fn has_checkout(files: &dyn Files, conversion: &Conversion, path: &RelPath, item: Item) -> bool {
    let place = conversion.root().append(path);
    let converted = || conversion.blob_of(path, &files.file(&place).ok()??);
    has_item(files, &place, item) || converted() == Some(item.id)
}

/// Whether the work tree has what the difference leads to.
pub(super) fn is_current(
    files: &dyn Files,
    conversion: &Conversion,
    difference: &Difference,
) -> bool {
    match difference.new {
        Some(item) => has_checkout(files, conversion, &difference.path, item),
        None => !files.has(&conversion.root().append(&difference.path)),
    }
}

impl Sync<'_, '_> {
    /// Swaps the ref that moves a `HEAD` of the host to the commit `to`, under the lock of its index.
    pub(super) fn move_host(
        &mut self,
        work_tree: usize,
        to: Option<ObjectId>,
        name: &RelPath,
        [old, new]: [Option<&Value>; 2],
    ) -> Result<()> {
        let (from, dir, tree) = (self.host.commit(work_tree), self.dir(work_tree), self.sides.tree);
        let planned = std::mem::take(&mut self.planned);
        let Some(root) = self.repository.work_trees[work_tree].root.as_ref().filter(|_| from != to)
        else {
            return self.swap_ref(name, old, new);
        };
        let concludes = to.is_some_and(|to| self.concludes_merge(work_tree, to));
        let differences = self.differences(from.filter(|_| !concludes), to)?;
        let writer = RealGit::new(tree, self.sides.real, &self.repository.dir)?;
        let lock = Lock::take(&writer, at(&dir, "index"))?;
        let mut index = Index::read(tree, &dir, self.objects.hash)?;
        let differences = if concludes { index.resolve(differences) } else { differences };
        let conversion = &self.checker.conversions[work_tree];
        let skips = self.sparse_checkout(self.sides.view, &dir, root);
        let present = |path: &RelPath, item| {
            if skips(path) { Present::Skipped } else { self.present(conversion, path, item) }
        };
        let is_current = |difference: &Difference| is_current(tree, conversion, difference);
        let outdated = index.apply(&differences, is_current, present);
        drop(skips);
        for (path, id) in outdated {
            self.sides.real.record(lock.path(), format!("{path} was staged as {id}"))?;
        }
        let digest = index.digest();
        let content = index.into_bytes(|path, item| has_item(tree, &root.append(path), item))?;
        // After a crash between the two, the ref still differs, and the next sync completes the
        // move. In the other order, the host's next commit would undo the views'.
        self.swap_ref_after(name, [old, new], || Ok(writer.write(lock.path(), &content)?))?;
        drop(lock);
        self.memo.index_moved(tree, &dir);
        self.fork.indexes.insert(dir.clone(), digest.to_string());
        for step in planned {
            self.report.checkouts.entry(step.path.clone()).or_insert(step.clone()).new = step.new;
        }
        if concludes {
            self.sides.real.record(&at(&dir, MERGE[0]), "the merge has been committed".into())?;
            MERGE.iter().try_for_each(|name| writer.remove_file(&at(&dir, name)))?;
        }
        Ok(())
    }

    /// Only git can vouch for a converted file, so the stat data of one is left for git to note.
    fn present(&self, conversion: &Conversion, path: &RelPath, item: Item) -> Present {
        let (tree, place) = (self.sides.tree, conversion.root().append(path));
        let Ok(Some(stat)) = tree.stat(&place) else { return Present::Other };
        if is_content_of(item, tree.read(&place, BLOB_LIMIT).ok().flatten()) {
            Present::Same(stat)
        } else if self.sides.verdicts.is_secret(&place)
            && !has_checkout(tree, conversion, path, item)
        {
            Present::Secret
        } else {
            Present::Other
        }
    }

    /// Tells the paths that the git of the side that has moved left out of a sparse checkout. They
    /// would otherwise look deleted on the other side.
    fn sparse_checkout<'s>(
        &'s self,
        moved: &'s dyn Files,
        dir: &'s RelPath,
        root: &'s RelPath,
    ) -> impl Fn(&RelPath) -> bool {
        let (tree, hash) = (self.sides.tree, self.objects.hash);
        let is_sparse = tree.has(&at(dir, "info/sparse-checkout"));
        let index = LazyCell::new(move || Index::read(moved, dir, hash).ok());
        move |path| {
            is_sparse
                && !tree.has(&root.append(path))
                && index.as_ref().is_some_and(|index| index.skips(path))
        }
    }

    /// As [`Self::move_host`], for the views.
    pub(super) fn move_view(
        &mut self,
        work_tree: usize,
        to: Option<ObjectId>,
        swap: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (from, dir, view) = (self.view.commit(work_tree), self.dir(work_tree), self.sides.view);
        let Some(root) = self.repository.work_trees[work_tree].root.as_ref().filter(|_| from != to)
        else {
            return swap();
        };
        let lock = Lock::take(view, at(&dir, "index"))?;
        let mut copy = None;
        let moved = Index::read(view, &dir, self.objects.hash).and_then(|mut index| {
            let is_copy = self.fork.indexes.get(&dir) == Some(&index.digest().to_string());
            let conversion = &self.checker.conversions[work_tree];
            let skips = self.sparse_checkout(self.sides.tree, &dir, root);
            let is_current = |difference: &Difference| is_current(view, conversion, difference);
            let present = |path: &RelPath, item| match self.present(conversion, path, item) {
                _ if skips(path) => Present::Skipped,
                Present::Secret => Present::Other,
                present => present,
            };
            index.apply(&self.differences(from, to)?, is_current, present);
            copy = is_copy.then(|| index.digest().to_string());
            index.into_bytes(|path, item| has_item(view, &root.append(path), item))
        });
        // An index that cannot be moved makes way for the host's.
        let content =
            moved.map(Some).or_else(|_| self.sides.tree.content(lock.path(), FILE_LIMIT))?;
        swap()?;
        // What the host has staged is a different thing on another commit, so it is looked at anew.
        self.memo.forget_index(&dir);
        self.fork.indexes.remove(&dir);
        self.fork.indexes.extend(copy.map(|digest| (dir, digest)));
        lock.replace(content.as_deref())
    }

    /// What the host has staged shows in the views, unless they have staged something themselves.
    pub(super) fn refresh_indexes(&mut self) {
        let tree = self.sides.tree;
        for work_tree in 0..self.repository.work_trees.len() {
            let dir = self.dir(work_tree);
            let lock = lock_of(&at(&dir, "index"));
            if self.sides.view.has(&lock) || tree.has(&lock) {
                // The end of the host's lock is an event, but that of a view's is not.
                self.report.retry |= self.sides.view.has(&lock);
                continue;
            }
            if self.host.commit(work_tree) == self.view.commit(work_tree)
                && self.memo.index_moved(tree, &dir)
                && let Err(fault) = self.refresh_index(work_tree, &dir)
            {
                log::debug!("the views keep their index in {dir:?}: {fault}");
            }
            if let Err(fault) = self.forget_stale_sizes(work_tree) {
                self.report.retry |= matches!(fault, Fault::Busy(_));
                log::debug!("the indexes in {dir:?} keep their sizes: {fault}");
            }
        }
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
            let root = self.repository.work_trees[work_tree].root.clone().unwrap_or_default();
            let content = host.into_bytes(|path, item| has_item(view, &root.append(path), item))?;
            Lock::take(view, at(dir, "index"))?.replace(Some(&content))?;
        }
        Ok(())
    }
}
