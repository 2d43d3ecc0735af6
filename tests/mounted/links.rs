//! Symlinks and hard links: neither may carry bytes to a gated path or out of the project.

use std::io::Write;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use crate::harness::{NONE, Project, Snapshot};

#[test]
fn new_symlinks_work_for_the_agent_and_are_held() {
    let project = Project::with("put notes.md text; put ../outside.md out");
    let agent = project.agent();
    agent.sh(r#"ln -s notes.md in.md; ln -s "$SCRATCH/outside.md" out.md; ln -s .exrc env.md"#);
    assert_eq!(agent.sh("cat in.md out.md"), "text\nout");
    assert_eq!(project.held(), ["env.md", "in.md", "out.md"]);
    assert_eq!(project.real.sh("ls -A"), "notes.md");
    project.real.sh("holdfs diff out.md | grep outside.md; holdfs approve --yes in.md");
    assert_eq!(project.real.sh("readlink in.md"), "notes.md");
}

#[test]
fn write_through_a_symlink_is_judged_by_where_it_arrives() {
    let project =
        Project::with("put .exrc old; mkdir .claude; ln -s .exrc notes.md; ln -s .claude docs");
    let before = Snapshot::of(&project.real);
    project.agent().sh("echo new > notes.md; echo new > docs/guide.md");
    assert_eq!(project.held(), [".claude/guide.md", ".exrc"]);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn approval_does_not_follow_a_directory_that_became_a_symlink() {
    let project = Project::with("mkdir .vscode ../outside");
    project.agent().sh("put .vscode/tasks.json task");
    let id = project.only_change().id;
    project.real.sh("rmdir .vscode; ln -s ../outside .vscode");
    project.real.exits(1, &format!("holdfs approve {id}")).says(".vscode");
    assert_eq!(project.scratch.sh("ls -A outside"), "");
    assert_eq!(project.held(), [".vscode/tasks.json"]);
}

#[test]
fn open_directory_that_became_a_symlink_leads_nowhere_outside() {
    let project = Project::with("mkdir docs ../outside");
    project.agent().sh(r#"cd docs
        rmdir "$REAL/docs"; ln -s ../outside "$REAL/docs"
        (echo text > notes.md) || true"#);
    assert_eq!(project.scratch.sh("ls -A outside"), "");
}

#[test]
fn hard_links_between_passing_names_share_their_content() {
    let project = Project::with("put a.md one");
    let agent = project.agent();
    assert_eq!(agent.sh("ln a.md b.md; echo two >> b.md; cat a.md"), "one\ntwo");
    assert_eq!(agent.sh("stat -c %h a.md; test a.md -ef b.md"), "2");
    assert_eq!(project.real.sh("cat a.md b.md"), "one\ntwo\none\ntwo");
}

#[test]
fn link_to_a_gated_name_is_held_and_the_inode_number_stays() {
    let project = Project::with("put notes.md text");
    let agent = project.agent();
    let inode = agent.sh("stat -c %i notes.md");
    assert_eq!(agent.sh("ln notes.md .exrc; stat -c %i notes.md"), inode);
    assert_eq!(agent.sh("cat notes.md .exrc"), "text\ntext");
    assert_eq!(project.held(), [".exrc"]);
    assert!(!project.real.has(".exrc"));

    project.approve();
    agent.sh("echo more >> notes.md");
    assert_eq!(project.real.read(".exrc"), "text");
}

#[test]
fn linked_file_keeps_its_inode_number_when_copied_into_the_holding_area() {
    let project = Project::with("put package.json {}; put node_modules/a.js one");
    project.agent().sh("cd node_modules; inode=$(stat -c %i a.js)
        ln a.js b.js; echo two >> b.js
        test $(stat -c %i a.js) = $inode; test a.js -ef b.js; grep two a.js");
    assert_eq!(project.real.sh("cat node_modules/*"), "one");
}

#[test]
fn passing_name_linked_to_a_gated_file_carries_nothing_to_it() {
    let project = Project::with("put .exrc old");
    project.agent().sh("ln .exrc notes.md; echo new >> notes.md; chmod 600 notes.md");
    assert_eq!(project.real.sh("stat -c '%a %h' .exrc; cat .exrc"), "644 1\nold");
}

#[test]
fn links_that_the_host_made_carry_nothing_to_a_gated_or_outside_name() {
    for other in [".exrc", "../outside.md"] {
        for edit in ["echo new >> notes.md", "truncate -s 1 notes.md", "chmod 600 notes.md"] {
            let project = Project::with(&format!("put {other} old; ln {other} notes.md"));
            let agent = project.agent();
            agent.sh(edit);
            let describe = |name| format!("stat -c %a {name}; cat {name}");
            assert_eq!(project.real.sh(&describe(other)), "644\nold", "{other}: {edit}");
            assert_ne!(agent.sh(&describe("notes.md")), "644\nold", "{other}: {edit}");
        }
    }
}

#[test]
fn editing_a_file_linked_outside_replaces_it_with_a_copy() {
    let project = Project::with("put ../outside.md old; ln ../outside.md notes.md");
    project.agent().sh("echo new >> notes.md");
    assert_eq!(project.real.sh("stat -c %h notes.md; cat notes.md"), "1\nold\nnew");
    assert_eq!(project.held(), NONE);
}

#[test]
fn nameless_file_gets_the_verdict_of_the_name_it_is_linked_to() {
    let project = Project::with("");
    let agent = project.agent();
    for name in ["notes.md", ".exrc"] {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let fd = rustix::fs::open(&agent.root, flags, Mode::from(0o644)).unwrap();
        let mut file = std::fs::File::from(fd);
        file.write_all(b"before ").unwrap();
        let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        rustix::fs::linkat(CWD, source, CWD, agent.path(name), AtFlags::SYMLINK_FOLLOW).unwrap();
        file.write_all(b"after").unwrap();
    }
    assert_eq!(project.real.sh("ls -A; cat notes.md"), "notes.md\nbefore after");
    project.approve();
    assert_eq!(project.real.read(".exrc"), "before after");
}
