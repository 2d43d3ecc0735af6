//! `approve --always`, and `reload`.

use std::io::Write;

use crate::harness::{Jail, NONE, Project, Snapshot, Terminal};

/// Sets `$rules` to the project's own rule file.
fn with_rules(project: &Project, script: &str) -> String {
    format!("rules='{}/rules.ron'\n{script}", project.status().state_dir.display())
}

fn has_rules(project: &Project) -> bool {
    project.status().state_dir.join("rules.ron").exists()
}

#[test]
fn later_edits_land_in_both_views_and_after_a_remount() {
    let project = Project::with("");
    let (agent, ide) = (project.agent(), project.ide());
    agent.sh("put Makefile first");
    let outcome = project.real.exits(0, "holdfs approve --always --yes Makefile");
    assert!(outcome.stdout.contains(r#"files: ["Makefile"], verdict: pass"#), "{outcome}");
    assert!(outcome.stdout.contains("will land unasked"), "{outcome}");
    outcome.says("rules.ron").says("holdfs reload");
    assert_eq!(project.real.read("Makefile"), "first");
    agent.sh("sed -i s/first/second/ Makefile");
    assert_eq!(project.real.read("Makefile"), "second");
    ide.sh("put Makefile third");
    assert_eq!(project.real.read("Makefile"), "third");
    project.unmount();
    project.agent().sh("put Makefile fourth");
    assert_eq!(project.real.read("Makefile"), "fourth");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.records("approve rule"), ["approve Makefile", "rule Makefile"]);
    project.real.sh("holdfs verify");
}

#[test]
fn a_running_jail_gets_the_rule_and_so_do_its_commits() {
    let project = Project::in_git("put Makefile old");
    let mut jail = Jail::start(&project, "");
    jail.sh("git commit -q --allow-empty -m Before && echo first > Makefile");
    project.real.sh("holdfs approve --always --yes Makefile");
    jail.sh("echo second > Makefile && git commit -qam After");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git show HEAD:Makefile"), "second");
    jail.fails("holdfs reload", "not available in the jail");
}

#[test]
fn the_rule_covers_no_other_name_mode_or_type() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put Makefile a; put '*.sh' a; put run a; chmod +x run");
    project.real.sh("holdfs approve --always --yes --all");
    agent.sh("put run b; put makefile b; put a/Makefile b; put b.sh b; chmod +x Makefile");
    agent.sh("ln -sf run '*.sh'");
    assert_eq!(project.real.read("run"), "b");
    assert_eq!(project.held(), ["*.sh", "Makefile", "a/Makefile", "b.sh", "makefile"]);
}

#[test]
fn a_file_that_an_approved_one_names_can_have_a_rule() {
    let project = Project::with("put .envrc 'source notes.txt'");
    let agent = project.agent();
    agent.sh("put notes.txt first");
    project.real.sh("holdfs approve --always --yes notes.txt");
    agent.sh("put notes.txt second");
    assert_eq!(project.real.read("notes.txt"), "second");
}

