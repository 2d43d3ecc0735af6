//! Tells the views, and the daemon's threads, that a path has changed.

use std::time::SystemTime;

use crate::fs::parts::{Parts, Times, ViewId, Work};
use crate::path::RelPath;

/// While views are mounted, the holding area's index is rewritten once it has this many obsolete
/// updates, and more than it has current ones.
pub const INDEX_SLACK: usize = 100_000;

/// The view `origin`, whose kernel knows, has changed `path`. With no origin, the daemon has.
pub fn changed(parts: &mut Parts, origin: Option<ViewId>, path: &RelPath) {
    for view in parts.views.ids() {
        parts.refresh(view).changed(origin, path);
    }
    if parts.holding.newly_held().is_some() {
        parts.notifier.wake(Work::NewlyHeld);
    }
    announce_deletions(parts);
    if parts.holding.is_index_bloated(INDEX_SLACK) {
        parts.notifier.wake(Work::Compaction);
    }
}

pub fn announce_deletions(parts: &Parts) {
    if parts.holding.has_deletions() {
        parts.notifier.wake(Work::Deletions);
    }
}

/// A held entry came or went, so the view's directory has changed though the real one has not.
pub fn touch_parent(parts: &mut Parts, view: ViewId, child: &RelPath) {
    let ((view, overlay), parent) = (parts.view_mut(view), child.parent());
    if let Some(object) = overlay.entry(&parent).and_then(|entry| entry.object) {
        let touched = overlay.holding.bump_mtime(object);
        touched.unwrap_or_else(|error| log::warn!("cannot touch {parent:?}: {error}"));
    } else if let Some(node) = view.nodes.at_mut(parent.as_bytes()) {
        let now = SystemTime::now();
        node.times = Some(Box::new(Times { atime: node.last.atime, mtime: now, ctime: now }));
    }
}
