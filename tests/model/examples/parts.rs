//! `--only`: which parts of a change can be decided alone.

use holdfs::error::Result;
use holdfs::fs::jobs;
use holdfs::holding::Change;
use holdfs::holding::Outcome::{self, Approved, Rejected};
use holdfs::journal::Op;
use holdfs::path::RelPath;
use holdfs::version::Side::Agent;

use super::NONE;
use super::project::{Project, paths};
use crate::rig::{name, process};

fn decide_by_id(project: &Project, id: &str, outcome: Outcome, only: &str) -> Result<Change> {
    let only = Vec::from_iter(only.split(' ').map(|path| RelPath::new(path).unwrap()));
    let (job, ids) = (&mut project.rig.core.job(), &[id.to_owned()]);
    let mut results = match outcome {
        Approved => jobs::approve(job, ids, &only, &process())?,
        Rejected => jobs::reject(job, ids, &only, None, &process())?,
    };
    results.remove(0)
}

fn decide(project: &Project, outcome: Outcome, only: &str) -> Result<Change> {
    decide_by_id(project, &project.only_change().id, outcome, only)
}

/// The refusal has `says`, and nothing has been decided.
#[track_caller]
fn is_refused(project: &Project, outcome: Outcome, only: &str, says: &str) {
    let (before, id) = (project.real(), project.only_change().id);
    let refusal = decide(project, outcome, only).unwrap_err();
    let text = format!("{refusal}\n{}", refusal.hint.as_ref().unwrap());
    assert!(text.contains(says), "{text}");
    assert_eq!((project.real(), project.only_change().id), (before, id));
}

#[test]
fn what_cannot_stand_alone_is_refused_with_what_must_go_with_it() {
    let venv = "put .venv/pyvenv.cfg home; put .venv/bin/activate a";
    let repository = "put sub/.git/HEAD x; put sub/.git/config y; put sub/Makefile z";
    for (setup, steps, only, says) in [
        ("put a.sh a", "mv a.sh b.sh", "b.sh", "`--only a.sh`"),
        ("put a.sh a", "mv a.sh b.sh", "a.sh", "`--only b.sh`"),
        ("put a/Makefile a; put a/b.md b", "mv a c", "c", "`--only a`"),
        ("", "put package.json {; put yarn.lock x", "package.json", "`--only yarn.lock`"),
        ("", "put package.json {; put yarn.lock x", "yarn.lock", "its lock file"),
        ("", venv, ".venv/bin", ".venv is decided as a whole"),
        (venv, "rm .venv", ".venv/pyvenv.cfg", ".venv is decided as a whole"),
        (
            "put ci/a.sh a; put ci/b.sh b",
            "rm ci; put ci file",
            "ci/a.sh",
            "ci is decided as a whole",
        ),
        (repository, "rm sub", "sub/Makefile", "removes a git directory"),
        ("put a.sh a", "mv a.sh b.sh", "c.sh", "c.sh is no part of"),
    ] {
        let project = Project::with(setup);
        project.agent(steps);
        is_refused(&project, Approved, only, says);
        is_refused(&project, Rejected, only, says);
    }
}

/// The Makefile newly runs a script, which is held too.
fn naming() -> Project {
    let project = Project::with("put gen.sh unseen");
    project.agent("put gen.sh shown; put Makefile X := $(shell sh gen.sh)");
    assert_eq!(paths(&project.only_change()), ["Makefile", "gen.sh"]);
    project
}

#[test]
fn a_file_does_not_land_without_the_held_script_that_it_names() {
    let project = naming();
    is_refused(&project, Approved, "Makefile", "`--only gen.sh`");
    decide(&project, Approved, "gen.sh").unwrap();
    assert_eq!(project.real().files(), ["gen.sh=shown"]);
    let rest = project.only_change();
    assert_eq!(
        (paths(&rest), name(&rest.named[0].path)),
        (vec!["Makefile".into()], "gen.sh".into())
    );
}

#[test]
fn a_script_is_not_rejected_from_under_the_held_file_that_names_it() {
    let project = naming();
    is_refused(&project, Rejected, "gen.sh", "`--only Makefile`");
    decide(&project, Rejected, "Makefile").unwrap();
    assert_eq!(project.held(), ["gen.sh"]);
    assert_eq!(project.real().files(), ["gen.sh=unseen"]);
}

#[test]
fn the_id_pins_the_rest_too_and_only_the_part_is_on_the_record() {
    let project = naming();
    let shown = project.only_change().id;
    project.agent("append Makefile # more");
    assert!(decide_by_id(&project, &shown, Approved, "gen.sh").is_err());
    decide(&project, Approved, "gen.sh").unwrap();
    let approved = project.rig.disk.events().into_iter().filter(|event| event.op == Op::Approve);
    assert_eq!(Vec::from_iter(approved.map(|event| name(&event.path.unwrap()))), ["gen.sh"]);
}

#[test]
fn a_conflict_in_the_rest_does_not_keep_a_part_back() {
    let project = naming();
    project.host("put Makefile host");
    assert!(project.only_change().conflict());
    decide(&project, Approved, "gen.sh").unwrap();
    assert_eq!(project.real().files(), ["Makefile=host", "gen.sh=shown"]);
}

#[test]
fn the_files_of_a_removed_directory_are_decided_one_by_one() {
    let removed = || {
        let project = Project::with("put ci/a.sh a; put ci/b.sh b; put ci/deep/c.sh c");
        project.agent("rm ci");
        decide(&project, Approved, "ci/a.sh").unwrap();
        assert_eq!(project.real().files(), ["ci/b.sh=b", "ci/deep/c.sh=c"]);
        project
    };
    let project = removed();
    decide(&project, Rejected, "ci/deep/c.sh").unwrap();
    assert_eq!(project.view(Agent).files(), ["ci/deep/c.sh=c"]);
    project.approve();
    assert_eq!(project.real(), project.view(Agent));

    // The directories go with the last of their files.
    let project = removed();
    decide(&project, Approved, "ci/b.sh ci/deep/c.sh").unwrap();
    assert!(!project.real().has("ci"));
    assert_eq!(project.held(), NONE);
}
