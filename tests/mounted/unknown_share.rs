//! The scripts behind the documented shares of commits that touch an unknown or a named file.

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
