//! The queue, and what a person decides on it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::Core;
use crate::error::{Doing, Error, Result};
use crate::holding::landing::{self, Plan};
use crate::holding::{self, Change, Edit, Pending, Queue};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

impl Core {
    fn pending(&mut self) -> Result<Vec<Pending>> {
        // The queue must open on a full disk too: rejecting is one way to free it.
        let settled = self.settle().inspect(|()| self.sync_git());
        if let Err(error) = settled.and_then(|()| self.tidy().doing("tidy the queue")) {
            log::warn!("{error}");
        }
        let mut riders = self.riders().doing("read a git directory")?;
        let alone = self.holding.pending(&self.tree, &self.ids).doing("read the holding area")?;
        if !alone.is_empty() {
            self.follow_names();
        }
        let (ties, newly) = self.newly_named(&alone);
        riders.extend(ties);
        let mut all = holding::attach(alone, riders, &self.ids);
        self.show_named(&mut all, &newly);
        Ok(holding::rank(all))
    }

    pub fn queue(&mut self) -> Result<Queue> {
        let pending = self.pending()?;
        self.ids.note_shown(&pending);
        let held = pending.into_iter().map(|it| it.change).collect();
        let mut private = self.holding.private(&self.tree);
        private.extend(self.private_repositories());
        Ok(Queue { held, private, notes: self.git_notes() })
    }

    /// The held changes, for a reader who is not shown their ids.
    pub fn held(&mut self) -> Result<Vec<Change>> {
        Ok(self.pending()?.into_iter().map(|it| it.change).collect())
    }

    /// The changes that ids or their prefixes name, each once. One bad id refuses them all.
    pub(super) fn select(&mut self, ids: &[String]) -> Result<Vec<Pending>> {
        let pending = self.pending()?;
        let found: Result<Vec<_>> =
            ids.iter().map(|id| self.ids.find(&pending, id).cloned()).collect();
        self.ids.note_shown(&pending);
        let mut seen = BTreeSet::new();
        Ok(found?.into_iter().filter(|it| seen.insert(it.change.id.clone())).collect())
    }

    pub fn changes(&mut self, ids: &[String]) -> Result<Vec<Change>> {
        Ok(self.select(ids)?.into_iter().map(|it| it.change).collect())
    }

    pub fn approve(&mut self, ids: &[String], by: &Arc<Process>) -> Result<Vec<Result<Change>>> {
        self.settle()?;
        let selected = self.select(ids)?;
        let results =
            selected.into_iter().map(|it| self.land(&it, by).map(|()| it.change)).collect();
        self.tidy().doing("tidy the queue")?;
        self.sync_git();
        Ok(results)
    }

    fn land(&mut self, pending: &Pending, by: &Arc<Process>) -> Result<()> {
        let Change { id, edits, .. } = &pending.change;
        if let Some(edit) = edits.iter().find(|edit| edit.conflict) {
            return Err(landing::conflict(&edit.path, id));
        }
        self.check_git_formats(pending)?;
        self.check_no_stand_in(pending)?;
        let plan = self
            .holding
            .plan(&self.tree, id, pending.side, &pending.parts)
            .doing(format_args!("save what {id} replaces"))?;
        self.record_decision(Op::Approve, pending, by).doing("write the journal")?;
        self.run_plan(&plan)?;
        self.drop_parts(pending.side, &pending.dropped, &[]).doing("update the holding area")?;
        self.git_approved(pending).doing("note the approval for git")
    }

    /// The journal has its approval or its proof.
    pub(super) fn run_plan(&mut self, plan: &Plan) -> Result<()> {
        let begun = self.holding.begin(plan).doing(format_args!("prepare to land {}", plan.change));
        if let Err(error) = begun {
            let _ = self.holding.end();
            return Err(self.record_failure(plan, error));
        }
        self.finish(plan)
    }

    fn finish(&mut self, plan: &Plan) -> Result<()> {
        self.epoch += 1;
        let landed = self.holding.execute(&self.tree, plan);
        let landed = landed.map_err(|error| self.record_failure(plan, error));
        plan.paths.iter().for_each(|path| self.names_may_differ(path, true));
        // If the entries outlive this, they match the real tree, and the next look drops them.
        self.holding.end().doing("finish landing")?;
        landed?;
        // A removed directory that still has the host's private files stays hidden in the view.
        // So does a repository that the view has made in the place of a removed one.
        let stays = |path: &RelPath| {
            let entry = self.holding.layer(plan.side).get(path.as_bytes());
            entry.is_some_and(
                |it| if it.is_gone() { self.tree.is_dir(path) } else { it.terms.private },
            )
        };
        let settled = plan.paths.iter().filter(|path| !stays(path));
        self.let_go(plan.side, &settled.cloned().collect::<Vec<_>>())
            .doing("update the holding area")
    }

