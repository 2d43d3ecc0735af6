//! `--only`, `--reason` and `take`, as a person and an agent see them.

use serde_json::{Value, json};

use crate::git_sync::{STATE, both_come_to, forked, is_at_rest};
use crate::harness::{Dir, Jail, NONE, Project};

/// One commit has two gated files that have nothing to do with each other.
fn committed() -> (Project, Dir) {
    let (project, agent) = forked("");
    agent.sh("put Dockerfile from; put Makefile all:; git add .; git commit -qm Both");
    assert_eq!(project.only_change().paths, ["Dockerfile", "Makefile"]);
    (project, agent)
}

#[track_caller]
fn prints(project: &Project, command: &str, text: &str) {
    let output = project.real.sh(command);
    assert!(output.contains(text), "no {text:?} in:\n{output}");
}

#[test]
fn commits_wait_until_all_that_they_carry_is_approved() {
    let (project, agent) = committed();
    let asked = project.real.exits(1, "holdfs approve --only Makefile");
    assert!(asked.stdout.contains("+all:") && !asked.stdout.contains("+from"), "{}", asked.stdout);

    let id = project.only_change().id;
    let said = project.real.sh(&format!("holdfs approve {id} --only Makefile"));
    assert_eq!(project.real.sh(STATE), "main\nStart\n?? Makefile");
    let rest = project.only_change();
    assert_eq!(rest.paths, ["Dockerfile"]);
    assert!(said.contains(&format!("still held {}", rest.id)) && said.contains("waits"), "{said}");

    project.real.sh("holdfs approve --yes --only Dockerfile");
    both_come_to(&project, &agent, STATE, "main\nBoth\nStart");
    is_at_rest(&project, &agent);
}

#[test]
fn rejecting_one_file_of_a_commit_leaves_the_others_held_and_the_commit_in_the_view() {
    let (project, agent) = committed();
    assert!(
        project.real.exits(1, "holdfs reject Dockerfile").stdout.contains("`--only Dockerfile`")
    );
    project.real.sh("holdfs reject --yes --only Dockerfile");
    assert_eq!(agent.sh("not test -e Dockerfile; cat Makefile"), "all:");
    assert_eq!(project.held(), ["Makefile"]);
    project.approve();
    assert_eq!(project.real.sh(STATE), "main\nStart\n?? Makefile");

    agent.sh("git commit -qa --amend -m One");
    both_come_to(&project, &agent, STATE, "main\nOne\nStart");
    assert!(!project.real.has("Dockerfile"));
}

#[test]
fn a_version_that_is_only_in_a_commit_keeps_the_commit_waiting_too() {
    let (project, agent) = committed();
    agent.sh("git rm -q Dockerfile; git commit -qm Gone");
    project.real.sh("holdfs approve --yes --only Makefile");
    assert_eq!(project.real.sh("git log --format=%s"), "Start");
    project.real.sh("holdfs approve --yes --only Dockerfile");
    both_come_to(&project, &agent, STATE, "main\nGone\nBoth\nStart");
}

