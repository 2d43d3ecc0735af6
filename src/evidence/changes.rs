//! What a run wrote that was held, and what became of it.
//!
//! A decision's records name no run. It belongs to the run that last wrote one of its paths.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::holding;
use crate::journal::{Event, Op, Process, Record};
use crate::path::RelPath;
use crate::policy::{RuleInfo, Verdict};
use crate::version::{Hash, Kind, Side, Version};

/// One side of an edit, as far as it is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Absent,
    Unknown,
    /// The content that the file had before.
    Same,
    Dir,
    File(Hash),
    Link(Hash),
}

impl State {
    pub fn of(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, |it| Self::new(it.kind, it.blake3))
    }

    /// What a decision or a landing has for its path.
    pub fn decided(event: &Event) -> Self {
        match (event.content_hash(), event.mode) {
            (Some(hash), _) => Self::new(event.kind.unwrap_or(Kind::File), hash),
            (None, Some(_)) => Self::Dir,
            (None, None) => Self::Absent,
        }
    }

    fn new(kind: Kind, hash: Hash) -> Self {
        match kind {
            Kind::Dir => Self::Dir,
            Kind::Symlink => Self::Link(hash),
            _ => Self::File(hash),
        }
    }

    pub fn hash(self) -> Option<Hash> {
        if let Self::File(hash) | Self::Link(hash) = self { Some(hash) } else { None }
    }
}

#[derive(Debug, Clone)]
pub struct FileEdit {
    pub path: RelPath,
    pub old: State,
    pub new: State,
    /// Where it was moved from, and what it had there.
    pub from: Option<RelPath>,
    pub source: Option<State>,
    pub old_mode: Option<u32>,
    pub mode: Option<u32>,
    /// The run's last record of it, and that record's process.
    pub seq: Option<u64>,
    pub process: Option<Arc<Process>>,
    /// The rule that held it.
    pub rule: Option<String>,
    pub note: Option<String>,
}

impl FileEdit {
    pub fn new(path: &RelPath, old: State, new: State) -> Self {
        let (from, source, old_mode, mode, seq, process, rule, note) = Default::default();
        Self {
            path: path.clone(),
            old,
            new,
            from,
            source,
            old_mode,
            mode,
            seq,
            process,
            rule,
            note,
        }
    }
}

pub enum Fate {
    Held {
        rule: Arc<RuleInfo>,
        conflict: bool,
    },
    /// By its first record. `failure` is why an approved change did not land.
    Decided {
        record: Box<Record>,
        failure: Option<String>,
    },
}

pub struct Change {
    pub id: String,
    pub fate: Fate,
    pub edits: Vec<FileEdit>,
    /// The refs that were decided with it, and their commits.
    pub refs: Vec<(RelPath, String)>,
}

impl Change {
    pub fn decision(&self) -> Option<&Record> {
        if let Fate::Decided { record, .. } = &self.fate { Some(record) } else { None }
    }

    pub fn was(&self, op: Op) -> bool {
        self.decision().is_some_and(|it| it.event.op == op)
    }
}

/// The run's last write to a path that may be held.
struct Write {
    seq: u64,
    process: Option<Arc<Process>>,
    /// It was a move, so it may stand for all that is beneath the path.
    is_move: bool,
    /// The run made the path, where there was nothing.
    is_new: bool,
}

pub struct Changes {
    side: Side,
    writes: HashMap<RelPath, Write>,
    pub list: Vec<Change>,
    /// Every held version that the run wrote.
    versions: Vec<FileEdit>,
}

impl Changes {
    pub fn new(side: Side) -> Self {
        Self { side, writes: HashMap::new(), list: Vec::new(), versions: Vec::new() }
    }

