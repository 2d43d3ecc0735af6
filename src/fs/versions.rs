//! The content that a path has, for a search outside the lock.

use std::fs::File;

use super::Core;
use crate::path::RelPath;
use crate::version::{Kind, Side};

const SIDES: [Side; 2] = [Side::Agent, Side::Ide];

impl Core {
    /// The held paths whose last writer may have begun after the record `seq`.
    pub fn held_since(&self, seq: u64) -> Vec<RelPath> {
        let entries = SIDES.into_iter().flat_map(|side| self.holding.layer(side).iter());
        let writers = entries.filter_map(|(path, it)| Some((path, it.terms.process.as_ref()?)));
        let recent = writers.filter(|(_, writer)| writer.id.is_none_or(|id| id > seq));
        recent.map(|(path, _)| path.clone()).collect()
    }

    /// What the real tree and each view have there, as far as it can be read.
    pub fn open_versions(&self, path: &RelPath) -> Vec<File> {
        let entries = SIDES.map(|side| self.holding.layer(side).get(path.as_bytes()));
        let held = entries.into_iter().filter_map(|it| self.holding.open_to_read(it?.object?).ok());
        let is_file =
            self.tree.stat(path).ok().flatten().is_some_and(|it| it.shape.kind == Kind::File);
        held.chain(is_file.then(|| self.tree.open(path).ok()).flatten()).collect()
    }
}
