//! The user's own git, set apart from the project.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Doing, Error, Result};
use crate::git::config::Key;
use crate::git::remote::{Address, routes};
use crate::text::shell_word;
use crate::user_environment::UserEnvironment;
use crate::{mounts, programs};

/// The starts of the names of git's variables that are kept. The others choose a repository, or
/// turn on traces that can show a credential.
const KEPT_VARIABLES: &str = "GIT_ASKPASS GIT_CONFIG_COUNT GIT_CONFIG_GLOBAL GIT_CONFIG_KEY_ \
    GIT_CONFIG_NOSYSTEM GIT_CONFIG_SYSTEM GIT_CONFIG_VALUE_ GIT_EXEC_PATH GIT_HTTP_ GIT_PROXY_SSL_ \
    GIT_SSH GIT_SSL_";
/// The sections of the settings that say how to reach a server.
const KEPT_SECTIONS: [&str; 4] = ["credential", "http", "safe", "ssh"];
const NO_PROMPTS: [(&str, &str); 3] =
    [("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS_REQUIRE", "never"), ("GCM_INTERACTIVE", "never")];

struct Setting {
    /// It is the user's or the system's, and not the repository's.
    is_users: bool,
    key: Key,
    dotted: OsString,
    value: Vec<u8>,
}

/// It may hold credentials, so it is never shown or stored.
pub struct UserGit {
    program: PathBuf,
    variables: Vec<(OsString, OsString)>,
    /// As they were when the remote was granted.
    settings: Vec<Setting>,
}

impl UserGit {
    /// `git_dir` is the project's. It decides which of the user's conditional settings apply.
    pub fn find(root: &Path, git_dir: &Path, user: &UserEnvironment) -> Result<Self> {
        let path = search_path(root, user)?;
        let on_path = programs::first_trusted(path.iter().map(|dir| dir.join("git")), root)?;
        let program = on_path.or(programs::find_program("git", root)?).ok_or_else(|| {
            Error::new("cannot find git outside the project").hint("install git, or mend PATH")
        })?;
        let is_kept = |(name, value): &(&OsStr, &OsStr)| {
            let starts = |start: &str| name.as_bytes().starts_with(start.as_bytes());
            let mut words = value.as_bytes().split(|byte| b" :='\"".contains(byte));
            let names_project =
                words.any(|word| Path::new(OsStr::from_bytes(word)).starts_with(root));
            // A setting, such as `safe.directory`, is filtered later with those from files.
            starts("GIT_CONFIG_VALUE_")
                || !names_project && (!starts("GIT_") || KEPT_VARIABLES.split(' ').any(starts))
        };
        let mut variables: Vec<(OsString, OsString)> =
            user.iter().filter(is_kept).map(|(name, value)| (name.into(), value.into())).collect();
        variables.push(("PATH".into(), env::join_paths(path).map_err(Error::new)?));
        let mut git = Self { program, variables, settings: Vec::new() };
        git.settings = git.read_settings(git_dir)?;
        Ok(git)
    }

    /// Listing the settings runs nothing that they name.
    fn read_settings(&self, git_dir: &Path) -> Result<Vec<Setting>> {
        let mut list = Command::new(&self.program);
        list.env_clear().envs(self.variables.iter().cloned()).env("GIT_DIR", git_dir);
        list.args(["--no-pager", "config", "--list", "--show-scope", "-z"]).current_dir("/");
        let listed = list.stdin(Stdio::null()).output().doing("run git")?;
        if !listed.status.success() {
            let said = String::from_utf8_lossy(listed.stderr.trim_ascii());
            return Err(Error::new(format_args!("cannot read your git configuration: {said}"))
                .hint("`git config --list --show-scope` must work; it needs git 2.26 or later"));
        }
        let fields: Vec<_> = listed.stdout.split(|&byte| byte == 0).collect();
        let setting = |pair: &[&[u8]]| {
            let mut parts = pair[1].splitn(2, |&byte| byte == b'\n');
            let dotted = parts.next().unwrap_or_default();
            Setting {
                is_users: matches!(pair[0], b"system" | b"global" | b"command"),
                key: Key::new(dotted),
                dotted: OsStr::from_bytes(dotted).into(),
                value: parts.next().unwrap_or(b"true").into(),
            }
        };
        Ok(fields.chunks_exact(2).map(setting).collect())
    }

