//! Starting bubblewrap, and waiting until nothing of the jail is left.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, DumpableBehavior, Signal};

use super::diagnose::{INSTALL, diagnose};
use super::enforced::VersionQuery;
use super::layout::memory_file;
use super::link::{self, Ending, Link, Program, Report};
use super::streams::{Console, Streams};
use super::supervise::Supervisor;
use super::terminal::Terminal;
use super::{Enforced, PROGRAM, Plan, Recording};
use crate::bytes::{encode, show};
use crate::error::{Doing, Error, Result};
use crate::sys;

/// Runs the plan's command and says how it ended, once every process in the jail is gone.
///
/// `attach` gets the listeners at the proxy's address and [`super::ASK_SOCKET`], and the
/// command starts only if it succeeds. It is ended if `daemon` then becomes readable. `recording` is a
/// file to make and its limit.
///
/// Call this on the main thread. The signals that were passed on to the command have no effect on
/// the caller afterwards.
pub fn launch(
    plan: Plan,
    console: Console,
    daemon: BorrowedFd,
    recording: Option<(&Path, u64)>,
    attach: impl FnOnce(OwnedFd, OwnedFd, &Enforced) -> Result<()>,
) -> Result<Ended> {
    // `agent` keeps the shared login in step until the jail is gone.
    let Plan { bwrap, args, env, command, fds, agent, .. } = plan;
    let version = VersionQuery::start(&bwrap).map_err(|error| error.hint(INSTALL))?;
    let names = env.iter().map(|(name, _)| encode(name.as_bytes()).into()).collect();
    let program = serde_json::to_vec(&Program { command, env }).map_err(io::Error::from);
    let program = program.and_then(|json| memory_file(&json)).doing("prepare the command")?;
    let (mut jail, Ready { proxy, ask, mount_table, master }) =
        Jail::start(&bwrap, args, fds, console == Console::Attached && Terminal::is_needed())?;
    let (bubblewrap, agent_config) = (version.answer()?, agent.report.summary());
    attach(proxy, ask, &Enforced { bubblewrap, env: names, mount_table, agent_config })?;

    let mut terminal = master.map(Terminal::new).transpose().doing("use the terminal")?;
    let size = terminal.as_ref().and_then(Terminal::size);
    let recording =
        recording.map(|(path, limit)| Recording::create(path, limit, size)).transpose()?;
    if let Some((terminal, recording)) = terminal.as_mut().zip(recording.as_ref()) {
        terminal.record(recording.track(false));
    }
    let (streams, stdio) = Streams::open(console, terminal.as_ref(), recording.clone())?;
    let ending = Supervisor::run(&jail.link, daemon, terminal.as_mut(), program, stdio);
    jail.end();
    let interrupted = terminal.is_some_and(|it| it.was_interrupted());
    streams.finish(ending.as_ref().ok().copied().flatten())?;
    let ending = ending.doing("watch over the jail")?.ok_or_else(|| {
        Error::new(format_args!("the jail ended before the command did: {}", jail.last_words()))
    })?;
    Ok(Ended { ending, interrupted, shortfall: recording.and_then(|it| it.shortfall()) })
}

/// Makes a jail from `args`, up to the moment when a command would start, and ends it.
pub(super) fn rehearse(bwrap: &Path, args: Vec<OsString>) -> Result<()> {
    Jail::start(bwrap, args, Vec::new(), true).map(drop)
}

pub struct Ended {
    ending: Ending,
    /// The launcher had the keyboard, and Ctrl-C was the last that was typed.
    interrupted: bool,
    /// Why the recording is not whole.
    pub shortfall: Option<Error>,
}

impl Ended {
    pub fn status(&self) -> u8 {
        self.ending.status()
    }

    /// If a signal killed the command, the same one kills the caller: a shell goes on with a loop
    /// after a program that merely exits with 130.
    pub fn pass_on_signal(&self) {
        let Ending::Killed(signal) = self.ending else { return };
        // The terminal was raw, so the script that started the run has not had the user's Ctrl-C.
        if signal == libc::SIGINT && self.interrupted {
            let _ = process::kill_current_process_group(Signal::INT);
        }
        // A core would be of the wrong program, and could land in the real tree.
        if process::set_dumpable_behavior(DumpableBehavior::NotDumpable).is_ok() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}

/// What `jail-init` made inside the jail.
struct Ready {
    proxy: OwnedFd,
    ask: OwnedFd,
    mount_table: Vec<u8>,
    master: Option<OwnedFd>,
}

struct Jail {
    bwrap: Child,
    link: Link,
    /// A pidfd of `jail-init`, which the kernel lets end only after the jail's other processes.
    init: Option<OwnedFd>,
    /// Standard error of bubblewrap and `jail-init`. The command never has it.
    said: File,
}

impl Jail {
    fn start(
        bwrap: &Path,
        args: Vec<OsString>,
        fds: Vec<OwnedFd>,
        with_terminal: bool,
    ) -> Result<(Self, Ready)> {
        let (link, far) = Link::pair().doing("make a socket for the jail")?;
        let said = memory_file(b"").doing("make a file for bubblewrap's messages")?;
        let mut command = Command::new(bwrap);
        // Started by root, bubblewrap would leave the command able to undo the read-only mounts.
        command.args(["--cap-drop", "ALL"]).args(args);
        command.args(["--as-pid-1", "--die-with-parent", "--", PROGRAM, "jail-init"]);
        command.args(with_terminal.then_some("--terminal")).env_clear().current_dir("/");
        command.stdin(far).stdout(Stdio::null()).stderr(said.try_clone().doing("start the jail")?);
        sys::process::start_detached(&mut command, fds);
        let started = command.spawn().doing(format_args!("run {}", show(bwrap)));
        let bwrap = started.map_err(|error| error.hint(INSTALL))?;
        drop(command);
        let mut jail = Self { bwrap, link, init: None, said };

        let Some((Report::Ready, fds)) = jail.link.receive().doing("hear from the jail")? else {
            return Err(diagnose(&jail.last_words()));
        };
        let mut fds = fds.into_iter();
        let [Some(proxy), Some(ask), Some(init), Some(mounts)] = [(); 4].map(|()| fds.next())
        else {
            return Err(Error::new("too many files are open").hint("raise `ulimit -n`"));
        };
        jail.init = Some(init);
        let mut mount_table = Vec::new();
        File::from(mounts).read_to_end(&mut mount_table).doing("read the jail's mount table")?;
        Ok((jail, Ready { proxy, ask, mount_table, master: fds.next() }))
    }

    fn end(&mut self) {
        let _ = rustix::net::shutdown(&self.link, rustix::net::Shutdown::Both);
        let _ = self.bwrap.wait();
        // Something may have killed bubblewrap first.
        if let Some(init) = self.init.take() {
            let _ = link::wait(&mut [PollFd::new(&init, PollFlags::IN)]);
        }
    }

    fn last_words(&mut self) -> String {
        self.end();
        let said = self.said.rewind().and_then(|()| io::read_to_string(&self.said));
        said.ok().filter(|said| !said.is_empty()).unwrap_or_else(|| match self.bwrap.wait() {
            Ok(status) => format!("bwrap ended with {status}"),
            Err(error) => error.to_string(),
        })
    }
}

impl Drop for Jail {
    fn drop(&mut self) {
        self.end();
    }
}
