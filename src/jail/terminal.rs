//! The relay between the user's terminal and the jail's own.
//!
//! The jail never has a descriptor of the user's terminal, so it cannot type into it, set its
//! modes or read from it once the run is over. That terminal can hang up at any moment, and calls
//! on it then fail. Only reading and writing need to notice.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use super::recording::Track;
use super::replies::{self, Queries};
use super::{init, link};
use crate::open;

/// More than a terminal buffers, so that a command that never stops writing cannot hold up a stop.
const MOST_READS: usize = 256;

pub fn kind(fd: impl AsFd) -> rustix::io::Result<FileType> {
    rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode))
}

/// Dropping it shows the last output and puts the user's terminal back as it was.
pub struct Terminal {
    keyboard: OwnedFd,
    screen: OwnedFd,
    /// `None` once the user's terminal has hung up.
    master: Option<OwnedFd>,
    /// Keeps the master side from reporting a hang-up while the jail has no descriptor open.
    _slave: OwnedFd,
    /// The modes that the jail's terminal was last given.
    given: Termios,
    /// Other programs of a pipeline share the terminal, so the keyboard is taken only on demand.
    wants_keyboard: bool,
    /// While the keyboard is taken: the user's modes, and those in their place.
    taken: Option<(Termios, Termios)>,
    /// Read from the keyboard, and not yet accepted by the jail's terminal.
    typed: Vec<u8>,
    /// Whether the last keys typed included the one that interrupts.
    interrupted: bool,
    queries: Queries,
    track: Option<Track>,
}

impl Terminal {
    pub fn is_needed() -> bool {
        [stdin(), stdout(), stderr()].iter().any(IsTerminal::is_terminal)
    }

    pub fn new(master: OwnedFd) -> io::Result<Self> {
        let keyboard = first_terminal([stdin(), stderr(), stdout()], OFlags::WRONLY)?;
        let screen = first_terminal([stdout(), stderr(), stdin()], OFlags::RDONLY)?;
        // On the master side, these calls act on the slave's modes and size.
        termios::tcsetattr(&master, OptionalActions::Now, &termios::tcgetattr(&keyboard)?)?;
        let terminal = Self {
            keyboard,
            screen,
            _slave: init::open_slave(master.as_fd())?,
            given: termios::tcgetattr(&master)?,
            master: Some(master),
            wants_keyboard: stdin().is_terminal() && !feeds_a_pipeline(),
            taken: None,
            typed: Vec::new(),
            interrupted: false,
            queries: Queries::default(),
            track: None,
        };
        terminal.resize();
        Ok(terminal)
    }

    pub fn open_slave(&self) -> io::Result<OwnedFd> {
        init::open_slave(self.master.as_ref().ok_or(Errno::IO)?.as_fd())
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    pub fn resize(&self) {
        if let (Some(master), Ok(size)) = (&self.master, termios::tcgetwinsize(&self.screen)) {
            let _ = termios::tcsetwinsize(master, size);
            self.track.iter().for_each(|track| track.resize((size.ws_col, size.ws_row)));
        }
    }

    /// Columns and rows.
    pub fn size(&self) -> Option<(u16, u16)> {
        termios::tcgetwinsize(self.master.as_ref()?).ok().map(|it| (it.ws_col, it.ws_row))
    }

    pub(super) fn record(&mut self, track: Track) {
        self.track = Some(track);
    }

    /// A terminal that is not the launcher's controlling one has no background.
    fn in_foreground(&self) -> bool {
        let group = termios::tcgetpgrp(&self.keyboard);
        group.ok().is_none_or(|group| group == rustix::process::getpgrp())
    }

    /// Notes that the command needs the keyboard. Says whether it can have it now.
    pub fn ask_for_keyboard(&mut self) -> bool {
        self.wants_keyboard = true;
        self.in_foreground()
    }

    /// Takes the keyboard if it is wanted and this job is in the foreground, and says whether so.
    pub fn claim_keyboard(&mut self) -> bool {
        self.resize();
        if !self.wants_keyboard || !self.in_foreground() {
            self.taken = None;
            return false;
        }
        let _ = self.make_raw();
        true
    }

    fn make_raw(&mut self) -> io::Result<()> {
        let master = self.master.as_ref().ok_or(Errno::IO)?;
        let user = match self.taken.take() {
            Some((user, _)) => user,
            None => termios::tcgetattr(&self.keyboard)?,
        };
        // A job that started in the background copied the modes of the shell's line editor.
        if same(&termios::tcgetattr(master)?, &self.given) && !same(&user, &self.given) {
            termios::tcsetattr(master, OptionalActions::Now, &user)?;
            self.given = termios::tcgetattr(master)?;
        }
        let mut raw = user.clone();
        raw.make_raw();
        if feeds_a_pipeline() {
            raw.output_modes = user.output_modes;
        }
        termios::tcsetattr(&self.keyboard, OptionalActions::Now, &raw)?;
        self.taken = Some((user, termios::tcgetattr(&self.keyboard)?));
        Ok(())
    }

    /// Shows what the jail has written, and gives the keyboard back.
    pub fn release(&mut self) {
        (0..MOST_READS).find(|_| !self.show_output());
        if !self.in_foreground() {
            self.taken = None;
            return;
        }
        if std::mem::take(&mut self.queries).may_be_answered() {
            if self.taken.is_none() && !feeds_a_pipeline() {
                let _ = self.make_raw();
            }
            if self.taken.is_some() {
                let _ = replies::discard(self.keyboard.as_fd(), |it| write_all(&self.screen, it));
            }
        }
        // If the modes have changed, another program of the job has set or restored them since.
        if let Some((user, raw)) = self.taken.take()
            && termios::tcgetattr(&self.keyboard).is_ok_and(|now| same(&now, &raw))
        {
            let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &user);
        }
    }

