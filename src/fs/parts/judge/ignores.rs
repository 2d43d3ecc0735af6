//! Which paths git ignores, by the real tree's `.gitignore` files and `info/exclude`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use crate::git::at;
use crate::path::RelPath;
use crate::policy::IgnoreList;
use crate::tree::{FileId, Stamp, Tree};
use crate::version::Kind;

/// Nothing beneath a longer list counts as ignored. Each verdict may try all of its patterns.
const LONGEST_LIST: u64 = 64 << 10;
const MOST_KEPT: usize = 256;

/// `None` if the file cannot be read.
type List = Option<Arc<IgnoreList>>;
/// Differs after any edit to a file.
type Edition = (FileId, Stamp);

#[derive(Default)]
pub struct Ignores(RefCell<HashMap<RelPath, (Edition, List)>>);

impl Ignores {
    /// Whether git ignores the file at `path`, or a directory above it. In doubt it does not.
    pub fn cover(&self, tree: &Tree, path: &RelPath) -> bool {
        let dirs = Vec::from_iter((0..path.depth()).map(|depth| path.prefix(depth)));
        // The lists around a repository in the project do not count inside it.
        let top = dirs.iter().rposition(|dir| tree.stat_cached(&at(dir, ".git")).is_some());
        let dirs = &dirs[top.unwrap_or_default()..];
        let excluded = dirs.first().map(|top| (top, ".git/info/exclude"));
        let files = excluded.into_iter().chain(dirs.iter().map(|dir| (dir, ".gitignore")));
        let lists = files.map(|(dir, name)| Some((dir, self.list(tree, &at(dir, name))?)));
        let Some(lists) = lists.collect::<Option<Vec<_>>>() else { return false };
        // The nearest list that has a match decides.
        let is_ignored = |path: &RelPath, kind| {
            let decision = lists.iter().rev().find_map(|(dir, list)| {
                list.decide(&path.strip_prefix(dir).filter(|inside| !inside.is_root())?, kind)
            });
            decision.unwrap_or(false)
        };
        dirs.iter().any(|dir| is_ignored(dir, Kind::Dir)) || is_ignored(path, Kind::File)
    }

    fn list(&self, tree: &Tree, file: &RelPath) -> List {
        // Git does not follow a `.gitignore` that is a symlink.
        let Some(stat) = tree.stat_cached(file).filter(|stat| stat.shape.kind == Kind::File) else {
            return Some(Arc::default());
        };
        let (mut kept, key) = (self.0.borrow_mut(), (stat.id, stat.stamp()));
        if let Some((_, list)) = kept.get(file).filter(|(known, _)| *known == key) {
            return list.clone();
        }
        let list = tree.read(file, LONGEST_LIST).ok().flatten().map(|text| {
            let mut list = IgnoreList::default();
            list.add(&text);
            Arc::new(list)
        });
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert(file.clone(), (key, list.clone()));
        list
    }
}
