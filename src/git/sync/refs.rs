//! Branches, tags and the other shared refs.

use std::collections::BTreeSet;

use gix_hash::ObjectId;

use super::Sync;
use super::outgoing::Verdict;
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::{Files, Locks, at};
use crate::git::history::{Reach, leads_to};
use crate::git::progress::rebases;
use crate::git::refs::{self, Area, Value, describe_ref, is_own_ref, read_head};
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
        updates.sort_by_key(Area::of);
        (updates, deletions)
    }

    /// Returns whether the views' commits have landed under another name.
    pub(super) fn reconcile(&mut self, name: &RelPath) -> Result<bool> {
        if self.is_rebased(self.sides.view, name) && !self.is_rebased(self.sides.tree, name) {
            self.report.ahead = true;
            return Ok(false);
        }
        let [host, view, base] =
            [&self.host.refs, &self.view.refs, &self.fork.refs].map(|it| it.get(name).cloned());
        let Some(area) = Area::of(name).filter(|_| view != base) else {
            self.report.ahead |= host == base && view.is_some();
            return if host == base { Ok(false) } else { self.take(name).map(|()| false) };
        };
        let (old, is_foreign) =
            (host.as_ref().and_then(Value::id), self.is_checked_out_elsewhere(name));
        match view {
            None if host != base || is_foreign => self.take(name)?,
            None => self.delete(name)?,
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
        let has_tip = self.objects.host_has(&tip);
        let is_known = area != Area::Branch && self.memo.fetched.get(&tip) == Some(&has_tip);
        if is_known || area == Area::Remote && (apart || self.host.refs.in_the_way(name).is_some())
        {
            self.report.ahead = true;
            return Ok(false);
        }
        if area == Area::Branch {
            self.objects.restart_count();
            self.objects.expect(&tip, gix_object::Kind::Commit)?;
        }
        let old = self.host.refs.get(name).and_then(Value::id).filter(|_| area == Area::Remote);
        let examined = self.examine(tip, false, old.as_slice())?;
        // What a fetch brought is nobody's work, and waits for no decision.
        if !examined.carried.is_empty()
            && (area == Area::Remote || area == Area::Tag && self.is_fetched(tip))
        {
            self.memo.fetched.insert(tip, has_tip);
            self.report.ahead = true;
            return Ok(false);
        }
        // A new work tree's files land with the commit that they came from, even if git has gone
        // on from it without a pause.
        let starts_work_tree = self.view.checked_out(name).is_some_and(|it| it > 0)
            && [&self.host.refs, &self.fork.refs].iter().all(|it| it.get(name).is_none());
        let waits = area == Area::Branch && !apart && !examined.carried.is_empty();
        if let Some(base) = examined.stretch.base().filter(|_| starts_work_tree && waits) {
            self.offer(name, area, base, false)?;
        }
        let aside = apart.then(|| self.aside(name, tip));
        let work_tree = self.host.checked_out(name).filter(|_| !apart);
        let Verdict::Lands = self.decide(name, tip, examined, work_tree, aside.clone())? else {
            return Ok(false);
        };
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

    fn is_fetched(&self, tag: ObjectId) -> bool {
        let commit = self.objects.peel(tag).and_then(|(id, _)| Ok((id, self.objects.commit(&id)?)));
        let mut fetched = Reach::new(self.objects, self.view.refs.tips(Area::Remote));
        commit.is_ok_and(|(id, commit)| fetched.contains(&id, commit.time))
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
        let (old, new) = (self.view.refs.get(name).cloned(), self.host.refs.get(name).cloned());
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
        self.fork.refs.set(name, new.as_ref());
        Ok(())
    }

    /// Gives the host a value that has been checked, and whose objects it has.
    fn give(&mut self, name: &RelPath, new: Option<Value>) -> Result<()> {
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
        self.host.refs.set(name, new.as_ref());
        self.fork.refs.set(name, new.as_ref());
        let (writer, dir) = (self.writer.as_ref().expect("checked above"), &self.repository.dir);
        let log = at(dir, "logs").append(name);
        let Some(to) = to else { return Ok(writer.remove_file(&log)?) };
        let head_log = work_tree.map(|it| at(&self.repository.work_trees[it].dir, "logs/HEAD"));
        for log in [log].into_iter().filter(|_| Area::of(name) != Some(Area::Tag)).chain(head_log) {
            writer.log(&log, &from.unwrap_or(to.kind().null()), &to, "holdfs: landed")?;
        }
        Ok(())
    }
}