    fn written<'a>(&self, event: &'a Event) -> impl Iterator<Item = &'a RelPath> + use<'a> {
        use Op::*;
        let is_move = matches!(event.op, Rename | Exchange);
        let writes = is_move
            || matches!(event.op, Create | Open | Write | Symlink | Link | Unlink | Rmdir | Chmod);
        let counts = writes
            && event.view == Some(self.side)
            && matches!(event.verdict, Some(Verdict::Hold | Verdict::Pass));
        // A move's verdict is its destination's. The source's removal may be held all the same.
        let path = event.path.iter().filter(|_| event.verdict == Some(Verdict::Hold));
        path.chain(event.from.iter().filter(move |_| is_move)).filter(move |_| counts)
    }

    /// Takes a record of the run.
    pub fn add(&mut self, Record { seq, event, .. }: &Record) {
        let held = event.verdict == Some(Verdict::Hold);
        for path in self.written(event) {
            let is_move = held && event.from.is_some();
            let makes = matches!(event.op, Op::Create | Op::Symlink);
            let is_new = self.writes.get(path).map_or(makes, |it| it.is_new);
            let write = Write { seq: *seq, process: event.process.clone(), is_move, is_new };
            self.writes.insert(path.clone(), write);
        }
        let new = match (event.op, event.content_hash()) {
            (Op::Write, Some(hash)) if event.size != Some(0) => State::File(hash),
            (Op::Symlink, Some(hash)) => State::Link(hash),
            _ => return,
        };
        if let Some(path) = event.path.as_ref().filter(|_| held) {
            let edit = FileEdit::new(path, State::Unknown, new);
            self.versions.push(self.attribute(FileEdit { rule: event.rule.clone(), ..edit }));
        }
    }

    /// Takes a record of another run, whose writes make a change its own.
    pub fn add_foreign(&mut self, event: &Event) {
        if event.verdict == Some(Verdict::Hold) && !self.writes.is_empty() {
            self.written(event).for_each(|path| self.forget(path));
        }
    }

    fn write_of(&self, path: &RelPath) -> Option<(&RelPath, &Write)> {
        let moved = |dir: &[u8]| self.writes.get_key_value(dir).filter(|(_, it)| it.is_move);
        self.writes.get_key_value(path).or_else(|| path.ancestor_bytes().find_map(moved))
    }

    pub fn forget(&mut self, path: &RelPath) {
        while let Some(path) = self.write_of(path).map(|(path, _)| path.clone()) {
            self.writes.remove(&path);
        }
    }

    pub fn owns(&self, event: &Event) -> bool {
        event.view == Some(self.side) && event.path.iter().any(|it| self.write_of(it).is_some())
    }

    fn attribute(&self, edit: FileEdit) -> FileEdit {
        let Some((_, write)) = self.write_of(&edit.path) else { return edit };
        let is_new = write.is_new && edit.old == State::Unknown && edit.note.is_none();
        let old = if is_new { State::Absent } else { edit.old };
        FileEdit { old, seq: Some(write.seq), process: write.process.clone(), ..edit }
    }

    /// Takes the records of one decision, and says whether it was on a change of the run.
    pub fn decided(&mut self, records: &[Record], failure: Option<String>) -> bool {
        if !records.iter().any(|it| self.owns(&it.event)) {
            return false;
        }
        let (mut edits, mut refs) = (Vec::new(), Vec::new());
        for event in records.iter().map(|it| &it.event) {
            let Some(path) = &event.path else { continue };
            if let (None, Some(tip)) = (&event.rule, &event.detail) {
                refs.push((path.clone(), tip.clone()));
                continue;
            }
            // Only an approval of a file says what that replaces.
            let is_known = event.op == Op::Approve && event.detail.is_none();
            let old = if is_known { State::of(event.old) } else { State::Unknown };
            edits.push(self.attribute(FileEdit {
                old_mode: event.old.map(|it| it.mode),
                mode: event.mode,
                rule: event.rule.clone(),
                note: event.detail.clone(),
                ..FileEdit::new(path, old, State::decided(event))
            }));
        }
        if failure.is_none() {
            edits.iter().for_each(|edit| self.forget(&edit.path));
        }
        let record = Box::new(records[0].clone());
        let id = record.event.change.clone().unwrap_or_default();
        self.list.push(Change { id, fate: Fate::Decided { record, failure }, edits, refs });
        true
    }

    /// Takes a change of the queue, and says whether it is the run's.
    pub fn still_held(&mut self, change: &holding::Change) -> bool {
        let is_ours =
            |it: &holding::Edit| it.view == self.side && self.write_of(&it.path).is_some();
        if !change.edits.iter().any(is_ours) {
            return false;
        }
        let edits = change.edits.iter().map(|it| {
            self.attribute(FileEdit {
                old_mode: it.old.map(|it| it.mode),
                mode: it.new.map(|it| it.mode),
                rule: Some(it.rule.id.clone()),
                note: it.event().detail,
                ..FileEdit::new(&it.path, State::of(it.old), State::of(it.new))
            })
        });
        let refs = change.commits.iter().map(|it| (it.repository.append(&it.name), it.tip.clone()));
        let fate = Fate::Held { rule: change.rule.clone(), conflict: change.conflict() };
        let (id, edits, refs) = (change.id.clone(), edits.collect(), refs.collect());
        self.list.push(Change { id, fate, edits, refs });
        true
    }

    /// The held versions that were neither decided on nor landed, and are not in the queue.
    pub fn withdrawn(&mut self, landed: &HashSet<Hash>) -> Vec<FileEdit> {
        let edits = self.list.iter().flat_map(|it| &it.edits);
        let mut known: HashSet<_> = edits.filter_map(|it| it.new.hash()).collect();
        let mut versions = std::mem::take(&mut self.versions);
        versions
            .retain(|it| it.new.hash().is_some_and(|it| !landed.contains(&it) && known.insert(it)));
        versions
    }
}
