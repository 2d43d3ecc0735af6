//! Who asks, and through which view.

use std::sync::Arc;

use crate::journal::Process;
use crate::tree::Owner;

/// One mount of the project. No other gets the same id while the daemon lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ViewId(pub(super) u32);

#[derive(Clone)]
pub struct Caller {
    pub view: ViewId,
    pub owner: Owner,
    pub process: Arc<Process>,
}

impl Caller {
    /// By the program's name alone, so nothing may be granted for it.
    pub(in crate::fs) fn is_git(&self) -> bool {
        self.process.is_git()
    }
}