    /// The values of a key, from any file.
    pub fn values(&self, key: &str) -> Vec<&[u8]> {
        let key = Key::new(key.as_bytes());
        self.settings.iter().filter(|one| one.key == key).map(|one| &one.value[..]).collect()
    }

    pub fn remotes(&self) -> BTreeSet<Vec<u8>> {
        routes::names(self.settings.iter().map(|one| (&one.key, &one.value[..])))
    }

    /// Applies the longest match among the settings `key`, which is one of the two `insteadOf`s.
    pub fn rewrite(&self, url: &[u8], key: &str) -> Option<Vec<u8>> {
        let matches = self.settings.iter().filter(|one| one.key.is(key));
        let matches = matches.filter(|one| url.starts_with(&one.value));
        let best = matches.min_by_key(|one| std::cmp::Reverse(one.value.len()))?;
        Some([best.key.subsection.as_ref()?, &url[best.value.len()..]].concat())
    }

    /// Git in the scratch repository `dir`.
    pub fn command(&self, dir: &Path) -> Command {
        let mut command = Command::new(&self.program);
        self.prepare(&mut command, dir);
        command
    }

    /// The command that talks to the `git upload-pack` at `url`.
    pub fn upload_pack(&self, dir: &Path, url: &str, address: &Address) -> Command {
        let mut command = Command::new(&self.program);
        match address {
            Address::Ssh(ssh) => command = ssh.command(self.ssh(), "git-upload-pack"),
            Address::Path(path) => _ = command.arg("upload-pack").arg(path),
            Address::Http | Address::Other(_) => _ = command.args(["remote-http", url, url]),
        }
        self.prepare(&mut command, dir);
        command.env("GIT_PROTOCOL", "version=2");
        command
    }

    /// The shell command that git takes for `ssh`.
    fn ssh(&self) -> OsString {
        let variable = |wanted: &str| {
            let found = self.variables.iter().find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.clone()).filter(|value| !value.is_empty())
        };
        let setting = self.kept_settings().filter(|one| one.key.is("core.sshCommand")).last();
        variable("GIT_SSH_COMMAND")
            .or(setting.map(|one| OsStr::from_bytes(&one.value).into()))
            .or(variable("GIT_SSH").map(|program| shell_word(program.as_bytes()).into()))
            .unwrap_or("ssh".into())
    }

    fn kept_settings(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(|Setting { is_users, key, .. }| {
            *is_users
                && (KEPT_SECTIONS.iter().any(|section| key.section == section.as_bytes())
                    || key.is("core.sshCommand")
                    || key.is("core.askPass"))
        })
    }

    /// Git reads no file of the user's settings, so nothing rewrites the URL after the grant.
    fn prepare(&self, command: &mut Command, dir: &Path) {
        command.env_clear().envs(self.variables.iter().cloned()).envs(NO_PROMPTS);
        command.current_dir(dir).env("GIT_DIR", dir);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        // The hints depend on the words of git's messages.
        command.env("LANGUAGE", "en");
        command.env("GIT_CONFIG_COUNT", self.kept_settings().count().to_string());
        for (number, setting) in self.kept_settings().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{number}"), &setting.dotted);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), OsStr::from_bytes(&setting.value));
        }
    }
}

/// The directories of the user's `PATH` that a view cannot write to.
fn search_path(root: &Path, user: &UserEnvironment) -> Result<Vec<PathBuf>> {
    let views = mounts::views()?;
    let is_outside =
        |real: PathBuf| !real.starts_with(root) && mounts::view_around(&views, &real).is_none();
    let dirs = env::split_paths(user.get("PATH").unwrap_or_default());
    let dirs = dirs.chain(["/usr/bin", "/bin"].map(PathBuf::from));
    let usable = |dir: &PathBuf| {
        dir.is_absolute()
            && !dir.starts_with(root)
            && mounts::resolve(&views, dir).is_ok_and(is_outside)
    };
    Ok(dirs.filter(usable).collect())
}
