//! The kernel caches for long, so the watcher has to bring every host edit into both views.

use crate::harness::{Dir, Project, eventually};

/// Fills the kernel's caches of names, attributes, listings and pages as it goes.
fn describe(dir: &Dir) -> String {
    let script = "find . -mindepth 1 -printf '%p %M %s %l\n' | sort; grep -r '' . | sort";
    dir.spawn(script).wait().stdout
}

#[test]
fn every_kind_of_host_edit_shows_in_both_views() {
    let project = Project::with("put src/a.rs one; put .envrc one; ln -s src/a.rs link");
    let views = [project.agent(), project.ide()];
    for edit in [
        "true",
        "echo two >> src/a.rs",
        "put .envrc two",
        "touch -r .envrc ../time; put .envrc six; touch -r ../time .envrc",
        "sed -i s/one/ten/ src/a.rs",
        "chmod 600 src/a.rs",
        "put src/b.rs new",
        "put deep/er/still/c.rs new",
        "put deep/er/still/c.rs two",
        "mv deep moved",
        "put moved/er/still/c.rs six",
        "ln -sfn src/b.rs link",
        "rm src/b.rs; put src/b.rs/inner.rs new",
        "rm -r moved; put moved/er/d.rs new",
        "put moved/er/d.rs two",
        "rm -r src .envrc",
    ] {
        project.real.sh(edit);
        let real = describe(&project.real);
        for view in &views {
            eventually(&format!("{:?} shows `{edit}`", view.root), || describe(view) == real);
        }
    }
}

#[test]
fn name_that_was_missing_appears() {
    let project = Project::with("");
    let agent = project.agent();
    assert!(!agent.has("notes.md"));
    project.real.sh("put notes.md new");
    eventually("the name appears", || agent.has("notes.md"));
}

#[test]
fn open_reader_sees_the_host_append() {
    let project = Project::with("put notes.md one");
    let script = r#"exec 3< notes.md; cat <&3; echo two >> "$REAL/notes.md"
        until read -r line <&3; do sleep 0.01; done; echo $line"#;
    assert_eq!(project.agent().sh(script), "one\ntwo");
}

#[test]
fn append_goes_after_what_the_host_has_just_appended() {
    let project = Project::with("put notes.md one");
    project.agent().sh(r#"exec 3>> notes.md; echo two >> "$REAL/notes.md"; echo three >&3"#);
    assert_eq!(project.real.read("notes.md"), "one\ntwo\nthree");
}

#[test]
fn host_files_show_beside_held_ones() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .vscode/tasks.json agent; ls .vscode");
    project.real.sh("put .vscode/launch.json host");
    eventually("both are listed", || agent.sh("ls .vscode") == "launch.json\ntasks.json");
    project.approve();
    assert_eq!(project.real.sh("cat .vscode/*"), "host\nagent");
}
