//! Which paths git's index lists.

use std::cell::RefCell;

use gix_index::entry::Flags;

use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Tree};

/// A larger index is not read.
const LIMIT: u64 = 256 << 20;

/// The index's paths in order, or `None` if it cannot be read.
type Paths = Option<Vec<Box<[u8]>>>;

#[derive(Default)]
pub struct Tracked(RefCell<Option<((FileId, Stamp), Paths)>>);

impl Tracked {
    /// `None` if the index cannot be read.
    pub fn has(&self, tree: &Tree, path: &RelPath) -> Option<bool> {
        self.find(tree, path, true)
    }

    pub fn has_beneath(&self, tree: &Tree, dir: &RelPath) -> Option<bool> {
        self.find(tree, dir, false)
    }

    fn find(&self, tree: &Tree, path: &RelPath, or_itself: bool) -> Option<bool> {
        let index = RelPath::new(".git/index").expect("a valid path");
        let Some(stat) = tree.had(&index) else { return Some(false) };
        let mut cache = self.0.borrow_mut();
        cache.take_if(|(key, _)| *key != (stat.id, stat.stamp()));
        let (_, paths) = cache.get_or_insert_with(|| ((stat.id, stat.stamp()), read(tree, &index)));
        let paths = paths.as_ref()?;
        let inside = [path.as_bytes(), b"/"].concat();
        let first_inside = paths.get(paths.partition_point(|it| **it < *inside));
        Some(
            first_inside.is_some_and(|it| it.starts_with(&inside))
                || or_itself && paths.binary_search_by(|it| (**it).cmp(path.as_bytes())).is_ok(),
        )
    }
}

pub fn decode(tree: &Tree, index: &RelPath) -> Option<gix_index::State> {
    let bytes = tree.read(index, LIMIT).ok()??;
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(LIMIT as usize),
        ..Default::default()
    };
    let decode = |hash| {
        gix_index::State::from_bytes(&bytes, std::time::UNIX_EPOCH.into(), hash, options).ok()
    };
    Some([gix_hash::Kind::Sha1, gix_hash::Kind::Sha256].into_iter().find_map(decode)?.0)
}

fn read(tree: &Tree, index: &RelPath) -> Paths {
    let state = decode(tree, index)?;
    let added = state.entries().iter().filter(|it| !it.flags.contains(Flags::INTENT_TO_ADD));
    let mut paths: Vec<Box<[u8]>> = added.map(|entry| (**entry.path(&state)).into()).collect();
    paths.sort_unstable();
    Some(paths)
}
