//! What the holding area knows of a path, and of a file.

use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::journal::{Ancestry, Process};
use crate::path::RelPath;
use crate::policy::{RuleClass, RuleInfo};
use crate::store::Want;
use crate::tree::Owner;
use crate::version::{Hash, Shape, Side, Version};

pub type ObjectId = u64;

/// A path at which a view differs from the real tree. The index stores `R` as a number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry<R = Arc<RuleInfo>> {
    /// What the view has there. `None` is a deletion.
    pub object: Option<ObjectId>,
    pub rule: R,
    #[serde(flatten)]
    pub details: Details,
}

/// The rest of what is known of an entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// What the real tree had when the path was first held. Private paths never land, and have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Version>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// Hides whatever the real tree has beneath it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub opaque: bool,
    /// How many of the path's names make up the tree that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Arc<Process>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ancestry: Option<Ancestry>,
    /// An inspector merges it with the real file, and the store has the content of `base`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
    /// The host's later edits may be merged into it: the real file is no secret from its view.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mergeable: bool,
    /// `take` copied it from a private file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub taken: bool,
    /// For the private lock of a `merged` file: what the real tree had there when the lock was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarded: Option<Box<Version>>,
    /// In a view that is not confined, the first name of a file that came here by a move. For one
    /// that `undo` or `take` has made, the path itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<RelPath>,
    /// When it was made, in milliseconds since the epoch.
    pub since: u64,
}

/// Ties the two ends of a move into one change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub id: u64,
    /// A directory's move: later writes at and beneath the path are held with it.
    pub binding: bool,
}

impl Details {
    /// For [`Self::since`].
    pub fn now() -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    }
}

impl Entry {
    pub fn is_shared(&self) -> bool {
        self.details.private && self.rule.is_shared()
    }

    pub fn is_git_state(&self) -> bool {
        self.details.private && self.rule.is_git_state()
    }

    /// Whether it is private only because git ignores it.
    pub fn is_ignored_output(&self) -> bool {
        self.details.private && self.rule.class() == RuleClass::Ignored
    }

    pub fn is_gone(&self) -> bool {
        self.object.is_none()
    }

    /// Held, and present in its view.
    pub fn is_live_hold(&self) -> bool {
        !self.details.private && !self.is_gone()
    }

    /// A deletion of nothing real: it only hides the other view's entry.
    pub fn is_mask(&self) -> bool {
        self.is_gone() && !self.details.private && self.details.base.is_none()
    }

    /// Whether it is part of a change in the queue.
    pub fn waits(&self) -> bool {
        !self.details.private && !self.is_mask()
    }

    pub fn binding(&self) -> Option<Group> {
        self.details.group.filter(|group| group.binding)
    }
}

/// An inode of the holding area. Whatever its type, one plain file of mode 0600 backs it, with its
/// content or target and its times. So nothing in the state directory can be run or followed.
#[derive(Debug)]
pub struct Object {
    pub shape: Shape,
    pub owner: Owner,
    pub names: Vec<(Side, RelPath)>,
    /// The hash and size of the content, until it is next written.
    pub(super) digest: Option<(Hash, u64)>,
    /// How often it has been written, which tells whether a hash from outside the lock still holds.
    pub(super) writes: u64,
    pub(super) open: Weak<File>,
    /// Whether a savepoint has its content.
    pub(super) want: Want,
}

impl Object {
    pub(super) fn new(shape: Shape, owner: Owner) -> Self {
        Self {
            shape,
            owner,
            names: Vec::new(),
            digest: None,
            writes: 0,
            open: Weak::new(),
            want: Want::No,
        }
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// `None` if the content would have to be hashed first.
    pub fn known_version(&self) -> Option<Version> {
        self.digest.map(|(hash, size)| Version::new(self.shape, size, hash))
    }
}
