//! Finds in the journal what a run did to the real tree, and what was rejected.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::authors::{Authors, is_write};
use super::report::{Subject, Wish};
use crate::error::{Error, Result};
use crate::gate::GIT_RULE;
use crate::git::{Moved, STASH_LOG};
use crate::journal::{Event, Op, Reader, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Hash, Kind, Side, Version};

/// How many records after its number the first one of an undo is looked for.
const LOOK_AHEAD: u64 = 10_000;

/// What the journal has for an undo. Reading it takes no lock, so the views go on meanwhile.
pub enum Past {
    Run(Box<History>),
    Rejected(Subject, Versions),
}

impl Past {
    pub fn read(journal: &Path, wish: &Wish) -> Result<Self> {
        if wish.rejected {
            return last_rejected(journal, &wish.paths);
        }
        let run = match wish.run {
            Some(number) => numbered_run(journal, number)?,
            None => last_run(journal)?,
        };
        let mut history = History {
            reader: Reader::near(journal, run)?,
            found: Found { run, family: HashSet::from([run]), ..Found::default() },
        };
        history.catch_up()?;
        Ok(Self::Run(Box::new(history)))
    }
}

pub struct History {
    reader: Reader,
    found: Found,
}

impl History {
    /// Reads what the journal has gained since.
    pub fn catch_up(&mut self) -> Result<&Found> {
        self.reader.each(|record| self.found.note(record))?;
        Ok(&self.found)
    }
}

#[derive(Default)]
pub struct Found {
    /// In order, with those of the run's earlier undos, and of theirs.
    pub records: Vec<Record>,
    /// The same, for branches, tags and `HEAD`s.
    pub refs: Vec<Moved>,
    /// Content that another run has displaced or an undo has put back. A file with it may have a
    /// new time though it is as it was.
    pub rewritten: HashSet<Hash>,
    pub changed_stash: bool,
    run: u64,
    began: String,
    /// The number and the command of its first jail.
    jail: Option<(u64, Vec<String>)>,
    undoes: Option<u64>,
    /// The run and those undos.
    family: HashSet<u64>,
    undos: HashSet<u64>,
    authors: Authors,
}

impl Found {
    pub fn subject(&self) -> Subject {
        let (began, jail) = (self.began.clone(), self.jail.clone());
        Subject::Run { number: self.run, began, jail, undoes: self.undoes }
    }

    fn note(&mut self, record: Record) {
        let Some(run) = self.authors.run_of(&record) else { return };
        let event = &record.event;
        if run == self.run && self.began.is_empty() {
            (self.began, self.undoes) = (record.time.clone(), event.undoes);
        }
        self.undos.extend((event.op == Op::Undo).then_some(run));
        if self.undos.contains(&run) && changes_files(event) {
            self.rewritten.extend(event.content_hash());
        }
        if event.undoes.is_some_and(|run| self.family.contains(&run)) {
            self.family.insert(run);
        }
        if !self.family.contains(&run) {
            self.rewritten
                .extend(event.old.filter(|_| record.seq > self.run).map(|old| old.blake3));
            return;
        }
        if event.op == Op::Start && self.jail.is_none() {
            self.jail = event.command.clone().map(|command| (record.seq, command));
        }
        self.refs.extend(moved_ref(event));
        self.changed_stash |= changes_stash(event);
        if event.op == Op::Failed {
            self.records.pop_if(|last| last.seq + 1 == record.seq && last.event.path == event.path);
        } else if changes_files(event)
            || event.op == Op::Utimes && event.verdict == Some(Verdict::Pass)
        {
            self.records.push(record);
        }
    }
}

fn is_gits(event: &Event) -> bool {
    event.rule.as_deref() == Some(GIT_RULE)
}

fn moved_ref(event: &Event) -> Option<Moved> {
    Moved::parse(event.path.as_ref().filter(|_| is_gits(event))?, event.detail.as_ref()?)
}

