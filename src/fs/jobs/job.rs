//! The right to be the one job that runs, and what only jobs use.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::git_memory::GitMemory;
use crate::error::Result;
use crate::fs::lock::{Locked, Shared};
use crate::fs::parts::{ClaimId, ClaimKind};
use crate::holding::{Ids, Rejections};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::references::References;

/// What lasts from one job to the next, and no request needs.
pub struct Memory {
    pub(super) ids: Ids,
    pub(super) git: GitMemory,
    pub(super) rejections: Rejections,
    /// Reads the policy that a run would have if it began now.
    pub(super) next_policy: Option<Box<dyn Fn() -> Result<Arc<Policy>> + Send>>,
}

impl Memory {
    pub fn open(holding_dir: &Path) -> Result<Self> {
        Ok(Self {
            ids: Ids::open(holding_dir)?,
            git: GitMemory::new(holding_dir),
            rejections: Rejections::open(holding_dir),
            next_policy: None,
        })
    }
}

/// While it lives, no other job runs.
pub struct Job<'a> {
    shared: &'a Shared,
    pub(super) memory: MutexGuard<'a, Memory>,
}

/// Ends a claim when it is dropped. That takes the lock, so the holder must not have it then.
#[must_use]
pub struct Claim<'a> {
    shared: &'a Shared,
    id: ClaimId,
}

/// The same, for files that count as named while a job changes what names them.
#[must_use]
pub struct KeptNames<'a> {
    shared: &'a Shared,
    count_before: usize,
}

impl<'a> Job<'a> {
    pub(in crate::fs) fn begin(shared: &'a Shared, memory: &'a Mutex<Memory>) -> Self {
        Self { shared, memory: memory.lock() }
    }

    pub(in crate::fs) fn shared(&self) -> &'a Shared {
        self.shared
    }

    /// Anything else may have run since the job last had the lock.
    pub(in crate::fs) fn lock(&self) -> Locked<'a> {
        self.shared.lock_after_others()
    }

    /// Waits for any large request on these paths, and keeps others off them.
    pub(super) fn claim(
        &self,
        kind: ClaimKind,
        paths: impl IntoIterator<Item = RelPath>,
    ) -> Claim<'a> {
        let paths = BTreeSet::from_iter(paths);
        Claim { shared: self.shared, id: self.lock().claim(kind, paths) }
    }

    /// Has writes to what `named` names held, whatever the real tree names meanwhile. Before the
    /// result is dropped, the judge must have been told what has changed.
    pub(super) fn keep_names(
        &self,
        named: impl IntoIterator<Item = Arc<References>>,
    ) -> KeptNames<'a> {
        KeptNames { shared: self.shared, count_before: self.lock().judge.names.keep(named) }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.shared.lock().end_claim(self.id);
    }
}

impl Drop for KeptNames<'_> {
    fn drop(&mut self) {
        self.shared.lock().judge.names.release(self.count_before);
    }
}
