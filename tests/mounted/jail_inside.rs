//! What the agent can find out from inside its jail.

use serde_json::Value;

use crate::harness::{Host, Jail, Project};

#[track_caller]
fn says(jail: &mut Jail, command: &str, texts: &[&str]) -> String {
    let output = jail.sh(command);
    assert!(texts.iter().all(|text| output.contains(text)), "{output}");
    output
}

#[test]
fn the_agent_learns_why_a_file_is_held_but_not_its_id() {
    let project = Project::with("mkdir src");
    let mut jail = Jail::start(&project, "");
    jail.sh("holdfs status --check && echo held > .exrc && cd src");
    let change = project.only_change();
    for command in ["status", "status --json", "explain ../.exrc", "explain --json ../.exrc"] {
        let output = says(&mut jail, &format!("holdfs {command}"), &[".exrc", &change.rule]);
        assert!(!output.contains(&change.id), "{output}");
    }
    says(&mut jail, "holdfs explain ../.exrc", &["It is held"]);
    says(&mut jail, "holdfs explain a.rs", &["pass", "src/a.rs"]);
    jail.fails("holdfs status --check", "1 change held");
    jail.fails("holdfs explain /usr/bin", "outside the project");
}

#[test]
fn the_agent_learns_why_a_host_or_a_secret_is_refused_and_what_would_grant_it() {
    let (project, host) = (Project::with("put .env marker"), Host::start());
    let (mut jail, address) = (Jail::start(&project, ""), host.address);
    host.is_refused(&mut jail);
    jail.fails("grep marker .env", "");
    let grants = [&format!("holdfs grant --net {address}"), "holdfs grant --read .env"];
    says(&mut jail, "holdfs status", &grants);
    says(&mut jail, &format!("holdfs explain {address} .env"), &grants);

    project.real.sh(&grants.join("\n"));
    let answers = jail.sh(&format!("holdfs explain --json {address} .env"));
    let answers: Vec<Value> = answers.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!((&answers[0]["allowed"], &answers[1]["unreadable"]), (&true.into(), &false.into()));
}

#[test]
fn asking_changes_nothing_and_shows_nothing_of_another_run() {
    let (project, host) = (Project::with(""), Host::start());
    let mut other = Jail::start(&project, "--net marker.test");
    host.is_refused(&mut other);
    let mut jail = Jail::start(&project, "");
    let records = project.log("").len();
    let answers = jail.sh("holdfs status --json && holdfs explain .exrc");
    assert!(!answers.contains("marker") && !answers.contains("127.0.0.1"), "{answers}");
    assert_eq!(project.log("").len(), records);
}
