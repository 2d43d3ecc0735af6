//! Git hooks that are written in the jail, by hand and by hook managers.

use crate::harness::{NONE, Place, Project, Workplace};

const COMMIT: &str = "git commit -q --allow-empty -m Empty 2>&1";

#[test]
fn hook_fires_in_later_runs_and_on_the_host_only_after_approval() {
    let project = super::sample();
    let agent = Workplace::new(&project, Place::Jail, "");
    agent.sh("cd .git/hooks; printf '#!/bin/sh\necho fired\n' > pre-commit; chmod +x pre-commit");
    assert_eq!(agent.sh(COMMIT), "fired");
    assert_eq!(project.held(), [".git/hooks/pre-commit"]);
    assert_eq!(project.real.sh(COMMIT), "");
    project.approve();
    assert_eq!(project.real.sh(COMMIT), "fired");
}

#[test]
fn husky_init_is_one_change_and_leaves_the_users_hooks_on_until_then() {
    let project = Project::in_git(r#"put package.json '{"name": "app"}'"#);
    project.real.sh("put .git/hooks/pre-commit 'echo own'; chmod +x .git/hooks/pre-commit");
    let agent = Workplace::new(&project, Place::Jail, "");
    agent.sh(&format!("{} init; echo 'echo husky' > .husky/pre-commit", super::pinned("husky")));
    assert_eq!(agent.sh(COMMIT), "husky");
    let paths = project.only_change().paths;
    for path in [".git/config", ".husky/_/pre-commit", ".husky/pre-commit", "package.json"] {
        assert!(paths.contains(&path.into()), "{path} is not among {paths:?}");
    }
    assert_eq!(project.real.sh(COMMIT), "own");
    project.approve();
    assert_eq!(project.real.sh(COMMIT), "husky");
}

#[test]
fn pre_commit_install_is_one_change_and_its_commits_hold_nothing() {
    let project =
        Project::in_git("put a.txt one; put b.txt one; put tools/check.py 'print(6 * 7)'");
    let agent = Workplace::new(&project, Place::Jail, "");
    let hook =
        "{id: check, name: Check, language: system, entry: python3 tools/check.py, verbose: true}";
    agent.sh(&format!(
        "echo 'repos: [{{repo: local, hooks: [{hook}]}}]' > .pre-commit-config.yaml; pre-commit install"
    ));
    assert_eq!(project.only_change().paths, [".git/hooks/pre-commit", ".pre-commit-config.yaml"]);
    assert!(project.real.sh("holdfs diff").contains("names tools/check.py"));
    project.approve();
    // With an unstaged edit, pre-commit checks the files out and patches them again.
    let said = agent.sh("echo two | tee a.txt b.txt; git add a.txt .pre*; git commit -qm Two 2>&1");
    assert!(said.contains("\n42") && said.contains("Restored changes"), "{said}");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git log -1 --format=%s; git status --short"), "Two\n M b.txt");
}
