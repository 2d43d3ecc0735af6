//! The daemon is killed 200 times, while two writers and an approval are at work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use proptest::prelude::RngExt;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

use super::audit::Audit;
use super::ledger::{Ledger, random};
use super::serve;
use crate::harness::{Project, errno};

/// Only what is held in the first is ever approved.
const DIRS: [&str; 2] = ["approved", "waiting"];

fn survives_kills(seed: u8) {
    let project = Project::in_memory(
        "for dir in approved waiting; do put $dir/.exrc old; put $dir/a.md old; done",
    );
    let mut daemon = serve(&project, "");
    let mut ledgers = DIRS.map(|dir| Ledger::of(project.dir("agent").path(dir)));
    let mut moments = random(seed);
    for round in 0..50 {
        println!("seed {seed}, kill {round}");
        let audit = Audit::begin(&project);
        // Counting steps and not time makes a busy machine get as far as an idle one.
        let (taken, pid) = (&AtomicUsize::new(0), daemon.pid());
        let (last, delay) = (moments.random_range(..24usize), moments.random_range(0..2000));
        let approval =
            (round % 3 == 0).then(|| project.real.spawn("holdfs approve --yes approved"));
        thread::scope(|scope| {
            for ledger in &mut ledgers {
                let mut steps = random(moments.random());
                scope.spawn(move || {
                    let failed = loop {
                        if taken.fetch_add(1, Relaxed) == last {
                            scope.spawn(move || {
                                thread::sleep(Duration::from_micros(delay));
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
        assert_eq!(daemon.wait().code, None);
        if let Some(outcome) = approval.map(|it| it.wait()) {
            assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
        }

        audit.check_unrecovered();
        daemon = serve(&project, "");
        project.real.sh("holdfs verify");
        audit.check();
        for (ledger, dir) in ledgers.iter_mut().zip(DIRS) {
            ledger.check(&project.real.path(dir));
        }
        assert_eq!(project.real.read("waiting/.exrc"), "old");
    }
    project.real.sh(r#"holdfs approve --all --yes; holdfs verify; diff -r . "$AGENT""#);
    project.unmount();
}

#[test]
fn first_fifty() {
    survives_kills(1);
}

#[test]
fn second_fifty() {
    survives_kills(2);
}

#[test]
fn third_fifty() {
    survives_kills(3);
}

#[test]
fn fourth_fifty() {
    survives_kills(4);
}
