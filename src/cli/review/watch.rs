//! Asks for the queue when something that it depends on may have changed, and sleeps otherwise.

use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, bounded};

use crate::daemon::queue_watch::{Watcher, pause_after};
use crate::daemon::{self, Request, Status};
use crate::error::Result;
use crate::holding::Change;
use crate::project::Project;

/// The held changes, with the time at which they were asked for.
pub type Answer = (Instant, Result<Vec<Change>>);

pub fn start(project: Project) -> Receiver<Answer> {
    let (sender, answers) = bounded(0);
    thread::spawn(move || {
        let mut watcher = Watcher::new(project.clone());
        loop {
            watcher.wait(&[]);
            let asked = Instant::now();
            let queue =
                daemon::call::<Status>(&project, &Request::Status).map(|status| status.queue);
            let pause = pause_after(asked.elapsed());
            watcher.follow(queue.as_ref().ok());
            if sender.send((asked, queue.map(|queue| queue.held))).is_err() {
                return;
            }
            thread::sleep(pause);
        }
    });
    answers
}
