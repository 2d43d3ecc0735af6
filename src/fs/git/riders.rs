//! Git's part in the queue: the commits that wait, and what a decision does to them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;

use super::Core;
use crate::git::{Approval, Carried, Fork, Waiting};
use crate::holding::{Commits, Edit, Pending, Private, Rider};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::{Side, Version};

/// What the riders of one repository share, since many refs can carry the same versions.
#[derive(Default)]
struct Shared {
    /// What the real tree has.
    real: HashMap<RelPath, Option<Version>>,
    /// The versions that an earlier rider has. A later one joins it through their paths.
    listed: HashSet<*const Carried>,
    /// The paths that a branch or `HEAD` carries which the host has not left.
    wanted: HashSet<RelPath>,
}

impl Core {
    pub(in crate::fs) fn riders(&self) -> io::Result<Vec<Rider>> {
        let mut riders = Vec::new();
        for (dir, report) in &self.git.reports {
            let mut shared = Shared::default();
            for waiting in report.waiting.iter().filter(|waiting| waiting.needs_its_files()) {
                shared.wanted.extend(waiting.carried.iter().map(|one| one.path.clone()));
            }
            for waiting in &report.waiting {
                riders.push(self.commit_rider(dir, waiting, &mut shared));
            }
            let repository = self.repository(dir);
            let linked = repository.work_trees.into_iter().skip(1).map(|it| (it.dir, it.root));
            let linked = linked.chain(repository.elsewhere.into_iter().map(|dir| (dir, None)));
            let removed = match self.is_severed(dir) {
                true => vec![(dir.clone(), None)],
                false => linked.filter(|(own, _)| self.is_removed(own)).collect(),
            };
            // A repository outside the project is not the project's to remove.
            let is_inside =
                |own: &RelPath| !self.tree.is_grafted() || own.names().next() != Some(b".git");
            for (own, root) in removed.into_iter().filter(|it| is_inside(&it.0)) {
                let (parts, joins) = (self.private_deletions(&own)?, Vec::from_iter(root));
                riders.push(Rider { joins, tree: Some(own), parts, ..Rider::default() });
            }
        }
        Ok(riders)
    }

    fn commit_rider(&self, dir: &RelPath, waiting: &Waiting, shared: &mut Shared) -> Rider {
        let Waiting { name, tip, count, newest, carried, aside, is_left, switches_host } = waiting;
        let mut versions = Vec::new();
        for one in carried.iter().filter(|one| shared.listed.insert(Arc::as_ptr(one))) {
            let real = shared.real.entry(one.path.clone());
            let real = *real.or_insert_with(|| self.tree.version(&one.path).ok().flatten());
            // A file that passed unseen is in the real tree already, and is shown whole.
            let old = real.filter(|_| !Approval::is_same(real, one.version));
            let edit = Edit::new(Side::Agent, &one.path, old, one.version, one.rule.clone());
            versions.push((Edit { commit: Some(one.commit.clone()), ..edit }, one.places.clone()));
        }
        let places: BTreeMap<_, _> = carried.iter().map(|one| (&one.path, &one.places)).collect();
        let left = carried.iter().filter(|one| *is_left && !shared.wanted.contains(&one.path));
        let left = left.flat_map(|one| one.places.iter().map(|place| (place.clone(), one.version)));
        let subject =
            |(id, text): &(String, Vec<u8>)| (id.clone(), crate::bytes::encode(text).into());
        let joins = places.iter().flat_map(|(path, places)| places.iter().chain([*path]));
        Rider {
            joins: joins.cloned().collect(),
            tree: self.is_young(dir).then(|| dir.clone()),
            versions,
            only_in_commits: left.collect(),
            commits: Some(Commits {
                repository: dir.clone(),
                name: name.clone(),
                tip: tip.clone(),
                count: *count,
                newest: newest.iter().map(subject).collect(),
                carries: places.into_keys().cloned().collect(),
                lands_as: aside.clone(),
                switches_host: *switches_host,
                is_left: *is_left,
            }),
            parts: Vec::new(),
        }
    }

    /// The views' copy of a repository is listed only while a person may want to discard it.
    pub(in crate::fs) fn private_repositories(&self) -> impl Iterator<Item = Private> {
        let stuck = self
            .git
            .reports
            .iter()
            .filter(|(_, report)| !report.notes.is_empty() || report.staying.shows_damage());
        stuck.map(|(dir, _)| Private {
            path: dir.clone(),
            rule: RuleInfo::builtin(Builtin::GitState),
            host_moved_on: false,
        })
    }

    /// Its files have landed.
    pub(in crate::fs) fn git_approved(&mut self, pending: &Pending) -> io::Result<()> {
        self.note_shown(pending)?;
        let versions = pending.parts.iter().chain(&pending.change.edits);
        let files = versions.filter(|it| it.new.or(it.old).is_none_or(|it| !it.is_dir()));
        self.git.state.approved.extend(files.map(|it| Approval::new(&it.path, it.new)));
        for dir in &pending.roots {
            let removed: Vec<_> =
                self.git.state.forks.keys().filter(|it| it.starts_with(dir)).cloned().collect();
            // What the views have made in a removed repository's place is a new one.
            for dir in removed.into_iter().filter(|it| self.is_young(it)).collect::<Vec<_>>() {
                self.git.state.forks.insert(dir, Fork::default());
            }
        }
        self.git.state.save()
    }

    pub(in crate::fs) fn git_rejected(&mut self, pending: &Pending) -> io::Result<()> {
        for Commits { repository, name, tip, .. } in &pending.change.commits {
            if let Some(fork) = self.git.state.forks.get_mut(repository) {
                fork.rejected.insert((name.clone(), tip.clone()));
            }
        }
        let is_restored = |dir: &&RelPath| {
            self.is_severed(dir) && pending.parts.iter().any(|it| it.path.starts_with(dir))
        };
        for dir in self.git.state.forks.keys().filter(is_restored).cloned().collect::<Vec<_>>() {
            self.drop_git_state(&dir)?;
        }
        self.git.state.save()
    }
}
