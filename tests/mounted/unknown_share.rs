//! The script behind the documented share of commits that touch an unknown file.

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
