//! What a person must be told of git, though there is nothing to decide.

use std::collections::BTreeSet;

use crate::fs::jobs::job::Job;
use crate::git::{self, at, describe_ref};
use crate::holding::{Note, Private};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};

/// The most side branches that one note names.
const NAMED: usize = 10;

/// Why commits stay in the views, and where those are that did not land as they were made.
pub fn notes(job: &Job) -> Vec<Note> {
    let (memory, mut notes) = (&job.memory.git, Vec::new());
    let mut note = |dir: &RelPath, text| notes.push(Note { repository: dir.clone(), text });
    for (dir, report) in memory.reports() {
        let texts = report.notes.iter().cloned().chain(report.staying.sentences(dir));
        texts.for_each(|text| note(dir, text));
    }
    for ((dir, name), count) in memory.replayed() {
        let (name, commits) = (describe_ref(name), if *count == 1 { "commit" } else { "commits" });
        let text = format!(
            "the host committed to {name} at the same moment, so {count} {commits} of the view \
             landed on top of that with a new id"
        );
        note(dir, text);
    }
    let top = at(&RelPath::root(), ".git");
    for dir in BTreeSet::from_iter(memory.reports().keys().chain([&top])) {
        let branches = git::unmerged_side_branches(&job.shared().tree, dir).unwrap_or_default();
        let Some(first) = branches.first() else { continue };
        let mut names: Vec<_> = branches.iter().take(NAMED).map(RelPath::to_string).collect();
        if branches.len() > NAMED {
            names.push(format!("{} more", branches.len() - NAMED));
        }
        let kind = if branches.len() == 1 { "branch" } else { "branches" };
        let text = format!(
            "commits of a view are on {kind} {}, since their own branch could not move; set their \
             uncommitted edits aside with `git stash -u` and merge with `git merge {first}`, or \
             delete with `git branch -D {first}`",
            names.join(", ")
        );
        note(dir, text);
    }
    notes
}

/// The views' copy of a repository is listed only while a person may want to discard it.
pub fn stuck_repositories(job: &Job) -> Vec<Private> {
    let reports = job.memory.git.reports().iter();
    let stuck =
        reports.filter(|(_, report)| !report.notes.is_empty() || report.staying.shows_damage());
    let rule = RuleInfo::builtin(Builtin::GitState);
    stuck
        .map(|(dir, _)| Private {
            path: dir.clone(),
            rule: rule.clone(),
            host_moved_on: false,
            older_than_host: false,
        })
        .collect()
}
