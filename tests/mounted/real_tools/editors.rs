//! Saves by vim and `sed -i`, in both views and in the jail.

use crate::harness::{NONE, Place, Project, Snapshot, Workplace, in_both_places};

/// Each adds a first line to `$file`. Vim skips its backup for paths that look temporary.
const SAVES: [&str; 3] = [
    "sed -i '1i added' $file",
    "vim -Nu NONE -es -c 'set backupskip= backupcopy=no uc=1' -c \"e $file\" -c 'norm ggOadded' -c wq",
    "vim -Nu NONE -es -c 'set backupskip= backupcopy=yes uc=1' -c \"e $file\" -c 'norm ggOadded' -c wq",
];

in_both_places!(
    #[ignore = "needs a large program: run `make test-tools`"]
    agents_save_lands_for_a_source_file_and_is_one_change_for_a_gated_one
);
fn agents_save_lands_for_a_source_file_and_is_one_change_for_a_gated_one(place: Place) {
    for save in SAVES {
        let project = Project::clone_of_holdfs();
        let agent = Workplace::new(&project, place, "");
        check(&project, save, |script| agent.sh(script));
    }
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn editors_save_lands_for_a_source_file_and_is_one_change_for_a_gated_one() {
    for save in SAVES {
        let project = Project::clone_of_holdfs();
        let ide = project.ide();
        check(&project, save, |script| ide.sh(script));
    }
}

fn check(project: &Project, save: &str, sh: impl Fn(&str) -> String) {
    println!("{save}");
    let before = Snapshot::of(&project.real);
    sh(&format!("file=src/lib.rs; {save}"));
    assert_eq!(project.real.sh("head -1 src/lib.rs"), "added");
    assert_eq!(project.held(), NONE);

    sh(&format!("file=.ci/run; {save}"));
    assert_eq!(project.only_change().paths, [".ci/run"]);
    assert_eq!(project.status().private, NONE);
    assert_eq!(before.changed(), ["src/lib.rs"]);
    project.approve();
    assert_eq!(project.real.sh("test -x .ci/run; head -2 .ci/run"), "added\n#!/bin/sh");
}
