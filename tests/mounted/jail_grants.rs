//! `grant`, `revoke` and expiry in a running jail.

use serde_json::{Value, json};

use crate::harness::{Host, Jail, Project, eventually};

fn status(project: &Project) -> Value {
    serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap()
}

#[test]
fn revoking_a_host_closes_its_connections_and_no_others() {
    let (project, revoked, kept) = (Project::with(""), Host::start(), Host::start());
    let address = revoked.address;
    let mut jail = Jail::start(&project, &format!("--net {address} --net {}", kept.address));
    let (mut closed, mut open) = (revoked.tunnel(&mut jail, 3), kept.tunnel(&mut jail, 4));
    project.real.sh(&format!("holdfs revoke {address}"));
    closed.is_closed();
    assert_eq!(jail.sh("cat <&3; echo still >&4"), "");
    open.expect("still\n");
    revoked.is_refused(&mut jail);
    assert_eq!(project.records("revoke"), [format!("revoke {address}")]);
    project.real.exits(1, &format!("holdfs revoke {address}")).says("no grant matches");
}

#[test]
fn a_grant_with_a_time_expires_by_itself() {
    let (project, host) = (Project::with("put .env marker"), Host::start());
    let (mut jail, address) = (Jail::start(&project, ""), host.address);
    project.real.sh(&format!("holdfs grant --for 30m {address} .env"));
    assert!(status(&project)["runs"][0]["grants"][0]["until"].is_string());
    let mut connection = host.tunnel(&mut jail, 3);
    jail.sh("grep marker .env");
    project.real.sh(&format!("holdfs grant --for 50ms {address} .env"));
    connection.is_closed();
    assert_eq!(project.records("expire"), [format!("expire {address}"), "expire .env".into()]);
    host.is_refused(&mut jail);
    jail.fails("grep marker .env", "");
}

#[test]
fn a_host_can_be_granted_to_one_of_two_runs() {
    let (project, host) = (Project::with(""), Host::start());
    let (mut first, mut second) = (Jail::start(&project, ""), Jail::start(&project, ""));
    host.is_refused(&mut second);
    project.real.sh(status(&project)["refused"][0]["grant"].as_str().unwrap());
    host.tunnel(&mut second, 3);
    host.is_refused(&mut first);
}

#[test]
fn revoking_fails_while_a_wider_grant_still_allows_it() {
    let project = Project::with("put keys/a.pem marker");
    let _jail = Jail::start(&project, "--net '*.a.test' --read keys");
    project.real.exits(1, "holdfs revoke b.a.test").says("still allowed").says("*.a.test");
    project.real.exits(1, "holdfs revoke keys/a.pem").says("still allowed");
    project.real.sh("holdfs revoke '*.a.test' keys");
    assert_eq!(status(&project)["runs"][0]["grants"], json!([]));
}

#[test]
fn what_cannot_be_granted_is_refused_with_the_next_step() {
    let project = Project::with("put a.txt a");
    project.real.exits(1, "holdfs grant a.test").says("no jail is running").says("holdfs run");
    let _jail = Jail::start(&project, "");
    for (code, arguments, text) in [
        (1, "../missing", "does not exist"),
        (1, "..", "contains the project"),
        (1, "../state/holdfs", "state directory"),
        (1, "a.txt", "no secret"),
        (1, "5173", "--publish"),
        (1, "origin", "--push"),
        (1, "MY_KEY", "--key"),
        (1, "Shot.PNG", "there is no file"),
        (1, "--run 999 a.test", "not running"),
        (1, "https://a.test/", "no scheme"),
        (2, "--for 30 a.test", "unit"),
    ] {
        project.real.exits(code, &format!("holdfs grant {arguments}")).says(text);
    }
    assert_eq!(status(&project)["runs"][0]["grants"], json!([]));
}

#[test]
fn a_read_grant_is_logged_and_revoking_it_reaches_open_files() {
    let project = Project::with("put ../docs/a.txt a; put ../docs/b.txt b; put ../one/c.txt c");
    project.scratch.sh("put one/d.txt marker; ln -s ../one/d.txt docs/link");
    let mut jail = Jail::start(&project, "--read ../docs --read ../one/c.txt");
    assert_eq!(
        jail.sh("cat ../docs/a.txt ../docs/a.txt ../one/*; exec 3< ../docs/a.txt"),
        "a\na\nc"
    );
    jail.fails("cat ../docs/link", "No such file");
    jail.fails("echo >> ../docs/b.txt", "Read-only");
    let read = |path| format!("read {}", project.scratch.path(path).display());
    assert_eq!(project.records("read"), ["docs/a.txt", "one/c.txt"].map(read));

    project.scratch.sh("put docs/b.txt edited");
    eventually("the host's edit shows", || jail.sh("cat ../docs/b.txt") == "edited");
    project.real.sh("holdfs revoke ../docs");
    for command in ["cat <&3", "cat ../docs/a.txt", "ls ../docs"] {
        jail.fails(command, "Permission denied");
    }
    jail.sh("cat ../one/c.txt");
    project.real.sh("holdfs revoke --read ../one/c.txt");
    jail.fails("cat ../one/c.txt", "Permission denied");
}

#[test]
fn a_secret_is_readable_from_grant_to_revoke_and_in_no_later_run() {
    let project = Project::with("put .env marker; put 'my keys/a.pem' marker");
    let mut jail = Jail::start(&project, "");
    jail.fails("cat 'my keys/a.pem'", "Permission denied");
    project.real.sh(status(&project)["refused"][0]["grant"].as_str().unwrap());
    assert_eq!(jail.sh("cat 'my keys/a.pem'; exec 3< 'my keys/a.pem'"), "marker");
    jail.fails("grep marker .env", "");
    project.real.sh("holdfs revoke 'my keys'; holdfs grant .env");
    jail.fails("cat <&3", "Permission denied");
    jail.sh("grep marker .env");
    jail.end().says("holdfs run --read 'my keys/a.pem'");
    project.real.exits(1, "holdfs run -- grep marker .env");
}

#[test]
fn the_journal_has_each_runs_command_grants_and_status_but_no_variables_value() {
    let project = Project::with("");
    project.real.exits(3, "TOKEN=marker holdfs run --env TOKEN --net a.test -- sh -c 'exit 3'");
    let log = project.real.sh("holdfs log --json");
    assert!(!log.contains("marker"));
    let [start, end] = &project.whole("", "start end")[..] else { panic!("{log}") };
    assert_eq!(start["command"], json!(["sh", "-c", "exit 3"]));
    assert_eq!((&start["grants"], &start["env"]), (&json!(["host a.test"]), &json!(["TOKEN"])));
    assert_eq!((&end["jail"], &end["status"]), (&start["seq"], &json!(3)));
}
