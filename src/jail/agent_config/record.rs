//! `record.json`: what earlier runs put in a private home, so that the next can tell the user's
//! part from the agent's, and need not read a file that has not changed.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::document::Table;
use super::files::Stamp;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;

const FORMAT: u32 = 1;

/// The BLAKE3 of some content.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hash(#[serde(with = "crate::version::hex")] blake3::Hash);

impl Hash {
    pub fn of(content: &[u8]) -> Self {
        Self(blake3::hash(content))
    }
}

/// The keys are names in the copy, encoded as in every format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The version of holdfs that filtered the files. Another may find other tokens.
    pub holdfs: String,
    pub files: BTreeMap<String, Copied>,
    /// The user's part of each settings file.
    pub settings: BTreeMap<String, Table>,
    /// Of the lists of what came in and what was left out.
    pub told: Option<Hash>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Copied {
    /// Of the host's file.
    pub source: Stamp,
    /// Of the filtered content. A secret has none, and no copy.
    pub blake3: Option<Hash>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<String>,
    /// Of the file in the private home, when it was last seen to have that content.
    pub placed: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    content: T,
}

/// A file that does not exist gives the default.
pub fn read<T: Default + DeserializeOwned>(path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        v: u32,
    }
    let what = format!("read {}", show(path));
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        text => text.doing(&what)?,
    };
    let damaged = |error: Error| error.hint("it is damaged; delete it, and holdfs makes it anew");
    let Version { v } = serde_json::from_slice(&text).doing(&what).map_err(damaged)?;
    if v != FORMAT {
        let found = format!("{} has format {v}, not {FORMAT}", show(path));
        return Err(Error::new(found).hint("use the version of holdfs that wrote it"));
    }
    serde_json::from_slice(&text).doing(&what).map_err(damaged)
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let write = || -> std::io::Result<()> {
        own_files::replace(path, &serde_json::to_vec(&Versioned { v: FORMAT, content })?)
    };
    write().doing(format_args!("write {}", show(path)))
}
