//! Plays the daemon around the core: its clock, the threads that work in the background, and the
//! scheduler that lets other work in when the lock is released.
//!
//! Time passes only in a wait, and background work runs only if the core has asked for it, so a
//! missed wake-up fails a test. Only one thread runs at a time, so a seed repeats a sequence. Work
//! that overlaps what a job does between two releases of the lock is left to the mounted races.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use holdfs::fs::{Clock, FileSystem, Notifier, WatchEvent, Work, background};
use holdfs::path::RelPath;
use parking_lot::Mutex;

/// Longer than a slice of work under the lock, so that each pause lets go of it.
const JUMP: Duration = Duration::from_millis(3);

/// Real time. Work that takes this long while other work is stopped is waiting for that work.
const DEADLOCK: Duration = Duration::from_secs(120);

/// Whether the core gets the watches that it asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Watches {
    Granted,
    Refused,
}

/// When the core hears of an edit on the host.
#[derive(Debug, Clone, Copy)]
pub enum Report {
    AtOnce,
    /// When time next passes.
    Late,
    Never,
}

/// How far an interleaving has got.
enum Stage {
    /// The work stops after so many more releases of the lock.
    Running {
        releases: usize,
        stopped: Sender<()>,
        /// Says whether to stop at the next release too.
        resumed: Receiver<ControlFlow<()>>,
    },
    Stopped,
    Resumed,
}

/// When each thread will next wake by itself.
#[derive(Default)]
struct Alarms {
    hashing: Option<Instant>,
    git: Option<Instant>,
    savepoint: Option<Instant>,
}

pub struct Daemon {
    watches: Watches,
    now: Mutex<Instant>,
    woken: Mutex<Vec<Work>>,
    alarms: Mutex<Alarms>,
    late_reports: Mutex<Vec<(RelPath, WatchEvent)>>,
    stage: Mutex<Option<Stage>>,
}

impl Clock for Daemon {
    fn now(&self) -> Instant {
        let jump = if self.is_interleaving() { JUMP } else { Duration::ZERO };
        let mut now = self.now.lock();
        *now += jump;
        *now
    }
}

impl Notifier for Daemon {
    fn watch(&self, _: &RelPath) -> bool {
        self.watches == Watches::Granted
    }

    fn wake(&self, work: Work) {
        let mut woken = self.woken.lock();
        if !woken.contains(&work) {
            woken.push(work);
        }
    }

    fn lock_released(&self) {
        let mut stage = self.stage.lock();
        let Some(Stage::Running { releases, .. }) = &mut *stage else { return };
        if *releases > 0 {
            *releases -= 1;
        } else if let Some(Stage::Running { stopped, resumed, .. }) = stage.replace(Stage::Stopped)
        {
            drop(stage);
            stopped.send(()).unwrap();
            let next =
                resumed.recv_timeout(DEADLOCK).expect("the work in between waits for this work");
            *self.stage.lock() = Some(match next {
                ControlFlow::Continue(()) => Stage::Running { releases: 0, stopped, resumed },
                ControlFlow::Break(()) => Stage::Resumed,
            });
        }
    }
}

impl Daemon {
    pub fn new(watches: Watches) -> Self {
        let (woken, alarms, late_reports, stage) = Default::default();
        Self { watches, now: Instant::now().into(), woken, alarms, late_reports, stage }
    }

    pub fn report(&self, core: &FileSystem, path: &str, event: WatchEvent, when: Report) {
        let report = (RelPath::new(path).unwrap(), event);
        match when {
            Report::AtOnce => background::host_reported(core, [report]),
            Report::Late => self.late_reports.lock().push(report),
            Report::Never => {}
        }
    }

    /// Lets time pass. Work is done only if the core has asked for it, or has said when it is due.
    pub fn wait(&self, core: &FileSystem, time: Duration) {
        let end = *self.now.lock() + time;
        let late = std::mem::take(&mut *self.late_reports.lock());
        background::host_reported(core, late);
        for _ in 0..1000 {
            let woken = std::mem::take(&mut *self.woken.lock());
            woken.iter().for_each(|work| self.work(core, *work));
            if woken.is_empty() && !self.sleep_until_alarm(end) {
                return;
            }
        }
        panic!("the background work never comes to rest");
    }

    /// Returns whether an alarm has gone off by `end`.
    fn sleep_until_alarm(&self, end: Instant) -> bool {
        let Alarms { hashing, git, savepoint } = *self.alarms.lock();
        let alarms = [(hashing, Work::Hashing), (git, Work::Git), (savepoint, Work::Savepoint)];
        let set = alarms.into_iter().filter_map(|(due, work)| Some((due?, work)));
        let next = set.filter(|(due, _)| *due <= end).min_by_key(|(due, _)| *due);
        let mut now = self.now.lock();
        *now = next.map_or(end, |(due, _)| due).max(*now);
        next.inspect(|(_, work)| self.wake(*work)).is_some()
    }

    fn work(&self, core: &FileSystem, work: Work) {
        match work {
            Work::Hashing => {
                let next = self.pay_due_hashes(core);
                self.alarms.lock().hashing = next;
            }
            Work::Git => {
                let next = background::sync_git_if_due(core);
                self.alarms.lock().git = next;
            }
            Work::Savepoint => {
                let next = background::save_if_paused(core);
                self.alarms.lock().savepoint = next;
            }
            Work::Scans => background::scan_what_was_read(core),
            Work::Deletions => background::delete_unwanted(core),
            Work::Compaction => background::compact_index(core),
            Work::Records => background::write_gathered_records(core),
            Work::Notices(_) | Work::NewlyHeld => {}
        }
    }

    /// Returns when the next hash is due.
    fn pay_due_hashes(&self, core: &FileSystem) -> Option<Instant> {
        loop {
            let mut owed = background::next_owed_hash(core)?;
            if owed.due() > self.now() {
                return Some(owed.due());
            }
            owed.hash();
            // The daemon's thread, too, has no lock between these two calls.
            self.lock_released();
            background::record_owed_hash(core, owed);
        }
    }

    pub fn is_interleaving(&self) -> bool {
        self.stage.lock().is_some()
    }

    /// Whether some work has been stopped, so that nothing may wait for it.
    pub fn has_stopped_work(&self) -> bool {
        matches!(*self.stage.lock(), Some(Stage::Stopped))
    }

    /// Stops `work` at its release of the lock with the number `at`, if it gets so far, and runs
    /// `between` there and at each later release, until that breaks. A claim belongs to a thread, so
    /// each has its own. They never run at once.
    pub fn interleave<A: Send, B>(
        &self,
        at: usize,
        work: impl FnOnce() -> A + Send,
        mut between: impl FnMut() -> ControlFlow<B>,
    ) -> (A, Option<B>) {
        /// Ends the wait for a stop that will not come, also after a panic.
        struct Finish<'a>(&'a Daemon);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.stage.lock().take();
            }
        }

        let ((stopped, has_stopped), (resume, resumed)) = (channel(), channel());
        *self.stage.lock() = Some(Stage::Running { releases: at, stopped, resumed });
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                let _finish = Finish(self);
                work()
            });
            // A panic in `between` must drop this before the scope waits for the worker.
            let resume = resume;
            let between = has_stopped.iter().find_map(|()| {
                let next = between();
                let _ = resume.send(match next {
                    ControlFlow::Continue(()) => ControlFlow::Continue(()),
                    ControlFlow::Break(_) => ControlFlow::Break(()),
                });
                next.break_value()
            });
            (worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), between)
        })
    }
}
