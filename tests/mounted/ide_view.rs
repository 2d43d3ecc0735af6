//! The IDE view: writes are gated as the agent's are, and reads give only what is approved.

mod files;

use std::fs;

use rustix::io::Errno;

use crate::harness::{NONE, Project, Snapshot, errno, eventually};

#[test]
fn held_edit_reads_as_the_approved_content_until_it_lands() {
    let project = Project::with("put .exrc old");
    let (agent, ide) = (project.agent(), project.ide());
    assert_eq!(ide.read(".exrc"), "old");
    agent.sh("put .exrc 'new and longer'; chmod +x .exrc; cat .exrc");
    assert_eq!(ide.sh("stat -c '%a %s' .exrc; cat .exrc"), "644 4\nold");
    project.approve();
    assert_eq!(ide.sh("stat -c %a .exrc; cat .exrc"), "755\nnew and longer");
}

#[test]
fn held_name_with_no_real_file_can_be_seen_but_not_read_or_run() {
    let project = Project::with("");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh("put run.sh 'echo ran'; chmod +x run.sh");
    assert_eq!(ide.sh("ls; stat -c %a run.sh"), "run.sh\n644");
    assert_eq!(errno(fs::read(ide.path("run.sh"))), Errno::ACCESS);
    ide.exits(126, "./run.sh");
    project.approve();
    assert_eq!(ide.sh("./run.sh"), "ran");
}

#[test]
fn held_symlink_cannot_be_followed() {
    let project = Project::with("put notes.md text");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh("ln -s notes.md .exrc");
    assert_eq!(errno(fs::read(ide.path(".exrc"))), Errno::ACCESS);
}

#[test]
fn own_held_write_reads_back_as_approved_and_reaches_the_agent() {
    let project = Project::with("put .exrc old");
    let (agent, ide) = (project.agent(), project.ide());
    assert_eq!(agent.read(".exrc"), "old");
    assert_eq!(ide.sh("exec 3< .exrc; put .exrc new; cat .exrc - <&3"), "old\nold");
    eventually("the agent sees the write", || agent.read(".exrc") == "new");
    assert_eq!(project.real.read(".exrc"), "old");
    project.approve();
    assert_eq!(ide.read(".exrc"), "new");
}

#[test]
fn each_style_of_save_succeeds_and_is_one_change() {
    for save in [
        "put .exrc new",
        "put .tmp1 new; stat .tmp1; chmod 644 .tmp1; mv .tmp1 .exrc",
        "mv .exrc .exrc~; put .exrc new; chmod 644 .exrc; rm .exrc~",
        "rm .exrc; set -C; put .exrc new",
        "sed -i s/old/new/ .exrc",
    ] {
        let project = Project::with("put .exrc old");
        let before = Snapshot::of(&project.real);
        let ide = project.ide();
        ide.sh(save);
        assert_eq!(ide.read(".exrc"), "old", "{save}");
        assert_eq!(project.only_change().paths, [".exrc"], "{save}");
        assert_eq!(before.changed(), NONE, "{save}");
        project.approve();
        assert_eq!(project.real.read(".exrc"), "new", "{save}");
    }
}

#[test]
fn passing_file_renamed_onto_a_gated_name_is_not_read_there() {
    let project = Project::with("put .exrc old; put notes.md new");
    assert_eq!(project.ide().sh("cat notes.md; mv notes.md .exrc; cat .exrc"), "new\nold");
}

#[test]
fn directory_renamed_to_a_gated_name_is_not_read_there() {
    let project = Project::with("put docs/a.md new");
    let ide = project.ide();
    ide.sh("cat docs/a.md; mv docs .claude");
    assert_eq!(errno(fs::read(ide.path(".claude/a.md"))), Errno::ACCESS);
}

#[test]
fn write_over_unread_held_content_keeps_both_as_alternatives() {
    let project = Project::with("put .exrc old");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh("put .exrc from-agent");
    ide.sh("echo from-editor >> .exrc");
    assert_eq!(project.held(), [".exrc", ".exrc"]);
    assert_eq!(agent.read(".exrc"), "from-agent");

    let is_editors = |id: &str| project.real.sh(&format!("holdfs diff {id}")).contains("+from-e");
    let mut ids = project.status().held.into_iter().map(|change| change.id);
    let id = ids.find(|id| is_editors(id)).unwrap();
    project.real.sh(&format!("holdfs approve {id}"));
    assert_eq!(project.real.read(".exrc"), "old\nfrom-editor");
    assert!(project.held() == [".exrc"] || project.can_recover("from-agent"));
}

#[test]
fn passing_edits_in_one_view_show_in_the_other() {
    let project = Project::with("put notes.md start");
    let (agent, ide) = (project.agent(), project.ide());
    for (writer, reader, text) in [(&agent, &ide, "agent"), (&ide, &agent, "edits")] {
        reader.sh("ls; cat notes.md");
        writer.sh(&format!("put notes.md {text}; put {text}.md new"));
        eventually("the edit shows", || reader.read("notes.md") == text);
        eventually("the new file is listed", || reader.sh("ls").contains(text));
    }
}
