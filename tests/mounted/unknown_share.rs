//! The scripts behind the documented shares of commits that wait, and the replay of a history.

use crate::harness::Project;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/unknown-share.sh");

#[test]
fn each_commit_counts_once_by_the_modes_and_neighbours_of_its_files() {
    let project = Project::in_git("put a.md a; put web/package.json {}");
    project.real.sh(r#"commit() { git add -A; git commit -qm Next; }
        put a.md b; commit
        put 'src/a b.qqzz' a; put src/c.qqzz a; commit
        chmod +x src/c.qqzz; commit
        git rm -q 'src/a b.qqzz'; commit
        put web/tool.json {}; commit
        put src/data.json {}; commit
        put a.md c; commit
        git clone -q --bare . ../bare.git; git clone -q --depth 2 "file://$PWD" ../shallow"#);
    for repository in ["real", "bare.git"] {
        let report = project.scratch.sh(&format!("'{SCRIPT}' {repository}"));
        let lines =
            report.lines().skip(1).map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        let shares = ["unknown 25.0% 2 of 8 commits", "held 62.5% 5 of 8 commits"];
        assert_eq!(Vec::from_iter(lines), [shares, ["2 src/a b.qqzz", "1 src/c.qqzz"]].concat());
    }
    project.scratch.exits(1, &format!("'{SCRIPT}' shallow")).says("too shallow");
}

#[test]
fn each_commit_is_judged_by_what_the_files_of_its_parent_name() {
    let project = Project::in_git("put tools/setup.js a");
    project.real.sh(r#"commit() { git add -A; git commit -qm Next; }
        put tools/setup.js b; commit
        put package.json '{"scripts": {"postinstall": "node tools/setup.js"}}'; commit
        put tools/setup.js c; commit
        put tools/setup.js d; put Makefile all:; commit"#);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/named-share.sh");
    let report = project.scratch.sh(&format!("'{script}' real | tail -n +2 | tr -s ' '"));
    let expected = [
        " named 50.0% 2 of 4 commits",
        " only named 25.0% 1 of 4 commits",
        " gated 75.0% 3 of 4 commits",
        " 2 tools/setup.js",
    ];
    assert_eq!(Vec::from_iter(report.lines()), expected);
}

#[cfg(feature = "real-tools")]
#[test]
fn a_replay_counts_each_approval_by_its_cause() {
    let project = Project::in_git(
        r#"put .gitignore app; put Makefile all:; put package.json '{"version": "1.0.0"}'"#,
    );
    project.real.sh(r#"commit() { git add -A; git commit -qm Next; }
        put package.json '{"version": "2.0.0"}'; commit
        echo '# Note' >> Makefile; commit
        put a.qqzz a; put run.sh 'touch marker'; commit
        put b.qqzz b; commit"#);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/replay.sh");
    let report = project
        .scratch
        .sh(&format!("EVERY=4 BUILD='touch app app.zip' '{script}' real | tail -n +2 | tr -s ' '"));
    let expected = [
        " 25.0 runs script",
        " 25.0 idle archive",
        " 25.0 idle make:comments",
        " 25.0 idle unknown",
        " 100.0 approvals per 100 commits; 1 of 4 could run",
    ];
    assert_eq!(Vec::from_iter(report.lines()), expected);
}
