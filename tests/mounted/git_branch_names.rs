//! A script that a hook runs is gated wherever that hook is: in the real tree, on a branch or in
//! the commit that is being judged.

use crate::git_sync::{STATE, both_come_to};
use crate::harness::{Dir, NONE, Project};

/// A tracked hook that reaches `tools/gen.js` through a second script. By their names, both scripts pass.
const HOOK: &str = r#"put .githooks/post-checkout '#!/bin/sh
. tools/setup.js'; chmod +x .githooks/*
git add .; git commit -qm Hook"#;
const PLANT: &str = r#"echo "touch $SCRATCH/marker" > tools/gen.js"#;
/// Runs the hook of the current branch, and those of the others.
const USE: &str = "git checkout -q; for branch in $(git branch --format='%(refname:short)'); do
    git switch -q $branch || true; done; git switch -q main || true";

fn project(setup: &str) -> Project {
    let project = Project::in_git(
        "put tools/setup.js 'sh tools/gen.js'; put tools/gen.js true; put a.txt one",
    );
    project.real.sh(&format!("git config core.hooksPath .githooks; git tag start; {setup}"));
    project
}

/// Runs each script in a mount of its own, and then the host's git. Without holdfs the marker runs.
#[track_caller]
fn is_stopped(setup: &str, runs: &[&str], between: &str, afterwards: &str) -> Project {
    let play = |project: &Project, run: &dyn Fn(&str)| {
        for (number, script) in runs.iter().enumerate() {
            run(script);
            if number == 0 {
                project.real.sh(between);
            }
        }
        project.real.sh(&format!("rm -f $SCRATCH/marker; {afterwards}"));
        project.scratch.has("marker")
    };
    let plain = project(setup);
    assert!(play(&plain, &|script| drop(plain.real.sh(script))), "it does not run without holdfs");
    let guarded = project(setup);
    let in_view = |script: &str| {
        guarded.agent().sh(script);
        guarded.unmount();
    };
    assert!(!play(&guarded, &in_view), "the marker has run");
    assert_ne!(guarded.held(), NONE);
    guarded
}

#[test]
fn script_stays_gated_on_a_commit_from_before_its_hook() {
    let project = is_stopped(HOOK, &["git switch -q --detach start", PLANT], "", USE);
    assert_eq!(project.held(), ["tools/gen.js"]);
}

#[test]
fn merge_in_a_second_run_does_not_put_an_earlier_commit_under_the_hook() {
    let plant = format!("{PLANT}; git commit -qam Plant");
    let runs = ["git switch -qc old start", &plant, "git merge -q --no-edit main"];
    is_stopped(HOOK, &runs, "", "git checkout -q");
}

#[test]
fn commit_from_another_work_tree_is_judged_by_the_hook_of_its_own_branch() {
    let setup = format!("git switch -qc dev; {HOOK}; git switch -q main");
    let run = format!(
        "git worktree add -q $TMPDIR/dev dev; (cd $TMPDIR/dev; {PLANT}; git commit -qam Plant)
         git worktree remove $TMPDIR/dev"
    );
    let project = is_stopped(&setup, &[&run], "", USE);
    let explained = project.real.sh("holdfs explain tools/gen.js; holdfs scan");
    assert!(explained.contains("from    branch dev"), "{explained}");
}

#[test]
fn commit_is_judged_by_its_own_hook_though_no_branch_has_that() {
    let setup = format!("{HOOK}; git tag hooked; git revert --no-edit HEAD");
    let run = format!(
        "git worktree add -qb old $TMPDIR/old hooked; (cd $TMPDIR/old; {PLANT}; git commit -qam Plant)
         git worktree remove $TMPDIR/old"
    );
    is_stopped(&setup, &[&run], "", USE);
}

#[test]
fn hook_that_the_agent_has_reset_away_goes_on_naming_its_script() {
    let setup = format!("{HOOK}; git update-ref refs/remotes/origin/main HEAD");
    let runs = ["git reset -q --hard start", PLANT];
    is_stopped(&setup, &runs, "", &format!("git merge -q origin/main; {USE}"));
}

#[test]
fn switch_to_an_old_hook_waits_for_a_script_that_was_written_unseen() {
    let setup = format!("{HOOK}; git tag hooked; git revert --no-edit HEAD");
    let project =
        is_stopped(&setup, &[PLANT, "git switch -q --detach hooked"], "", "git checkout -q");
    assert!(project.real.sh("holdfs diff").contains("/marker"));
    project.approve();
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Hook");
}

#[test]
fn branch_that_was_written_before_the_hook_came_is_not_trusted_afterwards() {
    let first = format!("git switch -qc early; {PLANT}; git commit -qam Plant; git switch -q main");
    let untracked =
        "put .git/post-checkout '#!/bin/sh\nsh tools/gen.js'; chmod +x .git/post-checkout
        git config core.hooksPath .git";
    for (hook, second) in [
        (HOOK, "git merge -q --no-edit early"),
        (HOOK, "git cherry-pick early"),
        (HOOK, "git switch -q early; git rebase -q main"),
        (untracked, "git switch -q early"),
        (untracked, "git reset -q --hard early"),
    ] {
        let project = is_stopped("", &[&first, second], hook, "git checkout -q");
        assert!(project.real.sh("holdfs diff").contains("/marker"), "{second}");
        project.approve();
        assert_eq!(project.held(), NONE, "{second}");
    }
}

