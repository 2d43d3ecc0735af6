//! Forwarding to a real rsyslog on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::harness::{Job, Project, eventually};

/// Port 0 has rsyslog choose one, and write it to the file `port`.
fn start(project: &Project, port: u16) -> (Job, u16) {
    let job = project.scratch.spawn(&format!(
        r#"cat > rsyslog.conf <<END
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="{port}" listenPortFileName="$SCRATCH/port")
template(name="fields" type="string" string="%app-name% %syslogfacility% %msgid% %msg%\n")
action(type="omfile" file="$SCRATCH/fields.log" template="fields")
action(type="omfile" file="$SCRATCH/syslog")
END
        PATH=$PATH:/usr/sbin:/sbin exec rsyslogd -n -iNONE -f "$SCRATCH/rsyslog.conf""#
    ));
    let mut port = port;
    eventually("rsyslog listens", || {
        if port == 0 && project.scratch.has("port") {
            port = project.scratch.read("port").parse().unwrap_or(0);
        }
        port > 0 && TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    (job, port)
}

fn stop(rsyslog: Job, signal: Signal) {
    kill_process(rsyslog.pid(), signal).unwrap();
    rsyslog.wait();
}

fn forwarding(project: &Project) -> Value {
    let status: Value = serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap();
    status["forwarding"].clone()
}

/// The distinct lines that arrived, with those that came in parts put together.
fn received(project: &Project) -> BTreeSet<String> {
    let (mut lines, mut parts) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, String>>::new());
    for line in project.scratch.read("fields.log").lines() {
        match line.strip_prefix("holdfs 13 ").and_then(|rest| rest.split_once(' ')) {
            Some(("part", part)) => {
                let part: Value = serde_json::from_str(part).unwrap();
                let text = part["text"].as_str().unwrap().into();
                parts.entry(part["seq"].as_u64()).or_default().insert(part["part"].as_u64(), text);
            }
            Some((_, whole)) => drop(lines.insert(whole.into())),
            None => {}
        }
    }
    assert!(!parts.is_empty());
    lines.extend(parts.into_values().map(|parts| parts.into_values().collect::<String>()));
    lines
}

#[test]
fn no_record_is_missing_after_rsyslog_and_the_daemon_are_restarted() {
    let project = Project::with("");
    let (rsyslog, port) = start(&project, 0);
    let settings = format!(r#"(syslog: "tcp://127.0.0.1:{port}")"#);
    project.scratch.sh(&format!("put config/holdfs/settings.ron '{settings}'"));
    let agent = project.agent();
    let write = |name| agent.sh(&format!("for n in $(seq 20); do echo text > {name}-é$n.md; done"));
    let has_arrived =
        |text| project.scratch.has("syslog") && project.scratch.read("syslog").contains(text);
    write("first");
    eventually("records arrive unasked", || has_arrived("first-é20"));

    // What a stalled rsyslog's socket has taken is lost with it.
    kill_process(rsyslog.pid(), Signal::STOP).unwrap();
    write("stalled");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    stop(rsyslog, Signal::KILL);
    write("outage");
    eventually("status has the cause", || forwarding(&project)["error"].is_string());
    assert!(project.real.sh("holdfs status").contains("records behind"));
    let (rsyslog, _) = start(&project, port);
    eventually("the daemon catches up", || has_arrived("outage-é20"));

    write("stopping");
    stop(rsyslog, Signal::TERM);
    project.unmount();
    project.real.sh(r#"holdfs run -- sh -c 'echo text > .exrc' "$(seq -s '"' 5000)"
        holdfs approve --yes .exrc"#);
    project.real.exits(1, "holdfs forward").says("refused");
    let (rsyslog, _) = start(&project, port);
    eventually("what no daemon sent arrives", || {
        let backlog = forwarding(&project);
        backlog["records"] == 0 && backlog["checkpoints"] == 0
    });
    project.real.sh("holdfs forward");
    stop(rsyslog, Signal::TERM);

    let journal = project.real.sh(r#"cd "$XDG_STATE_HOME"/holdfs/*/journal; cat *.jsonl *.ndjson"#);
    assert_eq!(received(&project), journal.lines().map(String::from).collect());
    let records = project.log("").len();
    let report = project.real.sh("holdfs verify --checkpoint ../syslog");
    assert!(report.contains(&format!("up to record {records} of {records}")), "{report}");
}
