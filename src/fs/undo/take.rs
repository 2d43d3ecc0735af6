//! Takes an undo's steps: on the record first, then in the real tree, the queue and the refs.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::{Core, Fate, Subject, Undo, has_content};
use crate::error::{Doing, Error, Result};
use crate::fs::git::checked;
use crate::git;
use crate::holding::{Edit, Entry, Terms, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::{Builtin, Decision, Policy, RuleInfo, Verdict};
use crate::tree::{Blueprint, Owner};
use crate::version::{Side, Version};

impl Core {
    pub(super) fn take_steps(
        &mut self,
        undo: &mut Undo,
        policy: &Policy,
        by: &Arc<Process>,
    ) -> Result<()> {
        let (side, mut landing, mut held) = (undo.subject.side(), Vec::new(), Vec::new());
        for step in undo.steps.iter().filter(|it| !it.is_skipped()) {
            if let Some(then) = step.then.filter(|it| !self.store.has(&it.blake3, it.size)) {
                let source = step.from.as_ref().unwrap_or(&step.path);
                let saved = self.holding.save_real(&self.tree, source, then.kind);
                saved.doing(format_args!("save {source}"))?;
            }
            let Decision { verdict, rule, tree } = self.judge_step(policy, step);
            let edit = |rule| Edit::new(side, &step.path, step.now, step.then, rule);
            match (step.fate, verdict) {
                (Fate::Lands, _) => landing.push(edit(rule)),
                (_, Verdict::Pass) => held.push((edit(RuleInfo::builtin(Builtin::Restored)), tree)),
                _ => held.push((edit(rule), tree)),
            }
        }
        let refs: Vec<_> = undo.refs_to_restore().cloned().collect();
        if landing.is_empty() && held.is_empty() && refs.is_empty() {
            return Ok(());
        }
        let number = self.journal.next_seq();
        let plan = self.holding.plan_from_store(&self.tree, &format!("undo {number}"), &landing);
        let plan = plan.doing("save what the undo replaces")?;
        let (undoes, change) = match &undo.subject {
            Subject::Run { number, .. } => (Some(*number), None),
            Subject::Rejected { id, .. } => (None, Some(id.clone())),
        };
        let own = |event| Event {
            op: Op::Undo,
            run: Some(number),
            undoes,
            change: change.clone(),
            process: Some(by.clone()),
            ..event
        };
        let passing = landing.iter().map(|it| Event {
            verdict: Some(Verdict::Pass),
            old: it.old,
            view: None,
            ..it.event()
        });
        let waiting = held.iter().map(|it| Event { verdict: Some(Verdict::Hold), ..it.0.event() });
        for event in passing.chain(waiting) {
            self.journal.append(&own(event)).doing("write the journal")?;
        }
        self.journal.seal().doing("write the journal")?;

        let landed = self.run_plan(&plan);
        // The new files may have the inode numbers of those that the views wrote.
        self.views.iter_mut().for_each(|view| view.written.clear());
        landing.iter().for_each(|edit| self.host_changed(&edit.path, true));
        landed.map_err(|error| {
            Error::new(format_args!("nothing was undone: {error}"))
                .hint("mend that, and run the command again")
        })?;
        self.hold_restored(&held, by).doing("update the holding area")?;

        let record = &mut |path: &RelPath, detail| {
            self.journal.append(&own(checked(path, detail))).map(drop)
        };
        let restored = git::restore(&self.tree, &refs, record);
        refs.iter().for_each(|it| self.host_changed(&it.dir.append(&it.name), true));
        self.sync_git();
        restored.map_err(|fault| {
            Error::new(format_args!("the files are restored, but not every ref: {fault}"))
                .hint("mend that, and run the command again")
        })?;
        if !refs.is_empty() {
            self.journal.seal().doing("write the journal")?;
        }

        undo.number = Some(number);
        if !held.is_empty() {
            let is_ours = |path| held.binary_search_by(|it| it.0.path.cmp(path)).is_ok();
            let queue = self.queue()?.held;
            undo.queued = queue.iter().find(|it| it.paths().any(is_ours)).map(|it| it.id.clone());
        }
        Ok(())
    }

    /// Puts edits, each with its tree, into the queue as one change.
    fn hold_restored(
        &mut self,
        held: &[(Edit, Option<RelPath>)],
        by: &Arc<Process>,
    ) -> io::Result<()> {
        let dirs: BTreeSet<_> = held.iter().flat_map(|(edit, _)| edit.path.ancestors()).collect();
        for side in [Side::Agent, Side::Ide] {
            let removed = dirs.iter().filter(|dir| self.removes_only_directories(side, dir));
            self.let_go(side, &removed.cloned().collect::<Vec<_>>())?;
        }
        let group = (held.len() > 1).then(|| self.holding.new_group(false));
        let mut updates = Vec::new();
        for (Edit { view, path, old, new, rule, .. }, tree) in held {
            if self.holding.layer(*view).get(path.as_bytes()).is_some() {
                continue;
            }
            let content = new.filter(has_content).map(|it| self.store.get(&it.blake3));
            let content = content.transpose()?;
            let make = |new: Version| {
                let empty = Blueprint::empty(new.shape(), Owner::of_this_process());
                self.holding.create(Blueprint { content: content.as_ref(), ..empty }).map(|it| it.0)
            };
            let object = new.map(make).transpose()?;
            let terms = Terms {
                base: *old,
                tree: tree.as_ref().map(RelPath::depth),
                group,
                process: Some(by.clone()),
                since: Terms::now(),
                ..Terms::default()
            };
            let entry = Entry { object, rule: rule.clone(), terms };
            updates.push(Update::Set(*view, path.clone(), entry));
        }
        self.holding.commit(updates)?;
        self.epoch += 1;
        held.iter().for_each(|(edit, _)| self.changed(None, &edit.path));
        if held.is_empty() { Ok(()) } else { self.holding.sync() }
    }
}
