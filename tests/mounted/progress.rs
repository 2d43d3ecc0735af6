//! A command that has to wait says so, on a terminal only.

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Project, Terminal};

/// The daemon answers nothing until this is dropped.
struct Stopped(Pid);

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

#[test]
fn a_wait_shows_on_a_terminal_and_not_in_a_file() {
    let project = Project::with("");
    project.agent().sh("put .exrc text");
    let mut terminal = Terminal::open(&project);
    terminal.sh("export TERM=xterm");
    let daemon = Stopped(Pid::from_raw(project.status().pid.unwrap()).unwrap());
    kill_process(daemon.0, Signal::STOP).unwrap();

    let redirected = project.real.spawn(r#"TERM=xterm holdfs status 2> "$SCRATCH/errors""#);
    terminal.enter("holdfs status").shows("looking at what is held (1s)");
    drop(daemon);
    terminal.shows("\x1b[2K").shows(".exrc");
    assert!(redirected.wait().succeeded().contains(".exrc"));
    assert_eq!(project.scratch.read("errors"), "");
}
