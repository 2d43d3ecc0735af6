//! Commits that carry something gated, from the queue to the decision.

use serde_json::{Value, json};

use crate::git_sync::{STATE, both_come_to, forked, is_at_rest};
use crate::harness::{Dir, NONE, Project};

const TASKS: &str = ".vscode/tasks.json";
const ADD: &str = "put .vscode/tasks.json first; git add .; git commit -qm Task";
const BRANCHES: &str = "git for-each-ref --format='%(refname:short) %(subject)' refs/heads";

/// The agent has made the commit `Task` on `main`.
fn waiting(setup: &str) -> (Project, Dir) {
    let (project, agent) = forked(setup);
    agent.sh(ADD);
    assert_eq!(project.held(), [TASKS]);
    (project, agent)
}

#[track_caller]
fn prints(project: &Project, command: &str, lines: &[&str]) {
    let text = project.real.sh(command);
    for line in lines {
        assert!(text.contains(line), "no {line:?} in:\n{text}");
    }
}

fn reject(project: &Project) {
    project.real.sh(&format!("holdfs reject {}", project.only_change().id));
}

#[test]
fn commits_wait_in_their_files_change_and_land_with_it() {
    let (project, agent) = waiting("");
    agent.sh("put .vscode/tasks.json second; put a.txt two; git commit -qam Again");
    let ids = agent.sh("git log -2 --format=%H");
    let (again, task) = ids.split_once('\n').unwrap();
    let why = "branch main waits with 2 commits, for .vscode/tasks.json";
    let lines = [format!("{}  Again", &again[..10]), format!("{}  Task", &task[..10])];
    prints(&project, "holdfs status", &["1 change held", why, &lines[0], &lines[1]]);
    prints(&project, "holdfs diff", &[why, &lines[0], &lines[1], "+first", "+second"]);
    let status: Value = serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap();
    let commits = &status["held"][0]["commits"][0];
    assert_eq!(
        json!([commits["ref"], commits["tip"], commits["count"], commits["carries"]]),
        json!(["refs/heads/main", again, 2, [TASKS]])
    );
    assert_eq!(project.real.sh(STATE), "main\nStart\n M a.txt");
    project.real.exits(1, &format!("git cat-file -e {task}"));

    project.approve();
    assert_eq!(project.real.sh(STATE), "main\nAgain\nTask\nStart");
    assert_eq!(project.real.read(TASKS), "second");
    is_at_rest(&project, &agent);
}

#[test]
fn branch_tag_and_stash_wait_together_and_others_land_past_them() {
    let (project, agent) = forked("");
    agent.sh(&format!(
        "git switch -qc plain; put a.txt two; git commit -qam Plain; git switch -qc topic main
         {ADD}; git tag v1; put .vscode/tasks.json stashed; git stash -q"
    ));
    let all = ["1 change held", "branch topic waits", "tag v1 waits", "the stash waits"];
    prints(&project, "holdfs status", &all);
    let refs = "git log --branches --format=%s | sort; git tag; git stash list --format=%gd";
    assert_eq!(project.real.sh(refs), "Plain\nStart");
    project.approve();
    assert_eq!(project.real.sh(refs), "Plain\nStart\nTask\nv1\nstash@{0}");
    assert_eq!(project.real.sh(STATE), "topic\nTask\nStart");
    is_at_rest(&project, &agent);
}

#[test]
fn new_commit_makes_a_new_id() {
    let (project, agent) = waiting("");
    let shown = project.only_change().id;
    agent.sh("put a.txt two; git commit -qam Later");
    project.real.exits(1, &format!("holdfs approve {shown}")).says("changed after");
    assert!(!project.real.has(TASKS));
    project.approve();
    assert_eq!(project.real.sh(STATE), "main\nLater\nTask\nStart");
}

#[test]
fn file_that_was_approved_first_does_not_ask_again_when_committed() {
    let (project, agent) = forked("");
    agent.sh("put .vscode/tasks.json first; git add .");
    project.approve();
    agent.sh("git commit -qm Task");
    both_come_to(&project, &agent, STATE, "main\nTask\nStart");
}

#[test]
fn rejected_commits_stay_in_the_view_to_be_amended() {
    let (project, agent) = waiting("");
    reject(&project);
    assert_eq!(project.held(), NONE);
    prints(
        &project,
        "holdfs status",
        &["branch main stays in the view: its commits were rejected"],
    );
    agent.comes_to(STATE, "main\nTask\nStart\n D .vscode/tasks.json");
    project.unmount();
    assert_eq!(project.held(), NONE);

    let agent = project.agent();
    agent.sh("git commit -qam Remove");
    assert_eq!(project.held(), [TASKS]);
    agent.sh("git reset -q HEAD~2; put a.txt two; git commit -qam Harmless");
    both_come_to(&project, &agent, STATE, "main\nHarmless\nStart");
    is_at_rest(&project, &agent);
}

