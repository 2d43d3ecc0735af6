//! Who the agent is in the jail: its account and its private home.
//!
//! The account goes in the jail's own `/etc`. The private home is the agent's. Only
//! `agent_config` reads or writes anything in it.

use std::env;
use std::path::PathBuf;

use super::HOME;
use super::layout::{Entry, Layout};
use super::network::RESOLVER;
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::own_files;
use crate::project::Project;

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

    /// Agents take the shell for their commands from the passwd entry.
    pub fn add(&self, layout: &mut Layout, shell: Option<&str>) {
        let shell = shell.filter(|it| !it.contains([':', '\n'])).unwrap_or("/bin/sh");
        let Self { name, uid, gid } = self;
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        // What other users own belongs to 65534 in the jail.
        let passwd = format!(
            "{name}:x:{uid}:{gid}:{name}:{HOME}:{shell}\nroot:x:0:0:root:/:/bin/false\n\
             nobody:x:65534:65534:nobody:/:/bin/false\n"
        );
        for (file, text) in [
            ("/etc/passwd", passwd),
            ("/etc/group", format!("{name}:x:{gid}:\nroot:x:0:\nnogroup:x:65534:\n")),
            ("/etc/hosts", format!("127.0.0.1 localhost {host}\n::1 localhost\n")),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
            // With no `search`, the domain of the machine's name would be tried after each name.
            ("/etc/resolv.conf", format!("nameserver {RESOLVER}\nsearch .\n")),
        ] {
            layout.put(file, Entry::Text(text.into()));
        }
    }
}

/// Makes the private home of a preset, if need be, and says where it is on the host.
pub fn private_home(project: &Project, preset: Option<&str>) -> Result<PathBuf> {
    let home = project.private_home(preset.unwrap_or("default"));
    let made = own_files::make_dir(&home);
    made.doing(format_args!("create the private home {}", show(&home))).map(|()| home)
}
