//! Saves by vim and `sed -i`, in both views.

use crate::harness::{NONE, Project, Snapshot};

/// Each adds a first line to `$file`. Vim skips its backup for paths that look temporary.
const SAVES: [&str; 3] = [
    "sed -i '1i added' $file",
    "vim -Nu NONE -es -c 'set backupskip= backupcopy=no uc=1' -c \"e $file\" -c 'norm ggOadded' -c wq",
    "vim -Nu NONE -es -c 'set backupskip= backupcopy=yes uc=1' -c \"e $file\" -c 'norm ggOadded' -c wq",
];

#[test]
fn save_lands_for_a_source_file_and_is_one_change_for_a_gated_one() {
    for view in ["agent", "ide"] {
        for save in SAVES {
            println!("{view}: {save}");
            let project = Project::clone_of_holdfs();
            let before = Snapshot::of(&project.real);
            let view = project.mount(view, "");
            view.sh(&format!("file=src/lib.rs; {save}"));
            assert_eq!(project.real.sh("head -1 src/lib.rs"), "added");
            assert_eq!(project.held(), NONE);

            view.sh(&format!("file=.ci/run; {save}"));
            assert_eq!(project.only_change().paths, [".ci/run"]);
            assert_eq!(project.status().private, NONE);
            assert_eq!(before.changed(), ["src/lib.rs"]);
            project.approve();
            assert_eq!(project.real.sh("test -x .ci/run; head -2 .ci/run"), "added\n#!/bin/sh");
        }
    }
}
