//! What a jail may know of the queue. Its questions cannot force work.
//!
//! A question never starts a sync of git and never settles. While nothing changes, every question
//! gets the same answer. A new one is worked out for at most a tenth of the time, and so is the
//! content of a file.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::file_system::FileSystem;
use super::jobs;
use super::listing::{ListedChange, Secrecy};
use crate::content::{ReadFile, hash_bytes, read_up_to};
use crate::epoch::Lease;
use crate::error::{Doing, Error, Result};
use crate::holding::{Change, Edit, Queue, Real, Rejection, Which};
use crate::path::RelPath;
use crate::policy::{Policy, RuleInfo};
use crate::project::Project;

/// How long a question waits for the sync that git's last work has made due, or for a new answer.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
/// Work for a jail is followed by a rest that is this many times as long.
const REST: u32 = 9;
const MOST_CHANGES: usize = 200;
/// Of all the listed changes together.
const MOST_EDITS: usize = 2000;
/// The most bytes that a jail is shown of a file. They are in memory while it reads them.
const MOST_SHOWN: u64 = 8 << 20;

pub struct Summary {
    /// It has the ids, and the hashes of secrets, so it is not for a jail. It lists no private tree.
    pub queue: Arc<Queue>,
    /// The first few changes, as a jail may know them.
    pub listed: Vec<ListedChange>,
    /// The rule under which each path is held.
    pub rules: HashMap<RelPath, Arc<RuleInfo>>,
    /// Git had done something that no sync had looked at.
    pub is_git_behind: bool,
    pub rejections: Vec<Rejection>,
    /// The size limit, if the state has reached it.
    pub state_full: Option<u64>,
}

struct Answer {
    summary: Arc<Summary>,
    /// It says what is a secret.
    policy: Arc<Policy>,
    /// The answer holds for as long as this does, and these counts stay.
    lease: Lease,
    counts: Counts,
    begun: Instant,
    next_not_before: Instant,
}

/// A second save of a held file changes no verdict, but has a record.
#[derive(PartialEq)]
struct Counts {
    git_syncs: u64,
    records: u64,
    size_limit: u64,
}

/// All jails share one.
pub struct Questions {
    core: FileSystem,
    /// Has the key of the aliases.
    aliases: RandomState,
    last: Mutex<Option<Answer>>,
    /// When the next file may be read.
    next_reading: Mutex<Option<Instant>>,
}

impl Questions {
    pub fn new(core: &FileSystem) -> Self {
        let (aliases, last, next_reading) = Default::default();
        Self { core: core.clone(), aliases, last, next_reading }
    }

    /// `policy` is that of the jails' view.
    pub fn summary(&self, policy: &Arc<Policy>) -> Result<Arc<Summary>> {
        let deadline = Instant::now() + PATIENCE;
        while self.core.is_git_behind() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        let mut last = self.last.lock();
        if let Some(answer) = last.as_ref().filter(|answer| Arc::ptr_eq(&answer.policy, policy)) {
            if answer.lease.is_valid() && answer.counts == self.counts() {
                return Ok(answer.summary.clone());
            }
            let rest = answer.next_not_before.saturating_duration_since(self.now());
            // Only a queue of thousands takes so long. An old answer then serves better than a late one.
            if rest > PATIENCE {
                return Ok(answer.summary.clone());
            }
            std::thread::sleep(rest);
        }
        Ok(last.insert(self.work_out(policy)?).summary.clone())
    }

    /// A summary that is begun after this call, however long that takes. It is for a caller who has
    /// heard of a change that the core may not count, such as the host's edit to a held path.
    pub fn fresh_summary(&self, policy: &Arc<Policy>) -> Result<Arc<Summary>> {
        let asked = self.now();
        loop {
            let mut last = self.last.lock();
            let now = self.now();
            match last.as_ref().filter(|answer| Arc::ptr_eq(&answer.policy, policy)) {
                Some(answer) if answer.begun >= asked => return Ok(answer.summary.clone()),
                Some(answer) if answer.next_not_before > now => {
                    let rest = answer.next_not_before - now;
                    drop(last);
                    std::thread::sleep(rest);
                }
                _ => return Ok(last.insert(self.work_out(policy)?).summary.clone()),
            }
        }
    }

