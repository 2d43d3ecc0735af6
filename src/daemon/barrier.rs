//! Waits until the core has heard of every change that the host has made so far.
//!
//! The watcher also watches a marker file of the state directory. inotify keeps events in order,
//! so once a touch of the marker has come through, every earlier change has too.

#![expect(clippy::disallowed_methods, reason = "it owns the watcher's marker in the state")]

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use crate::fs::CatchUp;

/// The marker's name in the state directory.
pub const MARKER: &str = "watcher.mark";
/// The marker's event is lost if inotify's queue is full.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Barrier {
    marker: File,
    /// Ends the watcher's rest.
    rouse: Sender<()>,
    /// Rings when the marker's event has come through. One caller waits at a time.
    passed: Mutex<Receiver<()>>,
}

impl Barrier {
    pub fn new(
        watcher: &mut RecommendedWatcher,
        path: &Path,
        rouse: Sender<()>,
        passed: Receiver<()>,
    ) -> notify::Result<Self> {
        let marker =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        watcher.watch(path, RecursiveMode::NonRecursive)?;
        Ok(Self { marker, rouse, passed: Mutex::new(passed) })
    }
}

impl CatchUp for Barrier {
    fn wait(&self) {
        let passed = self.passed.lock();
        // An earlier caller may have given up on this one.
        let _ = passed.try_recv();
        if self.marker.set_len(0).is_ok() {
            let _ = self.rouse.try_send(());
            let _ = passed.recv_timeout(PATIENCE);
        }
    }
}
