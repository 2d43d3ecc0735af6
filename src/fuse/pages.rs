//! Puts a small file's content into the kernel's pages while its open is being answered.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use fuser::{INodeNo, KernelConfig, Notifier, Version};

use crate::fs::requests::{Request, content_to_offer};
use crate::fs::{NodeId, Opened};

/// The protocol of Linux 6.12. Until 6.11 the kernel left the rest of the last page as it found it,
/// where a mapping could read it (CVE-2024-44947).
const FIRST_SAFE: Version = Version(7, 41);

#[derive(Default)]
pub struct Pages {
    is_safe: AtomicBool,
    /// A notifier of its own, since whoever has the view's may be waiting for this very request.
    notifier: OnceLock<Notifier>,
}

impl Pages {
    pub fn check_kernel(&self, kernel: &KernelConfig) {
        self.is_safe.store(kernel.kernel_abi() >= FIRST_SAFE, Ordering::Relaxed);
    }

    pub fn send_through(&self, notifier: Notifier) {
        self.notifier.get_or_init(|| notifier);
    }

    /// Returns the answer to the open. It has the core's lock, so any notice that outdates these
    /// pages comes after them.
    pub fn offer(&self, request: &Request, node: NodeId, opened: Opened) -> Opened {
        if !opened.keep_cache
            && self.is_safe.load(Ordering::Relaxed)
            && let Some(notifier) = self.notifier.get()
            && let Some(content) = content_to_offer(request, opened.handle)
            && notifier.store(INodeNo(node), 0, &content).is_ok()
        {
            return Opened { keep_cache: true, ..opened };
        }
        opened
    }
}
