//! `project.json`, which says whose a state directory is.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::identity::{Directory, Identity};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;

/// The version of the state directory's layout.
const FORMAT: u32 = 1;
pub const MANIFEST: &str = "project.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    v: u32,
    /// Where the project was last seen.
    #[serde(with = "crate::bytes")]
    pub root: PathBuf,
    /// Version 0.1 recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// The project has adopted another state in place of this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub set_aside: bool,
}

impl Manifest {
    /// For the directory that is at `root` now.
    pub fn of(root: &Path) -> Self {
        let identity = Directory::at(root).map(|directory| directory.identity);
        Self { v: FORMAT, root: root.into(), identity, set_aside: false }
    }

    pub fn read(state: &Path) -> Result<Option<Self>> {
        let path = state.join(MANIFEST);
        let what = format!("read {}", show(&path));
        let manifest: Self = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => serde_json::from_slice(&text.doing(&what)?).doing(&what)?,
        };
        if manifest.v != FORMAT {
            let found = format!("{} has format {}, not {FORMAT}", show(state), manifest.v);
            return Err(Error::new(found).hint("use the version of holdfs that wrote it"));
        }
        Ok(Some(manifest))
    }

    pub fn write(&self, state: &Path) -> io::Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        own_files::replace_durably(&state.join(MANIFEST), line.as_bytes())
    }

    /// Whether `directory`, which is at this manifest's root, is the project that `state` is for.
    pub fn is_for(&self, state: &Path, directory: &Directory) -> bool {
        !self.set_aside
            && match &self.identity {
                Some(identity) => directory.is_still(identity),
                None => !is_younger_than_state(directory, state),
            }
    }
}

/// All that tells a project from its successor if no identity is recorded: a directory that was
/// made after the state is not the one that the state was made for.
fn is_younger_than_state(directory: &Directory, state: &Path) -> bool {
    let compare = || {
        let made = fs::metadata(state.join(MANIFEST)).ok()?.created().ok()?;
        let made = Timestamp::try_from(made).ok()?;
        // A state that is younger than its own journal was restored, and so probably was the project.
        let is_original = made <= first_record_time(state)?;
        Some(is_original && directory.keeps_birth_time && directory.identity.born? > made)
    };
    compare().unwrap_or(false)
}

fn first_record_time(state: &Path) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Record {
        time: Timestamp,
    }
    let open = |name| File::open(state.join("journal").join(name));
    // Once gc has dropped the first record, the first checkpoint is the closest in time.
    let segment = open("0000000000000001.jsonl").or_else(|_| open("checkpoints.ndjson")).ok()?;
    let line = BufReader::new(segment).lines().next()?.ok()?;
    serde_json::from_str::<Record>(&line).ok().map(|record| record.time)
}