    /// A version of a path of the change with this alias. `None` if there is no such version.
    pub fn content(
        &self,
        project: &Project,
        policy: &Arc<Policy>,
        (alias, path, which): (&str, &RelPath, &Which),
    ) -> Result<Option<Vec<u8>>> {
        let summary = self.summary(policy)?;
        let change = summary.queue.held.iter().find(|change| self.alias(&change.id) == alias);
        let edit = change.ok_or_else(|| unknown(alias))?.edit_at(path, which)?;
        let mut next_reading = self.next_reading.lock();
        if let Some(next) = *next_reading {
            std::thread::sleep(next.saturating_duration_since(self.now()));
        }
        let start = self.now();
        let secrecy = Secrecy::of(&self.core.shared().lock(), policy, edit);
        let content = match which {
            Which::Real if !secrecy.real => self.read_real(edit),
            Which::Real if !self.core.tree().exists(path) => Ok(None),
            Which::Held | Which::InCommit(_) if !secrecy.new => read_new(project, edit),
            _ => Err(Error::new(format_args!("{path} is a secret, which is not shown in a jail"))
                .hint("a person can see it outside, with `holdfs diff`")),
        };
        *next_reading = Some(self.end_of_rest(start));
        content
    }

    fn read_real(&self, edit: &Edit) -> Result<Option<Vec<u8>>> {
        match edit.open_real(self.core.tree())? {
            Real::Nothing => Ok(None),
            Real::File(file) => read_whole(&edit.path, &file).map(Some),
            Real::Target(target) => Ok(Some(target)),
        }
    }

    /// Stands for an id in a jail. With the id itself, an agent could rewrite a file until its id
    /// began as it wished, or tell a person what to type.
    fn alias(&self, id: &str) -> String {
        format!("j{:011x}", self.aliases.hash_one(id) >> 20)
    }

    fn now(&self) -> Instant {
        self.core.shared().clock.now()
    }

    fn end_of_rest(&self, work_begun: Instant) -> Instant {
        let end = self.now();
        end + (end - work_begun) * REST
    }

    fn counts(&self) -> Counts {
        let parts = self.core.shared().lock();
        let (git_syncs, size_limit) = (parts.git_timer.syncs(), parts.limit.bytes());
        drop(parts);
        Counts { git_syncs, size_limit, records: self.core.journal().lock().next_seq() }
    }

    fn work_out(&self, policy: &Arc<Policy>) -> Result<Answer> {
        let (shared, mut job) = (self.core.shared(), self.core.job());
        let (begun, is_git_behind) = (self.now(), self.core.is_git_behind());
        jobs::tidy_queue(&mut job);
        let mut parts = shared.lock();
        parts.follow_names();
        let lease = parts.epoch.lease();
        drop(parts);
        let counts = self.counts();
        let mut held = jobs::held(&job)?;
        // In a draft, ordinary edits are no news.
        held.retain(Change::is_gated);
        // Of two edits to a path, the one in the more urgent change counts.
        let edits = held.iter().flat_map(|change| &change.edits).rev();
        let rules = edits.map(|edit| (edit.path.clone(), edit.rule.clone())).collect();
        let listed = self.list(policy, &held[..held.len().min(MOST_CHANGES)]);
        let queue = Queue { held, notes: jobs::git_notes(&job), ..Queue::default() }.into();
        let (rejections, state_full) = (jobs::rejections(&job), jobs::reached_limit(&job));
        let summary =
            Arc::new(Summary { queue, listed, rules, is_git_behind, rejections, state_full });
        let (policy, next_not_before) = (policy.clone(), self.end_of_rest(begun));
        Ok(Answer { summary, policy, lease, counts, begun, next_not_before })
    }

    fn list(&self, policy: &Policy, changes: &[Change]) -> Vec<ListedChange> {
        let mut parts = self.core.shared().lock();
        let mut secrecy = |edit: &Edit| {
            parts.pause();
            Secrecy::of(&parts, policy, edit)
        };
        let most_edits = MOST_EDITS / changes.len().max(1);
        let list =
            |change| ListedChange::new(change, |id| self.alias(id), most_edits, &mut secrecy);
        changes.iter().map(list).collect()
    }
}

/// Only the bytes that were listed leave the daemon: by now the file may have a secret's name.
fn read_new(project: &Project, edit: &Edit) -> Result<Option<Vec<u8>>> {
    let Some((new, file)) = edit.open_new(project)? else { return Ok(None) };
    let content = read_whole(&edit.path, &file)?;
    if hash_bytes(&content) != new.blake3 {
        return Err(edit.changed_meanwhile());
    }
    Ok(Some(content))
}

fn read_whole(path: &RelPath, file: &ReadFile) -> Result<Vec<u8>> {
    read_up_to(file, MOST_SHOWN).doing(format_args!("read {path}"))?.ok_or_else(|| {
        let most = MOST_SHOWN >> 20;
        Error::new(format_args!("{path} is over {most} MiB, the most that is shown in a jail"))
            .hint("a person can see it outside, with `holdfs show`")
    })
}

fn unknown(alias: &str) -> Error {
    Error::new(format_args!("no held change has the id {alias} in this jail"))
        .hint("it may have been decided or written again; `holdfs status --json` has the ids")
}
