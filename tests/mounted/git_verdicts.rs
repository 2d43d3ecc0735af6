//! Which gated versions in a commit are cleared, and which only look as if they were.

use crate::harness::{NONE, Project};

const TASKS: [&str; 1] = [".vscode/tasks.json"];

/// The host has changed the task file and added a hook since the commit `old`.
fn project() -> Project {
    let project = Project::in_git("put src/a.rs one; put .vscode/tasks.json loose");
    project.real.sh("git tag old; put .vscode/tasks.json strict; put .githooks/pre-commit check
                     git add .; git commit -qm Tighten");
    project
}

#[test]
fn merges_in_both_directions_take_the_hosts_gated_files_unasked() {
    let project = project();
    let agent = project.agent();
    agent.sh("git switch -qc topic old; put src/a.rs two; git commit -qam Edit
              git merge -q --no-edit main; git switch -q main; git merge -q --no-ff --no-edit topic");
    assert_eq!(project.held(), NONE);
    let state = "git rev-parse main topic; git status -s; cat .vscode/tasks.json";
    assert_eq!(project.real.sh(state), agent.sh(state));
}

#[test]
fn a_merge_that_undoes_one_side_waits() {
    for parents in ["-p main -p old", "-p old -p main"] {
        let project = project();
        project
            .agent()
            .sh(&format!("git branch topic $(git commit-tree -m M {parents} old^{{tree}})"));
        assert_eq!(project.held(), [".githooks/pre-commit", ".vscode/tasks.json"], "{parents}");
        assert_eq!(project.real.sh("git branch --list topic"), "");
    }
}

#[test]
fn a_cherry_pick_and_a_squash_of_the_hosts_edits_land_unasked() {
    let project = project();
    project.real.sh("git switch -qc later; put .vscode/tasks.json stricter; git commit -qam More
                     git switch -q main");
    let agent = project.agent();
    agent.sh("git switch -qc picked old; git cherry-pick -x main
              git switch -qc squashed old; git merge -q --squash later; git commit -qm Squash");
    assert_eq!(project.held(), NONE);
    let state = "git rev-parse picked squashed; git status -s; cat .vscode/tasks.json";
    assert_eq!(project.real.sh(state), agent.sh(state));
}

#[test]
fn a_branch_from_an_old_commit_does_not_vouch_for_a_revert() {
    let project = project();
    project.real.sh("git tag strict; put .vscode/tasks.json strictest; git commit -qam More");
    let agent = project.agent();
    agent.sh("git branch picked $(git commit-tree -m Pick -p old strict^{tree})");
    assert_eq!(project.held(), NONE);
    agent.sh("git branch topic $(git commit-tree -m Revert -p main strict^{tree})");
    assert_eq!(project.held(), TASKS);
    assert_eq!(project.real.sh("git branch --list picked topic"), "  picked");
}

#[test]
fn a_new_root_waits_for_the_gated_files_that_it_lacks() {
    let project = project();
    project
        .agent()
        .sh("git branch bare $(git commit-tree -m Root $(git ls-tree HEAD src | git mktree))");
    assert_eq!(project.held(), [".githooks/pre-commit", ".vscode/tasks.json"]);
}

#[test]
fn a_stash_cannot_bring_back_an_old_commit_as_its_untracked_files() {
    let project = project();
    project.real.sh("git rm -qr .vscode; git commit -qm Remove");
    project.agent().sh("index=$(git commit-tree -m Index -p HEAD HEAD^{tree})
        git stash store $(git commit-tree -m Stash -p HEAD -p $index -p old HEAD^{tree})");
    assert_eq!(project.held(), TASKS);
    assert_eq!(project.real.sh("git stash list"), "");
}

#[test]
fn a_file_that_passed_in_another_work_tree_is_not_cleared_for_this_one() {
    let project = project();
    project.real.sh("git worktree add -q --detach lib");
    let agent = project.agent();
    agent.sh("put lib/tool.yaml MARKER");
    assert!(project.real.has("lib/tool.yaml"));
    agent.sh(
        "git update-index --add --cacheinfo 100644,$(git hash-object -w lib/tool.yaml),tool.yaml
              git branch topic $(git commit-tree -m Tool -p HEAD $(git write-tree))",
    );
    assert_eq!(project.held(), ["tool.yaml"]);
}

#[test]
fn a_path_is_gated_by_its_mode_and_by_what_the_commit_puts_beside_it() {
    let project = project();
    project.agent().sh(r#"blob=$(git rev-parse HEAD:src/a.rs)
        for entry in 100755,src/a.rs 120000,src/b.rs 100644,web/package.json 100644,web/tool.json 100644,data/tool.json
        do git update-index --add --cacheinfo "${entry%,*},$blob,${entry#*,}"; done; git commit -qm Shapes"#);
    assert_eq!(project.held(), ["src/a.rs", "src/b.rs", "web/package.json", "web/tool.json"]);
}

#[test]
fn a_switch_to_a_branch_with_another_skill_is_clean_on_both_sides() {
    let project = Project::in_git("put .claude/skills/a/SKILL.md one");
    project.real.sh("git switch -qc other; put .claude/skills/a/SKILL.md two; git commit -qam Two
                     git switch -q main");
    let agent = project.agent();
    agent.sh("git switch -q other");
    assert_eq!(project.held(), NONE);
    for side in [&agent, &project.real] {
        assert_eq!(side.sh("git status -sb; cat .claude/skills/a/SKILL.md"), "## other\ntwo");
    }
}

#[test]
fn a_stash_in_the_jail_works_with_a_tracked_env_example() {
    let project = Project::in_git("put .env.example KEY=; put src/a.rs one");
    project.real.sh("put .env KEY=private; put src/a.rs two; holdfs run -- git stash -q");
    assert_eq!(project.held(), NONE);
    let state = "git status -s; git stash show --name-only; cat .env .env.example";
    assert_eq!(project.real.sh(state), "?? .env\nsrc/a.rs\nKEY=private\nKEY=");
}

#[test]
fn a_hook_under_a_local_or_global_hooks_path_is_held_and_so_is_its_commit() {
    for scope in ["--local", "--global"] {
        let project = Project::in_git("put .githooks/pre-commit true; chmod +x .githooks/*");
        project.real.sh(&format!("git config {scope} core.hooksPath .githooks"));
        let edit = "put .githooks/pre-commit 'echo fired'; git commit -qam Hook 2>&1";
        assert_eq!(project.agent().sh(edit), "fired");
        assert_eq!(project.held(), [".githooks/pre-commit"]);
        assert_eq!(
            project.real.sh("git reset -q --hard; git commit -q --allow-empty -m Host 2>&1"),
            ""
        );
    }
}
