//! Branches, tags and the other shared refs.

use std::collections::BTreeSet;

use gix_hash::ObjectId;

use super::outgoing::Verdict;
use super::{Reason, Sync};
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::{Files, Locks, at};
use crate::git::history::{Reach, leads_to};
use crate::git::progress::rebases;
use crate::git::refs::{self, Area, Value, describe_ref, is_own_ref, read_head};
use crate::git::remote::default_branches::remote_of_head;
use crate::git::state::Dropped;
use crate::path::RelPath;

impl Sync<'_, '_> {
    /// The refs on which the sides differ: those to write, branches first, and those to delete.
    pub(super) fn differing(&mut self) -> (Vec<RelPath>, Vec<RelPath>) {
        let all = [&self.host.refs, &self.view.refs, &self.fork.refs];
        let names: BTreeSet<_> = all.iter().flat_map(|it| it.0.keys()).cloned().collect();
        let (mut updates, mut deletions) = (Vec::new(), Vec::new());
        for name in names.into_iter().filter(|name| !is_own_ref(name)) {
            match (self.host.refs.get(&name), self.view.refs.get(&name)) {
                (host, view) if host == view => self.fork.refs.set(&name, host),
                (Some(only), None) | (None, Some(only))
                    if self.fork.refs.get(&name) == Some(only) =>
                {
                    deletions.push(name)
                }
                _ => updates.push(name),
            }
        }
        updates.sort_by_cached_key(Area::of);
        let differs = |name: &RelPath| self.host.refs.get(name) != self.view.refs.get(name);
        self.fork.locked.retain(|name| differs(name) || name.as_bytes() == refs::STASH.as_bytes());
        (updates, deletions)
    }

    /// Returns whether the views' commits have landed under another name.
    pub(super) fn reconcile(&mut self, name: &RelPath) -> Result<bool> {
        if self.is_rebased(self.sides.view, name) && !self.is_rebased(self.sides.tree, name) {
            self.stays(Reason::Rebase, name);
            return Ok(false);
        }
        let [host, view, base] =
            [&self.host.refs, &self.view.refs, &self.fork.refs].map(|it| it.get(name).cloned());
        let Some(area) = Area::of(name).filter(|_| view != base) else {
            if host == base && view.is_some() {
                self.stays(Reason::OtherKind, name);
            }
            return if host == base { Ok(false) } else { self.take(name).map(|()| false) };
        };
        let (old, is_foreign) =
            (host.as_ref().and_then(Value::id), self.is_checked_out_elsewhere(name));
        match view {
            None if host != base || is_foreign => self.take(name)?,
            _ if self.was_removed_without_git(name) => self.stays(Reason::RemovedWithoutGit, name),
            None => self.delete(name)?,
            Some(_) if host.is_some() && remote_of_head(name).is_some() => {
                return Err(refuse("only your own git changes a remote's default branch"));
            }
            Some(Value::Symbolic(target)) => {
                let is_default = name.name() == b"HEAD" && target.parent() == name.parent();
                match is_default && self.host.refs.get(&target).is_some() {
                    true => self.give(name, Some(Value::Symbolic(target)))?,
                    false => self.report.ahead = true,
                }
            }
            Some(Value::Id(tip)) => {
                let both_moved = host != base && host.is_some();
                let leads = |from: Option<_>, to: Option<_>| {
                    area != Area::Tag
                        && from.zip(to).is_some_and(|(a, b)| leads_to(self.objects, a, b))
                };
                // What the host has taken off its branch must not come back with the views' commits.
                let has_grown = || base.is_none() || leads(old, base.as_ref().and_then(Value::id));
                let diverged = both_moved && !(leads(Some(tip), old) && has_grown());
                if diverged && (area == Area::Remote || leads(old, Some(tip))) {
                    return self.take(name).map(|()| false);
                }
                // Through a symbolic ref, the host's git would write another one.
                let apart = diverged || is_foreign || host.is_some() && old.is_none();
                if let Some(other) =
                    self.host.refs.in_the_way(name).filter(|_| area != Area::Remote)
                {
                    let other = describe_ref(&other);
                    return Err(refuse(format_args!(
                        "the host's {other} is in its way; rename one"
                    )));
                }
                return self.offer(name, area, tip, apart);
            }
        }
        Ok(false)
    }

    /// Whether the ref's file went with no lock on it, as in an `rm -rf .git`. The ref is then gone
    /// from the views, or has fallen back to an older value in `packed-refs`.
    fn was_removed_without_git(&self, name: &RelPath) -> bool {
        let is_old = |value: &Value| value.id().is_none_or(|id| self.objects.host_has(&id));
        self.fork.refs.get(name).is_some()
            && !self.fork.locked.contains(name)
            && !self.sides.view.has(&self.repository.dir.append(name))
            && self.view.refs.get(name).is_none_or(is_old)
    }