fn changes_stash(event: &Event) -> bool {
    let is_stash = |path: &RelPath| {
        ["refs/stash", STASH_LOG].iter().any(|name| path.as_bytes().ends_with(name.as_bytes()))
    };
    is_gits(event) && event.path.iter().any(is_stash)
}

fn changes_files(event: &Event) -> bool {
    let changes = match event.op {
        // Refs, and versions that are only in commits, have a detail.
        Op::Approve => return event.detail.is_none(),
        // With a hash it only announces copies, which have records of their own.
        Op::Exchange => event.blake3.is_none(),
        Op::Land => !event.path.iter().any(RelPath::is_in_git),
        op => is_write(op),
    };
    changes && !is_gits(event) && event.verdict == Some(Verdict::Pass)
}

/// The run that has this number, or a jail with it.
fn numbered_run(dir: &Path, number: u64) -> Result<u64> {
    let mut reader = Reader::near(dir, number)?;
    while let Some(Record { seq, event, .. }) = reader.next_record(drop)? {
        match (event.op, event.run) {
            (Op::Mount | Op::Start, Some(run)) if seq == number => return Ok(run),
            (Op::Undo, Some(run)) if run == number => return Ok(run),
            // The views' records can come before the first of an undo that changes only refs.
            _ if seq >= number.saturating_add(LOOK_AHEAD) => break,
            _ => {}
        }
    }
    Err(Error::new(format_args!("there is no run {number}"))
        .hint("a run has the number of its `mount` or `start` record in `holdfs log`"))
}

/// The last run to begin, other than an undo, that changed the real tree.
fn last_run(dir: &Path) -> Result<u64> {
    let (mut found, mut authors, mut undos) = (None, Authors::default(), HashSet::new());
    Reader::new(dir).each(|record| {
        let (run, event) = (authors.run_of(&record), &record.event);
        undos.extend(run.filter(|_| event.op == Op::Undo));
        if changes_files(event) || moved_ref(event).is_some() {
            found = run.filter(|run| !undos.contains(run)).max(found);
        }
    })?;
    found.ok_or_else(|| {
        Error::new("no run has changed the real tree")
            .hint("`holdfs reject` drops changes that are still held")
    })
}

pub type Versions = BTreeMap<RelPath, Option<Version>>;

/// The last rejected change that has a path at or beneath one of `tops`, or any if there are none.
fn last_rejected(dir: &Path, tops: &[RelPath]) -> Result<Past> {
    let (mut current, mut found) = (None::<(String, Side, Versions)>, None);
    let is_wanted = |(.., versions): &(String, Side, Versions)| {
        tops.is_empty() || versions.keys().any(|path| tops.iter().any(|top| path.starts_with(top)))
    };
    Reader::new(dir).each(|Record { event, .. }| {
        // Refs, and versions that are only in commits, have a detail.
        let is_file = event.op == Op::Reject && event.detail.is_none();
        let (true, Some(id), Some(path)) = (is_file, &event.change, &event.path) else { return };
        if let Some(ended) = current.take_if(|last| last.0 != *id).filter(is_wanted) {
            found = Some(ended);
        }
        let view = event.view.unwrap_or(Side::PERSON);
        let (.., versions) = current.get_or_insert_with(|| (id.clone(), view, Versions::new()));
        versions.insert(path.clone(), version_of(&event));
    })?;
    let (id, view, versions) = current.filter(is_wanted).or(found).ok_or_else(|| {
        let place = if tops.is_empty() { "" } else { " there" };
        Error::new(format_args!("no file has been rejected{place}"))
            .hint("`holdfs log PATH` shows what became of a path")
    })?;
    Ok(Past::Rejected(Subject::Rejected { id, view }, versions))
}

/// What the record of a decision or a landing has for its path.
fn version_of(event: &Event) -> Option<Version> {
    let hash = event.content_hash();
    Some(Version {
        kind: event.kind.unwrap_or(if hash.is_some() { Kind::File } else { Kind::Dir }),
        mode: event.mode?,
        size: event.size.unwrap_or(0),
        blake3: hash.unwrap_or_else(|| blake3::hash(b"")),
    })
}
