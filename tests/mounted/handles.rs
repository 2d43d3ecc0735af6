//! Descriptors that stay open while their file crosses the gate.

use crate::harness::{NONE, Project};

#[test]
fn descriptor_follows_its_file_to_a_gated_name() {
    let project = Project::with("put .exrc old");
    let agent = project.agent();
    agent.sh("exec 3> notes.md; echo one >&3; mv notes.md .exrc; echo two >&3");
    assert_eq!(agent.read(".exrc"), "one\ntwo");
    assert_eq!(project.real.read(".exrc"), "old");
}

#[test]
fn descriptor_follows_its_directory_to_a_gated_name() {
    let project = Project::with("mkdir docs");
    let agent = project.agent();
    agent.sh("exec 3> docs/a.md; echo one >&3; mv docs .claude; echo two >&3");
    assert_eq!(agent.read(".claude/a.md"), "one\ntwo");
    assert!(!project.real.has(".claude"));
}

#[test]
fn descriptor_follows_its_file_to_a_passing_name() {
    let project = Project::with("");
    project.agent().sh("exec 3> .tmp1; echo one >&3; mv .tmp1 notes.md; echo two >&3");
    assert_eq!(project.real.read("notes.md"), "one\ntwo");
    assert_eq!(project.held(), NONE);
}

#[test]
fn descriptor_is_held_once_its_file_is_executable() {
    let project = Project::with("mkdir src");
    let agent = project.agent();
    agent.sh("exec 3> src/a.py; echo one >&3; chmod +x src/a.py; echo two >&3");
    assert_eq!(agent.read("src/a.py"), "one\ntwo");
    assert_eq!(project.real.read("src/a.py"), "one");
}

#[test]
fn descriptor_carries_nothing_to_where_the_host_moved_its_file() {
    for destination in [".exrc", "../outside.md"] {
        let project = Project::with("");
        project.agent().sh(&format!(
            r#"exec 3> notes.md; echo one >&3
            (cd "$REAL"; mv notes.md {destination})
            while ls | grep -q notes.md; do sleep 0.01; done
            echo two >&3 || true"#
        ));
        assert_eq!(project.real.read(destination), "one", "{destination}");
    }
}

#[test]
fn descriptor_kept_over_an_approval_cannot_write_to_the_landed_file() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh(r#"exec 3> .exrc; echo one >&3
        holdfs -C "$REAL" approve --yes --all 3>&-
        echo two >&3"#);
    assert_eq!(project.real.read(".exrc"), "one");
    assert_eq!(agent.read(".exrc"), "one\ntwo");
    assert_eq!(project.held(), [".exrc"]);
}

#[test]
fn reader_sees_writes_made_after_its_file_was_copied() {
    let project = Project::with("put .exrc one");
    assert_eq!(project.agent().sh("exec 3< .exrc; echo two >> .exrc; cat <&3"), "one\ntwo");
}

#[test]
fn deleted_file_stays_usable_through_its_descriptors() {
    let project = Project::with("put notes.md one; put .exrc one");
    let agent = project.agent();
    for name in ["notes.md", ".exrc"] {
        let script = format!("exec 3>> {name} 4< {name}; rm {name}; echo two >&3; cat <&4");
        assert_eq!(agent.sh(&script), "one\ntwo", "{name}");
    }
    assert_eq!(project.real.sh("ls -A; cat .exrc"), ".exrc\none");
}
