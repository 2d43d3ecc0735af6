//! Decides when git has gone quiet enough to sync.

use std::io;
use std::time::{Duration, Instant};

use super::Git;
use crate::fs::gate::Ruling;
use crate::fs::{Core, ViewId};
use crate::git::{self, Files, Memo, Repository, at};
use crate::journal::Op;
use crate::path::RelPath;
use crate::version::Side;

/// How long the views' git must have rested before its work is looked at.
pub const QUIET: Duration = Duration::from_millis(100);
/// The same for a new repository, which tools often make only to remove it again.
const YOUNG: Duration = Duration::from_millis(500);
/// The same for the host's git, and for the views' index. Between its locks, a `git reset` would
/// undo what a sync does.
const STILL: Duration = Duration::from_millis(40);
/// How long those two can put a sync off.
const PATIENCE: Duration = Duration::from_millis(500);
/// The same as [`QUIET`], once a ref has gone without git's lock. That may be the start of an
/// `rm -rf .git`, of which no part must pass for the deletion of a branch.
const TORN: Duration = Duration::from_secs(10);

impl Git {
    fn next_sync(&self) -> Option<Instant> {
        let due = self.due?.max(self.last_write.map_or(self.due?, |last| last + self.rest));
        Some(self.last_stir.map_or(due, |last| (last + STILL).clamp(due, due + PATIENCE)))
    }

    pub(super) fn has_rested(&self, time: Duration) -> bool {
        self.last_write.is_none_or(|last| last.elapsed() >= time)
    }
}

impl Core {
    /// A view is about to change git's own data at the ruling's path.
    pub(in crate::fs) fn git_written(
        &mut self,
        view: ViewId,
        op: Op,
        ruling: &Ruling,
    ) -> io::Result<()> {
        let Some(dir) = ruling.decision.tree.as_ref().map(Repository::common) else {
            return Ok(());
        };
        if op == Op::Unlink && self.is_unlocked_ref(&dir, &ruling.path) {
            self.git.rest = TORN;
        }
        let Git { writers, memos, .. } = &mut self.git;
        if writers.iter().all(|(id, _)| *id != Some(view)) {
            let mounted = self.views.ids();
            writers.retain(|(id, _)| id.is_some_and(|id| mounted.contains(&id)));
            writers.push((Some(view), self.views[view].policy.clone()));
        }
        match ruling.decision.rule.id.as_str() {
            // Editors refresh it all the time, and it never lands by itself.
            "git-index" => self.git.last_stir = Some(Instant::now()),
            id => {
                memos
                    .get_mut(&dir)
                    .filter(|_| id == "git-objects")
                    .into_iter()
                    .for_each(Memo::forget_refusals);
                (self.git.last_write, self.git.retries) = (Some(Instant::now()), 0);
                self.sync_git_in(QUIET);
            }
        }
        if self.git.state.forks.contains_key(&dir) { Ok(()) } else { self.fork(&dir) }
    }

    fn is_unlocked_ref(&self, dir: &RelPath, path: &RelPath) -> bool {
        let name =
            if *path == at(dir, git::STASH_LOG) { at(dir, "refs/stash") } else { path.clone() };
        (name.starts_with(&at(dir, "refs")) || name == at(dir, "packed-refs"))
            && !name.name().ends_with(b".lock")
            && !self.overlay(Side::Agent).has(&git::lock_of(&name))
    }

    pub(in crate::fs) fn git_host_changed(&mut self, path: &RelPath) {
        let concerns = |dir: &RelPath| {
            dir.starts_with(path) || path.starts_with(dir) && !path.starts_with(&at(dir, "objects"))
        };
        if self.git.state.forks.keys().any(concerns) {
            self.git.last_stir = Some(Instant::now());
            self.sync_git_in(STILL);
        }
    }

    pub(super) fn sync_git_in(&mut self, wait: Duration) {
        let due = Instant::now() + wait;
        if self.git.due.is_none_or(|old| due < old) {
            self.git.due = Some(due);
            self.host.git_due();
        }
    }

    /// Syncs if it is time. Returns when to call again.
    pub fn sync_git_when_quiet(&mut self) -> Option<Instant> {
        if self.git.next_sync()? <= Instant::now() {
            self.sync_repositories(self.git.has_rested(YOUNG));
        }
        self.git.next_sync()
    }
}
