//! Who the agent is in the jail: its account, its private home and its name in git.
//!
//! All of it goes in the jail's own `/etc`. The private home is the agent's, and holdfs neither
//! reads nor writes anything in it.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;

use super::HOME;
use super::layout::{Entry, Layout};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::project::{self, Project};

pub const GIT_CONFIG: &str = "/etc/gitconfig";

/// Root's id in the jail. Without capabilities, id 0 could not make a nested user namespace.
const ROOT_INSIDE: u32 = 1000;

pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    pub fn of_user() -> Self {
        let inside = |id| if id == 0 { ROOT_INSIDE } else { id };
        let is_free = |name: &String| {
            !["", "root", "nobody"].contains(&&**name)
                && name.chars().all(crate::mounts::is_key_char)
        };
        Self {
            name: env::var("USER").ok().filter(is_free).unwrap_or_else(|| "agent".into()),
            uid: inside(rustix::process::getuid().as_raw()),
            gid: inside(rustix::process::getgid().as_raw()),
        }
    }

    pub fn add(&self, layout: &mut Layout) {
        let Self { name, uid, gid } = self;
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        // What other users own belongs to 65534 in the jail.
        let passwd = format!(
            "{name}:x:{uid}:{gid}:{name}:{HOME}:/bin/sh\nroot:x:0:0:root:/:/bin/false\n\
             nobody:x:65534:65534:nobody:/:/bin/false\n"
        );
        for (file, text) in [
            ("/etc/passwd", passwd),
            ("/etc/group", format!("{name}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n")),
            ("/etc/hosts", format!("127.0.0.1 localhost {host}\n::1 localhost\n")),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ] {
            layout.put(file, Entry::Text(text.into()));
        }
    }
}

/// Makes the private home of a preset, if need be, and says where it is on the host.
pub fn private_home(project: &Project, preset: Option<&str>) -> Result<PathBuf> {
    let home = project.homes_dir().join(preset.unwrap_or("default"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&home);
    made.doing(format_args!("create the private home {}", show(&home))).map(|()| home)
}

/// A git configuration with the user's name and email, and nothing else of theirs.
pub fn git_config(project: &Project) -> Result<Vec<u8>> {
    let home = project::home();
    let files = match env::var_os("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![Some(file.into())],
        None => vec![
            project::xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/config")),
            home.as_ref().map(|home| home.join(".gitconfig")),
        ],
    };
    let files = files.into_iter().flatten().filter(|file: &PathBuf| file.is_file());
    let files = files.map(|file| Metadata::from(gix_config::Source::User).at(file));
    // Only the name of the git directory is used, to match `includeIf "gitdir:..."`.
    let git_dir = project.root.join(".git");
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: home.as_deref(), ..Default::default() },
        includes::conditional::Context { git_dir: Some(&git_dir), branch_name: None },
    );
    let options = init::Options { includes, ..Default::default() };
    let config = gix_config::File::from_paths_metadata(files, options).map_err(|error| {
        Error::new(format_args!("cannot read your git configuration: {error}"))
            .hint("`git config --global --includes --list` shows where it is wrong")
    })?;
    let mut text = b"[user]\n".to_vec();
    for key in ["name", "email"] {
        if let Some(value) = config.as_ref().and_then(|it| it.string(&*format!("user.{key}"))) {
            text.extend(format!("\t{key} = \"").bytes());
            text.extend(value.iter().flat_map(|byte| match byte {
                b'"' => b"\\\"",
                b'\\' => b"\\\\",
                b'\n' => b"\\n",
                other => std::slice::from_ref(other),
            }));
            text.extend(b"\"\n");
        }
    }
    Ok(text)
}
