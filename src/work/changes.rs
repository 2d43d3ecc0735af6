//! What a run wrote that was held, and what became of it.
//!
//! A decision's records name no run. It belongs to the run that last wrote one of its paths.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use super::earlier::Earlier;
use super::edit::{FileEdit, State};
use super::files::{Standing, Step};
use super::undos::back_to;
use crate::holding;
use crate::journal::{Event, Op, Process, Record};
use crate::path::RelPath;
use crate::policy::{RuleInfo, Verdict};
use crate::tree::Tree;
use crate::version::{Hash, Side};

#[derive(Clone)]
pub enum Fate {
    Held {
        rule: Arc<RuleInfo>,
        conflict: bool,
    },
    /// By its first record. `failure` is why an approved change did not land.
    Decided {
        record: Box<Record>,
        failure: Option<String>,
    },
}

#[derive(Clone)]
pub struct Change {
    pub id: String,
    pub fate: Fate,
    pub edits: Vec<FileEdit>,
    /// The refs that were decided with it, and their commits.
    pub refs: Vec<(RelPath, String)>,
}

impl Change {
    pub fn decision(&self) -> Option<&Record> {
        if let Fate::Decided { record, .. } = &self.fate { Some(record) } else { None }
    }

    pub fn was(&self, op: Op) -> bool {
        self.decision().is_some_and(|record| record.event.op == op)
    }
}

/// The run's writes to a path that may be held.
#[derive(Clone)]
struct Write {
    first: u64,
    seq: u64,
    process: Option<Arc<Process>>,
    /// One of them was a held move, which stands for all that is beneath the path.
    is_move: bool,
    /// The run made the path, where there was nothing.
    is_new: bool,
    /// The file was private then, because git ignored it.
    is_ignored: bool,
    /// What the last one left there.
    content: State,
    rule: Option<String>,
    /// What an earlier run had left held there.
    earlier: Option<Box<FileEdit>>,
}

#[derive(Clone)]
pub struct Changes {
    side: Side,
    writes: HashMap<RelPath, Write>,
    /// The writes that another run or an undo has replaced, each with the record that did so.
    replaced: HashMap<RelPath, (Write, u64)>,
    /// The refs that the run was the last to move in the views.
    refs: HashSet<RelPath>,
    pub list: Vec<Change>,
    /// Every held version that the run wrote.
    versions: Vec<FileEdit>,
    /// Its undecided edits as it left them, whatever the queue has there by now.
    left: BTreeMap<RelPath, FileEdit>,
    /// Its edits that were decided on.
    steps: Vec<Step>,
    has_ended: bool,
}

pub fn is_write(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Rename | Exchange | Create | Open | Write | Symlink | Link | Unlink | Rmdir | Chmod
    )
}

impl Changes {
    pub(super) fn new(side: Side) -> Self {
        let (writes, replaced, refs, list, versions, left, steps) = Default::default();
        Self { side, writes, replaced, refs, list, versions, left, steps, has_ended: false }
    }

