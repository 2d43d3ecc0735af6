//! What a jail turned out to be, learnt once it is made and before its command starts.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Result};

#[derive(Serialize, Deserialize)]
pub struct Enforced {
    /// Its version.
    pub bubblewrap: String,
    /// The name of each of the command's variables.
    pub env: Vec<String>,
    /// As proc_pid_mountinfo(5) describes it.
    #[serde(with = "crate::bytes")]
    pub mount_table: Vec<u8>,
    /// What came in of the agent's configuration, and what did not.
    #[serde(default)]
    pub agent_config: Option<String>,
}

/// Bubblewrap is asked for its version while a jail is being made.
pub(super) struct VersionQuery(Child);

impl VersionQuery {
    pub fn start(bwrap: &Path) -> Result<Self> {
        let mut command = Command::new(bwrap);
        command.arg("--version").env_clear().current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().map(Self).doing(format_args!("run {}", show(bwrap)))
    }

    pub fn answer(self) -> Result<String> {
        let output = self.0.wait_with_output().doing("ask bubblewrap for its version")?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().trim_start_matches("bubblewrap ").into())
    }
}
