//! The settings that send the jail's git to holdfs's remote helper.
//!
//! They name every remote, granted or not, so that a grant can begin and end while the jail runs.
//! Each grant writes them anew, since its remote may be newer than the jail.
//!
//! So a remote that is removed or renamed keeps its old name in the jail until the next run. The
//! jail's git can use a bundle as a remote only if the file's name ends in `.bundle`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use crate::error::{Doing, Result};
use crate::git::config::{self, Key};
use crate::own_files;
use crate::project::Project;

/// The helper's path in the jail.
pub const HELPER: &str = "/run/holdfs/bin/git-remote-holdfs";
/// The jail's paths of the directory with the settings, and of their file.
pub const DIR_IN_JAIL: &str = "/run/holdfs/remotes";
pub const FILE_IN_JAIL: &str = "/run/holdfs/remotes/config";

/// The names of the remotes in these settings, but for those that the helper cannot stand in for.
pub fn names<'a>(settings: impl Iterator<Item = (&'a Key, &'a [u8])>) -> BTreeSet<Vec<u8>> {
    let is_routed = |(key, url): &(&Key, &[u8])| {
        key.is("remote.*.url") && !url.starts_with(b"git://") && !url.ends_with(b".bundle")
    };
    settings.filter(is_routed).filter_map(|(key, _)| key.subsection.clone()).collect()
}

/// Returns the directory that the jail gets.
pub fn write(project: &Project, names: &BTreeSet<Vec<u8>>) -> Result<PathBuf> {
    let mut text = Vec::new();
    for name in names {
        let key = Key { subsection: Some(name.clone()), ..Key::new(b"remote.vcs") };
        config::write(&mut text, &key, Some(b"holdfs"));
    }
    if !names.is_empty() {
        config::write(&mut text, &Key::new(b"protocol.holdfs.allow"), Some(b"always"));
        // A login shell sets a `PATH` that lacks the helper.
        let alias = format!("!{HELPER}");
        config::write(&mut text, &Key::new(b"alias.remote-holdfs"), Some(alias.as_bytes()));
    }
    let dir = project.state.join("routes");
    let replace = || -> io::Result<()> {
        own_files::make_dir(&dir)?;
        if fs::read(dir.join("config")).unwrap_or_default() != text {
            own_files::replace(&dir.join("config"), &text)?;
        }
        Ok(())
    };
    replace().doing("write the jail's list of remotes")?;
    Ok(dir)
}
