//! Says on the desktop that something is held, for the runs and mounts that asked.

use std::collections::HashSet;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::Desktop;
use super::server::Daemon;
use crate::error::{Error, Result};
use crate::fs::ViewId;
use crate::holding::Change;

const PROGRAM: &str = "notify-send";
/// All of the environment that it gets. The rest could point into the project.
const SESSION: [&str; 6] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
];
/// What is held for less than this was a temporary file.
const SETTLE: Duration = Duration::from_secs(2);
/// The least time between two notifications.
const PAUSE: Duration = Duration::from_secs(30);
const MOST_NAMED: usize = 3;
const LONGEST_NAME: usize = 80;

/// What a desktop is notified for as long as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listener {
    Mount(ViewId),
    Run(u64),
}

impl Desktop {
    pub fn of_this_process(project_root: &Path) -> Result<Self> {
        let program = crate::programs::find_on_path(PROGRAM, project_root)?.ok_or_else(|| {
            Error::new(format_args!("cannot find {PROGRAM} on PATH, outside the project"))
                .hint("install it with `sudo apt install libnotify-bin`, or leave out --notify")
        })?;
        let set = |name: &&str| Some((name.to_string(), std::env::var(name).ok()?));
        Ok(Self { program, session: SESSION.iter().filter_map(set).collect() })
    }

    fn show(&self, summary: &str, body: &str) {
        let mut command = Command::new(&self.program);
        command.args(["--app-name=holdfs", "--", summary, body]).current_dir("/");
        command.env_clear().env("PATH", "/usr/bin:/bin").envs(self.session.iter().cloned());
        match command.stdin(Stdio::null()).stdout(Stdio::null()).status() {
            Ok(status) if status.success() => {}
            Ok(status) => log::warn!("{PROGRAM} failed: {status}"),
            Err(error) => log::warn!("cannot run {PROGRAM}: {error}"),
        }
    }
}

impl Daemon {
    pub(super) fn start_notifying(&self, listener: Listener, desktop: Option<&Desktop>) {
        if let Some(desktop) = desktop {
            self.stop_notifying(listener);
            self.desktops.lock().push((listener, desktop.clone()));
            self.core.lock().note_newly_held();
        }
    }

    pub(super) fn stop_notifying(&self, listener: Listener) {
        self.desktops.lock().retain(|(it, _)| *it != listener);
    }

    /// Sleeps until `bell` says that a path is newly held.
    pub(super) fn notify_desktops(&self, bell: &Receiver<()>) {
        while bell.recv().is_ok() {
            let paths: HashSet<_> = self.core.lock().take_newly_held();
            if paths.is_empty() || self.desktops.lock().is_empty() {
                continue;
            }
            thread::sleep(SETTLE);
            let changes = self.core.lock().still_held(&paths);
            let changes = changes.inspect_err(|error| log::warn!("{error}")).unwrap_or_default();
            let desktop = self.desktops.lock().last().map(|(_, it)| it.clone());
            if let Some(desktop) = desktop.filter(|_| !changes.is_empty()) {
                let project = self.project.root.file_name().unwrap_or_default();
                desktop.show(&format!("Held in {}", inert(project.as_bytes())), &body(&changes));
                thread::sleep(PAUSE);
            }
        }
    }
}

fn body(changes: &[Change]) -> String {
    let named = changes.iter().take(MOST_NAMED);
    let mut lines: Vec<_> = named.map(|it| inert(it.label().as_bytes())).collect();
    if changes.len() > MOST_NAMED {
        lines.push(format!("and {} more", changes.len() - MOST_NAMED));
    }
    lines.push("See them with: holdfs diff".into());
    lines.join("\n")
}

/// Percent-encodes a name. `notify-send` expands backslashes and the desktop reads markup, so
/// neither of their notations will do.
fn inert(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name {
        if text.len() >= LONGEST_NAME {
            return text + " (cut)";
        }
        // Writing to a string cannot fail.
        let _ = match byte.is_ascii_alphanumeric() || b"./_-+".contains(&byte) {
            true => text.write_char(byte.into()),
            false => write!(text, "%{byte:02X}"),
        };
    }
    text
}
