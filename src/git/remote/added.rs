//! Remembers the remotes that a view has added, and that no person has agreed to use.
//!
//! A new remote lands unasked, so a name in a profile could come to mean the agent's own server.
//! The marks are shared by all projects, because linked work trees share one configuration.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Doing, Result};
use crate::git::config::{self, Key};
use crate::own_files;
use crate::project;

/// The mark of one name with one URL. It is an empty file.
pub struct Added(PathBuf);

impl Added {
    /// `url` is as the configuration has it.
    pub fn mark_of(name: &[u8], url: &[u8]) -> Result<Self> {
        Ok(Self::within(&project::states()?.join(".added-remotes"), name, url))
    }

    fn within(dir: &Path, name: &[u8], url: &[u8]) -> Self {
        Self(dir.join(blake3::hash(&[name, b"\0", url].concat()).to_hex().as_str()))
    }

    pub fn is_set(&self) -> Result<bool> {
        self.0.try_exists().doing("tell whether a view added the remote")
    }

    /// A person has agreed to use the remote.
    pub fn clear(&self) -> Result<()> {
        match own_files::remove(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.doing("keep your answer"),
        }
    }

    fn set(&self) -> io::Result<()> {
        own_files::make_dir(self.0.parent().expect("it is in a directory"))?;
        own_files::replace_durably(&self.0, b"")
    }
}

/// Marks the remotes that the text `new` adds to `old`. This comes before `new` lands unasked.
pub fn note_added(old: &[u8], new: &[u8]) -> io::Result<()> {
    let old = config::entries(old).unwrap_or_default();
    let new = config::entries(new)
        .map_err(|line| io::Error::other(format!("line {line} of git's config is not valid")))?;
    for entry in new.iter().filter(|entry| entry.0.is("remote.*.url") && !old.contains(entry)) {
        if let (Key { subsection: Some(name), .. }, Some(url)) = entry {
            Added::mark_of(name, url).map_err(io::Error::other)?.set()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_in_the_first_format_counts_for_its_name_and_url() {
        let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/added-remotes-v1"));
        let is_set = |name| Added::within(sample, name, b"git@example.test:team/app.git").is_set();
        assert!(is_set(b"fork").unwrap() && !is_set(b"origin").unwrap());
    }
}
