//! Decides when the agent has paused, and how often a jail may ask for a savepoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::notifier::{Notifier, Work};

const PAUSE: Duration = Duration::from_secs(3);
/// Savepoints for the agent may take one part in this many of the time.
const SHARE: u32 = 10;
/// The least time that a jail's savepoint is charged. A slow one is charged `SHARE` times what it took.
const LEAST_CHARGE: Duration = Duration::from_secs(2);
/// How far ahead of the clock the jails' charges may get.
const CREDIT: Duration = Duration::from_secs(40);

pub struct Pauses {
    notifier: Arc<dyn Notifier>,
    clock: Arc<dyn Clock>,
    /// The agent's last write, if no savepoint has been made since.
    last_write: Option<Instant>,
    /// When the jails' savepoints so far will have been paid for.
    paid: Instant,
    /// No pause makes a savepoint before this.
    rested: Instant,
}

impl Pauses {
    pub fn new(notifier: Arc<dyn Notifier>, clock: Arc<dyn Clock>) -> Self {
        Self { notifier, paid: clock.now(), rested: clock.now(), clock, last_write: None }
    }

    pub fn agent_wrote(&mut self) {
        if self.last_write.replace(self.clock.now()).is_none() {
            self.notifier.wake(Work::Savepoint);
        }
    }

    pub fn next_savepoint(&self) -> Option<Instant> {
        self.last_write.map(|last| self.rested.max(last + PAUSE))
    }

    pub fn is_due(&self) -> bool {
        self.next_savepoint().is_some_and(|due| due <= self.clock.now())
    }

    /// No savepoint is due until the agent has written again.
    pub fn reset(&mut self) {
        self.last_write = None;
    }

    /// A pause's savepoint has taken this long, which puts off the next.
    pub fn rest_after(&mut self, took: Duration) {
        self.rested = self.clock.now() + took * (SHARE - 1);
    }

    /// Charges for a jail's savepoint. If the jails have asked too often, returns how long to wait.
    pub fn admit_jail(&mut self) -> Result<(), Duration> {
        let now = self.clock.now();
        let paid = self.paid.max(now) + LEAST_CHARGE;
        if paid > now + CREDIT {
            return Err(paid - (now + CREDIT));
        }
        self.paid = paid;
        Ok(())
    }

    /// The savepoint that was admitted has taken this long.
    pub fn charge_jail(&mut self, took: Duration) {
        self.paid += (took * SHARE).saturating_sub(LEAST_CHARGE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::clock::StillClock;
    use crate::fs::parts::notifier::NoNotifier;

    #[test]
    fn a_slow_savepoint_puts_off_that_of_the_next_pause() {
        let clock = StillClock::new();
        let mut pauses = Pauses::new(Arc::new(NoNotifier), clock.clone());
        pauses.agent_wrote();
        assert_eq!(pauses.next_savepoint(), Some(clock.now() + PAUSE));
        pauses.rest_after(Duration::from_secs(1));
        assert_eq!(pauses.next_savepoint(), Some(clock.now() + Duration::from_secs(9)));
    }

    #[test]
    fn jails_get_a_burst_of_savepoints_and_then_a_tenth_of_the_time() {
        let clock = StillClock::new();
        let mut pauses = Pauses::new(Arc::new(NoNotifier), clock.clone());
        assert_eq!((0..100).filter(|_| pauses.admit_jail().is_ok()).count(), 20);
        assert_eq!(pauses.admit_jail(), Err(LEAST_CHARGE));
        clock.pass(LEAST_CHARGE);
        assert_eq!(pauses.admit_jail(), Ok(()));
        pauses.charge_jail(Duration::from_secs(1));
        assert_eq!(pauses.admit_jail(), Err(Duration::from_secs(10)));
    }
}
