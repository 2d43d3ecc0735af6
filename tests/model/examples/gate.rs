//! Which edits are held, and which land.

use holdfs::version::Side::Agent;

use super::NONE;
use super::project::Project;

#[test]
fn recursive_delete_lands_the_ordinary_files_and_holds_the_rest_as_one_change() {
    let project = Project::with(
        "put app/src/a.rs a; put app/README.md b; put app/.exrc c; put app/.vscode/tasks.json d",
    );
    let before = project.real();
    project.agent("rm app");
    assert!(!project.view(Agent).has("app"));
    assert_eq!(project.real().changed_since(&before), ["app/README.md", "app/src", "app/src/a.rs"]);
    project.approve();
    assert_eq!(project.real().names(""), NONE);
}

#[test]
fn empty_gated_directory_is_made_or_removed_in_the_view_alone_with_no_prompt() {
    let project = Project::with("mkdir .idea");
    project.agent("mkdir .vscode/extensions; rm .idea");
    assert_eq!(project.view(Agent).names(""), [".vscode"]);
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real().names(""), [".idea"]);
}

#[test]
fn dependency_tree_that_git_tracks_is_held() {
    let project = Project::in_git("put package.json {}; put node_modules/a/index.js host", "");
    project.agent("put node_modules/a/index.js agent");
    assert_eq!(project.held(), ["node_modules/a/index.js"]);
    assert_eq!(project.real().read("node_modules/a/index.js"), "host");
}

#[test]
fn a_directory_in_a_named_scripts_place_cannot_be_made_runnable() {
    let project = Project::with(
        r#"put .vscode/tasks.json {"tasks": [{"label": "gen", "command": "python3 tools/gen.py",
        "runOptions": {"runOn": "folderOpen"}}]}"#,
    );
    project.agent("put tools/gen.py/__main__.py marker");
    assert_eq!(project.held(), ["tools/gen.py/__main__.py"]);
}
