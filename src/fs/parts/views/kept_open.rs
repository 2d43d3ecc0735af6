//! The handles that holdfs keeps open for a kernel that does not say when it opens or closes a file.

use foldhash::HashMap;

use super::nodes::NodeId;

/// At most one handle for each node. It lasts until the kernel forgets the node.
#[derive(Default)]
pub struct KeptOpen(HashMap<NodeId, u64>);

impl KeptOpen {
    pub fn has(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.0.keys().copied().collect()
    }

    pub fn add(&mut self, node: NodeId, handle: u64) {
        self.0.insert(node, handle);
    }

    pub fn take(&mut self, node: NodeId) -> Option<u64> {
        self.0.remove(&node)
    }
}
