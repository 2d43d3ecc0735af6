//! What has joined the queue, for the desktop's notifications.

use std::collections::HashSet;

use super::Core;
use crate::error::Result;
use crate::holding::Change;
use crate::path::RelPath;
use crate::version::Side;

impl Core {
    /// From now on, [`super::Host::newly_held`] is called.
    pub fn note_newly_held(&mut self) {
        self.holding.newly_held.get_or_insert_default();
    }

    pub fn take_newly_held(&mut self) -> HashSet<RelPath> {
        self.holding.newly_held.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn report_newly_held(&mut self) {
        if self.holding.newly_held.as_ref().is_some_and(|paths| !paths.is_empty()) {
            self.host.newly_held();
        }
    }

    /// The changes with one of `paths` that has been held ever since it was taken.
    pub fn still_held(&mut self, paths: &HashSet<RelPath>) -> Result<Vec<Change>> {
        let again = self.holding.newly_held.as_ref();
        let stayed = |path: &&RelPath| {
            let has_entry = |side| self.holding.layer(side).get(path.as_bytes()).is_some();
            (has_entry(Side::Agent) || has_entry(Side::Ide))
                && again.is_none_or(|again| !again.contains(*path))
        };
        let stayed: HashSet<&RelPath> = paths.iter().filter(stayed).collect();
        let mut changes = if stayed.is_empty() { Vec::new() } else { self.held()? };
        changes.retain(|change| change.paths().any(|path| stayed.contains(path)));
        Ok(changes)
    }
}
