//! Pairs each held manifest with its lock file, so that they are one change.

use super::entry::Entry;
use super::layer::Layer;
use crate::path::RelPath;
use crate::policy::inspect::lock;
use crate::tree::Tree;

/// A manifest within a tree, such as a virtual environment, is not the project's.
fn is_held_alone(entry: &Entry) -> bool {
    entry.waits() && entry.details.tree.is_none()
}

impl Layer {
    /// Every held manifest with each of its held lock files.
    pub fn companions(&self, tree: &Tree) -> Vec<(RelPath, RelPath)> {
        let held = self.iter().filter(|(_, entry)| is_held_alone(entry));
        let pairs = held.flat_map(|(manifest, _)| {
            self.held_locks(tree, manifest).into_iter().map(|lock| (manifest.clone(), lock))
        });
        pairs.collect()
    }

    /// Those in the nearest directory that has a lock file at all, since the members of a workspace
    /// share the one at its top.
    pub fn held_locks(&self, tree: &Tree, manifest: &RelPath) -> Vec<RelPath> {
        let names: Vec<_> = lock::locks_of(manifest).collect();
        if names.is_empty() {
            return Vec::new();
        }
        let is_held = |lock: &RelPath| self.get(lock.as_bytes()).is_some_and(is_held_alone);
        let exists = |lock: &RelPath| is_held(lock) || tree.exists(lock);
        let mut locks = manifest.ancestors().rev().chain([RelPath::root()]).map(|dir| {
            names.iter().filter_map(|name| dir.join(name).ok()).filter(exists).collect::<Vec<_>>()
        });
        locks.find(|found| !found.is_empty()).into_iter().flatten().filter(is_held).collect()
    }
}
