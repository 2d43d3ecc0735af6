//! Shows on a terminal that a long request is still at work.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;

use crate::daemon::{self, Request};
use crate::error::Result;
use crate::project::Project;

/// Quicker work shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// As [`daemon::call`]. Any request can be long, since it waits for those before it.
pub fn call<T: DeserializeOwned>(project: &Project, request: &Request) -> Result<T> {
    let doing = match request {
        Request::Mount(_) => "mounting",
        Request::Unmount(_) => "finishing the last writes and unmounting",
        Request::Status | Request::Resolve(_) | Request::Parts(..) => "looking at what is held",
        Request::Settle | Request::Sign => "recording the last writes",
        Request::Approve(_) | Request::ApproveAlways(_) => "landing",
        Request::Reject(_) => "saving what is rejected",
        Request::Discard(_) => "discarding",
        Request::Take(_) => "copying",
        Request::Gc(_) => "looking for old content",
        _ => "waiting for the daemon",
    };
    during(doing, || daemon::call(project, request))
}

/// Runs `work`. `doing` is holdfs's own text, and is not escaped.
pub fn during<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
            let spinner = ProgressBar::new_spinner().with_style(style.expect("it is valid"));
            let mut wait = DELAY;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.set_message(doing.to_owned());
                spinner.tick();
                wait = TICK;
            }
            spinner.finish_and_clear();
        });
        let _working = working;
        work()
    })
}

/// For work that can be counted. Dropping it clears the bar.
pub struct Progress {
    /// It is drawn unescaped.
    what: &'static str,
    total: Option<u64>,
    done: u64,
    /// When the bar is to appear, until it has.
    due: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(what: &'static str, total: Option<u64>) -> Self {
        let due = io::stderr().is_terminal().then(|| Instant::now() + DELAY);
        Self { what, total, done: 0, due, bar: None }
    }

    pub fn step(&mut self) {
        self.advance(1);
    }

    pub fn advance(&mut self, steps: u64) {
        self.reach(self.done + steps);
    }

    pub fn reach(&mut self, done: u64) {
        self.done = done;
        if self.due.take_if(|due| Instant::now() > *due).is_some() {
            let template = match self.total {
                Some(_) => "{human_pos} of {human_len} {msg} {wide_bar}",
                None => "{human_pos} {msg}",
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = self.total.map_or_else(ProgressBar::no_length, ProgressBar::new);
            let bar = bar.with_style(style).with_message(self.what);
            self.bar = Some(bar.with_finish(ProgressFinish::AndClear));
        }
        self.bar.iter().for_each(|bar| bar.set_position(self.done));
    }
}

/// Shows each stage of reading a run's evidence.
#[derive(Default)]
pub struct Bar {
    stage: RefCell<Option<Progress>>,
    is_hidden: bool,
}

impl Bar {
    pub fn hidden() -> Self {
        Self { is_hidden: true, ..Self::default() }
    }
}

impl crate::evidence::Progress for Bar {
    fn begin(&self, what: &'static str, total: Option<u64>) {
        self.stage.replace((!self.is_hidden).then(|| Progress::new(what, total)));
    }

    fn advance(&self, steps: u64) {
        self.stage.borrow_mut().iter_mut().for_each(|stage| stage.advance(steps));
    }

    fn reach(&self, done: u64) {
        self.stage.borrow_mut().iter_mut().for_each(|stage| stage.reach(done));
    }

    fn end(&self) {
        self.stage.take();
    }
}
