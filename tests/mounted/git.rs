//! Git in the views, and the hooks that it fires.

use rustix::process::{Signal, kill_process};

use crate::harness::{Dir, NONE, Place, Project, Snapshot, Workplace, eventually, in_both_places};

/// Whether a commit made in `dir` fired the hook.
fn hook_fires(dir: &Dir) -> bool {
    let commit = r#"git commit -q --allow-empty -m "In $PWD" 2>&1"#;
    dir.sh(commit).contains("hook fired")
}

#[test]
fn hook_fires_for_the_agent_at_once_and_for_others_after_approval() {
    let project = Project::in_git("put README.md text");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh(
        "cd .git/hooks; printf '#!/bin/sh\necho hook fired\n' > pre-commit; chmod +x pre-commit",
    );
    assert!(hook_fires(&agent));
    assert!(!hook_fires(&ide));
    assert!(!hook_fires(&project.real));
    assert_eq!(project.held(), [".git/hooks/pre-commit"]);
    project.approve();
    assert!(hook_fires(&project.real));
}

#[test]
fn commit_of_a_source_edit_reaches_the_host_and_holds_nothing() {
    let project = Project::in_git("put src/a.rs one");
    project.agent().sh("put src/a.rs two; put src/b.rs new; git add .; git commit -qm Edit");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git log --format=%s; git status -s; git fsck"), "Edit\nStart");
}

in_both_places!(commit_switch_stash_and_rebase_work_on_a_clone_of_this_project);
fn commit_switch_stash_and_rebase_work_on_a_clone_of_this_project(place: Place) {
    let project = Project::clone_of_holdfs();
    let before = Snapshot::of(&project.real);
    let agent = Workplace::new(&project, place, "");
    agent.sh("git switch -qc topic; echo '// topic' >> src/lib.rs; git commit -qam Topic");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git branch --show-current; tail -1 src/lib.rs"), "topic\n// topic");

    agent.sh("git switch -q main; echo '// main' >> src/main.rs; git commit -qam Main
              echo '// stashed' >> src/main.rs; git stash -q
              git switch -q topic; git rebase -q main; git stash pop -q; git gc -q");
    assert_eq!(project.held(), NONE);
    let state = "git log --format=%s; git status -sb; git stash list; tail -2 src/main.rs";
    let expected = "Topic\nMain\nStart\n## topic\n M src/main.rs\n// main\n// stashed";
    assert_eq!(agent.sh(state), expected);
    assert_eq!(project.real.sh(state), expected);
    project.real.sh("git fsck; holdfs verify");

    let gated = [".git/config", ".git/hooks", ".git/info/attributes", ".git/rebase-"];
    let mut changed = before.changed();
    changed
        .retain(|path| !path.starts_with(".git/") || gated.iter().any(|it| path.starts_with(it)));
    assert_eq!(changed, ["src/lib.rs", "src/main.rs"]);
}

#[test]
fn run_killed_after_git_add_leaves_no_placeholder_in_either_tree() {
    let project = Project::in_git("put src/a.rs one");
    let before = Snapshot::of(&project.real);
    let work = "echo new > src/b.rs; git add .; echo staged; sleep 600";
    let run = project.real.spawn(&format!("exec holdfs run -- sh -euc '{work}' > ../said"));
    eventually("git has staged", || {
        project.scratch.has("said") && project.scratch.read("said") == "staged"
    });
    let state = "git --no-optional-locks status -s --ignored; ls -A; find .git -name '*.lock'";
    let expected = "?? src/b.rs\n.git\nsrc";
    assert_eq!(project.real.sh(state), expected);

    kill_process(run.pid(), Signal::KILL).unwrap();
    eventually("the daemon exits", || project.status().pid.is_none());
    assert_eq!(project.real.sh(state), expected);
    assert_eq!(Workplace::new(&project, Place::Jail, "").sh(state), "A  src/b.rs\n.git\nsrc");
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), ["src/b.rs"]);
}

#[test]
fn host_commit_shows_in_the_view() {
    let project = Project::in_git("put README.md one");
    let agent = project.agent();
    let state = "git log --format=%s; git --no-optional-locks status -s";
    assert_eq!(agent.sh(state), "Start");
    project.real.sh("put README.md two; git commit -qam Host");
    eventually("the commit shows", || agent.spawn(state).wait().stdout == "Host\nStart");
}

#[test]
fn configuration_that_runs_a_program_is_held() {
    let project = Project::in_git("put README.md text");
    let (agent, ide) = (project.agent(), project.ide());
    assert_eq!(agent.sh("git config alias.mark '!echo marked'; git mark"), "marked");
    project.real.exits(1, "git config alias.mark");
    ide.exits(1, "git config alias.mark");
    assert_eq!(project.held(), [".git/config"]);
    assert!(!project.real.has(".git/config.lock"));
}

#[test]
fn deleting_the_git_directory_leaves_the_hosts_head_config_and_hooks() {
    let project = Project::in_git("put README.md text");
    project.real.sh("put .git/hooks/pre-commit check");
    let state = "cat .git/HEAD .git/config .git/hooks/pre-commit; git rev-parse --git-dir";
    let before = project.real.sh(state);
    project.agent().sh("rm -rf .git; not test -e .git");
    assert_eq!(project.real.sh(state), before);
    assert!(project.held().contains(&".git/hooks/pre-commit".into()));
}

#[test]
fn new_repository_whose_configuration_waits_is_one_change() {
    let project = Project::with("put lib/a.rs text");
    project
        .agent()
        .sh("cd lib; mkdir .git; git config -f .git/config alias.a b; git init -q; git add .; git commit -qm First");
    assert!(!project.real.has("lib/.git"));
    project.approve();
    assert_eq!(project.real.sh("cd lib; git log --format=%s; git fsck"), "First");
}
