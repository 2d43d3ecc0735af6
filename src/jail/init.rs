//! `jail-init`: process 1 of the jail. It starts the command as a job, as a shell would.
//!
//! When process 1 exits, the kernel kills everything else in its namespace. So this exits as soon
//! as the command has, or the launcher is gone.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Command;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions};
use rustix::pty::OpenptFlags;

use super::link::{self, Ending, Link, Order, Program, Report};
use super::{ASK_SOCKET, PROXY_ADDRESS, seccomp, sockets};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::open;
use crate::own_files;
use crate::sys;

/// Standard input is the link. `complain` writes to standard error, which by then is the command's.
pub fn init(with_terminal: bool, complain: impl FnOnce(&Error)) -> Result<()> {
    if !process::getpid().is_init() {
        return Err(Error::new("this is the first process of a jail").hint("use `holdfs run`"));
    }
    // The command runs as the same user. This keeps it from tracing this process, and from
    // opening its memory or descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).doing("forbid tracing")?;
    sys::process::close_inherited().doing("close inherited descriptors")?;
    seccomp::apply()?;
    process::setsid().doing("start a session")?;
    let link = Link(io::stdin().as_fd().try_clone_to_owned().doing("reach the launcher")?);
    let pty = with_terminal.then(open_terminal).transpose().doing("make the jail's terminal")?;
    let (master, terminal) = pty.unzip();
    announce(&link, master)?;
    serve(&link, terminal, complain).doing("watch over the command")
}

/// The master side, and the side that becomes this session's controlling terminal.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = open::terminal_master()?;
    rustix::pty::unlockpt(&master)?;
    let terminal = open_slave(master.as_fd())?;
    process::ioctl_tiocsctty(&terminal)?;
    Ok((master, terminal))
}

pub(super) fn open_slave(master: BorrowedFd) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    Ok(rustix::pty::ioctl_tiocgptpeer(master, flags)?)
}

/// Passes out what can only be made inside, and keeps none of it.
fn announce(link: &Link, master: Option<OwnedFd>) -> Result<()> {
    let proxy = TcpListener::bind(PROXY_ADDRESS).doing(format_args!("bind {PROXY_ADDRESS}"))?;
    let ask = own_files::listen(ASK_SOCKET.as_ref()).doing(format_args!("bind {ASK_SOCKET}"))?;
    sockets::serve(ASK_SOCKET).doing("offer the jail's sockets")?;
    let me = process::pidfd_open(process::getpid(), PidfdFlags::empty()).doing("open a pidfd")?;
    let mounts = File::open("/proc/self/mountinfo").doing("open the mount table")?;
    let mut fds = vec![proxy.as_fd(), ask.as_fd(), me.as_fd(), mounts.as_fd()];
    fds.extend(master.as_ref().map(AsFd::as_fd));
    link.send(&Report::Ready, &fds).doing("reach the launcher")
}

fn serve(link: &Link, terminal: Option<OwnedFd>, complain: impl FnOnce(&Error)) -> io::Result<()> {
    let Some((Order::Start { foreground }, fds)) = link.receive()? else { return Ok(()) };
    let [program, stdin, stdout, stderr] = fds.try_into().map_err(|_| ErrorKind::InvalidData)?;
    let Program { command: words, env } =
        serde_json::from_reader(BufReader::new(File::from(program)))?;
    let (name, args) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut signals = link::catch(&[libc::SIGCHLD])?;

    let mut command = Command::new(name);
    command.args(args).env_clear().envs(env);
    command.stdin(stdin).stdout(stdout).stderr(stderr.try_clone()?);
    let owned = terminal.as_ref().filter(|_| foreground).map(OwnedFd::try_clone).transpose()?;
    sys::process::start_as_job(&mut command, owned);
    let leader = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(cause) => {
            rustix::stdio::dup2_stderr(stderr)?;
            let (status, error) = not_started(Path::new(name), &cause);
            complain(&error);
            return link.send(&Report::Ended(Ending::Exited(status)), &[]);
        }
    };
    drop((command, stderr));

    let mut job = Job { leader, terminal, last_foreground: leader };
    loop {
        let mut fds =
            [PollFd::new(link, PollFlags::IN), PollFd::new(signals.get_read(), PollFlags::IN)];
        link::wait(&mut fds)?;
        if !fds[0].revents().is_empty() {
            match link.receive()? {
                Some((Order::Signal(number), _)) => job.signal(number),
                Some((Order::Continue { foreground }, _)) => job.resume(foreground),
                Some((Order::Start { .. }, _)) | None => return Ok(()),
            }
        }
        signals.pending().for_each(drop);
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)?
        {
            if pid != leader {
                continue;
            }
            if let Some(signal) = status.stopping_signal() {
                link.send(&Report::Stopped(signal), &[])?;
            }
            let exited = status.exit_status().map(|code| Ending::Exited(code as u8));
            if let Some(ending) = exited.or(status.terminating_signal().map(Ending::Killed)) {
                return link.send(&Report::Ended(ending), &[]);
            }
        }
    }
}

/// The statuses are a shell's.
fn not_started(name: &Path, cause: &io::Error) -> (u8, Error) {
    let error = Error::new(format_args!("cannot run {} in the jail: {cause}", show(name)));
    match cause.kind() {
        ErrorKind::NotFound => {
            (127, error.hint("if it is installed, grant its directory with `--read PATH`"))
        }
        _ => (126, error),
    }
}

/// The command's process group. It may end at any moment, and the terminal may hang up, so what
/// is done to them is allowed to fail.
struct Job {
    leader: Pid,
    terminal: Option<OwnedFd>,
    /// The group to give the terminal back to. If the command is a shell, it may be one of its jobs.
    last_foreground: Pid,
}

impl Job {
    /// What a terminal sends goes to the whole group, and what `kill` sends to the command alone.
    fn signal(&self, number: i32) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        let to_group = [Signal::INT, Signal::QUIT, Signal::TSTP, Signal::HUP].contains(&signal);
        let _ = match to_group {
            true => process::kill_process_group(self.group(), signal),
            false => process::kill_process(self.leader, signal),
        };
    }

    fn resume(&mut self, foreground: bool) {
        if let Some(terminal) = &self.terminal {
            let give = |group| sys::process::set_foreground(terminal.as_fd(), group);
            let holder = rustix::termios::tcgetpgrp(terminal).ok().filter(|it| !it.is_init());
            self.last_foreground = holder.unwrap_or(self.last_foreground);
            let _ = match foreground {
                true => give(self.last_foreground).or_else(|_| give(self.group())),
                false => give(Pid::INIT),
            };
        }
        let _ = process::kill_process_group(self.group(), Signal::CONT);
    }

    fn group(&self) -> Pid {
        // To `kill`, group 1 means every process.
        process::getpgid(Some(self.leader)).ok().filter(|it| !it.is_init()).unwrap_or(self.leader)
    }
}
