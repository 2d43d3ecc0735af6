//! Approving and rejecting: what was shown is what lands.

use crate::harness::{NONE, Project, Snapshot};

#[test]
fn id_is_stale_once_content_mode_or_type_has_changed() {
    for edit in ["echo more >> .exrc", "chmod +x .exrc", "rm .exrc; ln -s new .exrc"] {
        let project = Project::with("put .exrc old");
        let before = Snapshot::of(&project.real);
        let agent = project.agent();
        agent.sh("put .exrc new");
        let shown = project.only_change().id;
        agent.sh(edit);
        let refusal = project.real.exits(1, &format!("holdfs approve {shown}"));
        let current = project.only_change().id;
        assert_ne!(current, shown, "{edit}");
        refusal.says(".exrc").says("changed").says(&current[..4]);
        assert_eq!(before.changed(), NONE, "{edit}");
    }
}

#[test]
fn edit_after_an_approval_is_held_again() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .exrc first");
    let id = project.only_change().id;
    project.approve();
    agent.sh("put .exrc second");
    project.real.exits(1, &format!("holdfs approve {id}"));
    assert_eq!(project.real.read(".exrc"), "first");
    assert_eq!(project.held(), [".exrc"]);
}

#[test]
fn conflict_in_one_path_lands_no_part_of_the_change() {
    let project = Project::with("put app/.exrc a; put app/Makefile b; put app/z/.exrc c");
    project.agent().sh("rm -r app");
    let id = project.only_change().id;
    project.real.sh("put app/Makefile host");
    let before = Snapshot::of(&project.real);
    project.real.exits(1, &format!("holdfs approve {id}")).says("app/Makefile");
    assert_eq!(before.changed(), NONE);
}

#[test]
fn id_prefix_lands_that_change_alone() {
    let project = Project::with("");
    project.agent().sh("put .exrc env; put Makefile all:");
    let change = project.status().held.remove(0);
    project.real.sh(&format!("holdfs approve {}", &change.id[..6]));
    assert_eq!([project.real.sh("ls -A")], *change.paths);
    assert_eq!(project.held().len(), 1);
}

#[test]
fn path_or_all_is_not_decided_without_an_answer() {
    let project = Project::with("");
    project.agent().sh("put .exrc env");
    for command in ["approve .exrc", "approve --all", "reject .exrc", "reject --all"] {
        project.real.exits(1, &format!("holdfs {command}"));
    }
    assert_eq!(project.held(), [".exrc"]);
    assert!(!project.real.has(".exrc"));
}

#[test]
fn rejection_restores_the_view_and_keeps_the_content() {
    let project = Project::with("put .exrc old; put Makefile old");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    agent.sh("put .exrc rejected; rm Makefile; put .vscode/tasks.json task; cat .exrc; ls -AR");
    for change in project.status().held {
        project.real.sh(&format!("holdfs reject {}", change.id));
    }
    assert_eq!(agent.sh("cat .exrc Makefile; not test -e .vscode/tasks.json"), "old\nold");
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), NONE);
    assert!(project.can_recover("rejected") && project.can_recover("task"));
}

#[test]
fn diff_shows_the_lines_the_mode_and_the_tool() {
    let project = Project::with("put .exrc old; put Makefile other");
    project.agent().sh("put .exrc new; chmod 755 .exrc; put Makefile unrelated");
    let diff = project.real.sh("holdfs diff .exrc");
    for part in ["-old", "+new", "755", "vim"] {
        assert!(diff.contains(part), "no {part} in {diff}");
    }
    assert!(!diff.contains("unrelated"), "{diff}");
}

#[test]
fn queue_puts_the_most_urgent_trigger_first() {
    let project = Project::with("");
    project.agent().sh("put AGENTS.md text; put z/.vscode/tasks.json task");
    let triggers: Vec<_> = project.status().held.into_iter().map(|it| it.trigger).collect();
    assert_eq!(triggers, ["open", "instructs"]);
}

#[test]
fn a_view_can_neither_see_nor_make_the_temporary_files_of_a_landing() {
    let (name, other) = (".holdfs-0123456789abcdef-0", ".holdfs-0123456789abcdeg-0");
    let project = Project::with(&format!("put {name} displaced; put {other} plain; put a a"));
    let agent = project.agent();
    assert_eq!(agent.sh("cat .holdfs-*"), "plain");
    agent.sh(&format!("not cat {name}; not touch {name}; not mv a {name}; not ln a {name}"));
    assert_eq!(project.real.sh(&format!("cat {name}")), "displaced");
}
