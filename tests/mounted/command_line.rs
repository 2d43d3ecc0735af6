//! Exit statuses, finding the project, and the life of a mount.

use std::path::Path;

use rustix::process::{Signal, kill_process};

use crate::harness::{NONE, Project, eventually};

#[test]
fn misuse_exits_with_two() {
    let project = Project::with("");
    for arguments in
        ["", "nonsense", "status --nonsense", "mount --view other", "approve", "explain"]
    {
        project.real.exits(2, &format!("holdfs {arguments}"));
    }
}

#[test]
fn refusal_exits_with_one_and_names_its_subject() {
    let project = Project::with("");
    project.agent().sh("put .exrc text");
    for command in ["approve", "reject", "diff"] {
        project.real.exits(1, &format!("holdfs {command} 0123456789")).says("0123456789");
    }
    project.real.exits(1, "holdfs -C missing status").says("missing");
}

#[test]
fn status_check_fails_while_anything_is_held() {
    let project = Project::with("");
    project.real.sh("holdfs status --check");
    project.agent().sh("put .exrc text");
    project.real.exits(1, "holdfs status --check");
    project.approve();
    project.real.sh("holdfs status --check");
}

#[test]
fn doctor_passes_on_a_machine_that_can_mount() {
    let report = Project::with("").real.sh("holdfs doctor");
    assert!(report.contains("/dev/fuse"), "{report}");
}

#[test]
fn explain_gives_one_verdict_per_path_with_or_without_a_daemon() {
    let project = Project::with("put package.json {}");
    let paths = ["src/a.rs", ".vscode/tasks.json", "node_modules/a.js", "src/a.qqzz"];
    let check = |arguments: &str| {
        let lines = project.explain(arguments);
        assert!(lines.iter().map(|line| &line.path).eq(paths), "{lines:#?}");
        let verdicts: Vec<_> = lines.iter().map(|line| &line.verdict).collect();
        assert_eq!(verdicts, ["pass", "hold", "private", "hold"]);
        assert_eq!(lines[3].rule, "unknown");
    };
    check(&paths.join(" "));
    project.agent();
    check(&format!("--stdin <<END\n{}\nEND", paths.join("\n")));
}

#[test]
fn mount_makes_a_mount_point_and_prints_it_alone() {
    let project = Project::with("put notes.md text");
    // The substitution ends only if the daemon has let go of the pipe.
    let outcome = project.real.exits(0, r#"view=$(holdfs mount); echo "$view""#);
    outcome.says(project.real.root.to_str().unwrap());
    let view = project.dir(&outcome.stdout);
    assert!(Path::new(&outcome.stdout).is_absolute() && project.is_mounted(&outcome.stdout));
    assert_eq!(view.sh("put .exrc held; cat .exrc notes.md"), "text");
}

#[test]
fn mounting_again_prints_the_same_mount_point() {
    let project = Project::with("");
    for mount in ["holdfs mount", r#"holdfs mount "$IDE""#] {
        let first = project.real.sh(mount);
        assert!(project.is_mounted(&first));
        assert_eq!(project.real.sh(mount), first);
    }
    project.real.exits(1, r#"holdfs mount "$IDE" --view agent"#).says("busy");
    project.scratch.exits(1, r#"mkdir other; holdfs -C other mount "$IDE""#).says("busy");
}

#[test]
fn agent_view_comes_with_a_warning_about_editors() {
    let project = Project::with("");
    project.real.exits(0, r#"holdfs mount --view agent "$AGENT""#).says("editor");
}

#[test]
fn views_share_a_daemon_that_ends_with_the_last_of_them() {
    let project = Project::with("put notes.md text");
    let agent = project.agent();
    let pid = project.status().pid;
    project.ide();
    project.real.sh(r#"holdfs unmount "$IDE""#);
    assert!(pid.is_some() && !project.is_mounted("ide"));
    assert_eq!((project.status().pid, agent.read("notes.md")), (pid, "text".into()));
    project.real.sh(r#"holdfs unmount "$AGENT""#);
    eventually("the daemon exits", || project.status().pid.is_none());
}

#[test]
fn mounts_started_together_share_one_daemon() {
    let project = Project::with("");
    project.real.sh(r#"holdfs mount "$IDE" & holdfs mount --view agent "$AGENT"; wait $!"#);
    project.scratch.sh("put agent/.exrc a; put ide/Makefile b");
    assert_eq!(project.held(), [".exrc", "Makefile"]);
}

#[test]
fn foreground_mount_lasts_until_unmount_or_a_signal() {
    for signal in [None, Some(Signal::TERM), Some(Signal::INT)] {
        let project = Project::with("");
        let mut job = project.real.spawn(r#"exec holdfs mount --foreground "$IDE" > ../printed"#);
        eventually("the path is printed", || {
            project.is_mounted("ide") && project.scratch.read("printed").ends_with("/ide")
        });
        project.dir("ide").sh("put .exrc text");
        assert!(job.is_running());
        match signal {
            Some(signal) => kill_process(job.pid(), signal).unwrap(),
            None => project.unmount(),
        }
        job.wait().succeeded();
        assert!(!project.is_mounted("ide"), "{signal:?}");
        assert_eq!(project.held(), [".exrc"]);
    }
}

#[test]
fn project_is_found_from_beneath_it_from_a_view_and_by_option() {
    let project = Project::with("mkdir -p src/deep");
    project.agent().sh("put src/.exrc text");
    project.ide();
    let expected = project.real.sh("holdfs status --json");
    for dir in ["real/src/deep", "agent", "agent/src/deep", "ide/src"] {
        assert_eq!(project.dir(dir).sh("holdfs status --json"), expected, "{dir}");
    }
    assert_eq!(project.dir("home").sh("holdfs -C ../real status --json"), expected);
    project.dir("agent/src").sh("holdfs approve --yes .exrc");
    assert_eq!(project.real.read("src/.exrc"), "text");
}

#[test]
fn git_work_tree_around_the_directory_is_the_project() {
    let project = Project::in_git("put src/a.rs text");
    project.dir("real/src").sh(r#"holdfs mount "$IDE""#);
    assert_eq!(project.dir("ide").read("src/a.rs"), "text");
}

#[test]
fn no_program_of_the_project_is_started() {
    let project = Project::in_git(
        r##"for tool in git fusermount3 fusermount less diff; do
            put bin/$tool "#!/bin/sh
            touch '$SCRATCH/ran'"; chmod +x bin/$tool
        done"##,
    );
    project.real.sh(r#"git config core.fsmonitor "$REAL/bin/git"; PATH=$REAL/bin:$PATH
        holdfs mount --view agent "$AGENT"; put "$AGENT/.exrc" text
        holdfs diff; holdfs approve --all --yes; holdfs doctor; holdfs unmount"#);
    assert_eq!(project.held(), NONE);
    assert!(!project.scratch.has("ran"));
}
