//! What earlier runs left held. A run that edits such a file starts from that version, and not from
//! the real tree's.

use std::collections::HashMap;

use super::changes::is_write;
use super::edit::FileEdit;
use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::policy::Verdict;

/// Matches every line of the journal that [`Earlier::take`] makes use of.
pub const CONCERNS: &str = r#""verdict":"hold"|"op":"(kept|land)""#;

/// Each path's held edit, and the record that first changed it again.
#[derive(Default)]
pub struct Earlier(HashMap<RelPath, (FileEdit, Option<u64>)>);

impl Earlier {
    pub fn take(&mut self, Record { seq, event, .. }: &Record) {
        let Some(path) = &event.path else { return };
        match event.op {
            Op::Kept if event.change.is_some() => {
                self.0.insert(path.clone(), (FileEdit::recorded(path, event), None));
            }
            Op::Approve | Op::Reject | Op::Land => _ = self.0.remove(path),
            op if is_write(op) && event.verdict == Some(Verdict::Hold) => {
                for path in [path].into_iter().chain(&event.from) {
                    if let Some((_, changed_by)) = self.0.get_mut(path) {
                        changed_by.get_or_insert(*seq);
                    }
                }
            }
            _ => {}
        }
    }

    /// What was held at `path` just before the record `seq`, if an earlier run left it so.
    pub fn before(&self, path: &RelPath, seq: u64) -> Option<&FileEdit> {
        let (edit, changed_by) = self.0.get(path)?;
        (*changed_by == Some(seq)).then_some(edit)
    }
}
