//! `undo --to`, where a person has acted since the savepoint.

use holdfs::fs::jobs;
use holdfs::path::RelPath;
use holdfs::version::Side::Agent;
use holdfs::version::{Shape, Version};

use super::NONE;
use super::project::Project;
use crate::rig::{POLICY, process};
use crate::savepoints::{go_to, save};

#[test]
fn the_hosts_edit_to_a_held_file_stays_whether_or_not_the_merge_was_approved() {
    for is_approved in [false, true] {
        let project = Project::with("put Makefile a\nb\nc\nd\ne");
        project.agent("put Makefile A\nb\nc\nd\ne");
        let number = save(&project.rig, None);
        project.host("put Makefile a\nb\nc\nd\nE");
        assert!(!project.only_change().conflict());
        if is_approved {
            project.approve();
        }
        go_to(&project.rig, number);
        for change in project.rig.queue() {
            project.rig.approve(&change.id).unwrap();
        }
        assert_eq!(project.real().read("Makefile"), "A\nb\nc\nd\nE");
    }
}

#[test]
fn a_taken_file_stays_in_the_queue() {
    let project = Project::with("put Cargo.toml [package]");
    let number = save(&project.rig, None);
    project.agent("put target/report.html one; put Makefile all:");
    let path = RelPath::new("target/report.html").unwrap();
    jobs::take(&mut project.rig.core.job(), &POLICY, &path, &process()).unwrap();
    assert!(!go_to(&project.rig, number).skips_any());
    assert_eq!(project.held(), ["target/report.html"]);
}

#[test]
fn an_amended_change_is_skipped_until_it_is_decided() {
    let project = Project::with("");
    let number = save(&project.rig, None);
    project.agent("put Makefile agent");
    project.rig.disk.store().put_bytes(b"amended\n").unwrap();
    let (id, path) = (project.only_change().id, RelPath::new("Makefile").unwrap());
    let amendment = (id.as_str(), &path, Version::of(Shape::FILE, b"amended\n"));
    jobs::amend(&mut project.rig.core.job(), &POLICY, amendment, &process()).unwrap();
    assert!(go_to(&project.rig, number).skips_any());
    assert_eq!(project.view(Agent).read("Makefile"), "amended");

    project.rig.reject(&project.only_change().id);
    project.agent("put Makefile again");
    assert!(!go_to(&project.rig, number).skips_any());
    assert_eq!(project.held(), NONE);
}

#[test]
fn an_approved_version_is_replaced_only_after_another_approval() {
    let project = Project::with("put Makefile old");
    let number = save(&project.rig, None);
    project.agent("put Makefile new");
    project.approve();
    go_to(&project.rig, number);
    assert_eq!(project.real().read("Makefile"), "new");
    project.approve();
    assert_eq!(project.real().read("Makefile"), "old");
}
