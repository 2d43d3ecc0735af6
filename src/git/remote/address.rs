//! What kind of place a remote's URL names. See "Git URLs" in `git-fetch(1)`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Command;

use percent_encoding::percent_decode_str;

use super::without_secrets;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Http,
    Ssh(Ssh),
    Path(PathBuf),
    /// The name of some other transport.
    Other(String),
}

/// None of its parts can pass for an option.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ssh {
    /// `[USER@]HOST`
    destination: String,
    port: Option<u16>,
    path: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = || Error::new(format_args!("{} is not a valid URL", without_secrets(url)));
        if url.is_empty() || url.starts_with('-') || url.contains(char::is_control) {
            return Err(invalid());
        }
        let in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
        let (scheme, rest) = url.split_at(url.find(|c| !in_scheme(c)).unwrap_or(url.len()));
        if !scheme.is_empty() && rest.starts_with("::") {
            return Ok(Self::Other(scheme.into()));
        }
        let Some(rest) = rest.strip_prefix("://").filter(|_| !scheme.is_empty()) else {
            let is_ssh = url.split('/').next().is_some_and(|start| start.contains(':'));
            if is_ssh {
                return Ssh::like_scp(url).map(Self::Ssh).ok_or_else(invalid);
            }
            return Ok(Self::Path(url.into()));
        };
        Ok(match scheme {
            "http" | "https" => Self::Http,
            "ssh" | "git+ssh" | "ssh+git" => Self::Ssh(Ssh::from_url(rest).ok_or_else(invalid)?),
            "file" => {
                let path = percent_decode_str(&rest[rest.find('/').ok_or_else(invalid)?..]);
                Self::Path(OsString::from_vec(path.collect()).into())
            }
            _ => Self::Other(scheme.into()),
        })
    }
}

impl Ssh {
    fn like_scp(url: &str) -> Option<Self> {
        let (host, path) = match url.split_once("]:").filter(|(host, _)| host.contains('[')) {
            Some((host, path)) => (host.replacen('[', "", 1), path),
            None => url.split_once(':').map(|(host, path)| (host.into(), path))?,
        };
        match host.split_once(':').filter(|(_, port)| !port.contains(':')) {
            Some((host, port)) => Self::new(host, port, path),
            None => Self::new(&host, "", path),
        }
    }

    /// `rest` follows the scheme.
    fn from_url(rest: &str) -> Option<Self> {
        let rest = percent_decode_str(rest).decode_utf8().ok()?;
        let (authority, path) = rest.split_at(rest.find('/')?);
        let (host, port) = authority
            .rsplit_once(':')
            .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
            .unwrap_or((authority, ""));
        Self::new(&host.replace(['[', ']'], ""), port, path)
    }

    fn new(destination: &str, port: &str, path: &str) -> Option<Self> {
        let path = if path.starts_with("/~") { &path[1..] } else { path };
        let port = if port.is_empty() { None } else { Some(port.parse().ok()?) };
        let is_plain = |part: &str| {
            !part.is_empty() && !part.starts_with('-') && !part.contains(char::is_control)
        };
        (is_plain(destination) && is_plain(path)).then(|| Self {
            destination: destination.into(),
            port,
            path: path.into(),
        })
    }

    /// The command that starts `service` on the server, as git would with OpenSSH. `ssh` is a
    /// shell command.
    pub fn command(&self, mut ssh: OsString, service: &str) -> Command {
        ssh.push(r#" "$@""#);
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(ssh).args(["ssh", "-o", "SendEnv=GIT_PROTOCOL"]);
        if let Some(port) = self.port {
            command.args(["-p", &port.to_string()]);
        }
        // Git's own servers take no other quoting.
        let path = self.path.replace('\'', r"'\''").replace('!', r"'\!'");
        command.arg(&self.destination).arg(format!("{service} '{path}'"));
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `program` gives to a stand-in for ssh.
    fn arguments(program: &mut Command) -> String {
        let said = String::from_utf8(program.output().unwrap().stderr).unwrap();
        said.lines().next().unwrap().into()
    }

    #[test]
    fn ssh_gets_the_arguments_that_git_gives_it() {
        const SSH: &str = "printf '<%s>' >&2";
        for url in [
            "git@example.test:team/app.git",
            "example.test:/srv/it's here!",
            "example.test:~ann/app",
            "[example.test:2222]:app",
            "ssh://git@example.test/team/app.git",
            "ssh://git@example.test:2222/~/a%20b",
            "git+ssh://ann@[::1]:22/app",
            "ssh://[::1]/app",
        ] {
            let Ok(Address::Ssh(ssh)) = Address::parse(url) else { panic!("{url}") };
            let mut git = Command::new("git");
            git.args(["-c", "protocol.version=2", "ls-remote", url]).current_dir("/");
            git.env("GIT_SSH_COMMAND", SSH).env("GIT_SSH_VARIANT", "ssh");
            let ours = arguments(&mut ssh.command(SSH.into(), "git-upload-pack"));
            assert!(arguments(&mut git).starts_with(&ours), "{ours}");
        }
    }

    #[test]
    fn nothing_passes_for_an_option_or_for_another_kind() {
        for url in ["", "-oX:a", "ssh://-oX/a", "ssh://%2doX/a", "a:-b", "a:b\nc", "ssh://a"] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
        assert_eq!(Address::parse("ext::sh").unwrap(), Address::Other("ext".into()));
        assert_eq!(Address::parse("./a:b").unwrap(), Address::Path("./a:b".into()));
        assert_eq!(Address::parse("file:///a%20b").unwrap(), Address::Path("/a b".into()));
    }
}
