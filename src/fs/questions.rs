//! What a jail may know of the queue. Its questions cannot force work.
//!
//! A question never starts a sync of git and never settles. While nothing changes, every question
//! gets the same answer. A new one is worked out for at most a tenth of the time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::file_system::FileSystem;
use super::jobs;
use crate::epoch::Lease;
use crate::error::Result;
use crate::holding::Note;
use crate::path::RelPath;
use crate::policy::RuleInfo;

/// How long a question waits for the sync that git's last work has made due, or for a new answer.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

/// The queue, without its ids.
pub struct Summary {
    /// Each change, by the path that names it.
    pub changes: Vec<(RelPath, Arc<RuleInfo>)>,
    /// The rule under which each path is held.
    pub rules: HashMap<RelPath, Arc<RuleInfo>>,
    pub git_notes: Vec<Note>,
}

struct Answer {
    summary: Arc<Summary>,
    /// It holds for as long as this does, and git has not been synced again.
    lease: Lease,
    git_syncs: u64,
    next_not_before: Instant,
}

/// All jails share one.
pub struct Questions {
    core: FileSystem,
    last: Mutex<Option<Answer>>,
}

impl Questions {
    pub fn new(core: &FileSystem) -> Self {
        Self { core: core.clone(), last: Mutex::default() }
    }

    pub fn summary(&self) -> Result<Arc<Summary>> {
        let shared = self.core.shared();
        let deadline = Instant::now() + PATIENCE;
        while shared.lock().git_timer.is_behind() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        let mut last = self.last.lock();
        if let Some(answer) = &*last {
            if answer.lease.is_valid() && answer.git_syncs == shared.lock().git_timer.syncs() {
                return Ok(answer.summary.clone());
            }
            let rest = answer.next_not_before.saturating_duration_since(shared.clock.now());
            // Only a queue of thousands takes so long. An old answer then serves better than a late one.
            if rest > PATIENCE {
                return Ok(answer.summary.clone());
            }
            std::thread::sleep(rest);
        }
        Ok(last.insert(self.work_out()?).summary.clone())
    }

    fn work_out(&self) -> Result<Answer> {
        let (shared, mut job) = (self.core.shared(), self.core.job());
        let start = shared.clock.now();
        // This does only what a writer's close or the host's edit has made due, and only once.
        jobs::tidy(&mut job).unwrap_or_else(|error| log::warn!("cannot tidy the queue: {error}"));
        let mut parts = shared.lock();
        parts.follow_names();
        let (lease, git_syncs) = (parts.epoch.lease(), parts.git_timer.syncs());
        drop(parts);
        let held = jobs::held(&job)?;
        let changes =
            held.iter().map(|change| (change.label().clone(), change.rule.clone())).collect();
        // Of two edits to a path, the one in the more urgent change counts.
        let edits = held.into_iter().flat_map(|change| change.edits).rev();
        let rules = edits.map(|edit| (edit.path, edit.rule)).collect();
        let summary = Arc::new(Summary { changes, rules, git_notes: jobs::git_notes(&job) });
        let end = shared.clock.now();
        Ok(Answer { summary, lease, git_syncs, next_not_before: end + (end - start) * 9 })
    }
}
