//! Lets the kernel remember that a dot-file is missing. Git and search tools ask every directory for
//! several, each time that they run.

use std::time::Duration;

use super::lookup::LONG;
use super::nodes::NodeId;
use super::{Core, Notice, ViewId};

/// Each costs a notice when its directory changes.
const MOST_PER_DIRECTORY: usize = 16;

impl Core {
    /// The view's kernel has shown that it forgets a missing name when it is told to.
    pub fn allow_absence(&mut self, view: ViewId) {
        if let Some(view) = self.views.get_mut(view) {
            view.keeps_absence = true;
        }
    }

    /// A lookup has just found nothing. Returns how long the kernel may go on believing that.
    pub fn note_absent(&mut self, view: ViewId, dir: NodeId, name: &[u8]) -> Option<Duration> {
        let view = &mut self.views[view];
        let is_heard = view.nodes.get(dir).is_ok_and(|it| it.watched && it.lasting);
        // The echo of a removal needs the kernel to ask for the name.
        if !(name.starts_with(b".") && is_heard && view.keeps_absence && view.echoes.are_done()) {
            return None;
        }
        let names = view.nodes.absent.entry(dir).or_default();
        if !names.iter().any(|it| **it == *name) {
            if names.len() == MOST_PER_DIRECTORY {
                return None;
            }
            names.push(name.into());
        }
        Some(LONG)
    }

    /// Any of the directory's missing names may be there now.
    pub(super) fn doubt_absence(&mut self, view: ViewId, dir: NodeId) {
        for name in self.views[view].nodes.absent.remove(&dir).unwrap_or_default() {
            self.notify(view, Notice::Entry(dir, name.into()));
        }
    }
}
