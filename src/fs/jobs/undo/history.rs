//! Finds in the journal what a run did to the real tree, what was done since a savepoint, and what
//! was rejected.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::authors::{Author, Authors, is_write};
use super::family::Family;
use super::persons_writes::PersonsWrites;
use super::report::{Subject, Wish};
use crate::error::{Error, Result};
use crate::gate::GIT_RULE;
use crate::git::{Moved, STASH_LOG};
use crate::journal::{Event, Op, Reader, Record, Remains, Savepoint, Savepoints, check_not_pruned};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Hash, Kind, Side, Version};

/// How many records after its number the first one of an undo is looked for.
const LOOK_AHEAD: u64 = 10_000;

/// What the journal has for an undo. Reading it takes no lock, so the views go on meanwhile.
pub enum Past {
    Work(Box<History>),
    Rejected(Subject, Versions),
}

impl Past {
    pub fn read(journal: &Path, wish: &Wish) -> Result<Self> {
        if wish.rejected {
            return last_rejected(journal, &wish.paths);
        }
        let family = numbered_run(journal, wish.run.map_or_else(|| last_run(journal), Ok)?)?;
        Self::of(journal, Selection::Run(Box::new(family)))
    }

    /// All that agents and undos have done since the savepoint with this name or number.
    pub fn since(journal: &Path, savepoint: &str) -> Result<Self> {
        savepoint
            .parse()
            .map_or(Ok(()), |number| check_not_pruned(journal, "savepoint", number))?;
        let savepoint = Savepoints::read(journal)?.find(savepoint)?.clone();
        if savepoint.content == Remains::Dropped {
            return Err(Error::new(format_args!("gc has dropped savepoint {}", savepoint.number))
                .hint("`holdfs log --savepoints` shows which are left"));
        }
        Self::of(journal, Selection::Since(savepoint))
    }

    fn of(journal: &Path, selection: Selection) -> Result<Self> {
        let reader = Reader::near(journal, selection.first())?;
        let mut history = History { reader, found: Found::new(selection) };
        history.catch_up()?;
        Ok(Self::Work(Box::new(history)))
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

/// Which records are taken back.
enum Selection {
    Run(Box<Family>),
    Since(Savepoint),
}

impl Selection {
    fn first(&self) -> u64 {
        match self {
            Self::Run(family) => family.run(),
            Self::Since(savepoint) => savepoint.number,
        }
    }

    fn has(&mut self, record: &Record, author: Option<Author>) -> bool {
        match self {
            Self::Run(family) => author.is_some_and(|author| family.has(record, author)),
            Self::Since(savepoint) => {
                let is_of_editor = || record.event.view.is_some_and(|side| !side.is_confined());
                record.seq > savepoint.number
                    && !author.map_or_else(is_of_editor, |author| author.is_editor)
            }
        }
    }
}

pub struct Found {
    /// In order.
    pub records: Vec<Record>,
    /// The same, for branches, tags and `HEAD`s.
    pub refs: Vec<Moved>,
    /// The last move of each ref, where that has the work of several jails.
    pub shared_refs: BTreeMap<RelPath, Moved>,
    /// Content that another run has displaced or an undo has put back. A file with it may have a
    /// new time though it is as it was.
    pub rewritten: HashSet<Hash>,
    pub changed_stash: bool,
    /// Whether the first record is a savepoint, so that the views go back too.
    pub begins_with_savepoint: bool,
    /// That savepoint's list of what was held, unless nothing was.
    pub list: Option<Hash>,
    /// From the first record on.
    pub by_person: PersonsWrites,
    /// The held paths and the views' refs that a selected undo was the last to change.
    requeued: HashSet<RelPath>,
    selection: Selection,
    undos: HashSet<u64>,
    authors: Authors,
}

impl Found {
    fn new(selection: Selection) -> Self {
        let (records, refs, shared_refs, rewritten, requeued, undos, authors) = Default::default();
        Self {
            records,
            refs,
            shared_refs,
            rewritten,
            changed_stash: false,
            begins_with_savepoint: false,
            list: None,
            by_person: PersonsWrites::default(),
            requeued,
            selection,
            undos,
            authors,
        }
    }

    pub fn subject(&self) -> Subject {
        match &self.selection {
            Selection::Run(family) => family.subject(),
            Selection::Since(savepoint) => Subject::Savepoint(savepoint.clone()),
        }
    }

    /// Whether another jail that ran at the same time has changed the path too.
    pub fn is_shared(&self, path: &RelPath) -> bool {
        matches!(&self.selection, Selection::Run(family) if family.shares(path))
    }

    /// Whether what the views have at `path` goes back to the savepoint.
    pub fn requeues(&self, path: &RelPath) -> bool {
        self.begins_with_savepoint
            && (matches!(self.selection, Selection::Since(_)) || self.requeued.contains(path))
    }

    fn note(&mut self, record: Record) {
        let (author, event) = (self.authors.of(&record), &record.event);
        if (event.op, record.seq) == (Op::Savepoint, self.selection.first()) {
            (self.begins_with_savepoint, self.list) = (true, event.content_hash());
        }
        if self.begins_with_savepoint {
            self.by_person.note(event);
        }
        let run = author.map(|author| author.run);
        self.undos.extend(run.filter(|_| event.op == Op::Undo));
        if run.is_some_and(|run| self.undos.contains(&run)) && changes_files(event) {
            self.rewritten.extend(event.content_hash());
        }
        if !self.selection.has(&record, author) {
            return author.into_iter().for_each(|author| self.note_other(&record, author));
        }
        if let Some((moved, path)) = moved_ref(event).zip(event.path.as_ref()) {
            self.refs.push(moved);
            self.shared_refs.remove(path);
        }
        if (event.op, event.verdict) == (Op::Undo, Some(Verdict::Hold)) {
            self.requeued.extend(event.path.clone());
        }
        self.changed_stash |= changes_stash(event);
        if event.op == Op::Failed {
            self.records.pop_if(|last| last.seq + 1 == record.seq && last.event.path == event.path);
        } else if changes_files(event)
            || event.op == Op::Utimes && event.verdict == Some(Verdict::Pass)
        {
            self.records.push(record);
        }
    }

    fn note_other(&mut self, Record { seq, event, .. }: &Record, author: Author) {
        if *seq > self.selection.first() {
            self.rewritten.extend(event.old.map(|old| old.blake3));
        }
        if is_write(event.op) && event.verdict != Some(Verdict::Deny) {
            event.path.iter().chain(&event.from).for_each(|path| _ = self.requeued.remove(path));
        }
        let Selection::Run(family) = &mut self.selection else { return };
        if changes_files(event) {
            family.note_other(event, author);
        } else if family.is_among(author) {
            self.shared_refs.extend(event.path.clone().zip(moved_ref(event)));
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

/// The view, jail or undo that has this number.
fn numbered_run(dir: &Path, number: u64) -> Result<Family> {
    check_not_pruned(dir, "run", number)?;
    let mut reader = Reader::near(dir, number)?;
    while let Some(Record { seq, event, .. }) = reader.next_record(drop)? {
        match (event.op, event.run) {
            (Op::Start, Some(run)) if seq == number => {
                // Without the view's earlier records, another jail's writes would count as this one's.
                check_not_pruned(dir, "its view", run)?;
                return Ok(Family::new(run, Some(seq)));
            }
            (Op::Mount | Op::Undo | Op::Draft, Some(run)) if run == number => {
                return Ok(Family::new(run, None));
            }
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
        let (run, event) = (authors.of(&record).map(Author::number), &record.event);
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
