//! Lists the private trees.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::area::Holding;
use super::change::Private;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::tree::Tree;

/// The top of each private tree, with its rule and the time of its first write.
pub struct PrivateRoots(BTreeMap<RelPath, (Arc<RuleInfo>, u64)>);

impl PrivateRoots {
    pub fn of(holding: &Holding) -> Self {
        let mut roots = Vec::<(RelPath, (Arc<RuleInfo>, u64))>::new();
        for (_, path, entry) in holding.entries() {
            let details = &entry.details;
            if !details.private || entry.is_git_state() {
                continue;
            }
            // A tree's entries come in a row, and there may be very many.
            match roots.last_mut() {
                Some((root, (_, since)))
                    if details.tree == Some(root.depth()) && path.starts_with(root) =>
                {
                    *since = details.since.min(*since);
                }
                _ => {
                    let root =
                        details.tree.map_or_else(|| path.clone(), |depth| path.prefix(depth));
                    roots.push((root, (entry.rule.clone(), details.since)));
                }
            }
        }
        let mut merged = BTreeMap::new();
        for (root, (rule, since)) in roots {
            let (_, first) = merged.entry(root).or_insert((rule, since));
            *first = since.min(*first);
        }
        Self(merged)
    }

    /// Compares each with the real tree, which needs no lock.
    pub fn describe(self, tree: &Tree) -> Vec<Private> {
        let describe = |(path, (rule, since))| Private {
            host_moved_on: changed_since(tree, &path, since),
            rule,
            path,
        };
        self.0.into_iter().map(describe).collect()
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
