//! Keeps the views within their share of the daemon's descriptors.

use std::io;

use crate::content::ReadFile;
use crate::fs::parts::{NodeId, Parts, ViewId};
use crate::fs::steps::hashes::record_hash;
use crate::fs::steps::keep_open;
use crate::holding::Backing;

/// The most descriptors that one request leaves open.
pub const PER_REQUEST: u64 = 4;

/// Call it before a request opens something that stays open.
pub fn reserve(parts: &mut Parts, count: u64) -> io::Result<()> {
    if !parts.descriptors.has(count) {
        parts.descriptors.count_again();
        if parts.descriptors.is_short() {
            parts.views.iter_mut().for_each(|view| view.nodes.close_kept());
            keep_open::close_named_files(parts);
            parts.descriptors.count_again();
        }
    }
    if !parts.descriptors.has(count) {
        // A file stays open for as long as its hash is owed.
        parts.hashing.closed().into_iter().try_for_each(|backing| record_hash(parts, backing))?;
        parts.descriptors.count_again();
    }
    parts.descriptors.take(count)
}

/// Takes back the descriptor of a file that was only read. Opening and closing the real file is a
/// fifth of what a search costs.
pub fn keep_or_close(parts: &mut Parts, view: ViewId, id: NodeId, file: ReadFile) {
    let kept = parts.views.iter().map(|view| view.nodes.kept_count()).sum();
    // Without opens, the kernel asks for no file again while it has the pages.
    let is_opened_again = parts.views[view].hears_opens();
    let (descriptors, nodes) = (&mut parts.descriptors, &mut parts.views[view].nodes);
    // If the host removes the file, the watcher's report must come, to free its space.
    let may_keep = nodes.get(id).is_ok_and(|node| {
        matches!(node.backing, Backing::Real(real) if descriptors.may_stay_open(real))
            && node.lasting
            && (node.paths.len(), node.last.nlink) == (1, 1)
    });
    if is_opened_again && may_keep && descriptors.may_keep(kept) {
        nodes.keep(id, file);
    } else if file.close() {
        descriptors.give_back();
    }
}
