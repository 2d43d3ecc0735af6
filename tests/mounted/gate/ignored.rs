//! New files that git ignores, and that no host tool acts on, are private.

use crate::harness::{NONE, Project};

const IGNORING: &str =
    r"printf '%s\n' '*.xml' '*.a' '*.dep' '.make-*' app '*.qqzz' '!keep.qqzz' out/ > .gitignore";

fn project(setup: &str) -> Project {
    Project::in_git(&format!("{IGNORING}\n{setup}"))
}

#[test]
fn reports_libraries_and_programs_are_held_until_git_ignores_them() {
    let build = "put coverage.xml a; put junit.xml a; put libx.a a; put Makefile.dep a
        put .make-settings a; put app a; chmod +x app; put out/deep/a.unheard a";
    let all = [
        ".make-settings",
        "Makefile.dep",
        "app",
        "coverage.xml",
        "junit.xml",
        "libx.a",
        "out/deep/a.unheard",
    ];
    let makefile = "put Makefile '-include .make-settings'";
    let plain = Project::in_git(makefile);
    plain.agent().sh(build);
    assert_eq!(plain.held(), all);

    let project = project(makefile);
    project.agent().sh(build);
    assert_eq!(project.held(), NONE);
    assert_eq!(project.status().private, all);
    assert!(all.iter().all(|path| !project.real.has(path)));
}

#[test]
fn what_a_tool_or_a_rule_names_stays_held_however_it_is_ignored() {
    let project = Project::in_git(
        r#"put Makefile '-include named.qqzz'; mkdir -p own
        put .holdfs.ron '(version: 1, rules: [(id: "own", globs: ["own/*"], verdict: hold, reason: "Ours.")])'"#,
    );
    project.real.sh("echo '*' > .git/info/exclude");
    let held =
        [".envrc", ".tool/run", "local.yaml", "named.qqzz", "own/a.qqzz", "pom.xml", "run.sh"];
    let agent = project.agent();
    agent.sh(&format!("for path in {} a.qqzz notes.md; do put $path a; done", held.join(" ")));
    agent.sh("rm .tool/run; install /dev/null .tool/run");
    assert_eq!(project.held(), held);
    assert_eq!(project.status().private, ["a.qqzz"]);
    assert!(project.real.has("notes.md"));
}

#[test]
fn only_the_real_trees_lists_count_and_they_are_read_as_git_reads_them() {
    let project = project("put sub/.gitignore '!*.qqzz'; put out/.gitignore '!*.qqzz'");
    project.real.sh("git init -q inner");
    project.agent().sh("echo '*.yyzz' >> .git/info/exclude
        for path in a.yyzz keep.qqzz sub/a.qqzz out/a.qqzz inner/a.qqzz; do put $path a; done");
    let held = [".git/info/exclude", "a.yyzz", "inner/a.qqzz", "keep.qqzz", "sub/a.qqzz"];
    assert_eq!(project.held(), held);
}

#[test]
fn the_hosts_own_ignored_files_are_held_unless_a_build_made_them() {
    let project = project("put src/local.qqzz host; put coverage.xml host; cp /bin/true app");
    let agent = project.agent();
    agent.sh("put src/local.qqzz agent; put coverage.xml agent; rm app; put app agent");
    assert_eq!(project.held(), ["src/local.qqzz"]);
    project.approve();
    project.real.sh("cmp app /bin/true; grep -x host coverage.xml");

    agent.sh("mv src lib; mv lib code");
    project.approve();
    assert_eq!(project.real.read("code/local.qqzz"), "agent");
}

#[test]
fn a_rename_gets_the_verdict_of_its_new_name() {
    let project = project(r#"put package.json '{"version": "1.0.0"}'"#);
    project.agent().sh(r#"put a.qqzz a; mv a.qqzz a.yyzz; put b.qqzz b; mv b.qqzz b.md
        put c.qqzz '{"version": "2.0.0"}'; mv c.qqzz package.json
        put app.tmp1 d; mv app.tmp1 app"#);
    assert_eq!(project.held(), ["a.yyzz"]);
    assert_eq!(project.status().private, ["app"]);
    project.real.sh("grep b b.md; grep 2.0.0 package.json");
}

#[test]
fn a_commit_of_an_ignored_file_waits_and_later_edits_are_held() {
    let project = project("");
    let agent = project.agent();
    agent.sh("put app one; chmod +x app; git add -f app; git commit -qm App");
    assert_eq!(project.held(), ["app"]);
    assert_eq!(project.real.sh("git log --format=%s"), "Start");
    project.approve();
    assert_eq!(project.real.sh("git status -s; git log --format=%s; cat app"), "App\nStart\none");
    agent.sh("put app two");
    assert_eq!(project.held(), ["app"]);
}

#[test]
fn a_private_file_is_held_once_git_no_longer_ignores_it() {
    let project = project("");
    project.agent().sh("put a.qqzz a; put b.xml b; rm b.xml");
    assert_eq!(project.held(), NONE);
    project.real.sh("echo > .gitignore");
    project.real.comes_to("holdfs status --json | grep -c '\"paths\":.\"a.qqzz'", "1");
    project.approve();
    assert_eq!(project.real.read("a.qqzz"), "a");
}

#[test]
fn an_editor_and_a_view_that_holds_all_still_queue_ignored_files() {
    let project = project("");
    project.ide().sh("put a.qqzz a");
    project.mount("agent", "--hold-all").sh("put b.qqzz b");
    assert_eq!(project.held(), ["a.qqzz", "b.qqzz"]);
}

#[test]
fn an_ignored_symlink_is_private_unless_a_tool_knows_its_name() {
    let project = project("");
    project.agent().sh("ln -s out/app app; ln -s out/app pom.xml");
    assert_eq!(project.held(), ["pom.xml"]);
}

#[test]
fn rebuilding_a_program_keeps_none_of_its_old_versions() {
    let project = project("");
    let agent = project.agent();
    for (name, is_kept) in [("held", true), ("app", false)] {
        agent.sh(&format!(
            "for n in 1 2; do rm -f {name}; put {name} {name}$n; chmod +x {name}; done"
        ));
        assert_eq!(project.can_recover(&format!("{name}1")), is_kept);
    }
}