#[test]
fn a_new_git_directory_is_decided_whole_and_apart_from_the_files_of_its_commits() {
    let project = Project::with("");
    project
        .agent()
        .sh("git init -q sub; cd sub; git config core.pager marker; put .git/hooks/pre-push x
        put Makefile all:; git add .; git commit -qm First");
    let refusal = project.real.exits(1, "holdfs approve --yes --only sub/.git/config");
    refusal.says("`--only sub/.git`");
    project.real.sh("holdfs approve --yes --only sub/Makefile");
    assert_eq!(project.real.sh("ls -A sub"), "Makefile");
    project.real.sh("holdfs approve --yes --only sub/.git");
    project.real.comes_to("git -C sub log --format=%s", "First");
}

#[test]
fn the_agent_reads_what_was_rejected_and_why_in_this_run_and_the_next() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    jail.sh("echo a > Dockerfile; echo b > Makefile; holdfs status");
    project.real.exits(2, "holdfs reject --yes Makefile --reason ' '").says("empty");
    project.real.exits(2, "holdfs reject --yes Makefile --reason $(seq -s- 400)").says("1000");
    project.real.sh(r#"holdfs reject --yes Dockerfile --reason "$(printf 'No root.\n\033[2JEver')"
        holdfs reject --yes Makefile"#);
    let told = |jail: &mut Jail| {
        let status: Value = serde_json::from_str(&jail.sh("holdfs status --json")).unwrap();
        let fields = |one: &Value| json!([one["paths"], one["reason"], one["this_run"]]);
        status["rejected"].as_array().unwrap().iter().map(fields).collect::<Value>()
    };
    let reason = "No root.\n\x1b[2JEver";
    let expected = |own: bool| json!([[["Dockerfile"], reason, own], [["Makefile"], null, own]]);
    assert_eq!(told(&mut jail), expected(true));
    for text in [jail.sh("holdfs status"), project.real.sh("holdfs log Dockerfile")] {
        assert!(text.contains(r"No root.\n") && !text.contains('\x1b'), "{text}");
    }
    assert!(jail.sh("holdfs status").contains("no reason was given"));
    jail.end();

    project.real.comes_to("holdfs status --json | grep -c '\"pid\": *null'", "1");
    assert_eq!(told(&mut Jail::start(&project, "")), expected(false));
    project.real.sh("holdfs verify; holdfs undo --rejected --yes Dockerfile");
    assert_eq!(project.held(), ["Dockerfile"]);
}

#[test]
fn a_private_report_is_taken_and_approved_with_no_view_mounted() {
    let project = Project::with("put Cargo.toml [package]");
    project
        .real
        .sh("holdfs run -- sh -ec 'mkdir -p target/cov; cd target; truncate -s 2G huge; cd cov
        echo 97% > index.html; ln -s index.html latest; mkfifo pipe'");
    prints(&project, "holdfs status", "holdfs take PATH");
    project.real.exits(1, "holdfs approve target/cov").says("holdfs take target/cov");
    project.real.exits(1, "holdfs take target").says("too large");
    let taken = project.real.exits(0, "holdfs take target/cov");
    taken.says("left out 1");
    assert!(taken.stdout.contains("target/cov/ (2 paths)"), "{}", taken.stdout);
    assert!(!project.real.has("target"));
    prints(&project, "holdfs diff", "+97%");
    project.ide().sh("not cat target/cov/index.html");
    project.approve();
    assert_eq!(project.real.sh("holdfs verify >&2; cat target/cov/latest"), "97%");
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_run_says_when_its_packages_are_older_than_the_hosts() {
    let project = Project::with("put package.json {}");
    let install =
        |version: u32| format!("mkdir -p node_modules/a; echo {version} > node_modules/a/index.js");
    let run = || project.real.exits(0, "holdfs run -- cat node_modules/a/index.js");
    project.real.sh(&format!("holdfs run -- sh -c '{}'", install(1)));
    assert!(!run().stderr.contains("older"));
    prints(&project, "holdfs status", "npm install");

    project.real.sh(&install(2));
    project.real.sh("holdfs run -- mkdir node_modules/.vite");
    let stale = run();
    stale.says("older than the host's").says("`holdfs reject node_modules`");
    assert_eq!(stale.stdout.trim(), "1");
    assert!(!project.real.sh("holdfs status").contains("npm install"));

    project.real.sh("holdfs reject --yes node_modules");
    let fresh = run();
    assert!(fresh.stdout.trim() == "2" && !fresh.stderr.contains("older"));

    // What the agent installs after that is news to the host again.
    project.real.sh("holdfs run -- mkdir node_modules/b; mkdir node_modules/.cache");
    prints(&project, "holdfs status", "npm install");
}

#[test]
fn the_jails_status_says_why_edits_fail_at_the_size_limit() {
    let project = Project::with("head -c 1M /dev/urandom > a.md; put b.md b");
    let mut jail = Jail::start(&project, "");
    project.real.sh("holdfs gc --max-size 0 --limit 1M");
    assert!(!jail.sh("holdfs status").contains("quota"));
    jail.fails("rm a.md; echo edit > b.md", "quota exceeded");
    let said = jail.sh("holdfs status");
    assert!(said.contains("limit of 1024 KiB") && said.contains("ordinary file"), "{said}");
    let limit = |jail: &mut Jail| {
        let status: Value = serde_json::from_str(&jail.sh("holdfs status --json")).unwrap();
        status["state_full"]["limit"].as_u64()
    };
    assert_eq!(limit(&mut jail), Some(1 << 20));
    project.real.sh("holdfs gc --limit 1G");
    assert_eq!(limit(&mut jail), None);
}
