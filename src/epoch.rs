//! Ends every open file's right to write when something happens that could change a verdict.
//!
//! Four parts advance the epoch, each inside its own methods: the gate for each recorded mutation,
//! the holding area when it commits, the judge when what the rules depend on changes, and the views
//! when one gets another policy. A landing runs outside the core's lock, and does not advance it.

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_clone_of_the_epoch_ends_every_lease_for_good() {
        let epoch = Epoch::default();
        let (lease, shared) = (epoch.lease(), epoch.clone());
        assert!(lease.is_valid());
        shared.advance();
        let renewed = lease.renewed();
        assert!(!lease.is_valid() && renewed.is_valid());
        epoch.advance();
        assert!(!renewed.is_valid());
    }
}
