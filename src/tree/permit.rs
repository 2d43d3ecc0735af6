//! The right to change one path of the real tree.

use crate::path::RelPath;
use crate::policy::{Decision, Verdict};

/// There are two ways to get one: a verdict of `pass`, and a landing.
#[derive(Debug, Clone)]
pub struct Permit(RelPath);

impl Permit {
    /// For the gate. `decision` is the policy's on `path`.
    pub(crate) fn passed(path: &RelPath, decision: &Decision) -> Option<Self> {
        (decision.verdict == Verdict::Pass).then(|| Self(path.clone()))
    }

    /// For `holding` and `git` alone, once the journal has the approval or the proof of a landing.
    pub(crate) fn landing(path: &RelPath) -> Self {
        Self(path.clone())
    }

    pub fn path(&self) -> &RelPath {
        &self.0
    }
}
