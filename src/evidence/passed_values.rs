//! Which content has the value of a variable that was passed to a jail, as the journal says.

use std::collections::{HashMap, HashSet};

use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Hash, Side};

#[derive(Default)]
pub struct PassedValues {
    contents: HashSet<Hash>,
    /// The files that have had such content, under each name that they were moved to.
    files: HashSet<RelPath>,
    /// The latest content of each held path.
    held: HashMap<(Side, RelPath), Hash>,
}

impl PassedValues {
    /// It must be given the records in order.
    pub fn take(&mut self, event: &Event) {
        let is_moved = event.from.as_ref().is_some_and(|from| self.files.contains(from));
        if event.op == Op::Sensitive || is_moved {
            self.files.extend(event.path.clone());
        }
        let Some(hash) = event.content_hash() else { return };
        if event.op == Op::Sensitive {
            self.contents.insert(hash);
        }
        if let (Some(side), Some(path)) = (event.view, &event.path)
            && (event.verdict == Some(Verdict::Hold) || event.op == Op::Kept)
        {
            let before = self.held.insert((side, path.clone()), hash);
            // A merge keeps the held lines, and nobody searches what it makes after a jail's end.
            if event.is_host_merge() && before.is_some_and(|before| self.is_in(&before)) {
                self.contents.insert(hash);
            }
        }
    }

    pub fn is_in(&self, content: &Hash) -> bool {
        self.contents.contains(content)
    }

    pub fn files(&self) -> &HashSet<RelPath> {
        &self.files
    }
}
