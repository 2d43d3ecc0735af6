//! Keeps a repository in a format that holdfs cannot check from landing in parts. Its config would
//! land and its refs would not, which leaves the host a `.git` that git cannot use.

use std::collections::BTreeSet;

use super::Core;
use crate::error::{Error, Result};
use crate::git::{self, Fault, Files, at};
use crate::holding::Pending;
use crate::path::RelPath;
use crate::version::Side;

impl Core {
    /// Fails if approving the change would leave the host a broken repository.
    pub(in crate::fs) fn check_git_formats(&self, pending: &Pending) -> Result<()> {
        let view = self.overlay(pending.side);
        let written = || pending.parts.iter().filter(|part| part.new.is_some());
        let configs = written().filter(|part| part.path.name() == b"config");
        let dirs: BTreeSet<_> = configs.map(|part| part.path.parent()).collect();
        for dir in dirs.iter().chain(&pending.roots) {
            let head = at(dir, "HEAD");
            // A moved repository, or a new bare one, is held with all its files and lands whole.
            if !view.has(&head) || written().any(|part| part.path == head) {
                continue;
            }
            let verdict = if self.is_young(dir) || self.is_severed(dir) {
                git::check_new_format(&view, dir)
            } else {
                git::check_same_format(&self.tree, &view, dir)
            };
            let remedy = if self.is_young(dir) {
                "have it made again with `--ref-format=files` and no extension"
            } else {
                "change the format on the host"
            };
            if let Err(fault) = verdict {
                let id = &pending.change.id;
                return Err(Error::new(format_args!("{id} would leave {dir} broken: {fault}"))
                    .hint(format_args!("reject it, and {remedy}")));
            }
        }
        Ok(())
    }

    /// Fails if the views alone keep the repository's refs in reftables. To a sync, their `refs`
    /// would look as if every branch had been deleted.
    pub(super) fn check_ref_storage(&self, dir: &RelPath) -> std::result::Result<(), Fault> {
        let tables = at(dir, "reftable");
        if self.overlay(Side::Agent).has(&tables) && !self.tree.has(&tables) {
            return Err(Fault::Refused("the view keeps its refs in reftables".into()));
        }
        Ok(())
    }
}
