//! Lands the held files that git's own data accounts for.

use std::collections::{BTreeMap, BTreeSet};

use super::Core;
use crate::error::{Doing, Result};
use crate::git::{Approval, Checkout};
use crate::holding::{Edit, Entry};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::Side;

impl Core {
    /// What `side` holds at `path`, unless it is tied to a move or anybody could write to it.
    pub(super) fn held_edit(&mut self, side: Side, path: &RelPath) -> Option<Edit> {
        let entry = self.holding.layer(side).get(path.as_bytes());
        let entry = entry.filter(|it| !it.terms.private && !it.is_mask() && it.binding().is_none());
        let Entry { object, rule, terms } = entry?.clone();
        let new = object.map(|id| self.holding.version(id)).transpose().ok()?;
        let is_open = new.is_some_and(|it| it.shape().is_world_writable());
        (!is_open).then(|| Edit {
            process: terms.process,
            object,
            ..Edit::new(side, path, terms.base, new, rule)
        })
    }

    /// After a move of the host's `HEAD`, the files that the view's git changed to match.
    pub(super) fn land_checkouts(&mut self, checkouts: &BTreeMap<RelPath, Checkout>) {
        for side in [Side::Agent, Side::Ide] {
            let mut parts = Vec::new();
            for (path, Checkout { old, new }) in checkouts {
                // An edit that the host has not committed is not the view's to overwrite unasked.
                parts.extend(self.held_edit(side, path).filter(|it| {
                    Approval::is_same(it.old, *old)
                        && Approval::is_same(it.new, *new)
                        && self.tree.version(path).is_ok_and(|real| real == it.old)
                }));
            }
            if let Err(error) =
                self.land_proven(side, parts, "it matches the commit that was checked out")
            {
                log::warn!("files of a checkout stay held: {error}");
            }
        }
    }

    /// Lands `parts` with the directories that come or go around them.
    pub(super) fn land_proven(
        &mut self,
        side: Side,
        mut parts: Vec<Edit>,
        proof: &str,
    ) -> Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let paths: BTreeSet<_> = parts.iter().map(|it| it.path.clone()).collect();
        let dirs: BTreeSet<_> = paths.iter().flat_map(RelPath::ancestors).collect();
        let around = dirs.difference(&paths).filter_map(|dir| self.held_edit(side, dir));
        parts.extend(around.filter(
            |it| matches!((it.old, it.new), (None, Some(it)) | (Some(it), None) if it.is_dir()),
        ));
        parts.sort_by(|a, b| a.path.cmp(&b.path));
        let plan =
            self.holding.plan(&self.tree, "git", side, &parts).doing("save what it replaces")?;
        let run = self
            .views
            .ids()
            .into_iter()
            .map(|id| &self.views[id])
            .find(|it| it.side == side)
            .map(|it| it.run);
        for part in &parts {
            let event = Event {
                op: Op::Land,
                verdict: Some(Verdict::Pass),
                old: part.old,
                run,
                process: part.process.clone(),
                detail: Some(proof.into()),
                ..part.event()
            };
            self.recorded(&event, |_| Ok(())).doing("write the journal")?;
        }
        self.run_plan(&plan)
    }
}
