//! How a run starts and ends: streams, statuses, signals and failures.

use std::fs::File;
use std::io::Read;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, kill_process};

use crate::harness::{Host, Jail, Project, eventually, in_namespace};

/// Leaves a process in a session of its own, which keeps standard output open while it lives.
const LINGER: &str = r#"trap "" HUP TERM; setsid sleep 600 & echo $!"#;

/// A pipe at `../pipe`, which says whether any process still has it open for writing.
struct Pipe(File);

impl Pipe {
    fn new(project: &Project) -> Self {
        project.scratch.sh("mkfifo pipe");
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self(rustix::fs::open(project.scratch.path("pipe"), flags, Mode::empty()).unwrap().into())
    }

    /// What was written since the last call, and whether more could be.
    fn read(&mut self) -> (String, bool) {
        let mut bytes = Vec::new();
        let open = self.0.read_to_end(&mut bytes).is_err();
        (String::from_utf8(bytes).unwrap(), open)
    }
}

#[test]
fn nothing_outlives_the_command() {
    let project = Project::with("");
    let mut pipe = Pipe::new(&project);
    project.real.sh(&format!("sh -c '{LINGER}' > ../pipe"));
    let (pid, lives) = pipe.read();
    project.real.sh(&format!("kill -KILL {pid}"));
    assert!(lives);
    eventually("the process dies", || !pipe.read().1);

    project.real.sh(&format!("holdfs run -- sh -c '{LINGER}' > ../pipe"));
    let (pid, lives) = pipe.read();
    assert!(!pid.is_empty() && !lives);
    project.real.sh(r#"not grep -F "$SCRATCH" /proc/self/mounts"#);
    eventually("the daemon exits", || project.status().pid.is_none());
}

#[test]
fn nothing_outlives_a_run_that_is_killed() {
    let project = Project::with("");
    let mut pipe = Pipe::new(&project);
    let command = format!("echo held > .exrc; {LINGER}; wait");
    let run = project.real.spawn(&format!("exec holdfs run -- sh -c '{command}' > ../pipe"));
    eventually("the command starts", || !pipe.read().0.is_empty());
    kill_process(run.pid(), Signal::KILL).unwrap();
    eventually("the jail is empty", || !pipe.read().1);
    eventually("the daemon exits", || project.status().pid.is_none());
    project.real.sh(r#"not grep -F "$SCRATCH" /proc/self/mounts; holdfs verify"#);
    assert_eq!(project.records("end"), ["end `holdfs run` failed or was killed"]);
    assert_eq!(project.held(), [".exrc"]);
}

#[test]
fn a_dead_daemon_ends_the_run_and_the_next_run_has_what_was_held() {
    let (project, host) = (Project::with("put ../docs/a.txt a"), Host::start());
    let mut jail = Jail::start(&project, &format!("--read ../docs --net {}", host.address));
    jail.sh("echo held > .exrc");
    let mut connection = host.tunnel(&mut jail, 3);
    project.kill_daemon();
    connection.is_closed();
    let outcome = jail.wait();
    assert_eq!(outcome.code, Some(1), "{outcome}");
    outcome.says("the daemon stopped");
    assert_eq!(project.real.sh("holdfs run -- cat .exrc"), "held");
    project.real.sh(r#"not grep -F "$SCRATCH" /proc/self/mounts"#);
}

#[test]
fn a_command_that_ignores_the_hang_up_is_killed_when_the_daemon_has_gone() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    jail.sh("trap '' HUP");
    project.kill_daemon();
    jail.wait().says("the daemon stopped");
}

#[test]
fn the_status_is_the_commands() {
    let project = Project::with("put plain.txt a");
    for (status, command) in [
        (0, "true"),
        (42, "sh -c 'exit 42'"),
        (126, "./plain.txt"),
        (127, "absent"),
        (130, "sh -c 'kill -INT $$'"),
        (137, "sh -c 'kill -KILL $$'"),
        (141, "sh -c 'kill -PIPE $$'"),
    ] {
        for run in ["", "holdfs run --"] {
            let shown = project.real.sh(&format!("{run} {command} && echo 0 || echo $?"));
            assert_eq!(shown, status.to_string(), "{run} {command}");
        }
    }
}

#[test]
fn a_signal_to_the_run_reaches_the_command() {
    let project = Project::with("");
    let command = r#"trap "exit 7" TERM; : > ready.txt; sleep 600 & wait"#;
    let run = project.real.spawn(&format!("exec holdfs run -- sh -c '{command}'"));
    eventually("the command starts", || project.real.has("ready.txt"));
    kill_process(run.pid(), Signal::TERM).unwrap();
    assert_eq!(run.wait().code, Some(7));
}

#[test]
fn pipes_and_files_carry_the_commands_bytes_and_nothing_else() {
    Project::with("head -c 3000000 /dev/urandom > ../bytes; seq 3 > ../lines").real.sh(
        r#"cat ../bytes | holdfs run -- cat | cmp - ../bytes
        holdfs run -- cat < ../bytes > ../copy; cmp ../copy ../bytes
        test "$(holdfs run -- yes | head -n 1)" = y
        test "$({ holdfs run -- sh -c 'read first'; cat; } < ../lines)" = "$(seq 2 3)"
        holdfs run -- sh -c 'echo 4; echo 5 >&2; echo 6' >> ../lines 2>&1
        test "$(grep -x . ../lines)" = "$(seq 6)""#,
    );
}

#[test]
fn a_jail_that_cannot_be_made_gives_the_cause_and_the_fix_and_runs_nothing() {
    in_namespace(|| {
        let project = Project::with("");
        assert!(project.real.sh("holdfs doctor").contains("can make one"));
        let run = "holdfs run -- /bin/sh -c ': > ran.txt'";
        let without_bwrap = r#"mount --bind /dev/null "$(command -v bwrap)""#;
        // The limit is this test's own namespace's.
        let without_namespaces = "echo 0 > /proc/sys/user/max_user_namespaces";
        for (fault, cause, fix) in [
            (without_namespaces, "namespace", "sysctl user.max_user_namespaces"),
            (without_bwrap, "bwrap is not installed", "install the bubblewrap package"),
        ] {
            project.real.sh(fault);
            project.real.exits(1, run).says("cannot make the jail").says(cause).says(fix);
            assert!(!project.real.has("ran.txt"));
            let report = project.real.sh("holdfs doctor");
            assert!(report.contains("warning  jail") && report.contains(fix), "{report}");
        }
    });
}
