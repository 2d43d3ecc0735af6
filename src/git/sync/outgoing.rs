//! What every ref goes through on its way to the host, and the refs that holdfs keeps there.

use gix_hash::ObjectId;
use gix_object::Kind;

use super::{Sync, Waiting};
use crate::git::check::{Examined, Known};
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::at;
use crate::git::refs::{self, Area, OWN, Value, describe_ref, is_own_ref};
use crate::git::state::Approval;
use crate::path::RelPath;

pub enum Verdict {
    /// The host has the objects now.
    Lands,
    Stays,
}

impl Sync<'_, '_> {
    pub(super) fn examine(
        &mut self,
        tip: ObjectId,
        is_stash: bool,
        also: &[ObjectId],
    ) -> Result<Examined> {
        if let Some(why) = self.memo.refused.get(&tip).filter(|_| !is_stash) {
            return Err(refuse(why));
        }
        let heads = (0..self.host.heads.len()).filter_map(|it| self.host.commit(it));
        let branches: Vec<_> = heads.chain(self.host.refs.tips(Area::Branch)).collect();
        let known = Known { branches: &branches, also, head: self.host.commit(0) };
        self.checker.examine(tip, is_stash, &known, self.fork).inspect_err(|fault| {
            if let Fault::Refused(why) = fault {
                self.memo.refused.insert(tip, why.clone());
            }
        })
    }

    /// `work_tree` is the host's one whose `HEAD` would move to `tip`.
    pub(super) fn decide(
        &mut self,
        name: &RelPath,
        tip: ObjectId,
        mut examined: Examined,
        work_tree: Option<usize>,
        aside: Option<RelPath>,
    ) -> Result<Verdict> {
        if let Some(work_tree) = work_tree.filter(|_| examined.carried.is_empty()) {
            examined.carried = self.check_out(work_tree, tip)?;
        }
        if self.writer.is_some() && examined.carried.is_empty() {
            self.import(&examined.missing, name)?;
            self.fork.written.extend(examined.paths);
            return Ok(Verdict::Lands);
        }
        self.report.ahead = true;
        let Examined { stretch, carried, .. } = examined;
        let private = stretch.commits.iter().filter(|(id, _)| !self.objects.host_has(id));
        let below = private.flat_map(|(_, commit)| &commit.parents).chain([&tip]);
        self.pins.extend(below.filter(|id| self.objects.host_has(id)));
        let key = (name.clone(), tip.to_string());
        if self.fork.rejected.contains(&key) {
            let name = describe_ref(name);
            self.report.notes.push(format!("{name} stays in the view: its commits were rejected"));
            self.report.rejected = true;
            self.rejected.insert(key);
        } else if !carried.is_empty() {
            self.objects.restart_count();
            for one in &carried {
                self.fork.gated.insert(Approval::new(&one.path, one.version));
                if let Some((item, version)) = one.item.zip(one.version)
                    && !self.sides.store.path(&version.blake3).exists()
                {
                    self.sides.store.put_bytes(&self.checker.content(item)?)?;
                }
            }
            let commits = stretch.commits.into_iter().map(|(id, it)| (id.to_string(), it.subject));
            let (name, tip, commits) = (key.0, key.1, commits.collect());
            self.report.waiting.push(Waiting { name, tip, commits, carried, aside });
        }
        Ok(Verdict::Stays)
    }

    pub(super) fn import(&mut self, ids: &[ObjectId], what: impl std::fmt::Display) -> Result<()> {
        let Some(writer) = self.writer.as_ref().filter(|_| !ids.is_empty()) else { return Ok(()) };
        let what = format!("{} objects for {what}", ids.len());
        (self.sides.record)(&at(&self.repository.dir, "objects"), what)?;
        self.memo.unflushed = true;
        self.objects.restart_count();
        for id in ids {
            let (kind, content) = match id.is_empty_tree() {
                true => (Kind::Tree, Vec::new()),
                false => self.objects.any(id)?,
            };
            writer.add_object(id, kind, &content)?;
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
        (self.sides.record)(&dir.append(name), format!("{from} -> {to}"))?;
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
