//! The branches that this project's jails have made on remotes. Only those may be pushed by force.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::path::RelPath;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By URL, as it is shown.
    branches: BTreeMap<String, BTreeSet<RelPath>>,
}

/// Those of one remote.
pub struct Made {
    file: PathBuf,
    url: String,
}

impl Made {
    pub fn at(state: &Path, url: String) -> Self {
        Self { file: state.join("pushed.json"), url }
    }

    pub fn has(&self, name: &RelPath) -> Result<bool> {
        Ok(self.read()?.branches.get(&self.url).is_some_and(|names| names.contains(name)))
    }

    pub fn add(&self, name: &RelPath) -> Result<()> {
        self.change(|names| names.insert(name.clone()))
    }

    /// Forgets those that the remote has lost, since somebody else may take their names.
    pub fn keep_only(&self, is_there: impl Fn(&RelPath) -> bool) -> Result<()> {
        self.change(|names| {
            let before = names.len();
            names.retain(is_there);
            names.len() < before
        })
    }

    fn read(&self) -> Result<Stored> {
        let json = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            json => json.doing(format_args!("read {}", show(&self.file)))?,
        };
        // A power loss can leave it empty.
        if json.is_empty() {
            return Ok(Stored { version: VERSION, branches: BTreeMap::new() });
        }
        let stored = serde_json::from_slice::<Stored>(&json).ok();
        stored.filter(|stored| stored.version == VERSION).ok_or_else(|| {
            Error::new(format_args!("{} has an unknown format", show(&self.file)))
                .hint("a later holdfs may have written it; upgrade holdfs")
        })
    }

    /// `edit` returns whether it has changed anything.
    fn change(&self, edit: impl FnOnce(&mut BTreeSet<RelPath>) -> bool) -> Result<()> {
        static WRITING: Mutex<()> = Mutex::new(());
        let _writing = WRITING.lock();
        let mut stored = self.read()?;
        if !edit(stored.branches.entry(self.url.clone()).or_default()) {
            return Ok(());
        }
        let replace =
            || -> io::Result<()> { own_files::replace(&self.file, &serde_json::to_vec(&stored)?) };
        replace().doing(format_args!("write {}", show(&self.file)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_and_a_later_one_is_refused() {
        let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/pushed-v1"));
        let name = RelPath::new("refs/heads/fix").unwrap();
        assert!(Made::at(sample, "git@example.test:team/app.git".into()).has(&name).unwrap());
        assert!(!Made::at(sample, "git@example.test:other.git".into()).has(&name).unwrap());

        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("pushed.json"), r#"{"version":2,"branches":{}}"#).unwrap();
        assert!(Made::at(state.path(), String::new()).has(&name).is_err());
    }
}
