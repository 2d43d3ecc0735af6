//! Puts mutations on the record.

use std::io;
use std::sync::Arc;

use super::gate::Ruling;
use super::{Caller, Core, ViewId};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::Verdict;

impl Core {
    pub fn record(&mut self, event: Event) -> io::Result<u64> {
        self.journal.append(&event)
    }

    /// Writes `event` as the record of `process`, which comes back with its id. A full disk must not
    /// stop a read or a revocation, so after a failure it comes back without one.
    pub fn introduce(&mut self, process: Process, event: Event) -> Arc<Process> {
        let known = Arc::new(Process { id: Some(self.journal.next_seq()), ..process.clone() });
        let recorded = self.journal.append(&Event { process: Some(known.clone()), ..event });
        recorded.map_or_else(|_| Arc::new(process), |_| known)
    }

    pub fn next_seq(&self) -> u64 {
        self.journal.next_seq()
    }

    pub fn run_of(&self, view: ViewId) -> u64 {
        self.views[view].run
    }

    /// The paths outside `.git` that the view has changed in the real tree since the record `seq`.
    pub fn landed_since(&self, view: ViewId, seq: u64) -> Vec<RelPath> {
        // Somebody may have unmounted it by force.
        let landed = self.views.get(view).into_iter().flat_map(|view| &view.landed);
        let since = landed.filter(|(_, at)| **at >= seq).map(|(path, _)| path);
        let mut paths: Vec<_> = since.filter(|path| !path.is_in_git()).cloned().collect();
        paths.sort();
        paths
    }

    pub(super) fn event(&self, caller: &Caller, op: Op, ruling: &Ruling) -> Event {
        Event {
            op,
            path: Some(ruling.path.clone()),
            verdict: Some(ruling.decision.verdict),
            rule: Some(ruling.decision.rule.id.clone()),
            ..self.event_of(caller)
        }
    }

    /// Who asks, and where.
    pub(super) fn event_of(&self, caller: &Caller) -> Event {
        let view = &self.views[caller.view];
        Event {
            view: Some(view.side),
            run: Some(view.run),
            jail: caller.process.jail,
            process: Some(caller.process.clone()),
            ..Event::default()
        }
    }

    /// Records the intent, then acts. Nothing happens unless the journal has taken the record.
    pub(super) fn recorded<T>(
        &mut self,
        intent: &Event,
        act: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        intent.path.iter().chain(&intent.from).for_each(|path| self.scan_within(path));
        self.note_if_passed(intent)?;
        let seq = self.journal.append(intent)?;
        if let Some(view) = intent.run.and_then(|run| self.views.of_run(run)) {
            view.wrote = true;
            let is_file = !matches!(intent.op, Op::Mkdir | Op::Rmdir);
            let landed =
                intent.path.clone().filter(|_| is_file && intent.verdict == Some(Verdict::Pass));
            view.landed.extend(landed.map(|path| (path, seq)));
        }
        intent.old.iter().for_each(|old| self.unflushed.add(old));
        self.epoch += 1;
        act(self).inspect_err(|error| {
            let Event { path, view, run, .. } = intent.clone();
            let detail = Some(error.to_string());
            // The caller gets the first error, which matters more than the loss of this record.
            let _ = self.journal.append(&Event {
                op: Op::Failed,
                path,
                view,
                run,
                detail,
                ..Event::default()
            });
        })
    }
}
