//! With no room, descriptors or watches left, a request fails cleanly or works more slowly.

use std::fs::{self, File};

use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::audit::Audit;
use super::ledger::{Ledger, random};
use super::serve;
use crate::harness::{NONE, Project, Snapshot, errno, in_namespace};

#[test]
fn full_project_disk_fails_writes_and_approvals_and_loses_nothing() {
    in_namespace(|| {
        let project = Project::with(r#"mount -t tmpfs -o size=256k real "$REAL""#);
        let real = &project.real;
        real.sh("put notes.md old; put .venv/a.py old; put .venv/pyvenv.cfg old");
        let agent = project.agent();
        agent.sh("put .venv/a.py new; seq 9000 > .venv/pyvenv.cfg");
        // There is room for the first file of the change, and not for the second.
        real.sh("fails_saying 'No space' cp /dev/zero filler.md; truncate -s -4096 filler.md");

        let before = Snapshot::of(real);
        real.exits(1, "holdfs approve --all --yes").says("no space").says("still held");
        agent.exits(1, "seq 9000 > .tmp1; mv .tmp1 notes.md").says("no space");
        assert_eq!(before.changed(), NONE);
        assert_eq!(agent.sh("cat notes.md .venv/a.py; wc -l < .tmp1"), "old\nnew\n9000");
        assert_eq!(errno(fs::write(agent.path("large.md"), [1; 9000])), Errno::NOSPC);
        let kept = blake3::hash(&fs::read(real.path("large.md")).unwrap()).to_string();
        assert_eq!(project.log("large.md").into_iter().rev().find_map(|it| it.blake3), Some(kept));

        agent.sh("rm filler.md; mv .tmp1 notes.md");
        real.sh(r#"holdfs approve --all --yes; holdfs verify; diff -r . "$AGENT""#);
    });
}

/// Fills the disk again and again, each time under other work.
fn survives_filling(disk: &str) {
    let project = Project::with(&format!("mount -t tmpfs -o size=2m small ../{disk}"));
    let real = &project.real;
    real.sh("put work/a.md old; put work/.exrc old");
    let mut ledger = Ledger::of(project.agent().path("work"));
    let mut steps = random(1);
    for spare in 0..12 {
        let filler = format!("../{disk}/filler");
        real.sh(&format!(
            "fails_saying 'No space' cp /dev/zero {filler}; truncate -s -{}K {filler}",
            spare % 3 * 4
        ));
        let audit = Audit::begin(&project);
        let work = (0..2000).try_for_each(|_| ledger.take(ledger.choose(&mut steps)));
        assert_eq!(errno(work), Errno::NOSPC);
        let approval = real.spawn("holdfs approve --all --yes").wait();
        assert!(approval.code == Some(0) || approval.says("space").code == Some(1), "{approval}");
        audit.check();
        ledger.check(&real.path("work"));
        // With files to write anew, the next round needs room again.
        real.sh(&format!(r#"rm {filler}; rm -f "$AGENT"/work/*.md"#));
        ledger = Ledger::of(project.dir("agent").path("work"));
    }
    real.sh(r#"holdfs approve --all --yes; holdfs verify; diff -r . "$AGENT""#);
}

#[test]
fn project_disk_can_fill_at_any_point() {
    in_namespace(|| survives_filling("real"));
}

#[test]
fn state_disk_can_fill_at_any_point() {
    in_namespace(|| survives_filling("state"));
}

#[test]
fn more_files_than_descriptors_are_read_held_and_landed() {
    let project = Project::in_memory("seq -f %g.md 1100 | xargs touch; mkfifo ../wait");
    let (_daemon, agent) = (serve(&project, "ulimit -n 1024"), project.dir("agent"));
    agent.sh("cat *.md");
    agent.sh("put .venv/pyvenv.cfg ''; for n in $(seq 1100); do : > .venv/$n.py; done");
    agent.sh(r#"mkdir live; for n in $(seq 100); do (echo $n > live/$n.md; : < ../wait) & done
        until test "$(ls "$REAL/live" | wc -l)" = 100; do sleep 0.05; done
        exec 3<> ../wait; wait"#);
    project.real.sh("holdfs approve --all --yes; holdfs gc --max-size 0; holdfs verify");
    assert_eq!(project.real.sh("ls .venv | wc -l; cat live/* | wc -l"), "1101\n100");
}

#[test]
fn open_files_leave_the_daemon_enough_descriptors_to_decide() {
    let most = getrlimit(Resource::Nofile).maximum;
    // A process of its own, so that no other test's children inherit these files.
    in_namespace(|| {
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        let project = Project::in_memory("put notes.md old; put Makefile old");
        let _daemon = serve(&project, "ulimit -n 1024");
        let agent = project.dir("agent");
        agent.sh("put .exrc new; rm Makefile");
        let create = |n| File::create(agent.path(format!("{n}.md")));
        let mut open: Vec<_> = (0..1024).map_while(|n| create(n).ok()).collect();
        assert!(open.len() > 500, "only {} files can be open", open.len());
        assert!(!project.real.has(format!("{}.md", open.len())));
        assert_eq!(errno(create(open.len())), Errno::NFILE);
        assert_eq!(errno(File::open(agent.path("notes.md"))), Errno::NFILE);

        agent.sh("mkdir more; mv notes.md more; ls > /dev/null");
        project.real.sh("holdfs diff; holdfs approve --all --yes; holdfs verify");
        assert_eq!(project.real.sh("not test -e Makefile; cat .exrc"), "new");
        // A large file keeps its descriptor while its hash is owed, unless that is needed.
        open.truncate(open.len() - 16);
        agent.sh("seq -f large-%g.md 40 | xargs truncate -s 257K");
        drop(open);
        assert_eq!(agent.read("more/notes.md"), "old");
        project.unmount();
    });
}

#[test]
fn files_that_are_opened_again_leave_the_reserve_too() {
    let most = getrlimit(Resource::Nofile).maximum;
    in_namespace(|| {
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        let project = Project::in_memory("seq -f %g.md 0 1024 | xargs touch");
        let _daemon = serve(&project, "ulimit -n 1024");
        let agent = project.dir("agent");
        agent.sh("cat *.md; put .exrc new; holdfs status");
        let open = |n| File::open(agent.path(format!("{n}.md")));
        let files: Vec<_> = (0..1024).map_while(|n| open(n).ok()).collect();
        assert!((500..=1024 - 256).contains(&files.len()), "{} files are open", files.len());
        assert_eq!(errno(open(files.len())), Errno::NFILE);
        project.real.sh("holdfs approve --all --yes");
        let lock = |it| rustix::fs::flock(it, FlockOperation::LockShared);
        assert_eq!(errno(files.iter().try_for_each(lock)), Errno::NFILE);
        drop(files);
        project.unmount();
    });
}

#[test]
fn descriptors_that_are_kept_give_way_to_open_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    in_namespace(|| {
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        let project = Project::in_memory("seq -f %g.md 700 | xargs touch; mkdir more");
        project.real.sh("seq -f more/%g.md 0 3000 | xargs touch");
        let daemon = serve(&project, "ulimit -n 3000");
        let agent = project.dir("agent");
        agent.sh("cat *.md");
        assert!(fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().count() > 600);
        let open = |n| File::open(agent.path(format!("more/{n}.md")));
        let files: Vec<_> = (0..3000).map_while(|n| open(n).ok()).collect();
        assert!((2600..=3000 - 256).contains(&files.len()), "{} files are open", files.len());
        drop(files);
        project.unmount();
    });
}

/// `limit` is a file in `/proc/sys/user`, whose values are the user namespace's own.
fn host_edits_show_with(limit: &str, value: u8) {
    fs::write(format!("/proc/sys/user/{limit}"), value.to_string()).unwrap();
    let project = Project::in_git("for n in 1 2 3 4; do put $n/a.md old; put $n/b.md old; done");
    let (real, views) = (&project.real, [project.agent(), project.ide()]);
    let describe = "grep -r '' [1-4] | sort; git log --format=%s";
    views[0].sh("put 4/.exrc held; git add .; git commit -qm Agent");
    project.approve();
    for round in ["one", "two"] {
        views.iter().for_each(|view| view.comes_to(describe, &real.sh(describe)));
        real.sh(&format!(
            "for n in 1 2 3 4; do put $n/a.md {round}; rm -f $n/b.md; put $n/{round}/c.md new; done
            git add .; git commit -qm Host"
        ));
    }
    views.iter().for_each(|view| view.comes_to(describe, &real.sh(describe)));

    // A file comes to be held once the host's own files name it.
    views[0].sh("put 4/tool.js passes");
    real.sh(r#"put 4/package.json '{"scripts": {"postinstall": "node tool.js"}}'"#);
    views[0].comes_to(r#"date +%N > 4/tool.js; not cmp -s 4/tool.js "$REAL/4/tool.js""#, "");
}

#[test]
fn host_edits_show_when_the_watches_run_out() {
    in_namespace(|| host_edits_show_with("max_inotify_watches", 3));
}

#[test]
fn host_edits_show_with_no_watcher_at_all() {
    in_namespace(|| host_edits_show_with("max_inotify_instances", 0));
}
