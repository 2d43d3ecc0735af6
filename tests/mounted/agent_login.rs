//! `holdfs login`, with a shell in the agent's place.

use rustix::process::{Signal, kill_process};

use crate::harness::{Jail, Project, eventually};

const READ: &str = "holdfs run --preset codex -- sh -c 'cat ~/.codex/auth.json || echo none'";

/// Replaces the login as agents do.
fn refresh(token: &str) -> String {
    format!(
        r#"mkdir -p ~/.codex; cd ~/.codex; echo "{{\"t\":\"{token}\"}}" > new; mv new auth.json"#
    )
}

fn login(token: &str) -> String {
    format!(r#"{{"t":"{token}"}}"#)
}

fn logged_in() -> Project {
    let project = Project::with(r#"mkdir ../other; put ~/.codex/auth.json '{"t":"host"}'"#);
    assert_eq!(project.real.sh(READ), "none");
    let script = format!("test -z \"$(ls)\"; test ! -e $0; touch ~/extra; {}", refresh("first"));
    project.real.sh(&format!("cd ~; holdfs login codex -- sh -ec '{script}' $REAL"));
    project
}

#[test]
fn only_the_login_is_shared_until_it_is_removed() {
    let project = logged_in();
    let other = project.dir("other");
    assert_eq!([project.real.sh(READ), other.sh(READ)], [login("first"), login("first")]);
    assert_eq!(other.sh("holdfs run --preset codex -- sh -c 'ls ~'"), "");
    assert_eq!(other.sh("cat ~/.codex/auth.json"), login("host"));

    other.exits(1, "holdfs login codex -- true").says("left no login");
    other.exits(1, "holdfs login npm").says("has no login");
    assert_eq!(other.sh(READ), login("first"));
    other.sh("holdfs login codex --remove; not grep -rl '\"first' $XDG_STATE_HOME/holdfs/*/homes");
    assert_eq!([project.real.sh(READ), other.sh(READ)], ["none", "none"]);
}

#[test]
fn a_refreshed_token_reaches_a_run_that_is_under_way() {
    let project = logged_in();
    let mut jail = Jail::start(&project, "--preset codex");
    let other = project.dir("other");
    other.sh(&format!("holdfs run --preset codex -- sh -ec '{}'", refresh("second")));
    eventually("the token arrives", || jail.sh("cat ~/.codex/auth.json") == login("second"));
    jail.sh("echo '{\"t\": \"half' > ~/.codex/auth.json");
    jail.end();
    assert_eq!([other.sh(READ), project.real.sh(READ)], [login("second"), login("second")]);
}

#[test]
fn another_login_that_an_agent_adds_to_the_file_stays_in_its_home() {
    let project = logged_in();
    let mut jail = Jail::start(&project, "--preset codex");
    jail.sh(r#"echo '{"t": "second", "mcp": "ours"}' > ~/.codex/auth.json"#);
    jail.end();
    let other = project.dir("other");
    assert_eq!(other.sh(READ), login("second"));
    other.sh(&format!("holdfs run --preset codex -- sh -ec '{}'", refresh("third")));
    assert_eq!(project.real.sh(READ), r#"{"mcp":"ours","t":"third"}"#);
}

#[test]
fn a_spoilt_home_does_not_keep_the_login_in_the_others() {
    let project = logged_in();
    let other = project.dir("other");
    let spoil = "holdfs run --preset codex -- sh -ec 'cd ~/.codex; rm auth.json; mkdir auth.json'";
    project.real.sh(spoil);
    other.sh(spoil);
    let homes = project.real.sh("ls -d $XDG_STATE_HOME/holdfs/*/homes/codex | LC_ALL=C sort");
    let last = format!("{}/.codex/auth.json", homes.lines().last().unwrap());
    other.sh(&format!("rmdir {last}; echo '{}' > {last}", login("first")));
    other.exits(1, "holdfs login codex --remove").says("auth.json is left");
    other.sh(&format!("test ! -e {last}"));
}

#[test]
fn a_token_that_a_killed_run_refreshed_is_not_lost() {
    let project = logged_in();
    let jail = Jail::start(&project, "--preset codex");
    // Stopped, the run cannot pass the token on before it dies.
    kill_process(jail.pid(), Signal::STOP).unwrap();
    let home = project.status().state_dir.join("homes/codex");
    project.real.sh(&format!("HOME={}; {}", home.display(), refresh("second")));
    kill_process(jail.pid(), Signal::KILL).unwrap();
    jail.wait();
    assert_eq!(project.dir("other").sh(READ), login("second"));
}

#[test]
fn a_home_with_a_login_of_its_own_keeps_it_to_itself() {
    let project = Project::with("mkdir ../other");
    project.real.sh(&format!("holdfs run --preset codex -- sh -ec '{}'", refresh("own")));
    project.real.sh(&format!("holdfs login codex -- sh -ec '{}'", refresh("shared")));
    assert_eq!(project.real.sh(READ), login("own"));
    assert_eq!(project.dir("other").sh(READ), login("shared"));
    project.real.sh("holdfs login codex --remove");
    assert_eq!(project.real.sh(READ), login("own"));
}
