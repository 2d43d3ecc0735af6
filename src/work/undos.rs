//! Which edits of the real tree have been undone, and not brought back since.

use std::collections::HashMap;

use super::edit::FileEdit;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;

/// The record to whose time an undo's record takes its path back: the savepoint, or the first of the
/// run or undo that it takes back.
pub fn back_to(event: &Event) -> Option<u64> {
    if event.op == Op::Undo { event.savepoint.or(event.undoes) } else { None }
}

#[derive(Clone)]
struct Undo {
    number: u64,
    back_to: u64,
}

/// The undos of each path, in order.
#[derive(Default, Clone)]
pub struct Undos(HashMap<RelPath, Vec<Undo>>);

impl Undos {
    pub fn take(&mut self, event: &Event) {
        if let (Some(back_to), Some(Verdict::Pass), Some(number), Some(path)) =
            (back_to(event), event.verdict, event.run, &event.path)
        {
            self.0.entry(path.clone()).or_default().push(Undo { number, back_to });
        }
    }

    /// Follows the path's undos from the latest backwards, and sees if they lead to before the edit.
    pub fn have_undone(&self, edit: &FileEdit) -> bool {
        let (Some(first), Some(last)) = (edit.first, edit.seq) else { return false };
        let mut time = u64::MAX;
        for undo in self.0.get(&edit.path).into_iter().flatten().rev() {
            if (last..time).contains(&undo.number) {
                time = undo.back_to;
            }
        }
        time < first
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::State;

    #[test]
    fn an_edit_is_undone_if_the_undos_of_its_path_lead_to_before_it() {
        let path = RelPath::new("a.md").unwrap();
        let edit = FileEdit::new(&path, State::Absent, State::Unknown);
        let edit = FileEdit { first: Some(10), seq: Some(20), ..edit };
        // Each undo's number and what it goes back to, and whether the edit is undone after them all.
        let cases: [(&[(u64, u64)], bool); 7] = [
            (&[(30, 5)], true),
            (&[(30, 15)], false),
            (&[(15, 5)], false),
            (&[(40, 30)], false),
            (&[(30, 5), (40, 30)], false),
            (&[(30, 5), (40, 30), (50, 40)], true),
            (&[(30, 5), (50, 40)], true),
        ];
        for (history, is_undone) in cases {
            let mut undos = Undos::default();
            for &(number, back_to) in history {
                undos.take(&Event {
                    op: Op::Undo,
                    run: Some(number),
                    undoes: Some(back_to),
                    verdict: Some(Verdict::Pass),
                    path: Some(path.clone()),
                    ..Event::default()
                });
            }
            assert_eq!(undos.have_undone(&edit), is_undone, "{history:?}");
        }
    }
}
