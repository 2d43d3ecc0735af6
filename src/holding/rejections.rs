//! The latest rejections, kept so that a jail can tell its agent why a file went. The journal has
//! them too, but a jail's question must not make the daemon read that.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::path::RelPath;
use crate::{mask, own_files};

const FORMAT: u32 = 1;
const MOST_KEPT: usize = 100;
const MOST_PATHS: usize = 50;
const MOST_CHARACTERS: usize = 1000;
/// Of the rejections from before a run, its jail is told of so many, and of none older than this.
const MOST_EARLIER: usize = 10;
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Why a person has rejected something, in their own words.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Reason(String);

impl FromStr for Reason {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("it is empty; say why, or leave the option out".into()),
            text if text.chars().count() > MOST_CHARACTERS => {
                Err(format!("a reason has at most {MOST_CHARACTERS} characters; shorten it"))
            }
            text => Ok(Self(text.into())),
        }
    }
}

impl TryFrom<String> for Reason {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Reason {
    /// As it may be stored: without the values of the variables that were passed to a jail.
    pub fn masked(&self) -> String {
        mask::text(&self.0).into()
    }
}

/// What one command has rejected.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rejection {
    /// The `seq` of its last record.
    pub seq: u64,
    pub time: Timestamp,
    /// The first few.
    pub paths: Vec<RelPath>,
    pub path_count: usize,
    pub reason: Option<String>,
}

impl Rejection {
    pub fn new(seq: u64, paths: &[&RelPath], reason: Option<&Reason>) -> Self {
        Self {
            seq,
            time: Timestamp::now(),
            paths: paths.iter().take(MOST_PATHS).map(|path| mask::path(path)).collect(),
            path_count: paths.len(),
            reason: reason.map(Reason::masked),
        }
    }

    /// Those of `all` that the jail with this number is told of, the oldest first.
    pub fn for_jail(all: &[Self], number: u64, now: Timestamp) -> Vec<Self> {
        let own = all.iter().rev().take_while(|one| one.seq > number).count();
        let (earlier, own) = all.split_at(all.len() - own);
        let earlier = earlier[earlier.len().saturating_sub(MOST_EARLIER)..].iter();
        earlier.filter(|one| now.duration_since(one.time) < RECENT).chain(own).cloned().collect()
    }
}

pub struct Rejections {
    file: PathBuf,
    /// The oldest first.
    kept: VecDeque<Rejection>,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    rejections: T,
}

impl Rejections {
    /// A file that cannot be read counts as empty, since nothing depends on it but a message.
    pub fn open(dir: &Path) -> Self {
        let file = dir.join("rejections.json");
        let kept = match serde_json::from_slice(&fs::read(&file).unwrap_or_default()) {
            Ok(Saved { version: FORMAT, rejections }) => rejections,
            _ => VecDeque::new(),
        };
        Self { file, kept }
    }

    pub fn all(&self) -> Vec<Rejection> {
        self.kept.iter().cloned().collect()
    }

    /// A failure to save is only a warning, since a rejection must work on a full disk.
    pub fn add(&mut self, rejection: Rejection) {
        self.kept.push_back(rejection);
        self.kept.drain(..self.kept.len().saturating_sub(MOST_KEPT));
        let json = serde_json::to_vec(&Saved { version: FORMAT, rejections: &self.kept });
        let json = json.map_err(io::Error::from);
        if let Err(error) = json.and_then(|json| own_files::replace(&self.file, &json)) {
            log::warn!("cannot write {}: {error}", show(&self.file));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() {
        let dir = tempfile::tempdir().unwrap();
        let sample = include_bytes!("../../fixtures/rejections-v1.json");
        fs::write(dir.path().join("rejections.json"), sample).unwrap();
        let [one] = &Rejections::open(dir.path()).all()[..] else { panic!("it has one") };
        assert_eq!(one.paths[0].to_string(), "Dockerfile");
        assert_eq!(one.reason.as_deref(), Some("Keep the base image."));
    }

    #[test]
    fn a_jail_is_told_of_its_own_rejections_and_of_a_few_recent_ones() {
        let (dir, path) = (tempfile::tempdir().unwrap(), RelPath::new("Makefile").unwrap());
        let mut rejections = Rejections::open(dir.path());
        (1..=120).for_each(|seq| rejections.add(Rejection::new(seq, &[&path; 60], None)));
        let all = Rejections::open(dir.path()).all();
        assert_eq!((all.len(), all[0].paths.len(), all[0].path_count), (100, 50, 60));
        let told =
            |now| Vec::from_iter(Rejection::for_jail(&all, 100, now).iter().map(|one| one.seq));
        assert_eq!(told(Timestamp::now()), Vec::from_iter(91..=120));
        assert_eq!(told(Timestamp::now() + RECENT), Vec::from_iter(101..=120));
    }

    #[test]
    fn the_daemon_takes_no_reason_that_is_empty_or_too_long() {
        let parses = |text: &str| serde_json::from_value::<Reason>(text.into()).is_ok();
        assert!(parses(&"é".repeat(1000)) && !parses(&"é".repeat(1001)) && !parses(" \n"));
    }
}
