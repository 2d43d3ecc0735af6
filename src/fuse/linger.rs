//! Keeps a view's thread awake for a moment after an answer. A tool's next request mostly comes
//! within microseconds, and waking a sleeping thread costs more than answering it.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const WAIT: Duration = Duration::from_micros(60);
/// A yield this long gave the core to other work. A sleeping thread would have taken it back for
/// the next request, so on a busy machine the thread must sleep.
const OUTSTAYED: Duration = Duration::from_micros(700);
const LEAST_PAUSE: Duration = Duration::from_millis(4);
const MOST_PAUSE: Duration = Duration::from_millis(512);

#[derive(Default)]
pub struct Linger {
    pub device: OnceLock<OwnedFd>,
    /// Until when it does not linger, and how long that pause is.
    pause: Mutex<Option<(Instant, Duration)>>,
}

/// Lingers when it is dropped.
pub struct Turn<'a>(pub &'a Linger);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.wait();
    }
}

impl Linger {
    fn wait(&self) {
        let (start, mut pause) = (Instant::now(), self.pause.lock());
        let is_paused = pause.is_some_and(|(until, _)| start < until);
        let Some(device) = self.device.get().filter(|_| !is_paused) else { return };
        let is_asked =
            || poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0);
        while !is_asked() {
            if start.elapsed() > WAIT {
                return;
            }
            std::thread::yield_now();
        }
        if start.elapsed() > OUTSTAYED {
            let length = match *pause {
                Some((until, length)) if start < until + LEAST_PAUSE => MOST_PAUSE.min(2 * length),
                _ => LEAST_PAUSE,
            };
            *pause = Some((Instant::now() + length, length));
        }
    }
}
