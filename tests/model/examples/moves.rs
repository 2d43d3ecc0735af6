//! Renames, exchanges, hard links and the saves that are built from them.

use holdfs::version::Side::Agent;

use super::NONE;
use super::project::{Project, paths};

#[test]
fn gated_source_stays_in_the_real_tree_until_approval() {
    let project = Project::with("put .exrc text");
    project.agent("mv .exrc notes.md");
    assert_eq!(project.view(Agent).names(""), ["notes.md"]);
    assert_eq!(project.real().files(), [".exrc=text", "notes.md=text"]);
    project.approve();
    assert_eq!(project.real().names(""), ["notes.md"]);
}

#[test]
fn exchange_is_judged_at_both_ends() {
    for exchange in ["exchange notes.md .exrc", "exchange .exrc notes.md"] {
        let project = Project::with("put notes.md notes; put .exrc env");
        project.agent(exchange);
        assert_eq!(project.view(Agent).files(), [".exrc=notes", "notes.md=env"]);
        assert_eq!(project.real().files(), [".exrc=env", "notes.md=env"]);
        project.approve();
        assert_eq!(project.real().read(".exrc"), "notes");
    }
}

#[test]
fn directory_renamed_to_a_gated_name_is_held_with_all_beneath_it() {
    let project = Project::with("");
    project.agent("put staging/commands/deploy.md text");
    assert!(project.real().has("staging/commands/deploy.md"));
    project.agent("mv staging .claude");
    assert!(!project.real().has(".claude"));
    project.approve();
    assert_eq!(project.real().files(), [".claude/commands/deploy.md=text"]);
}

#[test]
fn moving_the_ancestor_of_a_gated_file_is_one_change_with_later_edits() {
    let project = Project::with("put app/.vscode/tasks.json task; put app/src/a.rs one");
    project.agent("mv app moved; append moved/src/a.rs two; put moved/src/b.rs new");
    assert_eq!(project.view(Agent).names(""), ["moved"]);
    assert_eq!(project.view(Agent).read("moved/.vscode/tasks.json"), "task");
    assert_eq!(project.real().read("app/.vscode/tasks.json"), "task");
    assert!(!project.real().has("moved"));

    project.approve();
    assert_eq!(project.real().names(""), ["moved"]);
    let landed = ["moved/.vscode/tasks.json=task", "moved/src/a.rs=one\ntwo", "moved/src/b.rs=new"];
    assert_eq!(project.real().files(), landed);
}

#[test]
fn held_file_follows_its_directory() {
    let project = Project::with("put app/a.rs a");
    project.agent("put app/.exrc env; mv app moved");
    assert_eq!(project.view(Agent).read("moved/.exrc"), "env");
    assert!(!project.real().files().iter().any(|file| file.contains(".exrc")));
    project.approve();
    assert_eq!(project.real().names(""), ["moved"]);
    assert_eq!(project.real().files(), ["moved/.exrc=env", "moved/a.rs=a"]);
}

#[test]
fn directory_of_a_private_tree_is_renamed_in_one_call() {
    let project = Project::with("put package.json {}; put node_modules/a/lib/index.js host");
    let before = project.real();
    project.agent("mv node_modules/a node_modules/.a-retired");
    assert_eq!(project.view(Agent).names("node_modules"), [".a-retired"]);
    assert_eq!(project.view(Agent).read("node_modules/.a-retired/lib/index.js"), "host");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real(), before);
}

/// How vim and git replace a file with `$text`.
const SAVES: [&str; 2] =
    ["mv .exrc .exrc~; put .exrc $text; rm .exrc~", "rm .exrc; create .exrc $text"];

#[test]
fn save_in_several_steps_is_one_net_change() {
    for save in SAVES {
        let project = Project::with("put .exrc old");
        let before = project.real();
        project.agent(&save.replace("$text", "new"));
        assert_eq!(paths(&project.only_change()), [".exrc"], "{save}");
        assert_eq!(project.real(), before, "{save}");
    }
}

#[test]
fn save_of_the_same_content_is_no_change() {
    for save in SAVES {
        let project = Project::with("put .exrc old");
        project.agent(&save.replace("$text", "old"));
        assert_eq!(project.held(), NONE, "{save}");
    }
}

#[test]
fn change_that_the_host_has_also_made_leaves_the_queue() {
    let project = Project::with("put .exrc old; put Makefile old");
    let steps = "put .exrc new; rm Makefile; put .vscode/tasks.json new";
    project.agent(steps);
    assert_eq!(project.held().len(), 3);
    project.host(steps);
    assert_eq!(project.held(), NONE);
}

#[test]
fn source_files_can_be_linked_into_a_private_tree_repeatedly() {
    let project = Project::with("put package.json {}; put lib/index.js text");
    let before = project.real();
    for removal in ["", "rm node_modules"] {
        project.agent(removal);
        project.agent("mkdir node_modules/lib; ln lib/index.js node_modules/lib/index.js");
        assert_eq!(project.view(Agent).read("node_modules/lib/index.js"), "text");
    }
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real(), before);
}

#[test]
fn an_editors_link_to_a_file_whose_mode_is_held_is_held_too() {
    let project = Project::with("put a.md text");
    let before = project.real();
    project.ide("chmod 755 a.md; ln a.md b.md");
    assert_eq!(project.real(), before);
    assert_eq!(project.held(), ["a.md", "b.md"]);
}
