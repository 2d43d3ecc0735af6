//! The host edits a file that is held, as a person and an agent see it.

use crate::git_sync::forked;
use crate::harness::{NONE, Project};

#[test]
fn a_pulled_version_bump_is_merged_with_the_agents_new_script() {
    let (project, agent) = forked(
        r#"printf '%s\n' { '"version": "1.0.0",' '"scripts": {' '"a": "true"' } } > package.json
        git add .; git commit -qm Manifest; git clone -q . ../theirs; cd ../theirs
        sed -i s/1.0.0/2.0.0/ package.json; git commit -qam Bump"#,
    );
    agent.sh(r#"sed -i '4i "b": "touch marker",' package.json"#);
    let before = project.only_change().id;
    project.real.sh("git pull -q ../theirs main");
    agent.comes_to("grep -c -e 2.0.0 -e marker package.json", "2");

    project.real.exits(1, &format!("holdfs approve {before}")).says("changed after");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains(r#"+"b""#) && !diff.contains("1.0.0"), "{diff}");
    project.approve();
    assert_eq!(project.real.sh("grep -c -e 2.0.0 -e marker package.json"), "2");
}

#[test]
fn resolve_lets_the_held_line_win_and_lands_nothing() {
    let project = Project::with("seq 5 > Makefile; holdfs run -- sed -i s/1/agent/ Makefile");
    project.real.exits(0, "holdfs resolve Makefile").says("not in conflict");
    project.real.sh("sed -i 's/1/host/; s/5/later/' Makefile");
    project.real.exits(1, "holdfs approve --yes Makefile").says("holdfs resolve");
    assert_eq!(
        project.real.sh("holdfs resolve Makefile >&2; xargs < Makefile"),
        "host 2 3 4 later"
    );
    project.approve();
    assert_eq!(project.real.sh("xargs < Makefile"), "agent 2 3 4 later");
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_file_that_has_become_a_secret_between_runs_is_not_merged() {
    let hide = r#"put .holdfs.ron '(version: 1, rules: [
        (id: "own", globs: [".envrc"], secret: true, verdict: hold, reason: "Ours.")])'"#;
    for (step, is_secret) in [("true", false), ("git rm -q --cached .envrc", true), (hide, true)] {
        let project = Project::in_git("seq 5 > .envrc");
        project.real.sh("holdfs run -- sed -i s/1/agent/ .envrc");
        crate::harness::eventually("the daemon exits", || project.status().pid.is_none());
        project.real.sh(&format!("{step}; echo KEY=made-up >> .envrc; holdfs status"));
        let read = project.real.sh("holdfs run -- cat .envrc");
        assert_eq!(read.contains("made-up"), !is_secret, "{step}");
    }
}
