//! The files in which a jail may have left the value of a passed variable, unnoticed. holdfs searches
//! for those values when a jail ends, and after a crash it no longer has them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Event, Op, Record, follow_move};
use crate::path::RelPath;
use crate::policy::Verdict;

/// It must be given the records in order.
#[derive(Default)]
pub struct Unsearched {
    /// The jails that were passed variables and have not ended cleanly, by number.
    jails: HashMap<u64, Jail>,
}

struct Jail {
    /// The `seq` of its view's `mount` record.
    view: u64,
    variables: HashSet<String>,
    /// What its view has written since it began, under each name that it was moved to.
    files: BTreeSet<RelPath>,
}

impl Unsearched {
    pub fn take(&mut self, Record { seq, event, .. }: &Record) {
        match (event.op, event.run, &event.env) {
            (Op::Start, Some(view), Some(names)) if !names.is_empty() => {
                let variables = names.iter().cloned().collect();
                self.jails.insert(*seq, Jail { view, variables, files: BTreeSet::new() });
            }
            (Op::End, ..) if event.truncated != Some(true) => {
                event.jail.into_iter().for_each(|jail| self.note_search(jail));
            }
            _ => self.jails.values_mut().for_each(|jail| jail.take(event)),
        }
    }

    /// A jail's search also settles the doubt that an earlier one with the same variables has left.
    /// That misses a value that has changed since, but otherwise one power cut would keep those files
    /// out of every later diff.
    fn note_search(&mut self, jail: u64) {
        let Some(searched) = self.jails.remove(&jail) else { return };
        for jail in self.jails.values_mut() {
            if jail.variables.is_subset(&searched.variables) {
                jail.files.retain(|path| !searched.files.contains(path));
            }
        }
    }

    /// Whether a jail of this view was passed variables, and has not ended cleanly so far.
    pub fn has_jail_in(&self, view: u64) -> bool {
        self.jails.values().any(|jail| jail.view == view)
    }

    /// The files so far, of the views whose numbers `is_wanted` accepts.
    pub fn files(&self, is_wanted: impl Fn(u64) -> bool) -> BTreeSet<RelPath> {
        let jails = self.jails.values().filter(|jail| is_wanted(jail.view));
        jails.flat_map(|jail| &jail.files).cloned().collect()
    }
}

impl Jail {
    fn take(&mut self, event: &Event) {
        use Op::{Create, Exchange, Link, Open, Rename, Symlink, Write};
        // A crash can come before the `write` record, but not before the `create` or `open`.
        let is_written = event.run == Some(self.view)
            && matches!(event.op, Create | Open | Write | Rename | Exchange | Link | Symlink)
            && matches!(event.verdict, Some(Verdict::Pass | Verdict::Hold));
        follow_move(&mut self.files, event);
        if is_written {
            self.files.extend(event.path.clone());
        }
    }
}
