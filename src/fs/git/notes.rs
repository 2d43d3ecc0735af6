//! What a person must be told of git, though there is nothing to decide.

use std::collections::BTreeSet;

use super::Core;
use crate::git::{self, at, describe_ref};
use crate::holding::Note;
use crate::path::RelPath;

/// The most side branches that one note names.
const NAMED: usize = 10;

impl Core {
    /// Why commits stay in the views, and where those are that did not land as they were made.
    pub fn git_notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        let mut note = |dir: &RelPath, text| notes.push(Note { repository: dir.clone(), text });
        for (dir, report) in &self.git.reports {
            let texts = report.notes.iter().cloned().chain(report.staying.sentences(dir));
            texts.for_each(|text| note(dir, text));
        }
        for ((dir, name), count) in &self.git.replayed {
            let (name, commits) =
                (describe_ref(name), if *count == 1 { "commit" } else { "commits" });
            let text = format!(
                "the host committed to {name} at the same moment, so {count} {commits} of the \
                 view landed on top of that with a new id"
            );
            note(dir, text);
        }
        let top = at(&RelPath::root(), ".git");
        let dirs: BTreeSet<_> = self.git.reports.keys().chain([&top]).collect();
        for dir in dirs {
            let branches = git::unmerged_side_branches(&self.tree, dir).unwrap_or_default();
            let Some(first) = branches.first() else { continue };
            let mut names: Vec<_> = branches.iter().take(NAMED).map(RelPath::to_string).collect();
            if branches.len() > NAMED {
                names.push(format!("{} more", branches.len() - NAMED));
            }
            let kind = if branches.len() == 1 { "branch" } else { "branches" };
            let text = format!(
                "commits of a view are on {kind} {}, since their own branch could not move; \
                 set their uncommitted edits aside with `git stash -u` and merge with \
                 `git merge {first}`, or delete with `git branch -D {first}`",
                names.join(", ")
            );
            note(dir, text);
        }
        notes
    }
}
