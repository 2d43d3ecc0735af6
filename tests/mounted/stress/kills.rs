//! The daemon is killed at random moments: under two writers, while a change lands, and while a
//! commit lands.
//!
//! `HOLDFS_TEST_KILLS` sets how often, and `HOLDFS_TEST_KILL_SEED` at which moments.
//!
//! The seed fixes the steps and the delays, but not how threads are scheduled. So a failure can
//! take several tries to show again.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::OwnedFd;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

use super::audit::Audit;
use super::ledger::{Ledger, random};
use super::serve;
use crate::harness::{Job, Project, errno, eventually};

/// Each batch of kills has a seed and a project of its own, so its journal stays short.
const BATCH: u64 = 25;
/// The writers' directories. Only what is held in the first is ever approved.
const DIRS: [&str; 2] = ["approved", "waiting"];
/// The files of a virtual environment land as one change.
const CHANGE: [&str; 3] = [".venv/pyvenv.cfg", ".venv/a.py", ".venv/b.py"];

const SETUP: &str = "for dir in approved waiting; do put $dir/.exrc old; put $dir/a.md old; done
    for name in pyvenv.cfg a.py b.py; do put .venv/$name old; done; put committed.md old
    git init -q -b main --template=; git config maintenance.auto false
    git add committed.md; git commit -qm Start";

/// A project whose daemon is killed and started again.
struct Victim {
    daemon: Job,
    ledgers: [Ledger; 2],
    moments: TestRng,
    project: Project,
}

impl Victim {
    fn start(seed: u64) -> Self {
        let project = Project::in_memory(SETUP);
        let daemon = serve(&project, "");
        let ledgers = DIRS.map(|dir| Ledger::of(project.dir("agent").path(dir)));
        Self { daemon, ledgers, moments: random(seed), project }
    }

    /// In every other round or so, an approval is at work too.
    fn survives_a_kill_under_writers(&mut self) {
        let audit = Audit::begin(&self.project);
        // Counting steps and not time makes a busy machine get as far as an idle one.
        let (taken, pid) = (&AtomicUsize::new(0), self.daemon.pid());
        let last = self.moments.random_range(..24usize);
        let delay = Duration::from_micros(self.moments.random_range(0..2000));
        let approves: bool = self.moments.random();
        let approval = approves.then(|| self.project.real.spawn("holdfs approve --yes approved"));
        thread::scope(|scope| {
            for ledger in &mut self.ledgers {
                let mut steps = random(self.moments.random());
                scope.spawn(move || {
                    let failed = loop {
                        if taken.fetch_add(1, Relaxed) == last {
                            scope.spawn(move || {
                                thread::sleep(delay);
                                kill_process(pid, Signal::KILL).unwrap();
                            });
                        }
                        match ledger.take(ledger.choose(&mut steps)) {
                            Ok(()) => {}
                            failed => break failed,
                        }
                    };
                    let cause = errno(failed);
                    assert!(matches!(cause, Errno::NOTCONN | Errno::CONNABORTED), "{cause}");
                });
            }
        });
        self.recover(&audit, approval);
    }

    /// The change has landed whole, or not at all and can be approved again.
    fn survives_a_kill_in_a_landing(&mut self, round: u64) {
        let audit = Audit::begin(&self.project);
        let (old, new) = (self.project.real.read(CHANGE[0]), format!("round {round}"));
        for path in CHANGE {
            fs::write(self.project.dir("agent").path(path), &new).unwrap();
        }
        let watch = Watch::on(&self.project, &[".venv"]);
        let approval = self.kill_during(&watch, "holdfs approve --yes .venv");
        self.recover(&audit, Some(approval));

        let real = &self.project.real;
        let landed = || CHANGE.map(|path| real.read(path));
        if landed() == [old.as_str(); 3] {
            real.sh("holdfs approve --yes .venv");
        }
        assert_eq!(landed(), [new.as_str(); 3]);
        audit.check();
    }

