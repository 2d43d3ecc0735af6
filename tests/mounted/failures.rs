//! When the machine or the mount point is unfit, the error is clear and nothing is lost.

use std::fs;

use rustix::io::Errno;

use crate::harness::{NONE, Project, Snapshot, errno, in_namespace};

#[test]
fn missing_fusermount_is_named_with_its_package() {
    let project = Project::with("");
    // Root needs no fusermount3, so this is an ordinary user whoever runs the test.
    let holdfs = r#"FUSERMOUNT_PATH="$SCRATCH/missing/fusermount3" \
        unshare --user --map-user=1000 --map-group=1000 holdfs"#;
    project.real.exits(1, &format!(r#"{holdfs} mount "$IDE""#)).says("fusermount3").says("fuse3");
    project.real.exits(1, &format!("{holdfs} doctor"));
}

#[test]
fn root_mounts_without_fusermount() {
    in_namespace(|| {
        let project = Project::with("put notes.md text");
        let script = r#"export FUSERMOUNT_PATH="$SCRATCH/missing/fusermount3"
            holdfs mount "$IDE" >&2; cat "$IDE/notes.md"; holdfs unmount >&2"#;
        assert_eq!(project.real.sh(script), "text");
    });
}

#[test]
fn missing_fuse_device_is_named() {
    let project = Project::with("");
    project.agent().sh("put .exrc text");
    project.unmount();
    let holdfs = "bwrap --bind / / --dev /dev holdfs";
    project.real.exits(1, &format!(r#"{holdfs} mount "$IDE""#)).says("/dev/fuse").says("hint:");
    project.real.exits(1, &format!("{holdfs} doctor"));
    assert_eq!(project.held(), [".exrc"]);
}

#[test]
fn busy_view_stays_mounted_and_working() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .exrc text");
    let file = agent.open("notes.md");
    project.real.exits(1, "holdfs unmount").says("busy").says("hint:");
    agent.sh("echo more >> .exrc");
    drop(file);
    project.unmount();
    project.approve();
    assert_eq!(project.real.read(".exrc"), "text\nmore");
}

#[test]
fn mount_point_that_has_a_view_is_refused() {
    let project = Project::with("put notes.md text; mkdir ../other");
    let agent = project.agent();
    project.real.exits(1, r#"holdfs mount "$AGENT""#).says("mount").says("hint:");
    project.real.exits(1, r#"holdfs -C ../other mount "$AGENT""#).says("mount").says("hint:");
    assert_eq!(agent.read("notes.md"), "text");
}

#[test]
fn dead_view_refuses_writes_and_unmount_clears_it() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .exrc text");
    project.kill_daemon();
    assert_eq!(errno(fs::write(agent.path("notes.md"), "text")), Errno::NOTCONN);
    assert_eq!(project.real.sh("ls -A"), "");
    project.real.sh(r#"holdfs unmount "$AGENT""#);
    assert!(!project.is_mounted("agent"));
    assert_eq!(project.agent().read(".exrc"), "text");
}

#[test]
fn mounting_on_a_dead_view_clears_it_or_says_how() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .exrc text");
    project.kill_daemon();
    let outcome = project.real.spawn(r#"holdfs mount --view agent "$AGENT""#).wait();
    if outcome.code != Some(0) {
        outcome.says("holdfs unmount");
        project.unmount();
        project.agent();
    }
    assert_eq!(agent.read(".exrc"), "text");
    project.unmount();
    assert!(!project.is_mounted("agent"));
}

#[test]
fn mount_point_in_or_over_the_project_is_refused() {
    let project = Project::with("mkdir inner; ln -s real/inner ../alias");
    let before = Snapshot::of(&project.real);
    for point in [".", "inner", "inner/new", "..", "../alias"] {
        project.real.exits(1, &format!("holdfs mount {point}")).says("project");
    }
    assert_eq!(before.changed(), NONE);
}

#[test]
fn project_that_contains_the_home_or_the_state_directory_is_refused() {
    let project = Project::with("mkdir inner");
    let before = Snapshot::of(&project.real);
    project.real.exits(1, r#"HOME="$REAL/inner" holdfs mount "$IDE""#).says("home");
    project.real.exits(1, r#"XDG_STATE_HOME="$REAL/inner" holdfs mount "$IDE""#).says("state");
    assert_eq!(before.changed(), NONE);
}

#[test]
fn full_state_disk_fails_writes_and_loses_nothing() {
    in_namespace(|| {
        // A record that names these files is longer than one of a `mkdir` below, so it cannot fit
        // into the room that those leave.
        let dir = "long".repeat(60);
        let (notes, makefile) = (format!("{dir}/notes.md"), format!("{dir}/Makefile"));
        let project = Project::with(&format!("put {notes} old; put {makefile} old"));
        project.real.sh(r#"mount -t tmpfs -o size=2m state "$XDG_STATE_HOME""#);
        let agent = project.agent();
        agent.sh("put .exrc kept");
        let id = project.only_change().id;
        project.real.exits(1, "cat /dev/zero > ../state/filler").says("no space");

        // The journal's last page, and any reserve, still have room for some records.
        let refused = (0..20_000).find_map(|n| {
            fs::create_dir(agent.path(format!("d{n}"))).err().map(|error| (n, error))
        });
        let (made, error) = refused.expect("the journal fills");
        assert_eq!(Errno::from_io_error(&error), Some(Errno::NOSPC));
        assert!(!project.real.has(format!("d{made}")));

        let before = Snapshot::of(&project.real);
        assert_eq!(errno(fs::write(agent.path(&notes), "new")), Errno::NOSPC);
        assert_eq!(errno(fs::write(agent.path(&makefile), "new")), Errno::NOSPC);
        assert_eq!(errno(fs::remove_file(agent.path(&notes))), Errno::NOSPC);
        project.real.exits(1, &format!("holdfs approve {id}")).says("space");
        assert_eq!(agent.sh(&format!("cat {notes} {makefile} .exrc")), "old\nold\nkept");
        assert_eq!(before.changed(), NONE);

        project.real.sh("rm ../state/filler");
        agent.sh(&format!("put {notes} new"));
        project.unmount();
        project.real.sh(&format!("holdfs approve {id}; holdfs verify"));
        assert_eq!(project.real.sh(&format!("cat {notes} .exrc")), "new\nkept");
        assert!(project.log("").iter().filter(|record| record.op == "mkdir").count() >= made);
    });
}
