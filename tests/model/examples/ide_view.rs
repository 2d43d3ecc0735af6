//! What the IDE view shows of the agent's work, and where it can write.

use holdfs::version::Side::{Agent, Ide};
use rustix::io::Errno;

use super::NONE;
use super::project::Project;
use crate::files::Op;

#[test]
fn deletion_that_the_agent_has_waiting_does_not_show() {
    let project = Project::with("put .vscode/tasks.json old");
    project.agent("rm .vscode");
    assert_eq!(project.view(Ide).names(""), [".vscode"]);
    assert_eq!(project.view(Ide).read(".vscode/tasks.json"), "old");
}

#[test]
fn private_trees_are_read_only_and_show_the_hosts_copy() {
    let project = Project::with("put package.json {}; put node_modules/a.js host");
    project.agent("put node_modules/a.js agent");
    assert_eq!(project.view(Ide).read("node_modules/a.js"), "host");
    for op in [
        Op::Write("node_modules/a.js".into(), String::new()),
        Op::Write("node_modules/b.js".into(), String::new()),
        Op::Unlink("node_modules/a.js".into()),
    ] {
        assert_eq!(project.rig.view(Ide).run(&op), Err(Errno::ROFS), "{op:?}");
    }
}

#[test]
fn swap_files_are_writable_and_separate_in_each_view() {
    let project = Project::with("");
    project.agent("put .notes.md.swp agent");
    project.ide("create .notes.md.swp editor");
    assert_eq!(project.view(Agent).read(".notes.md.swp"), "agent");
    assert_eq!(project.view(Ide).read(".notes.md.swp"), "editor");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real().names(""), NONE);
}
