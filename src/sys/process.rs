//! What a process inherits, and job control.

use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::FdFlags;
use rustix::process::{Pid, Signal};

/// Makes `command` start in a session of its own, with `fds` open under their present numbers.
pub fn start_detached(command: &mut Command, fds: Vec<OwnedFd>) {
    let prepare = move || {
        rustix::process::setsid()?;
        Ok(fds.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, FdFlags::empty()))?)
    };
    // SAFETY: `prepare` only makes system calls. It takes no lock and does not allocate.
    unsafe { command.pre_exec(prepare) };
}

/// Makes `command` start as a job of its own, in the foreground of `terminal` if one is given.
pub fn start_as_job(command: &mut Command, terminal: Option<OwnedFd>) {
    let prepare = move || {
        rustix::process::setpgid(None, None)?;
        terminal.as_ref().map_or(Ok(()), |it| set_foreground(it.as_fd(), rustix::process::getpid()))
    };
    // SAFETY: `prepare` only makes system calls. It takes no lock and does not allocate.
    unsafe { command.pre_exec(prepare) };
}

/// Closes the descriptors that this process inherited, other than the standard three.
pub fn close_inherited() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    for fd in names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok()) {
        // SAFETY: `F_GETFD` only reads. Whatever this program opens is closed on exec, so a
        // descriptor without that flag was inherited, and no value owns it.
        unsafe {
            if fd > 2 && libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
    Ok(())
}

/// Gives `terminal` to a process group, even if the caller is in its background.
pub fn set_foreground(terminal: BorrowedFd, group: Pid) -> io::Result<()> {
    let set = || rustix::termios::tcsetpgrp(terminal, group);
    Ok(with_action(Signal::TTOU, libc::SIG_IGN, set)?)
}

/// Stops the caller's process group as the terminal would, even if the caller catches `signal`.
/// Returns when it is continued, or at once if no shell is left that could continue it.
pub fn stop_job(signal: Signal) -> io::Result<()> {
    let stop = || rustix::process::kill_current_process_group(signal);
    Ok(with_action(signal, libc::SIG_DFL, stop)?)
}

fn with_action<T>(signal: Signal, action: libc::sighandler_t, body: impl FnOnce() -> T) -> T {
    // SAFETY: `sigaction` is plain data, for which zero is valid.
    let [mut during, mut before]: [libc::sigaction; 2] = unsafe { std::mem::zeroed() };
    during.sa_sigaction = action;
    // SAFETY: both pointers are valid, and the callers' actions run no code.
    unsafe { libc::sigaction(signal.as_raw(), &raw const during, &raw mut before) };
    let result = body();
    // SAFETY: this puts back the action that the kernel reported above.
    unsafe { libc::sigaction(signal.as_raw(), &raw const before, std::ptr::null_mut()) };
    result
}
