//! Drafts: what a jail has in one, and how one lands.

mod beginning;
mod files;
mod landing;
mod syncing;

use crate::harness::{Outcome, Project};

/// The branch, the commits and what is uncommitted.
const STATE: &str = "git branch --show-current; git log --format=%s; git status --porcelain";

/// `a.md` has the lines 1 to 9.
fn project() -> Project {
    Project::in_git("seq 9 > a.md; put b.md old; put Makefile all:; put .gitignore node_modules")
}

/// Runs a script in the draft, and returns what it printed. The script has no single quote.
#[track_caller]
fn in_draft(project: &Project, options: &str, script: &str) -> String {
    project.real.sh(&format!("holdfs run --draft {options} -- sh -ec '{script}'"))
}

#[track_caller]
fn refused(project: &Project, command: &str) -> Outcome {
    project.real.exits(1, &format!("holdfs {command}"))
}
