//! Decides when git has gone quiet enough to sync.

use std::io;
use std::time::{Duration, Instant};

use super::Git;
use crate::fs::gate::Ruling;
use crate::fs::{Core, ViewId};
use crate::git::{self, Files, Fork, Repository, at};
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

impl Git {
    fn next_sync(&self) -> Option<Instant> {
        let due = self.due?.max(self.last_write.map_or(self.due?, |last| last + QUIET));
        Some(self.last_stir.map_or(due, |last| (last + STILL).clamp(due, due + PATIENCE)))
    }

    pub(super) fn has_rested(&self, time: Duration) -> bool {
        self.last_write.is_none_or(|last| last.elapsed() >= time)
    }
}

impl Core {
    /// A view is about to change git's own data at the ruling's path.
    pub(in crate::fs) fn git_written(&mut self, view: ViewId, ruling: &Ruling) -> io::Result<()> {
        let Some(dir) = ruling.decision.tree.as_ref().map(Repository::common) else {
            return Ok(());
        };
        let writers = &mut self.git.writers;
        if writers.iter().all(|(id, _)| *id != Some(view)) {
            let mounted = self.views.ids();
            writers.retain(|(id, _)| id.is_some_and(|id| mounted.contains(&id)));
            writers.push((Some(view), self.views[view].policy.clone()));
        }
        match ruling.decision.rule.id.as_str() {
            // Editors refresh it all the time, and it never lands by itself.
            "git-index" => self.git.last_stir = Some(Instant::now()),
            id => {
                if id == "git-objects" {
                    let (memo, judged) = self.git.memo(&dir);
                    memo.forget_deepening();
                    judged.forget_refusals();
                }
                (self.git.last_write, self.git.retries) = (Some(Instant::now()), 0);
                self.sync_git_in(QUIET);
            }
        }
        if !self.git.state.forks.contains_key(&dir) {
            self.fork(&dir)?;
        }
        self.note_ref_lock(&dir, &ruling.path);
        self.mark_hidden(view, &ruling.path)
    }

    /// Git locks a ref before it deletes it, and `rm -rf .git` does not. So only a deletion under a
    /// lock may land, however long the removal of the files takes.
    fn note_ref_lock(&mut self, dir: &RelPath, path: &RelPath) {
        let stash = at(dir, "refs/stash");
        let path = if *path == at(dir, git::STASH_LOG) { &stash } else { path };
        let is_packed = *path == at(dir, "packed-refs");
        if !is_packed && !path.starts_with(&at(dir, "refs")) {
            return;
        }
        let name = path.strip_prefix(dir).expect("it is beneath");
        let has_lock = self.overlay(Side::Agent).has(&git::lock_of(path));
        let Some(Fork { locked, .. }) = self.git.state.forks.get_mut(dir) else { return };
        match name.as_bytes().strip_suffix(b".lock") {
            Some(name) => locked.extend(RelPath::new(name)),
            None if has_lock => {}
            None if is_packed => locked.clear(),
            None => drop(locked.remove(&name)),
        }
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
