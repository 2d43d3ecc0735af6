//! `holdfs status --json --follow`, outside a jail and inside.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Jail, Project, eventually, hash_of_line};

/// The file that a follower prints to.
struct Lines(PathBuf);

impl Lines {
    fn all(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until the last line has `expected` at this JSON pointer, and returns the line.
    #[track_caller]
    fn come_to(&self, pointer: &str, expected: Value) -> Value {
        let mut last = Value::Null;
        eventually(&format!("{pointer} is {expected}"), || {
            last = self.all().pop().unwrap_or_default();
            last.pointer(pointer) == Some(&expected)
        });
        last
    }

    #[track_caller]
    fn come_to_hold(&self, line: &str) -> Value {
        self.come_to("/held/0/edits/0/new/blake3", hash_of_line(line).into())
    }
}

const FOLLOW: &str = r#"exec holdfs status --json --follow > "$SCRATCH/lines""#;

#[test]
fn each_save_conflict_and_decision_brings_a_line_and_none_is_repeated() {
    let project = Project::with("put Makefile old");
    let (agent, lines) = (project.agent(), Lines(project.scratch.path("lines")));
    let _follower = project.real.spawn(FOLLOW);
    lines.come_to("/held", json!([]));
    agent.sh("echo one > Makefile");
    lines.come_to_hold("one");
    agent.sh("echo two > Makefile");
    let mut line = lines.come_to_hold("two");
    line.as_object_mut().unwrap().remove("here");
    let asked: Value = serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap();
    assert_eq!(line, asked);

    project.real.sh("put Makefile host");
    lines.come_to("/held/0/edits/0/conflict", true.into());
    project.real.sh("holdfs reject --all --yes");
    lines.come_to("/held", json!([]));
    assert!(lines.all().windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn it_outlives_daemons_and_keeps_no_view_busy() {
    let project = Project::with("mkdir src");
    let (ide, lines) = (project.ide(), Lines(project.scratch.path("lines")));
    let mut follower = ide.spawn(&format!("cd src; {FOLLOW}"));
    lines.come_to("/here", json!({"top": ide.root, "path": "src", "view": "ide"}));
    ide.sh("put Makefile one");
    lines.come_to_hold("one");
    project.unmount();
    lines.come_to("/pid", Value::Null);
    project.approve();
    lines.come_to("/held", json!([]));

    project.ide().sh("put Makefile two");
    lines.come_to_hold("two");
    project.kill_daemon();
    lines.come_to("/dead_mounts", json!([ide.root]));
    project.unmount();
    lines.come_to("/dead_mounts", json!([]));
    assert!(follower.is_running());
}

/// Waits until no thread of the process has run for longer than it would take to look again.
fn wait_until_asleep(project: &Project, pid: i32) {
    let switches = || project.real.sh(&format!("grep -hs ctxt /proc/{pid}/task/*/status || true"));
    eventually("it sleeps", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(700));
        !before.is_empty() && switches() == before
    });
}

#[test]
fn it_sleeps_while_nothing_changes_and_so_does_the_daemon_for_a_jail() {
    let project = Project::with("put sub/Makefile old");
    let (mut jail, lines) = (Jail::start(&project, ""), Lines(project.scratch.path("lines")));
    let follower = project.real.spawn(FOLLOW);
    jail.sh("holdfs status --json --follow > /tmp/lines & echo one > sub/Makefile
        until grep -qs sub/Makefile /tmp/lines; do sleep 0.05; done");
    lines.come_to_hold("one");
    wait_until_asleep(&project, project.status().pid.unwrap());
    jail.end().succeeded();
    lines.come_to("/pid", Value::Null);
    wait_until_asleep(&project, follower.pid().as_raw_pid());
}

#[test]
fn it_can_start_before_the_project_has_any_state() {
    let project = Project::with("");
    let (_follower, lines) = (project.real.spawn(FOLLOW), Lines(project.scratch.path("lines")));
    lines.come_to("/here", json!({"top": project.real.root, "path": ".", "view": null}));
    assert!(!project.scratch.has("state/holdfs"));
    project.agent().sh("put Makefile one");
    lines.come_to_hold("one");
}

#[test]
fn a_commit_that_waits_brings_a_line_with_no_command() {
    let project = Project::in_git("put a.rs text");
    let (agent, lines) = (project.agent(), Lines(project.scratch.path("lines")));
    let _follower = project.real.spawn(FOLLOW);
    agent.sh("put Makefile one");
    lines.come_to_hold("one");
    agent.sh("git add Makefile; git commit -qm Build");
    lines.come_to("/held/0/commits/0/count", 1.into());
}

#[test]
fn it_does_not_settle_a_file_that_is_being_written() {
    let project = Project::with("");
    let (agent, lines) = (project.agent(), Lines(project.scratch.path("lines")));
    let _follower = project.real.spawn(FOLLOW);
    lines.come_to("/held", json!([]));
    let log = agent.open("build.log");
    std::io::Write::write_all(&mut &log, b"half\n").unwrap();
    agent.sh("put Makefile one");
    lines.come_to_hold("one");
    let count = format!(
        "cat $XDG_STATE_HOME/holdfs/*/journal/0* | grep -c {} || true",
        hash_of_line("half")
    );
    assert_eq!(project.real.sh(&count), "0");
    project.status();
    assert_eq!(project.real.sh(&count), "1");
}

#[test]
fn it_ends_quietly_with_its_reader_though_nothing_changes() {
    let project = Project::with("");
    let script =
        "bash -c 'set -o pipefail; holdfs status --json --follow | head -n 1 | wc -l' 2>&1";
    assert_eq!(project.real.sh(script), "1");
    assert_eq!(Jail::start(&project, "").sh(script), "1");
    project.real.exits(2, "holdfs status --follow").says("--json");
    project.real.exits(2, "holdfs status --json --follow --check");
}

#[test]
fn a_jail_follows_saves_conflicts_and_decisions_without_the_ids() {
    let project = Project::with("put Makefile old; put src/lines.log ''; : > src/lines.log");
    let (mut jail, lines) = (Jail::start(&project, ""), Lines(project.real.path("src/lines.log")));
    jail.sh("(cd src; exec holdfs status --json --follow > lines.log) &");
    lines.come_to("/here", json!({"top": project.real.root, "path": "src", "view": "agent"}));
    jail.sh("echo one > Makefile");
    lines.come_to_hold("one");
    jail.sh("echo two > Makefile");
    let line = lines.come_to_hold("two");
    assert_eq!(line["jailed"], true);
    assert!(!line.to_string().contains(&project.only_change().id));
    project.real.sh("put Makefile host");
    lines.come_to("/held/0/conflict", true.into());
    project.real.sh("holdfs reject --all --yes");
    lines.come_to("/held", json!([]));
}

#[test]
fn a_jail_has_only_so_many_followers_and_can_still_ask() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    jail.sh("for n in 1 2 3 4 5 6 7 8; do
            holdfs status --json --follow > /tmp/$n &
            until [ -s /tmp/$n ]; do sleep 0.05; done
        done");
    jail.fails("holdfs status --json --follow", "8 times at once");
    jail.sh("holdfs status && kill $!");
    eventually("its place is free", || {
        jail.attempt("holdfs status --json --follow | head -n 1").1.contains("held_count")
    });
}
