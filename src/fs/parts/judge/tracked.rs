//! Which paths git's index lists.

use std::cell::RefCell;

use gix_index::entry::Flags;

use crate::git::list_index;
use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Tree};

/// The index's paths in order, or `None` if it cannot be read.
type Paths = Option<Vec<Box<[u8]>>>;

#[derive(Default)]
pub struct Tracked(RefCell<Option<((FileId, Stamp), Paths)>>);

impl Tracked {
    /// `None` if the index cannot be read.
    pub fn has(&self, tree: &Tree, path: &RelPath) -> Option<bool> {
        let has_itself = |paths: &[Box<[u8]>]| {
            paths.binary_search_by(|listed| (**listed).cmp(path.as_bytes())).is_ok()
        };
        self.ask(tree, |paths| has_itself(paths) || has_beneath(paths, path))
    }

    pub fn has_beneath(&self, tree: &Tree, dir: &RelPath) -> Option<bool> {
        self.ask(tree, |paths| has_beneath(paths, dir))
    }

    fn ask(&self, tree: &Tree, question: impl FnOnce(&[Box<[u8]>]) -> bool) -> Option<bool> {
        let index = RelPath::new(".git/index").expect("a valid path");
        let Some(stat) = tree.stat_cached(&index) else { return Some(false) };
        let mut cache = self.0.borrow_mut();
        cache.take_if(|(key, _)| *key != (stat.id, stat.stamp()));
        let (_, paths) = cache.get_or_insert_with(|| ((stat.id, stat.stamp()), read(tree, &index)));
        paths.as_deref().map(question)
    }
}

fn has_beneath(paths: &[Box<[u8]>], dir: &RelPath) -> bool {
    let inside = [dir.as_bytes(), b"/"].concat();
    let first = paths.get(paths.partition_point(|listed| **listed < *inside));
    first.is_some_and(|listed| listed.starts_with(&inside))
}

fn read(tree: &Tree, index: &RelPath) -> Paths {
    let state = list_index(tree, index)?;
    let added = state.entries().iter().filter(|entry| !entry.flags.contains(Flags::INTENT_TO_ADD));
    let mut paths: Vec<Box<[u8]>> = added.map(|entry| (**entry.path(&state)).into()).collect();
    paths.sort_unstable();
    Some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_with_deeply_nested_cached_trees_is_read_without_recursion() {
        let trees = [&b"\0-1 1\n"[..], &b"a\0-1 1\n".repeat(200_000), b"a\0-1 0\n"].concat();
        let size = (trees.len() as u32).to_be_bytes();
        let index = [&b"DIRC\0\0\0\x02\0\0\0\0TREE"[..], &size, &trees, &[0; 20]].concat();
        let project = tempfile::tempdir().unwrap();
        std::fs::create_dir(project.path().join(".git")).unwrap();
        std::fs::write(project.path().join(".git/index"), index).unwrap();
        let (tree, path) = (Tree::new(project.path()).unwrap(), RelPath::new("a").unwrap());
        assert_eq!(Tracked::default().has(&tree, &path), Some(false));
    }
}
