//! Lists the private trees.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use super::{Holding, Private};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Side;

impl Holding {
    pub fn private(&self, tree: &Tree) -> Vec<Private> {
        let mut roots = BTreeMap::new();
        let entries = [Side::Agent, Side::Ide].into_iter().flat_map(|side| self.layer(side).iter());
        for (path, entry) in
            entries.filter(|(_, entry)| entry.terms.private && !entry.is_git_state())
        {
            let root = entry.terms.tree.map_or_else(|| path.clone(), |depth| path.prefix(depth));
            let (_, since) = roots.entry(root).or_insert((&entry.rule, u64::MAX));
            *since = entry.terms.since.min(*since);
        }
        let describe = |(path, (rule, since)): (RelPath, (&_, u64))| Private {
            host_moved_on: changed_since(tree, &path, since),
            rule: Clone::clone(rule),
            path,
        };
        roots.into_iter().map(describe).collect()
    }
}

/// Looks at the tree's top and its direct entries only: installers and compilers all touch one.
fn changed_since(tree: &Tree, root: &RelPath, millis: u64) -> bool {
    let since = UNIX_EPOCH + Duration::from_millis(millis + 1);
    let children = tree.list(root).unwrap_or_default();
    let paths =
        children.into_iter().filter_map(|child| root.join(child.name).ok()).chain([root.clone()]);
    paths.filter_map(|path| tree.stat(&path).ok()?).any(|stat| stat.ctime > since)
}
