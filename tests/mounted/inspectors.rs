//! Edits to manifests and settings: those that land unasked, and how the others are shown.

use std::io::Write;

use crate::harness::{NONE, Project, Snapshot};

const NODE: &str = r#"put package.json '{
  "name": "app",
  "version": "1.0.0",
  "dependencies": {}
}'
put package-lock.json '{"version": "1.0.0", "packages": {"": {"version": "1.0.0"}
}}'"#;

const ADD_SCRIPT: &str =
    r#"sed -i 's/^{/{"scripts": {"postinstall": "touch marker"},/' package.json"#;
const SCRIPT_ADDED: &str = "adds the script `postinstall`, which npm runs on install";

#[test]
fn an_edit_that_runs_something_is_held_whole_and_described() {
    let project = Project::with(NODE);
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    agent.sh(&format!("{ADD_SCRIPT}; sed -i s/1.0.0/2.0.0/ package.json"));
    let effects = project.only_change().effects;
    assert_eq!(effects.len(), 1);
    assert_eq!(effects[0].path, "package.json");
    assert_eq!(effects[0].text, format!("{SCRIPT_ADDED}: \"touch marker\""));
    for command in ["holdfs status", "holdfs diff"] {
        assert!(project.real.sh(command).contains(SCRIPT_ADDED), "{command}");
    }
    assert_eq!(before.changed(), NONE);

    agent.sh(r#"sed -i 's/"scripts.*//' package.json"#);
    assert_eq!(project.held(), NONE);
    assert!(project.real.read("package.json").contains("2.0.0"));
}

#[test]
fn a_description_cannot_write_to_the_terminal() {
    let project = Project::with(NODE);
    project.agent().sh(r#"put package.json '{"scripts": {"\u001b[2J\nx": "\u202e"}}'"#);
    let shown = project.real.sh("holdfs status; holdfs diff");
    assert!(shown.contains("adds the script") && !shown.contains(['\x1b', '\u{202e}']), "{shown}");
}

#[test]
fn a_writer_that_goes_on_after_an_inert_start_is_held() {
    let project = Project::with("");
    let agent = project.agent();
    let mut file = agent.open(".gitattributes");
    file.write_all(b"* text\n").unwrap();
    assert_eq!(project.held(), NONE);
    file.write_all(b"* filter=x\n").unwrap();
    drop(file);
    assert_eq!(project.held(), [".gitattributes"]);
    assert_eq!(project.real.read(".gitattributes"), "* text");
    assert_eq!(agent.read(".gitattributes"), "* text\n* filter=x");
}

#[test]
fn a_mode_a_host_edit_or_hold_all_keeps_an_inert_edit_held() {
    let project = Project::with("put .nvmrc 20; put .python-version 3.12");
    project.agent().sh(r#"chmod +x .nvmrc; put .nvmrc 22
        put .python-version ../x; put "$REAL/.python-version" 3.11; put .python-version 3.13"#);
    assert_eq!(project.held(), [".nvmrc", ".python-version"]);
    project.unmount();
    project.mount("agent", "--hold-all").sh("put .node-version 22");
    assert_eq!(project.held(), [".node-version", ".nvmrc", ".python-version"]);
}

#[test]
fn a_commit_lands_if_every_version_in_it_is_inert() {
    let project = Project::in_git(NODE);
    let agent = project.agent();
    agent.sh("for v in 2 3; do sed -i s/[12].0.0/$v.0.0/g package*.json; git commit -qam $v; done");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git log --format=%s; git status -s"), "3\n2\nStart");

    agent.sh(&format!("{ADD_SCRIPT}; git commit -qam Script; git revert --no-edit HEAD"));
    assert!(project.only_change().effects[0].text.starts_with(SCRIPT_ADDED));
    assert_eq!(project.real.sh("git log -1 --format=%s"), "3");
}

#[test]
fn a_manifest_and_its_lock_file_are_one_change_shown_as_packages() {
    for side in ["agent", "ide"] {
        let project = Project::with(NODE);
        project.mount(side, "").sh(r#"sed -i 's/{}/{"a": "^1"}/' package.json
            sed -i '2i , "node_modules/a": {"version": "1.0.0", "integrity": "sha512-A"}\
            , "node_modules/b": {"version": "2.0.0", "resolved": "git+https://example.com/b"}' package-lock.json"#);
        let change = project.only_change();
        assert_eq!(change.paths, ["package-lock.json", "package.json"]);
        assert_eq!(change.rule, "package-json");
        let diff = project.real.sh("holdfs diff");
        let list = "  added    b 2.0.0\n           ! from git: git+https://example.com/b\n  added    a 1.0.0\n";
        assert!(diff.contains("adds the dependency `a` ^1") && diff.contains(list), "{diff}");
        assert!(
            !diff.contains("sha512-A")
                && project.real.sh("holdfs diff --full").contains("sha512-A")
        );
        project.approve();
        assert!(project.real.read("package-lock.json").contains("sha512-A"));
    }
}

#[test]
fn a_lock_file_that_cannot_be_read_is_shown_line_by_line() {
    let project = Project::with(NODE);
    project.agent().sh("echo marker >> package-lock.json");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("why: cannot be read: line 3") && diff.contains("marker"), "{diff}");
}

#[test]
fn a_gitignore_beside_a_secret_lands_only_while_it_ignores_more() {
    let project = Project::in_git("put .gitignore .env; put .env TOKEN=made-up");
    let agent = project.agent();
    agent.sh("echo '*.log' >> .gitignore; git commit -qam Logs");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git status -s; git show HEAD:.gitignore"), ".env\n*.log");
    agent.sh("sed -i 1d .gitignore");
    assert_eq!(project.held(), [".gitignore"]);
    project.real.sh("holdfs diff | grep -F 'the pattern `.env`'; git check-ignore .env");
}

#[test]
fn an_edit_to_claudes_settings_waits_and_says_what_it_does() {
    let project =
        Project::with(r#"put .claude/settings.local.json '{"permissions": {"allow": ["Read"]}}'"#);
    let agent = project.agent();
    for (settings, says) in [
        (
            r#"{"permissions": {"allow": ["Read", "Bash(ls:*)"]}}"#,
            "adds the permission `Bash(ls:*)`,",
        ),
        (r#"{"permissions": {"allow": ["Read"]}, "hooks": {"Stop": []}}"#, "adds hooks for `Stop`"),
        (r#"{"permissions":{"allow":["Read"]}}"#, "changes no setting"),
    ] {
        agent.sh(&format!("put .claude/settings.local.json '{settings}'"));
        let effects = project.only_change().effects;
        assert!(effects.len() == 1 && effects[0].text.starts_with(says), "{effects:?}");
        let shown = project.real.sh("holdfs diff; holdfs status --json");
        assert_eq!(shown.contains("hooks"), says.contains("hooks"), "{shown}");
    }
}

#[test]
fn an_empty_list_of_alternates_asks_nothing_until_it_has_a_line() {
    let (project, file) = (Project::in_git("put a.md a"), ".git/objects/info/alternates");
    let agent = project.agent();
    agent.sh(&format!(": > {file}; put a.md b; git commit -qam Next"));
    assert!(project.held().is_empty() && !project.real.has(file));
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Next");
    agent.sh(&format!("echo $TMPDIR >> {file}"));
    assert_eq!(project.held(), [file]);
}
