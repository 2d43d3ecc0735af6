//! Versions that wait in the queue though no view shows them: a save that could not be merged with
//! a later one, or an old version that a person has asked for. The store has their content.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::Edit;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::journal::Process;
use crate::own_files;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::version::{Side, Version};

const FORMAT: u32 = 1;

/// One version of a file, with what a change needs to know of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shelved {
    pub path: RelPath,
    /// The real version that it replaces.
    pub base: Option<Version>,
    pub version: Version,
    pub rule: Arc<RuleInfo>,
    pub process: Option<Arc<Process>>,
    /// An editor saved it, so its next save is merged with it. No other version is.
    pub is_save: bool,
}

pub struct Shelf {
    file: PathBuf,
    /// The oldest first.
    versions: Vec<Shelved>,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    shelved: T,
}

impl Shelved {
    pub fn edit(&self) -> Edit {
        let edit =
            Edit::new(Side::PERSON, &self.path, self.base, Some(self.version), self.rule.clone());
        Edit { process: self.process.clone(), shelved: true, ..edit }
    }

    pub fn is(&self, edit: &Edit) -> bool {
        (&self.path, self.base, Some(self.version)) == (&edit.path, edit.old, edit.new)
    }
}

impl Shelf {
    pub fn open(dir: &Path) -> Result<Self> {
        let file = dir.join("shelf.json");
        let json = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { file, versions: Vec::new() });
            }
            json => json.doing(format_args!("read {}", show(&file)))?,
        };
        match serde_json::from_slice(&json) {
            Ok(Saved { version: FORMAT, shelved }) => Ok(Self { file, versions: shelved }),
            _ => Err(Error::new(format_args!("{} has an unknown format", show(&file))).hint(
                "upgrade holdfs, or move that file away; `holdfs restore PATH` still has its versions",
            )),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Shelved> {
        self.versions.iter()
    }

    pub fn saves_of<'a>(
        &'a self,
        path: &'a RelPath,
    ) -> impl DoubleEndedIterator<Item = &'a Shelved> {
        self.iter().filter(move |one| one.is_save && one.path == *path)
    }

    /// Takes off the versions for which `goes` holds, and adds `new`. On an error nothing changes.
    pub fn update(
        &mut self,
        goes: impl Fn(&Shelved) -> bool,
        new: impl IntoIterator<Item = Shelved>,
    ) -> io::Result<()> {
        let mut versions = Vec::from_iter(self.iter().filter(|one| !goes(one)).cloned());
        let mut is_changed = versions.len() < self.versions.len();
        for one in new {
            let edit = one.edit();
            versions.retain(|other| !other.is(&edit));
            versions.push(one);
            is_changed = true;
        }
        if is_changed {
            let json = serde_json::to_vec(&Saved { version: FORMAT, shelved: &versions })?;
            own_files::replace_durably(&self.file, &json)?;
            self.versions = versions;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_later_one_is_refused() {
        let (dir, sample) =
            (tempfile::tempdir().unwrap(), include_str!("../../fixtures/shelf-v1.json"));
        fs::write(dir.path().join("shelf.json"), sample).unwrap();
        let edits = Vec::from_iter(Shelf::open(dir.path()).unwrap().iter().map(Shelved::edit));
        assert_eq!(edits[0].path.to_string(), "Makefile");
        assert_eq!(edits[0].new.unwrap().blake3, blake3::hash(b"one\n"));

        let later = sample.replacen("\"version\":1", "\"version\":2", 1);
        fs::write(dir.path().join("shelf.json"), later).unwrap();
        assert!(Shelf::open(dir.path()).is_err());
    }
}
