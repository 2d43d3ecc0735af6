//! Renames, exchanges and the saves that are built from them.

use std::fs;

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use crate::harness::{Dir, NONE, Project, Snapshot};

/// Unlike `mv`, this does not fall back to copying.
fn rename(view: &Dir, from: &str, to: &str, flags: RenameFlags) -> rustix::io::Result<()> {
    rustix::fs::renameat_with(CWD, view.path(from), CWD, view.path(to), flags)
}

#[track_caller]
fn mv(view: &Dir, from: &str, to: &str) {
    rename(view, from, to, RenameFlags::empty()).unwrap();
}

#[test]
fn passing_source_goes_at_once_and_its_gated_destination_is_held() {
    let project = Project::with("put notes.md text");
    mv(&project.agent(), "notes.md", ".exrc");
    assert_eq!(project.real.sh("ls -A"), "");
    assert_eq!(project.held(), [".exrc"]);
    project.approve();
    assert_eq!(project.real.read(".exrc"), "text");
}

#[test]
fn exchange_of_a_plain_directory_with_a_gated_one_is_held() {
    let project = Project::with("put docs/notes.md new; put .vscode/tasks.json old");
    let agent = project.agent();
    rename(&agent, "docs", ".vscode", RenameFlags::EXCHANGE).unwrap();
    assert_eq!(agent.sh("cat .vscode/notes.md docs/tasks.json"), "new\nold");
    assert_eq!(project.real.sh("ls .vscode"), "tasks.json");
    project.approve();
    assert_eq!(project.real.sh("find . -type f | sort"), "./.vscode/notes.md\n./docs/tasks.json");
}

#[test]
fn noreplace_sees_held_files_and_held_deletions() {
    let project = Project::with("put notes.md notes; put .exrc old");
    let agent = project.agent();
    agent.sh("put Makefile all:; rm .exrc");
    assert_eq!(rename(&agent, "notes.md", "Makefile", RenameFlags::NOREPLACE), Err(Errno::EXIST));
    assert_eq!(rename(&agent, "notes.md", ".exrc", RenameFlags::NOREPLACE), Ok(()));
    assert_eq!(project.real.read(".exrc"), "old");
}

#[test]
fn plain_directory_moves_at_once() {
    let project = Project::with("put old/deep/a.rs a");
    let inode = project.real.sh("stat -c %i old/deep/a.rs");
    mv(&project.agent(), "old", "new");
    assert_eq!(project.real.sh("ls; stat -c %i new/deep/a.rs"), format!("new\n{inode}"));
    assert_eq!(project.held(), NONE);
}

#[test]
fn moving_an_ancestor_away_and_back_carries_no_edit_past_the_gate() {
    let project = Project::with("put .claude/commands/deploy.md old");
    let agent = project.agent();
    mv(&agent, ".claude", "plain");
    agent.sh("put plain/commands/deploy.md new");
    mv(&agent, "plain", ".claude");
    assert_eq!(project.held(), [".claude/commands/deploy.md"]);
    assert_eq!(project.real.sh("ls -A; cat .claude/commands/deploy.md"), ".claude\nold");
}

#[test]
fn rejecting_a_directory_move_loses_nothing() {
    let project = Project::with("put app/.exrc env; put app/a.rs a");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    mv(&agent, "app", "moved");
    project.real.sh("holdfs reject --all --yes");
    assert_eq!(before.changed(), NONE);
    assert_eq!(agent.sh("ls; cat app/.exrc app/a.rs"), "app\nenv\na");
}

#[test]
fn atomic_save_through_a_held_name_lands_and_leaves_nothing() {
    let project = Project::with("put src/lib.rs old");
    let before = Snapshot::of(&project.real);
    for view in [project.agent(), project.ide()] {
        let text = view.root.display().to_string();
        fs::write(view.path("src/.lib.rs.X4f9"), &text).unwrap();
        assert!(!project.real.has("src/.lib.rs.X4f9"));
        mv(&view, "src/.lib.rs.X4f9", "src/lib.rs");
        assert_eq!(project.real.read("src/lib.rs"), text);
        assert_eq!(project.held(), NONE);
    }
    assert_eq!(before.changed(), ["src/lib.rs"]);
}
