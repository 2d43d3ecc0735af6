//! pjdfstest and fsx, on paths that pass and paths that are held.

use std::collections::BTreeSet;
use std::io::Write;

use crate::harness::Project;
use crate::real_tools::pinned;

/// pjdfstest's random names would all be held.
const RULES: &str = r#"(version: 1, rules: [
    (id: "passing", globs: ["passing/**"], verdict: pass, reason: "Under test."),
    (id: "held", globs: ["held/**"], verdict: hold, reason: "Under test."),
])"#;

const PJDFSTEST: &str = r#"
features = { posix_fallocate = {}, rename_ctime = {}, utime_now = {}, utimensat = {} }
settings = { naptime = 0.011 }
dummy_auth = { entries = [["nobody", "nogroup"], ["daemon", "daemon"]] }"#;

const FSX: &str = "[weights]
close_open = 1
invalidate = 1
posix_fallocate = 1
punch_hole = 1
sendfile = 1
copy_file_range = 1";

/// The patterns in the first column of the manual's table of exceptions.
fn exceptions() -> Vec<&'static str> {
    let manual = include_str!("../../../docs/testing.md");
    let (_, table) = manual.split_once("| Exceptions |").unwrap();
    let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect()
}

fn passed(report: &str) -> BTreeSet<&str> {
    report.lines().filter_map(|line| Some(line.strip_suffix(" ok")?.trim_end())).collect()
}

#[test]
fn pjdfstest_passes_what_the_plain_directory_does_but_for_the_listed_cases() {
    if !rustix::process::geteuid().is_root() {
        // Round the test harness, which hides what a passing test prints.
        return writeln!(std::io::stderr(), "note: pjdfstest needs root, and is left out").unwrap();
    }
    let project = Project::with(&format!(
        "mkdir passing held ../plain; chmod 755 . .. ../agent
        put ../rules.ron '{RULES}'; put ../pjdfstest.toml '{PJDFSTEST}'"
    ));
    project.mount("agent", "--allow-other --rules ../rules.ron");
    let verdicts = project.explain("--rules ../rules.ron passing/.tmp/x held/.tmp/x");
    assert_eq!([&verdicts[0].verdict, &verdicts[1].verdict], ["pass", "hold"]);

    let command = format!("NO_COLOR=1 {} -c pjdfstest.toml", pinned("pjdfstest"));
    // Reading a symlink sets its access time, and the watcher may read one just as this case has
    // set that time. So the case has a second try.
    let run = |dir| {
        format!(
            r#"for case in '' utimensat::follow_symlink; do {command} -p "$PWD/{dir}" $case || true; done"#
        )
    };
    let [plain, passing, held] = ["plain", "agent/passing", "agent/held"]
        .map(|dir| project.scratch.spawn(&run(dir)))
        .map(|job| job.wait().stdout);
    let expected = passed(&plain);
    assert!(expected.len() > 300, "{plain}");
    let pattern = |it| globset::Glob::new(it).unwrap().compile_matcher();
    let patterns: Vec<_> = exceptions().into_iter().map(pattern).collect();
    let is_listed = |case: &&&str| patterns.iter().any(|it| it.is_match(case));
    let listed: BTreeSet<_> = expected.iter().filter(is_listed).copied().collect();
    for report in [passing, held] {
        let failed = &expected - &passed(&report);
        let (unlisted, outdated) = (&failed - &listed, &listed - &failed);
        assert!(unlisted.is_empty(), "{report}\nthese fail: {unlisted:#?}");
        assert!(outdated.is_empty(), "the manual says that these do not pass: {outdated:#?}");
    }
    assert!(!project.real.sh("holdfs verify >&2; ls -A held").contains(".tmp"));
}

/// Returns whether the real tree has the file.
fn fsx(name: &str) -> bool {
    let project = Project::in_memory(&format!("put ../fsx.toml '{FSX}'"));
    let agent = project.agent();
    agent.sh(&format!(r#"{} -f ../fsx.toml -P "$TMPDIR" -S 1 -N 2000 {name}"#, pinned("fsx")));
    let hash = blake3::hash(&std::fs::read(agent.path(name)).unwrap()).to_string();
    let written = project.log(name).into_iter().rfind(|it| it.op == "write");
    assert_eq!(written.unwrap().blake3, Some(hash));
    let landed = project.real.has(name);
    project.real.sh(&format!(r#"holdfs approve --all --yes; cmp {name} "$AGENT/{name}""#));
    landed
}

#[test]
fn fsx_finds_nothing_in_a_passing_file() {
    assert!(fsx("notes.md"));
}

#[test]
fn fsx_finds_nothing_in_a_held_file() {
    assert!(!fsx(".exrc"));
}

#[test]
fn fsx_finds_nothing_in_a_draft() {
    let project = Project::in_memory(&format!("put fsx.toml '{FSX}'"));
    let fsx = format!("{} -f fsx.toml -P /tmp -S 1 -N 2000 notes.md", pinned("fsx"));
    let hash = project
        .real
        .sh(&format!("holdfs run --draft one -- sh -ec '{fsx} >&2; b3sum --no-names notes.md'"));
    let landed = project.real.sh("holdfs draft land one --yes >&2; b3sum --no-names notes.md");
    assert_eq!(landed, hash);
}
