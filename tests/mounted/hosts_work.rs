//! What a person saves or commits while an agent works is kept, and `undo` gives it back.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread;

use rustix::fs::inotify;

use crate::harness::{Jail, Project};

#[test]
fn a_host_write_during_the_first_write_to_a_gated_file_is_a_conflict() {
    const SIZE: u64 = 24 << 20;
    let project = Project::with(&format!("yes | head -c {SIZE} > Dockerfile"));
    let (host, agent) = (project.real.open("Dockerfile"), project.agent());
    let file = File::options().write(true).open(agent.path("Dockerfile")).unwrap();
    let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&events, project.real.path("Dockerfile"), inotify::WatchFlags::ACCESS)
        .unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            rustix::io::read(&events, &mut [0; 4096]).unwrap();
            [SIZE - 4, 0].iter().for_each(|at| host.write_all_at(b"host", *at).unwrap());
        });
        let written = file.write_all_at(b"agent", 100);
        // A file system that shares extents copies without reading.
        host.read_at(&mut [0], 0).unwrap();
        written.unwrap();
    });
    drop(file);
    project.real.exits(1, "holdfs approve --all --yes").says("conflict");
    assert_eq!(project.real.sh("head -c 4 Dockerfile; tail -c 4 Dockerfile"), "hosthost");
}

#[test]
fn undo_restores_a_save_of_a_file_that_the_agent_has_open() {
    let project = Project::with("put a.md old; put b.md old");
    let mut jail = Jail::start(&project, "");
    jail.sh("exec 3<> a.md 4<> b.md; echo first >&3; echo first >&4");
    project.real.sh("put a.md 'my own save'; put b.md 'my other save'");
    jail.sh("echo second >&3; echo second > b.md; exec 3>&- 4>&-");
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("cat a.md b.md"), "my own save\nmy other save");
}

#[test]
fn undo_restores_the_last_save_between_the_agents_writes() {
    let project = Project::with("put a.md old; put b.md old");
    let agent = project.agent();
    for save in ["my first save", "my last save"] {
        agent.sh("put a.md agent; sed -i s/.*/agent/ b.md");
        project.real.sh(&format!("put a.md '{save}'; put new '{save}'; mv new b.md"));
    }
    agent.sh("put a.md agent; sed -i s/.*/agent/ b.md");
    let report = project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("grep -r . | sort"), "a.md:my last save\nb.md:my last save");
    assert!(report.contains("restore  a.md  (as saved during the run)"), "{report}");
    assert!(project.can_recover("old") && project.can_recover("my first save"));
    project.real.exits(0, "holdfs undo --yes").says("nothing to undo");
    project.real.sh(&format!("{} --yes", report.split('`').nth(1).unwrap()));
    assert_eq!(project.real.sh("cat a.md b.md"), "agent\nagent");
}

#[test]
fn undo_restores_an_edit_to_a_file_that_the_agent_made_and_deleted() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put gone/a.md agent; put stays/b.md agent; put stays/c.md agent");
    project.real.sh("put gone/a.md 'my edit'; put stays/b.md 'my edit'");
    agent.sh("rm -r gone stays/b.md");
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("grep -r . | sort"), "gone/a.md:my edit\nstays/b.md:my edit");
}

#[test]
fn undo_removes_what_the_agent_made_of_a_save_under_another_name() {
    let project = Project::with("put a.md old");
    let agent = project.agent();
    agent.sh("put a.md agent");
    project.real.sh("put a.md 'my save'");
    agent.sh("mv a.md b.md; put b.md later");
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh("grep -r ."), "a.md:my save");
}

#[test]
fn undo_leaves_a_save_that_came_before_the_agents_close() {
    let project = Project::with("put a.md old");
    let file = project.agent().open("a.md");
    file.write_all_at(b"agent", 1).unwrap();
    project.real.sh("put a.md 'my own save'");
    drop(file);
    assert!(project.real.exits(1, "holdfs undo --yes").stdout.contains("skip     a.md"));
    assert_eq!(project.real.read("a.md"), "my own save");
}

/// Runs scripts by turns, first in the agent view and then on the host.
fn take_turns(project: &Project, scripts: &[&str]) {
    let sides = [&project.agent(), &project.real];
    for (side, script) in sides.iter().cycle().zip(scripts) {
        side.sh(&format!("commit() {{ git commit -q --allow-empty -m \"$@\"; }}\n{script}"));
        project.status();
    }
}

const SUBJECTS: &str =
    "git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags";

#[test]
fn undo_puts_back_a_commit_that_the_agent_reset_past() {
    let project = Project::in_git("put a.md a");
    let mine = "put mine.md mine; git add mine.md; commit Mine";
    take_turns(&project, &["commit Agent", mine, "git reset -q --hard HEAD~2"]);
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh(SUBJECTS), "main Mine");
    assert_eq!(project.real.sh("cat mine.md; git status --short"), "mine");
    project.real.exits(0, "holdfs undo --yes").says("nothing to undo");
}

#[test]
fn undo_puts_back_what_the_agent_amended_deleted_or_retagged() {
    let project = Project::in_git("put a.md a");
    take_turns(
        &project,
        &[
            "commit Agent; git branch topic; git tag v1",
            "git switch -q topic; commit Topic; git switch -q main; commit Mine; git tag -fam Tag v1",
            "commit Amended --amend; git branch -qD topic; git tag -f v1",
        ],
    );
    project.real.sh("holdfs undo --yes");
    assert_eq!(project.real.sh(SUBJECTS), "main Mine\ntopic Topic\nv1 Tag");
}

#[test]
fn undo_makes_a_branch_for_commits_that_no_restored_ref_leads_to() {
    let project = Project::in_git("put a.md a");
    let reset = "git reset -q --hard HEAD~";
    take_turns(&project, &["true", "commit First", reset, "commit Second", reset, "commit Third"]);
    for _ in 0..2 {
        let outcome = project.real.exits(1, "holdfs undo --yes");
        assert!(outcome.stdout.contains("skip     branch main"), "{outcome}");
        let refs = project.real.sh(&format!("{SUBJECTS} | sed 's/-[0-9a-f]* / /' | sort"));
        assert_eq!(refs, "holdfs/rescued First\nholdfs/rescued Second\nmain Third");
    }
}

#[test]
fn undo_says_that_the_commits_beneath_the_persons_stay() {
    let project = Project::in_git("put a.md old");
    let agent = project.agent();
    agent.sh("put a.md first; git commit -qam First");
    project.real.sh("holdfs status; git commit -q --allow-empty -m Mine; holdfs status");
    agent.sh("put a.md second; git commit -qam Second");
    project
        .real
        .exits(0, "holdfs undo --yes >&2")
        .says("earlier commits of the run stay on branch main");
    assert_eq!(project.real.sh("git log --format=%s"), "Mine\nFirst\nStart");
}
