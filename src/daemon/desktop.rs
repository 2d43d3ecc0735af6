//! The desktop of the person who gave `--notify`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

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

/// How to reach a desktop.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Desktop {
    program: PathBuf,
    session: Vec<(String, String)>,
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

    pub(super) fn show(&self, summary: &str, body: &str) {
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
