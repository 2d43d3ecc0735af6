//! Makes a view's requests on the core. One that has to wait is parked: it is made again on a
//! thread of its own, so that the view goes on meanwhile.

use std::io;
use std::thread;

use crate::fs::ViewHandle;
use crate::fs::requests::{Request, Waiting, must_wait};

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
    if let Err(error) = thread::Builder::new().spawn(work) {
        log::warn!("cannot start a thread: {error}");
    }
}

/// For a request whose answer takes more work, which is then done outside the lock.
pub fn ask<T>(
    view: &ViewHandle,
    operation: impl FnOnce(&mut Request) -> io::Result<T>,
) -> io::Result<T> {
    operation(&mut view.request(Waiting::Never)?)
}
