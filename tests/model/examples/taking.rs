//! `take`: private files get into the queue.

use holdfs::error::Result;
use holdfs::fs::jobs::{self, Taken};
use holdfs::path::RelPath;
use holdfs::version::Side::Agent;

use super::NONE;
use super::project::{Project, paths};
use crate::rig::{POLICY, process};

fn take(project: &Project, path: &str) -> Result<Taken> {
    jobs::take(&mut project.rig.core.job(), &POLICY, &RelPath::new(path).unwrap(), &process())
}

fn built() -> Project {
    let project = Project::with("put Cargo.toml [package]");
    project.agent("put target/cov/index.html one; put target/cov/a.html a; put target/app.d x");
    assert_eq!(project.held(), NONE);
    project
}

#[test]
fn part_of_a_private_tree_becomes_one_change_and_lands_only_when_approved() {
    let project = built();
    let change = take(&project, "target/cov").unwrap().change.unwrap();
    assert_eq!(paths(&change), ["target/cov/a.html", "target/cov/index.html"]);
    assert!(!project.real().has("target"));

    project.agent("put target/cov/index.html later");
    project.rig.approve(&change.id).unwrap();
    let landed = ["Cargo.toml=[package]", "target/cov/a.html=a", "target/cov/index.html=one"];
    assert_eq!(project.real().files(), landed);
    assert_eq!(project.view(Agent).read("target/cov/index.html"), "later");
    assert_eq!(project.held(), NONE);
    assert!(take(&project, "target/cov/a.html").unwrap().change.is_none());
    project.rig.disk.verify();
}

#[test]
fn taking_again_replaces_the_change_and_a_rejection_leaves_the_private_files() {
    let project = built();
    let first = take(&project, "target/cov").unwrap().change.unwrap();
    project.agent("rm target/cov; put target/cov/index.html two; put target/cov/b.html b");
    take(&project, "target/cov").unwrap();
    assert!(project.rig.approve(&first.id).is_err());
    let second = project.only_change();
    assert_eq!(paths(&second), ["target/cov/b.html", "target/cov/index.html"]);
    project.rig.reject(&second.id);
    assert_eq!(project.view(Agent).names("target/cov"), ["b.html", "index.html"]);
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_file_that_would_run_keeps_its_own_rule_and_gits_data_is_left_out() {
    let project = built();
    project.agent("put target/cov/.vscode/tasks.json task; put target/cov/.git/config pager");
    let Taken { change, left_out } = take(&project, "target/cov").unwrap();
    let change = change.unwrap();
    assert_eq!((change.rule.id.as_str(), change.edits.len(), left_out), ("vscode-tasks", 3, 1));
}

#[test]
fn the_hosts_later_edit_is_a_conflict() {
    let project = built();
    let change = take(&project, "target/app.d").unwrap().change.unwrap();
    project.host("put target/app.d host");
    assert!(project.rig.approve(&change.id).is_err());
    assert_eq!(project.real().read("target/app.d"), "host");
}

#[test]
fn what_cannot_be_taken_is_refused_with_the_cause() {
    let project = built();
    project.agent("put Makefile all:; put notes.md plain");
    project.host("mkdir target/app.d");
    let view = project.rig.view(Agent);
    let writer = view.open("target/cov/a.html", libc::O_WRONLY).unwrap();
    view.write(writer, Some(0), "half").unwrap();
    for (path, says) in [
        ("Makefile", "is held, not private"),
        ("notes.md", "no private file"),
        ("missing", "no private file"),
        (".git/index", "git's data"),
        ("target/app.d", "has a directory"),
        ("target/cov", "target/cov/a.html is being written"),
    ] {
        let refusal = take(&project, path).unwrap_err();
        assert!(refusal.message.contains(says) && refusal.hint.is_some(), "{refusal:?}");
    }
    assert_eq!(project.held(), ["Makefile"]);
    view.close(writer);
    assert!(take(&project, "target/cov").unwrap().change.is_some());
}

#[test]
fn a_report_that_is_written_again_stays_private_beside_its_taken_copy() {
    let project = Project::with("put .gitignore *.xml");
    project.agent("put coverage.xml one");
    let taken = take(&project, "coverage.xml").unwrap().change.unwrap();
    project.agent("rm coverage.xml; put coverage.xml two");
    assert_eq!(project.only_change().id, taken.id);
    project.approve();
    assert_eq!(project.real().read("coverage.xml"), "one");
}

#[test]
fn a_copy_does_not_replace_the_persons_own_held_save() {
    let project = Project::in_git("put .gitignore *.qqzz", "");
    project.agent("put a.qqzz agent");
    project.ide("put a.qqzz person");
    assert!(take(&project, "a.qqzz").unwrap_err().message.contains("your own change"));
    project.approve();
    assert_eq!(project.real().read("a.qqzz"), "person");
}

#[test]
fn a_private_file_that_git_stops_ignoring_conflicts_with_the_hosts() {
    let project = Project::in_git("put .gitignore *.qqzz", "");
    project.agent("put a.qqzz agent");
    project.host("put a.qqzz host; put .gitignore other");
    project.rig.wait(100);
    assert!(project.only_change().conflict());
}
