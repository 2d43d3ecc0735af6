//! The runs that the journal has, for `log --runs`.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

#[derive(Default, Serialize)]
pub struct Listed {
    pub run: u64,
    pub began: String,
    /// None while it runs, or if its daemon was killed.
    pub ended: Option<String>,
    /// A jail's.
    pub command: Option<Vec<String>>,
    pub status: Option<u8>,
    pub recording: Option<String>,
    /// A mount's.
    pub view: Option<Side>,
    /// An undo's.
    pub undoes: Option<u64>,
    /// How many paths it wrote with these verdicts, and how many of its requests were refused.
    pub passed: usize,
    pub held: usize,
    pub refused: usize,
    #[serde(skip)]
    paths: HashSet<(RelPath, bool)>,
}

#[derive(Default)]
pub struct RunList(pub BTreeMap<u64, Listed>, FirstJails);

/// The number that people know a jails' view by.
type FirstJails = BTreeMap<u64, u64>;

impl RunList {
    pub fn note(&mut self, Record { seq, time, event, .. }: Record) {
        if event.op == Op::Start || event.run == Some(seq) {
            if event.op == Op::Start {
                // The view that jails share is no run of its own.
                let first = event.run.filter(|view| self.0.remove(view).is_some());
                self.1.extend(first.map(|view| (view, seq)));
            }
            let (command, recording) = (event.command.clone(), event.recording.clone());
            let undoes = event.undoes.map(|run| self.1.get(&run).copied().unwrap_or(run));
            let (view, began) = (event.view, time.clone());
            self.0.insert(
                seq,
                Listed { run: seq, began, command, recording, view, undoes, ..Listed::default() },
            );
        }
        // A record of the shared view with no jailed process counts for the last running jail.
        let last_jail = || self.0.values().rfind(|it| it.command.is_some() && it.ended.is_none());
        let number =
            (event.jail.or(event.run.filter(|it| self.0.contains_key(it)))).or_else(|| {
                last_jail().map(|it| it.run).filter(|it| event.run.is_some_and(|run| run < *it))
            });
        let Some(run) = number.and_then(|it| self.0.get_mut(&it)) else { return };
        match (event.op, event.verdict, event.path) {
            (Op::End | Op::Unmount, ..) => {
                (run.ended, run.status, run.paths) = (Some(time), event.status, HashSet::new());
            }
            (Op::Refuse, ..) | (_, Some(Verdict::Deny), _) => run.refused += 1,
            (Op::Read, ..) => {}
            (_, Some(verdict @ (Verdict::Pass | Verdict::Hold)), Some(path)) => {
                // A temporary name does not count.
                if let Some(from) = event.from.filter(|_| event.op == Op::Rename) {
                    run.held -= usize::from(run.paths.remove(&(from.clone(), true)));
                    run.passed -= usize::from(run.paths.remove(&(from, false)));
                }
                let is_held = verdict == Verdict::Hold;
                let count = if is_held { &mut run.held } else { &mut run.passed };
                *count += usize::from(run.paths.insert((path, is_held)));
            }
            _ => {}
        }
    }
}
