//! Follows one run through the journal: what landed, what was held, and the decisions on that.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use super::changes::Changes;
use super::earlier::Earlier;
use super::edit::FileEdit;
use super::files::{File, Standing};
use super::landed::Landed;
use super::undos::Undos;
use crate::gate::GIT_RULE;
use crate::holding;
use crate::journal::{Event, Op, Record};
use crate::policy::Verdict;
use crate::tree::Tree;
use crate::version::{Hash, Side};

/// The work of one jail, or of a whole view, as far as its records have come.
#[derive(Clone)]
pub struct Account {
    number: u64,
    is_jail: bool,
    began: SystemTime,
    /// The numbers by which an undo may name it.
    names: Vec<u64>,
    changes: Changes,
    landed: Landed,
    passed: HashSet<Hash>,
    refs: Vec<Event>,
    /// An intent counts once the next record has not said that it failed.
    intent: Option<Record>,
    adopted: Vec<RangeInclusive<u64>>,
    undos: Arc<Undos>,
}

/// What a run changed.
pub struct Work {
    pub number: u64,
    pub files: Vec<File>,
    /// The part of that which reached the real tree with no approval.
    pub landed: Vec<FileEdit>,
    /// Its changes that are in the queue, or were decided on.
    pub changes: Changes,
    /// All that it put into the real tree with no approval, even for a moment.
    pub passed: HashSet<Hash>,
    /// The records of what landed in the host's git directories.
    pub refs: Vec<Event>,
    /// The records of no run, or of an undo, that belong to it.
    pub adopted: Vec<RangeInclusive<u64>>,
}

impl Work {
    /// The ids of its changes that are in the queue.
    pub fn held_ids(&self) -> impl Iterator<Item = &str> {
        let held = self.changes.list.iter().filter(|change| change.decision().is_none());
        held.map(|change| change.id.as_str())
    }
}

impl Account {
    /// `first` is a `mount` or `start` record.
    pub(super) fn new(first: &Record) -> Self {
        Self {
            number: first.seq,
            is_jail: first.event.op == Op::Start,
            began: first.moment(),
            names: Vec::from_iter(first.event.run),
            changes: Changes::new(first.event.view.unwrap_or(Side::Agent)),
            landed: Landed::default(),
            passed: HashSet::new(),
            refs: Vec::new(),
            intent: None,
            adopted: Vec::new(),
            undos: Arc::default(),
        }
    }

    pub(super) fn take_own(&mut self, record: &Record, earlier: &Earlier) {
        self.conclude_before(&record.event, earlier);
        match record.event.op {
            Op::Start => self.names.push(record.seq),
            Op::Kept => self.take_kept(record),
            Op::End | Op::Unmount if record.event.jail.is_none_or(|jail| jail == self.number) => {
                self.changes.end();
            }
            Op::Land if self.is_earlier_work(&record.event) => {}
            _ => self.take_intent(record),
        }
    }

    pub(super) fn take_other(&mut self, record: &Record, earlier: &Earlier) {
        let event = &record.event;
        self.conclude_before(event, earlier);
        let follows = self.has_just_adopted(record.seq - 1);
        match event.op {
            Op::Undo => {
                self.changes.add_undo(record);
                if !event.undoes.is_some_and(|run| self.names.contains(&run)) {
                    return;
                }
            }
            Op::Land if self.changes.owns(event) => self.take_intent(record),
            // What an approval leads to: its commits land, it fails, or it becomes a rule.
            Op::Land | Op::Failed | Op::Rule if follows && event.run.is_none() => {
                self.take_intent(record);
            }
            _ => return self.changes.add_foreign(record),
        }
        self.adopted.push(record.seq..=record.seq);
    }

    /// Whether a held file that lands while this jail runs was written before the jail began.
    fn is_earlier_work(&self, landing: &Event) -> bool {
        let writer = landing.process.as_ref().and_then(|process| process.id);
        self.is_jail && writer.is_some_and(|id| id < self.number) && !self.changes.owns(landing)
    }

