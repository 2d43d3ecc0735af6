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
fn gated_source_stays_in_the_real_tree_until_approval() {
    let project = Project::with("put .exrc text");
    let agent = project.agent();
    mv(&agent, ".exrc", "notes.md");
    assert_eq!(agent.sh("ls -A"), "notes.md");
    assert_eq!(project.real.sh("cat .exrc notes.md"), "text\ntext");
    project.approve();
    assert_eq!(project.real.sh("ls -A"), "notes.md");
}

#[test]
fn exchange_is_judged_at_both_ends() {
    for (a, b) in [("notes.md", ".exrc"), (".exrc", "notes.md")] {
        let project = Project::with("put notes.md notes; put .exrc env");
        let agent = project.agent();
        rename(&agent, a, b, RenameFlags::EXCHANGE).unwrap();
        assert_eq!(agent.sh("cat notes.md .exrc"), "env\nnotes");
        assert_eq!(project.real.sh("cat notes.md .exrc"), "env\nenv");
        project.approve();
        assert_eq!(project.real.read(".exrc"), "notes");
    }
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
fn directory_renamed_to_a_gated_name_is_held_with_all_beneath_it() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put staging/commands/deploy.md text");
    assert!(project.real.has("staging/commands/deploy.md"));
    mv(&agent, "staging", ".claude");
    assert!(!project.real.has(".claude"));
    project.approve();
    assert_eq!(project.real.sh("find . -type f"), "./.claude/commands/deploy.md");
}

#[test]
fn moving_the_ancestor_of_a_gated_file_is_one_change_with_later_edits() {
    let project = Project::with("put app/.vscode/tasks.json task; put app/src/a.rs one");
    let agent = project.agent();
    mv(&agent, "app", "moved");
    agent.sh("echo two >> moved/src/a.rs; put moved/src/b.rs new");
    assert_eq!(agent.sh("ls; cat moved/.vscode/tasks.json"), "moved\ntask");
    assert_eq!(project.real.read("app/.vscode/tasks.json"), "task");
    assert!(!project.real.has("moved"));

    project.approve();
    let landed = project.real.sh("ls; cd moved; cat .vscode/tasks.json src/a.rs src/b.rs");
    assert_eq!(landed, "moved\ntask\none\ntwo\nnew");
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
fn held_file_follows_its_directory() {
    let project = Project::with("put app/a.rs a");
    let agent = project.agent();
    agent.sh("put app/.exrc env");
    mv(&agent, "app", "moved");
    assert_eq!(agent.read("moved/.exrc"), "env");
    assert_eq!(project.real.sh("find . -name .exrc"), "");
    project.approve();
    assert_eq!(project.real.sh("ls; cat moved/.exrc moved/a.rs"), "moved\nenv\na");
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
fn directory_of_a_private_tree_is_renamed_in_one_call() {
    let project = Project::with("put package.json {}; put node_modules/a/lib/index.js host");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    mv(&agent, "node_modules/a", "node_modules/.a-retired");
    assert_eq!(agent.sh("cd node_modules; ls -A; cat .a-retired/lib/index.js"), ".a-retired\nhost");
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), NONE);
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

/// How vim and git replace a file with `$text`.
const SAVES: [&str; 2] =
    ["mv .exrc .exrc~; put .exrc $text; rm .exrc~", "rm .exrc; set -C; put .exrc $text"];

#[test]
fn save_in_several_steps_is_one_net_change() {
    for save in SAVES {
        let project = Project::with("put .exrc old");
        let before = Snapshot::of(&project.real);
        project.agent().sh(&format!("text=new; {save}"));
        assert_eq!(project.only_change().paths, [".exrc"], "{save}");
        assert_eq!(before.changed(), NONE, "{save}");
    }
}

#[test]
fn save_of_the_same_content_is_no_change() {
    for save in SAVES {
        let project = Project::with("put .exrc old");
        project.agent().sh(&format!("text=old; {save}"));
        assert_eq!(project.held(), NONE, "{save}");
    }
}

#[test]
fn change_that_the_host_has_also_made_leaves_the_queue() {
    let project = Project::with("put .exrc old; put Makefile old");
    let script = "put .exrc new; rm Makefile; put .vscode/tasks.json new";
    project.agent().sh(script);
    assert_eq!(project.held().len(), 3);
    project.real.sh(script);
    assert_eq!(project.held(), NONE);
}