    /// What to wait for: the jail's terminal, then the keyboard if it is to be read.
    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let Some(master) = &self.master else { return Vec::new() };
        if !self.typed.is_empty() {
            return vec![PollFd::new(master, PollFlags::IN | PollFlags::OUT)];
        }
        let keyboard = self.taken.as_ref().map(|_| PollFd::new(&self.keyboard, PollFlags::IN));
        [PollFd::new(master, PollFlags::IN)].into_iter().chain(keyboard).collect()
    }

    /// `ready` has a flag for each of the interests. Gives false if the terminal has just hung up.
    pub fn relay(&mut self, ready: &[bool]) -> bool {
        let Some(master) = &self.master else { return true };
        if ready.get(1) == Some(&true) {
            let mut keys = [0; 4096];
            match rustix::io::read(&self.keyboard, &mut keys) {
                Ok(length @ 1..) => {
                    let interrupt = self.given.special_codes[SpecialCodeIndex::VINTR];
                    self.interrupted = keys[..length].contains(&interrupt);
                    self.typed.extend(&keys[..length]);
                }
                Err(Errno::AGAIN | Errno::INTR) => {}
                // Another program of the job may have set modes in which a read can be empty.
                Ok(0) if self.keyboard.is_terminal() => {}
                Ok(0) | Err(_) => {
                    self.master = None;
                    return false;
                }
            }
        }
        if !self.typed.is_empty() {
            self.typed.drain(..rustix::io::write(master, &self.typed).unwrap_or(0));
        }
        if ready[0] {
            self.show_output();
        }
        self.master.is_some()
    }

    /// All that the jail writes to its terminal passes through here. Says whether there was any.
    fn show_output(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let Some(master) = &self.master else { return false };
        let Ok(length @ 1..) = rustix::io::read(master, &mut buffer) else { return false };
        let mut output = buffer[..length].to_vec();
        self.queries.scan(&output);
        self.track.iter_mut().for_each(|track| track.output(&output));
        let returns = OutputModes::OPOST | OutputModes::ONLCR;
        if termios::tcgetattr(&self.screen).is_ok_and(|it| it.output_modes.contains(returns)) {
            // The user's terminal will put the carriage return before each line feed again.
            let mut next = buffer[1..length].iter();
            output.retain(|&byte| (byte, next.next()) != (b'\r', Some(&b'\n')));
        }
        if write_all(&self.screen, &output).is_err() {
            self.master = None;
        }
        true
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}

/// The first of `fds` that is a terminal and not open only for `unfit`.
fn first_terminal(fds: [BorrowedFd; 3], unfit: OFlags) -> io::Result<OwnedFd> {
    let fits = |fd| rustix::fs::fcntl_getfl(fd).is_ok_and(|flags| flags & OFlags::ACCMODE != unfit);
    match fds.into_iter().find(|&fd| fd.is_terminal() && fits(fd)) {
        Some(fd) => fd.try_clone_to_owned(),
        None => open::terminal(),
    }
}

fn feeds_a_pipeline() -> bool {
    let is_pipe = |fd| matches!(kind(fd), Ok(FileType::Fifo | FileType::Socket));
    is_pipe(stdout()) || is_pipe(stderr())
}

fn same(one: &Termios, other: &Termios) -> bool {
    let modes = |it: &Termios| (it.input_modes, it.output_modes, it.local_modes);
    modes(one) == modes(other)
}

/// Another program may have left it in non-blocking mode.
pub(super) fn write_all(screen: &impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(screen, bytes) {
            Err(Errno::AGAIN | Errno::INTR) => {
                link::wait(&mut [PollFd::new(screen, PollFlags::OUT)])?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
