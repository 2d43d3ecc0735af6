//! Says what stays in the views by design, so that no commit stays behind unannounced.

use std::collections::{BTreeMap, BTreeSet};

use crate::git::refs::describe_ref;
use crate::path::RelPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Fetched,
    Rebase,
    OtherKind,
    RemovedWithoutGit,
}

#[derive(Debug, Default)]
pub struct Staying(BTreeMap<Reason, BTreeSet<RelPath>>);

impl Staying {
    pub(super) fn add(&mut self, reason: Reason, name: &RelPath) {
        self.0.entry(reason).or_default().insert(name.clone());
    }

    /// Whether the views' copy is damaged, so that a person may want to discard it.
    pub fn shows_damage(&self) -> bool {
        self.0.contains_key(&Reason::RemovedWithoutGit)
    }

    /// One sentence for each reason. `dir` is the git directory.
    pub fn sentences(&self, dir: &RelPath) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(move |(reason, names)| {
            let mut refs = describe_ref(names.first()?);
            if names.len() > 1 {
                refs += &format!(" and {} more", names.len() - 1);
            }
            Some(match reason {
                Reason::Fetched => format!(
                    "fetched only in the view, since gated files would come along: {refs}; \
                     `git fetch` on the host gets the same"
                ),
                Reason::Rebase => format!("in the view until its rebase ends: {refs}"),
                Reason::OtherKind => format!(
                    "only in the view, since only branches, tags and the stash land: {refs}"
                ),
                Reason::RemovedWithoutGit => format!(
                    "removed in the view without git, so kept on the host: {refs}; \
                     `holdfs reject {dir}` resets the view to the host's repository"
                ),
            })
        })
    }
}
