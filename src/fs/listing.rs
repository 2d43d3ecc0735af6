//! A change's versions as `status --json` lists them, and what of that is kept from a jail.

use serde::{Deserialize, Serialize};

use super::parts::Parts;
use crate::holding::{Change, Edit, Found};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::version::{Kind, Side, Version};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedChange {
    pub id: String,
    pub tree: Option<RelPath>,
    pub view: Side,
    pub conflict: bool,
    pub alternatives: Vec<String>,
    pub paths: Vec<RelPath>,
    pub edits: Vec<ListedEdit>,
    /// Those that are left out count too.
    pub edit_count: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedEdit {
    path: RelPath,
    old: Option<ListedVersion>,
    new: Option<ListedVersion>,
    view: Side,
    conflict: bool,
    commit: Option<String>,
    shelved: bool,
    withheld: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct ListedVersion {
    kind: Kind,
    mode: u32,
    size: u64,
    /// A secret has none, since its hash would confirm a guess.
    blake3: Option<String>,
}

/// Which versions of an edit's path are secrets. A grant changes nothing here: it opens a secret
/// in the view, where each read is on the record and can be revoked.
#[derive(Default)]
pub(super) struct Secrecy {
    old: bool,
    pub new: bool,
    pub real: bool,
}

impl Secrecy {
    pub fn of(parts: &Parts, policy: &Policy, edit: &Edit) -> Self {
        let around = parts.judge.surroundings(&parts.holding).doubting_the_index();
        if policy.secret(&edit.path, &around).is_none() {
            return Self::default();
        }
        let real = parts.tree.stat(&edit.path).ok().flatten();
        let is_checked_in = real.is_some_and(|stat| {
            stat.shape.kind == Kind::File
                && parts
                    .judge
                    .secret(policy, &parts.holding, &edit.path, Found::real(stat))
                    .is_none()
        });
        let is_agents = edit.view.is_confined() && edit.object.is_some();
        Self {
            // Only of the file that is there now is it known that git tracks it.
            old: !is_checked_in || edit.conflict || edit.is_stored(),
            new: !is_agents && edit.new.is_some(),
            real: !is_checked_in,
        }
    }
}

impl ListedChange {
    /// For a person, who may know all of it.
    pub fn whole(change: &Change) -> Self {
        Self::new(change, str::to_owned, usize::MAX, |_| Secrecy::default())
    }

    /// `name` gives what is listed in place of an id.
    pub(super) fn new(
        change: &Change,
        name: impl Fn(&str) -> String,
        most_edits: usize,
        mut secrecy: impl FnMut(&Edit) -> Secrecy,
    ) -> Self {
        let edits = change.edits.iter().take(most_edits);
        let mut paths: Vec<_> = edits.clone().map(|edit| edit.path.clone()).collect();
        paths.dedup();
        Self {
            id: name(&change.id),
            tree: change.tree.clone(),
            view: change.edits[0].view,
            conflict: change.conflict(),
            alternatives: change.alternatives.iter().map(|id| name(id)).collect(),
            paths,
            edits: edits.map(|edit| ListedEdit::new(edit, &secrecy(edit))).collect(),
            edit_count: change.edits.len(),
        }
    }
}

impl ListedEdit {
    fn new(edit: &Edit, secrecy: &Secrecy) -> Self {
        let sides = [(edit.old, secrecy.old), (edit.new, secrecy.new)];
        let [old, new] = sides.map(|(version, is_secret)| {
            let Version { kind, mode, size, blake3 } = version?;
            Some(ListedVersion {
                kind,
                mode,
                size,
                blake3: (!is_secret).then(|| blake3.to_string()),
            })
        });
        Self {
            path: edit.path.clone(),
            withheld: old.iter().chain(&new).any(|version| version.blake3.is_none()),
            old,
            new,
            view: edit.view,
            conflict: edit.conflict,
            commit: edit.commit.clone(),
            shelved: edit.shelved,
        }
    }
}
