//! What a sync need not work out again. It is kept in memory only.

use std::collections::HashMap;

use crate::git::files::at;
use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Tree};

#[derive(Default)]
pub struct Memo {
    /// Each of the host's indexes as it was at the last look.
    indexes: HashMap<RelPath, Option<(FileId, Stamp)>>,
    /// The host's and the views' index in each git directory, when their sizes were last compared.
    pub(super) sized: HashMap<RelPath, [Option<(FileId, Stamp)>; 2]>,
    /// How the last import from below a shallow repository's cuts ended.
    pub(super) deepened: Option<Result<(), String>>,
    /// Objects have landed that may not be on the disk yet.
    pub unflushed: bool,
}

impl Memo {
    /// Whether the host's index in `dir` has been written since the last call.
    pub(super) fn index_moved(&mut self, tree: &Tree, dir: &RelPath) -> bool {
        let now = tree.stat(&at(dir, "index")).ok().flatten().map(|it| (it.id, it.stamp()));
        self.indexes.insert(dir.clone(), now) != Some(now)
    }

    pub(super) fn forget_index(&mut self, dir: &RelPath) {
        self.indexes.remove(dir);
    }

    /// The views have new objects, which may be the missing ones.
    pub fn forget_deepening(&mut self) {
        self.deepened = None;
    }
}
