//! Pairs each held manifest with its lock file, so that they are one change.

use super::{Entry, Holding};
use crate::path::RelPath;
use crate::policy::inspect::lock;
use crate::tree::Tree;
use crate::version::Side;

/// A manifest within a tree, such as a virtual environment, is not the project's.
fn is_held_alone(entry: &Entry) -> bool {
    !entry.terms.private && !entry.is_mask() && entry.terms.tree.is_none()
}

impl Holding {
    /// Every held manifest with each of its held lock files.
    pub fn companions(&self, side: Side, tree: &Tree) -> Vec<(RelPath, RelPath)> {
        let held = self.layer(side).iter().filter(|(_, entry)| is_held_alone(entry));
        let pairs = held.flat_map(|(manifest, _)| {
            self.held_locks(side, tree, manifest).into_iter().map(|lock| (manifest.clone(), lock))
        });
        pairs.collect()
    }

    /// Those in the nearest directory that has a lock file at all, since the members of a workspace
    /// share the one at its top.
    pub fn held_locks(&self, side: Side, tree: &Tree, manifest: &RelPath) -> Vec<RelPath> {
        let names: Vec<_> = lock::locks_of(manifest).collect();
        let is_held = |it: &RelPath| self.layer(side).get(it.as_bytes()).is_some_and(is_held_alone);
        let exists = |it: &RelPath| is_held(it) || tree.stat(it).is_ok_and(|it| it.is_some());
        let dirs = (0..manifest.depth()).rev().take_while(|_| !names.is_empty());
        let mut locks = dirs.map(|depth| {
            let dir = manifest.prefix(depth);
            names.iter().filter_map(|name| dir.join(name).ok()).filter(exists).collect::<Vec<_>>()
        });
        locks.find(|it| !it.is_empty()).into_iter().flatten().filter(is_held).collect()
    }
}
