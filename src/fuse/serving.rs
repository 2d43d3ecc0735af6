//! Makes a view's requests on the core. One that has to wait is parked: it is made again on
//! another thread, so that the view goes on meanwhile.
//!
//! A request that would wait for a claim, or take one, fails before it has changed anything.
//! RELEASE is never parked, so that it stays in order with the view's later requests.

use std::collections::VecDeque;
use std::io;
use std::thread;

use parking_lot::Mutex;

use crate::fs::ViewHandle;
use crate::fs::requests::{Request, Waiting, must_wait};

/// For the parked requests of all views. One that waits for a thread has no claim, so nothing
/// waits for it in turn.
static PARKED: Threads = Threads::new(256);

/// Makes the request, and answers before the lock is released. So no notice that outdates an answer
/// can reach the kernel first.
pub fn serve<Reply: Send + 'static, T>(
    view: &ViewHandle,
    reply: Reply,
    answer: impl FnOnce(Reply, io::Result<T>) + Send + 'static,
    operation: impl Fn(&mut Request) -> io::Result<T> + Send + 'static,
) {
    let mut request = match view.request(Waiting::Never) {
        Ok(request) => request,
        Err(error) => return answer(reply, Err(error)),
    };
    match operation(&mut request) {
        Err(error) if must_wait(&error) => {
            drop(request);
            park(view, reply, answer, operation);
        }
        result => answer(reply, result),
    }
}

/// If no thread can start, dropping the reply answers with `EIO`.
pub fn park<Reply: Send + 'static, T>(
    view: &ViewHandle,
    reply: Reply,
    answer: impl FnOnce(Reply, io::Result<T>) + Send + 'static,
    operation: impl FnOnce(&mut Request) -> io::Result<T> + Send + 'static,
) {
    let view = view.clone();
    let work = move || match view.request(Waiting::AsNeeded) {
        Ok(mut request) => answer(reply, operation(&mut request)),
        Err(error) => answer(reply, Err(error)),
    };
    PARKED.run(Box::new(work));
}

/// For a request whose answer takes more work, which is then done outside the lock.
pub fn ask<T>(
    view: &ViewHandle,
    operation: impl FnOnce(&mut Request) -> io::Result<T>,
) -> io::Result<T> {
    operation(&mut view.request(Waiting::Never)?)
}

type Work = Box<dyn FnOnce() + Send>;

/// Gives each piece of work a thread, up to a limit. Further work waits its turn.
struct Threads {
    most: usize,
    state: Mutex<State>,
}

struct State {
    running: usize,
    waiting: VecDeque<Work>,
}

impl Threads {
    const fn new(most: usize) -> Self {
        Self { most, state: Mutex::new(State { running: 0, waiting: VecDeque::new() }) }
    }

    fn run(&'static self, work: Work) {
        let mut state = self.state.lock();
        if state.running == self.most {
            return state.waiting.push_back(work);
        }
        let work_until_done = move || {
            work();
            while let Some(next) = self.take_next_or_end() {
                next();
            }
        };
        match thread::Builder::new().spawn(work_until_done) {
            Ok(_) => state.running += 1,
            Err(error) => log::warn!("cannot start a thread: {error}"),
        }
    }

    fn take_next_or_end(&self) -> Option<Work> {
        let mut state = self.state.lock();
        let next = state.waiting.pop_front();
        if next.is_none() {
            state.running -= 1;
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use crossbeam_channel::unbounded;

    use super::*;

    #[test]
    fn work_beyond_the_limit_is_done_by_the_threads_that_there_are() {
        static THREADS: Threads = Threads::new(2);
        let ((release, released), (report, reports)) = (unbounded::<()>(), unbounded());
        for _ in 0..10 {
            let (released, report) = (released.clone(), report.clone());
            THREADS.run(Box::new(move || {
                released.recv().unwrap_err();
                report.send(thread::current().id()).unwrap();
            }));
        }
        drop((release, report));
        let threads: Vec<_> = reports.iter().collect();
        assert_eq!((threads.len(), HashSet::<_>::from_iter(threads).len()), (10, 2));
    }
}
