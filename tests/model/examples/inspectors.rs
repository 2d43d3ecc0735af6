//! Edits to manifests and settings: those that land unasked, and how the others are grouped.

use super::NONE;
use super::project::{Project, paths};
use crate::rig::SIDES;

/// `more` is further members, each with its comma.
fn manifest(version: &str, more: &str) -> String {
    format!(r#"{{{more}"name": "app", "version": "{version}", "dependencies": {{}}}}"#)
}

fn lock_file(version: &str) -> String {
    format!(r#"{{"version": "{version}", "packages": {{"": {{"version": "{version}"}}}}}}"#)
}

fn node_project() -> Project {
    let (manifest, lock_file) = (manifest("1.0.0", ""), lock_file("1.0.0"));
    Project::with(&format!("put package.json {manifest}; put package-lock.json {lock_file}"))
}

/// Saves as `sed -i` does.
fn replace(path: &str, text: &str) -> String {
    format!("create sedX4f9 {text}; mv sedX4f9 {path}")
}

#[test]
fn an_inert_edit_lands_however_it_is_saved_and_in_either_view() {
    let project = node_project();
    let saves = [
        "put package.json $text",
        "put package.json.tmp.1 $text; mv package.json.tmp.1 package.json",
        "put notes.md $text; mv notes.md package.json",
        "mv package.json package.json~; put package.json $text; rm package.json~",
        "rm package.json; put package.json $text",
    ];
    for (major, side) in SIDES.into_iter().enumerate() {
        for (minor, save) in saves.iter().enumerate() {
            let text = manifest(&format!("{}.{minor}.0", major + 2), "");
            project.run(side, &save.replace("$text", &text));
            assert_eq!(project.held(), NONE, "{save}");
            assert_eq!(project.real().read("package.json"), text, "{save}");
        }
    }
}

#[test]
fn new_settings_bring_their_directory_and_nothing_else_in_it() {
    for side in SIDES {
        let project = Project::with("");
        project.run(side, "put .vscode/tasks.json {}");
        project.run(side, r#"put .vscode/settings.json {"editor.tabSize": 2}; put .nvmrc 22"#);
        project.run(side, "put sub/package.json {}; put .husky/.vscode/settings.json {}");
        let held = [".husky/.vscode/settings.json", ".vscode/tasks.json", "sub/package.json"];
        assert_eq!(project.held(), held);
        let real = project.real();
        assert_eq!(real.names(".vscode"), ["settings.json"]);
        assert_eq!(real.names("sub"), NONE);
        assert_eq!(real.read(".nvmrc"), "22");

        let queue = project.rig.queue();
        let tasks = queue.iter().find(|change| paths(change) == [".vscode/tasks.json"]);
        project.rig.approve(&tasks.unwrap().id).unwrap();
        assert_eq!(project.real().read(".vscode/tasks.json"), "{}");
    }
}

#[test]
fn a_lock_files_own_version_lands_only_with_its_manifest() {
    let project = node_project();
    let script = r#""scripts": {"postinstall": "touch marker"}, "#;
    project.agent(&replace("package.json", &manifest("1.0.0", script)));
    project.agent(&replace("package.json", &manifest("2.0.0", script)));
    project.agent(&replace("package-lock.json", &lock_file("2.0.0")));
    assert_eq!(paths(&project.only_change()), ["package-lock.json", "package.json"]);
    project.agent(&replace("package.json", &manifest("2.0.0", "")));
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real().read("package-lock.json"), lock_file("2.0.0"));
}

#[test]
fn members_of_a_workspace_join_the_nearest_lock_file_of_their_kind() {
    let project = Project::with("put apart/Cargo.lock version = 4");
    project.agent("put Cargo.lock version = 4; put uv.lock version = 1");
    for dir in ["crates/a", "crates/b", "apart"] {
        project.agent(&format!("put {dir}/Cargo.toml [package]"));
    }
    let mut changes: Vec<_> =
        project.rig.queue().iter().map(|change| paths(change).join(" ")).collect();
    changes.sort();
    let together = "Cargo.lock crates/a/Cargo.toml crates/b/Cargo.toml";
    assert_eq!(changes, [together, "apart/Cargo.toml", "uv.lock"]);
}
