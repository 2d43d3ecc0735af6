//! The holding area's index on disk: a version line, then one line per transaction. A line that a
//! crash cut short never took effect, and is dropped.
//!
//! A large rejection or move takes several transactions. A crash between two of them leaves the
//! remaining entries as they were, although the journal has the record of the whole.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, ObjectId};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::tree::Owner;
use crate::version::{Shape, Side};

const HEADER: &[u8] = b"{\"format\":\"holdfs-holding\",\"version\":1}\n";

/// One part of a transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Update<R = Arc<RuleInfo>> {
    /// Gives a rule the next number.
    Rule(Arc<RuleInfo>),
    Object(ObjectId, Shape, Owner),
    Set(Side, RelPath, Entry<R>),
    Unset(Side, RelPath),
}

impl<R> Update<R> {
    fn map_rule<S>(&self, map: impl FnOnce(&R) -> Option<S>) -> Option<Update<S>> {
        Some(match self {
            Self::Rule(rule) => Update::Rule(rule.clone()),
            Self::Object(id, shape, owner) => Update::Object(*id, *shape, *owner),
            Self::Unset(side, path) => Update::Unset(*side, path.clone()),
            Self::Set(side, path, Entry { object, rule, details }) => {
                let entry = Entry { object: *object, rule: map(rule)?, details: details.clone() };
                Update::Set(*side, path.clone(), entry)
            }
        })
    }
}

pub struct Index {
    path: PathBuf,
    file: Arc<File>,
    len: u64,
    rules: HashMap<Arc<RuleInfo>, usize>,
    /// How many updates the file has, to tell when most of them are obsolete.
    updates: usize,
}

impl Index {
    pub fn open(path: &Path, mut replay: impl FnMut(Update)) -> Result<Self> {
        let reading = format!("read {}", show(path));
        if !path.try_exists().doing(&reading)? {
            let empty = Self::write_beside(path, &[]).and_then(Self::put_in_place);
            return empty.doing(format_args!("write {}", show(path)));
        }
        let file = OpenOptions::new().read(true).append(true).open(path).doing(&reading)?;
        let mut reader = BufReader::new(&file);
        let mut line = Vec::new();
        let mut len = reader.read_until(b'\n', &mut line).doing(&reading)? as u64;
        if line != HEADER {
            return Err(Error::new(format_args!("{} has an unknown format", show(path)))
                .hint("a later holdfs may have written it; upgrade holdfs"));
        }
        let (mut rules, mut updates) = (Vec::new(), 0);
        for number in 2.. {
            line.clear();
            reader.read_until(b'\n', &mut line).doing(&reading)?;
            if !line.ends_with(b"\n") {
                break;
            }
            let damaged = || {
                Error::new(format_args!("{} is damaged at line {number}", show(path))).hint(
                    "keep a copy of the holding directory, then delete that line to go on without it",
                )
            };
            for update in
                serde_json::from_slice::<Vec<Update<usize>>>(&line).map_err(|_| damaged())?
            {
                match update.map_rule(|&rule| rules.get(rule).cloned()).ok_or_else(damaged)? {
                    Update::Rule(rule) => rules.push(rule),
                    update => replay(update),
                }
                updates += 1;
            }
            len += line.len() as u64;
        }
        file.set_len(len).doing(&reading)?;
        let rules = rules.into_iter().zip(0..).collect();
        Ok(Self { path: path.into(), file: Arc::new(file), len, rules, updates })
    }

    /// Writes a new index that is not in place yet.
    pub fn write_beside(path: &Path, state: &[Update]) -> io::Result<Self> {
        let temp = path.with_extension("new");
        let write = || {
            fs::write(&temp, HEADER)?;
            let file = Arc::new(OpenOptions::new().append(true).open(&temp)?);
            let len = HEADER.len() as u64;
            let mut index =
                Self { path: path.into(), file, len, rules: HashMap::new(), updates: 0 };
            state.chunks(256).try_for_each(|some| index.append(some))?;
            index.file.sync_all().map(|()| index)
        };
        write().inspect_err(|_| drop(fs::remove_file(&temp)))
    }

    fn put_in_place(self) -> io::Result<Self> {
        fs::rename(self.path.with_extension("new"), &self.path).map(|()| self)
    }

    /// `new` is from [`Self::write_beside`], and `tail` has been appended to this one since.
    pub fn replace_with(&mut self, mut new: Self, tail: &[Update]) -> io::Result<()> {
        if !tail.is_empty() {
            new.append(tail)?;
            new.file.sync_all()?;
        }
        *self = new.put_in_place()?;
        self.path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
    }

    pub fn updates(&self) -> usize {
        self.updates
    }

    /// Puts off the next compaction, after one has failed.
    pub fn count_as(&mut self, updates: usize) {
        self.updates = updates;
    }

    pub fn append(&mut self, updates: &[Update]) -> io::Result<()> {
        let known = self.rules.len();
        let mut stored = Vec::with_capacity(updates.len());
        for update in updates {
            let numbered = update.map_rule(|rule| {
                let next = self.rules.len();
                Some(*self.rules.entry(rule.clone()).or_insert_with(|| {
                    stored.push(Update::Rule(rule.clone()));
                    next
                }))
            });
            stored.extend(numbered);
        }
        let mut line = serde_json::to_vec(&stored)?;
        line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&line) {
            self.rules.retain(|_, number| *number < known);
            self.file.set_len(self.len)?;
            return Err(error);
        }
        self.len += line.len() as u64;
        self.updates += stored.len();
        Ok(())
    }

    pub fn sync_handle(&self) -> Arc<File> {
        self.file.clone()
    }
}
