//! `holdfs review` in a real terminal.

use crate::harness::{NONE, PROMPT, Project, Terminal, eventually};

/// A change lists the processes above its writer, and so above this test. However many those are,
/// its lines must be on the screen.
fn tall_terminal(project: &Project) -> Terminal {
    let mut terminal = Terminal::open(project);
    terminal.resize(60, 80);
    terminal
}

/// Presses `key` until the question comes, since a change must have been on the screen for a while.
fn decide(terminal: &mut Terminal, key: &str, is_done: impl Fn() -> bool) {
    eventually("it is decided", || {
        terminal.keys(&format!("\r{key}y")).read();
        std::thread::sleep(std::time::Duration::from_millis(200));
        is_done()
    });
}

#[test]
fn changes_appear_while_the_agent_works_and_are_decided_by_key() {
    let project = Project::with("put README.md text");
    let (agent, mut terminal) = (project.agent(), tall_terminal(&project));
    terminal.enter("holdfs review").displays("nothing is held");
    agent.sh("echo first-marker | tee .exrc");
    terminal.displays("written by tee").displays("+first-marker");
    decide(&mut terminal, "a", || project.real.has(".exrc"));

    agent.sh("put Makefile second-marker");
    terminal.displays("+second-marker");
    decide(&mut terminal, "r", || project.held().is_empty());
    terminal.keys("q").shows("approved 1, rejected 1").shows(PROMPT);
    assert!(!project.real.has("Makefile"));
}

#[test]
fn a_conflict_is_resolved_against_the_hosts_version() {
    let project = Project::with("put Makefile base");
    project.agent().sh("put Makefile agents");
    project.real.sh("put Makefile hosts");
    let mut terminal = tall_terminal(&project);
    terminal.enter("holdfs review").displays("in conflict");
    decide(&mut terminal, "c", || !project.only_change().conflict);
    assert_eq!(project.real.read("Makefile"), "hosts");
    decide(&mut terminal, "a", || project.real.read("Makefile") == "agents");
    assert_eq!(project.held(), NONE);
    assert!(project.can_recover("hosts"));
    terminal.keys("q").shows(PROMPT);
}

/// Waits until no thread of the review has run for longer than it would take to ask again.
fn wait_until_asleep(project: &Project) {
    let switches =
        || project.real.sh("grep -hs ctxt /proc/$(cat ../review.pid)/task/*/status || true");
    eventually("the review sleeps", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(700));
        !before.is_empty() && switches() == before
    });
}

#[test]
fn it_sleeps_while_nothing_changes_and_wakes_for_an_edit_on_the_host() {
    let project = Project::with("put sub/Makefile base");
    project.agent().sh("put sub/Makefile agents");
    let mut terminal = tall_terminal(&project);
    terminal.enter("sh -c 'echo $$ > ../review.pid; exec holdfs review'").displays("+agents");
    wait_until_asleep(&project);
    project.real.sh("holdfs unmount");
    wait_until_asleep(&project);
    project.real.sh("put sub/Makefile hosts");
    terminal.displays("-hosts").keys("q").shows(PROMPT);
}

#[test]
fn a_change_that_the_agent_alters_under_the_question_is_not_approved() {
    let project = Project::with("put README.md text");
    let (agent, mut terminal) = (project.agent(), tall_terminal(&project));
    agent.sh("put .exrc harmless");
    terminal.enter("holdfs review").displays("+harmless");
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.keys("a").displays("? [y/N]");
    agent.sh("put .exrc swapped");
    terminal.keys("yay").displays("+swapped").keys("ayq").shows("approved 0");
    assert!(!project.real.has(".exrc"));
}

#[test]
fn run_offers_the_review_and_keeps_its_commands_status() {
    let project = Project::with("put README.md text");
    let mut terminal = tall_terminal(&project);
    terminal
        .enter("holdfs run -- sh -ec 'echo held-marker > .exrc; exit 3'")
        .shows("review them now?");
    terminal.enter("y").displays("+held-marker").keys("q").shows(PROMPT);
    assert!(terminal.sh("echo status $?").contains("status 3"));
    assert!(!terminal.sh("holdfs run --no-review -- true").contains("review them"));
}

#[test]
fn the_diff_names_the_processes_above_the_writer() {
    let project = Project::with("put README.md text");
    project.agent().sh("echo .exrc | xargs touch");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.lines().any(|it| it.contains("started") && it.contains("xargs")), "{diff}");
    project.real.sh("holdfs unmount; holdfs run -- sh -ec 'echo Makefile | xargs touch; true'");
    let diff = project.real.sh("holdfs diff Makefile");
    assert!(diff.contains("/xargs, by ") && !diff.contains("bwrap"), "{diff}");
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    Project::with("put README.md text").real.exits(1, "holdfs review").says("holdfs status");
}
