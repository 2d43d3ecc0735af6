//! The queue as people see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::version::{Side, Version};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Queue {
    /// The most urgent trigger first.
    pub held: Vec<Change>,
    pub private: Vec<Private>,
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
    /// The ids of the other view's changes to the same paths.
    pub alternatives: Vec<String>,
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
    /// The file of the holding area with `new`'s content. It can change at any time, so a reader
    /// checks what it read against the hash.
    pub object: Option<u64>,
}

impl Change {
    pub fn conflict(&self) -> bool {
        self.edits.iter().any(|edit| edit.conflict)
    }

    /// The path that names the change in a message.
    pub fn label(&self) -> &RelPath {
        self.tree.as_ref().unwrap_or(&self.edits[0].path)
    }
}

/// A tree or file that stays in a view and raises no prompt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Private {
    pub path: RelPath,
    pub rule: Arc<RuleInfo>,
    /// The host has changed its own copy since the view's was first written.
    pub host_moved_on: bool,
}