    /// Whether `seq` is the latest record that counts for the run although it does not name the run.
    pub fn has_just_adopted(&self, seq: u64) -> bool {
        self.adopted.last().is_some_and(|last| *last.end() == seq)
    }

    fn take_kept(&mut self, record: &Record) {
        match record.event.rule {
            Some(_) => self.changes.add_kept(&record.event),
            None => self.landed.add_kept(&record.event),
        }
    }

    fn take_intent(&mut self, record: &Record) {
        let Event { op, rule, path, verdict, .. } = &record.event;
        match verdict {
            _ if matches!(op, Op::Read | Op::Undo | Op::Failed) => {}
            _ if rule.as_deref() == Some(GIT_RULE) => self.refs.push(record.event.clone()),
            None | Some(Verdict::Deny) => {}
            _ if record.event.is_of_ignored_file() => self.intent = Some(record.clone()),
            // Private trees can have very many records, and only git's refs matter among them.
            Some(Verdict::Private) => path.iter().for_each(|path| self.changes.add_private(path)),
            Some(Verdict::Pass | Verdict::Hold) => self.intent = Some(record.clone()),
        }
    }

    /// Counts the intent before `next`, unless `next` says that it failed.
    fn conclude_before(&mut self, next: &Event, earlier: &Earlier) {
        self.intent.take_if(|intent| next.op == Op::Failed && intent.event.path == next.path);
        self.apply_intent(earlier);
    }

    fn apply_intent(&mut self, earlier: &Earlier) {
        let Some(record) = self.intent.take() else { return };
        let event = &record.event;
        self.changes.add(&record, earlier);
        if event.verdict == Some(Verdict::Pass) {
            self.passed.extend(event.content_hash());
            self.landed.add(&record);
        }
        if let (Op::Land, Some(path)) = (event.op, &event.path) {
            self.changes.has_landed(path);
        }
    }

    /// Takes all the records of one decision, and why its change did not land if it failed.
    pub(super) fn take_decision(&mut self, records: &[Record], failure: Option<&str>) {
        if let (Some(first), Some(last)) = (records.first(), records.last())
            && self.changes.decided(records, failure)
        {
            // The record of the command that decided comes just before.
            let command = first.event.process.as_ref().and_then(|process| process.id);
            let start = command.filter(|id| id + 1 == first.seq).unwrap_or(first.seq);
            self.adopted.push(start..=last.seq);
        }
    }

    /// Takes it that no more records come.
    pub(super) fn conclude(mut self, earlier: &Earlier, undos: &Arc<Undos>) -> Self {
        self.apply_intent(earlier);
        Self { undos: undos.clone(), ..self }
    }

    /// The `kept` records for a run that ends now: what its other records do not say.
    pub fn observe(&self, tree: &Tree, queue: &[holding::Change]) -> Vec<Event> {
        let mut kept = self.landed.observe_directories(tree, self.began);
        kept.extend(self.landed.observe_contents(tree));
        kept.extend(self.changes.observe(tree, queue, self.began));
        kept
    }

    /// `tree` is `None` if the project has been removed.
    pub fn finish(mut self, tree: Option<&Tree>, queue: &[holding::Change]) -> Work {
        // A run that has not ended, or whose daemon was killed, has no `kept` records.
        let directories = tree.map(|tree| self.landed.observe_directories(tree, self.began));
        directories.iter().flatten().for_each(|kept| self.landed.add_kept(kept));
        let Self { number, mut changes, landed, passed, refs, adopted, undos, .. } = self;
        let (landed, gated) = (landed.finish(), changes.finish(queue));
        let mut files = File::list(&landed, gated);
        for step in files.iter_mut().flat_map(|file| &mut file.steps) {
            let has_landed = matches!(step.standing, Standing::Landed | Standing::Approved);
            step.is_undone = has_landed && undos.have_undone(&step.edit);
        }
        Work { number, files, landed, changes, passed, refs, adopted }
    }
}
