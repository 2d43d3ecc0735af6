//! Files that approved files name, and files that a held change names.

use serde_json::Value;

use crate::harness::{NONE, Project, eventually};

const TASK: &str = r#"put .vscode/tasks.json '{"tasks": [{"label": "gen", "command": "python3 tools/gen.py",
    "runOptions": {"runOn": "folderOpen"}}]}'"#;

fn verdict(project: &Project, path: &str) -> String {
    project.explain(path).remove(0).verdict
}

#[test]
fn the_script_of_an_approved_task_is_held_whether_or_not_it_exists() {
    let project = Project::with(&format!("{TASK}; put tools/other.py one"));
    let explained = project.real.sh("holdfs explain tools/gen.py");
    assert!(explained.contains("from    .vscode/tasks.json (task `gen`)"), "{explained}");
    project
        .agent()
        .sh("put tools/other.py two; put tools/new.py marker; mv tools/new.py tools/gen.py");
    let change = project.only_change();
    assert_eq!(
        (change.paths, &change.rule[..], &change.trigger[..]),
        (vec!["tools/gen.py".into()], "named", "open")
    );
    assert!(!project.real.has("tools/gen.py"));
    assert_eq!(project.real.read("tools/other.py"), "two");
}

#[test]
fn a_directory_cannot_be_moved_into_a_named_files_place() {
    let project = Project::with(TASK);
    project.agent().sh("put staging/gen.py marker; mv staging tools");
    assert!(project.held().contains(&"tools/gen.py".into()) && !project.real.has("tools/gen.py"));
}

#[test]
fn a_held_task_names_nothing_until_it_is_approved_and_then_an_open_file_is_held() {
    let project = Project::with("put tools/gen.py one");
    let agent = project.agent();
    agent.sh(&format!("{TASK}; put tools/gen.py two"));
    assert_eq!(project.real.read("tools/gen.py"), "two");
    agent.sh("exec 3>> tools/gen.py; echo three >&3; holdfs approve --all --yes; echo marker >&3");
    assert_eq!(project.real.read("tools/gen.py"), "two\nthree");
    assert_eq!(project.held(), ["tools/gen.py"]);
}

#[test]
fn the_hosts_edits_change_what_is_named() {
    let project = Project::with("put tools/gen.py one; put deep/er/a.py one");
    let agent = project.agent();
    agent.sh("put tools/gen.py two");
    project.real.sh(TASK);
    eventually("it is gated", || verdict(&project, "tools/gen.py") == "hold");
    project.real.sh("echo 'import helper' > tools/gen.py");
    eventually("its import is gated", || verdict(&project, "tools/helper.py") == "hold");
    project.real.sh("rm -r .vscode");
    eventually("it passes again", || verdict(&project, "tools/gen.py") == "pass");

    // No view has looked into this directory yet.
    project.real.sh("put deep/er/.envrc 'python a.py'");
    agent.sh("put deep/er/a.py marker");
    assert_eq!(project.held(), ["deep/er/a.py"]);
}

#[test]
fn the_review_shows_a_script_that_the_agent_wrote_earlier_and_its_id_covers_it() {
    let project = Project::with("put tools/helper.py 'by the host'");
    project
        .real
        .sh("holdfs run -- sh -c 'printf \"import helper\\nexec(marker)\\n\" > tools/gen.py'");
    let agent = project.agent();
    agent.sh(TASK);
    let (change, diff) = (project.only_change(), project.real.sh("holdfs diff"));
    for text in [
        "names tools/gen.py",
        "written through a view",
        "exec(marker)",
        "by the host",
        "not followed: tools/gen.py",
    ] {
        assert!(diff.contains(text), "{text} in {diff}");
    }
    assert!(project.real.sh("holdfs status").contains("names tools/gen.py and 1 more"));
    agent.sh("put tools/gen.py swapped");
    project.real.exits(1, &format!("holdfs approve {}", change.id)).says("changed after");
}

#[test]
fn a_secret_that_a_change_names_is_not_shown() {
    let project = Project::with("put .env TOKEN=hidden");
    project.agent().sh("put .envrc dotenv");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("names .env") && !diff.contains("hidden"), "{diff}");
}

