//! Grants end while the journal is busy, and it has that in a truthful order.

use std::fs;

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};

use crate::harness::{Host, Jail, Job, Project, eventually};

/// Keeps the journal's lock taken, as a slow disk would: strace holds up a command's record.
struct Busy {
    tracer: Job,
    command: Job,
}

impl Busy {
    fn start(project: &Project) -> Self {
        let status = project.status();
        let journal = status.state_dir.join("journal/0000000000000001.jsonl");
        let log = project.scratch.path("strace.log");
        fs::write(&log, "").unwrap();
        let tracer = project.real.spawn(&format!(
            "exec strace -f -P '{}' -e trace=write -e inject=write:delay_enter=60s -p {} 2> '{}'",
            journal.display(),
            status.pid.unwrap(),
            log.display(),
        ));
        let says = |text| fs::read_to_string(&log).unwrap().contains(text);
        eventually("strace attaches", || says("attached"));
        let command = project.real.spawn("holdfs reload");
        eventually("the record is held up", || says("write("));
        Self { tracer, command }
    }

    fn end(mut self) {
        assert!(self.command.is_running(), "the journal was not kept busy");
        kill_process(self.tracer.pid(), Signal::KILL).unwrap();
        self.command.wait().succeeded();
    }
}

#[test]
fn revoke_ends_every_kind_of_grant_and_returns() {
    let (project, host) =
        (Project::with("put .env secret; put ../docs/a.txt outside"), Host::start());
    let address = host.address;
    let mut jail = Jail::start(&project, &format!("--net {address} --read .env --read ../docs"));
    let mut tunnel = host.tunnel(&mut jail, 3);
    // The kernel now has both files in its pages.
    let read = "exec 4< .env 5< ../docs/a.txt; cd /; read -n 1 -u 4 a; read -n 1 -u 5 b; echo $a$b";
    assert_eq!(jail.sh(read), "so");

    let busy = Busy::start(&project);
    // A grant that waits for its record must not keep the revocation waiting.
    let grant = project.real.spawn("holdfs grant a.test");
    project.real.sh(&format!("holdfs revoke {address} .env ../docs"));
    let revoked = Timestamp::now();
    tunnel.is_closed();
    jail.sh(r#"for fd in 4 5; do { read -n 1 -u $fd byte; echo "[$byte]" > ~/$fd; } 2>&- & done"#);
    busy.end();

    assert_eq!(jail.sh("wait; cat ~/4 ~/5"), "[]\n[]");
    grant.wait().succeeded();
    let records = project.whole("", "revoke");
    assert_eq!(records.len(), 3);
    for record in records {
        let time = |field: &str| record[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        assert!(time("until") < revoked && revoked < time("time"), "{record}");
        assert!(record["process"]["id"].is_u64(), "{record}");
    }
}

#[test]
fn a_grant_expires_and_its_record_follows_unasked() {
    let (project, host) = (Project::with(""), Host::start());
    let (mut jail, address) = (Jail::start(&project, ""), host.address);
    let journal = project.status().state_dir.join("journal/0000000000000001.jsonl");
    let has_expired = || std::fs::read_to_string(&journal).unwrap().contains(r#""op":"expire""#);
    project.real.sh(&format!("holdfs grant {address}"));
    let mut tunnel = host.tunnel(&mut jail, 3);
    project.real.sh(&format!("holdfs grant --for 1s {address}"));
    let busy = Busy::start(&project);
    tunnel.is_closed();
    busy.end();
    eventually("the expiry is on the record", has_expired);
}

#[test]
fn a_request_that_waited_for_its_record_does_not_connect_after_the_revocation() {
    let (project, host) = (Project::with(""), Host::start());
    let address = host.address;
    let mut jail = Jail::start(&project, &format!("--net {address}"));
    jail.sh("cd /");
    let busy = Busy::start(&project);
    jail.request(3, &format!(r"CONNECT {address} HTTP/1.1\r\n\r\n"));
    project.real.sh(&format!("holdfs revoke {address}"));
    busy.end();
    eventually("the request is answered", || !project.records("connect refuse").is_empty());
    assert!(host.is_unvisited());
    let records = project.records("connect revoke refuse");
    assert_eq!(records, [format!("revoke {address}"), format!("refuse {address}")]);
}
