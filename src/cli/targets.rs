//! What `grant` and `revoke` act on, from the words as typed.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::paths::Paths;
use crate::daemon::Target;
use crate::error::Result;
use crate::jail::HostRule;
use crate::project::Project;

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Targets {
    /// A host, or any under `*.domain`; ports 80 and 443 unless one is given; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    net: Vec<HostRule>,
    /// A secret of the project, a directory with the secrets in it, or a path outside; may be repeated
    #[arg(long, visible_alias = "secret", value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A path if it exists or starts with `.`, `/` or `~`, and otherwise a host
    #[arg(value_name = "TARGET")]
    bare: Vec<PathBuf>,
}

impl Targets {
    /// An outside path keeps its symlinks.
    pub fn resolve(self, project: &Project) -> Result<Vec<Target>> {
        let paths = Paths::new(project)?;
        let path = |typed: &Path| {
            let home = typed.strip_prefix("~").ok().zip(std::env::home_dir());
            let typed = home.map_or_else(|| typed.into(), |(rest, home)| home.join(rest));
            Ok(paths.relative(&typed).map_or(Target::Read(paths.absolute(&typed)), Target::Secret))
        };
        // The real tree is asked, since the current directory may be in a view that is busy.
        let meant = |typed: &Path| match paths.relative(typed) {
            Ok(inside) => project.root.join(inside.as_os_str()),
            Err(_) => paths.absolute(typed),
        };
        let bare = |typed: &PathBuf| {
            if is_path(typed, &meant(typed)) {
                path(typed)
            } else {
                typed.to_string_lossy().parse().map(Target::Host)
            }
        };
        let hosts = self.net.into_iter().map(|rule| Ok(Target::Host(rule)));
        let all =
            hosts.chain(self.read.iter().map(|it| path(it))).chain(self.bare.iter().map(bare));
        let mut targets = all.collect::<Result<Vec<_>>>()?;
        targets.sort();
        targets.dedup();
        Ok(targets)
    }
}

/// Whether a word that could be a path or a host is a path. `meant` is where it would lead.
pub fn is_path(typed: &Path, meant: &Path) -> bool {
    matches!(typed.as_os_str().as_bytes(), [b'.' | b'/' | b'~', ..])
        || meant.symlink_metadata().is_ok()
}
