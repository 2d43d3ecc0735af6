//! The views' own copy of a repository's refs, `HEAD` and index, from its making to its end.
//!
//! They are copied together, at the first write to any of them. Copied one by one, a commit of the
//! host's could move the branch under an index that has stayed behind.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::Core;
use crate::git::{self, Fault, Files, Fork, Report, Repository, STASH_LOG, at, is_own_ref};
use crate::holding::{Entry, ObjectId, Terms, Update};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::tree::{Blueprint, Owner, Stat};
use crate::version::{Kind, Shape, Side};

fn set(dir: &RelPath, path: &RelPath, object: Option<ObjectId>) -> Update {
    let opaque = *path == at(dir, "refs");
    let terms = Terms {
        private: true,
        opaque,
        tree: Some(dir.depth()),
        since: Terms::now(),
        ..Terms::default()
    };
    Update::Set(
        Side::Agent,
        path.clone(),
        Entry { object, rule: RuleInfo::builtin(Builtin::GitState), terms },
    )
}

impl Core {
    fn own_entry(&self, path: &RelPath) -> Option<&Entry> {
        self.holding.layer(Side::Agent).get(path.as_bytes())
    }

    fn git_entries(&self, dir: &RelPath) -> impl Iterator<Item = (Side, &RelPath, &Entry)> {
        let depth = dir.depth();
        let within = [Side::Agent, Side::Ide].map(|side| {
            let layer = self.holding.layer(side);
            layer.within(dir).map(move |(path, entry)| (side, path, entry))
        });
        // A submodule's are its own fork's.
        within.into_iter().flatten().filter(move |(_, path, entry)| {
            entry.is_git_state() && path.names().nth(depth) != Some(b"modules")
        })
    }

