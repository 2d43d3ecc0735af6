//! Requests that have to wait, each on a thread of its own, so that the view goes on meanwhile.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use fuser::{ReplyEmpty, RequestId};
use parking_lot::Mutex;
use rustix::io::Errno;

use super::convert;

/// A thread cannot be woken from a blocking lock call without a signal, so waiters try again.
const RETRY: Duration = Duration::from_millis(5);
const MOST_WAITERS: usize = 1024;

/// Dropping a waiter's sender interrupts it.
#[derive(Default, Clone)]
pub struct Waits(Arc<Mutex<HashMap<RequestId, Sender<()>>>>);

/// If no thread can start, dropping the reply inside `work` answers with `EIO`.
pub fn aside(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = std::thread::Builder::new().stack_size(128 << 10).spawn(work) {
        log::warn!("cannot start a thread: {error}");
    }
}

/// A request on a thread of its own.
pub struct Waiter {
    interrupted: Receiver<()>,
    is_one_too_many: bool,
}

pub fn is_blocked(result: &io::Result<()>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

impl Waiter {
    /// Repeats `attempt` until its result is something other than "would block".
    pub fn until(&self, attempt: impl Fn() -> io::Result<()>) -> io::Result<()> {
        loop {
            let result = attempt();
            if !is_blocked(&result) {
                return result;
            }
            if self.is_one_too_many {
                return Err(Errno::NOLCK.into());
            }
            if self.interrupted.recv_timeout(RETRY) != Err(RecvTimeoutError::Timeout) {
                return Err(Errno::INTR.into());
            }
        }
    }
}

impl Waits {
    /// Does `work` on a thread of its own, and answers with the result.
    pub fn answer(
        &self,
        request: RequestId,
        reply: ReplyEmpty,
        work: impl FnOnce(&Waiter) -> io::Result<()> + Send + 'static,
    ) {
        let (sender, interrupted) = crossbeam_channel::bounded(0);
        let waiter = Waiter { interrupted, is_one_too_many: self.0.lock().len() >= MOST_WAITERS };
        self.0.lock().insert(request, sender);
        let waits = self.clone();
        aside(move || {
            let result = work(&waiter);
            waits.interrupt(request);
            convert::empty(reply, result);
        });
    }

    pub fn interrupt(&self, request: RequestId) {
        self.0.lock().remove(&request);
    }
}
