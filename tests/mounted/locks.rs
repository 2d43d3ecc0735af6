//! Locks taken in a view exclude the host's processes, and each other.

use std::fs::File;
use std::thread;

use rustix::fs::FlockOperation::{
    self, LockExclusive, NonBlockingLockExclusive, NonBlockingLockShared, Unlock,
};
use rustix::io::Errno;

use crate::harness::{Project, eventually};

type Lock = fn(&File, FlockOperation) -> rustix::io::Result<()>;

/// To the kernel a view's file and the real one are different files, so one process can play both
/// sides even with `fcntl`: only the daemon can make their locks meet.
const KINDS: [Lock; 2] =
    [|file, how| rustix::fs::flock(file, how), |file, how| rustix::fs::fcntl_lock(file, how)];

#[test]
fn exclusive_locks_exclude_the_other_side_until_unlocked() {
    let project = Project::with("put notes.md text");
    let files = [&project.real, &project.agent(), &project.ide()].map(|dir| dir.open("notes.md"));
    for lock in KINDS {
        for (holder, other) in [(0, 1), (1, 0), (1, 2), (2, 0)] {
            lock(&files[holder], NonBlockingLockExclusive).unwrap();
            assert_eq!(lock(&files[other], NonBlockingLockShared), Err(Errno::AGAIN));
            lock(&files[holder], Unlock).unwrap();
        }
    }
}

#[test]
fn shared_locks_coexist_and_exclude_a_writer() {
    let project = Project::with("put notes.md text");
    let (host, agent) = (project.real.open("notes.md"), project.agent().open("notes.md"));
    for lock in KINDS {
        lock(&host, NonBlockingLockShared).unwrap();
        lock(&agent, NonBlockingLockShared).unwrap();
        assert_eq!(lock(&host, NonBlockingLockExclusive), Err(Errno::AGAIN));
    }
}

#[test]
fn closing_releases_a_lock() {
    let project = Project::with("put notes.md text");
    let (host, agent) = (project.real.open("notes.md"), project.agent());
    for lock in KINDS {
        lock(&agent.open("notes.md"), NonBlockingLockExclusive).unwrap();
        eventually("the host gets the lock", || lock(&host, NonBlockingLockExclusive).is_ok());
    }
}

#[test]
fn blocked_lock_stalls_nothing_else_and_is_granted_on_release() {
    let project = Project::with("put notes.md text");
    let agent = project.agent();
    for lock in KINDS {
        let (host, file) = (project.real.open("notes.md"), agent.open("notes.md"));
        lock(&host, LockExclusive).unwrap();
        let waiter = thread::spawn(move || lock(&file, LockExclusive));
        agent.sh("sleep 0.2; put other.md text; ls; cat notes.md");
        assert!(!waiter.is_finished());
        lock(&host, Unlock).unwrap();
        eventually("the lock is granted", || waiter.is_finished());
        assert_eq!(waiter.join().unwrap(), Ok(()));
    }
}

#[test]
fn signal_interrupts_a_blocked_lock_and_leaves_none_behind() {
    let project = Project::with("put notes.md text");
    let agent = project.agent();
    let host = project.real.open("notes.md");
    host.lock().unwrap();
    // The first handles its own alarm; the second is ended by the signal.
    agent.exits(7, "flock --timeout 0.2 --conflict-exit-code 7 notes.md true");
    agent.exits(124, "timeout 0.2 flock notes.md true");
    host.unlock().unwrap();
    agent.sh("flock notes.md true");
    project.real.sh("flock notes.md true");
}

#[test]
fn processes_in_one_view_exclude_each_other_on_any_file() {
    let project = Project::with("put Cargo.toml ''; put notes.md text; put .exrc real");
    let agent = project.agent();
    agent.sh("put Makefile held; put target/.cargo-lock private");
    for name in ["notes.md", ".exrc", "Makefile", "target/.cargo-lock"] {
        agent
            .exits(7, &format!("flock {name} flock --nonblock --conflict-exit-code 7 {name} true"));
        agent.sh(&format!("flock {name} true"));
    }
}
