//! Nothing is lost: not over an unmount, a killed daemon or an overwrite.

use std::os::unix::fs::MetadataExt;

use crate::harness::{NONE, Project, Snapshot, in_namespace};

const SETUP: &str =
    "put package.json {}; put Makefile old; put .exrc old; put app/.exrc env; put app/a.rs a";

/// One of each thing that the holding area keeps.
const WORK: &str = "put .vscode/tasks.json task; rm Makefile; chmod 600 .exrc; ln -s .exrc link
    mv app moved; put moved/b.rs b; put node_modules/a.js private";

const DESCRIBE: &str = "find . -mindepth 1 -printf '%p %M %l\n' | sort; grep -r '' . | sort";

/// Does the work, stops the daemon with `stop`, and checks the next mount and the approval.
fn assert_survives(project: &Project, stop: impl Fn(&Project)) {
    let agent = project.agent();
    agent.sh(WORK);
    let (view, queue) = (agent.sh(DESCRIBE), project.status().held);
    assert_eq!(queue.len(), 5, "{queue:#?}");
    let before = Snapshot::of(&project.real);

    stop(project);
    let status = project.status();
    assert_eq!((status.pid, &status.held), (None, &queue));
    assert_eq!(status.private, ["node_modules"]);
    assert_eq!(before.changed(), NONE);

    project.real.sh("holdfs verify");
    assert_eq!(project.agent().sh(DESCRIBE), view);
    project.real.sh("holdfs approve --all --yes; holdfs verify");
    assert_eq!(agent.sh(DESCRIBE), view);
    assert_eq!(agent.sh(&format!("rm -r node_modules; {DESCRIBE}")), project.real.sh(DESCRIBE));
}

#[test]
fn held_changes_survive_an_unmount() {
    assert_survives(&Project::with(SETUP), Project::unmount);
}

#[test]
fn held_changes_survive_a_killed_daemon() {
    assert_survives(&Project::with(SETUP), |project| {
        project.kill_daemon();
        project.unmount();
    });
}

#[test]
fn state_directory_may_be_on_another_file_system() {
    in_namespace(|| {
        let project = Project::with(SETUP);
        project.real.sh(r#"mount -t tmpfs state "$XDG_STATE_HOME""#);
        assert_survives(&project, Project::unmount);

        project.dir("agent").sh("put .tmp1 first; mv .tmp1 notes.md; put notes.md second");
        project.dir("agent").sh("mv notes.md Makefile");
        project.approve();
        assert_eq!(project.real.sh("not test -e notes.md; cat Makefile"), "second");
    });
}

#[test]
fn write_still_open_when_the_daemon_is_killed_is_kept() {
    let project = Project::with("put .exrc old");
    let mut file = project.agent().open(".exrc");
    std::io::Write::write_all(&mut file, b"unclosed\n").unwrap();
    project.kill_daemon();
    drop(file);
    assert_eq!(project.real.read(".exrc"), "old");
    project.approve();
    assert_eq!(project.real.read(".exrc"), "unclosed");
}

#[test]
fn landing_cut_short_by_a_kill_is_completed_or_rolled_back() {
    let project =
        Project::with("put .venv/pyvenv.cfg ''; seq -f .venv/%g.py 100 399 | xargs touch");
    project.agent().sh("for file in .venv/*.py; do echo new > $file; done");
    let pid = project.status().pid.unwrap();
    project.real.sh(&format!(
        "holdfs approve --all --yes &
        until test -s .venv/100.py || test -s .venv/399.py; do :; done; kill -KILL {pid}; wait"
    ));
    project.unmount();

    assert_eq!(project.agent().sh("cat .venv/*.py | wc -l"), "300");
    let landed: usize = project.real.sh("cat .venv/*.py | wc -l").parse().unwrap();
    assert!(matches!((landed, project.held().len()), (300, 0) | (0, 300)), "{landed} landed");
    assert_eq!(project.real.sh("holdfs verify >&2; find . -type f | wc -l"), "301");
}

#[test]
fn queue_can_be_decided_with_no_daemon() {
    let project = Project::with("");
    project.agent().sh("put .exrc yes; put Makefile no");
    project.unmount();
    project.real.sh("holdfs diff | grep +yes; holdfs approve --yes .exrc");
    project.real.sh("holdfs reject --yes Makefile");
    assert_eq!(project.status().pid, None);
    assert_eq!(project.real.sh("ls -A; holdfs verify >&2"), ".exrc");
    assert_eq!(project.agent().sh("ls -A"), ".exrc");
}

#[test]
fn overwritten_and_deleted_content_stays_in_the_store() {
    let project = Project::with("for n in overwritten deleted replaced; do put $n.md $n; done");
    project.agent().sh("put overwritten.md new; rm deleted.md; put a.md a; mv a.md replaced.md
        put .exrc held; rm .exrc");
    project.unmount();
    for line in ["overwritten", "deleted", "replaced", "held"] {
        assert!(project.can_recover(line), "{line}");
    }
}

#[test]
fn state_is_outside_the_project_and_closed_to_others() {
    let project = Project::with("");
    project.agent().sh("put .exrc text");
    let state = project.status().state_dir;
    assert_eq!(state.parent(), Some(&*project.scratch.path("state/holdfs")));
    assert_eq!(state.metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(project.real.sh("ls -A"), "");
}
