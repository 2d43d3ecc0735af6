//! The daemon outlives a view that ends with work still owed to it.

use std::io::Write;

use crate::harness::{Jail, Project, eventually, hash_of_line, in_namespace};

#[test]
fn a_write_that_a_full_disk_kept_off_the_record_is_recorded_after_its_view_has_ended() {
    in_namespace(|| {
        let project = Project::with(r#"mount -t tmpfs -o size=4m tmpfs "$XDG_STATE_HOME""#);
        let (agent, _ide) = (project.agent(), project.ide());
        let (pid, state) = (project.status().pid, project.status().state_dir);
        // Together, their records need more than is left of the journal's last page.
        let names = Vec::from_iter((0..20).map(|number| format!("{number}.sh")));
        let mut files = Vec::from_iter(names.iter().map(|name| agent.open(name)));
        files.iter_mut().for_each(|file| file.write_all(b"marker\n").unwrap());
        project.scratch.sh("fails_saying 'No space' cp /dev/zero state/filler");
        drop(files);
        project.real.exits(1, "holdfs unmount ../agent").says("no space");
        project.scratch.sh("rm state/filler");

        let log = std::fs::read_to_string(state.join("daemon.log"));
        assert_eq!(project.status().pid, pid, "{log:?}");
        assert_eq!(project.held().len(), names.len());
        let hashes = project.log("").into_iter().filter_map(|record| record.blake3);
        assert_eq!(hashes.filter(|hash| *hash == hash_of_line("marker")).count(), names.len());
    });
}

#[test]
fn a_run_can_end_after_its_view_was_unmounted_by_force() {
    in_namespace(|| {
        let project = Project::with("");
        let _ide = project.ide();
        let (mut jail, pid) = (Jail::start(&project, ""), project.status().pid);
        jail.sh("cd /");
        project.scratch.sh("umount -f -l state/holdfs/mounts/*/run/view");
        eventually("the view ends", || !project.records("unmount").is_empty());
        jail.end();
        assert_eq!(project.status().pid, pid);
    });
}
