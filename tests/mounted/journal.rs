//! Every write is on the record, and the record shows tampering.

use std::fs;
use std::os::unix::net::UnixDatagram;

use holdfs::journal::{self, Event, Journal, Op};

use crate::harness::{Project, eventually, hash_of_line};

#[test]
fn write_is_recorded_with_its_verdict_rule_hash_and_process() {
    let project = Project::with("put package.json {}; mkdir node_modules");
    let agent = project.agent();
    for (path, verdict) in [("notes.md", "pass"), (".exrc", "hold"), ("node_modules/a", "private")]
    {
        let writer = agent.sh(&format!("echo $$; echo {verdict} > {path}"));
        let records = project.log(path);
        assert!(records.iter().all(|record| record.path.as_deref() == Some(path)), "{records:#?}");
        let write = records.iter().rfind(|record| record.op == "write").expect(path);
        assert_eq!(write.verdict.as_deref(), Some(verdict));
        assert_eq!(write.rule, Some(project.explain(path).remove(0).rule));
        assert_eq!(write.blake3, Some(hash_of_line(verdict)));
        let process = write.process.as_ref().unwrap();
        assert_eq!(process.pid.to_string(), writer);
        assert_eq!(process.exe, fs::canonicalize("/bin/sh").unwrap());
    }
}

