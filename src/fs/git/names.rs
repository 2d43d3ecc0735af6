//! Keeps what the branches name, and what has passed unseen, up to date.

use std::io;

use super::Core;
use crate::git::{Real, at};
use crate::holding::Pending;
use crate::journal::Event;
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Hash;

impl Core {
    /// The real tree has changed at or beneath `path`.
    pub(in crate::fs) fn branches_may_differ(&mut self, path: &RelPath) {
        if self.git.branch_names.depend_on(path) {
            self.git.tips_moved = true;
            self.epoch += 1;
        }
    }

    /// The real tree's own names have been worked out anew.
    pub(in crate::fs) fn real_names_changed(&mut self) {
        self.git.tips_moved = true;
    }

    /// Adds what the local branches name to what the real tree does.
    pub(in crate::fs) fn follow_branches(&mut self) {
        if !std::mem::take(&mut self.git.tips_moved) {
            return;
        }
        let Some((sources, outside)) = self.naming.inputs() else { return };
        let real = Real { tree: &self.tree, sources, named: &self.naming.references, outside };
        let targets = self.git.branch_names.refresh(&real, &mut self.git.state.dropped);
        self.naming.references.set_branch_targets(targets);
        self.epoch += 1;
        for dir in Vec::from_iter(self.git.branch_names.repositories().cloned()) {
            let tops = [
                (dir.clone(), 0),
                (at(&dir, "refs/heads"), usize::MAX),
                (at(&dir, "worktrees"), 1),
            ];
            let is_watched = self.watch_trees(tops.into());
            self.now_watched(&dir, is_watched);
        }
        for dir in self.git.branch_names.directories() {
            if !self.host.watch(&dir) && self.tree.is_dir(&dir) {
                self.now_watched(&dir, false);
            }
        }
    }

    /// Call it with each record of a view's write that has the content's hash.
    pub(in crate::fs) fn note_if_passed(&self, event: &Event) -> io::Result<()> {
        // A landing with a proof in its detail is of content that the host's commits have.
        let has_passed = event.verdict == Some(Verdict::Pass) && event.detail.is_none();
        let hash = event.blake3.as_ref().and_then(|hex| Hash::from_hex(hex).ok());
        match hash {
            Some(hash) if has_passed => self.git.unseen.note_passed(&[hash]),
            _ => Ok(()),
        }
    }

    /// A person has approved the change.
    pub(super) fn note_shown(&self, pending: &Pending) -> io::Result<()> {
        let edits = pending.change.edits.iter().map(|edit| (&edit.path, edit.new));
        let named = pending.change.named.iter().filter(|named| !named.is_secret);
        let files = edits.chain(named.map(|named| (&named.path, named.version)));
        self.git.unseen.note_shown(files.filter_map(|(path, version)| Some((path, version?))))
    }
}
