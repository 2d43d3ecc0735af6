//! Finds a run in the journal, and gathers what its records say.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::Progress;
use crate::error::{Error, Result};
use crate::gate::GIT_RULE;
use crate::holding;
use crate::journal::{
    Event, Op, PassedValues, Reader, Record, Unsearched, check_not_pruned, no_run,
};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::text;
use crate::tree::Tree;
use crate::version::Side;
use crate::work::{Accounts, Work};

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
    /// Its records of jails, grants, rules, secrets, hints, git and undos: all but the many.
    pub facts: Vec<Record>,
    pub hosts: BTreeMap<String, Host>,
    /// The files of the project that it read, with the first record of each.
    pub reads: BTreeMap<RelPath, u64>,
    /// The start of each process's command line, by its `id`.
    pub commands: HashMap<u64, String>,
    /// What the whole view changed, and what each of its jails did, in order.
    pub work: Work,
    pub jails: Vec<Work>,
    /// The content that any run found a passed value in.
    pub sensitive: PassedValues,
    /// Where earlier runs left such content, or may have.
    pub had_values: BTreeSet<RelPath>,
    /// One of its jails was passed variables, and what that wrote has not been searched for them.
    pub is_unsearched: bool,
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
            .hint("give the run that it undid; `holdfs log --run N` lists what an undo did"),
        Some(number) => Error::new(format_args!("there is no run {number}"))
            .hint("`holdfs log --runs` lists them"),
        None => no_run(journal),
    })
}

impl Story {
    /// `tree` is `None` if the project has been removed.
    pub fn read(
        journal: &Path,
        wanted: Option<u64>,
        (tree, queue): (Option<&Tree>, &[holding::Change]),
        records: Option<u64>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.begin("records searched", records);
        wanted.map_or(Ok(()), |number| check_not_pruned(journal, "run", number))?;
        let (number, mount) = find(journal, wanted, progress)?;
        check_not_pruned(journal, "view", mount)?;
        progress.begin("records read", records);
        let (mut teller, mut accounts) = (Teller::default(), Accounts::of_view(mount));
        let (mut sensitive, mut had_values) = (PassedValues::default(), BTreeSet::new());
        let (mut unsearched, mut doubtful) = (Unsearched::default(), BTreeSet::new());
        Reader::new(journal).each(|record| {
            progress.advance(1);
            unsearched.take(&record);
            // A later run's search says nothing of the versions that this one had.
            if record.event.run == Some(mount) && matches!(record.event.op, Op::Mount | Op::End) {
                doubtful = unsearched.files(|view| view != mount);
            }
            if record.seq == mount {
                had_values.clone_from(sensitive.files());
            }
            sensitive.take(&record.event);
            // The records that it restates came before any run that the journal still has.
            if record.event.is_restated() {
                had_values.extend(record.event.path.clone());
            }
            accounts.take(&record);
            match accounts.get(mount) {
                Some(_) if record.event.run == Some(mount) => teller.take_own(record),
                Some(account) if account.has_just_adopted(record.seq) => teller.take(record),
                _ => {}
            }
        })?;
        had_values.extend(doubtful);
        let is_unsearched = unsearched.has_jail_in(mount);
        let work_of = |number| Some(accounts.so_far(number)?.finish(tree, queue));
        let Teller { mount: first, unmount, last_own, facts, hosts, reads, commands } = teller;
        let missing = || Error::new(format_args!("the journal lacks record {mount}"));
        let (mount, work) = first.zip(work_of(mount)).ok_or_else(missing)?;
        let starts = facts.iter().filter(|record| record.event.op == Op::Start);
        Ok(Self {
            number,
            side: mount.event.view.unwrap_or(Side::Agent),
            last: work.adopted.last().map_or(0, |last| *last.end()).max(last_own.0),
            jails: starts.filter_map(|start| work_of(start.seq)).collect(),
            mount,
            unmount,
            last_own,
            facts,
            hosts,
            reads,
            commands,
            work,
            sensitive,
            had_values,
            is_unsearched,
        })
    }

    /// The work of the jail or view that was asked for.
    pub fn own_work(&self) -> &Work {
        self.jails.iter().find(|jail| jail.number == self.number).unwrap_or(&self.work)
    }

    /// Whether it [owns](Self::owns) the record, or that is of no run and came while this was on.
    pub fn has(&self, record: &Record) -> bool {
        self.owns(record) || record.event.run.is_none() && record.seq <= self.last_own.0
    }

    /// Whether the record is the run's, a decision on one of its changes, or an undo of it.
    pub fn owns(&self, Record { seq, event, .. }: &Record) -> bool {
        let at = self.work.adopted.partition_point(|it| it.end() < seq);
        event.run == Some(self.mount.seq)
            || self.work.adopted.get(at).is_some_and(|it| it.contains(seq))
    }

    pub fn all(&self, op: Op) -> impl Iterator<Item = &Record> {
        self.facts.iter().filter(move |it| it.event.op == op)
    }

    /// A jail's record of this kind.
    pub fn of_jail(&self, start: &Record, op: Op) -> Option<&Record> {
        self.all(op).find(|it| it.event.jail == Some(start.seq))
    }

    /// The `start` records of the jails that were passed variables.
    pub fn with_variables(&self) -> impl Iterator<Item = &Record> {
        self.all(Op::Start).filter(|it| it.event.env.as_ref().is_some_and(|it| !it.is_empty()))
    }

    /// The secrets that it was allowed to read, or was refused.
    pub fn secrets(&self, verdict: Verdict) -> BTreeSet<&RelPath> {
        let reads = self
            .all(Op::Read)
            .filter(|it| it.event.verdict == Some(verdict) && is_of_secret(&it.event));
        reads.filter_map(|it| it.event.path.as_ref()).collect()
    }
}

/// Gathers the parts of a [`Story`] that have the same names.
#[derive(Default)]
struct Teller {
    mount: Option<Record>,
    unmount: Option<Record>,
    last_own: (u64, String),
    facts: Vec<Record>,
    hosts: BTreeMap<String, Host>,
    reads: BTreeMap<RelPath, u64>,
    commands: HashMap<u64, String>,
}

impl Teller {
    fn take_own(&mut self, record: Record) {
        self.last_own = (record.seq, record.time.clone());
        self.take(record);
    }

    fn take(&mut self, record: Record) {
        let Event { op, verdict, path, host, .. } = &record.event;
        if let (Op::Connect | Op::Refuse | Op::Failed, Some(host)) = (op, host) {
            let new = || Host { first: record.seq, ..Host::default() };
            let host = self.hosts.entry(host.clone()).or_insert_with(new);
            host.connections += usize::from(*op == Op::Connect);
            host.refusals += usize::from(*op == Op::Refuse);
            host.failures += usize::from(*op == Op::Failed);
        }
        match op {
            Op::Mount => self.mount = Some(record),
            Op::Unmount => self.unmount = Some(record),
            Op::Seen => _ = path.clone().map(|path| self.reads.entry(path).or_insert(record.seq)),
            Op::Process => {
                let whole = text::command(record.event.command.as_deref().unwrap_or_default());
                self.commands.insert(record.seq, text::start_of(&whole, COMMAND_KEPT));
            }
            Op::Connect | Op::Refuse | Op::Failed | Op::Kept => {}
            Op::Land if record.event.rule.as_deref() == Some(GIT_RULE) => self.facts.push(record),
            Op::Read | Op::Undo => self.facts.push(record),
            _ if verdict.is_none() => self.facts.push(record),
            _ => {}
        }
    }
}
