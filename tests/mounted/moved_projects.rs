//! State follows its project, and is not left to whatever takes the project's place.

use crate::harness::{NONE, Project};

/// It has a held file, a commit that waits for it, a rule, and a file in the jail's home.
fn used() -> Project {
    let project = Project::in_git("put a.md a");
    let work =
        "echo held > Makefile; git checkout -qb work; git add .; git commit -qm Work; touch ~/mark";
    project.real.sh(&format!("holdfs run -- sh -euc '{work}'"));
    project.real.sh(
        "holdfs run -- sh -c 'echo x > own.unknown'; holdfs approve own.unknown --always --yes",
    );
    project.unmount();
    project
}

/// Succeeds if the project has all that [`used`] gave it.
const HAS_ALL: &str = "holdfs explain own.unknown | grep -q always-
    holdfs run -- sh -euc 'test -e ~/mark; git rev-parse -q --verify work; grep held Makefile'
    holdfs approve Makefile --yes; grep held Makefile; git log -1 work | grep Work; holdfs verify";

/// Succeeds if it has none of that.
const HAS_NOTHING: &str = "holdfs status --check; lacks always- holdfs explain own.unknown
    holdfs run -- sh -euc 'test ! -e ~/mark -a ! -e Makefile; test -z \"$(git branch -l work)\"'";

const NEW_REPOSITORY: &str =
    "git init -q -b main real; git -C real commit -q --allow-empty -m Other";

/// Runs the `adopt` command that `status` suggests.
const ADOPT: &str = r#"$(holdfs status 2>&1 | grep -o 'holdfs adopt [^`]*')"#;

/// As version 0.1 wrote it.
fn forget_identity(project: &Project) {
    let manifest = project.status().state_dir.join("project.json");
    project.real.sh(&format!(r#"echo '{{"v":1,"root":"'"$REAL"'"}}' > '{}'"#, manifest.display()));
}

#[test]
fn a_moved_project_keeps_its_state_and_the_next_at_its_path_gets_none() {
    let project = used();
    project.scratch.sh(&format!("mv real moved; {NEW_REPOSITORY}"));
    project.real.exits(0, "holdfs status").says("an earlier directory at this path");
    project.real.sh(HAS_NOTHING);
    project.dir("moved").sh(&format!("mkdir sub; (cd sub; not holdfs status --check); {HAS_ALL}"));
    assert_eq!(project.real.exits(0, "holdfs status").stderr, "");
}

#[test]
fn a_copy_gets_nothing_and_cannot_take_the_state_of_the_original() {
    let project = used();
    project.scratch.sh("cp -a real copy");
    let copy = project.dir("copy");
    assert_eq!(copy.exits(0, "holdfs status").stderr, "");
    copy.sh(HAS_NOTHING);
    let adopt = format!("holdfs adopt '{}'", project.status().state_dir.display());
    copy.exits(1, &adopt).says("is still at");
    copy.exits(1, "holdfs adopt nothing").says("no state directory");
    assert_eq!(project.held(), ["Makefile"]);
}

#[test]
fn a_new_clone_at_the_same_path_gets_nothing() {
    let project = used();
    project.scratch.sh("git clone -q --bare real origin; rm -rf real; git clone -q origin real");
    project.real.sh(HAS_NOTHING);
}

#[test]
fn after_a_move_to_another_file_system_the_state_is_pointed_to_until_it_is_adopted() {
    let (project, elsewhere) = (used(), tempfile::tempdir_in("/dev/shm").unwrap());
    let moved = elsewhere.path().join("renamed");
    let there = |script: &str| format!("cd '{}'; {script}", moved.display());
    project.scratch.sh(&format!("mv real '{}'", moved.display()));
    project.scratch.exits(0, &there("holdfs run -- touch first.sh")).says("holdfs adopt real-");
    let adopted = project.scratch.exits(0, &there(ADOPT)).stderr;
    assert_eq!(project.scratch.exits(0, &there("holdfs status")).stderr, "");
    project.scratch.sh(&there(HAS_ALL));
    let back = adopted.split('`').nth(1).unwrap();
    project.scratch.sh(&there(&format!("{back}; holdfs status | grep first.sh")));
}

#[test]
fn state_with_no_identity_gets_one_at_its_first_use() {
    let project = used();
    forget_identity(&project);
    assert_eq!(project.held(), ["Makefile"]);
    project.scratch.sh("mv real moved; cd moved; not holdfs status --check");
}

#[test]
fn state_with_no_identity_is_pointed_to_and_not_left_to_a_younger_directory() {
    let project = used();
    forget_identity(&project);
    project.scratch.sh(&format!("mv real moved; {NEW_REPOSITORY}"));
    assert_eq!(project.held(), NONE);
    project.dir("moved").sh(&format!("{ADOPT}; {HAS_ALL}"));
}

#[test]
fn a_daemon_whose_project_has_moved_decides_but_starts_nothing() {
    let project = Project::in_git("put a.md a");
    project.agent().sh("put Makefile held");
    project.scratch.sh(&format!("mv real moved; {NEW_REPOSITORY}"));
    assert_eq!(project.real.sh("holdfs run -- ls"), "");
    let moved = project.dir("moved");
    moved.exits(1, "holdfs run -- true").says("was moved").says("holdfs unmount");
    moved.sh("holdfs approve Makefile --yes; test -e Makefile; holdfs unmount; holdfs run -- true");
}
