//! What the core asks of the daemon around it.

use std::sync::Arc;

use super::caller::ViewId;
use crate::content::ReadFile;
use crate::path::RelPath;

/// Work for one of the daemon's threads. [`crate::fs::background`] does most of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// A view has notices or echoes for its kernel.
    Notices(ViewId),
    /// The hash of a closed file is owed.
    Hashing,
    /// A sync of git is due, or is due sooner than it was.
    Git,
    /// The agent has written, so a savepoint is due when it pauses.
    Savepoint,
    /// Files that were read wait to be scanned.
    Scans,
    /// A path has joined the queue.
    NewlyHeld,
    /// Objects' files wait to be deleted.
    Deletions,
    /// The holding area's index is mostly history.
    Compaction,
    /// Records have begun to wait in memory for their line of the journal.
    Records,
}

/// The core calls these under its lock, so they must not wait for it.
pub trait Notifier: Send + Sync {
    /// Starts reporting the changes in a real directory. False if it cannot.
    fn watch(&self, _dir: &RelPath) -> bool {
        false
    }

    fn wake(&self, _work: Work) {}

    /// Closes a file within milliseconds, without keeping the caller.
    fn close_soon(&self, _file: ReadFile) {}

    /// The means to wait for the watcher, if there is one.
    fn watcher(&self) -> Option<Arc<dyn CatchUp>> {
        None
    }

    /// Large work has let go of the lock, so anything else can run now. This one is called under no
    /// lock of the core's, and the model test runs other work in it.
    fn lock_released(&self) {}
}

pub trait CatchUp: Send + Sync {
    /// Returns once the core has heard of all that the host has changed so far. The caller must
    /// not have the core's lock.
    fn wait(&self);
}

/// For a core with no kernel above it, and no threads.
pub struct NoNotifier;

impl Notifier for NoNotifier {}
