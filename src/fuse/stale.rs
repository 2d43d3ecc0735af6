//! Makes a kernel drop what it has cached of files that may no longer be read.

use std::sync::Arc;

use fuser::{INodeNo, Notifier};
use parking_lot::Mutex;

use crate::fs::NodeId;

/// Until this is purged, files that are open or mapped can still be read from the kernel's pages.
#[must_use]
pub struct Stale {
    /// It stays locked while notices are sent, so that an unmount can wait for them.
    notifier: Arc<Mutex<Notifier>>,
    nodes: Vec<NodeId>,
}

impl Stale {
    pub(super) fn new(notifier: &Arc<Mutex<Notifier>>, nodes: Vec<NodeId>) -> Self {
        Self { notifier: notifier.clone(), nodes }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The kernel first waits for the reads of these files that are under way, and those may wait
    /// for the core. So the caller must not have the core's lock.
    pub fn purge(self) {
        let notifier = self.notifier.lock();
        for node in self.nodes {
            // An error means that the kernel has forgotten it already.
            let _ = notifier.inval_inode(INodeNo(node), 0, 0);
        }
    }
}
