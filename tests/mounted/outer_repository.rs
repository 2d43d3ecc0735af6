//! A project that is only a subdirectory of a repository.

use crate::harness::{Escape, NONE, Project, eventually};

/// The scratch directory, which has the project and its views in it, becomes the repository.
const OUTER: &str = r#"put tools/gen.py pass; put src/a.py one; cd ..
git init -q -b main; git commit -q --allow-empty -m Start
hook() { put $1/post-checkout "$2"; chmod +x $1/post-checkout; }"#;
const PLANT: &str = r#"echo "$PY" > tools/gen.py; put src/a.py two"#;

#[test]
fn what_its_hooks_name_in_the_project_is_held() {
    for hook in [
        "hook .git/hooks 'python3 real/tools/gen.py'",
        "git config core.hooksPath checks; hook checks 'make -sC real gen'
         printf 'gen:\\n\\tpython3 tools/gen.py\\n' > real/Makefile",
    ] {
        let setup = &format!("{OUTER}\n{hook}");
        let project = Escape { setup, runs: &[PLANT], host: "git checkout -q" }.is_stopped();
        assert_eq!(project.held(), ["tools/gen.py"]);
    }
}

#[test]
fn its_hooks_directory_and_its_settings_can_lead_into_the_project() {
    let project = Project::with(&format!(
        r#"{OUTER}; git config core.hooksPath real/checks
        put .vscode/tasks.json '{{"tasks": [{{"command": "python3 real/tools/gen.py"}}]}}'"#
    ));
    project.agent().sh("put checks/a.txt new; put tools/gen.py new; put src/a.py new");
    assert_eq!(project.held(), ["checks/a.txt", "tools/gen.py"]);
    assert!(project.real.sh("holdfs explain tools/gen.py").contains("/.vscode/tasks.json"));
}

#[test]
fn a_hook_that_is_added_during_a_mount_counts() {
    let project = Project::with(OUTER);
    project.agent().sh("put tools/gen.py new");
    assert_eq!(project.held(), NONE);
    project.scratch.sh("put .git/hooks/pre-push 'python3 real/tools/gen.py'");
    eventually("it is gated", || project.explain("tools/gen.py")[0].verdict == "hold");
}

#[test]
fn its_rules_count_from_its_own_top() {
    let rules = r#"(version: 1, rules: [
        (id: "kept", globs: ["/real/src/"], verdict: deny, reason: "Kept."),
        (id: "seen", globs: ["*.sql", "/tools/"], verdict: hold, reason: "Seen.")])"#;
    let project = Project::with(&format!("{OUTER}; put .holdfs.ron '{rules}'"));
    project.agent().sh(
        "fails_saying 'not permitted' put src/a.py two; put db/a.sql new; put tools/gen.py new",
    );
    assert_eq!(
        (project.held(), project.real.read("src/a.py")),
        (vec!["db/a.sql".into()], "one".into())
    );
}
