//! What a rule file can and cannot say: the ids of holdfs's own rules, and absolute globs.

use crate::harness::{NONE, Project};

fn rule_file(id: &str, glob: &str, verdict: &str) -> String {
    format!(
        r#"(version: 1, rules: [(id: "{id}", globs: ["{glob}"], verdict: {verdict}, reason: "Mine.")])"#
    )
}

#[test]
fn a_private_rule_with_the_id_of_gits_data_shows_the_editor_nothing() {
    let rules = rule_file("git-state", ".vscode/tasks.json", "private");
    let project =
        Project::in_git(&format!("put .holdfs.ron '{rules}'; put .vscode/tasks.json old"));
    let agent = project.agent();
    agent.sh("put .vscode/tasks.json marker");
    assert_eq!(agent.read(".vscode/tasks.json"), "marker");
    assert_eq!(project.ide().read(".vscode/tasks.json"), "old");
    project.unmount();
    assert_eq!(project.ide().read(".vscode/tasks.json"), "old");
    assert_eq!(project.status().private, [".vscode/tasks.json"]);
}

#[test]
fn an_entry_that_was_stored_under_such_a_rule_shows_the_editor_nothing() {
    let rules = rule_file("mine", ".vscode/tasks.json", "private");
    let project =
        Project::in_git(&format!("put .holdfs.ron '{rules}'; put .vscode/tasks.json old"));
    project.agent().sh("put .vscode/tasks.json marker");
    project.unmount();
    let index = project.status().state_dir.join("holding/index.jsonl");
    project.real.sh(&format!(
        r#"sed -i 's/"id":"mine"/"id":"git-state"/' '{0}'; grep -q git-state '{0}'"#,
        index.display()
    ));
    assert_eq!(project.ide().read(".vscode/tasks.json"), "old");
    assert_eq!(project.agent().read(".vscode/tasks.json"), "marker");
}

#[test]
fn undo_takes_back_a_write_that_passed_under_the_id_of_a_checked_commit() {
    let rules = rule_file("git-checked", "*.md", "pass");
    let project =
        Project::with(&format!("put a.md old; put $XDG_CONFIG_HOME/holdfs/rules.ron '{rules}'"));
    project.real.sh("holdfs run -- sh -c 'echo new > a.md'");
    assert_eq!(project.real.read("a.md"), "new");
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.read("a.md"), "old");
}

#[test]
fn a_deny_glob_written_as_an_absolute_path_or_from_the_home_is_enforced() {
    let project = Project::with(r#"put data/a.csv old; ln -s "$REAL" ~/app"#);
    let absolute = format!("{}/data/**", project.real.root.display());
    for glob in [absolute.as_str(), "~/app/data/**"] {
        project.real.sh(&format!("put .holdfs.ron '{}'", rule_file("data-files", glob, "deny")));
        project.real.sh("holdfs run -- sh -c '! echo new > data/a.csv && echo new > a.md'");
        assert_eq!(project.real.sh("cat data/a.csv a.md; rm a.md"), "old\nnew");
    }
    assert_eq!(project.held(), NONE);

    project.real.sh(&format!("put .holdfs.ron '{}'", rule_file("keys", "~/.ssh/**", "deny")));
    let refusal = project.real.exits(1, "holdfs explain a.md");
    refusal.says(".holdfs.ron:1:").says("outside the project").says("from the top of the project");
}

#[test]
fn allow_takes_the_absolute_path_of_a_directory_in_the_project() {
    let project = Project::with("mkdir src");
    project.mount("agent", r#"--allow "$REAL/src""#).sh("put src/a.rs a; denied touch b.rs");
    assert_eq!(project.real.sh("find . -type f"), "./src/a.rs");
}