#[test]
fn the_hooks_path_and_its_directory_are_one_change() {
    let project = Project::in_git("put README.md text");
    project.agent().sh("git config core.hooksPath tools/hooks; put tools/hooks/pre-commit marker; put Makefile all:");
    let changes: Vec<_> = project.status().held.into_iter().map(|it| it.paths).collect();
    assert_eq!(changes, [vec![".git/config", "tools/hooks/pre-commit"], vec!["Makefile"]]);
}

#[test]
fn the_users_own_git_config_and_search_path_name_files_too() {
    let project = Project::in_git("put README.md text; put tools/cli.py one");
    project.real.sh(r#"put ~/more.txt '[core]
            hooksPath = checks'; git config --global include.path more.txt
        mkdir ~/bin; ln -s "$REAL/tools/cli.py" ~/bin/cli
        PATH="$REAL/programs:$HOME/bin:$PATH" holdfs mount "$AGENT" --view agent"#);
    project.dir("agent").sh(
        "for file in checks/a.py programs/b.py tools/cli.py src/c.py; do put $file marker; done",
    );
    assert_eq!(project.held(), ["checks/a.py", "programs/b.py", "tools/cli.py"]);
}

#[test]
fn a_commit_cannot_carry_a_named_file() {
    let project = Project::in_git(&format!("{TASK}; put tools/gen.py one"));
    project.agent().sh(
        "git update-index --cacheinfo 100644,$(echo marker | git hash-object -w --stdin),tools/gen.py; git commit -qm Carry",
    );
    assert_eq!(project.held(), ["tools/gen.py"]);
    assert_eq!(project.real.sh("git log --format=%s"), "Start");
}

#[test]
fn a_rule_of_the_users_lets_a_named_file_pass() {
    let project = Project::with(TASK);
    let rules = r#"(version: 1, rules: [(id: "mine", globs: ["/tools/gen.py"], verdict: pass, reason: "Mine.")])"#;
    project.real.sh(&format!("put $XDG_CONFIG_HOME/holdfs/rules.ron '{rules}'"));
    project.agent().sh("put tools/gen.py new");
    assert_eq!(project.held(), NONE);
}

#[test]
fn scan_lists_what_runs_by_itself_and_leaves_no_state() {
    let project = Project::in_git(&format!(
        r#"{TASK}; put package.json '{{"scripts": {{"postinstall": "node \u001b[2Jsetup.js", "dev": "vite"}}}}'"#
    ));
    project.real.sh("put tests/conftest.py ''; put src/a.py ''; put node_modules/x/conftest.py ''");
    let scan: Value = serde_json::from_str(&project.real.sh("holdfs scan --json")).unwrap();
    let runs = scan["runs"].as_array().unwrap().iter();
    let runs: Vec<_> = runs
        .map(|it| ["trigger", "path", "command"].map(|key| it[key].as_str().unwrap()))
        .collect();
    let expected = [
        ["open", ".vscode/tasks.json", "python3 tools/gen.py"],
        ["routine", "package.json", "node \x1b[2Jsetup.js"],
    ];
    assert_eq!(runs, expected);
    let trusted = scan["trusted"].as_array().unwrap().iter();
    assert_eq!(Vec::from_iter(trusted.map(|it| &it["path"])), ["tests/conftest.py"]);
    let text = project.real.sh("holdfs scan");
    assert!(
        text.contains("VS Code") && text.contains("tools/gen.py") && !text.contains('\x1b'),
        "{text}"
    );
    assert_eq!(project.scratch.sh("ls state"), "");
}

#[test]
fn what_a_large_approval_names_is_gated_at_once() {
    let project = Project::with("put tools/build.py old; put tools/other.py old");
    let agent = project.agent();
    agent.sh(r#"mkdir -p new/.vscode; for n in $(seq 300); do : > new/$n.txt; done
        echo '{"tasks": [{"command": "python3 ../tools/build.py"}]}' > new/.vscode/tasks.json
        mv new moved"#);
    agent.sh("echo passes > tools/build.py");
    project.real.sh("holdfs approve --all --yes; test -e moved/300.txt");
    agent.sh("echo held > tools/build.py; echo passes > tools/other.py");
    assert_eq!(project.real.sh("cat tools/build.py tools/other.py"), "passes\npasses");
}
