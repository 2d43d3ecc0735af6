//! The savepoints that the journal has, and their names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Event, Op, Reader, Record};
use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Hash;

const LONGEST_NAME: usize = 100;
/// How many of the paths that changed before a savepoint it names.
const PATHS_NAMED: usize = 3;
const LAST: &str = "last";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Savepoint {
    /// The `seq` of its record.
    #[serde(rename = "savepoint")]
    pub number: u64,
    pub time: String,
    pub name: Option<String>,
    pub by: Maker,
    /// The jail that asked for it.
    pub run: Option<u64>,
    /// How many paths were written since the savepoint before it, and the first few.
    pub changed: usize,
    pub paths: Vec<RelPath>,
    pub content: Remains,
    /// The store's list of what was held, unless nothing was.
    #[serde(skip)]
    pub list: Option<Hash>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Maker {
    Person,
    Agent,
    Pause,
    /// It is the first record of an undo.
    Undo,
}

/// What `gc` has left of a savepoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remains {
    Whole,
    /// Content has gone that it may need.
    Partial,
    Dropped,
}

impl Savepoint {
    /// Refuses a name that could be taken for something else.
    pub fn check_name(name: &str) -> Result<()> {
        let fault = if name.is_empty() || name.len() > LONGEST_NAME {
            format!("has 1 to {LONGEST_NAME} bytes")
        } else if name.chars().any(char::is_control) {
            "has no control characters".into()
        } else if name.parse::<u64>().is_ok() || name == LAST || name.starts_with('-') {
            format!("is not a number or `{LAST}`, and does not begin with `-`")
        } else {
            return Ok(());
        };
        Err(Error::new(format_args!("a savepoint's name {fault}"))
            .hint("choose another, such as before-refactor"))
    }
}

/// It must be given the records in order.
#[derive(Default)]
pub struct Savepoints {
    all: BTreeMap<u64, Savepoint>,
    changed: BTreeSet<RelPath>,
}

impl Savepoints {
    pub fn read(journal: &Path) -> Result<Self> {
        let mut savepoints = Self::default();
        Reader::new(journal).each(|record| savepoints.note(&record))?;
        Ok(savepoints)
    }

    pub fn note(&mut self, record @ Record { event, .. }: &Record) {
        match event.op {
            Op::Savepoint => self.add(record),
            Op::Gc => {
                if let Some(savepoint) = event.savepoint.and_then(|seq| self.all.get_mut(&seq)) {
                    let is_partial = event.truncated == Some(true);
                    savepoint.content =
                        if is_partial { Remains::Partial } else { Remains::Dropped };
                }
            }
            _ if changes_a_file(event) => {
                // A temporary name does not count.
                if let (Op::Rename, Some(from)) = (event.op, &event.from) {
                    self.changed.remove(from);
                }
                self.changed.extend(event.path.clone());
            }
            _ => {}
        }
    }

    fn add(&mut self, Record { seq, time, event, .. }: &Record) {
        let by = match (event.jail, &event.process) {
            _ if event.run == Some(*seq) => Maker::Undo,
            (Some(_), _) => Maker::Agent,
            (None, Some(_)) => Maker::Person,
            (None, None) => Maker::Pause,
        };
        let changed = std::mem::take(&mut self.changed);
        let savepoint = Savepoint {
            number: *seq,
            time: time.clone(),
            name: event.detail.clone(),
            by,
            run: event.jail,
            changed: changed.len(),
            paths: changed.into_iter().take(PATHS_NAMED).collect(),
            content: Remains::Whole,
            list: event.content_hash(),
        };
        self.all.insert(*seq, savepoint);
    }

    /// The oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Savepoint> {
        self.all.values()
    }

    /// By its number, by its name, or `last`. A name means the latest that a person gave it, and a
    /// jail's only if no person has used it.
    pub fn find(&self, wanted: &str) -> Result<&Savepoint> {
        let named = || self.iter().rev().filter(|one| one.name.as_deref() == Some(wanted));
        let found = match wanted.parse::<u64>() {
            Ok(number) => self.all.get(&number),
            Err(_) if wanted == LAST => self.iter().next_back(),
            Err(_) => named().find(|one| one.by == Maker::Person).or_else(|| named().next()),
        };
        found.ok_or_else(|| {
            Error::new(format_args!("there is no savepoint {wanted}"))
                .hint("`holdfs log --savepoints` lists them")
        })
    }
}

fn changes_a_file(event: &Event) -> bool {
    use Op::*;
    let is_write = matches!(event.op, Create | Write | Symlink | Link | Chmod | Undo)
        || matches!(event.op, Rename | Exchange | Unlink);
    is_write
        && matches!(event.verdict, Some(Verdict::Pass | Verdict::Hold))
        && !event.path.iter().any(RelPath::is_in_git)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_short_text_that_cannot_pass_for_a_number_or_an_option() {
        for bad in ["", "41", "+41", "last", "--yes", "a\nb", "\x1b[2J", &"x".repeat(101)] {
            assert!(Savepoint::check_name(bad).is_err(), "{bad:?}");
        }
        for good in ["before-refactor", "v1.2", "tests pass", "名前"] {
            Savepoint::check_name(good).unwrap();
        }
    }
}