    fn delete(&mut self, name: &RelPath) -> Result<()> {
        if let Some(work_tree) = self.host.checked_out(name) {
            // After `git branch -m a a/b`, the old name has to go before the new one can come.
            let is_renamed = matches!(&self.view.heads[work_tree], Some(Value::Symbolic(new))
                if self.view.refs.in_the_way(name).as_ref() == Some(new));
            match self.host.commit(work_tree).filter(|_| is_renamed) {
                Some(commit) => self.detach(work_tree, Value::Id(commit))?,
                None => return Err(refuse("it is deleted, but the host has it checked out")),
            }
        }
        self.give(name, None)
    }

    fn is_rebased(&self, files: &dyn Files, name: &RelPath) -> bool {
        let dirs = self.repository.work_trees.iter().map(|it| &it.dir);
        dirs.chain(&self.repository.elsewhere).any(|dir| rebases(files, dir, name))
    }

    pub(super) fn is_checked_out_elsewhere(&self, name: &RelPath) -> bool {
        let (tree, head) = (self.sides.tree, Value::Symbolic(name.clone()));
        tree.foreign_heads().contains(&head.text())
            || self
                .repository
                .elsewhere
                .iter()
                .any(|dir| read_head(tree, dir).as_ref() == Some(&head))
    }

    fn offer(&mut self, name: &RelPath, area: Area, tip: ObjectId, apart: bool) -> Result<bool> {
        if area == Area::Remote && (apart || self.host.refs.in_the_way(name).is_some()) {
            self.report.ahead = true;
            return Ok(false);
        }
        if area == Area::Branch {
            self.objects.restart_count();
            self.objects.expect(&tip, gix_object::Kind::Commit)?;
        }
        let old = self.host.refs.get(name).and_then(Value::id).filter(|_| area == Area::Remote);
        let offer = self.offer_of(Vec::from_iter(old));
        // What a fetch brought is nobody's work, and waits for no decision.
        let is_fetched = area == Area::Remote || area == Area::Tag && self.is_fetched(tip);
        if is_fetched && self.examiner.carries_any(tip, &offer, self.fork)? {
            // After a clone it is the tip of a branch that waits, and lands when that does.
            let hex = tip.to_string();
            if self.report.waiting.iter().all(|waiting| waiting.tip != hex) {
                self.stays(Reason::Fetched, name);
            }
            return Ok(false);
        }
        let mut examined = self.examiner.examine(tip, offer, self.fork)?;
        // A new work tree's files land with the commit that they came from, even if git has gone
        // on from it without a pause.
        let starts_work_tree = self.view.checked_out(name).is_some_and(|it| it > 0)
            && [&self.host.refs, &self.fork.refs].iter().all(|it| it.get(name).is_none());
        let waits = area == Area::Branch && !apart && !examined.carried.is_empty();
        if let Some(base) = examined.base().filter(|_| starts_work_tree && waits) {
            self.offer(name, area, base, false)?;
        }
        let aside = apart.then(|| self.aside(name, tip));
        let work_tree = self.host.checked_out(name).filter(|_| !apart);
        if is_fetched {
            if let Verdict::Stays = self.clear(name, &mut examined, None)? {
                self.stays(Reason::Fetched, name);
                return Ok(false);
            }
        } else if let Verdict::Stays = self.decide(name, &mut examined, work_tree, aside.clone())? {
            if area == Area::Tag {
                self.examiner.note_queued(tip);
            }
            return Ok(false);
        }
        let is_race = apart && area == Area::Branch && !self.is_checked_out_elsewhere(name);
        if is_race && self.replay(name, &examined)? {
            return Ok(false);
        }
        self.give(aside.as_ref().unwrap_or(name), Some(Value::Id(tip)))?;
        if let Some(aside) = aside {
            // It is the host's own ref from now on, and comes to the views as such.
            self.fork.refs.set(&aside, None);
            self.take(&aside)?;
            // The host's `HEAD` cannot follow to a branch that another work tree has.
            if let Some(work_tree) = self.view.checked_out(name)
                && self.is_checked_out_elsewhere(name)
            {
                self.redirect(work_tree, aside)?;
            }
            self.take(name)?;
        }
        Ok(apart)
    }

    fn is_fetched(&mut self, tag: ObjectId) -> bool {
        self.objects.restart_count();
        let commit =
            || self.objects.peel(tag).and_then(|(id, _)| Ok((id, self.objects.links(&id)?)));
        let was_fetched = self.examiner.was_fetched(tag);
        was_fetched.unwrap_or_else(|| {
            commit().is_ok_and(|(id, links)| self.fetched.contains(&id, links.time))
        })
    }

