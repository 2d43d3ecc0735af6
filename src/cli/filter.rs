//! Which records `log` shows.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;

use crate::bytes::show;
use crate::journal::{Event, Op, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

/// A record must meet every condition that is given.
#[derive(Default)]
pub struct Filter {
    pub within: Option<RelPath>,
    pub verdicts: Vec<Verdict>,
    pub since: Option<Timestamp>,
    /// The whole of its second counts.
    pub until: Option<Timestamp>,
    pub process: Option<OfProcess>,
    pub run: Option<OfRun>,
}

impl Filter {
    /// It must be given every record, in order. A run's first one brings its view's rules with it.
    pub fn select(&mut self, record: Record) -> Vec<Record> {
        self.process.iter_mut().for_each(|it| it.note(&record));
        let mut records = match &mut self.run {
            Some(run) => run.select(record),
            None => vec![record],
        };
        records.retain(|Record { time, event, .. }| {
            self.within.as_ref().is_none_or(|dir| touches(event, dir))
                && (self.verdicts.is_empty()
                    || verdict(event).is_some_and(|it| self.verdicts.contains(&it)))
                && self.process.as_ref().is_none_or(|it| it.has(event))
                && self.has_time(time)
        });
        records
    }

    pub fn has_time(&self, time: &str) -> bool {
        self.since.or(self.until).is_none()
            || time
                .parse()
                .is_ok_and(|time| self.since.is_none_or(|it| it <= time) && !self.is_past(time))
    }

    pub fn is_past(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| time.as_second() > until.as_second())
    }
}

/// Whoever asks for denials wants the proxy's too.
fn verdict(event: &Event) -> Option<Verdict> {
    event.verdict.or((event.op == Op::Refuse).then_some(Verdict::Deny))
}

fn touches(event: &Event, dir: &RelPath) -> bool {
    event.path.iter().chain(&event.from).chain(&event.links).any(|path| path.starts_with(dir))
}

/// By its pid, or by the name or path of its program, or of what it was called as.
pub struct OfProcess {
    name: String,
    pid: Option<u32>,
    /// The ids of those that were called by the name.
    called: HashSet<u64>,
}

impl OfProcess {
    pub fn new(name: String) -> Self {
        Self { pid: name.parse().ok(), name, called: HashSet::new() }
    }

    fn names(&self, program: &str) -> bool {
        !program.is_empty() && Path::new(program).ends_with(&self.name)
    }

    fn note(&mut self, Record { seq, event, .. }: &Record) {
        let called = event.command.iter().flatten().next();
        if event.op == Op::Process && called.is_some_and(|it| self.names(it)) {
            self.called.insert(*seq);
        }
    }

    fn has(&self, event: &Event) -> bool {
        event.process.as_ref().is_some_and(|it| {
            Some(it.pid) == self.pid
                || self.names(&show(&it.exe))
                || it.id.is_some_and(|id| self.called.contains(&id))
        })
    }
}

/// What a jail, a mount or an undo did, and the decisions on what it left held.
#[derive(Default)]
pub struct OfRun {
    number: u64,
    /// Its first record's `run`, once that has come.
    view: Option<u64>,
    /// Until then, each mounted view's `mount` record and its rules.
    openings: HashMap<u64, Vec<Record>>,
    ended: bool,
    /// Each running jail's view.
    jails: HashMap<u64, Option<u64>>,
    /// The paths that it was the last to leave gated.
    held: HashSet<(Option<Side>, RelPath)>,
}

impl OfRun {
    pub fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn is_found(&self) -> bool {
        self.view.is_some()
    }

    fn select(&mut self, record: Record) -> Vec<Record> {
        let (seq, event) = (record.seq, &record.event);
        match (event.op, event.jail) {
            (Op::Start, _) => drop(self.jails.insert(seq, event.run)),
            (Op::End, Some(jail)) => {
                self.jails.remove(&jail);
                self.ended |= jail == self.number;
            }
            (Op::Unmount, _) => self.ended |= self.is_found() && event.run == self.view,
            _ => {}
        }
        if seq == self.number && (event.op == Op::Start || event.run == Some(seq)) {
            self.view = event.run;
            let opening = event.run.and_then(|run| self.openings.remove(&run));
            return opening.into_iter().flatten().chain([record]).collect();
        }
        if !self.is_found() {
            self.note_opening(record);
            return Vec::new();
        }
        let is_own = self.has(&record);
        let place = event.path.clone().map(|path| (event.view, path));
        if let Some(path) = place.as_ref().filter(|_| event.run.is_some()) {
            match event.verdict {
                Some(Verdict::Hold) if is_own => drop(self.held.insert(path.clone())),
                Some(Verdict::Hold) => drop(self.held.remove(path)),
                _ => {}
            }
        }
        let is_decision = matches!(event.op, Op::Approve | Op::Reject);
        let decided = is_decision && place.is_some_and(|it| self.held.remove(&it));
        Vec::from_iter((is_own || decided).then_some(record))
    }

    fn note_opening(&mut self, record: Record) {
        let Some(run) = record.event.run else { return };
        match record.event.op {
            Op::Mount | Op::Rules => self.openings.entry(run).or_default().push(record),
            Op::Unmount => drop(self.openings.remove(&run)),
            _ => {}
        }
    }

    fn has(&self, Record { seq, event, .. }: &Record) -> bool {
        let jail = event.jail.or((event.op == Op::Start).then_some(*seq));
        match jail {
            _ if event.run != self.view => event.op == Op::Reload && !self.ended,
            _ if self.view == Some(self.number) => true,
            Some(jail) => jail == self.number,
            // Commits land, and the view goes, just after its last jail has.
            None => !self.ended || self.jails.values().all(|view| *view != self.view),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_is_in_the_log_of_both_its_ends() {
        let path = |text| RelPath::new(text).unwrap();
        let event = Event { from: Some(path("a/x")), path: Some(path("b/x")), ..Event::default() };
        assert_eq!(
            ["a", "b/x", "b/x2"].map(|dir| touches(&event, &path(dir))),
            [true, true, false]
        );
    }
}
