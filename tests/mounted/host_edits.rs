//! The kernel caches for long, so the watcher has to bring every host edit into both views.

use crate::harness::{Dir, Project, eventually};

/// Fills the kernel's caches of names, attributes, listings and pages as it goes.
fn describe(dir: &Dir) -> String {
    let script = "find . -mindepth 1 -printf '%p %M %s %l\n' | sort; grep -r '' . | sort";
    dir.spawn(script).wait().stdout
}

#[test]
fn every_kind_of_host_edit_shows_in_both_views() {
    let project = Project::with("put src/a.rs one; put .exrc one; ln -s src/a.rs link");
    let views = [project.agent(), project.ide()];
    for edit in [
        "true",
        "echo two >> src/a.rs",
        "put .exrc two",
        "touch -r .exrc ../time; put .exrc six; touch -r ../time .exrc",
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
        "rm -r src .exrc",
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
fn dot_file_that_was_missing_appears_whoever_makes_it() {
    let project = Project::with("put src/.exrc one; put next/.ignore one");
    let (real, agent, ide) = (&project.real, project.agent(), project.ide());
    agent.sh("rm src/.exrc");
    for (view, name, maker, script) in [
        (&agent, ".one", real, "put .one new"),
        (&agent, "src/.two", &ide, "put src/.two new"),
        (&ide, "src/.three", &agent, "put src/.three new"),
        (&agent, "src/.exrc", real, "holdfs reject --all --yes"),
        (&agent, "src/.ignore", real, "rm -r src; mv next src"),
    ] {
        view.sh(&format!("sleep 0.1; not test -e {name}; not test -e {name}"));
        maker.sh(script);
        eventually(&format!("`{script}` shows"), || view.has(name));
    }
}

#[test]
fn module_that_was_missing_appears_in_the_hosts_packages_and_in_a_private_tree() {
    let project = Project::with("put package.json {}; put node_modules/a/index.js host");
    let agent = project.agent();
    let miss = |name| agent.sh(&format!("sleep 0.1; not test -e {name}; not test -e {name}"));
    miss("node_modules/a/later.js");
    project.real.sh("put node_modules/a/later.js host");
    eventually("the host's module shows", || agent.has("node_modules/a/later.js"));

    agent.sh("rm -r node_modules; mkdir -p node_modules/a");
    miss("node_modules/a/own.js");
    assert_eq!(agent.sh("put node_modules/a/own.js own; cat node_modules/a/own.js"), "own");
    miss("node_modules/a/index.js");
    project.real.sh("holdfs reject --yes node_modules");
    eventually("the host's tree is back", || agent.has("node_modules/a/index.js"));
}

#[test]
fn dot_file_that_was_missing_appears_when_its_directory_moves_over_it() {
    let project = Project::with("put b/.exrc one");
    let agent = project.agent();
    agent.sh("rm -r b");
    project.real.sh("put b/.ignore host");
    agent.sh("mkdir c; sleep 0.2; not test -e c/.ignore; mv -T c b");
    assert_eq!(agent.sh("ls -A b"), ".ignore");
    eventually("what is listed can be opened", || agent.has("b/.ignore"));
}

#[test]
fn file_that_was_read_before_is_opened_as_it_is_now_and_let_go_once_removed() {
    let project = Project::with("put notes.md one; put gone.md one");
    let agent = project.agent();
    let script = r#"cat notes.md notes.md gone.md gone.md > /dev/null; sleep 0.1
        put "$REAL/new.md" two; mv "$REAL/new.md" "$REAL/notes.md"; cat notes.md notes.md
        sleep 0.1; put "$REAL/notes.md" three; cat notes.md"#;
    assert_eq!(agent.sh(script), "two\ntwo\nthree");
    project.real.sh("rm gone.md");
    agent.sh("rm notes.md");
    let open =
        format!("ls -l /proc/{}/fd | grep -c '[.]md' || true", project.status().pid.unwrap());
    project.real.comes_to(&open, "0");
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