    /// The paths at which the record may change what is held.
    fn written<'a>(&self, event: &'a Event) -> impl Iterator<Item = &'a RelPath> + use<'a> {
        let counts = is_write(event.op) && event.view == Some(self.side);
        let is_move = matches!(event.op, Op::Rename | Op::Exchange);
        let source = if is_move { event.from.as_ref() } else { None };
        let paths = match event.verdict {
            Some(Verdict::Hold) if counts => [event.path.as_ref(), source],
            _ if counts && event.is_of_ignored_file() => [event.path.as_ref(), source],
            // A move's verdict is its destination's. The source's removal may be held all the same.
            Some(Verdict::Pass) if counts => [None, source],
            _ => [None, None],
        };
        paths.into_iter().flatten()
    }

    /// Takes a record of the run.
    pub(super) fn add(&mut self, Record { seq, event, .. }: &Record, earlier: &Earlier) {
        let held = event.verdict == Some(Verdict::Hold);
        if let (Op::Unlink, Some(Verdict::Pass), Some(path)) =
            (event.op, event.verdict, &event.path)
        {
            // Nothing is held there now, so a later held write begins another edit.
            self.writes.remove(path);
        }
        for path in self.written(event) {
            let before = self.writes.remove(path);
            let content = match (event.op, event.content_hash()) {
                (Op::Unlink, _) => State::Absent,
                (Op::Rename, _) if event.path.as_ref() != Some(path) => State::Absent,
                (Op::Write | Op::Rename, Some(hash)) => State::File(hash),
                (Op::Symlink, Some(hash)) => State::Link(hash),
                _ => before.as_ref().map_or(State::Unknown, |before| before.content),
            };
            let was_move = before.as_ref().is_some_and(|before| before.is_move);
            let is_move = was_move || held && event.from.is_some();
            let (first, is_new, earlier) = match before {
                Some(before) => (before.first, before.is_new, before.earlier),
                None => {
                    let makes = matches!(event.op, Op::Create | Op::Symlink);
                    (*seq, makes, earlier.before(self.side, path, *seq).cloned().map(Box::new))
                }
            };
            let (process, rule) = (event.process.clone(), event.rule.clone());
            let (seq, is_ignored) = (*seq, event.is_of_ignored_file());
            let write =
                Write { first, seq, process, is_move, is_new, is_ignored, content, rule, earlier };
            self.writes.insert(path.clone(), write);
            self.replaced.remove(path);
            self.left.remove(path);
        }
        let new = match (event.op, event.content_hash()) {
            (Op::Write, Some(hash)) if event.size != Some(0) => State::File(hash),
            (Op::Symlink, Some(hash)) => State::Link(hash),
            _ => return,
        };
        if let Some(path) = event.path.as_ref().filter(|_| held) {
            let edit = FileEdit::new(path, State::Unknown, new);
            self.versions.push(self.attribute(FileEdit { rule: event.rule.clone(), ..edit }));
        }
    }

    /// Takes the path of a private write of the run.
    pub(super) fn add_private(&mut self, path: &RelPath) {
        if path.is_in_git() && path.names().any(|name| name == b"refs") {
            self.refs.insert(path.clone());
        }
    }

    /// Takes a `kept` record of a path that is held, or was.
    pub(super) fn add_kept(&mut self, event: &Event) {
        let Some(path) = &event.path else { return };
        let edit = FileEdit::recorded(path, event);
        if event.change.is_none() {
            let steps =
                self.steps.iter_mut().map(|step| &mut step.edit).filter(|own| own.path == *path);
            for own in steps.chain(self.left.get_mut(path)).filter(|own| own.old == State::Unknown)
            {
                (own.old, own.old_mode) = (edit.old, edit.old_mode);
            }
        } else if let Some((_, write)) = self.write_of(path) {
            // The paths beneath a moved directory may be decided on one by one.
            let write = write.clone();
            self.writes.entry(path.clone()).or_insert(Write { earlier: None, ..write });
            self.left.insert(path.clone(), self.own_part(self.attribute(edit)));
        }
    }

    /// Takes a record that is not the run's. A held path belongs to the run that wrote it last.
    pub(super) fn add_foreign(&mut self, Record { seq, event, .. }: &Record) {
        if let (Op::Rename, Some(Verdict::Private), Some(path)) =
            (event.op, event.verdict, &event.path)
        {
            self.refs.remove(path);
        }
        let may_be_held = event.verdict == Some(Verdict::Hold) || event.is_of_ignored_file();
        if !may_be_held || self.writes.is_empty() {
            return;
        }
        for path in self.written(event) {
            if !event.is_host_merge() {
                self.give_up(path, *seq);
            } else if let Some(write) = self.writes.get_mut(path) {
                // The edit stays the run's, but what it began from lacks the host's new lines.
                write.earlier = None;
            }
        }
    }

    /// Takes a record of an undo. A held path is the run's if it was at the time that this goes back to.
    pub(super) fn add_undo(&mut self, Record { seq, event, .. }: &Record) {
        let (Some(path), Some(time)) = (&event.path, back_to(event)) else { return };
        if (event.verdict, event.view) != (Some(Verdict::Hold), Some(self.side)) {
            return;
        }
        match (self.replaced.get(path), self.writes.get(path)) {
            (Some((write, until)), _) if (write.first..*until).contains(&time) => {
                self.writes.insert(path.clone(), write.clone());
            }
            (None, Some(write)) if write.first < time => {}
            _ => self.give_up(path, *seq),
        }
    }

    /// The record `seq` has replaced what the run had written at `path`.
    fn give_up(&mut self, path: &RelPath, seq: u64) {
        if let Some(write) = self.writes.get(path).cloned() {
            if !self.has_ended && !write.is_ignored && write.content.hash().is_some() {
                self.leave_as_written(path);
            }
            self.replaced.entry(path.clone()).or_insert((write, seq));
        }
        self.forget(path);
    }

    /// The run has ended, so its `kept` records have come.
    pub(super) fn end(&mut self) {
        // The ignored files that have come into the queue have `kept` records.
        self.writes.retain(|path, write| !write.is_ignored || self.left.contains_key(path));
        // It may have taken an earlier run's edit out of the queue, which leaves nothing to keep.
        let built_on = self
            .writes
            .iter()
            .filter(|(_, write)| write.earlier.is_some() && write.content != State::Unknown);
        for path in Vec::from_iter(built_on.map(|(path, _)| path.clone())) {
            self.leave_as_written(&path);
        }
        self.has_ended = true;
    }

    /// Takes the run's last write to `path` for what it left there, if nothing better is known.
    fn leave_as_written(&mut self, path: &RelPath) {
        let Some(write) = self.writes.get(path) else { return };
        let edit = FileEdit::new(path, State::Unknown, write.content);
        let edit = self.own_part(self.attribute(FileEdit { rule: write.rule.clone(), ..edit }));
        self.left.entry(path.clone()).or_insert(edit);
    }

    /// The run's latest write to the path, or its latest move of a directory above it.
    fn write_of(&self, path: &RelPath) -> Option<(&RelPath, &Write)> {
        let moved = |dir: &[u8]| self.writes.get_key_value(dir).filter(|(_, write)| write.is_move);
        let moves = path.ancestor_bytes().filter_map(moved);
        moves.chain(self.writes.get_key_value(path)).max_by_key(|(_, write)| write.seq)
    }

    fn forget(&mut self, path: &RelPath) {
        while let Some(path) = self.write_of(path).map(|(path, _)| path.clone()) {
            self.writes.remove(&path);
        }
    }

    /// The held edit of `path` has landed with no approval.
    pub(super) fn has_landed(&mut self, path: &RelPath) {
        self.left.remove(path);
        self.forget(path);
    }

    pub(super) fn owns(&self, event: &Event) -> bool {
        let is_written = |path: &RelPath| self.write_of(path).is_some() || self.refs.contains(path);
        event.view == Some(self.side) && event.path.iter().any(is_written)
    }

    fn attribute(&self, edit: FileEdit) -> FileEdit {
        let Some((_, write)) = self.write_of(&edit.path) else { return edit };
        let is_new = write.is_new && edit.old == State::Unknown && edit.note.is_none();
        let old = if is_new { State::Absent } else { edit.old };
        let (first, seq, process) = (Some(write.first), Some(write.seq), write.process.clone());
        FileEdit { old, first, seq, process, ..edit }
    }

    /// Leaves out of an edit what an earlier run had done to the same real version.
    fn own_part(&self, edit: FileEdit) -> FileEdit {
        let may_be_same = |old| old == edit.old || [old, edit.old].contains(&State::Unknown);
        match self.writes.get(&edit.path).and_then(|write| write.earlier.as_ref()) {
            Some(earlier) if may_be_same(earlier.old) => {
                FileEdit { old: earlier.new, old_mode: earlier.mode, builds_on_held: true, ..edit }
            }
            _ => edit,
        }
    }

    /// Adds a step for each file of a change that the run wrote. Others' files may be in it too.
    fn add_steps(&mut self, id: &str, edits: &[FileEdit], standing: Standing) {
        for edit in edits.iter().filter(|edit| edit.seq.is_some() && edit.note.is_none()) {
            let edit = self.left.remove(&edit.path).unwrap_or_else(|| self.own_part(edit.clone()));
            self.steps.push(Step { change: Some(id.into()), ..Step::new(edit, standing) });
        }
    }

    /// Takes the records of one decision, and says whether it was on a change of the run.
    pub(super) fn decided(&mut self, records: &[Record], failure: Option<&str>) -> bool {
        if self.has_nothing_open() || !records.iter().any(|record| self.owns(&record.event)) {
            return false;
        }
        let (mut edits, mut refs) = (Vec::new(), Vec::new());
        for event in records.iter().map(|record| &record.event) {
            let Some(path) = &event.path else { continue };
            if let (None, Some(tip)) = (&event.rule, &event.detail) {
                refs.push((path.clone(), tip.clone()));
                continue;
            }
            // Only an approval of a file says what that replaces.
            let is_known = event.op == Op::Approve && event.detail.is_none();
            let edit = FileEdit::recorded(path, event);
            edits.push(self.attribute(FileEdit {
                old: if is_known { edit.old } else { State::Unknown },
                ..edit
            }));
        }
        let record = Box::new(records[0].clone());
        let id = record.event.change.clone().unwrap_or_default();
        if failure.is_none() {
            let is_approval = record.event.op == Op::Approve;
            self.add_steps(
                &id,
                &edits,
                if is_approval { Standing::Approved } else { Standing::Rejected },
            );
            edits.iter().for_each(|edit| self.forget(&edit.path));
            refs.iter().for_each(|(name, _)| _ = self.refs.remove(name));
        }
        let failure = failure.map(String::from);
        self.list.push(Change { id, fate: Fate::Decided { record, failure }, edits, refs });
        true
    }

    fn has_nothing_open(&self) -> bool {
        self.writes.is_empty() && self.refs.is_empty()
    }

    fn has_written(&self, edit: &holding::Edit) -> bool {
        edit.view == self.side && self.write_of(&edit.path).is_some()
    }

    /// The `kept` records of its edits in the queue, and of what its other held edits would have
    /// replaced, where the real file has not changed since the run `began`.
    pub(super) fn observe(
        &self,
        tree: &Tree,
        queue: &[holding::Change],
        began: SystemTime,
    ) -> Vec<Event> {
        let mut kept = Vec::new();
        for holding::Change { id, edits, .. } in queue {
            for edit in edits.iter().filter(|edit| edit.commit.is_none() && self.has_written(edit))
            {
                kept.push(Event {
                    op: Op::Kept,
                    old: edit.old,
                    change: Some(id.clone()),
                    ..edit.event()
                });
            }
        }
        let others = self.steps.iter().map(|step| &step.edit).chain(self.left.values());
        for FileEdit { path, rule, .. } in others.filter(|edit| edit.old == State::Unknown) {
            let is_untouched =
                tree.stat(path).is_ok_and(|now| now.is_none_or(|now| now.ctime < began));
            if is_untouched && let Ok(old) = tree.version(path) {
                let (path, rule) = (Some(path.clone()), rule.clone());
                kept.push(Event { op: Op::Kept, path, rule, old, ..Event::default() });
            }
        }
        kept
    }

    /// Adds its changes in the queue to the list, and returns all its edits that were ever held.
    pub(super) fn finish(&mut self, queue: &[holding::Change]) -> Vec<Step> {
        if !self.has_nothing_open() {
            queue.iter().for_each(|change| self.add_if_own(change));
        }
        if self.left.is_empty() {
            return std::mem::take(&mut self.steps);
        }
        let queued: HashSet<_> = queue.iter().flat_map(holding::Change::paths).collect();
        let step = |edit: FileEdit| {
            let standing =
                if queued.contains(&edit.path) { Standing::Rewritten } else { Standing::Gone };
            Step::new(edit, standing)
        };
        let undecided = std::mem::take(&mut self.left).into_values().map(step);
        std::mem::take(&mut self.steps).into_iter().chain(undecided).collect()
    }

    fn add_if_own(&mut self, change: &holding::Change) {
        let refs = change
            .commits
            .iter()
            .map(|waiting| (waiting.repository.append(&waiting.name), waiting.tip.clone()));
        let refs = Vec::from_iter(refs);
        if !change.edits.iter().any(|edit| self.has_written(edit))
            && !refs.iter().any(|(name, _)| self.refs.contains(name))
        {
            return;
        }
        let edits =
            Vec::from_iter(change.edits.iter().map(|edit| self.attribute(FileEdit::queued(edit))));
        self.add_steps(&change.id, &edits, Standing::Held);
        let fate = Fate::Held { rule: change.rule.clone(), conflict: change.conflict() };
        self.list.push(Change { id: change.id.clone(), fate, edits, refs });
    }

    /// The held versions that were neither decided on nor landed, and are not in the queue.
    pub fn withdrawn(&mut self, landed: &HashSet<Hash>) -> Vec<FileEdit> {
        let edits = self.list.iter().flat_map(|change| &change.edits);
        let mut known: HashSet<_> = edits.filter_map(|edit| edit.new.hash()).collect();
        let mut versions = std::mem::take(&mut self.versions);
        let mut is_withdrawn = |hash| !landed.contains(&hash) && known.insert(hash);
        versions.retain(|edit| edit.new.hash().is_some_and(&mut is_withdrawn));
        versions
    }
}
