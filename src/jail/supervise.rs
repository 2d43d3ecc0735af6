//! The launcher's loop while the command runs: signals in, stops and the exit status out.
//!
//! The command is in the foreground of the jail's terminal only while the launcher has the
//! keyboard. Otherwise the kernel stops it when it first reads or sets that terminal. The launcher
//! then takes the keyboard, or stops for it as any background job does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use libc::{
    SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
    SIGUSR1, SIGUSR2, SIGWINCH,
};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::link::{self, Ending, Link, Order, Report, Signals};
use super::terminal::Terminal;
use crate::sys;

const CAUGHT: [i32; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH];

/// How long a command has, once the daemon is gone, to save its state and restore the screen.
const GRACE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

pub struct Supervisor<'a> {
    link: &'a Link,
    daemon: BorrowedFd<'a>,
    /// A timer, which is watched in the daemon's place once that is gone.
    grace: Option<OwnedFd>,
    terminal: Option<&'a mut Terminal>,
    signals: Signals,
    /// Whether a SIGTSTP was passed on, and the command has not stopped since.
    suspending: bool,
}

impl<'a> Supervisor<'a> {
    /// Starts the command. Says how it ended, or `None` if the jail ended first.
    pub fn run(
        link: &'a Link,
        daemon: BorrowedFd<'a>,
        terminal: Option<&'a mut Terminal>,
        program: impl AsFd,
        stdio: [OwnedFd; 3],
    ) -> io::Result<Option<Ending>> {
        // From here on, no signal that can be caught ends the launcher with the terminal raw.
        let signals = link::catch(&CAUGHT)?;
        let mut this = Self { link, daemon, grace: None, terminal, signals, suspending: false };
        let foreground = this.terminal.as_mut().is_some_and(|it| it.claim_keyboard());
        let fds = [program.as_fd(), stdio[0].as_fd(), stdio[1].as_fd(), stdio[2].as_fd()];
        link.send(&Order::Start { foreground }, &fds)?;
        drop(stdio);
        loop {
            if !this.relay()? {
                continue;
            }
            match link.receive()? {
                Some((Report::Stopped(signal), _)) => this.stopped(signal)?,
                Some((Report::Ended(ending), _)) => return Ok(Some(ending)),
                Some((Report::Ready, _)) | None => return Ok(None),
            }
        }
    }

    /// Waits for something to happen. Says whether a report has come.
    fn relay(&mut self) -> io::Result<bool> {
        let watched = self.grace.as_ref().map_or(self.daemon, AsFd::as_fd);
        let mut fds = vec![
            PollFd::new(self.link, PollFlags::IN),
            PollFd::new(self.signals.get_read(), PollFlags::IN),
            PollFd::from_borrowed_fd(watched, PollFlags::IN),
        ];
        fds.extend(self.terminal.iter().flat_map(|terminal| terminal.interests()));
        link::wait(&mut fds)?;
        let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        if ready[1] {
            // A signal may mean that the keyboard is no longer ours, so the rest is asked again.
            if self.pass_signals()? {
                self.resume()?;
            }
            return Ok(false);
        }
        if ready[2] {
            self.end_command()?;
        }
        if let Some(terminal) = &mut self.terminal
            && !terminal.relay(&ready[3..])
        {
            self.link.send(&Order::Signal(SIGHUP), &[])?;
        }
        Ok(ready[0])
    }

    /// Without the daemon the project fails every request, so the command is hung up, then killed.
    fn end_command(&mut self) -> io::Result<()> {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value: GRACE };
        time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once)?;
        let signal = if self.grace.replace(timer).is_none() { SIGHUP } else { SIGKILL };
        self.link.send(&Order::Signal(signal), &[])
    }

    /// Says whether the launcher was continued.
    fn pass_signals(&mut self) -> io::Result<bool> {
        let mut continued = false;
        for signal in self.signals.pending() {
            match (signal, &self.terminal) {
                (SIGCONT, _) => continued = true,
                (SIGWINCH, Some(terminal)) => terminal.resize(),
                _ => self.link.send(&Order::Signal(signal), &[])?,
            }
            self.suspending |= signal == SIGTSTP;
        }
        Ok(continued)
    }

    fn stopped(&mut self, signal: i32) -> io::Result<()> {
        let suspending = std::mem::take(&mut self.suspending);
        let for_keyboard = matches!(signal, SIGTTIN | SIGTTOU);
        if for_keyboard && self.terminal.as_mut().is_some_and(|it| it.ask_for_keyboard()) {
            return self.resume();
        }
        match &mut self.terminal {
            Some(terminal) if !for_keyboard => terminal.release(),
            // The caller's process group is not the command's to stop.
            None if !suspending => return Ok(()),
            _ => {}
        }
        let signal = Signal::from_named_raw(signal).filter(|_| for_keyboard);
        sys::process::stop_job(signal.unwrap_or(Signal::TSTP))?;
        // `kill %1` sends SIGTERM and then SIGCONT. The command must get them in that order.
        let continued = self.pass_signals()?;
        match for_keyboard && !continued {
            // No shell is left to bring the job forward, and asking again would never end.
            true => self.link.send(&Order::Continue { foreground: true }, &[]),
            false => self.resume(),
        }
    }

    fn resume(&mut self) -> io::Result<()> {
        let foreground = self.terminal.as_mut().is_some_and(|it| it.claim_keyboard());
        self.link.send(&Order::Continue { foreground }, &[])
    }
}
