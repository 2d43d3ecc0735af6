//! The agent view bound into a container, as docs/containers.md has it. Bubblewrap is the engine.

use crate::harness::{Project, eventually};

/// The page's own commands, with a script for the container's shell.
fn in_container(script: &str) -> String {
    let (_, section) =
        include_str!("../../docs/containers.md").split_once("## Bubblewrap").unwrap();
    let commands = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
    format!("{} -euc '{script}'", commands.trim_end())
}

#[test]
fn container_sees_its_own_writes_and_the_host_only_those_that_pass() {
    let project = Project::in_git("put src/a.rs old; put .env TOKEN=marker; put .gitignore .env");
    let seen = project.real.sh(&in_container(
        "echo new > src/a.rs; echo echo marker > .exrc
        cat .exrc; grep marker .env || echo refused; git status -s",
    ));
    assert_eq!(seen, "echo marker\nrefused\n M src/a.rs\n?? .exrc");
    assert_eq!(project.real.sh("cat src/a.rs; test ! -e .exrc"), "new");
    project.unmount();
    project.approve();
    assert_eq!(project.real.read(".exrc"), "echo marker");
}

#[test]
fn container_cannot_write_once_the_daemon_dies_and_the_next_has_what_was_held() {
    let project = Project::with("");
    // It waits by writing, because the kernel may answer reads from its cache.
    let container = project.real.spawn(&in_container(
        "echo marker > .exrc
        while touch ready.md; do sleep 0.02; done; touch late.md || echo refused",
    ));
    eventually("the container is ready", || project.real.has("ready.md"));
    project.kill_daemon();
    assert_eq!(container.wait().succeeded(), "refused");
    project.unmount();
    assert_eq!(project.real.sh(&in_container("cat .exrc")), "marker");
    assert_eq!(project.real.sh("ls -A"), "ready.md");
}