    /// Commits `updates`, whose new objects go again if that fails, and tells the kernels.
    fn commit_git(
        &mut self,
        build: impl FnOnce(&mut Self, &mut Vec<Update>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut updates = Vec::new();
        let built = build(self, &mut updates);
        let committed = built.and_then(|()| self.holding.commit(updates.clone()));
        for update in updates {
            if let Update::Set(_, _, Entry { object: Some(id), .. }) = update {
                self.holding.collect(id);
            }
            if let Update::Set(_, path, _) | Update::Unset(_, path) = update {
                self.epoch += 1;
                self.changed(None, &path);
            }
        }
        committed
    }

    pub(super) fn fork(&mut self, dir: &RelPath) -> io::Result<()> {
        self.git.take_memo(dir)?;
        let mut fork = Fork::default();
        if !self.is_young(dir) {
            let is_fresh = self.own_entry(&at(dir, "refs")).is_none();
            let anchor = self.copy_refs(dir, is_fresh)?;
            if is_fresh {
                fork = Fork::begin(&self.overlay(Side::Agent), &self.repository(dir));
            }
            fork.anchor = anchor;
            self.watch_git(dir);
            // The host may have moved before the watches were there.
            self.sync_git_in(super::QUIET);
        }
        self.git.state.forks.insert(dir.clone(), fork);
        self.git.state.save()
    }

    /// Gives the views their own `refs`, empty unless `faithfully`, and copies of what goes with it.
    fn copy_refs(&mut self, dir: &RelPath, faithfully: bool) -> io::Result<ObjectId> {
        let refs = at(dir, "refs");
        let work_trees = self.repository(dir).work_trees;
        let own = work_trees.iter().flat_map(|it| ["index", "HEAD"].map(|name| at(&it.dir, name)));
        // Popped from the end: loose refs come before `packed-refs`, to which git moves them.
        let mut todo: Vec<_> =
            own.chain([STASH_LOG, "packed-refs", "refs"].map(|it| at(dir, it))).collect();
        self.commit_git(|core, updates| {
            while let Some(path) = todo.pop() {
                if let Some(entry) = core.own_entry(&path) {
                    updates.extend((path == refs).then(|| set(dir, &path, entry.object)));
                    continue;
                }
                let is_history = path.starts_with(&refs)
                    || !work_trees.iter().any(|it| it.dir == path.parent())
                    || path.name() == b"packed-refs";
                let file = core.tree.file(&path)?.filter(|_| faithfully || !is_history);
                let stat = match &file {
                    Some(file) => Some(Stat::of(file)?),
                    None => core.tree.stat(&path)?.filter(Stat::is_dir),
                };
                let what = stat.map(|it| Blueprint {
                    content: file.as_ref(),
                    mtime: Some(it.mtime),
                    ..Blueprint::empty(it.shape, it.owner)
                });
                let what = what
                    .or((path == refs)
                        .then(|| Blueprint::empty(Shape::DIR, Owner::of_this_process())));
                let object = what.map(|what| core.holding.create(what)).transpose()?;
                updates.push(set(dir, &path, object.map(|it| it.0)));
                let children = core.tree.children(&path)?.into_iter().map(|it| it.0);
                todo.extend(children.filter(|it| {
                    !it.name().ends_with(b".lock")
                        && !it.strip_prefix(dir).is_some_and(|it| is_own_ref(&it))
                }));
            }
            Ok(())
        })?;
        Ok(self.own_entry(&refs).and_then(|it| it.object).unwrap_or(ObjectId::MAX))
    }

    /// Whether the views have removed or replaced the repository as a whole.
    pub(super) fn is_severed(&self, dir: &RelPath) -> bool {
        let anchor = self.git.state.forks.get(dir).map(|it| it.anchor).filter(|it| *it != 0);
        anchor.zip(self.own_entry(&at(dir, "refs"))).is_some_and(|(id, it)| it.object != Some(id))
    }

    /// Deals with a repository that has come or gone. Returns whether there is something to sync.
    pub(super) fn check_fork(&mut self, dir: &RelPath) -> Result<bool, Fault> {
        self.check_ref_storage(dir)?;
        let has_refs = self.own_entry(&at(dir, "refs")).is_some();
        match (self.git.state.forks[dir].anchor != 0, self.is_young(dir)) {
            (false, true) if self.git_entries(dir).next().is_some() => {
                return Ok(git::read_head(&self.overlay(Side::Agent), dir).is_some());
            }
            (_, true) => return Ok(self.end_fork(dir).map(|()| false)?),
            (false, false) => self.fork(dir)?,
            // A person has discarded the views' copy. One more sync takes its pins away.
            (true, false) if !has_refs => self.end_fork(dir).and_then(|()| self.fork(dir))?,
            (true, false) => {}
        }
        Ok(!self.is_severed(dir))
    }

    /// Applies what a sync has for the views.
    pub(super) fn write_views(
        &mut self,
        dir: &RelPath,
        changes: BTreeMap<RelPath, Option<Vec<u8>>>,
    ) -> io::Result<()> {
        let Some(top) = self.resolve(Side::Agent, dir)? else { return Ok(()) };
        let (mode, owner) = (top.stat.shape.mode, top.stat.owner);
        self.commit_git(|core, updates| {
            let mut made = BTreeSet::new();
            for (path, content) in &changes {
                let beneath = core.holding.layer(Side::Agent).beneath(path);
                updates.extend(beneath.map(|(path, _)| Update::Unset(Side::Agent, path.clone())));
                let Some(content) = content else {
                    updates.push(match path.starts_with(&at(dir, "refs")) {
                        true => Update::Unset(Side::Agent, path.clone()),
                        false => set(dir, path, None),
                    });
                    continue;
                };
                for parent in path.ancestors().filter(|it| it.starts_with(dir)) {
                    let is_there =
                        core.resolve(Side::Agent, &parent)?.is_some_and(|it| it.stat.is_dir());
                    if !is_there && made.insert(parent.clone()) {
                        let what = Blueprint::empty(Shape { kind: Kind::Dir, mode }, owner);
                        updates.push(set(dir, &parent, Some(core.holding.create(what)?.0)));
                    }
                }
                let shape = Shape { kind: Kind::File, mode: mode & 0o666 };
                let what = Blueprint { target: content, ..Blueprint::empty(shape, owner) };
                updates.push(set(dir, path, Some(core.holding.create(what)?.0)));
            }
            Ok(())
        })
    }

    /// The host's objects come back after a `gc` or an `lfs prune` in a view, since the host may
    /// yet use any of them.
    pub(super) fn uncover_objects(&mut self, dir: &RelPath) -> io::Result<()> {
        let stores = [at(dir, "objects"), at(dir, "lfs/objects")];
        self.commit_git(|core, updates| {
            let layer = core.holding.layer(Side::Agent);
            for (path, entry) in stores.iter().flat_map(|store| layer.within(store)) {
                if entry.is_git_state() && entry.is_gone() {
                    updates.push(Update::Unset(Side::Agent, path.clone()));
                } else if entry.is_git_state() && entry.terms.opaque {
                    updates.push(set(dir, path, entry.object));
                }
            }
            Ok(())
        })
    }

    /// A view's end to one of the host's merges must not hide the next.
    pub(super) fn uncover_progress(&mut self, repository: &Repository) -> io::Result<()> {
        self.commit_git(|core, updates| {
            let files = repository.work_trees.iter().flat_map(|it| git::progress_files(&it.dir));
            for (path, side) in files.flat_map(|it| [(it.clone(), Side::Agent), (it, Side::Ide)]) {
                let layer = core.holding.layer(side);
                let entry = layer.get(path.as_bytes());
                if entry.is_some_and(|it| it.is_git_state() && it.is_gone())
                    && !core.tree.has(&path)
                {
                    updates.extend(layer.within(&path).map(|it| Update::Unset(side, it.0.clone())));
                }
            }
            Ok(())
        })
    }

    /// Whether the views have made objects or, in a format that cannot be read, refs.
    pub(super) fn has_own_history(&self, dir: &RelPath) -> bool {
        let layer = self.holding.layer(Side::Agent);
        ["objects", "reftable"].iter().any(|name| layer.beneath(&at(dir, name)).next().is_some())
    }

    pub(super) fn drop_git_state(&mut self, dir: &RelPath) -> io::Result<()> {
        self.commit_git(|core, updates| {
            let entries = core.git_entries(dir);
            updates.extend(entries.map(|(side, path, _)| Update::Unset(side, path.clone())));
            Ok(())
        })
    }

    pub(super) fn end_fork(&mut self, dir: &RelPath) -> io::Result<()> {
        if self.git.take_memo(dir)?.unflushed {
            self.tree.sync()?;
        }
        self.drop_git_state(dir)?;
        self.git.state.forks.remove(dir);
        Ok(())
    }

    /// With no view left, a lock is that of a git that was killed.
    pub(in crate::fs) fn clear_view_locks(&mut self) -> io::Result<()> {
        self.commit_git(|core, updates| {
            let entries = [Side::Agent, Side::Ide].map(|side| (side, core.holding.layer(side)));
            for (dir, (side, layer)) in
                core.git.state.forks.keys().flat_map(|dir| entries.map(|it| (dir, it)))
            {
                let locks = layer
                    .beneath(dir)
                    .filter(|(path, it)| it.terms.private && path.name().ends_with(b".lock"));
                updates.extend(locks.map(|(path, _)| Update::Unset(side, path.clone())));
            }
            Ok(())
        })
    }

    /// Once no view is mounted, the copy goes unless it has something that the host has not.
    pub(super) fn end_fork_if_level(&mut self, dir: &RelPath, report: &Report) -> io::Result<()> {
        if !self.views.ids().is_empty() || report.ahead || report.retry {
            return Ok(());
        }
        let (repository, view) = (self.repository(dir), self.overlay(Side::Agent));
        let is_level = |own: &RelPath| {
            git::under_way(&view, own) == git::under_way(&self.tree, own)
                && git::is_all_committed(&self.tree, &view, dir, own)
        };
        let linked = view.children(&at(dir, "worktrees"))?;
        if repository.work_trees.iter().all(|it| is_level(&it.dir))
            && linked.iter().all(|(own, _)| !self.is_young(own))
            && !self.is_young(dir)
            && !self.git_entries(dir).any(|(_, path, it)| it.is_gone() && path.name() == b"HEAD")
        {
            self.end_fork(dir)?;
        }
        Ok(())
    }
}
