//! Git's part in the queue: the commits that wait, and the git directories that a view has removed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;

use super::removal::private_deletions;
use crate::fs::jobs::job::Job;
use crate::fs::parts::Parts;
use crate::fs::steps::fork;
use crate::git::{Carried, PathVersion, Report, Repository, Waiting};
use crate::holding::{Attachment, Commits, Edit};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Side, Version};

/// As of the last sync.
pub fn attachments(job: &Job) -> io::Result<Vec<Attachment>> {
    let mut all = Vec::new();
    for (dir, report) in job.memory.git.reports() {
        let mut refs = WaitingRefs::new(&job.shared().tree, dir, report);
        all.extend(report.waiting.iter().map(|waiting| refs.attachment(waiting)));
        let removed = removed_directories(&job.lock(), dir);
        for (own, root) in removed {
            let (parts, joins) = (private_deletions(job, &own)?, Vec::from_iter(root));
            all.push(Attachment { joins, tree: Some(own), parts, ..Attachment::default() });
        }
    }
    Ok(all)
}

/// The git directories of the repository that the views have removed, each with its work tree.
fn removed_directories(parts: &Parts, dir: &RelPath) -> Vec<(RelPath, Option<RelPath>)> {
    let mut removed = if fork::is_severed(parts, dir) {
        vec![(dir.clone(), None)]
    } else {
        let Repository { work_trees, elsewhere, .. } = fork::repository(parts, dir);
        let linked = work_trees.into_iter().skip(1).map(|linked| (linked.dir, linked.root));
        let linked = linked.chain(elsewhere.into_iter().map(|own| (own, None)));
        linked.filter(|(own, _)| fork::is_removed(parts, own)).collect()
    };
    // A repository outside the project is not the project's to remove.
    removed.retain(|(own, _)| {
        parts.tree.external_git().is_none() || own.names().next() != Some(b".git")
    });
    removed
}

/// The waiting refs of one repository, many of which can carry the same versions.
struct WaitingRefs<'a> {
    tree: &'a Tree,
    dir: &'a RelPath,
    /// What the real tree has.
    real: HashMap<RelPath, Option<Version>>,
    /// The versions that an earlier attachment has. A later one joins it through their paths.
    listed: HashSet<*const Carried>,
    /// The paths that are carried by a branch or `HEAD` which the host has not left.
    wanted: HashSet<&'a RelPath>,
}

impl<'a> WaitingRefs<'a> {
    fn new(tree: &'a Tree, dir: &'a RelPath, report: &'a Report) -> Self {
        let needed = report.waiting.iter().filter(|waiting| waiting.needs_its_files());
        let wanted = needed.flat_map(|waiting| &waiting.carried).map(|one| &one.path).collect();
        Self { tree, dir, real: HashMap::new(), listed: HashSet::new(), wanted }
    }

    fn attachment(&mut self, waiting: &Waiting) -> Attachment {
        let Waiting { name, tip, count, newest, carried, aside, is_left, switches_host } = waiting;
        let mut versions = Vec::new();
        for one in carried.iter().filter(|one| self.listed.insert(Arc::as_ptr(one))) {
            let real = *self
                .real
                .entry(one.path.clone())
                .or_insert_with(|| self.tree.version(&one.path).ok().flatten());
            // A file that passed unseen is in the real tree already, and is shown whole.
            let old = if PathVersion::is_same(real, one.version) { None } else { real };
            let edit = Edit::new(Side::SHARED, &one.path, old, one.version, one.rule.clone());
            versions.push((Edit { commit: Some(one.commit.clone()), ..edit }, one.places.clone()));
        }
        let places: BTreeMap<_, _> = carried.iter().map(|one| (&one.path, &one.places)).collect();
        let left = carried.iter().filter(|one| *is_left && !self.wanted.contains(&one.path));
        let left = left.flat_map(|one| one.places.iter().map(|place| (place.clone(), one.version)));
        let subject =
            |(id, text): &(String, Vec<u8>)| (id.clone(), crate::bytes::encode(text).into());
        let joins = places.iter().flat_map(|(path, places)| places.iter().chain([*path]));
        Attachment {
            joins: joins.cloned().collect(),
            tree: (!Repository::is_real(self.tree, self.dir)).then(|| self.dir.clone()),
            versions,
            only_in_commits: left.collect(),
            commits: Some(Commits {
                repository: self.dir.clone(),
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
}