#[test]
fn edit_that_the_user_committed_unread_does_not_reach_a_later_hook() {
    let between =
        format!("git commit -qam Unread; git switch -qc hooked start; {HOOK}; git switch -q main");
    is_stopped("", &[PLANT, "git merge -q --no-edit hooked"], &between, "git checkout -q");
}

#[test]
fn users_own_versions_of_a_named_script_move_between_branches_unasked() {
    let project = project(&format!(
        "{HOOK}; git switch -qc dev; put tools/gen.js ': dev'; git commit -qam Dev; git switch -q main"
    ));
    let agent = project.agent();
    for (script, state) in [
        ("git switch -q dev", "dev\nDev\nHook\nStart"),
        ("git switch -q main", "main\nHook\nStart"),
        ("git switch -q --detach start", "Start"),
        ("git switch -q main; git merge -q dev", "main\nDev\nHook\nStart"),
    ] {
        agent.sh(script);
        assert_eq!(project.held(), NONE, "{script}");
        both_come_to(&project, &agent, STATE, state);
    }
}

#[test]
fn names_follow_the_hosts_branches_while_a_view_is_mounted() {
    let project = project("");
    let agent: Dir = project.agent();
    let verdict = "holdfs explain tools/gen.js | head -c 4";
    agent.sh("put a.txt two");
    project.real.comes_to(verdict, "pass");
    project.real.sh(&format!("git worktree add -qb a/dev ../dev; cd ../dev; {HOOK}"));
    project.real.comes_to(verdict, "hold");
    project.real.sh("git worktree remove ../dev; git branch -qD a/dev");
    project.real.comes_to(verdict, "pass");
}

/// The hook is in the history of `main`, and on no branch's tip.
const OLD_HOOK: &str = "git tag hooked; git revert --no-edit HEAD";

#[test]
fn switch_to_an_old_hook_waits_for_a_script_that_is_still_open_or_has_been_formatted() {
    let (setup, switch) = (format!("{HOOK}; {OLD_HOOK}"), "git switch -q --detach hooked");
    is_stopped(&setup, &[PLANT, switch], "echo >> tools/gen.js", "git checkout -q");

    let project = project(&setup);
    let open = format!("exec 3> tools/gen.js; echo true again >&3; {switch}; sleep 0.5");
    project.agent().sh(&open);
    assert_eq!(project.real.sh("git branch --show-current"), "main");
    assert_ne!(project.held(), NONE);
}

#[test]
fn branch_that_is_pointed_at_an_old_hook_waits_for_a_script_that_was_written_unseen() {
    let setup = format!("{HOOK}; {OLD_HOOK}; git branch dev");
    for branch in ["dev", "new"] {
        let project =
            is_stopped(&setup, &[&format!("{PLANT}; git branch -f {branch} hooked")], "", USE);
        assert!(project.real.sh("holdfs diff").contains("/marker"));
        project.approve();
        assert_eq!(project.real.sh(&format!("git log -1 --format=%s {branch}")), "Hook");
        assert_eq!(project.held(), NONE);
    }
}

#[test]
fn branch_with_an_old_hook_waits_for_a_script_in_a_linked_work_tree() {
    let setup = format!("{HOOK}; {OLD_HOOK}; git worktree add -q linked");
    let run = format!("(cd linked; {PLANT}); git branch new hooked");
    is_stopped(&setup, &[&run], "", "cd linked; git switch -q new || true; git checkout -q");
}

#[test]
fn hook_that_the_agent_has_dropped_by_way_of_a_detached_head_goes_on_naming_its_script() {
    let setup = format!("{HOOK}; git update-ref refs/remotes/origin/main HEAD");
    let runs = [
        "git switch -q --detach",
        "git branch -f main start",
        "put a.txt two; git switch -q main",
        PLANT,
    ];
    is_stopped(&setup, &runs, "", &format!("git merge -q origin/main; {USE}"));
}

#[test]
fn hook_of_another_branch_is_followed_through_untracked_scripts() {
    let setup = r#"echo local > .git/info/exclude; put local/a.sh 'sh local/b.sh'
        put local/b.sh 'sh tools/gen.js'; git switch -qc dev
        put .githooks/post-checkout '#!/bin/sh
sh local/a.sh'; chmod +x .githooks/*; git add .; git commit -qm Hook; git switch -q main"#;
    let project = is_stopped(setup, &[PLANT], "", USE);
    project.agent().sh("put a.txt two");
    project.real.sh("put local/b.sh 'sh tools/other.js'");
    project.real.comes_to("holdfs explain tools/other.js | head -c 4", "hold");
}
