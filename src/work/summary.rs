//! A run's work in numbers, and in the few names that its last lines have room for.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::account::Work;
use super::edit::Action;
use super::files::{File, Standing, Step};
use crate::text::count;

/// How many files of each action a summary names.
const NAMED: usize = 5;

/// How many files had each action, and how many have an edit of each standing.
#[derive(Default)]
pub struct Counts {
    actions: BTreeMap<Action, usize>,
    standings: BTreeMap<Standing, usize>,
}

impl Counts {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a File>) -> Self {
        let mut counts = Self::default();
        for file in files {
            *counts.actions.entry(file.action()).or_default() += 1;
            for standing in standings(file) {
                *counts.standings.entry(standing).or_default() += 1;
            }
        }
        counts
    }
}

/// Completes "run 12", as in "added 2 files and changed 1: 2 applied, 1 held".
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.actions.is_empty() {
            return f.write_str("changed no files");
        }
        for (at, (action, files)) in self.actions.iter().enumerate() {
            match at {
                0 => write!(f, "{} {}", action.name(), count(*files, "file"))?,
                _ if at + 1 == self.actions.len() => write!(f, " and {} {files}", action.name())?,
                _ => write!(f, ", {} {files}", action.name())?,
            }
        }
        let each = |(standing, files): (&Standing, &usize)| format!("{files} {}", standing.name());
        write!(f, ": {}", Vec::from_iter(self.standings.iter().map(each)).join(", "))
    }
}

fn standings(file: &File) -> Vec<Standing> {
    let mut standings = Vec::from_iter(file.steps.iter().flat_map(Step::standings));
    standings.sort();
    standings.dedup();
    standings
}

impl File {
    /// What became of it, as in "applied, then held".
    pub fn standing(&self) -> String {
        let mut names =
            Vec::from_iter(self.steps.iter().flat_map(Step::standings).map(Standing::name));
        names.dedup();
        names.join(", then ")
    }
}

/// What the daemon tells `holdfs run` of its work.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub run: u64,
    /// Its [`Counts`].
    pub counts: String,
    pub named: Vec<Named>,
    /// The ids of its own changes in the queue.
    pub held: Vec<String>,
}

/// The first few files of one action.
#[derive(Debug, Serialize, Deserialize)]
pub struct Named {
    pub action: Action,
    pub first: Vec<String>,
    pub total: usize,
}

impl Summary {
    pub fn of(work: &Work) -> Self {
        let counts = Counts::of(&work.files);
        let name = |file: &File| match standings(file)[..] {
            [Standing::Landed] => file.net.name(),
            _ => format!("{} ({})", file.net.name(), file.standing()),
        };
        let named = counts.actions.iter().map(|(&action, &total)| {
            let files = work.files.iter().filter(|file| file.action() == action);
            Named { action, first: files.take(NAMED).map(name).collect(), total }
        });
        let held = work.held_ids().map(String::from).collect();
        Self { run: work.number, counts: counts.to_string(), named: named.collect(), held }
    }
}
