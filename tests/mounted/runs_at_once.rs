//! Runs of one project at the same time.

use crate::harness::{Jail, Project, eventually};

#[test]
fn runs_share_held_files_but_not_tmp_and_either_may_end_first() {
    let project = Project::with("");
    let mut first = Jail::start(&project, "");
    first.sh("echo first > .exrc; touch /tmp/mine");
    project.real.sh("holdfs run -- sh -euc 'test ! -e /tmp/mine; echo second >> .exrc'");
    assert_eq!(first.sh("cat .exrc"), "first\nsecond");

    let mut third = Jail::start(&project, "");
    first.end().succeeded();
    assert_eq!(third.sh("echo third >> .exrc; cat .exrc"), "first\nsecond\nthird");
    third.end().succeeded();
    assert_eq!(project.held(), [".exrc"]);
    project.real.sh("test ! -e .exrc; holdfs verify");
}

/// Each may find no state, no daemon, or a daemon that is starting or stopping.
#[test]
fn runs_that_start_and_end_together_lose_no_write() {
    let project = Project::with("");
    let script = |name| {
        format!(
            "for n in 1 2 3 4; do
                holdfs run -- sh -euc \"echo {name}$n >> notes.md; echo {name}$n >> .exrc\"
            done"
        )
    };
    for job in ["a", "b", "c"].map(|name| project.real.spawn(&script(name))) {
        job.wait().succeeded();
    }
    eventually("the daemon exits", || project.status().pid.is_none());
    assert!(!project.real.has(".exrc"));
    project.approve();
    for path in ["notes.md", ".exrc"] {
        let lines = project.real.sh(&format!("sort {path} | xargs"));
        assert_eq!(lines, "a1 a2 a3 a4 b1 b2 b3 b4 c1 c2 c3 c4", "{path}");
    }
    project.real.sh("holdfs verify");
}

#[test]
fn run_with_other_policy_options_is_refused_until_the_first_ends() {
    let project = Project::with("");
    let mut first = Jail::start(&project, "--hold-all");
    let second = "holdfs run -- touch second.md";
    project.real.exits(1, second).says("other policy options").says("wait for it to end");
    first.sh("touch first.md; test ! -e second.md");
    first.end().succeeded();
    project.real.sh(second);
    assert_eq!(project.real.sh("ls"), "second.md");
    assert_eq!(project.held(), ["first.md"]);
}
