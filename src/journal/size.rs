//! How many bytes the journal has. Asking takes no lock and no system call.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Its clones share one count.
#[derive(Clone, Default)]
pub struct Size(Arc<AtomicU64>);

impl Size {
    pub fn bytes(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// A line that is written meanwhile may be missed until the next measurement.
    pub(super) fn measure(&self, dir: &Path) {
        self.0.store(crate::store::bytes_in(dir), Ordering::Relaxed);
    }
}
