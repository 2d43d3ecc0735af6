//! What a run leaves on the record: its boundary, its processes, its refusals and who decided.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Jail, Project, Terminal};

/// The text that a record says is in the store.
fn stored(project: &Project, record: &Value) -> String {
    let hash = record["blake3"].as_str().unwrap();
    let path = project.status().state_dir.join("store").join(&hash[..2]).join(hash);
    fs::read_to_string(path).unwrap()
}

fn rules(id: &str) -> String {
    format!(
        r#"(version: 1, rules: [(id: "{id}", globs: ["a.md"], verdict: hold, reason: "Why.")])"#
    )
}

#[test]
fn a_jails_boundary_is_what_its_command_finds() {
    let project = Project::with("");
    let seen = project
        .real
        .sh("NAME=x holdfs run --env NAME --hold-all --allow 'a/*' -- cat /proc/self/mountinfo");
    let [boundary] = project.whole("", "boundary").try_into().unwrap();
    assert_eq!(stored(&project, &boundary).trim_end(), seen);
    assert_eq!(boundary["options"], json!(["--hold-all", "--allow=a/*"]));
    assert_eq!(boundary["versions"]["holdfs"], env!("CARGO_PKG_VERSION"));
    assert_eq!(boundary["versions"]["kernel"], project.real.sh("uname -r"));
    assert_eq!(
        boundary["versions"]["bubblewrap"],
        project.real.sh("bwrap --version | cut -d' ' -f2")
    );
    let names = boundary["env"].as_array().unwrap();
    assert!(names.contains(&json!("NAME")) && names.contains(&json!("HTTPS_PROXY")));
}

#[test]
fn a_mount_has_its_boundary_and_its_rules_and_a_reload_has_them_again() {
    let project = Project::with(&format!("put .holdfs.ron '{}'", rules("first")));
    project.agent();
    project
        .real
        .sh(&format!("put ../config/holdfs/rules.ron '{}'; holdfs reload", rules("second")));
    let records = project.whole("", "rules");
    let scopes: Vec<_> = records.iter().map(|it| it["scope"].as_str().unwrap()).collect();
    assert_eq!(scopes, ["built-in", "project", "built-in", "user", "project"]);
    assert!(stored(&project, &records[0]).contains(include_str!("../../rules/secrets.ron")));
    assert_eq!(stored(&project, &records[1]).trim_end(), rules("first"));
    assert_eq!(stored(&project, &records[3]).trim_end(), rules("second"));
    let table = stored(&project, &project.whole("", "boundary")[0]);
    assert!(table.lines().count() == 1 && table.contains(" holdfs:agent:"), "{table}");
}

#[test]
fn each_process_is_recorded_once_and_again_when_it_becomes_another() {
    let project = Project::with("put notes.md text");
    project.real.sh(r#"holdfs run -- sh -ec 'echo > a.md; echo > b.md; timeout 60 cat notes.md
            exec sh -c "echo > c.md" "$(printf %20000s)"'"#);
    let processes = project.whole("", "process");
    let of = |record: &Value| processes.iter().find(|it| it["seq"] == record["id"]).unwrap();
    let behind = |path, op| of(&project.whole(path, op)[0]["process"]);
    let (shell, cat, later) =
        (behind("a.md", "write"), behind("notes.md", "seen"), behind("c.md", "write"));
    assert_eq!(behind("b.md", "write"), shell);
    assert_eq!(cat["command"], json!(["cat", "notes.md"]));
    assert_eq!(of(&cat["parent"])["command"], json!(["timeout", "60", "cat", "notes.md"]));
    assert_eq!(of(&of(&cat["parent"])["parent"]), shell);
    assert_eq!(later["process"]["pid"], shell["process"]["pid"]);
    assert_eq!(later["command"][2], "echo > c.md");
    let cut = later["command"][3].as_str().unwrap();
    assert!(cut.ends_with(" …") && cut.len() < 9000);
    assert_eq!(processes.len(), 4, "{processes:#?}");
}

#[test]
fn every_kind_of_refusal_is_recorded_with_its_process() {
    let denied = |project: &Project| {
        let records = project.whole("--verdict deny", "");
        assert!(records.iter().all(|it| it["process"]["id"].is_u64()), "{records:#?}");
        let text = |it: &Value| it.as_str().unwrap_or("-").to_owned();
        let mut all: Vec<_> =
            records.iter().map(|it| text(&it["op"]) + " " + &text(&it["path"])).collect();
        all.dedup();
        all
    };
    let project = Project::with("put notes.md text; put .env text; put ../granted/a text");
    project.real.sh("holdfs run --read-only -- sh -c '! rm -f notes.md'");
    project.real.sh("holdfs run --allow a.md -- sh -c '! mkdir b'");
    let mut jail = Jail::start(&project, "--read ../granted --read .env");
    jail.sh("exec 7< .env; echo > .exrc; ln -s notes.md link; ! chmod 711 .");
    project.ide().sh("denied cat .exrc; not readlink link");
    project.real.sh("holdfs revoke --read ../granted --read .env");
    jail.sh("! cat ../granted/a && ! cat <&7");
    jail.end();
    let expected = "unlink notes.md,mkdir b,chmod .,read .exrc,read link,read -,read .env";
    assert_eq!(denied(&project).join(","), expected);
}

#[test]
fn a_decision_names_the_user_the_terminal_and_the_command() {
    let project = Project::with("");
    project.agent().sh("put .exrc text; put Makefile text");
    let mut terminal = Terminal::open(&project);
    terminal.sh("holdfs approve --yes .exrc");
    project.unmount();
    terminal.sh("holdfs reject --yes Makefile");
    for (op, path) in [("approve", ".exrc"), ("reject", "Makefile")] {
        let by = &project.whole(path, op)[0]["process"];
        assert_eq!(by["user"], project.real.sh("id -un"));
        assert_eq!(by["terminal"], terminal.name);
        let record = project.whole("", "process").into_iter().find(|it| it["seq"] == by["id"]);
        assert_eq!(record.unwrap()["command"], json!(["holdfs", op, "--yes", path]));
    }
}

#[test]
fn log_lists_the_runs_and_filters_their_records() {
    let project = Project::with("");
    let (mut first, mut second) = (Jail::start(&project, ""), Jail::start(&project, ""));
    first.sh("echo 1 > a.md; echo 1 | tee .exrc");
    second.sh("echo 2 > b.md");
    first.end();
    second.end();
    project.approve();

    let runs = project.whole("--runs", "");
    let counts: Vec<_> =
        runs.iter().map(|it| json!([it["status"], it["passed"], it["held"]])).collect();
    assert_eq!(counts, [json!([0, 1, 1]), json!([0, 1, 0])]);
    let shown = |filter: &str| {
        let records = project.whole(filter, "write approve");
        records.iter().map(|it| it["path"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let [first, second] = [0, 1].map(|at| format!("--run {}", runs[at]["run"]));
    assert_eq!(shown(&first), "a.md .exrc .exrc");
    assert_eq!(shown(&second), "b.md");
    assert_eq!(project.whole(&second, "rules boundary end").len(), 3);
    assert_eq!(shown(&format!("{first} --verdict pass --since 1h")), "a.md");
    assert_eq!(shown("--process tee"), ".exrc");
    assert_eq!(shown("--follow --until 1h"), "");
    project.real.exits(1, "holdfs log --run 2").says("there is no run 2");
    project.real.exits(2, "holdfs log --since soon").says("2026-03-01");
}
