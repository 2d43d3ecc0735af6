//! The gate, for a commit that a jail would push.

use std::collections::BTreeSet;

use super::judge::Judge;
use super::overlay::Overlay;
use crate::fs::{Core, ViewId};
use crate::git::{Fault, Outbound, PushCheck, Refs};
use crate::path::RelPath;
use crate::version::Side;

impl Core {
    pub fn refs_in_views(&self, dir: &RelPath) -> Refs {
        Refs::read(&self.overlay(Side::Agent), dir, &Refs::default()).unwrap_or_default()
    }

    /// Returns the gated paths that keep the commit back. `dir` is the repository's git directory.
    pub fn clear_push(
        &mut self,
        view: ViewId,
        dir: &RelPath,
        outbound: &Outbound,
    ) -> Result<BTreeSet<RelPath>, Fault> {
        let policy = self.policy_of(view).ok_or(Fault::Refused("the run is over".into()))?;
        self.follow_names();
        let repository = &self.repository(dir);
        let Self { tree, holding, tracked, naming, git, .. } = self;
        let overlay = Overlay { tree, holding, side: Side::Agent };
        let policies = git.writers.iter().map(|(_, policy)| &**policy).chain([&*policy]).collect();
        let named = &naming.references;
        let check = PushCheck {
            tree,
            view: &overlay,
            gate: &Judge { overlay, tracked, references: named, policies },
            repository,
            approved: &git.state.approved,
            named,
            unseen: &git.unseen,
            fork: &git.state.forks.get(dir).cloned().unwrap_or_default(),
        };
        check.clear(outbound, git.branch_names.of_commits(tree, repository))
    }
}