    /// The host's repository stays sound, and has the commit in the end.
    fn survives_a_kill_in_a_git_sync(&mut self, round: u64) {
        let audit = Audit::begin(&self.project);
        let watch = Watch::on(&self.project, &[".git", ".git/objects", ".git/refs/heads"]);
        let commit = format!("echo {round} > committed.md; git commit -qam 'Round {round}'");
        self.project.dir("agent").sh(&commit);
        let status = self.kill_during(&watch, "holdfs status");
        self.recover(&audit, Some(status));

        let describe = "holdfs status > /dev/null; git fsck --no-dangling; git log -1 --format=%s
            git --no-optional-locks status -suno; find .git -name '*.lock' -o -name '.holdfs-*'";
        assert_eq!(self.project.real.sh(describe), format!("Round {round}"));
    }

    /// Starts a command, and kills the daemon at one of its first changes to the watched
    /// directories. The changes take about a millisecond in all, so a kill by the clock would miss.
    fn kill_during(&mut self, watch: &Watch, command: &str) -> Job {
        let changes = self.moments.random_range(1..=8);
        let mut job = self.project.real.spawn(&format!("exec {command}"));
        let seen = watch.wait_for(changes, &mut job);
        assert!(seen > 0, "the real tree did not change during {}", job.wait());
        kill_process(self.daemon.pid(), Signal::KILL).unwrap();
        job
    }

    /// Starts a daemon in place of the killed one, and checks what must hold after any kill.
    /// `command` was talking to the killed one.
    fn recover(&mut self, audit: &Audit, command: Option<Job>) {
        let project = &self.project;
        assert_eq!(self.daemon.wait_for_end(), None, "the daemon ended by itself");
        if let Some(outcome) = command.map(Job::wait) {
            assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
        }
        audit.check_unrecovered();
        project.real.sh(r#"exec fusermount3 -uz "$AGENT""#);
        self.daemon = serve(project, "");
        audit.check();
        for (ledger, dir) in self.ledgers.iter_mut().zip(DIRS) {
            ledger.check(&project.real.path(dir));
        }
        assert_eq!(project.real.read("waiting/.exrc"), "old");
    }

    fn finish(self) {
        let compare = r#"holdfs approve --all --yes; holdfs verify; diff -r -x .git . "$AGENT""#;
        self.project.real.sh(compare);
        self.project.unmount();
    }
}

/// Hears of names that appear in directories of the real tree.
struct Watch(OwnedFd);

impl Watch {
    fn on(project: &Project, dirs: &[&str]) -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        for dir in dirs {
            let appearing = WatchFlags::CREATE | WatchFlags::MOVED_TO;
            inotify::add_watch(&events, project.real.path(dir), appearing).unwrap();
        }
        Self(events)
    }

    /// Waits until so many names have appeared or the job has ended. Returns how many did.
    fn wait_for(&self, count: usize, job: &mut Job) -> usize {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut seen = 0;
        eventually("the real tree changes", || {
            loop {
                let has_ended = !job.is_running();
                while reader.next().is_ok() {
                    seen += 1;
                }
                if seen >= count || has_ended {
                    return true;
                }
                let patience = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
                let mut events = [PollFd::new(&self.0, PollFlags::IN)];
                if poll(&mut events, Some(&patience)) == Ok(0) {
                    return false;
                }
            }
        });
        seen
    }
}

/// Runs every fourth batch, from the one with this number.
fn survives_kills(first_batch: u64) {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let kills: u64 = setting("HOLDFS_TEST_KILLS", 200);
    for batch in (first_batch..kills.div_ceil(BATCH)).step_by(4) {
        let seed = setting("HOLDFS_TEST_KILL_SEED", 0) + batch;
        println!("To replay this batch: HOLDFS_TEST_KILL_SEED={seed} HOLDFS_TEST_KILLS={BATCH}");
        let mut victim = Victim::start(seed);
        for round in 0..BATCH.min(kills - batch * BATCH) {
            println!("kill {round}");
            match round % 5 {
                1 => victim.survives_a_kill_in_a_landing(round),
                3 => victim.survives_a_kill_in_a_git_sync(round),
                _ => victim.survives_a_kill_under_writers(),
            }
            // Verifying costs nearly as much as a kill, and damage to the journal would last.
            if round % 5 == 3 {
                victim.project.real.sh("holdfs verify");
            }
        }
        victim.finish();
    }
}

#[test]
fn first_quarter() {
    survives_kills(0);
}

#[test]
fn second_quarter() {
    survives_kills(1);
}

#[test]
fn third_quarter() {
    survives_kills(2);
}

#[test]
fn fourth_quarter() {
    survives_kills(3);
}
