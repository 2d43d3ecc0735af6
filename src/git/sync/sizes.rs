//! A checkout can give a file other bytes for the same blob, such as other line ends. Git takes a
//! file with a new size for modified without reading it, so the other side's index must forget
//! the size that it has noted. That side's git then compares the content, and trusts nobody.

use super::Sync;
use super::indexes::has_item;
use crate::git::fault::Result;
use crate::git::files::{Files, Lock, at};
use crate::git::index::Index;
use crate::path::RelPath;
use crate::tree::Stat;

fn stat(files: &dyn Files, path: &RelPath) -> Option<Stat> {
    Stat::of(&files.file(path).ok()??).ok()
}

impl Sync<'_, '_> {
    pub(super) fn forget_stale_sizes(&mut self, work_tree: usize) -> Result<()> {
        let Some(root) = &self.repository.work_trees[work_tree].root else { return Ok(()) };
        let (tree, view, hash) = (self.sides.tree, self.sides.view, self.objects.hash);
        let dir = self.dir(work_tree);
        let path = at(&dir, "index");
        let stamps = [tree as &dyn Files, view]
            .map(|side| stat(side, &path).map(|index| (index.id, index.stamp())));
        if self.memo.sized.get(&dir) == Some(&stamps) {
            return Ok(());
        }
        let disputed =
            Index::read(tree, &dir, hash)?.disputed_sizes(&Index::read(view, &dir, hash)?);
        let (mut on_host, mut in_view, mut is_held) = (Vec::new(), Vec::new(), false);
        for (file, [host_noted, view_noted]) in disputed {
            // Git keeps the low 32 bits of a size, and 0 where it has forgotten it.
            let is_stale = |side: &dyn Files, noted| {
                noted != 0
                    && stat(side, &root.append(&file)).is_some_and(|now| now.size as u32 != noted)
            };
            if is_stale(view, view_noted) {
                in_view.push(file.clone());
            }
            if is_stale(tree, host_noted) {
                on_host.push(file);
            } else {
                is_held |= is_stale(view, host_noted);
            }
        }
        if let Some(writer) = self.writer.as_ref().filter(|_| !on_host.is_empty()) {
            let lock = Lock::take(writer, path.clone())?;
            self.sides.real.record(&path, format!("git is to reread {} files", on_host.len()))?;
            self.forget(tree, (&dir, root), &on_host, lock)?;
        }
        if !in_view.is_empty() {
            self.forget(view, (&dir, root), &in_view, Lock::take(view, path)?)?;
        }
        if is_held {
            // The real file changes when it is approved, and the views' index is needed then.
            self.report.ahead = true;
        } else {
            self.memo.sized.insert(dir, stamps);
        }
        Ok(())
    }

    fn forget(
        &self,
        side: &dyn Files,
        (dir, root): (&RelPath, &RelPath),
        files: &[RelPath],
        lock: Lock,
    ) -> Result<()> {
        let mut index = Index::read(side, dir, self.objects.hash)?;
        index.forget_sizes(files);
        lock.replace(Some(
            &index.into_bytes(|path, item| has_item(side, &root.append(path), item))?,
        ))
    }
}
