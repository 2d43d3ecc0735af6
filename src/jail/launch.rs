//! Starting bubblewrap, and waiting until nothing of the jail is left.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::MemfdFlags;

use super::diagnose::{INSTALL, diagnose};
use super::link::{self, Link, Program, Report};
use super::streams::Streams;
use super::supervise::Supervisor;
use super::terminal::Terminal;
use super::{PROGRAM, Plan};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::sys;

/// Runs the plan's command and gives its exit status, once every process in the jail is gone.
///
/// `attach` gets the listeners at [`super::PROXY_ADDRESS`] and [`super::ASK_SOCKET`], and the
/// command starts only if it succeeds. Call this on the main thread. The signals that were passed
/// on to the command have no effect on the caller afterwards.
pub fn launch(plan: Plan, attach: impl FnOnce(OwnedFd, OwnedFd) -> Result<()>) -> Result<u8> {
    let Plan { bwrap, args, env, command, fds } = plan;
    let program = write_program(&Program { command, env }).doing("prepare the command")?;
    let (link, far) = Link::pair().doing("make a socket for the jail")?;
    let said = memory_file().doing("make a file for bubblewrap's messages")?;

    let mut bubblewrap = Command::new(&bwrap);
    // Started by root, bubblewrap would leave the command able to undo the read-only mounts.
    bubblewrap.args(["--cap-drop", "ALL"]).args(args);
    bubblewrap.args(["--as-pid-1", "--die-with-parent", "--", PROGRAM, "jail-init"]);
    bubblewrap.args(Terminal::is_needed().then_some("--terminal")).env_clear().current_dir("/");
    bubblewrap.stdin(far).stdout(Stdio::null()).stderr(said.try_clone().doing("start the jail")?);
    sys::process::start_detached(&mut bubblewrap, fds);
    let started = bubblewrap.spawn().doing(format_args!("run {}", show(&bwrap)));
    let bwrap = started.map_err(|error| error.hint(INSTALL))?;
    drop(bubblewrap);
    let mut jail = Jail { bwrap, link, init: None, said };

    let Some((Report::Ready, fds)) = jail.link.receive().doing("hear from the jail")? else {
        return Err(diagnose(&jail.last_words()));
    };
    let mut fds = fds.into_iter();
    let (Some(proxy), Some(ask), Some(init)) = (fds.next(), fds.next(), fds.next()) else {
        return Err(Error::new("too many files are open").hint("raise `ulimit -n`"));
    };
    jail.init = Some(init);
    attach(proxy, ask)?;

    let mut terminal = fds.next().map(Terminal::new).transpose().doing("use the terminal")?;
    let (streams, stdio) = Streams::open(terminal.as_ref())?;
    let status = Supervisor::run(&jail.link, terminal.as_mut(), program, stdio);
    jail.end();
    drop(terminal);
    streams.finish()?;
    status.doing("watch over the jail")?.ok_or_else(|| {
        Error::new(format_args!("the jail ended before the command did: {}", jail.last_words()))
    })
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

fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("holdfs", MemfdFlags::CLOEXEC)?.into())
}

fn write_program(program: &Program) -> io::Result<impl AsFd + use<>> {
    let mut file = memory_file()?;
    file.write_all(&serde_json::to_vec(program)?)?;
    file.rewind()?;
    Ok(file)
}
