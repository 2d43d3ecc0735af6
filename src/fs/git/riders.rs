//! Git's part in the queue: the commits that wait, and what a decision does to them.

use std::io;

use super::Core;
use crate::git::{Approval, Carried, Fork, Waiting};
use crate::holding::{Commits, Edit, Note, Pending, Private, Rider};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::Side;

/// How many of a ref's commits are named.
const NAMED: usize = 50;

impl Core {
    pub(in crate::fs) fn riders(&self) -> io::Result<Vec<Rider>> {
        let mut riders = Vec::new();
        for (dir, report) in &self.git.reports {
            for waiting in &report.waiting {
                riders.push(self.commit_rider(dir, waiting));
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

    fn commit_rider(
        &self,
        dir: &RelPath,
        Waiting { name, tip, commits, carried, aside }: &Waiting,
    ) -> Rider {
        let version = |one: &Carried| Edit {
            commit: Some(one.commit.clone()),
            ..Edit::new(
                Side::Agent,
                &one.path,
                self.tree.version(&one.path).ok().flatten(),
                one.version,
                one.rule.clone(),
            )
        };
        let subject =
            |(id, text): &(String, Vec<u8>)| (id.clone(), crate::bytes::encode(text).into());
        let mut carries: Vec<_> = carried.iter().map(|it| it.path.clone()).collect();
        carries.sort();
        carries.dedup();
        Rider {
            joins: carried
                .iter()
                .flat_map(|it| it.places.iter().chain([&it.path]))
                .cloned()
                .collect(),
            tree: self.is_young(dir).then(|| dir.clone()),
            versions: carried.iter().map(|it| (version(it), it.places.clone())).collect(),
            commits: Some(Commits {
                repository: dir.clone(),
                name: name.clone(),
                tip: tip.clone(),
                count: commits.len(),
                newest: commits.iter().take(NAMED).map(subject).collect(),
                carries,
                lands_as: aside.clone(),
            }),
            parts: Vec::new(),
        }
    }

    pub(in crate::fs) fn git_notes(&self) -> Vec<Note> {
        let notes = self
            .git
            .reports
            .iter()
            .flat_map(|(dir, it)| it.notes.iter().map(move |text| (dir, text)));
        notes.map(|(dir, text)| Note { repository: dir.clone(), text: text.clone() }).collect()
    }

    /// The views' copy of a repository is listed only while a person may want to discard it.
    pub(in crate::fs) fn private_repositories(&self) -> impl Iterator<Item = Private> {
        let stuck = self.git.reports.iter().filter(|(_, it)| !it.notes.is_empty());
        stuck.map(|(dir, _)| Private {
            path: dir.clone(),
            rule: RuleInfo::builtin(Builtin::GitState),
            host_moved_on: false,
        })
    }

    /// Its files have landed.
    pub(in crate::fs) fn git_approved(&mut self, pending: &Pending) -> io::Result<()> {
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
