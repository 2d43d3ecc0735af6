//! The paths at which a draft has no copy of its own, and shows what the host has.

use std::collections::BTreeSet;

use super::Tree;
use crate::path::RelPath;

pub(super) struct Lent {
    host: Tree,
    tops: BTreeSet<RelPath>,
}

impl Lent {
    pub fn new(host: Tree, tops: BTreeSet<RelPath>) -> Self {
        Self { host, tops }
    }

    pub fn host(&self) -> &Tree {
        &self.host
    }

    /// Whether `path` is lent, by itself or with a directory above it.
    pub fn has(&self, path: &RelPath) -> bool {
        path.ancestor_bytes().chain([path.as_bytes()]).any(|top| self.tops.contains(top))
    }

    pub fn has_beneath(&self, dir: &RelPath) -> bool {
        self.beneath(dir).next().is_some()
    }

    /// The names that are lent directly in `dir`.
    pub fn names_in(&self, dir: &RelPath) -> Vec<Vec<u8>> {
        let children = self.beneath(dir).filter(|top| top.split().0 == dir.as_bytes());
        children.map(|top| top.name().into()).collect()
    }

    fn beneath(&self, dir: &RelPath) -> impl Iterator<Item = &RelPath> {
        self.tops.range::<[u8], _>(dir.beneath().bounds())
    }
}
