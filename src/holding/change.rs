//! The queue as people see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::journal::{Ancestry, Event, Process};
use crate::path::RelPath;
use crate::policy::inspect::lock::is_lock;
use crate::policy::{RuleInfo, Trigger};
use crate::version::{Side, Version};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Queue {
    /// The most urgent trigger first.
    pub held: Vec<Change>,
    pub private: Vec<Private>,
    #[serde(default)]
    pub notes: Vec<Note>,
}

/// Why something of git's does not land, where no decision would change that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Note {
    pub repository: RelPath,
    pub text: String,
}

/// The new commits under one ref, which wait for the gated versions that they carry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Commits {
    /// The git directory.
    pub repository: RelPath,
    pub name: RelPath,
    pub tip: String,
    pub count: usize,
    /// Ids and subjects. None if the ref only moves to a commit that the host has.
    pub newest: Vec<(String, String)>,
    pub carries: Vec<RelPath>,
    /// Another name for the ref, because the host's has moved.
    pub lands_as: Option<RelPath>,
    /// The host's work tree follows the views to this branch.
    #[serde(default)]
    pub switches_host: bool,
    /// The host is on another branch and stays there.
    #[serde(default)]
    pub is_left: bool,
}

/// The net effect on paths that are decided together.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    /// The most urgent of its edits' rules.
    pub rule: Arc<RuleInfo>,
    /// The directory that it covers as a whole: a virtual environment, a removed tree.
    pub tree: Option<RelPath>,
    /// In path order, and never empty. Directories that are merely created are left out.
    pub edits: Vec<Edit>,
    /// The ids of the other changes to the same paths.
    pub alternatives: Vec<String>,
    #[serde(default)]
    pub commits: Vec<Commits>,
    /// The files that it would have the host run, and does not change.
    #[serde(default)]
    pub named: Vec<Named>,
    /// Where the search for those stopped.
    #[serde(default)]
    pub unfollowed: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Named {
    pub path: RelPath,
    /// What the real tree has.
    pub version: Option<Version>,
    /// The files that lead to it, from the held one.
    pub chain: Vec<String>,
    pub is_secret: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelPath,
    /// What the real tree had when the path was first held.
    pub old: Option<Version>,
    pub new: Option<Version>,
    pub rule: Arc<RuleInfo>,
    /// The real tree no longer has `old`.
    pub conflict: bool,
    pub view: Side,
    /// The last process to write it.
    pub process: Option<Arc<Process>>,
    #[serde(default)]
    pub ancestry: Option<Ancestry>,
    /// The file of the holding area with `new`'s content. It can change at any time, so a reader
    /// checks what it read against the hash.
    pub object: Option<u64>,
    /// The commit that has `new`, if it is in no file. The store has its content.
    #[serde(default)]
    pub commit: Option<String>,
    /// holdfs keeps it merged with the host's edits.
    #[serde(default)]
    pub merged: bool,
    /// No view shows `new`: it is on the [shelf](super::Shelf), and the store has its content.
    #[serde(default)]
    pub shelved: bool,
}

impl Edit {
    pub fn new(
        view: Side,
        path: &RelPath,
        old: Option<Version>,
        new: Option<Version>,
        rule: Arc<RuleInfo>,
    ) -> Self {
        let path = path.clone();
        Self {
            path,
            old,
            new,
            rule,
            conflict: false,
            view,
            process: None,
            ancestry: None,
            object: None,
            commit: None,
            merged: false,
            shelved: false,
        }
    }

    /// Whether the store has the content of `new`, which is then in no object.
    pub fn is_stored(&self) -> bool {
        self.shelved || self.commit.is_some()
    }

    /// Whether it would be held outside a draft too.
    pub fn is_gated(&self) -> bool {
        !self.rule.is_for_draft()
    }

    /// The least of a change's edits gives the change its rule.
    pub(super) fn urgency(&self) -> (bool, Trigger, bool, bool) {
        (!self.is_gated(), self.rule.trigger, self.new.is_none(), is_lock(&self.path))
    }

    /// What a record says of the edit itself.
    pub fn event(&self) -> Event {
        Event {
            path: Some(self.path.clone()),
            rule: Some(self.rule.id.clone()),
            blake3: self.new.filter(|new| !new.is_dir()).map(|new| new.blake3.to_string()),
            size: self.new.map(|new| new.size),
            mode: self.new.map(|new| new.mode),
            kind: self.new.map(|new| new.kind),
            view: Some(self.view),
            detail: self.commit.as_ref().map(|id| format!("in commit {id}")),
            ..Event::default()
        }
    }
}

impl Change {
    /// A change of these edits, with no id. `None` if there are none.
    pub fn of(edits: Vec<Edit>) -> Option<Self> {
        Some(Self::under(edits.iter().min_by_key(|edit| edit.urgency())?.rule.clone(), edits))
    }

    pub(super) fn under(rule: Arc<RuleInfo>, edits: Vec<Edit>) -> Self {
        let (id, tree, alternatives, commits, named, unfollowed) = Default::default();
        Self { id, rule, tree, edits, alternatives, commits, named, unfollowed }
    }

    pub fn is_gated(&self) -> bool {
        self.edits.iter().any(Edit::is_gated)
    }

    pub fn conflict(&self) -> bool {
        self.edits.iter().any(|edit| edit.conflict)
    }

    /// Each path once, though commits may have several versions of it.
    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.edits.chunk_by(|a, b| a.path == b.path).map(|same| &same[0].path)
    }

    /// The path that names the change in a message.
    pub fn label(&self) -> &RelPath {
        let first = self.paths().find(|path| !is_lock(path));
        self.tree.as_ref().or(first).unwrap_or(&self.edits[0].path)
    }
}

/// A tree or file that stays in a view and raises no prompt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Private {
    pub path: RelPath,
    pub rule: Arc<RuleInfo>,
    /// The host has changed its own copy since the view's was first written.
    pub host_moved_on: bool,
    /// The host has changed its own copy since the view last added to this one.
    #[serde(default)]
    pub older_than_host: bool,
}
