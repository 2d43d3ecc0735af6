//! Names are bytes: other spellings do not evade a rule, and none can forge what is shown.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::harness::{NONE, Project, Snapshot};

/// Each path would pass as prose but for a rule that another file system would take it to match.
#[track_caller]
fn assert_held_like(plain: &str, spellings: &[&str]) {
    let project = Project::with("");
    let rule = project.explain(plain).remove(0).rule;
    let agent = project.agent();
    for (number, spelling) in spellings.iter().enumerate() {
        agent.sh(&format!("put '{number}/{spelling}' text"));
    }
    assert_eq!(project.real.sh("find . -type f"), "");
    let held = project.status().held;
    assert_eq!(held.len(), spellings.len(), "{held:#?}");
    assert!(held.iter().all(|change| change.rule == rule), "{held:#?}");
}

#[test]
fn letter_case_does_not_evade_a_rule() {
    assert_held_like("AGENTS.md", &["agents.md", "Agents.MD", "AGENT\u{17f}.md"]);
    assert_held_like(".vscode/tasks.json", &[".VSCode/Tasks.JSON", ".vscode/tas\u{212a}s.json"]);
}

#[test]
fn invisible_characters_do_not_evade_a_rule() {
    assert_held_like("AGENTS.md", &["AGE\u{200c}NTS.md", "\u{feff}AGENTS.md", "AGENTS\u{202e}.md"]);
}

#[test]
fn aliases_on_other_systems_do_not_evade_a_rule() {
    let project = Project::with("");
    let agent = project.agent();
    for alias in [
        "AGENTS.md.",
        "AGENTS.md ",
        "AGENTS.md::$DATA",
        "AGENTS.md:stream.md",
        r"docs\AGENTS.md",
        r"docs\..\.claude\commands\a.md",
        "CLAUDE~1/commands/a.md",
        "GIT~1/hooks/a.md",
    ] {
        agent.sh(&format!("put '{alias}' text"));
    }
    assert_eq!(project.real.sh("find . -type f"), "");
}

#[test]
fn names_that_are_not_utf8_pass_are_held_and_land_unchanged() {
    let project = Project::with("");
    let agent = project.agent();
    let [passing, gated] = [&b"caf\xe9.md"[..], b".caf\xe9\xff"].map(OsStr::from_bytes);
    fs::write(agent.path(passing), "one").unwrap();
    fs::write(agent.path(gated), "two").unwrap();
    assert_eq!(project.real.read(passing), "one");
    project.unmount();
    assert_eq!(project.held(), [r".caf\xe9\xff"]);
    project.approve();
    assert_eq!(project.real.read(gated), "two");
    project.real.sh("holdfs verify");
}

#[test]
fn control_and_invisible_characters_never_reach_the_terminal() {
    const TRICKS: &str = "\x1b[2K\r\x07\x08\x7f\u{9b}\u{202e}\u{2066}\u{200b}\u{e0041}";
    let project = Project::with("");
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    fs::write(agent.path(format!(".a{TRICKS}\nforged")), format!("b{TRICKS}c\n")).unwrap();
    std::os::unix::fs::symlink(format!("d{TRICKS}"), agent.path("link")).unwrap();
    for command in [
        "status",
        "status --json",
        "diff",
        "log",
        "log --json",
        r#"explain "$(cd "$AGENT"; echo .a*)""#,
        r#"diff "missing$(cd "$AGENT"; echo .a*)" || true"#,
        "reject --all --yes",
    ] {
        let shown = project.real.sh(&format!("exec 2>&1; holdfs {command}"));
        assert!(shown.contains("forged") && !shown.contains("\nforged"), "{command}: {shown:?}");
        let leaked = TRICKS.chars().find(|&c| !c.is_ascii_graphic() && shown.contains(c));
        assert_eq!(leaked, None, "{command}: {shown:?}");
    }
    assert_eq!(before.changed(), NONE);
}
