//! Picks out the records of one run, with those of its undos, and of theirs.
//!
//! Jails that run together share a view. One of them can be picked out alone, and then it matters
//! what the others have touched.

use std::collections::{HashMap, HashSet};

use super::authors::Author;
use super::report::Subject;
use crate::journal::{Event, Op, Record};
use crate::path::RelPath;

#[derive(Default)]
pub struct Family {
    /// The `run` of its records: a view or an undo.
    run: u64,
    /// `None` for all of that view.
    jail: Option<u64>,
    began: String,
    undoes: Option<u64>,
    /// Each jail of the view so far, with its command.
    jails: Vec<(u64, Vec<String>)>,
    /// The numbers of its jails and of those undos.
    members: HashSet<u64>,
    running: HashSet<u64>,
    /// The other jails that have run at the same time as `jail`.
    beside: HashSet<u64>,
    touched: HashMap<u64, Touched>,
}

/// What one jail has changed in the real tree.
#[derive(Default)]
struct Touched {
    paths: HashSet<RelPath>,
    /// The ends of its moves, which stand for all beneath them.
    tops: HashSet<RelPath>,
}

impl Family {
    pub fn new(run: u64, jail: Option<u64>) -> Self {
        Self { run, jail, members: jail.into_iter().collect(), ..Self::default() }
    }

    pub fn run(&self) -> u64 {
        self.run
    }

    pub fn subject(&self) -> Subject {
        let is_alone = self.jails.len() == 1;
        let is_shown = |(number, _): &&(u64, _)| is_alone || Some(*number) == self.jail;
        Subject::Run {
            number: if is_alone { self.run } else { self.jail.unwrap_or(self.run) },
            began: self.began.clone(),
            jail: self.jails.iter().find(is_shown).cloned(),
            undoes: self.undoes,
        }
    }

    /// Must be given the records in order.
    pub fn has(&mut self, record: &Record, author: Author) -> bool {
        let (event, is_of_run) = (&record.event, author.run == self.run);
        if is_of_run {
            self.note_jail(record);
        }
        // While a view has had one jail, an undo of that jail has the view's number.
        let is_whole = self.jail.is_none() || self.jails.len() == 1 && !self.began.is_empty();
        let is_member = |run| self.members.contains(&run) || is_whole && run == self.run;
        if event.undoes.is_some_and(is_member) {
            self.members.insert(author.run);
        }
        let is_own = is_of_run && self.jail.is_none_or(|jail| author.jail == Some(jail));
        if is_own && self.began.is_empty() {
            (self.began, self.undoes) = (record.time.clone(), event.undoes);
        }
        is_own || self.members.contains(&author.run)
    }

    fn note_jail(&mut self, Record { seq, event, .. }: &Record) {
        match (event.op, event.jail, self.jail) {
            (Op::Start, _, wanted) => {
                self.jails.push((*seq, event.command.clone().unwrap_or_default()));
                match wanted {
                    None => _ = self.members.insert(*seq),
                    Some(jail) if jail == *seq => self.beside.extend(&self.running),
                    Some(jail) if self.running.contains(&jail) => _ = self.beside.insert(*seq),
                    Some(_) => {}
                }
                self.running.insert(*seq);
            }
            (Op::End, Some(ended), _) => _ = self.running.remove(&ended),
            _ => {}
        }
    }

    /// Takes a change to the real tree that is not the family's.
    pub fn note_other(&mut self, event: &Event, author: Author) {
        let (Some(jail), true) = (author.jail, author.run == self.run) else { return };
        let Touched { paths, tops } = self.touched.entry(jail).or_default();
        if matches!(event.op, Op::Rename | Op::Exchange) {
            tops.extend(event.path.iter().chain(&event.from).cloned());
        } else {
            paths.extend(event.path.iter().chain(&event.links).cloned());
        }
    }

    /// Whether a jail that ran at the same time has changed the path.
    pub fn shares(&self, path: &RelPath) -> bool {
        self.beside.iter().filter_map(|jail| self.touched.get(jail)).any(
            |Touched { paths, tops }| {
                paths.contains(path)
                    || tops.contains(path)
                    || path.ancestor_bytes().any(|dir| tops.contains(dir))
            },
        )
    }

    /// Whether `author` stands for several jails, of which this one may be one.
    pub fn is_among(&self, author: Author) -> bool {
        author.run == self.run && author.jail.is_none() && !self.beside.is_empty()
    }
}
