//! A bare repository for one request, in which the user's git runs. It borrows the host's objects,
//! and has none of the project's settings or hooks.

#![expect(clippy::disallowed_methods, reason = "it owns the scratch repositories in the state")]

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::found::Found;
use crate::content;
use crate::error::{Doing, Error, Result};
use crate::git::remote::without_secrets;
use crate::project::Project;

/// The longest that one request may take.
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How often the grant is looked at while git runs.
const GLANCE: Duration = Duration::from_millis(10);
const OUTPUT_LIMIT: u64 = 64 << 20;
const SAID_LIMIT: u64 = 8 << 10;

/// The next step for each failure that ssh or git reports in these words.
const HINTS: [(&str, &str); 6] = [
    (
        "Host key verification failed",
        "check and accept the host's key with `git fetch` on the host",
    ),
    (
        "Permission denied (",
        "if your SSH key has a passphrase, unlock it with `ssh-add` on the host",
    ),
    ("terminal prompts disabled", "store the password in a credential helper on the host"),
    ("Authentication failed", "renew the password or token with `git fetch` on the host"),
    ("certificate", "name the server's authority in http.sslCAInfo, in your global git settings"),
    ("", "try it on the host; the repository's own core.sshCommand and credential.* are not used"),
];

pub struct Scratch<'a> {
    dir: TempDir,
    found: &'a Found,
    is_granted: &'a (dyn Fn() -> bool + Sync),
    deadline: Mutex<Instant>,
}

/// How a command ended.
pub struct Ran {
    pub status: ExitStatus,
    pub output: Vec<u8>,
    /// Its standard error, with no credential of a URL in it.
    pub said: String,
}

/// A command in a session of its own, so that it has no terminal. Dropping it ends all of it.
pub struct Running {
    child: Child,
    errors: File,
}

impl<'a> Scratch<'a> {
    pub fn new(
        project: &Project,
        found: &'a Found,
        is_granted: &'a (dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        static SWEEP: Once = Once::new();
        let all = project.state.join("scratch");
        // A killed daemon leaves its repositories behind.
        SWEEP.call_once(|| drop(fs::remove_dir_all(&all)));
        let make = || -> io::Result<TempDir> {
            fs::create_dir_all(&all)?;
            let dir = tempfile::tempdir_in(&all)?;
            fill(dir.path(), found).map(|()| dir)
        };
        let dir = make().doing("make a scratch repository")?;
        Ok(Self { dir, found, is_granted, deadline: Mutex::new(Instant::now() + TIME_LIMIT) })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn objects(&self) -> PathBuf {
        self.path().join("objects")
    }

    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut command = self.found.git.command(self.path());
        command.args(arguments).stdin(Stdio::null());
        command
    }

    pub fn run(&self, mut command: Command) -> Result<Ran> {
        let mut output = tempfile::tempfile_in(self.path()).doing("run git")?;
        command.stdout(output.try_clone().doing("run git")?);
        let ran = self.wait(self.start(command)?)?;
        let output = output.rewind().and_then(|()| content::read_up_to(&output, OUTPUT_LIMIT));
        let output = output.doing("read git's answer")?;
        Ok(Ran { output: output.ok_or_else(|| Error::new("the remote has too many refs"))?, ..ran })
    }

    pub fn start(&self, mut command: Command) -> Result<Running> {
        self.may_go_on()?;
        // A pipe would stay open in whatever ssh or a credential helper leaves running.
        let errors = tempfile::tempfile_in(self.path()).doing("run git")?;
        command.stderr(errors.try_clone().doing("run git")?);
        crate::sys::process::start_detached(&mut command, Vec::new());
        Ok(Running { child: command.spawn().doing("run git")?, errors })
    }

    /// Ends the command if the grant ends or the time is up.
    pub fn wait(&self, mut running: Running) -> Result<Ran> {
        let status = loop {
            if let Some(status) = running.child.try_wait().doing("wait for git")? {
                break status;
            }
            self.may_go_on()?;
            std::thread::sleep(GLANCE);
        };
        let mut said = Vec::new();
        let errors = &mut running.errors;
        let read = errors.rewind().and_then(|()| errors.take(SAID_LIMIT).read_to_end(&mut said));
        read.doing("read git's answer")?;
        Ok(Ran {
            status,
            output: Vec::new(),
            said: without_secrets(&String::from_utf8_lossy(&said)),
        })
    }

    /// Makes the time be up now.
    pub fn give_up(&self) {
        *self.deadline.lock() = Instant::now();
    }

    /// Fails once the grant has ended or the time is up.
    pub fn may_go_on(&self) -> Result<()> {
        if !(self.is_granted)() {
            return Err(Error::new("the grant has ended"));
        }
        if Instant::now() > *self.deadline.lock() {
            let minutes = TIME_LIMIT.as_secs() / 60;
            return Err(Error::new(format_args!("it takes more than {minutes} minutes"))
                .hint("a person can do this outside the jail"));
        }
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // It can only fail if the group has just ended by itself.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

impl Ran {
    pub fn succeeded(self) -> Result<Self> {
        if self.status.success() { Ok(self) } else { Err(self.failure()) }
    }

    pub fn failure(&self) -> Error {
        // After this line, git gives the same general advice whatever the cause.
        let lines =
            self.said.lines().take_while(|line| !line.contains("Could not read from remote"));
        let lines: Vec<_> = lines.map(str::trim).filter(|line| !line.is_empty()).collect();
        let hint = HINTS.iter().find(|(words, _)| self.said.contains(words));
        let cause = if lines.is_empty() { self.status.to_string() } else { lines.join(" ") };
        Error::new(format_args!("the host's git failed: {cause}"))
            .hint(hint.expect("the last one matches anything").1)
    }
}

fn fill(dir: &Path, Found { local, .. }: &Found) -> io::Result<()> {
    for name in ["objects/info", "objects/pack", "refs"] {
        fs::create_dir_all(dir.join(name))?;
    }
    let format = match local.hash {
        gix_hash::Kind::Sha1 => "repositoryFormatVersion = 0\n",
        _ => "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n",
    };
    let rest = "[gc]\nauto = 0\n[maintenance]\nauto = false\n[protocol]\nversion = 2\n";
    fs::write(dir.join("config"), format!("[core]\nbare = true\n{format}{rest}"))?;
    fs::write(dir.join("HEAD"), "ref: refs/heads/unborn\n")?;
    let borrowed = local.path.join("objects");
    fs::write(dir.join("objects/info/alternates"), borrowed.as_os_str().as_bytes())?;
    match fs::copy(local.path.join("shallow"), dir.join("shallow")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        copied => copied.map(drop),
    }
}
