//! What was held before a run wrote it. The run's edit starts from that version, and not from the
//! real tree's.

use std::collections::HashMap;

use super::changes::is_write;
use super::edit::{FileEdit, State};
use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

/// Matches every line of the journal that [`Earlier::take`] makes use of.
pub const CONCERNS: &str = r#""verdict":"hold"|"op":"(kept|land)""#;

struct Held {
    edit: FileEdit,
    /// The record that first changed it again.
    changed_by: Option<u64>,
}

#[derive(Default)]
pub struct Earlier(HashMap<(Side, RelPath), Held>);

impl Earlier {
    pub fn take(&mut self, Record { seq, event, .. }: &Record) {
        let (Some(side), Some(path)) = (event.view, &event.path) else { return };
        let is_held = event.verdict == Some(Verdict::Hold);
        let is_restored = event.op == Op::Undo && event.rule.is_some();
        let edit = match event.op {
            Op::Kept if event.change.is_some() => FileEdit::recorded(path, event),
            // These records do not say which real version the held one would replace.
            _ if event.is_host_merge() || is_held && is_restored => {
                FileEdit { old: State::Unknown, ..FileEdit::recorded(path, event) }
            }
            Op::Approve | Op::Reject | Op::Land | Op::Undo => {
                self.0.remove(&(side, path.clone()));
                return;
            }
            op if is_write(op) && is_held => {
                for path in [path].into_iter().chain(&event.from) {
                    if let Some(held) = self.0.get_mut(&(side, path.clone())) {
                        held.changed_by.get_or_insert(*seq);
                    }
                }
                return;
            }
            _ => return,
        };
        self.0.insert((side, path.clone()), Held { edit, changed_by: None });
    }

    /// What was held at `path` just before the record `seq`, if that is known.
    pub fn before(&self, side: Side, path: &RelPath, seq: u64) -> Option<&FileEdit> {
        let held = self.0.get(&(side, path.clone()))?;
        (held.changed_by == Some(seq)).then_some(&held.edit)
    }
}
