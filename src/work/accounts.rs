//! Hands each record to the accounts of the runs, and tells each whether the record is its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use regex::bytes::Regex;

use super::account::Account;
use super::earlier::{CONCERNS, Earlier};
use super::undos::Undos;
use crate::error::Result;
use crate::journal::{Event, Jails, Op, Reader, Record};
use crate::policy::Verdict;

/// A view has an account of all its records, and each of its jails has one of its own.
#[derive(Default)]
pub struct Accounts {
    /// Only the view with this `mount` record, and its jails.
    only: Option<u64>,
    jails: Jails,
    earlier: Earlier,
    undos: Arc<Undos>,
    /// The records so far of one decision.
    decision: Vec<Record>,
    /// By the run's number, each with the number of its view.
    mounted: BTreeMap<u64, (u64, Account)>,
    unmounted: BTreeMap<u64, (u64, Account)>,
}

impl Accounts {
    pub fn of_view(mount: u64) -> Self {
        Self { only: Some(mount), ..Self::default() }
    }

    /// It must be given the records in order. Returns the number of the record's run.
    pub fn take(&mut self, record: &Record) -> Option<u64> {
        let (event, run) = (&record.event, self.jails.run_of(record));
        if let (Op::Mount | Op::Start, Some(view)) = (event.op, event.run)
            && self.only.is_none_or(|only| only == view)
        {
            self.mounted.insert(record.seq, (view, Account::new(record)));
        }
        self.gather_decision(record);
        for (number, (_, account)) in &mut self.mounted {
            if [run, event.run].contains(&Some(*number)) {
                account.take_own(record, &self.earlier);
            } else {
                account.take_other(record, &self.earlier);
            }
        }
        if concerns_past_runs(event) {
            for (_, account) in self.unmounted.values_mut() {
                account.take_other(record, &self.earlier);
            }
        }
        if event.op == Op::Unmount {
            let all = std::mem::take(&mut self.mounted).into_iter();
            let (ended, mounted) = all.partition(|(_, (view, _))| Some(*view) == event.run);
            self.mounted = mounted;
            self.unmounted.extend::<BTreeMap<_, _>>(ended);
        }
        self.earlier.take(record);
        if event.op == Op::Undo {
            Arc::make_mut(&mut self.undos).take(event);
        }
        run
    }

    /// A decision has a record for each path. The accounts get them together, once it is complete.
    fn gather_decision(&mut self, record: &Record) {
        let event = &record.event;
        if let Some(Record { event: last, .. }) = self.decision.last()
            && (last.op, &last.change) != (event.op, &event.change)
            && (concerns_past_runs(event) || matches!(event.op, Op::Kept | Op::End | Op::Unmount))
        {
            let has_failed = event.op == Op::Failed && event.change == last.change;
            let failure = if has_failed { event.detail.as_deref() } else { None };
            for (_, account) in self.mounted.values_mut().chain(self.unmounted.values_mut()) {
                account.take_decision(&self.decision, failure);
            }
            self.decision.clear();
        }
        if matches!(event.op, Op::Approve | Op::Reject) && event.change.is_some() {
            self.decision.push(record.clone());
        }
    }

    pub fn get(&self, number: u64) -> Option<&Account> {
        let found = self.mounted.get(&number).or(self.unmounted.get(&number));
        found.map(|(_, account)| account)
    }

    /// A run's account as it would be if no more records came.
    pub fn so_far(&self, number: u64) -> Option<Account> {
        let mut account = self.get(number)?.clone().conclude(&self.earlier, &self.undos);
        account.take_decision(&self.decision, None);
        Some(account)
    }
}

/// Whether the record can decide on, take over or undo what a run has left.
fn concerns_past_runs(event: &Event) -> bool {
    let is_rename_in_git = event.op == Op::Rename && event.path.iter().any(|path| path.is_in_git());
    event.verdict == Some(Verdict::Hold)
        || matches!(event.op, Op::Land | Op::Failed | Op::Rule | Op::Undo)
        || is_rename_in_git
}

/// Reads the records of one view as the journal grows.
pub struct Follower {
    reader: Reader,
    accounts: Accounts,
}

impl Follower {
    /// It looks at the journal before `mount` only if the view has held something.
    pub fn new(journal: &Path, mount: u64) -> Result<Self> {
        let concerns = Regex::new(CONCERNS).expect("it is valid");
        let mut accounts = Accounts::of_view(mount);
        let (mut reader, mut has_held) = (Reader::at(journal, mount)?, false);
        while !has_held && let Some(line) = reader.next_line()? {
            has_held = concerns.is_match(line);
        }
        let mut reader = Reader::new(journal);
        while has_held && let Some(line) = reader.next_line()? {
            if !concerns.is_match(line) {
                continue;
            }
            match serde_json::from_slice::<Record>(line) {
                Ok(record) if record.seq >= mount => break,
                Ok(record) => accounts.earlier.take(&record),
                Err(_) => {}
            }
        }
        Ok(Self { reader: Reader::at(journal, mount)?, accounts })
    }

    /// Reads the records that have come since the last call.
    pub fn catch_up(&mut self) -> Result<()> {
        while let Some(record) = self.reader.next_record(drop)? {
            self.accounts.take(&record);
        }
        Ok(())
    }

    /// The account of the view, or of one of its jails, by what the journal has now.
    pub fn account(&mut self, number: u64) -> Result<Option<Account>> {
        self.catch_up()?;
        Ok(self.accounts.so_far(number))
    }
}
