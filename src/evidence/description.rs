//! What a bundle says of itself, and the names of its members. No name comes from the project.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::manifest;
use crate::content::is_sparse_digest;
use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::version::{Hash, Side, Version, hex};

pub const FORMAT: &str = "holdfs-bundle";
pub const VERSION: u32 = 2;
/// A bundle with no gathered line keeps this version, so that holdfs 0.1 can check it.
pub const FIRST_VERSION: u32 = 1;

pub const DESCRIPTION: &str = "bundle.json";
pub const JOURNAL: &str = "journal.jsonl";
pub const CHECKPOINTS: &str = "checkpoints.ndjson";
pub const LEFT_OUT: &str = "left-out.jsonl";
pub const REPORT: &str = "report.html";
const PACKED: &str = ".packed";
pub const REQUIRED: [&str; 7] =
    [DESCRIPTION, JOURNAL, CHECKPOINTS, LEFT_OUT, REPORT, manifest::NAME, manifest::SIGNATURE];

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub format: String,
    pub version: u32,
    /// The version of the program that exported it.
    pub holdfs: String,
    pub exported: Timestamp,
    pub machine: String,
    pub project: String,
    pub run: u64,
    /// The `run` field of its records.
    pub mount: u64,
    pub view: Side,
    /// Whether the journal has the run's end.
    pub ended: bool,
    pub records: Stretch,
    /// The run's changes that were in the queue.
    pub held: Vec<Waiting>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub first: u64,
    pub last: u64,
    /// The hash of the record before the first.
    #[serde(with = "hex")]
    pub prev: Hash,
    #[serde(with = "hex")]
    pub head: Hash,
}

impl Stretch {
    pub fn count(&self) -> usize {
        (self.last + 1 - self.first) as usize
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub change: String,
    pub path: RelPath,
    pub rule: String,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// Sparse content is in a bundle in its packed form.
pub fn content(hash: &Hash) -> String {
    let ending = if is_sparse_digest(hash) { PACKED } else { "" };
    format!("content/{hash}{ending}")
}

pub fn recording(jail: u64) -> String {
    format!("terminal/{jail}.cast")
}

/// The member that a record describes, with the hash that it must have.
pub fn attachment(Record { seq, event, .. }: &Record) -> Option<(String, Hash)> {
    let name = match event.op {
        Op::Boundary => format!("mounts/{seq}.txt"),
        Op::Rules => format!("rules/{seq}.ron"),
        Op::Recording => recording(event.jail?),
        _ => return None,
    };
    Some((name, event.content_hash()?))
}

/// Whether a bundle of this version can have a member of this name.
pub fn is_member(name: &str) -> bool {
    let numbered = |file: &str, ending| {
        let number = file.strip_suffix(ending);
        number.is_some_and(|it| it.parse::<u64>().is_ok_and(|number| number.to_string() == it))
    };
    match name.split_once('/') {
        None => REQUIRED.contains(&name),
        Some(("content", file)) => {
            Hash::from_hex(file.trim_end_matches(PACKED)).is_ok_and(|hash| content(&hash) == name)
        }
        Some(("mounts", file)) => numbered(file, ".txt"),
        Some(("rules", file)) => numbered(file, ".ron"),
        Some(("terminal", file)) => numbered(file, ".cast"),
        Some(_) => false,
    }
}
