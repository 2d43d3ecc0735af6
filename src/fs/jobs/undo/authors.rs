//! Says which run, and which of its jails, each record belongs to.
//!
//! An approval has no run of its own, and nor has a commit that lands after its run has ended. They
//! count as the work of whoever last wrote them.

use std::collections::HashMap;

use crate::journal::{Event, Jails, Op, Record};
use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::version::Side;

#[derive(Clone, Copy, PartialEq)]
pub struct Author {
    /// A view or an undo.
    pub run: u64,
    /// `None` also for one move of a ref that has the work of several jails.
    pub jail: Option<u64>,
    /// It wrote through a view that a person's own programs use.
    pub is_editor: bool,
}

impl Author {
    /// The number that people know it by.
    pub fn number(self) -> u64 {
        self.jail.unwrap_or(self.run)
    }
}

/// The `seq` and the author of the last record for each path of a view.
type Last = HashMap<(Side, RelPath), (u64, Author)>;

#[derive(Default)]
pub struct Authors {
    jails: Jails,
    held: Last,
    /// One record of a move stands for everything beneath both ends.
    moved: Last,
    git: Option<Author>,
    /// Who has written each ref in the views since it last landed.
    refs: HashMap<RelPath, Author>,
}

impl Authors {
    /// Must be given the records in order.
    pub fn of(&mut self, record @ Record { seq, event, .. }: &Record) -> Option<Author> {
        let Event { op, path, from, links, verdict, .. } = event;
        let (side, jail) = (event.view.unwrap_or(Side::SHARED), self.jails.jail_of(record));
        let landed_ref = path.as_ref().filter(|_| *op == Op::Land);
        let ref_writer = landed_ref.and_then(|path| self.refs.remove(path));
        let Some(run) = event.run else {
            return match op {
                Op::Approve => self.holder(side, path.as_ref()?),
                Op::Land => ref_writer.or(self.git),
                _ => None,
            };
        };
        let author = Author { run, jail, is_editor: !side.is_confined() && *op != Op::Undo };
        if let Some(writer) = ref_writer {
            let jail = if writer.run == run { writer.jail } else { jail };
            return Some(Author { run, jail, ..writer });
        }
        let note = |path: &RelPath| ((side, path.clone()), (*seq, author));
        match verdict.filter(|_| is_write(*op)) {
            None | Some(Verdict::Deny) => {}
            // Editors refresh the index all the time.
            _ if event.rule.as_deref().map(RuleClass::of) == Some(RuleClass::GitIndex) => {}
            Some(Verdict::Private) if path.iter().any(RelPath::is_in_git) => {
                self.note_git(event, author);
            }
            _ if matches!(op, Op::Rename | Op::Exchange) => {
                self.moved.extend(path.iter().chain(from).map(note));
            }
            _ if event.is_of_ignored_file() => self.held.extend(path.iter().map(note)),
            Some(Verdict::Hold) => self.held.extend(path.iter().chain(links).map(note)),
            _ => {}
        }
        Some(author)
    }

    fn note_git(&mut self, event: &Event, author: Author) {
        self.git = Some(author);
        let is_ref = |path: &&RelPath| {
            !path.name().ends_with(b".lock")
                && (path.name() == b"HEAD" || path.names().any(|name| name == b"refs"))
        };
        if let (Op::Rename | Op::Unlink, Some(path)) =
            (event.op, event.path.as_ref().filter(is_ref))
        {
            let earlier = self.refs.get(path).filter(|earlier| earlier.run == author.run);
            let is_mixed = earlier.is_some_and(|earlier| earlier.jail != author.jail);
            let jail = if is_mixed { None } else { author.jail };
            self.refs.insert(path.clone(), Author { jail, ..author });
        }
    }

    /// Who has written git's data in the views, as far as that may not have landed.
    pub fn of_unlanded_git(&self) -> impl Iterator<Item = Author> {
        self.refs.values().copied().chain(self.git)
    }

    /// Who last wrote a held path.
    pub fn holder(&self, side: Side, path: &RelPath) -> Option<Author> {
        let around = path.ancestors().chain([path.clone()]);
        let moves = around.filter_map(|top| self.moved.get(&(side, top)));
        let writes = moves.chain(self.held.get(&(side, path.clone())));
        writes.max_by_key(|(seq, _)| *seq).map(|(_, author)| *author)
    }
}

pub fn is_write(op: Op) -> bool {
    use Op::*;
    matches!(op, Create | Open | Write | Mkdir | Symlink | Link | Chmod | Undo)
        || matches!(op, Rename | Exchange | Unlink | Rmdir)
}
