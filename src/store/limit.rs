//! How much content a project's state may have, and how much it has.
//!
//! Measuring visits every file, which no ordinary write should wait for. So writes are added to an
//! estimate that errs on the high side and outlives the daemon, and only an estimate that reaches
//! the limit is checked against the disk.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;

const LIMIT: &str = "limit.json";
const USAGE: &str = "usage.json";
const FORMAT: u32 = 1;
const DEFAULT: u64 = 50 << 30;
/// The saved estimate runs ahead by this part of the limit, so that it is seldom written.
const AHEAD: u64 = 1024;
/// A measurement that takes longer stands for ten times as long as it took.
const SLOW: Duration = Duration::from_millis(50);

pub struct Limit {
    state: PathBuf,
    /// The directories in it that count.
    counted: Vec<PathBuf>,
    bytes: u64,
    estimate: Option<u64>,
    saved: u64,
    /// What a slow measurement found, and until when it stands.
    measured: Option<(u64, Instant)>,
    pub has_refused: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    v: u32,
    bytes: u64,
}

fn json(bytes: u64) -> Vec<u8> {
    serde_json::to_vec(&Saved { v: FORMAT, bytes }).expect("it has only numbers")
}

fn parse(json: &[u8]) -> Option<u64> {
    serde_json::from_slice(json).ok().filter(|it: &Saved| it.v == FORMAT).map(|it| it.bytes)
}

pub(super) fn on_disk(file: &Metadata) -> u64 {
    file.len().min(file.blocks() * 512)
}

/// The bytes of the files in a directory, at any depth. What goes meanwhile counts for nothing.
pub fn bytes_in(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let bytes = |entry: fs::DirEntry| match entry.metadata() {
        Ok(it) if it.is_dir() => bytes_in(&entry.path()),
        file => file.map_or(0, |it| on_disk(&it)),
    };
    entries.map(bytes).sum()
}

impl Limit {
    pub fn read(state: &Path, counted: Vec<PathBuf>) -> Result<Self> {
        let path = state.join(LIMIT);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => DEFAULT,
            json => parse(&json.doing(format_args!("read {}", show(&path)))?).ok_or_else(|| {
                Error::new(format_args!("{} has an unknown format", show(&path)))
                    .hint("remove it, and set the limit again with `holdfs gc --limit SIZE`")
            })?,
        };
        let estimate = fs::read(state.join(USAGE)).ok().and_then(|json| parse(&json));
        let (state, saved) = (state.into(), estimate.unwrap_or(0));
        Ok(Self { state, counted, bytes, estimate, saved, measured: None, has_refused: false })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn set(&mut self, bytes: u64) -> io::Result<()> {
        own_files::replace_durably(&self.state.join(LIMIT), &json(bytes))?;
        self.bytes = bytes;
        Ok(())
    }

    pub fn is_reached(&mut self) -> bool {
        if self.estimate.is_some_and(|it| it < self.bytes) {
            return false;
        }
        if let Some((used, _)) = self.measured.filter(|(_, until)| Instant::now() < *until) {
            return used >= self.bytes;
        }
        let start = Instant::now();
        let used = self.counted.iter().map(|dir| bytes_in(dir)).sum();
        let took = start.elapsed();
        self.measured = (took > SLOW).then(|| (used, Instant::now() + took * 10));
        // Otherwise each command would measure again, until a view happens to write.
        if self.estimate.is_none() && used > 0 {
            self.save_estimate(used);
        }
        (self.estimate, self.saved) = (Some(used), 0);
        used >= self.bytes
    }

    /// The state is about to grow by at most `bytes`.
    pub fn charge(&mut self, bytes: u64) {
        let Some(estimate) = self.estimate.as_mut().filter(|_| bytes > 0) else { return };
        *estimate = estimate.saturating_add(bytes);
        if *estimate > self.saved {
            self.saved = estimate.saturating_add(self.bytes / AHEAD);
            self.save_estimate(self.saved);
        }
    }

    /// An estimate that is lost is measured again, and one that is old only delays that.
    fn save_estimate(&self, bytes: u64) {
        if let Err(error) = own_files::replace(&self.state.join(USAGE), &json(bytes)) {
            log::warn!("cannot save {USAGE}: {error}");
        }
    }

    /// Has the next question answered from the disk.
    pub fn forget(&mut self) {
        (self.estimate, self.measured) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/limit-v1");
        let limit = Limit::read(&sample, Vec::new()).unwrap();
        assert_eq!((limit.bytes, limit.estimate), (1 << 30, Some(1 << 20)));
    }

    #[test]
    fn a_first_measurement_is_kept() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("blob"), "123").unwrap();
        let open = || Limit::read(state.path(), vec![state.path().into()]).unwrap();
        assert!(!open().is_reached());
        assert_eq!(open().estimate, Some(3));
    }

    #[test]
    fn the_estimate_outlives_a_daemon_and_only_the_disk_refuses() {
        let state = tempfile::tempdir().unwrap();
        let store = state.path().join("store");
        fs::create_dir(&store).unwrap();
        let open = || Limit::read(state.path(), vec![store.clone()]).unwrap();
        let mut limit = open();
        limit.set(10).unwrap();
        assert!(!limit.is_reached());
        limit.charge(10);
        assert!(!open().is_reached());
        fs::write(store.join("blob"), "0123456789").unwrap();
        assert!(open().is_reached());
    }
}
