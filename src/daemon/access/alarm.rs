//! The timer for grants that expire.

use std::os::fd::OwnedFd;

use jiff::Timestamp;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::error::{Doing, Result};

/// Rings when a grant is due to expire. It goes by the wall clock, so time asleep counts.
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> Result<Self> {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC);
        timer.map(Self).doing("make a timer")
    }

    pub fn set(&self, time: Option<Timestamp>) {
        // The epoch disarms it.
        let time = time.unwrap_or_default();
        let at = Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value: at };
        rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &setting)
            .expect("a timer takes any time since the epoch");
    }

    pub fn wait(&self) {
        rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut [0; 8]))
            .expect("a timer can be read");
    }
}
