//! Each work tree's two indexes: they move with `HEAD`, and the host's staging shows in the views'.

use gix_hash::ObjectId;
use gix_object::Kind;

use super::Sync;
use crate::git::diff::{Difference, Item};
use crate::git::fault::Result;
use crate::git::files::{Files, Lock, at, lock_of};
use crate::git::host::Host;
use crate::git::index::{Index, Present};
use crate::git::progress::MERGE;
use crate::git::refs::Value;
use crate::git::{BLOB_LIMIT, FILE_LIMIT};
use crate::path::RelPath;

fn is_content_of(item: Item, content: Option<Vec<u8>>) -> bool {
    let id = content.and_then(|it| gix_object::compute_hash(item.id.kind(), Kind::Blob, &it).ok());
    id == Some(item.id)
}

pub(super) fn has_item(files: &dyn Files, path: &RelPath, item: Item) -> bool {
    is_content_of(item, files.content(path, BLOB_LIMIT).ok().flatten())
}

/// Whether the work tree at `root` has what the difference leads to.
pub(super) fn is_current(files: &dyn Files, root: &RelPath, difference: &Difference) -> bool {
    let path = root.append(&difference.path);
    difference.new.map_or_else(|| !files.has(&path), |item| has_item(files, &path, item))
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
        let writer = Host::new(tree, &self.repository.dir)?;
        let lock = Lock::take(&writer, at(&dir, "index"))?;
        let mut index = Index::read(tree, &dir, self.objects.hash)?;
        let differences = if concludes { index.resolve(differences) } else { differences };
        let present = |path: &RelPath, item| self.present(&root.append(path), item);
        for (path, id) in index.apply(&differences, |it| is_current(tree, root, it), present) {
            (self.sides.record)(lock.path(), format!("{path} was staged as {id}"))?;
        }
        let digest = index.digest();
        let content = index.into_bytes(|path, item| has_item(tree, &root.append(path), item))?;
        // After a crash between the two, the ref still differs, and the next sync completes the
        // move. In the other order, the host's next commit would undo the views'.
        self.swap_ref_after(name, [old, new], || Ok(writer.write(lock.path(), &content)?))?;
        drop(lock);
        self.memo.index_moved(tree, &dir);
        self.fork.indexes.insert(dir.clone(), digest.to_string());
        for (path, step) in planned {
            self.report.checkouts.entry(path).or_insert(step).new = step.new;
        }
        if concludes {
            (self.sides.record)(&at(&dir, MERGE[0]), "the merge has been committed".into())?;
            MERGE.iter().try_for_each(|name| writer.remove_file(&at(&dir, name)))?;
        }
        Ok(())
    }

    fn present(&self, path: &RelPath, item: Item) -> Present {
        let tree = self.sides.tree;
        let Ok(Some(stat)) = tree.stat(path) else { return Present::Other };
        match is_content_of(item, tree.read(path, BLOB_LIMIT).ok().flatten()) {
            true => Present::Same(stat),
            false if self.sides.gate.is_secret(path) => Present::Secret,
            false => Present::Other,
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
            let is_current = |it: &Difference| is_current(view, root, it);
            let present = |path: &RelPath, item| match self.present(&root.append(path), item) {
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
            } else if self.host.commit(work_tree) == self.view.commit(work_tree)
                && self.memo.index_moved(tree, &dir)
                && let Err(fault) = self.refresh_index(work_tree, &dir)
            {
                log::debug!("the views keep their index in {dir:?}: {fault}");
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
