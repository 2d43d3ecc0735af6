//! What a person has written in the views, and has not landed: saves and commits through the IDE
//! view, amendments, and taken files. Going back to a savepoint leaves those as they are.

use std::collections::HashSet;

use super::authors::is_write;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

/// Held paths, and the paths of refs on the side that has git's data.
#[derive(Default)]
pub struct PersonsWrites(HashSet<(Side, RelPath)>);

impl PersonsWrites {
    /// Must be given the records in order.
    pub fn note(&mut self, event: &Event) {
        let Some(path) = &event.path else { return };
        let is_undone =
            event.op == Op::Undo && event.run.is_some() && event.view == Some(Side::PERSON);
        if is_undone {
            self.0.remove(&(Side::PERSON, path.clone()));
        } else if matches!(event.op, Op::Approve | Op::Reject | Op::Land) {
            for side in Side::ALL {
                self.0.remove(&(side, path.clone()));
            }
        }
        // A merge of the host's edits has no process.
        let is_by_person = event.process.is_some() && event.view == Some(Side::PERSON);
        if !is_by_person || !is_write(event.op) || event.op == Op::Undo {
            return;
        }
        let sides: &[Side] = match event.verdict {
            // A command has no run, and its record does not say whose entry it has changed.
            Some(Verdict::Hold) if event.run.is_none() => &Side::ALL,
            Some(Verdict::Hold) => &[Side::PERSON],
            Some(Verdict::Private) if path.is_in_git() => &[Side::SHARED],
            _ => &[],
        };
        self.0.extend(sides.iter().map(|side| (*side, path.clone())));
    }

    pub fn has(&self, side: Side, path: &RelPath) -> bool {
        self.0.contains(&(side, path.clone()))
    }
}
