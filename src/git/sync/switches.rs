//! A switch of the views that waits with its commits. The host follows on approval, unless it has
//! switched too, or has gone on working where it is.

use super::Sync;
use crate::git::files::{Files, at};
use crate::git::refs::Value;

/// So much of a reflog's end is compared. It is less than a line, so `git gc` leaves it alone.
const LOG_END: usize = 100;

impl Sync<'_, '_> {
    /// Changes with each switch or reset of the host's, even one that stays on its commit.
    fn last_move(&self, work_tree: usize) -> Option<String> {
        let log = self.sides.tree.file(&at(&self.dir(work_tree), "logs/HEAD")).ok()??;
        let (start, mut end) =
            (log.metadata().ok()?.len().checked_sub(LOG_END as u64)?, [0; LOG_END]);
        log.read_exact_at(&mut end, start).ok()?;
        Some(blake3::hash(&end).to_hex()[..16].into())
    }

    /// Comes before anything lands, since a landing moves the host too.
    pub(super) fn find_overtaken_switches(&mut self) {
        for work_tree in 0..self.host.heads.len() {
            let dir = self.dir(work_tree);
            let Some(old) = self.fork.switches.get(&dir) else { continue };
            let last_move = self.last_move(work_tree);
            if old.commit != self.host.commit(work_tree).map(Value::Id)
                || last_move.is_some() && last_move != old.last_move
            {
                self.fork.switches.entry(dir).or_default().is_overtaken = true;
            }
        }
    }

    pub(super) fn is_overtaken(&self, work_tree: usize) -> bool {
        self.fork.switches.get(&self.dir(work_tree)).is_some_and(|switch| switch.is_overtaken)
    }

    /// Whether `head` is on a branch with commits that the host lacks.
    pub(super) fn waits_on_branch(&self, head: &Value) -> bool {
        matches!(head, Value::Symbolic(branch) if self.view.refs.get(branch) != self.host.refs.get(branch))
    }

    /// Comes last. Notes the switches that still wait, and what an approval does to each branch.
    pub(super) fn note_switches(&mut self) {
        let mut before = std::mem::take(&mut self.fork.switches);
        for work_tree in 0..self.host.heads.len() {
            let [host, view] = [&self.host, &self.view].map(|side| &side.heads[work_tree]);
            if host.is_some() && view.is_some() && host != view {
                let dir = self.dir(work_tree);
                let mut switch = before.remove(&dir).unwrap_or_default();
                switch.commit = self.host.commit(work_tree).map(Value::Id);
                switch.last_move = self.last_move(work_tree);
                self.fork.switches.insert(dir, switch);
            }
        }
        let (host, view) = (&self.host, &self.view);
        self.fork.left.retain(|name| {
            view.checked_out(name).is_none() && view.refs.get(name) != host.refs.get(name)
        });
        let mut all = std::mem::take(&mut self.report.waiting);
        for waiting in &mut all {
            let switched = view.checked_out(&waiting.name);
            let switched = switched.filter(|_| host.checked_out(&waiting.name).is_none());
            waiting.is_left = self.fork.left.contains(&waiting.name)
                || switched.is_some_and(|work_tree| self.is_overtaken(work_tree));
            waiting.switches_host =
                switched == Some(0) && !waiting.is_left && host.commit(0).is_some();
        }
        self.report.waiting = all;
    }
}
