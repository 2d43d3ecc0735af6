//! Decides when git has gone quiet enough to sync.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::notifier::{Notifier, Work};

/// How long the views' git must have rested before its work is looked at.
pub const QUIET: Duration = Duration::from_millis(100);
/// The same for a new repository, which tools often make only to remove it again.
const NEW_REPOSITORY: Duration = Duration::from_millis(500);
/// The same for the host's git, and for the views' index. Between its locks, a `git reset` would
/// undo what a sync does.
const STILL: Duration = Duration::from_millis(40);
/// How long those two can put a sync off.
const PATIENCE: Duration = Duration::from_millis(500);
/// The first wait after a lock was in the way. It doubles, up to six times.
const RETRY: Duration = Duration::from_millis(250);
/// How often the host's refs are read where no watch reports on them.
const UNWATCHED: Duration = Duration::from_secs(1);

pub struct GitTimer {
    notifier: Arc<dyn Notifier>,
    clock: Arc<dyn Clock>,
    due: Option<Instant>,
    /// The last write by a view's git, other than to an index.
    last_write: Option<Instant>,
    /// The last write to a view's index, or by the host's git.
    last_activity: Option<Instant>,
    /// Syncs in a row that a lock was in the way of.
    retries: u32,
    is_behind: bool,
    syncs: u64,
}

impl GitTimer {
    pub fn new(notifier: Arc<dyn Notifier>, clock: Arc<dyn Clock>) -> Self {
        let (due, last_write, last_activity) = (None, None, None);
        Self {
            notifier,
            clock,
            due,
            last_write,
            last_activity,
            retries: 0,
            is_behind: false,
            syncs: 0,
        }
    }

    pub fn next_sync(&self) -> Option<Instant> {
        let due = self.due?.max(self.last_write.map_or(self.due?, |last| last + QUIET));
        Some(self.last_activity.map_or(due, |last| (last + STILL).clamp(due, due + PATIENCE)))
    }

    pub fn is_due(&self) -> bool {
        self.next_sync().is_some_and(|due| due <= self.clock.now())
    }

    /// Whether git has done something that no sync has begun to look at.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn has_rested(&self, time: Duration) -> bool {
        self.last_write.is_none_or(|last| self.clock.now() >= last + time)
    }

    pub fn is_quiet(&self) -> bool {
        self.has_rested(QUIET)
    }

    /// Whether a repository that a view has made has lasted long enough to be given to the host.
    pub fn may_adopt(&self) -> bool {
        self.has_rested(NEW_REPOSITORY)
    }

    pub fn sync_in(&mut self, wait: Duration) {
        let due = self.clock.now() + wait;
        if self.due.is_none_or(|old| due < old) {
            self.due = Some(due);
            self.notifier.wake(Work::Git);
        }
    }

    pub fn view_wrote(&mut self) {
        (self.last_write, self.retries) = (Some(self.clock.now()), 0);
        self.put_off();
    }

    /// Some of the views' work has to wait for a later sync.
    pub fn put_off(&mut self) {
        self.is_behind = true;
        self.sync_in(QUIET);
    }

    /// Editors refresh the index all the time, and it never lands by itself.
    pub fn view_wrote_index(&mut self) {
        self.last_activity = Some(self.clock.now());
    }

    pub fn host_wrote(&mut self) {
        (self.last_activity, self.is_behind) = (Some(self.clock.now()), true);
        self.sync_in(STILL);
    }

    pub fn watch_failed(&mut self) {
        self.sync_in(UNWATCHED);
    }

    pub fn sync_begins(&mut self) {
        (self.due, self.is_behind) = (None, false);
        self.syncs += 1;
    }

    /// How many syncs have begun.
    pub fn syncs(&self) -> u64 {
        self.syncs
    }

    pub fn sync_met_lock(&mut self) {
        self.sync_in(RETRY * (1 << self.retries.min(6)));
        self.retries += 1;
    }

    pub fn sync_succeeded(&mut self) {
        self.retries = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::clock::StillClock;
    use crate::fs::parts::notifier::NoNotifier;

    fn timer() -> (GitTimer, Arc<StillClock>) {
        let clock = StillClock::new();
        (GitTimer::new(Arc::new(NoNotifier), clock.clone()), clock)
    }

    #[test]
    fn each_write_of_a_view_puts_the_sync_off_again() {
        let (mut timer, clock) = timer();
        for _ in 0..20 {
            timer.view_wrote();
            clock.pass(QUIET / 2);
            assert!(!timer.is_due());
        }
        clock.pass(QUIET / 2);
        assert!(timer.is_due() && !timer.may_adopt());
        timer.sync_begins();
        assert_eq!(timer.next_sync(), None);
    }

    #[test]
    fn a_busy_host_puts_the_sync_off_only_for_so_long() {
        let (mut timer, clock) = timer();
        let start = clock.now();
        while !timer.is_due() {
            timer.host_wrote();
            clock.pass(STILL / 2);
        }
        assert_eq!(clock.now() - start, STILL + PATIENCE);
    }

    #[test]
    fn a_lock_in_the_way_is_tried_less_and_less_often() {
        let (mut timer, clock) = timer();
        let mut wait = || {
            timer.sync_begins();
            timer.sync_met_lock();
            (timer.next_sync().unwrap() - clock.now()).as_millis() / RETRY.as_millis()
        };
        assert_eq!([(); 8].map(|()| wait()), [1, 2, 4, 8, 16, 32, 64, 64]);
    }
}
