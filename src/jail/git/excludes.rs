//! Finds the untracked secrets that git in the jail has to ignore, because `git add -A` and
//! `git stash -u` stop at a file that they cannot read.
//!
//! Each is named by its path. A glob would also match files that the agent writes and means to commit.
//!
//! Git still stops at a secret that the search did not reach, that was made later, that is in a
//! nested repository or that a `!` pattern names, and at any if the repository sets
//! `core.excludesFile`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, VecDeque};

use crate::git::{self, Files, at};
use crate::path::RelPath;
use crate::policy::{Context, Empty, IgnoreList, Policy, Staged};
use crate::tree::Tree;
use crate::version::Kind;

/// A run waits for the search, so it looks at no more names than this, from the top down.
const MOST_NAMES: usize = 2_000;
/// No more is read of a list of patterns.
pub const LONGEST_LIST: u64 = 1 << 20;

/// The secrets of a jail.
pub struct Secrets<'a> {
    pub policy: &'a Policy,
    /// A directory covers its contents.
    pub granted: &'a [RelPath],
}

impl Secrets<'_> {
    fn withholds(&self, path: &RelPath, context: &dyn Context) -> bool {
        self.policy.secret(path, context).is_some()
            && !self.granted.iter().any(|granted| path.starts_with(granted))
    }

    fn withholds_all_in(&self, dir: &RelPath) -> bool {
        !dir.is_root()
            && self.withholds(&at(dir, "any name"), &Empty)
            && !self.granted.iter().any(|granted| granted.starts_with(dir))
    }
}

/// The files and directories to ignore, of those that git does not ignore yet. `lists` has the
/// patterns that count in the whole work tree, the weakest first.
pub fn find(tree: &Tree, secrets: &Secrets, lists: &[&[u8]]) -> Vec<RelPath> {
    let staged = LazyCell::new(|| Staged::new(git::staged_paths(tree)));
    let mut ignores = Ignores::default();
    lists.iter().for_each(|list| ignores.add(&RelPath::root(), list));
    let (mut dirs, mut left) = (VecDeque::from([RelPath::root()]), MOST_NAMES);
    let mut found = Vec::new();
    while let Some(dir) = dirs.pop_front() {
        let children = (left > 0).then(|| tree.children(&dir).unwrap_or_default());
        let has = |name: &[u8]| children.iter().flatten().any(|(path, _)| path.name() == name);
        let is_repository = !dir.is_root() && has(b".git");
        let is_too_large = children.as_ref().is_none_or(|children| children.len() > left);
        if (is_repository || is_too_large) && secrets.withholds_all_in(&dir) {
            found.extend((!staged.tracked(&dir)).then_some(dir));
            continue;
        }
        if is_repository {
            continue;
        }
        let list = at(&dir, ".gitignore");
        if has(b".gitignore") && !secrets.withholds(&list, &Empty) {
            ignores.add(&dir, &tree.read(&list, LONGEST_LIST).ok().flatten().unwrap_or_default());
        }
        for (path, kind) in children.into_iter().flatten().take(left) {
            left -= 1;
            match kind {
                _ if path.name() == b".git" => {}
                Kind::Dir if !ignores.has(&path, kind) => dirs.push_back(path),
                // The index is read last, so most projects start without it.
                Kind::File
                    if secrets.withholds(&path, &Empty)
                        && !ignores.has(&path, kind)
                        && !staged.tracked(&path) =>
                {
                    found.push(path);
                }
                _ => {}
            }
        }
    }
    found
}

/// Git's patterns, by the directory that they count from.
#[derive(Default)]
struct Ignores(BTreeMap<RelPath, IgnoreList>);

impl Ignores {
    fn add(&mut self, dir: &RelPath, list: &[u8]) {
        self.0.entry(dir.clone()).or_default().add(list);
    }

    /// The last match in the nearest list decides.
    fn has(&self, path: &RelPath, kind: Kind) -> bool {
        let decide = |dir: RelPath| self.0.get(&dir)?.decide(&path.strip_prefix(&dir)?, kind);
        (0..path.depth()).rev().find_map(|depth| decide(path.prefix(depth))).unwrap_or(false)
    }
}
