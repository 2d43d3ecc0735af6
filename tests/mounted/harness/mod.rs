//! A temporary project with a home of its own, and the means to act on it as the host, the agent
//! and the editor do.
//!
//! Tests act mostly through [`Dir::sh`], so that they read like a terminal session.

mod host;
mod jail;
mod marker;
pub mod names;
#[cfg(feature = "real-tools")]
pub mod pinned;
mod project;
mod reports;
mod shell;
mod snapshot;
mod terminal;
mod tests;
#[cfg(feature = "real-tools")]
pub mod tls_host;
mod workplace;

use std::fmt::Debug;
use std::time::{Duration, Instant};
use std::{env, io, thread};

pub use host::{Connection, Host};
pub use jail::Jail;
pub use marker::Escape;
pub use project::Project;
use rustix::io::Errno;
pub use shell::{Dir, Job, Outcome};
pub use snapshot::Snapshot;
pub use terminal::{PROMPT, Terminal};
pub(crate) use workplace::{Place, Workplace, in_both_places};

/// An empty list of paths, for comparisons.
pub const NONE: [&str; 0] = [];

/// Only a fault reaches this, however busy the machine is.
const DEADLINE: Duration = Duration::from_secs(180);

/// Waits for a condition that no command settles.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        thread::sleep(Duration::from_millis(3));
    }
    true
}

/// The error number of a call that must fail.
#[track_caller]
pub fn errno<T: Debug>(result: Result<T, impl Into<io::Error>>) -> Errno {
    Errno::from_io_error(&result.map_err(Into::into).unwrap_err()).unwrap()
}

/// The BLAKE3 of a line of text, as `put` and `echo` write it.
pub fn hash_of_line(text: &str) -> String {
    blake3::hash(format!("{text}\n").as_bytes()).to_string()
}

/// Runs the calling test again as root of new user and mount namespaces, where `body` may mount
/// small disks and hide devices without touching the machine.
pub fn in_namespace(body: impl FnOnce()) {
    unshared(&[], body);
}

/// As [`in_namespace`], in a network that has only loopback.
pub fn offline(body: impl FnOnce()) {
    unshared(&["--net"], || {
        let mut ip = std::process::Command::new("/bin/ip");
        assert!(ip.args(["link", "set", "lo", "up"]).status().unwrap().success());
        body();
    });
}

fn unshared(options: &[&str], body: impl FnOnce()) {
    const INSIDE: &str = "HOLDFS_TEST_IN_NAMESPACE";
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    let mut command = std::process::Command::new("unshare");
    if rustix::process::geteuid().is_root() {
        // A copy of another test's view would delay its unmount. Only root can drop those copies.
        let drop_copies = r#"umount -a -l -c -t fuse.holdfs; exec unshare "$@""#;
        command.args(["--mount", "--propagation", "private", "sh", "-c", drop_copies, "sh"]);
    }
    command.args(["--user", "--map-root-user", "--mount"]).args(options).env(INSIDE, "1");
    command.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    command.arg("--include-ignored");
    let mut job = Job::start(command, "the test, in a namespace");
    // Each of its steps has a deadline of its own.
    (0..4).any(|_| comes_true(|| !job.is_running()));
    let report = job.wait().succeeded();
    assert!(report.contains(" 1 passed"), "{report}");
}