    /// `refs/heads/holdfs/NAME`, or the like if that is taken.
    fn aside(&self, name: &RelPath, tip: ObjectId) -> RelPath {
        let area = name.prefix(2);
        let wanted = name.rebase(&area, &at(&area, "holdfs")).expect("it is beneath");
        let numbered = (2..100).filter_map(|n| {
            RelPath::new([wanted.as_bytes(), format!("-{n}").as_bytes()].concat()).ok()
        });
        let is_free = |it: &RelPath| {
            [&self.host.refs, &self.view.refs].iter().all(|refs| {
                refs.get(it).is_none_or(|it| *it == Value::Id(tip)) && refs.in_the_way(it).is_none()
            })
        };
        let found = [wanted.clone()].into_iter().chain(numbered).find(is_free);
        found.unwrap_or_else(|| at(&area, &format!("holdfs-{tip}")))
    }

    /// Gives the views the host's value.
    fn take(&mut self, name: &RelPath) -> Result<()> {
        let new = self.host.refs.get(name).cloned();
        self.set_view(name, new.clone())?;
        self.fork.refs.set(name, new.as_ref());
        Ok(())
    }

    pub(super) fn set_view(&mut self, name: &RelPath, new: Option<Value>) -> Result<()> {
        let old = self.view.refs.get(name).cloned();
        if let Some(other) = self.view.refs.in_the_way(name).filter(|_| new.is_some()) {
            let other = describe_ref(&other);
            return Err(refuse(format_args!("the host has it, and {other} is in its way")));
        }
        let (view, dir) = (self.sides.view, &self.repository.dir);
        let swap = || refs::swap(view, dir, name, old.as_ref(), new.as_ref());
        match self.view.checked_out(name).zip(new.as_ref().and_then(Value::id)) {
            Some((work_tree, to)) => self.move_view(work_tree, Some(to), swap),
            // The host has renamed or left it, and its `HEAD` has gone there first.
            None => swap(),
        }?;
        let log = at(dir, "logs").append(name);
        if new.is_none() && view.file(&log)?.is_some() {
            view.replace(&log, None)?;
        }
        self.view.refs.set(name, new.as_ref());
        Ok(())
    }

    pub(super) fn note_if_dropped(&mut self, name: &RelPath, from: ObjectId, to: Option<ObjectId>) {
        self.objects.restart_count();
        let time = self.objects.links(&from).map_or(0, |links| links.time);
        if !Reach::new(self.objects, to).contains(&from, time) {
            let (dir, name) = (self.repository.dir.clone(), name.clone());
            let time = jiff::Timestamp::now();
            self.report.dropped.push(Dropped { dir, name, tip: Value::Id(from), time });
        }
    }

    /// Gives the host a value that has been checked, and whose objects it has.
    pub(super) fn give(&mut self, name: &RelPath, new: Option<Value>) -> Result<()> {
        let old = self.host.refs.get(name).cloned();
        let [from, to] = [&old, &new].map(|it| it.as_ref().and_then(Value::id));
        if old == new || self.writer.is_none() {
            return Ok(());
        }
        if self.is_rebased(self.sides.tree, name) {
            return Err(Fault::Unfinished("rebase"));
        }
        // A branch's own reflog has what it loses, until the branch goes.
        if let Some(lost) = from.filter(|_| match Area::of(name) {
            Some(Area::Branch) => new.is_none(),
            area => area == Some(Area::Tag),
        }) {
            self.keep(lost, name)?;
        }
        let work_tree = self.host.checked_out(name);
        self.write_ref(name, work_tree, old.as_ref(), new.as_ref(), to)?;
        if let Some(from) = from.filter(|_| Area::of(name) == Some(Area::Branch)) {
            self.note_if_dropped(name, from, to);
        }
        self.host.refs.set(name, new.as_ref());
        self.fork.refs.set(name, new.as_ref());
        let (writer, dir) = (self.writer.as_ref().expect("checked above"), &self.repository.dir);
        let log = at(dir, "logs").append(name);
        // A remote's `HEAD` counts as the user's choice only while it has a log.
        if remote_of_head(name).is_some() {
            return Ok(writer.remove_file(&log)?);
        }
        let Some(to) = to else { return Ok(writer.remove_file(&log)?) };
        let head_log = work_tree.map(|it| at(&self.repository.work_trees[it].dir, "logs/HEAD"));
        for log in [log].into_iter().filter(|_| Area::of(name) != Some(Area::Tag)).chain(head_log) {
            writer.log(&log, &from.unwrap_or(to.kind().null()), &to, "holdfs: landed")?;
        }
        Ok(())
    }
}
