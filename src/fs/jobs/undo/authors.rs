//! Says which run each record belongs to.
//!
//! An approval has no run of its own, and nor has a commit that lands after its run has ended. They
//! count as the work of the run that last wrote them.

use std::collections::HashMap;

use crate::journal::{Event, Op, Record};
use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::version::Side;

/// The `seq` and the run of the last record for each path of a view.
type Last = HashMap<(Side, RelPath), (u64, u64)>;

#[derive(Default)]
pub struct Authors {
    held: Last,
    /// One record of a move stands for everything beneath both ends.
    moved: Last,
    git: Option<u64>,
}

impl Authors {
    /// Must be given the records in order.
    pub fn run_of(&mut self, Record { seq, event, .. }: &Record) -> Option<u64> {
        let Event { op, path, from, links, verdict, .. } = event;
        let side = event.view.unwrap_or(Side::SHARED);
        let Some(run) = event.run else {
            return match op {
                Op::Approve => self.holder(side, path.as_ref()?),
                Op::Land => self.git,
                _ => None,
            };
        };
        let note = |path: &RelPath| ((side, path.clone()), (*seq, run));
        match verdict.filter(|_| is_write(*op)) {
            None | Some(Verdict::Deny) => {}
            // Editors refresh the index all the time.
            _ if event.rule.as_deref().map(RuleClass::of) == Some(RuleClass::GitIndex) => {}
            Some(Verdict::Private) if path.iter().any(RelPath::is_in_git) => self.git = Some(run),
            _ if matches!(op, Op::Rename | Op::Exchange) => {
                self.moved.extend(path.iter().chain(from).map(note));
            }
            Some(Verdict::Hold) => self.held.extend(path.iter().chain(links).map(note)),
            _ => {}
        }
        Some(run)
    }

    fn holder(&self, side: Side, path: &RelPath) -> Option<u64> {
        let around = path.ancestors().chain([path.clone()]);
        let moves = around.filter_map(|top| self.moved.get(&(side, top)));
        moves.chain(self.held.get(&(side, path.clone()))).max().map(|(_, run)| *run)
    }
}

pub fn is_write(op: Op) -> bool {
    use Op::*;
    matches!(op, Create | Open | Write | Mkdir | Symlink | Link | Chmod | Undo)
        || matches!(op, Rename | Exchange | Unlink | Rmdir)
}
