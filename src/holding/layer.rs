//! One view's entries, by path.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::entry::Entry;
use crate::path::RelPath;

#[derive(Default)]
pub struct Layer(pub(super) BTreeMap<RelPath, Entry>);

impl Layer {
    pub fn get(&self, path: &[u8]) -> Option<&Entry> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RelPath, &Entry)> {
        self.0.iter()
    }

    /// Everything strictly beneath `dir`, each directory before its contents.
    pub fn beneath<'a>(
        &'a self,
        dir: &RelPath,
    ) -> impl DoubleEndedIterator<Item = (&'a RelPath, &'a Entry)> + use<'a> {
        self.0.range::<[u8], _>(dir.beneath().bounds())
    }

    /// As [`Self::beneath`], with the entry at `top` itself.
    pub fn within<'a>(
        &'a self,
        top: &RelPath,
    ) -> impl Iterator<Item = (&'a RelPath, &'a Entry)> + use<'a> {
        self.0.get_key_value(top).into_iter().chain(self.beneath(top))
    }

    /// The children of `dir` that have an entry or lead to one. It skips over deeper entries, so
    /// it costs what the directory has, not what the tree has.
    pub fn children(&self, dir: &RelPath) -> impl Iterator<Item = RelPath> + use<'_> {
        let (range, depth) = (dir.beneath(), dir.depth() + 1);
        let mut start = range.bounds().0.map(<[u8]>::to_vec);
        std::iter::from_fn(move || {
            let rest = (start.as_ref().map(Vec::as_slice), range.bounds().1);
            let (path, _) = self.0.range::<[u8], _>(rest).next()?;
            let child = path.prefix(depth);
            start = if child == *path {
                Bound::Excluded(child.as_bytes().into())
            } else {
                Bound::Included([child.as_bytes(), &[b'/' + 1]].concat())
            };
            Some(child)
        })
    }

    /// Whether something held and present is at or beneath `path`.
    pub fn holds_within(&self, path: &RelPath) -> bool {
        !self.0.is_empty()
            && (self.get(path.as_bytes()).is_some_and(Entry::is_live_hold)
                || self.beneath(path).any(|(_, entry)| entry.is_live_hold()))
    }
}
