//! Keeps a view's thread awake for a moment after an answer. A tool's next request mostly comes
//! within microseconds, and waking a sleeping thread costs more than answering it.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const WAIT: Duration = Duration::from_micros(100);
/// A yield this long gave the core to other work. A sleeping thread would have taken it back for
/// the next request, so on a busy machine the thread must sleep.
const OUTSTAYED: Duration = Duration::from_micros(700);
/// It then does so for this many times as long as the yield took, which bounds what it can lose.
const PAUSE: u32 = 24;
const MOST_PAUSE: Duration = Duration::from_secs(1);
/// While requests queue up, looking for one is a wasted system call. So after this many were waiting
/// in a row, it looks only once in as many.
const STREAK: u32 = 8;

#[derive(Default)]
pub struct Linger {
    pub device: OnceLock<OwnedFd>,
    habit: Mutex<Habit>,
}

#[derive(Default)]
struct Habit {
    /// Until when it does not linger.
    pause: Option<Instant>,
    /// The answers since a look last found no request.
    streak: u32,
}

/// Lingers when it is dropped.
pub struct Turn<'a>(pub &'a Linger);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(device) = self.0.device.get() {
            self.0.habit.lock().linger(device);
        }
    }
}

impl Habit {
    fn linger(&mut self, device: &OwnedFd) {
        let start = Instant::now();
        self.streak = self.streak.wrapping_add(1);
        let is_queued = self.streak > STREAK && !self.streak.is_multiple_of(STREAK);
        if is_queued || self.pause.is_some_and(|until| start < until) {
            return;
        }
        while poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
            self.streak = 0;
            if start.elapsed() > WAIT {
                return;
            }
            std::thread::yield_now();
        }
        if start.elapsed() > OUTSTAYED {
            self.pause = Some(Instant::now() + MOST_PAUSE.min(PAUSE * start.elapsed()));
        }
    }
}
