//! The time by which the core waits for things to go quiet. Tests bring their own.

use std::time::Instant;

pub trait Clock: Send + Sync {
    fn now(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }
}

/// It stands still until it is told to move.
#[cfg(test)]
pub struct StillClock(parking_lot::Mutex<Instant>);

#[cfg(test)]
impl StillClock {
    pub fn new() -> std::sync::Arc<Self> {
        Self(Instant::now().into()).into()
    }

    pub fn pass(&self, time: std::time::Duration) {
        *self.0.lock() += time;
    }
}

#[cfg(test)]
impl Clock for StillClock {
    fn now(&self) -> Instant {
        *self.0.lock()
    }
}
