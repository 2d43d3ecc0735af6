//! `--notify`, with a script in the place of `notify-send`.

use std::thread;
use std::time::Duration;

use crate::harness::{Project, eventually};

/// The project's copy comes first on `PATH`, and must not count.
const PATH: &str = r#"PATH="$REAL/bin:$SCRATCH/bin:$PATH""#;

fn project() -> Project {
    Project::with(
        r#"put bin/notify-send '#!/bin/sh
        echo "the one in the project" >> "$HOME/notices"'
        put ../bin/notify-send '#!/bin/sh
        printf "%s|" "$PWD" "${REAL-}" "$@" >> "$HOME/notices"'
        chmod +x bin/notify-send ../bin/notify-send; touch ../home/notices"#,
    )
}

fn notices(project: &Project) -> String {
    project.scratch.read("home/notices")
}

#[test]
fn mount_notifies_once_of_what_stays_held_with_the_name_made_inert() {
    let project = project();
    project.real.sh(&format!(r#"{PATH} holdfs mount "$AGENT" --view agent --notify"#));
    let agent = project.dir("agent");
    agent.sh(r"put .tmp new; mv .tmp a.rs; put .brief new; rm .brief
        echo held > './-u <b>&\074.sh'");
    eventually("a notification comes", || !notices(&project).is_empty());
    let first = "/||--app-name=holdfs|--|Held in real|\
        -u%20%3Cb%3E%26%5C074.sh\nSee them with: holdfs diff|";
    assert_eq!(notices(&project), first);

    agent.sh("put .exrc held");
    // Longer than a change takes to settle, and far shorter than the pause.
    thread::sleep(Duration::from_secs(3));
    assert_eq!(notices(&project), first);
}

#[test]
fn run_notifies_only_when_asked() {
    let project = project();
    project.real.sh(&format!("{PATH} holdfs run -- sh -ec 'echo held > Makefile; sleep 3'"));
    assert_eq!(notices(&project), "");
    let script = "echo held > .exrc; until [ -e done.md ]; do sleep 0.1; done";
    let run = project.real.spawn(&format!("{PATH} holdfs run --notify -- sh -c '{script}'"));
    eventually("a notification comes", || !notices(&project).is_empty());
    assert!(notices(&project).contains("|.exrc\nSee"), "{}", notices(&project));
    project.real.sh("touch done.md");
    run.wait().succeeded();
}

#[test]
fn without_the_program_mount_warns_and_run_refuses() {
    let (project, holdfs) = (project(), r#"PATH="$REAL/bin:$SCRATCH/few" holdfs"#);
    project.scratch.sh(
        "mkdir few; ln -s $(command -v holdfs) $(command -v bwrap) $(command -v fusermount3) few",
    );
    let mounted = project.real.exits(0, &format!("{holdfs} mount --notify"));
    mounted.says("warning: there will be no notifications").says("libnotify-bin");
    assert!(project.is_mounted(&mounted.stdout));
    project
        .real
        .exits(1, &format!("{holdfs} run --notify -- true"))
        .says("cannot find notify-send");
}