    /// Completes, or rolls back, the landing that a crash interrupted.
    pub(super) fn recover(&mut self) -> Result<()> {
        if let Some(Err(error)) = self.holding.unfinished()?.map(|plan| self.finish(&plan)) {
            log::warn!("an interrupted approval was rolled back: {error}");
        }
        Ok(())
    }

    fn record_decision(&mut self, op: Op, pending: &Pending, by: &Arc<Process>) -> io::Result<()> {
        let Change { id, edits, commits, .. } = &pending.change;
        let versions = pending.parts.iter().chain(edits.iter().filter(|it| it.commit.is_some()));
        let mut named: BTreeSet<_> = pending.parts.iter().map(|it| it.path.clone()).collect();
        let versions = versions.map(|it| {
            let lands = op == Op::Approve && it.commit.is_none();
            let dirs = it.path.ancestors().filter(|_| lands && it.new.is_some());
            let made = dirs.filter(|dir| named.insert(dir.clone()) && !self.tree.is_dir(dir));
            Event { old: it.old.filter(|_| lands), made: made.collect(), ..it.event() }
        });
        let refs = commits.iter().map(|it| Event {
            path: Some(it.repository.append(&it.name)),
            view: Some(pending.side),
            detail: Some(it.tip.clone()),
            ..Event::default()
        });
        for event in versions.chain(refs) {
            let (change, process) = (Some(id.clone()), Some(by.clone()));
            self.journal.append(&Event {
                op,
                verdict: Some(Verdict::Hold),
                change,
                process,
                ..event
            })?;
        }
        self.journal.seal()
    }

    fn record_failure(&mut self, plan: &Plan, error: Error) -> Error {
        let (change, detail) = (Some(plan.change.clone()), Some(error.to_string()));
        // The person gets the first error, which matters more than the loss of this record.
        let _ = self.journal.append(&Event { op: Op::Failed, change, detail, ..Event::default() });
        error
    }

    pub fn reject(&mut self, ids: &[String], by: &Arc<Process>) -> Result<Vec<Result<Change>>> {
        let selected = self.select(ids)?;
        let reject = |pending: Pending| {
            self.record_decision(Op::Reject, &pending, by).doing("write the journal")?;
            let parts = [&pending.parts[..], &pending.dropped].concat();
            self.git_rejected(&pending)
                .and_then(|()| self.drop_parts(pending.side, &parts, &pending.roots))
                .doing("update the holding area")?;
            Ok(pending.change)
        };
        Ok(selected.into_iter().map(reject).collect())
    }

    /// Drops held entries, the private files within the trees at `roots`, and the new directories
    /// that this leaves empty.
    fn drop_parts(&mut self, side: Side, parts: &[Edit], roots: &[RelPath]) -> io::Result<()> {
        for object in parts.iter().filter_map(|it| it.object) {
            self.holding.save_if_linked(object)?;
        }
        let layer = self.holding.layer(side);
        let mut paths: BTreeSet<RelPath> = parts.iter().map(|it| it.path.clone()).collect();
        let within = roots.iter().flat_map(|root| layer.beneath(root));
        paths.extend(within.filter(|(_, it)| it.terms.private).map(|(path, _)| path.clone()));
        let dirs: BTreeSet<RelPath> = paths.iter().flat_map(RelPath::ancestors).collect();
        for dir in dirs.into_iter().rev() {
            let made = layer
                .get(dir.as_bytes())
                .is_some_and(|it| it.is_live_hold() && it.terms.base.is_none());
            if made
                && !paths.contains(&dir)
                && layer.beneath(&dir).all(|(path, _)| paths.contains(path))
            {
                paths.insert(dir);
            }
        }
        self.drop_entries(side, paths)
    }

    fn drop_entries(&mut self, side: Side, paths: BTreeSet<RelPath>) -> io::Result<()> {
        self.holding.unset(paths.iter().map(|path| (side, path.clone())))?;
        self.epoch += 1;
        paths.iter().for_each(|path| self.changed(None, path));
        Ok(())
    }

    /// Drops everything private at or beneath `top`. Returns how many paths that was.
    pub fn discard(&mut self, top: &RelPath, by: &Arc<Process>) -> Result<usize> {
        self.settle()?;
        let mut count = 0;
        for side in [Side::Agent, Side::Ide] {
            let within = self.holding.layer(side).within(top);
            let paths: BTreeSet<_> =
                within.filter(|(_, it)| it.terms.private).map(|(path, _)| path.clone()).collect();
            if paths.is_empty() {
                continue;
            }
            count += paths.len();
            let (path, process) = (Some(top.clone()), Some(by.clone()));
            let event = Event {
                op: Op::Reject,
                path,
                verdict: Some(Verdict::Private),
                view: Some(side),
                process,
                ..Event::default()
            };
            self.recorded(&event, |core| core.drop_entries(side, paths))
                .doing(format_args!("discard {top}"))?;
        }
        self.sync_git();
        Ok(count)
    }
}
