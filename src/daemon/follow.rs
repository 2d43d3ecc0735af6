//! Gives one reader each new answer about the queue, for `status --follow` outside a jail and inside.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::queue_watch::{Watcher, pause_after};
use crate::error::Result;
use crate::holding::Queue;
use crate::project::Project;

/// How long a save may take from its first write until it has landed or stays held.
const SAVING: Duration = Duration::from_millis(50);

/// What one look at the project has found.
pub struct Look {
    /// What the reader gets.
    pub answer: Value,
    pub queue: Arc<Queue>,
    /// The answer may change with no event, so it must be asked for again.
    pub is_provisional: bool,
    /// What else can outdate the answer: descriptors, each with the events that count.
    pub alarms: Vec<(OwnedFd, PollFlags)>,
}

pub struct Follower<'a> {
    watcher: Watcher,
    /// The pipe, socket or terminal that leads to the reader.
    reader: BorrowedFd<'a>,
    /// What the reader was given last.
    given: Option<Result<Value>>,
    alarms: Vec<(OwnedFd, PollFlags)>,
    pause: Duration,
}

impl<'a> Follower<'a> {
    pub fn new(project: &Project, reader: BorrowedFd<'a>) -> Self {
        let watcher = Watcher::new(project.clone());
        Self { watcher, reader, given: None, alarms: Vec::new(), pause: Duration::ZERO }
    }

    /// The first answer at once, and after that the next one that differs. `None` once the reader
    /// has gone.
    pub fn next_answer(&mut self, mut look: impl FnMut() -> Result<Look>) -> Option<Result<Value>> {
        loop {
            self.rest(self.pause)?;
            self.wait_for_change()?;
            let mut answer = self.take(&mut look);
            if self.given.is_some() && self.is_new(&answer) {
                // An inert edit or a temporary file is in the queue for a moment, and is no news.
                self.rest(SAVING)?;
                answer = self.take(&mut look);
            }
            if self.is_new(&answer) {
                return Some(self.given.insert(answer).clone());
            }
        }
    }

    fn take(&mut self, look: &mut impl FnMut() -> Result<Look>) -> Result<Value> {
        let asked = Instant::now();
        let found = look();
        self.pause = pause_after(asked.elapsed());
        self.watcher.follow(found.as_ref().ok().map(|found| &*found.queue));
        self.alarms.clear();
        let Look { answer, is_provisional, alarms, .. } = found?;
        self.alarms = alarms;
        if is_provisional {
            self.watcher.ask_again();
        }
        Ok(answer)
    }

    fn is_new(&self, answer: &Result<Value>) -> bool {
        match (&self.given, answer) {
            (Some(Ok(given)), Ok(answer)) => given != answer,
            (Some(Err(given)), Err(error)) => given.message != error.message,
            _ => true,
        }
    }

    /// `None` if the reader has gone.
    fn wait_for_change(&mut self) -> Option<()> {
        let alarms = self.alarms.iter().map(|(fd, events)| PollFd::new(fd, *events));
        let others: Vec<_> = alarms.chain([hang_up(self.reader)]).collect();
        self.watcher.wait(&others);
        self.rest(Duration::ZERO)
    }

    /// `None` as soon as the reader has gone.
    fn rest(&self, time: Duration) -> Option<()> {
        let time = Timespec::try_from(time).unwrap_or_default();
        (poll(&mut [hang_up(self.reader)], Some(&time)) != Ok(1)).then_some(())
    }
}

/// `poll` reports that the other end has closed, whatever it is asked to watch for.
fn hang_up(fd: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::from_borrowed_fd(fd, PollFlags::empty())
}
