//! Ends every open file's right to write when something happens that could change a verdict.
//!
//! Three parts advance the epoch, each inside its own methods: the gate when it changes a name, the
//! holding area when it commits, and the judge when the rules or what they depend on change.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A counter that those parts share.
#[derive(Debug, Clone, Default)]
pub struct Epoch(Arc<AtomicU64>);

/// Valid until the epoch next advances.
#[derive(Debug, Clone)]
pub struct Lease {
    epoch: Epoch,
    granted_in: u64,
}

impl Epoch {
    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn lease(&self) -> Lease {
        Lease { epoch: self.clone(), granted_in: self.0.load(Ordering::Relaxed) }
    }
}

impl Lease {
    /// A lease for the present epoch.
    #[must_use]
    pub fn renewed(&self) -> Self {
        self.epoch.lease()
    }

    pub fn is_valid(&self) -> bool {
        self.epoch.0.load(Ordering::Relaxed) == self.granted_in
    }
}
