//! A run in the user's terminal. What is typed is echoed, so the tests wait for computed text.

use crate::harness::{PROMPT, Project, Terminal, eventually};

/// Says `ready-1`, then answers each line with `got-LINE`.
const ECHO: &str = "sh -c 'echo ready-$((1)); while read line; do echo got-$line; done'";

#[test]
fn the_command_has_the_terminals_size_and_hears_of_each_change() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter(
        r#"holdfs run -- sh -c 'trap "stty size; exit" WINCH; stty size; sleep 600 & wait'"#,
    );
    terminal.shows("24 80").resize(50, 132).shows("50 132").shows(PROMPT);
}

#[test]
fn a_full_screen_program_gets_every_key_and_the_modes_come_back_however_it_ends() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    // Without its own `stty`, bash would put the modes back itself.
    terminal.enter(
        r#"sh -c 'stty -g; holdfs run -- sh -c "stty raw -echo; echo ready-$((1)); \
        head -c 4 | od -An -tx1; kill -KILL \$\$"; echo modes-$((2)); stty -g'"#,
    );
    let before = terminal.until("holdfs: a jail");
    terminal.shows("ready-1").keys("\x03\x1a\r\x04").shows("03 1a 0d 04");
    let after = terminal.shows("modes-2\r\n").until(PROMPT);
    assert!(after.contains(':') && before.ends_with(&after), "{before} and {after}");
}

#[test]
fn ctrl_c_ends_the_command_and_the_loop_around_it_unless_it_is_caught() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter(&format!("for n in 1 2; do holdfs run -- {ECHO}; done")).shows("ready-1");
    terminal.keys("\x03").shows("changed no files").shows(PROMPT);
    assert_eq!(terminal.sh("echo $?"), "130\r\n");

    terminal.enter(r#"holdfs run -- sh -c 'trap "exit 5" INT; echo ready-$((1)); read line'"#);
    terminal.shows("ready-1").keys("\x03").shows(PROMPT);
    assert_eq!(terminal.sh("echo $?"), "5\r\n");
}

#[test]
fn ctrl_z_gives_the_users_shell_back_and_fg_resumes() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter(&format!("holdfs run -- {ECHO}")).shows("ready-1");
    terminal.keys("\x1a").shows("Stopped").shows(PROMPT);
    assert_eq!(terminal.sh("echo $((6 * 7))"), "42\r\n");
    // In the background it stops again as soon as it reads.
    terminal.enter("set -b; bg").shows("Stopped");
    terminal.enter("fg").shows("done'\r\n").enter("a").shows("got-a");
    terminal.keys("\x04").shows("changed no files").shows(PROMPT);
    assert_eq!(terminal.sh("echo $?"), "0\r\n");
}

#[test]
fn a_shell_in_the_jail_has_job_control_of_its_own() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter("holdfs run -- bash --noediting").shows("(holdfs) ");
    terminal.enter(ECHO).shows("ready-1").keys("\x1a").shows("Stopped").shows("(holdfs) ");
    terminal.enter("fg").shows("done'\r\n").enter("a").shows("got-a");
    terminal.keys("\x03").shows("(holdfs) ").enter("exit 9").shows(PROMPT);
    assert_eq!(terminal.sh("echo $?"), "9\r\n");
}

#[test]
fn in_a_pipeline_the_other_program_keeps_the_keyboard() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter(
        "holdfs run -- yes | { read first; echo ready-$first; read line < /dev/tty; echo got-$line; }",
    );
    terminal.shows("ready-y").enter("a").shows("got-a").shows(PROMPT);
    terminal.enter(&format!("holdfs run -- {ECHO} | cat")).shows("ready-1");
    terminal.enter("b").shows("got-b").keys("\x04").shows(PROMPT);
}

#[test]
fn closing_the_terminal_ends_the_run() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    terminal.enter("holdfs run -- sh -c 'echo ready-$((1)); sleep 600'").shows("ready-1");
    drop(terminal);
    eventually("the daemon exits", || project.status().pid.is_none());
    assert_eq!(project.records("end"), ["end"]);
}

#[test]
fn the_agent_cannot_type_into_the_users_terminal() {
    let project = Project::with(&format!(
        r#"put type.pl 'open T, "+<", $ARGV[0] or die "$!\n";
            ioctl T, {}, $_ or die "$!\n" for split //, "touch typed.txt\n"'"#,
        libc::TIOCSTI
    ));
    let mut terminal = Terminal::open(&project);
    let device = terminal.name.clone();
    // Since Linux 6.2 the call may be off for everybody, and then it has another error.
    if terminal.sh("perl type.pl /dev/tty").contains("Input/output error") {
        project.real.sh("grep -x 0 /proc/sys/dev/tty/legacy_tiocsti");
    } else {
        terminal.shows(PROMPT).sh("rm typed.txt && echo > was-typed.txt");
        assert!(project.real.has("was-typed.txt"));
    }
    let identity = "stat -L -c device-%d:%i /proc/self/fd/0";
    let outside = terminal.sh(identity);
    let inside = terminal.sh(&format!("holdfs run -- {identity}"));
    assert!(inside.contains("device-") && !inside.contains(&outside), "{inside}");
    let refused = terminal.sh("holdfs run -- perl type.pl /dev/tty");
    assert!(refused.contains("not permitted"), "{refused}");
    terminal.sh(&format!("holdfs run -- perl type.pl {device}"));
    assert_eq!(terminal.sh("echo $((6 * 7))"), "42\r\n");
    assert!(!project.real.has("typed.txt"));
}

#[test]
fn the_terminals_answer_to_the_agent_does_not_reach_the_users_shell() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    for (run, length) in [("", "length-4"), ("holdfs run --", "length-0")] {
        let ask = r"printf '\033[5n'";
        terminal
            .enter(&format!("{run} {ask}; echo ready-$((1)); read line; echo length-${{#line}}"));
        terminal.shows("ready-1").enter("").shows(length).shows(PROMPT);
    }
}
