//! Reaches a remote that is not granted as git itself would, with only what the jail has.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::{git, next_line, reply, unquote};
use crate::error::{Doing, Error, Result};
use crate::git::remote::Address;
use crate::text::shell_word;

pub enum Ended {
    Well,
    /// It failed. Another helper does not tell what it was doing, which counts as a fetch.
    InFetch,
    InPush,
}

/// What git wants at the other end.
struct Connect {
    service: String,
    /// The shell command that `--upload-pack`, `--receive-pack` or a setting gives for the service.
    program: Option<String>,
}

pub fn serve(remote: &str, url: &str) -> Result<Ended> {
    let (mut command, service) = match Address::parse(url)? {
        Address::Http => (helper("http", remote, url), String::new()),
        Address::Other(name) => {
            let address = url.strip_prefix(&format!("{name}::")).unwrap_or(url);
            (helper(&name, remote, address), String::new())
        }
        Address::Ssh(ssh) => {
            let Some(Connect { service, program }) = await_connect()? else {
                return Ok(Ended::Well);
            };
            (ssh.command(ssh_command(), program.as_ref().unwrap_or(&service)), service)
        }
        Address::Path(path) => {
            let Some(Connect { service, program }) = await_connect()? else {
                return Ok(Ended::Well);
            };
            let program = program.unwrap_or_else(|| service.replacen("git-", "git ", 1));
            let mut command = Command::new("/bin/sh");
            command.args(["-c", &format!(r#"{program} "$@""#), "sh"]).arg(path);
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
fn await_connect() -> Result<Option<Connect>> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut program = None;
    loop {
        let line = next_line()?.unwrap_or_default();
        if let Some(value) = line.strip_prefix(b"option servpath ") {
            program = Some(text(&unquote(value)));
            reply("ok\n")?;
            continue;
        }
        match line.strip_prefix(b"connect ") {
            Some(service) => {
                reply("\n")?;
                return Ok(Some(Connect { service: text(service), program }));
            }
            None if line == b"capabilities" => reply("connect\noption\n\n")?,
            // Git applies the others itself once it is connected.
            None if line.starts_with(b"option ") => reply("unsupported\n")?,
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
