//! Says which jail each record belongs to. Jails that run together share one view, so a record's
//! `run` does not tell them apart, but its process does.

use std::collections::HashMap;

use super::{Op, Record};

/// It must be given every record in order, from a view's `mount` record on.
#[derive(Default)]
pub struct Jails {
    /// By the `seq` of the view's `mount` record.
    views: HashMap<u64, SharedView>,
}

#[derive(Default)]
struct SharedView {
    /// In the order in which they began.
    running: Vec<u64>,
    last_ended: Option<u64>,
    /// The jail of the last record that named one.
    last_active: Option<u64>,
    /// Each process's jail, by the `seq` of its `process` record.
    processes: HashMap<u64, u64>,
}

impl Jails {
    /// The number of the record's jail. `None` for a record of a plain mount, of an undo, of no
    /// run, or from before a view's first jail.
    ///
    /// A record that names neither a jail nor a process in one, as when a commit lands, counts for
    /// the running jail that acted last. With none running, it counts for the one that ended last.
    pub fn jail_of(&mut self, Record { seq, event, .. }: &Record) -> Option<u64> {
        let run = event.run?;
        if event.op == Op::Start {
            self.views.entry(run).or_default().running.push(*seq);
            return Some(*seq);
        }
        let view = self.views.get_mut(&run)?;
        let process = event.process.as_ref().and_then(|process| process.id);
        let named = event.jail.or_else(|| view.processes.get(&process?).copied());
        view.last_active = named.or(view.last_active);
        let jail = named.or_else(|| view.likeliest());
        match (event.op, event.jail) {
            (Op::Process, Some(jail)) => _ = view.processes.insert(*seq, jail),
            (Op::End, Some(jail)) => {
                view.running.retain(|running| *running != jail);
                view.last_ended = Some(jail);
            }
            (Op::Unmount, _) => _ = self.views.remove(&run),
            _ => {}
        }
        jail
    }

    /// The number that people know the record's run by: its jail's, or else its `run`.
    pub fn run_of(&mut self, record: &Record) -> Option<u64> {
        self.jail_of(record).or(record.event.run)
    }
}

impl SharedView {
    fn likeliest(&self) -> Option<u64> {
        let active = self.last_active.filter(|jail| self.running.contains(jail));
        active.or(self.running.last().copied()).or(self.last_ended)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::journal::{Event, Process};

    #[test]
    fn a_record_belongs_to_the_jail_of_its_process_and_else_to_the_one_that_acted_last() {
        // The op, its `jail`, its process's id, and whose it is.
        let records = [
            (Op::Mount, None, None, None),
            (Op::Start, None, None, Some(2)),
            (Op::Start, None, None, Some(3)),
            (Op::Process, Some(2), Some(4), Some(2)),
            (Op::Process, Some(3), Some(5), Some(3)),
            (Op::Write, None, Some(4), Some(2)),
            (Op::Land, None, None, Some(2)),
            (Op::End, Some(2), None, Some(2)),
            (Op::Land, None, None, Some(3)),
            (Op::Write, None, Some(4), Some(2)),
            (Op::End, Some(3), None, Some(3)),
            (Op::Unmount, None, None, Some(3)),
        ];
        let mut jails = Jails::default();
        for (seq, (op, jail, id, owner)) in (1..).zip(records) {
            let process = Some(Arc::new(Process { id, ..Process::default() }));
            let event = Event { op, jail, process, run: Some(1), ..Event::default() };
            let record = Record { seq, time: String::new(), event, hash: blake3::hash(b"") };
            assert_eq!(jails.jail_of(&record), owner, "record {seq}");
        }
    }
}
