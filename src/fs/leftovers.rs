//! Removes the temporary file that a crash has left beside a path that was being replaced.

use std::io;

use super::Core;
use crate::holding::landing;
use crate::journal::{Event, Op};
use crate::policy::Verdict;
use crate::tree::Tree;

impl Core {
    /// An intent is recorded just before it is acted on, so only the `last` can be half done.
    pub(super) fn clear_leftovers(&mut self, last: Event) -> io::Result<()> {
        if last.verdict != Some(Verdict::Pass) && last.op != Op::Land {
            return Ok(());
        }
        for path in last.path.iter().chain(&last.from).chain(&last.links) {
            let dir = path.parent();
            for entry in self.tree.list(&dir)? {
                if !Tree::is_temp_name(&entry.name) || entry.name == path.name() {
                    continue;
                }
                let temp = dir.join(&entry.name)?;
                // A swap may have displaced an edit of the host's.
                self.holding.save_real(&self.tree, &temp, entry.kind)?;
                let (old, path) = (self.tree.version(&temp)?, Some(temp.clone()));
                self.journal.append(&Event { op: Op::Recover, path, old, ..Event::default() })?;
                landing::remove_temp(&self.tree, &temp, entry.kind)?;
            }
        }
        Ok(())
    }
}
