//! What every ref goes through on its way to the host, and the refs that holdfs keeps there.

use gix_hash::ObjectId;

use super::{Sync, Waiting};
use crate::git::examine::{Examined, Offer};
use crate::git::fault::{Fault, Result};
use crate::git::files::at;
use crate::git::refs::{self, Area, OWN, Value, describe_ref, is_own_ref};
use crate::git::state::PathVersion;
use crate::path::RelPath;

pub enum Verdict {
    /// The host has the objects now.
    Lands,
    Stays,
}

impl Sync<'_, '_> {
    /// `also` counts as the host's for this one ref.
    pub(super) fn offer_of(&self, also: Vec<ObjectId>) -> Offer {
        Offer { is_stash: false, also, head: self.host.commit(0) }
    }

    /// Imports the commits of the ref `name` if they carry nothing. Otherwise
    /// `examined` has what they carry. `work_tree` is the host's one whose `HEAD` would move.
    pub(super) fn clear(
        &mut self,
        name: &RelPath,
        examined: &mut Examined,
        work_tree: Option<usize>,
    ) -> Result<Verdict> {
        if let Some(work_tree) = work_tree.filter(|_| examined.carried.is_empty()) {
            examined.carried = self.check_out(work_tree, examined.tip)?;
        }
        if self.writer.is_none() || !examined.carried.is_empty() {
            return Ok(Verdict::Stays);
        }
        // A branch that is not checked out is one `git switch` away from that, in any work tree.
        if work_tree.is_none() && Area::of(name) == Some(Area::Branch) {
            for work_tree in 0..self.repository.work_trees.len() {
                examined.carried.extend(self.exposed(work_tree, examined.tip)?);
            }
            if !examined.carried.is_empty() {
                return Ok(Verdict::Stays);
            }
        }
        let Some(cargo) = self.examiner.confirm(examined, self.fork)? else {
            return Ok(Verdict::Stays);
        };
        let start = std::time::Instant::now();
        self.import(&cargo.missing, name).inspect_err(|fault| {
            if let Fault::Refused(why) = fault {
                self.examiner.refuse(examined.tip, why, start);
            }
        })?;
        // Commits that the host had whole, as under an old tag, are not a view's new work.
        if !cargo.missing.is_empty() {
            self.fork.written.extend(cargo.paths);
        }
        self.examiner.landed(examined);
        Ok(Verdict::Lands)
    }

    /// As [`Self::clear`], and a ref that carries something goes into the queue.
    pub(super) fn decide(
        &mut self,
        name: &RelPath,
        examined: &mut Examined,
        work_tree: Option<usize>,
        aside: Option<RelPath>,
    ) -> Result<Verdict> {
        if let Verdict::Lands = self.clear(name, examined, work_tree)? {
            return Ok(Verdict::Lands);
        }
        self.report.ahead = true;
        if self.writer.is_some() {
            self.pins.extend(self.examiner.foundations(examined));
        }
        let key = (name.clone(), examined.tip.to_string());
        if self.fork.rejected.contains(&key) {
            let name = describe_ref(name);
            self.report.notes.push(format!("{name} stays in the view: its commits were rejected"));
            self.report.rejected = true;
            self.rejected.insert(key);
        } else if !examined.carried.is_empty() {
            self.store_carried(examined)?;
            let ((name, tip), newest) = (key, examined.newest(self.objects)?);
            let (count, carried) = (examined.commits.len(), examined.carried.clone());
            let (is_left, switches_host) = (false, false);
            let waiting =
                Waiting { name, tip, count, newest, carried, aside, is_left, switches_host };
            self.report.waiting.push(waiting);
        }
        Ok(Verdict::Stays)
    }

    /// Notes the versions that wait, and puts their content where `diff` finds it.
    fn store_carried(&mut self, examined: &Examined) -> Result<()> {
        self.objects.restart_count();
        for one in &examined.carried {
            let approval = PathVersion::new(&one.path, one.version);
            if self.stored.contains(&approval) {
                continue;
            }
            self.checker.save(one, self.sides.store)?;
            self.fork.gated.extend([approval.clone(), PathVersion::new(&one.path, one.committed)]);
            self.stored.insert(approval);
        }
        Ok(())
    }

    /// Records and swaps a ref of the host. `work_tree` is one whose `HEAD` thereby moves to `to`.
    pub(super) fn write_ref(
        &mut self,
        name: &RelPath,
        work_tree: Option<usize>,
        old: Option<&Value>,
        new: Option<&Value>,
        to: Option<ObjectId>,
    ) -> Result<()> {
        match work_tree {
            Some(work_tree) => self.move_host(work_tree, to, name, [old, new]),
            None => self.swap_ref(name, old, new),
        }
    }

    pub(super) fn swap_ref(
        &mut self,
        name: &RelPath,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Result<()> {
        self.swap_ref_after(name, [old, new], || Ok(()))
    }

    pub(super) fn swap_ref_after(
        &mut self,
        name: &RelPath,
        [old, new]: [Option<&Value>; 2],
        first: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        let dir = &self.repository.dir;
        let [from, to] = [old, new].map(|it| it.map_or("nothing".into(), Value::to_string));
        self.sides.real.record(&dir.append(name), format!("{from} -> {to}"))?;
        self.report.moved = true;
        refs::swap_after(writer, dir, name, [old, new], first)
    }

    fn set_own(&mut self, name: &RelPath, new: Option<ObjectId>) -> Result<()> {
        let (old, new) = (self.host.refs.get(name).cloned(), new.map(Value::Id));
        if old != new {
            self.swap_ref(name, old.as_ref(), new.as_ref())?;
            self.host.refs.set(name, new.as_ref());
        }
        Ok(())
    }

    /// Notes in a reflog what `name` is about to lose, which also keeps it from the host's `gc`.
    pub(super) fn keep(&mut self, lost: ObjectId, name: &RelPath) -> Result<()> {
        self.objects.restart_count();
        // A tag of something else is not put in a reflog, which is for commits.
        let Ok((commit, _)) = self.objects.peel(lost) else { return Ok(()) };
        let own = at(&RelPath::root(), &format!("{OWN}/lost"));
        let before = self.host.refs.get(&own).and_then(Value::id).unwrap_or(lost.kind().null());
        self.set_own(&own, Some(commit))?;
        let log = at(&self.repository.dir, "logs").append(&own);
        let message = format!("{name} had {lost}");
        Ok(self.writer.iter().try_for_each(|it| it.log(&log, &before, &commit, &message))?)
    }

    /// They come along in `packed-refs`, and would dangle there after the host's next `gc`.
    pub(super) fn hide_own_refs(&self) -> Result<()> {
        let (view, dir) = (self.sides.view, &self.repository.dir);
        let mut own = self.view.refs.0.iter().filter(|(name, _)| is_own_ref(name));
        own.try_for_each(|(name, value)| refs::swap(view, dir, name, Some(value), None))
    }

    /// Keeps the host's `gc` from what unlanded commits build on.
    pub(super) fn pin(&mut self) -> Result<()> {
        let area = at(&RelPath::root(), &format!("{OWN}/pin/{}", self.sides.key));
        for id in self.pins.clone() {
            self.set_own(&at(&area, &id.to_string()), Some(id))?;
        }
        let pinned = self.host.refs.0.range::<[u8], _>(area.beneath().bounds());
        let spare = pinned.filter(|(_, it)| it.id().is_none_or(|id| !self.pins.contains(&id)));
        let spare: Vec<_> = spare.map(|it| it.0.clone()).filter(|_| !self.report.retry).collect();
        spare.iter().try_for_each(|name| self.set_own(name, None))
    }
}
