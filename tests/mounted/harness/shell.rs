//! Running shell scripts in a directory, with a deadline.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::comes_true;

/// The functions that every script has.
///
/// - `put PATH TEXT` writes a line, making the directories above it.
/// - `not COMMAND` is `!` that `set -e` does not ignore. A command that could not do its job, such
///   as a missing program or `grep` of a missing file, fails the script too.
/// - `fails_saying TEXT COMMAND` is for a command that must fail with that message, and
///   `denied COMMAND` for one that must fail with "Permission denied".
/// - `lacks PATTERN COMMAND` is for a command that must succeed and print no such line. A pipe to
///   `not grep` would hide the command's failure.
const PRELUDE: &str = r#"umask 022
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" > "$1"; }
give_up() { printf '%s\n' "$*" >&2; exit 99; }
not() {
    if "$@"; then give_up "should have failed: $*"; else
        case $1:$? in *:99 | *:12[67] | grep:2 | test:2 | cmp:2 | holdfs:2 | holdfs:101)
            give_up "failed for another reason: $*"
        esac
    fi
}
fails_saying() (
    text=$1; shift
    if said=$("$@" 2>&1); then give_up "should have failed: $*"; fi
    case $said in *"$text"*) ;; *) give_up "$* should have said '$text', not: $said"; esac
)
denied() { fails_saying 'Permission denied' "$@"; }
lacks() (
    pattern=$1; shift; printed=$(mktemp)
    "$@" > "$printed"; not grep -a -e "$pattern" "$printed"; rm "$printed"
)
"#;

/// The real tree, a view or a scratch directory.
pub struct Dir {
    pub root: PathBuf,
    pub(super) env: Arc<[(&'static str, OsString)]>,
}

impl Dir {
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// Does not follow a final symlink.
    #[track_caller]
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        match self.path(path).symlink_metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => false,
            result => result.map(|_| true).unwrap(),
        }
    }

    /// A file's text, less the final newline.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text.strip_suffix('\n').unwrap_or(&text).into(),
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    /// Opens a file to read and write, making it if need be.
    #[track_caller]
    pub fn open(&self, path: &str) -> File {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).open(self.path(path)).unwrap()
    }

    /// Runs a script in which every command must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.spawn(script).wait().succeeded()
    }

    /// Repeats a script until it succeeds and prints `expected`.
    #[track_caller]
    pub fn comes_to(&self, script: &str, expected: &str) {
        let matches = |it: Outcome| it.code == Some(0) && it.stdout == expected;
        if !comes_true(|| matches(self.spawn(script).wait())) {
            assert_eq!(self.sh(script), expected, "gave up waiting in {:?}", self.root);
        }
    }

    /// Runs a script that must exit with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, script: &str) -> Outcome {
        let outcome = self.spawn(script).wait();
        assert_eq!(outcome.code, Some(code), "{outcome}");
        outcome
    }

    pub fn spawn(&self, script: &str) -> Job {
        // The shell enters the directory itself, so that a stuck view cannot stall the spawn.
        let mut command = Command::new("/bin/sh");
        command.arg("-euc").arg(format!("{PRELUDE}cd \"$1\"\n{script}")).arg("sh").arg(&self.root);
        command.env_clear().envs(self.env.iter().cloned());
        Job::start(command, script)
    }
}

/// A running script. Dropping it ends the script and what it started.
pub struct Job {
    script: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Job {
    pub(super) fn start(mut command: Command, script: &str) -> Self {
        // Until its exec, a child keeps every test's files open. Taking turns means that a file
        // closed before a command starts has really been released.
        static TURN: Mutex<()> = Mutex::new(());
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let _turn = TURN.lock();
        let child = command.stdin(Stdio::null()).process_group(0).spawn().unwrap();
        Self { script: script.into(), child, stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Returns the exit code. There is none if a signal ended the script, or the deadline the wait.
    pub fn wait_for_end(&mut self) -> Option<i32> {
        comes_true(|| !self.is_running());
        self.child.try_wait().unwrap().and_then(|status| status.code())
    }

    pub fn wait(mut self) -> Outcome {
        let code = self.wait_for_end();
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned()
        });
        Outcome { script: self.script.clone(), code, stdout, stderr }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // No wait follows: a process stuck in a view ends only when the project unmounts it.
        if self.is_running() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
    }
}

pub struct Outcome {
    script: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self}");
        self.stdout
    }

    /// Asserts that standard error has `text`, in any letter case.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let found = self.stderr.to_lowercase().contains(&text.to_lowercase());
        assert!(found, "no {text:?} in the message of {self}");
        self
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { script, code, stdout, stderr } = self;
        write!(f, "`{script}`\nexit: {code:?}\nstdout: {stdout}\nstderr: {stderr}")
    }
}
