//! Requests that have to wait, each on a thread of its own, so that the view goes on meanwhile.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use fuser::{Errno, ReplyEmpty, RequestId};
use parking_lot::Mutex;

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

impl Waits {
    /// Answers with `attempt`'s result, once that is something other than "would block".
    pub fn until(
        &self,
        request: RequestId,
        reply: ReplyEmpty,
        attempt: impl Fn() -> io::Result<()> + Send + 'static,
    ) {
        let blocked = |result: &io::Result<()>| {
            result.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        };
        let mut result = attempt();
        if !blocked(&result) {
            return convert::empty(reply, result);
        }
        if self.0.lock().len() >= MOST_WAITERS {
            return reply.error(Errno::ENOLCK);
        }
        let (sender, interrupted) = crossbeam_channel::bounded(0);
        self.0.lock().insert(request, sender);
        let waits = self.clone();
        aside(move || {
            while blocked(&result) {
                result = match interrupted.recv_timeout(RETRY) {
                    Err(RecvTimeoutError::Timeout) => attempt(),
                    _ => Err(rustix::io::Errno::INTR.into()),
                };
            }
            drop(attempt);
            waits.interrupt(request);
            convert::empty(reply, result);
        });
    }

    pub fn interrupt(&self, request: RequestId) {
        self.0.lock().remove(&request);
    }
}
