//! The one lock around the parts, and the ways in which large work lets go of it.
//!
//! The rule for slow work: take what it needs under the lock, do it outside, then check and commit
//! under the lock. Work that needs some paths to hold still meanwhile claims them.
//!
//! Some work still keeps the lock for as long as it takes:
//!
//! - Reading what approved files name, after the host has changed very many paths at once.
//! - An inspector's proof or merge, the merge of an editor's saves, and replacing the rules.
//! - Marking stale files for git in the IDE view.
//! - Copying a passing file that has links which the view has not seen, a held file that loses its
//!   last name while it is open, or one that `chmod -x` lets land.
//! - The transaction that makes a held tree private or discards git's data, and the first copy of a
//!   repository's refs and index.
//! - Hashing what is owed when descriptors run short, or when a hint makes a view hold everything.

use std::collections::BTreeSet;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::parts::{ClaimId, ClaimKind, Clock, Notifier, Parts, Postponed};
use super::steps::host_changes::host_reported;
use super::steps::unasked::tidy_path;
use crate::gate::Gate;
use crate::git::Unseen;
use crate::holding::ObjectFiles;
use crate::journal::{Event, SharedJournal};
use crate::path::RelPath;
use crate::store::Store;
use crate::tree::Tree;

/// How long work that has many small steps keeps the lock before it lets others in.
const SLICE: Duration = Duration::from_millis(1);

/// The parts behind their lock, and the handles that any thread may use without it.
pub struct Shared {
    parts: Mutex<Parts>,
    claim_ended: Condvar,
    notifier: Arc<dyn Notifier>,
    pub clock: Arc<dyn Clock>,
    pub tree: Tree,
    pub gate: Gate,
    pub journal: SharedJournal,
    pub store: Store,
    pub objects: ObjectFiles,
    pub unseen: Arc<Unseen>,
}

/// The lock, while somebody has it. No reference into the parts can outlive a call that lets go of it.
pub struct Locked<'a> {
    shared: &'a Shared,
    parts: MutexGuard<'a, Parts>,
    /// When [`Self::pause`] was first called since the lock was last taken.
    slice_began: Option<Instant>,
}

impl Shared {
    pub fn new(parts: Parts, clock: Arc<dyn Clock>) -> Self {
        Self {
            claim_ended: Condvar::new(),
            notifier: parts.notifier.clone(),
            clock,
            tree: parts.tree.clone(),
            gate: parts.gate.clone(),
            journal: parts.journal.clone(),
            store: parts.store.clone(),
            objects: parts.holding.files().clone(),
            unseen: parts.unseen.clone(),
            parts: Mutex::new(parts),
        }
    }

    pub fn lock(&self) -> Locked<'_> {
        Locked { shared: self, parts: self.parts.lock(), slice_began: None }
    }

    /// As [`Self::lock`], for work that has had the lock before.
    pub fn lock_after_others(&self) -> Locked<'_> {
        self.let_others_run();
        self.lock()
    }

    /// Writes `event` with the hash and size of `text`, which goes into the store.
    pub fn record_with(&self, event: Event, text: &[u8]) -> io::Result<()> {
        let (blake3, size) = (self.store.put_bytes(text)?.to_string(), text.len() as u64);
        self.journal.append(&Event { blake3: Some(blake3), size: Some(size), ..event }).map(drop)
    }

    /// Says that anything else can run now. The caller does not have the lock.
    pub fn let_others_run(&self) {
        self.notifier.lock_released();
    }
}

impl<'a> Locked<'a> {
    pub fn shared(&self) -> &'a Shared {
        self.shared
    }

    /// Does slow work with the lock released.
    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.slice_began = None;
        MutexGuard::unlocked_fair(&mut self.parts, || {
            self.shared.let_others_run();
            work()
        })
    }

    /// Call it between the steps of a long loop. Now and then it lets whoever waits have the lock.
    pub fn pause(&mut self) {
        let now = self.shared.clock.now();
        if now - *self.slice_began.get_or_insert(now) >= SLICE {
            self.unlocked(|| ());
        }
    }

    /// Releases the lock until `is_blocked` is false, which only the end of a claim can bring about.
    pub fn wait_while(&mut self, is_blocked: impl Fn(&Parts) -> bool) {
        self.shared.claim_ended.wait_while(&mut self.parts, |parts| is_blocked(parts));
    }

    /// Releases the lock until the large requests that are under way have ended. Later ones may have
    /// begun by then.
    pub fn wait_for_large_requests(&mut self) {
        let under_way = Vec::from_iter(self.claims.of_requests());
        self.wait_while(|parts| parts.claims.of_requests().any(|one| under_way.contains(&one)));
    }

    /// Waits until no other thread has claimed any of `paths`, and claims them. Only the one job
    /// that runs may wait here while it has a claim, so no two threads wait for each other.
    pub fn claim(&mut self, kind: ClaimKind, paths: BTreeSet<RelPath>) -> ClaimId {
        self.wait_while(|parts| parts.claims.overlap(&paths));
        self.claims.add(None, kind, paths)
    }

    /// Also does the work that was postponed, for which it may release the lock.
    pub fn end_claim(&mut self, claim: ClaimId) {
        self.claims.end(claim);
        self.shared.claim_ended.notify_all();
        for work in self.claims.take_postponed() {
            self.pause();
            match work {
                Postponed::Report(path, event) => host_reported(self, &path, event),
                // A writer has come in during a pause, and its close will bring the tidying.
                Postponed::Tidying(_, path) if !self.hashing.within(&path).is_empty() => {}
                Postponed::Tidying(view, path) => tidy_path(self, view, &path)
                    .unwrap_or_else(|error| log::warn!("{path:?} stays held: {error}")),
            }
        }
    }
}

impl Deref for Locked<'_> {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.parts
    }
}
