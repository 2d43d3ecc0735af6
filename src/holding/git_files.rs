//! A view's files, as the sync of git reads them.

use std::io;

use super::entry::Entry;
use super::overlay::Overlay;
use crate::content::ReadFile;
use crate::git::Files;
use crate::path::RelPath;
use crate::version::Kind;

impl Overlay<'_> {
    /// A rebase in any view counts, though only that view can read its commands.
    fn git_state_of_any_view(&self, path: &RelPath) -> Option<&Entry> {
        let mut entries =
            self.side.others().filter_map(|side| self.holding.layer(side).get(path.as_bytes()));
        entries.find(|entry| entry.is_git_state() && !entry.is_shared() && !entry.is_gone())
    }
}

impl Files for Overlay<'_> {
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>> {
        match self.entry(path).or_else(|| self.git_state_of_any_view(path)) {
            Some(entry) => {
                let is_file = |id: &_| {
                    self.holding.object(*id).is_ok_and(|held| held.shape.kind == Kind::File)
                };
                entry.object.filter(is_file).map(|id| self.holding.files().open(id)).transpose()
            }
            None if self.hides_real(path) => Ok(None),
            None => self.tree.file(path),
        }
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        self.list(dir)?.into_iter().map(|entry| Ok((dir.join(entry.name)?, entry.kind))).collect()
    }

    fn has(&self, path: &RelPath) -> bool {
        self.git_state_of_any_view(path).is_some()
            || match self.entry(path) {
                Some(entry) => !entry.is_gone(),
                None => !self.hides_real(path) && self.tree.exists(path),
            }
    }
}
