//! Reaches a remote that is not granted as git itself would, with only what the jail has.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::{git, next_line, reply};
use crate::error::{Doing, Error, Result};
use crate::git::remote::Address;
use crate::text::shell_word;

pub enum Ended {
    Well,
    /// It failed. Another helper does not tell what it was doing, which counts as a fetch.
    InFetch,
    InPush,
}

pub fn serve(remote: &str, url: &str) -> Result<Ended> {
    let (mut command, service) = match Address::parse(url)? {
        Address::Http => (helper("http", remote, url), String::new()),
        Address::Other(name) => {
            let address = url.strip_prefix(&format!("{name}::")).unwrap_or(url);
            (helper(&name, remote, address), String::new())
        }
        Address::Ssh(ssh) => {
            let Some(service) = await_connect()? else { return Ok(Ended::Well) };
            (ssh.command(ssh_command(), &service), service)
        }
        Address::Path(path) => {
            let Some(service) = await_connect()? else { return Ok(Ended::Well) };
            let mut command = Command::new("git");
            command.arg(service.trim_start_matches("git-")).arg(path);
            // These describe the repository on this side.
            for name in git(["rev-parse", "--local-env-vars"].map(OsStr::new))?.lines() {
                command.env_remove(name);
            }
            (command, service)
        }
    };
    if service == "git-upload-pack" {
        command.env("GIT_PROTOCOL", "version=2");
    }
    Ok(match command.status().doing("reach the remote")? {
        status if status.success() => Ended::Well,
        _ if service == "git-receive-pack" => Ended::InPush,
        _ => Ended::InFetch,
    })
}

fn helper(transport: &str, remote: &str, address: &str) -> Command {
    let mut command = Command::new("git");
    command.arg(format!("remote-{transport}")).args([remote, address]);
    command
}

/// Answers git until it names the service that it wants. From then on it talks to that service.
fn await_connect() -> Result<Option<String>> {
    loop {
        let line = next_line()?.unwrap_or_default();
        match line.strip_prefix(b"connect ") {
            Some(service) => return reply("\n").map(|()| String::from_utf8(service.into()).ok()),
            None if line == b"capabilities" => reply("connect\n\n")?,
            None if line.is_empty() => return Ok(None),
            None => return Err(Error::new("git asked for something other than a connection")),
        }
    }
}

fn ssh_command() -> OsString {
    let setting = || git(["config", "core.sshCommand"].map(OsStr::new)).ok().map(OsString::from);
    let program = || env::var_os("GIT_SSH").map(|program| shell_word(program.as_bytes()).into());
    env::var_os("GIT_SSH_COMMAND").or_else(setting).or_else(program).unwrap_or("ssh".into())
}
