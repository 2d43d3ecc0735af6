//! The runs that the journal has, for `log --runs`.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::holding::Change;
use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Tree;
use crate::version::Side;
use crate::work::{Accounts, File, Standing};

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
    /// The name of the draft, if it is a draft's landing.
    pub lands: Option<String>,
    /// How many files it changed with no approval, and how many of its files were held, whatever
    /// has become of them since.
    pub passed: usize,
    pub held: usize,
    /// How many of its requests were refused.
    pub refused: usize,
    /// What an undo restored or put into the queue, or what a draft held until it landed.
    #[serde(skip)]
    paths: HashMap<RelPath, Verdict>,
}

#[derive(Default)]
pub struct RunList {
    runs: BTreeMap<u64, Listed>,
    /// The number that people know a jails' view by.
    first_jails: BTreeMap<u64, u64>,
    accounts: Accounts,
}

impl RunList {
    pub fn note(&mut self, record: Record) {
        let number = self.accounts.take(&record);
        let Record { seq, time, event, .. } = record;
        if event.op == Op::Start || event.run == Some(seq) {
            if event.op == Op::Start {
                // The view that jails share is no run of its own.
                let first = event.run.filter(|view| self.runs.remove(view).is_some());
                self.first_jails.extend(first.map(|view| (view, seq)));
            }
            let (command, recording) = (event.command.clone(), event.recording.clone());
            let undoes = event.undoes.map(|run| self.first_jails.get(&run).copied().unwrap_or(run));
            let (view, began) = (event.view, time.clone());
            let lands = event.draft.clone().filter(|_| event.op == Op::Draft);
            self.runs.insert(
                seq,
                Listed {
                    run: seq,
                    began,
                    command,
                    recording,
                    view,
                    undoes,
                    lands,
                    ..Listed::default()
                },
            );
        }
        let Some(run) = number.and_then(|number| self.runs.get_mut(&number)) else { return };
        match (event.op, event.verdict, event.path) {
            (Op::Unmount, ..) if run.command.is_some() => {}
            (Op::End | Op::Unmount, ..) => (run.ended, run.status) = (Some(time), event.status),
            (Op::Refuse, ..) | (_, Some(Verdict::Deny), _) => run.refused += 1,
            (Op::Undo, Some(verdict), Some(path)) => _ = run.paths.insert(path, verdict),
            (Op::Approve, _, Some(path)) if run.lands.is_some() && event.detail.is_none() => {
                run.paths.insert(path, Verdict::Hold);
            }
            _ => {}
        }
    }

    /// In order. `tree` is `None` if the project has been removed.
    pub fn finish(self, tree: Option<&Tree>, queue: &[Change]) -> Vec<Listed> {
        let was_held =
            |file: &&File| file.steps.iter().any(|step| step.standing != Standing::Landed);
        let count = |mut run: Listed| {
            let with = |wanted| run.paths.values().filter(|verdict| **verdict == wanted).count();
            (run.passed, run.held) = match self.accounts.so_far(run.run) {
                Some(account) => {
                    let files = account.finish(tree, queue).files;
                    let landed = files.iter().filter(|file| file.has(Standing::Landed));
                    (landed.count(), files.iter().filter(was_held).count())
                }
                None => (with(Verdict::Pass), with(Verdict::Hold)),
            };
            run
        };
        self.runs.into_values().map(count).collect()
    }
}
