//! What the user's git has fetched on a remote's default branch counts as theirs, and nothing else.

use crate::harness::{Dir, NONE, Project};

const CI: &str = ".github/workflows/ci.yml";

/// A clone with one commit of the agent's. Since it was made, the origin has got an edit of the CI
/// file on `main` and another on `topic`.
fn behind() -> (Project, Dir) {
    let project = Project::with(&format!(
        r#"git init -q -b main ../origin; cd ../origin; put a.txt one; put {CI} old
        git add .; git commit -qm Start; git clone -q . "$REAL"
        git switch -qc topic; put {CI} unmerged; git commit -qam Topic
        git switch -q main; put {CI} merged; git commit -qam Merged"#
    ));
    let agent = project.agent();
    agent.sh("git switch -qc work; put a.txt two; git commit -qam Work");
    project.real.comes_to("git branch --show-current", "work");
    (project, agent)
}

fn fetch(project: &Project, arguments: &str) {
    project.real.sh(&format!("git fetch -q {arguments}"));
    project.status();
}

#[track_caller]
fn rebase_waits(project: &Project, agent: &Dir, onto: &str) {
    agent.sh(&format!("git rebase -q {onto}"));
    assert!(project.held().contains(&CI.into()));
    assert_eq!(project.real.read(CI), "old");
}

#[test]
fn a_rebase_on_what_the_user_fetched_asks_nothing_and_a_further_edit_does() {
    let (project, agent) = behind();
    fetch(&project, "");
    agent.sh("git rebase -q origin/main");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh(super::STATE), "work\nWork\nMerged\nStart");
    assert_eq!(project.real.read(CI), "merged");
    agent.sh(&format!("put {CI} own; git commit -qam Own"));
    assert_eq!(project.held(), [CI]);
}

#[test]
fn the_agents_own_fetch_does_not_count() {
    let (project, agent) = behind();
    agent.sh("git fetch -q");
    project.status();
    rebase_waits(&project, &agent, "origin/main");
}

#[test]
fn no_other_branch_counts_whatever_the_agent_does_to_the_remotes_refs() {
    for steps in [
        &["true"][..],
        &["git remote set-head origin topic"],
        &["git remote set-head origin -d", "git remote set-head origin topic"],
        &["git remote set-head origin -d", "git update-ref refs/remotes/origin/HEAD origin/topic"],
        &["git update-ref -m fetch refs/remotes/origin/main origin/topic"],
    ] {
        let (project, agent) = behind();
        fetch(&project, "");
        for step in steps {
            agent.sh(step);
            project.status();
        }
        rebase_waits(&project, &agent, "origin/topic");
    }
}

#[test]
fn a_default_branch_that_a_view_has_set_counts_only_once_the_user_sets_it() {
    let (project, agent) = behind();
    let log = ".git/logs/refs/remotes/origin/HEAD";
    assert!(project.real.has(log));
    for step in ["git remote set-head origin -d", "git update-ref refs/remotes/origin/HEAD main"] {
        agent.sh(step);
        project.status();
        assert!(!project.real.has(log));
    }
    project.real.sh("git remote set-head origin -a");
    fetch(&project, "");
    agent.sh("git rebase -q origin/main");
    assert_eq!((project.held(), project.real.read(CI)), (Vec::new(), "merged".into()));
}

#[test]
fn the_agent_cannot_have_the_user_fetch_another_branch_under_that_name() {
    let (project, agent) = behind();
    agent.sh("git config remote.origin.fetch +refs/heads/topic:refs/remotes/origin/main");
    assert_eq!(project.held(), [".git/config"]);
    fetch(&project, "");
    assert_eq!(project.real.sh("git log -1 --format=%s origin/main"), "Merged");
}

#[test]
fn a_remote_that_the_agent_added_does_not_count() {
    let (project, agent) = behind();
    agent.sh("git remote add fork https://example.invalid/fork");
    assert_eq!(project.held(), NONE);
    fetch(&project, "../origin topic:refs/remotes/fork/main");
    project.real.sh("git remote set-head fork main");
    project.status();
    rebase_waits(&project, &agent, "fork/main");
}