#[test]
fn rejecting_the_git_directory_discards_the_commits() {
    let (project, agent) = waiting("");
    reject(&project);
    project.real.sh("git pack-refs --all; holdfs reject --yes .git");
    both_come_to(&project, &agent, STATE, "main\nStart");
    assert_eq!(agent.sh("git for-each-ref refs/holdfs"), "");
    is_at_rest(&project, &agent);
}

#[test]
fn both_sides_commits_survive_when_the_host_has_moved() {
    let (project, agent) = waiting("");
    project.real.sh("put b.txt two; git commit -qam Host");
    prints(&project, "holdfs status", &["so it lands as branch holdfs/main"]);
    let approve = format!("holdfs approve {} 2>&1", project.only_change().id);
    prints(&project, &approve, &["the commits are on branch holdfs/main"]);
    both_come_to(&project, &agent, BRANCHES, "holdfs/main Task\nmain Host");
    both_come_to(&project, &agent, STATE, "main\nHost\nStart\n?? .vscode/");
    is_at_rest(&project, &agent);

    project.real.sh("git stash -qu; git merge -q --no-edit holdfs/main");
    both_come_to(&project, &agent, "git --no-optional-locks status -s; cat .vscode/*", "first");
}

#[test]
fn commit_that_the_host_took_back_does_not_return_with_the_agents() {
    let (project, agent) = waiting("put a.txt two; git commit -qam Mistake");
    project.real.sh("git reset -q --hard HEAD~");
    project.approve();
    both_come_to(&project, &agent, BRANCHES, "holdfs/main Task\nmain Start");
}

#[test]
fn approved_files_go_to_their_own_branch_if_the_host_has_left_it() {
    for edit in ["put Makefile new", "rm Makefile", "put .vscode/tasks.json new"] {
        let (project, agent) = forked("put Makefile old; git add .; git commit -qm Make");
        agent.sh("git switch -qc feat");
        project.real.comes_to("git branch --show-current", "feat");
        agent.sh(&format!("{edit}; git add -A; git commit -qm Edit"));
        project.real.sh("git switch -q main");
        prints(&project, "holdfs diff", &["branch feat waits with 1 commit", "in commit"]);
        prints(&project, "holdfs approve --all --yes", &["the approved files are on branch feat"]);
        both_come_to(&project, &agent, STATE, "main\nMake\nStart");
        both_come_to(&project, &agent, BRANCHES, "feat Edit\nmain Make");
        assert!(!project.real.has(".vscode") && !agent.has(".vscode"));
        is_at_rest(&project, &agent);
    }
}

#[test]
fn approved_files_land_if_the_host_has_come_back_to_their_branch() {
    let (project, agent) = waiting("git branch other");
    project.real.sh("git switch -q other; holdfs status; git switch -q main");
    project.approve();
    both_come_to(&project, &agent, STATE, "main\nTask\nStart");
}

#[test]
fn file_that_the_agent_has_uncommitted_on_purpose_lands_in_the_work_tree() {
    let (project, agent) = waiting("");
    agent.sh("git branch backup; git reset -q HEAD~");
    project.approve();
    both_come_to(&project, &agent, STATE, "main\nStart\n?? .vscode/");
}

#[test]
fn host_that_has_gone_on_working_is_not_switched_to_the_approved_branch() {
    for (work, subjects) in [
        ("put b.txt mine; git commit -qm Mine b.txt", "Mine\nStart"),
        ("git switch -q main", "Start"),
    ] {
        let (project, agent) = forked("");
        // Until the locks go, no sync can land the switch before its commit.
        project.real.sh("touch .git/index.lock .git/HEAD.lock");
        agent.sh(&format!("git switch -q --detach; {ADD}; git switch -qc feat"));
        project.real.sh("rm .git/index.lock .git/HEAD.lock");
        prints(&project, "holdfs status", &["approving switches you to it"]);
        project.real.sh(work);
        assert!(!project.real.sh("holdfs status").contains("switches you"));
        assert_eq!(agent.sh("git branch --show-current"), "feat");
        project.approve();
        both_come_to(&project, &agent, STATE, &format!("main\n{subjects}"));
        assert_eq!(project.real.sh("git log -1 --format=%s feat"), "Task");
        is_at_rest(&project, &agent);
    }
}

