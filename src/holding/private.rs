//! Lists the private trees, and compares their age with that of the host's copies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::area::Holding;
use super::change::Private;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::tree::Tree;

/// Tools keep these at the top of `node_modules`. A write to one installs nothing.
const CACHES: [&str; 5] = [".cache", ".tmp", ".vite", ".vite-temp", ".vitest"];
/// How many of a tree's paths are compared with the host's, besides its direct entries.
const MOST_SAMPLES: usize = 256;

/// What the views have written in one private tree. Times are in milliseconds since the epoch.
struct Written {
    rule: Arc<RuleInfo>,
    first: u64,
    /// When its newest path outside the caches was made.
    last: Option<u64>,
    /// Paths two levels down, such as a package's own files.
    samples: Vec<RelPath>,
}

/// By the top of each private tree.
pub struct PrivateRoots(BTreeMap<RelPath, Written>);

fn is_cache(name: &[u8]) -> bool {
    CACHES.iter().any(|cache| cache.as_bytes() == name)
}

impl PrivateRoots {
    pub fn of(holding: &Holding) -> Self {
        let mut roots = BTreeMap::<RelPath, Written>::new();
        // A tree's entries come in a row, and there may be very many.
        let mut root = RelPath::root();
        for (_, path, entry) in holding.entries() {
            let (details, since) = (&entry.details, entry.details.since);
            if !details.private || entry.is_git_state() {
                continue;
            }
            if details.tree != Some(root.depth()) || !path.starts_with(&root) {
                root = details.tree.map_or_else(|| path.clone(), |depth| path.prefix(depth));
            }
            if !roots.contains_key(&root) {
                let (rule, samples) = (entry.rule.clone(), Vec::new());
                roots.insert(root.clone(), Written { rule, first: since, last: None, samples });
            }
            let written = roots.get_mut(&root).expect("it has been added");
            written.first = written.first.min(since);
            let mut inner = path.names().skip(root.depth());
            let counts = match inner.next() {
                Some(name) => !is_cache(name),
                None => details.tree.is_none(),
            };
            if counts {
                written.last = written.last.max(Some(since));
                if inner.count() == 1 && written.samples.len() < MOST_SAMPLES {
                    written.samples.push(path.clone());
                }
            }
        }
        Self(roots)
    }

    /// Compares each with the real tree, which needs no lock.
    pub fn describe(self, tree: &Tree) -> Vec<Private> {
        let describe = |(path, Written { rule, first, last, samples }): (RelPath, Written)| {
            let changed = last_change(tree, &path, samples);
            let is_after = |millis: u64| {
                changed.is_some_and(|time| time > UNIX_EPOCH + Duration::from_millis(millis + 1))
            };
            let (host_moved_on, older_than_host) = (is_after(first), last.is_some_and(is_after));
            Private { path, rule, host_moved_on, older_than_host }
        };
        self.0.into_iter().map(describe).collect()
    }
}

/// When the host last changed its copy. This looks only at the samples and the direct entries, of
/// which installers and compilers all touch one. A cache that comes or goes changes the top itself.
fn last_change(tree: &Tree, root: &RelPath, samples: Vec<RelPath>) -> Option<SystemTime> {
    let children = tree.list(root).unwrap_or_default();
    let top = children.is_empty().then(|| root.clone());
    let children = children.into_iter().filter(|child| !is_cache(&child.name));
    let paths = children.filter_map(|child| root.join(child.name).ok()).chain(top).chain(samples);
    paths.filter_map(|path| tree.stat(&path).ok()?).map(|stat| stat.ctime).max()
}
