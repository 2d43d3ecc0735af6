//! Finds a run in the journal, and gathers what its records say.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use super::Progress;
use super::changes::{Changes, FileEdit};
use super::landed::Landed;
use crate::error::{Error, Result};
use crate::gate::GIT_RULE;
use crate::journal::{Event, Op, Reader, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::text;
use crate::version::{Hash, Side};

/// How much of a process's command line is kept to name it by.
const COMMAND_KEPT: usize = 160;

#[derive(Default)]
pub struct Host {
    pub connections: usize,
    pub refusals: usize,
    pub failures: usize,
    pub first: u64,
}

pub struct Story {
    /// As asked for: the `seq` of a `start` record or of `mount`.
    pub number: u64,
    pub mount: Record,
    pub side: Side,
    pub unmount: Option<Record>,
    /// The `seq` of the last record that belongs to it, and that of the last that it made itself.
    pub last: u64,
    pub last_own: (u64, String),
    /// The records of no run, or of an undo, that belong to it.
    adopted: Vec<RangeInclusive<u64>>,
    /// Its records of jails, grants, rules, secrets, hints, git and undos: all but the many.
    pub facts: Vec<Record>,
    pub hosts: BTreeMap<String, Host>,
    /// The files of the project that it read, with the first record of each.
    pub reads: BTreeMap<RelPath, u64>,
    /// The start of each process's command line, by its `id`.
    pub commands: HashMap<u64, String>,
    pub changes: Changes,
    pub landed: Vec<FileEdit>,
    /// All that it put into the real tree with no approval, even for a moment.
    pub passed: HashSet<Hash>,
    /// The content that any run found a passed value in.
    pub sensitive: HashSet<Hash>,
    /// Where earlier runs left such content.
    pub had_values: HashSet<RelPath>,
}

pub fn is_of_secret(read: &Event) -> bool {
    read.rule.as_deref().is_some_and(crate::policy::is_secret_rule)
}

/// The run with this number, or the last to begin. Returns its number and its `mount` record's.
fn find(journal: &Path, wanted: Option<u64>, progress: &dyn Progress) -> Result<(u64, u64)> {
    let (mut found, mut is_undo) = (None, false);
    Reader::new(journal).each(|Record { seq, event, .. }| {
        progress.advance(1);
        if matches!(event.op, Op::Mount | Op::Start) && wanted.is_none_or(|it| it == seq) {
            found = event.run.map(|mount| (seq, mount));
        } else if event.op == Op::Undo && wanted.is_some() && event.run == wanted {
            is_undo = true;
        }
    })?;
    found.ok_or_else(|| match wanted {
        Some(number) if is_undo => Error::new(format_args!("{number} is an undo"))
            .hint("export the run that it undid; that bundle has it"),
        Some(number) => Error::new(format_args!("there is no run {number}"))
            .hint("`holdfs log --runs` lists them"),
        None => Error::new("the journal has no run").hint("begin one with `holdfs run`"),
    })
}

impl Story {
    pub fn read(
        journal: &Path,
        wanted: Option<u64>,
        records: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.begin("records searched", Some(records));
        let (number, mount) = find(journal, wanted, progress)?;
        progress.begin("records read", Some(records));
        let (mut teller, mut sensitive) = (None::<Teller>, HashSet::new());
        let mut had_values = HashSet::new();
        Reader::new(journal).each(|record| {
            progress.advance(1);
            sensitive
                .extend(record.event.content_hash().filter(|_| record.event.op == Op::Sensitive));
            match &mut teller {
                Some(teller) => teller.take(record),
                None if record.seq == mount => teller = Some(Teller::new(number, record)),
                None => {
                    let Event { op, path, from, .. } = record.event;
                    let is_moved = from.is_some_and(|it| had_values.contains(&it));
                    had_values.extend(path.filter(|_| op == Op::Sensitive || is_moved));
                }
            }
        })?;
        let missing = || Error::new(format_args!("the journal lacks record {mount}"));
        Ok(Self { sensitive, had_values, ..teller.ok_or_else(missing)?.finish() })
    }

    /// Whether it [owns](Self::owns) the record, or that is of no run and came while this was on.
    pub fn has(&self, record: &Record) -> bool {
        self.owns(record) || record.event.run.is_none() && record.seq <= self.last_own.0
    }

    /// Whether the record is the run's, a decision on one of its changes, or an undo of it.
    pub fn owns(&self, Record { seq, event, .. }: &Record) -> bool {
        let at = self.adopted.partition_point(|it| it.end() < seq);
        event.run == Some(self.mount.seq) || self.adopted.get(at).is_some_and(|it| it.contains(seq))
    }

    pub fn all(&self, op: Op) -> impl Iterator<Item = &Record> {
        self.facts.iter().filter(move |it| it.event.op == op)
    }

    /// A jail's record of this kind.
    pub fn of_jail(&self, start: &Record, op: Op) -> Option<&Record> {
        self.all(op).find(|it| it.event.jail == Some(start.seq))
    }

    /// Whether a jail was passed variables, and what it wrote has not been searched for them.
    pub fn is_unsearched(&self) -> bool {
        let is_searched = |start| {
            self.of_jail(start, Op::End).is_some_and(|end| end.event.truncated != Some(true))
        };
        self.with_variables().any(|start| !is_searched(start))
    }

    /// The `start` records of the jails that were passed variables.
    pub fn with_variables(&self) -> impl Iterator<Item = &Record> {
        self.all(Op::Start).filter(|it| it.event.env.as_ref().is_some_and(|it| !it.is_empty()))
    }

    /// The secrets that it was allowed to read, or was refused.
    pub fn secrets(&self, verdict: Verdict) -> std::collections::BTreeSet<&RelPath> {
        let reads = self
            .all(Op::Read)
            .filter(|it| it.event.verdict == Some(verdict) && is_of_secret(&it.event));
        reads.filter_map(|it| it.event.path.as_ref()).collect()
    }
}

struct Teller {
    story: Story,
    landed: Landed,
    /// An intent counts once the next record has not said that it failed.
    intent: Option<Record>,
    /// The records so far of one decision.
    decision: Vec<Record>,
}

impl Teller {
    fn new(number: u64, mount: Record) -> Self {
        let side = mount.event.view.unwrap_or(Side::Agent);
        let story = Story {
            number,
            side,
            unmount: None,
            last: mount.seq,
            last_own: (mount.seq, mount.time.clone()),
            adopted: Vec::new(),
            facts: Vec::new(),
            hosts: BTreeMap::new(),
            reads: BTreeMap::new(),
            commands: HashMap::new(),
            changes: Changes::new(side),
            landed: Vec::new(),
            passed: HashSet::new(),
            sensitive: HashSet::new(),
            had_values: HashSet::new(),
            mount,
        };
        Self { story, landed: Landed::default(), intent: None, decision: Vec::new() }
    }

    fn take(&mut self, record: Record) {
        let event = &record.event;
        let (run, failed) = (self.story.mount.seq, event.op == Op::Failed);
        self.intent.take_if(|it| failed && it.event.path == event.path);
        self.apply_intent();
        let is_same = |it: &Record| (it.event.op, &it.event.change) == (event.op, &event.change);
        if self.decision.last().is_some_and(|it| !is_same(it)) {
            let is_of_it = failed && event.change == self.decision[0].event.change;
            self.close_decision(event.detail.clone().filter(|_| is_of_it));
        }
        let follows = self.story.adopted.last().is_some_and(|it| it.end() + 1 == record.seq);
        match event.op {
            Op::Approve | Op::Reject if event.change.is_some() => self.decision.push(record),
            _ if event.run == Some(run) => {
                self.story.last = record.seq;
                self.story.last_own = (record.seq, record.time.clone());
                self.own(record);
            }
            _ if event.undoes == Some(run) => self.adopt(record),
            Op::Land if self.story.changes.owns(event) => self.adopt(record),
            // What an approval leads to: its commits land, it fails, or it becomes a rule.
            Op::Land | Op::Failed | Op::Rule if follows && event.run.is_none() => {
                self.adopt(record)
            }
            _ => self.story.changes.add_foreign(event),
        }
    }

    fn adopt(&mut self, record: Record) {
        self.story.adopted.push(record.seq..=record.seq);
        self.story.last = record.seq;
        self.own(record);
    }

    fn own(&mut self, record: Record) {
        let (story, Event { op, verdict, path, host, .. }) = (&mut self.story, &record.event);
        if let (Op::Connect | Op::Refuse | Op::Failed, Some(host)) = (op, host) {
            let new = || Host { first: record.seq, ..Host::default() };
            let host = story.hosts.entry(host.clone()).or_insert_with(new);
            host.connections += usize::from(*op == Op::Connect);
            host.refusals += usize::from(*op == Op::Refuse);
            host.failures += usize::from(*op == Op::Failed);
        }
        match op {
            Op::Unmount => story.unmount = Some(record),
            Op::Seen => _ = path.clone().map(|it| story.reads.entry(it).or_insert(record.seq)),
            Op::Process => {
                let whole = text::command(record.event.command.as_deref().unwrap_or_default());
                story.commands.insert(record.seq, text::start_of(&whole, COMMAND_KEPT));
            }
            Op::Connect | Op::Refuse | Op::Failed => {}
            Op::Land if record.event.rule.as_deref() == Some(GIT_RULE) => story.facts.push(record),
            Op::Read | Op::Undo => story.facts.push(record),
            _ if verdict.is_none() => story.facts.push(record),
            _ => self.intent = Some(record),
        }
    }

    fn apply_intent(&mut self) {
        let Some(record) = self.intent.take() else { return };
        let event = &record.event;
        self.story.changes.add(&record);
        if event.verdict == Some(Verdict::Pass) {
            self.story.passed.extend(event.content_hash());
            self.landed.add(&record);
        }
        if let (Op::Land, Some(path)) = (event.op, &event.path) {
            self.story.changes.forget(path);
        }
    }

    fn close_decision(&mut self, failure: Option<String>) {
        let records = std::mem::take(&mut self.decision);
        if let (Some(first), Some(last)) = (records.first(), records.last())
            && self.story.changes.decided(&records, failure)
        {
            // The record of the command that decided comes just before.
            let command = first.event.process.as_ref().and_then(|it| it.id);
            let start = command.filter(|id| id + 1 == first.seq).unwrap_or(first.seq);
            self.story.adopted.push(start..=last.seq);
            self.story.last = last.seq;
        }
    }

    fn finish(mut self) -> Story {
        self.apply_intent();
        self.close_decision(None);
        Story { landed: self.landed.finish(), ..self.story }
    }
}