#[test]
fn hosts_switch_wins() {
    let (project, agent) = forked("git branch other");
    agent.sh(&format!("git switch -q --detach; {ADD}; git switch -qc topic"));
    project.real.sh("git switch -q other");
    agent.comes_to(STATE, "other\nStart\n?? .vscode/");
    project.approve();
    both_come_to(&project, &agent, BRANCHES, "main Start\nother Start\ntopic Task");
    assert_eq!(project.real.sh("git branch --show-current"), "other");
}

#[test]
fn detached_commit_gets_a_branch_when_the_host_switches() {
    let (project, agent) = forked("git branch other");
    agent.sh(&format!("git switch -q --detach; {ADD}"));
    prints(&project, "holdfs status", &["HEAD waits with 1 commit"]);
    project.real.sh("git switch -q other");
    project.approve();
    let saved = "git log --format=%s --branches='holdfs/detached-*'";
    both_come_to(&project, &agent, saved, "Task\nStart");
}

#[test]
fn branch_whose_name_the_host_has_taken_says_so() {
    let (project, agent) = forked("");
    agent.sh(&format!("git switch -q --detach; {ADD}; git switch -qc fix"));
    project.real.sh("git branch fix/one");
    prints(&project, "holdfs status", &["the host's branch fix/one is in its way"]);
    agent.sh("git branch -m repair");
    project.approve();
    both_come_to(&project, &agent, BRANCHES, "fix/one Start\nmain Start\nrepair Task");
    is_at_rest(&project, &agent);
}

#[test]
fn approval_does_not_break_the_hosts_rebase() {
    let (project, agent) = waiting("put a.txt two; git commit -qam Draft");
    project.real.sh("GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~");
    let approve = format!("holdfs approve {}", project.only_change().id);
    prints(&project, &approve, &["branch main has to wait: the host's rebase is under way"]);
    project.real.sh("git commit -q --amend -m Final; git rebase --continue");
    both_come_to(&project, &agent, BRANCHES, "holdfs/main Task\nmain Final");
    is_at_rest(&project, &agent);
}

#[test]
fn pin_keeps_the_base_from_the_hosts_gc() {
    let (project, agent) =
        forked("git switch -qc base; put a.txt two; git commit -qam Base; git switch -q main");
    agent.sh(&format!("git switch -qc topic base; {ADD}"));
    project.unmount();
    project.real.sh("git branch -qD base; git reflog expire --expire=now --all
                     git gc -q --prune=now");
    project.approve();
    assert_eq!(project.real.sh(STATE), "topic\nTask\nBase\nStart");
    is_at_rest(&project, &project.agent());
}

#[test]
fn commits_wait_across_unmount_and_a_killed_daemon_and_land_without_one() {
    for stop in [Project::unmount, Project::kill_daemon] {
        let (project, _) = waiting("");
        let change = project.only_change();
        stop(&project);
        assert_eq!(project.only_change(), change);
        project.approve();
        assert_eq!(project.status().pid, None);
        assert_eq!(project.real.sh(&format!("{STATE}; git fsck")), "main\nTask\nStart");
    }
}

#[test]
fn commit_made_in_the_ide_view_waits_with_that_views_file() {
    let project = Project::in_git("put a.txt one");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh("put .vscode/tasks.json first; git add .");
    ide.sh("git commit -qm Task");
    project.approve();
    both_come_to(&project, &ide, STATE, "main\nTask\nStart");
}

#[test]
fn switch_waits_if_an_old_task_names_the_agents_work() {
    let (project, agent) = forked(
        "git switch -qc old; put .vscode/tasks.json 'sh build.txt'; git add .; git commit -qm Old
         git switch -q main",
    );
    agent.sh("put build.txt marker; git switch -q old");
    prints(&project, "holdfs status", &["HEAD waits: it would bring in .vscode/tasks.json"]);
    assert_eq!(project.real.sh(STATE), "main\nStart\n?? build.txt");
    project.approve();
    assert_eq!(project.real.sh(STATE), "old\nOld\nStart\n?? build.txt");
}

#[test]
fn with_hold_all_source_commits_and_switches_wait_even_after_the_run() {
    let project = Project::in_git("put a.txt one");
    for (work, before, after) in [
        ("git switch -qc topic; echo two > a.txt; git commit -qam Edit", "main", "topic"),
        ("git switch -q main", "topic", "main"),
    ] {
        let state = "git branch --show-current; git status -s";
        project.real.sh(&format!("holdfs run --hold-all -- sh -euc '{work}'"));
        assert_eq!(project.held(), ["a.txt"]);
        project.real.sh("holdfs run -- true");
        assert_eq!(project.real.sh(state), before);
        project.approve();
        assert_eq!(project.real.sh(state), after);
    }
}
