//! How much content a project's state may have, and how much it has.
//!
//! Measuring visits every file, which no ordinary write should wait for. So writes are added to an
//! estimate that errs on the high side and outlives the daemon, and only an estimate that reaches
//! the limit is checked against the disk. The journal counts too, and knows its own size.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::{journal, own_files};

const LIMIT: &str = "limit.json";
const USAGE: &str = "usage.json";
const FORMAT: u32 = 1;
const DEFAULT: u64 = 50 << 30;
/// The saved estimate runs ahead by this part of the limit, so that it is seldom written.
const AHEAD: u64 = 1024;
/// A measurement that takes longer stands for ten times as long as it took.
const SLOW: Duration = Duration::from_millis(50);
/// A slow measurement of fewer bytes than this was only kept waiting, and the next will be quick.
const LITTLE: u64 = 16 << 20;

pub struct Limit {
    state: PathBuf,
    /// The directories in it that count.
    counted: Vec<PathBuf>,
    journal: journal::Size,
    bytes: u64,
    estimate: Option<u64>,
    saved: u64,
    /// What a slow measurement found, and until when it stands.
    measured: Option<(u64, Instant)>,
    /// The sum of all charges.
    charged: u64,
    has_refused: bool,
}

/// A walk over the directories that count.
pub struct Measurement {
    counted: Vec<PathBuf>,
    charged_before: u64,
    used: u64,
    took: Duration,
}

impl Measurement {
    pub fn run(&mut self) {
        let start = Instant::now();
        self.used = self.counted.iter().map(|dir| bytes_in(dir)).sum();
        self.took = start.elapsed();
    }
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
    serde_json::from_slice(json)
        .ok()
        .filter(|saved: &Saved| saved.v == FORMAT)
        .map(|saved| saved.bytes)
}

pub(super) fn on_disk(file: &Metadata) -> u64 {
    file.len().min(file.blocks() * 512)
}

/// The bytes of the files in a directory, at any depth. What goes meanwhile counts for nothing.
pub fn bytes_in(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let bytes = |entry: fs::DirEntry| match entry.metadata() {
        Ok(meta) if meta.is_dir() => bytes_in(&entry.path()),
        file => file.map_or(0, |meta| on_disk(&meta)),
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
        Ok(Self {
            state,
            counted,
            journal: journal::Size::default(),
            bytes,
            estimate,
            saved,
            measured: None,
            charged: 0,
            has_refused: false,
        })
    }

    /// Counts the journal too. The limit never refuses a record, but records leave less for content.
    #[must_use]
    pub fn with_journal(self, journal: journal::Size) -> Self {
        Self { journal, ..self }
    }

    /// What the journal leaves of the limit.
    fn room(&self) -> u64 {
        self.bytes.saturating_sub(self.journal.bytes())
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
        if let Some(mut measurement) = self.measurement() {
            measurement.run();
            return self.accept(measurement) >= self.room();
        }
        let is_below = self.estimate.is_some_and(|estimate| estimate < self.room());
        !is_below && self.measured.is_some_and(|(used, _)| used >= self.room())
    }

    /// The look at the disk that [`Self::is_reached`] needs now, if any. It can run under no lock.
    pub fn measurement(&self) -> Option<Measurement> {
        let is_below = self.estimate.is_some_and(|estimate| estimate < self.room());
        let is_measured = self.measured.is_some_and(|(_, until)| Instant::now() < until);
        (!is_below && !is_measured).then(|| self.new_measurement())
    }

    pub fn new_measurement(&self) -> Measurement {
        let (counted, charged_before) = (self.counted.clone(), self.charged);
        Measurement { counted, charged_before, used: 0, took: Duration::ZERO }
    }

    /// Makes a measurement the estimate, with what has been charged since it began. Returns that.
    pub fn accept(&mut self, measurement: Measurement) -> u64 {
        let Measurement { charged_before, used, took, .. } = measurement;
        let used = used.saturating_add(self.charged.wrapping_sub(charged_before));
        self.measured = (took > SLOW && used > LITTLE).then(|| (used, Instant::now() + took * 10));
        // Otherwise each command would measure again, until a view happens to write.
        if self.estimate.is_none_or(|estimate| used < estimate) && used > 0 {
            self.save_estimate(used);
        }
        (self.estimate, self.saved) = (Some(used), 0);
        used
    }

    /// Whether a write has been refused for the limit.
    pub fn has_refused(&self) -> bool {
        self.has_refused
    }

    pub fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    /// The state is about to grow by at most `bytes`.
    pub fn charge(&mut self, bytes: u64) {
        self.charged = self.charged.wrapping_add(bytes);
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
