//! One project's core, as the daemon holds it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::jobs::{self, Job, Memory};
use super::lock::Shared;
use super::parts::{Clock, Explanation, Notifier, Parts, SecretsAskedFor, ViewId};
use crate::content::ReadFile;
use crate::error::Result;
use crate::git::Refs;
use crate::holding::{Private, PrivateRoots};
use crate::journal::{self, Event, SharedJournal};
use crate::origins::Hint;
use crate::path::RelPath;
use crate::policy::Policy;
use crate::project::Project;
use crate::references::Outside;
use crate::tree::Tree;
use crate::version::{Kind, Side};

/// Clones are the same one. Its own methods are quick, and only look. Changes come by a view's
/// [requests](super::requests) and by [`jobs`].
#[derive(Clone)]
pub struct FileSystem {
    shared: Arc<Shared>,
    /// Whoever has this lock is the one job that runs.
    memory: Arc<Mutex<Memory>>,
}

impl FileSystem {
    /// Opens the project's state, and finishes what a crash interrupted. The caller holds the
    /// project's lock file.
    pub fn open(
        project: &Project,
        notifier: Arc<dyn Notifier>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let last = journal::last_event(&project.journal_dir());
        let shared = Shared::new(Parts::open(project, notifier, clock.clone())?, clock).into();
        let opened =
            Self { shared, memory: Mutex::new(Memory::open(&project.holding_dir())?).into() };
        jobs::recover(&opened.job(), last)?;
        Ok(opened)
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Waits until no other job runs.
    pub fn job(&self) -> Job<'_> {
        Job::begin(&self.shared, &self.memory)
    }

    pub fn tree(&self) -> &Tree {
        &self.shared.tree
    }

    pub fn journal(&self) -> &SharedJournal {
        &self.shared.journal
    }

    /// Writes `event` with the hash and size of `text`, which goes into the store.
    pub fn record_with(&self, event: Event, text: &[u8]) -> io::Result<()> {
        self.shared.record_with(event, text)
    }

    /// Takes in the set-up of whoever starts a view or asks a question.
    pub fn look_outside(&self, outside: Outside) {
        self.shared.lock().judge.names.look_outside(outside);
    }

    /// The verdict that an agent's write to `path` would get.
    pub fn explain(&self, policy: &Policy, path: &RelPath) -> io::Result<Explanation> {
        let mut parts = self.shared.lock();
        parts.follow_names();
        parts.judge.explain(policy, &parts.holding, path)
    }

    pub fn is_secret(&self, policy: &Policy, path: &RelPath) -> bool {
        is_secret(&self.shared.lock(), policy, path)
    }

    /// Whether any mounted view keeps the file at `path` a secret. Views differ in what they hide.
    pub fn is_secret_in_any_view(&self, path: &RelPath) -> bool {
        let parts = self.shared.lock();
        parts.views.iter().any(|view| is_secret(&parts, view.policy(), path))
    }

    /// The secrets that one view, or any, has asked for and is still not granted.
    pub fn ungranted(&self, only: Option<ViewId>, which: SecretsAskedFor) -> BTreeSet<RelPath> {
        self.shared.lock().views.ungranted(only, which)
    }

    /// Of the mounted views, and of those that have ended since the last one began. Settle first.
    pub fn hints(&self) -> Vec<Hint> {
        self.shared.lock().hints.list().to_vec()
    }

    /// The private trees and files, other than git's data.
    pub fn private_trees(&self) -> Vec<Private> {
        let roots = PrivateRoots::of(&self.shared.lock().holding);
        roots.describe(self.tree())
    }

    /// Whether git has done something that no sync has begun to look at.
    pub fn is_git_behind(&self) -> bool {
        self.shared.lock().git_timer.is_behind()
    }

    /// From now on, the paths that come to be held are noted.
    pub fn start_noting_newly_held(&self) {
        self.shared.lock().holding.start_noting_newly_held();
    }

    /// The paths that have come to be held since the last call.
    pub fn take_newly_held(&self) -> HashSet<RelPath> {
        self.shared.lock().holding.take_newly_held()
    }

    pub fn refs_in_views(&self, dir: &RelPath) -> Refs {
        jobs::refs_in_views(&self.shared, dir)
    }

    /// The held paths whose last writer may have begun after the record `seq`.
    pub fn held_since(&self, seq: u64) -> Vec<RelPath> {
        let parts = self.shared.lock();
        let writers = parts
            .holding
            .entries()
            .filter_map(|(_, path, entry)| Some((path, entry.details.process.as_ref()?)));
        writers
            .filter(|(_, writer)| writer.id.is_none_or(|id| id > seq))
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// What the real tree and each view have at `path`, as far as it can be read.
    pub fn open_versions(&self, path: &RelPath) -> Vec<ReadFile> {
        let parts = self.shared.lock();
        let held = parts
            .holding
            .entries_at(path)
            .filter_map(|(_, entry)| parts.holding.files().open(entry.object?).ok());
        let is_file =
            parts.tree.stat(path).ok().flatten().is_some_and(|stat| stat.shape.kind == Kind::File);
        held.chain(is_file.then(|| parts.tree.open(path).ok()).flatten()).collect()
    }
}

fn is_secret(parts: &Parts, policy: &Policy, path: &RelPath) -> bool {
    let found = parts.overlay(Side::SHARED).resolve(path).ok().flatten();
    found.is_some_and(|found| parts.judge.secret(policy, &parts.holding, path, found).is_some())
}