#[test]
fn every_kind_of_mutation_and_decision_is_recorded_in_order() {
    let project = Project::with("put notes.md text");
    project.agent().sh("mkdir d; put d/a.md text; chmod 600 d/a.md; touch -c -d @1 d/a.md
        ln d/a.md d/b.md; mv d/b.md d/c.md; rm d/a.md d/c.md; rmdir d
        ln -s notes.md link; put .exrc text; not chmod u+s notes.md");
    project.real.sh("holdfs approve --yes .exrc; holdfs reject --yes link");
    project.unmount();

    let log = project.log("");
    let mut rest = log.iter();
    let ops =
        "mount mkdir create chmod utimes link rename unlink rmdir symlink approve reject unmount";
    for op in ops.split(' ') {
        assert!(rest.any(|record| record.op == op), "no {op} in its place in {log:#?}");
    }
    assert!(log.iter().any(|record| record.verdict.as_deref() == Some("deny")));
    assert!(log.windows(2).all(|pair| pair[1].seq == pair[0].seq + 1));
    assert!(log.iter().all(|record| record.time.parse::<jiff::Timestamp>().is_ok()));
}

#[test]
fn intent_is_recorded_while_the_writer_is_still_open() {
    let project = Project::with("put notes.md old");
    let script =
        r#"exec 3> notes.md; echo new >&3; cat "$XDG_STATE_HOME"/holdfs/*/journal/*.jsonl"#;
    assert!(project.agent().sh(script).contains(r#""path":"notes.md""#));
}

#[test]
fn hash_covers_the_whole_file_after_appends_and_truncation() {
    let project = Project::with("put notes.md one");
    let agent = project.agent();
    for edit in ["echo two >> notes.md", "echo ONE 1<> notes.md", "truncate -s 4 notes.md"] {
        agent.sh(edit);
        let hash = project.log("notes.md").into_iter().rev().find_map(|record| record.blake3);
        assert_eq!(hash, Some(hash_of_line(&project.real.read("notes.md"))), "{edit}");
    }
}

#[test]
fn verify_finds_altered_removed_and_reordered_records() {
    for tampering in ["s/notes.md/other.md/", "2d", "2{h;d};3G", "2p", "$s/unmount/mount/", "$d"] {
        let project = Project::with("");
        project.agent().sh("put notes.md text; put .exrc text");
        project.real.sh("holdfs verify");
        project.unmount();
        project.real.sh("holdfs verify");
        let journal = project.status().state_dir.join("journal");
        project.real.sh(&format!("sed -i '{tampering}' '{}'/*.jsonl", journal.display()));
        let outcome = project.real.spawn("holdfs verify").wait();
        assert_eq!(outcome.code, Some(1), "{tampering}: {outcome}");
    }
}

#[test]
fn log_follows_new_records() {
    let project = Project::with("");
    let agent = project.agent();
    let _follower = project.real.spawn("holdfs log --json --follow > ../followed");
    let shows =
        |text| project.scratch.has("followed") && project.scratch.read("followed").contains(text);
    eventually("the old records are shown", || shows("mount"));
    agent.sh("put notes.md text");
    eventually("the new record is shown", || shows("notes.md"));
}

#[test]
fn an_install_shares_lines_unasked_and_log_export_and_verify_have_each_record() {
    let project = Project::with("put package.json {}");
    let agent = project.agent();
    agent.sh("mkdir node_modules; for n in $(seq 50); do echo $n > node_modules/$n.js; done");
    let journal = || project.real.sh(r#"cat "$XDG_STATE_HOME"/holdfs/*/journal/*.jsonl"#);
    eventually("the last hash is written", || journal().contains(&hash_of_line("50")));
    assert!(journal().contains(r#""op":"gathered""#));
    let hash = project.log("node_modules/7.js").into_iter().rev().find_map(|record| record.blake3);
    assert_eq!(hash, Some(hash_of_line("7")));
    assert!(project.log("").windows(2).all(|pair| pair[1].seq == pair[0].seq + 1));
    project.unmount();
    project.real.sh("holdfs verify; holdfs export ../run.tar; holdfs verify ../run.tar");
    assert!(project.real.sh("tar -xOf ../run.tar bundle.json").contains(r#""version": 2"#));
}

/// Ends the last segment with large records, as a long run would.
fn fill_segment(project: &Project) {
    eventually("the daemon exits", || project.status().pid.is_none());
    let dir = project.status().state_dir.join("journal");
    let mut journal = Journal::open(&dir).unwrap();
    let large = Event { op: Op::Refuse, detail: Some("x".repeat(900_000)), ..Event::default() };
    while journal::segments(&dir).unwrap().pop().unwrap().bytes < journal::SEGMENT_SIZE {
        journal.append(&large).unwrap();
    }
}

/// What `holdfs forward` sends to a socket at `../log`, which the settings name.
fn forwarded(project: &Project) -> Vec<String> {
    let socket = UnixDatagram::bind(project.scratch.path("log")).unwrap();
    std::thread::scope(|scope| {
        let receiver = scope.spawn(|| {
            let mut buffer = vec![0; 1 << 16];
            let receive = || {
                let len = socket.recv(&mut buffer).unwrap();
                (len > 0).then(|| String::from_utf8_lossy(&buffer[..len]).into_owned())
            };
            std::iter::from_fn(receive).collect()
        });
        let outcome = project.real.spawn("holdfs forward").wait();
        UnixDatagram::unbound().unwrap().send_to(b"", project.scratch.path("log")).unwrap();
        assert_eq!(outcome.code, Some(0), "{outcome}");
        receiver.join().unwrap()
    })
}

#[test]
fn gc_drops_old_segments_and_the_rest_is_verified_exported_and_forwarded() {
    let project = Project::with("put package.json {}");
    let real = &project.real;
    real.sh("holdfs run -- touch old.md");
    fill_segment(&project);
    real.sh("holdfs run -- sh -c 'mkdir node_modules; touch node_modules/a node_modules/b new.md'");
    eventually("the daemon exits", || project.status().pid.is_none());
    let settings = format!(r#"(syslog: "unix://{}")"#, project.scratch.path("log").display());
    let name_receiver = format!("put config/holdfs/settings.ron '{settings}'");
    let prints = |command, words: &[&str]| {
        let output = real.sh(command);
        assert!(words.iter().all(|words| output.contains(words)), "{output}");
    };
    project.scratch.sh(&name_receiver);
    prints("holdfs gc --max-size 1M", &["`holdfs forward` has yet to send it"]);
    project.scratch.sh("rm config/holdfs/settings.ron");
    prints("holdfs gc --max-size 1M -n", &["would drop the journal up to record"]);
    real.sh("holdfs log --run 1");
    prints("holdfs gc --max-size 1M", &["dropped the journal up to record"]);

    let first = project.log("")[0].seq;
    let dropped = format!("records 1 to {} were dropped by gc on 20", first - 1);
    prints("holdfs verify", &["journal ok", &dropped]);
    for command in ["undo --yes", "log", "diff", "export ../old.tar"] {
        real.exits(1, &format!("holdfs {command} --run 1")).says("older than the journal");
    }
    real.sh("holdfs export ../run.tar; holdfs verify ../run.tar; holdfs undo --yes");
    assert_eq!(real.sh("ls"), "old.md\npackage.json");

    project.scratch.sh(&name_receiver);
    let messages = forwarded(&project);
    assert!(messages[0].contains(&format!(r#""seq":{first},"#)), "{}", messages[0]);
    let journal = real.sh(r#"cat "$XDG_STATE_HOME"/holdfs/*/journal/*.jsonl"#);
    assert!(journal.contains(r#""op":"gathered""#));
    assert!(journal.lines().all(|line| messages.iter().any(|message| message.ends_with(line))));
    fs::write(project.scratch.path("syslog"), messages.join("\n")).unwrap();
    prints("holdfs verify --checkpoint ../syslog", &["in agreement", "not compared"]);
}