#[test]
fn any_name_can_have_a_rule_with_no_daemon_up() {
    let project = Project::with("");
    let write = |text| {
        format!(r#"put "$(printf ' {{a,b}}["]),\n\351\033[1m.sh')" {text}; put '!é?.sh' {text}"#)
    };
    project.agent().sh(&write("first"));
    project.unmount();
    project.real.sh("holdfs approve --always --yes --all");
    project.agent().sh(&write("second"));
    assert_eq!(project.real.sh("cat ./*.sh"), "second\nsecond");
}

#[test]
fn it_shows_the_rule_and_asks_even_for_an_id() {
    let project = Project::with("");
    project.agent().sh("put justfile task");
    let command = format!("holdfs approve --always {}", project.only_change().id);
    project.real.exits(1, &command).says("no terminal").says("--yes");
    let mut terminal = Terminal::open(&project);
    terminal.enter(&command).shows(r#"files: ["justfile"]"#).shows("will land unasked");
    terminal.shows("save 1 rule? [y/N]").enter("").shows("nothing was decided");
    assert!(!has_rules(&project) && !project.real.has("justfile"));
    terminal.enter(&command).shows("[y/N]").enter("y").shows("saved the rule");
    assert_eq!(project.explain("justfile")[0].verdict, "pass");
}

#[test]
fn an_unsound_rule_is_refused_and_nothing_is_decided() {
    for (setup, edit, why) in [
        ("", "put .git/hooks/pre-commit a", "git's own"),
        ("put .envrc 'source .git/hooks/a'", "put .git/hooks/a a", "git's own"),
        ("", "git config core.pager marker", "git's own"),
        ("", "put sub/.git 'gitdir: ../other'", "git's own"),
        ("", "put .holdfs.ron '(version: 1, rules: [])'", "own rules"),
        ("", "put .venv/pyvenv.cfg a", "as a whole"),
        ("put .venv/pyvenv.cfg a", "put .venv/pyvenv.cfg b", "as a whole"),
        ("", "ln -s a.md link", "symlink"),
        ("", "put Makefile a; git add Makefile; git commit -qm Add", "commits"),
        ("put Makefile a", "rm Makefile", "removes"),
        ("", "put .env a", "secret"),
    ] {
        let project = Project::in_git(&format!("put a.md a; {setup}"));
        project.agent().sh(&format!("{edit}; put justfile a"));
        let held = project.held();
        project.real.exits(1, "holdfs approve --always --yes --all").says(why).says("hint:");
        assert_eq!(project.held(), held, "{edit}");
        assert!(!has_rules(&project), "{edit}");
    }
}

#[test]
fn a_rule_that_would_have_no_effect_is_refused() {
    let tight = r#"put .holdfs.ron '(version: 1, rules: [
        (id: "strict", globs: ["Makefile"], verdict: hold, reason: "Mine.")])'"#;
    for (setup, options, rule) in [(tight, "", "strict"), ("", "--hold-all", "hold-all")] {
        let project = Project::with(setup);
        project.mount("agent", options).sh("put Makefile a");
        project.real.exits(1, "holdfs approve --always --yes Makefile").says(rule);
        assert!(!has_rules(&project) && !project.real.has("Makefile"));
    }
}

#[test]
fn a_change_that_does_not_land_gets_no_rule() {
    let project = Project::with("");
    project.agent().sh("put Makefile agent; put justfile agent");
    project.real.sh("put Makefile host");
    project.real.exits(1, "holdfs approve --always --yes --all");
    assert_eq!(project.records("rule"), ["rule justfile"]);
    assert_eq!(project.explain("Makefile")[0].verdict, "hold");
}

#[test]
fn the_users_file_keeps_its_comments_and_its_symlink() {
    let project = Project::with("");
    project.agent().sh("put Makefile a");
    let text = "// Mine.\n(version: 1, rules: [\n    // None yet ]\n])";
    project
        .scratch
        .sh(&with_rules(&project, &format!("put own.ron '{text}'; ln -s $PWD/own.ron $rules")));
    project.real.sh("holdfs approve --always --yes Makefile");
    assert_eq!(project.scratch.sh("grep -c always- own.ron"), "1");
    assert_eq!(project.scratch.sh("grep -v always- own.ron"), text);
    assert_eq!(project.scratch.sh("stat -c %a own.ron"), "644");
}

#[test]
fn a_broken_file_is_left_alone_and_the_views_keep_their_rules() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put Makefile a");
    project.real.sh("holdfs approve --always --yes Makefile");
    agent.sh("put justfile a");
    project.real.sh(&with_rules(&project, "put $rules '(version: 1, rules: ['"));
    let before = Snapshot::of(&project.real);
    project.real.exits(1, "holdfs approve --always --yes justfile").says("rules.ron:");
    project.real.exits(1, "holdfs reload").says("rules.ron:");
    assert_eq!(before.changed(), NONE);
    assert_eq!(project.real.sh(&with_rules(&project, "cat $rules")), "(version: 1, rules: [");
    assert_eq!(project.explain("Makefile")[0].verdict, "pass");
}

#[test]
fn removing_the_line_and_reloading_holds_even_an_open_file_again() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put Makefile 1");
    project.real.sh("holdfs approve --always --yes Makefile");
    let mut file = agent.open("Makefile");
    file.write_all(b"2\n").unwrap();
    project.real.sh(&with_rules(&project, "sed -i /always-/d $rules; holdfs reload"));
    file.write_all(b"3\n").unwrap();
    drop(file);
    assert_eq!(project.held(), ["Makefile"]);
    assert_eq!(project.real.read("Makefile"), "2");
    assert_eq!(agent.read("Makefile"), "2\n3");
    assert_eq!(project.records("reload"), ["reload"]);
}

#[test]
fn a_reload_keeps_each_views_options() {
    let project = Project::with("");
    let (agent, ide) = (project.mount("agent", "--hold-all"), project.ide());
    project.real.exits(0, "holdfs reload").says("2 views");
    agent.sh("put a.md a");
    ide.sh("put b.md b");
    assert_eq!(project.held(), ["a.md"]);
}
