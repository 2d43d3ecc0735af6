//! Tells each part that the real tree has changed behind the views' backs.

use super::merge::merge_at;
use crate::fs::parts::{Extent, Parts, Postponed, WatchEvent};
use crate::path::RelPath;

/// The watcher's report, which only says where to look. The root stands for everything.
pub fn host_reported(parts: &mut Parts, path: &RelPath, event: WatchEvent) {
    // Of such a path a draft follows only the host's branches.
    if parts.tree.is_fixed(path) {
        return tell_git(parts, path);
    }
    parts.tree.forget_cached(path);
    let extent = if event == WatchEvent::Written { Extent::File } else { Extent::Name };
    // Halfway through a move, a view would take its own nodes for gone.
    if parts.claims.is_moving(path) {
        parts.judge.names.real_changed(path, extent);
        return parts.claims.postpone(Postponed::Report(path.clone(), event));
    }
    for view in parts.views.ids() {
        parts.refresh(view).host_reported(path, event);
    }
    real_changed(parts, path, extent);
}

/// As [`host_reported`], but the views' own watchers are not told.
pub fn real_changed(parts: &mut Parts, path: &RelPath, extent: Extent) {
    for view in parts.views.ids() {
        parts.refresh(view).real_changed(path, extent);
    }
    parts.judge.names.real_changed(path, extent);
    merge_at(parts, path);
    tell_git(parts, path);
}

fn tell_git(parts: &mut Parts, path: &RelPath) {
    if parts.forks.depend_on(path) {
        parts.git_timer.host_wrote();
    }
}
