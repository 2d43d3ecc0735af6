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
fn an_inert_edit_lands_however_it_is_saved_and_in_either_view() {
    let project = Project::with(NODE);
    let saves = [
        r#"printf '%s\n' "$text" > package.json"#,
        r#"put package.json.tmp.1 "$text"; mv package.json.tmp.1 package.json"#,
        r#"put notes.md "$text"; mv notes.md package.json"#,
        r#"mv package.json package.json~; put package.json "$text"; rm package.json~"#,
        r#"rm package.json; put package.json "$text""#,
    ];
    for (major, view) in [project.agent(), project.ide()].iter().enumerate() {
        for (minor, save) in saves.iter().enumerate() {
            let version = format!("{}.{minor}.0", major + 2);
            view.sh(&format!(r#"text=$(sed 's/[0-9]\.[0-9]\.0/{version}/' package.json); {save}"#));
            assert_eq!(project.held(), NONE, "{save}");
            assert!(project.real.read("package.json").contains(&version), "{save}");
        }
    }
}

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
fn new_settings_bring_their_directory_and_nothing_else_in_it() {
    for side in ["agent", "ide"] {
        let project = Project::with("");
        let view = project.mount(side, "");
        view.sh(r#"put .vscode/tasks.json {}; put .vscode/settings.json '{"editor.tabSize": 2}'
            put .nvmrc 22; put sub/package.json {}; put .husky/.vscode/settings.json {}"#);
        let held = [".husky/.vscode/settings.json", ".vscode/tasks.json", "sub/package.json"];
        assert_eq!(project.held(), held);
        assert_eq!(
            project.real.sh("ls -A .vscode sub; cat .nvmrc"),
            ".vscode:\nsettings.json\n\nsub:\n22"
        );
        project.real.sh("holdfs approve --yes .vscode/tasks.json; test -f .vscode/tasks.json");
    }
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
fn a_lock_files_own_version_lands_only_with_its_manifest() {
    let project = Project::with(NODE);
    let agent = project.agent();
    agent.sh(&format!("{ADD_SCRIPT}; sed -i s/1.0.0/2.0.0/g package.json package-lock.json"));
    assert_eq!(project.only_change().paths, ["package-lock.json", "package.json"]);
    agent.sh(r#"sed -i 's/"scripts.*//' package.json"#);
    assert_eq!(project.held(), NONE);
    assert!(project.real.read("package-lock.json").contains("2.0.0"));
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
fn members_of_a_workspace_join_the_nearest_lock_file_of_their_kind() {
    let project = Project::with("put apart/Cargo.lock 'version = 4'");
    project.agent().sh("put Cargo.lock 'version = 4'; put uv.lock 'version = 1'
        for dir in crates/a crates/b apart; do put $dir/Cargo.toml '[package]'; done");
    let mut changes: Vec<_> =
        project.status().held.into_iter().map(|it| it.paths.join(" ")).collect();
    changes.sort();
    let together = "Cargo.lock crates/a/Cargo.toml crates/b/Cargo.toml";
    assert_eq!(changes, [together, "apart/Cargo.toml", "uv.lock"]);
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
