//! The host and a view commit to one branch between two syncs.

use crate::git_sync::{STATE, both_come_to, forked};
use crate::harness::{Dir, Jail, Project};

/// The host's lock on its index keeps the view's commit from landing until the host has its own.
fn race(in_view: &str, on_host: &str) -> (Project, Dir) {
    let (project, agent) = forked("");
    project.real.sh("cp .git/index ../index; touch .git/index.lock");
    agent.sh(in_view);
    project.real.sh(&format!(
        "export GIT_INDEX_FILE=$SCRATCH/index; {on_host}; mv $GIT_INDEX_FILE .git/index; rm .git/index.lock"
    ));
    (project, agent)
}

#[test]
fn commits_to_different_files_end_up_on_top_of_each_other() {
    let (project, agent) = race(
        "put a.txt two; git commit -qam One --author 'A <a@b>'; put d/e.txt new; git rm -q a.txt
         git add d; git commit -qm Two",
        "put b.txt two; git commit -qm Host b.txt",
    );
    both_come_to(&project, &agent, STATE, "main\nTwo\nOne\nHost\nStart");
    let facts =
        "git fsck --strict --no-dangling; git branch; git ls-files; git log -1 --format=%an HEAD~";
    assert_eq!(project.real.sh(facts), "* main\nb.txt\nd/e.txt\nA");
    assert!(project.git_notes().contains("2 commits of the view landed on top"));
    // The view's reflogs still have the commits as they were first made.
    let first = agent.sh("git log -g --format='%H %gs' | grep -m1 'commit: Two' | cut -d' ' -f1");
    project.real.sh(&format!("git gc -q --prune=now; git cat-file -e {first}"));
    agent.sh("git fsck --strict --no-dangling");
}

#[test]
fn later_version_of_a_file_that_both_have_committed_wins() {
    let host =
        "git update-index --cacheinfo 100644,$(echo early | git hash-object -w --stdin),a.txt
        git commit -qm Host";
    let (project, agent) = race("put a.txt later; git commit -qam View", host);
    both_come_to(&project, &agent, STATE, "main\nView\nHost\nStart");
}

#[test]
fn commit_that_cannot_go_on_top_gets_a_branch_that_every_status_names() {
    for (in_view, on_host) in [
        ("put a.txt view; git commit -qam View", "put a.txt host; git commit -qam Host"),
        ("git commit -q --amend -m View", "git commit -q --allow-empty -m Host"),
    ] {
        let (project, _agent) = race(in_view, on_host);
        project.real.comes_to("git log -1 --format=%s holdfs/main", "View");
        let said = "on branch holdfs/main, since their own branch could not move";
        let mut jail = Jail::start(&project, "");
        assert!(jail.sh("holdfs status").contains(said));
        jail.end().says(said);
        project.unmount();
        assert!(project.real.sh("holdfs status").contains(said));
        project.real.sh("git merge -q --no-edit -s ours --allow-unrelated-histories holdfs/main");
        assert_eq!(project.git_notes(), "");
    }
}

#[test]
fn end_of_a_run_names_the_commits_that_stay_behind() {
    let project = Project::in_git("put a.txt one");
    project.real.sh("git commit -q --allow-empty -m More");
    let work =
        "git notes add -m Note; GIT_SEQUENCE_EDITOR=\"sed -i s/^pick/edit/\" git rebase -qi HEAD~";
    project
        .real
        .exits(0, &format!("holdfs run -- sh -euc '{work}'"))
        .says("only branches, tags and the stash land: refs/notes/commits")
        .says("until its rebase ends");
}
