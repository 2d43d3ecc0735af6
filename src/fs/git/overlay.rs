//! A view's files, for `git`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use crate::git::{Files, is_own_lock};
use crate::holding::{Entry, Holding};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::{Kind, Side};

#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    pub tree: &'a Tree,
    pub holding: &'a Holding,
    pub side: Side,
}

impl Overlay<'_> {
    fn entry(&self, path: &RelPath) -> Option<&Entry> {
        self.holding.entry(self.side, path.as_bytes()).map(|(_, entry)| entry)
    }

    /// A rebase in the IDE view counts too, though only that view can read its commands.
    fn ide_git_state(&self, path: &RelPath) -> Option<&Entry> {
        let entry = self.holding.layer(Side::Ide).get(path.as_bytes());
        entry.filter(|it| it.is_git_state() && !it.is_gone())
    }

    fn kind(&self, entry: &Entry) -> Option<Kind> {
        Some(self.holding.object(entry.object?).ok()?.shape.kind)
    }

    fn shows_real(&self, path: &RelPath) -> bool {
        !is_own_lock(path) && !path.ancestor_bytes().any(|dir| self.holding.hides(self.side, dir))
    }
}

impl Files for Overlay<'_> {
    fn file(&self, path: &RelPath) -> io::Result<Option<File>> {
        match self.entry(path).or_else(|| self.ide_git_state(path)) {
            Some(entry) => {
                let id = entry.object.filter(|_| self.kind(entry) == Some(Kind::File));
                id.map(|id| self.holding.open_to_read(id)).transpose()
            }
            None if self.shows_real(path) => self.tree.file(path),
            None => Ok(None),
        }
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        let mut found = BTreeMap::new();
        if self.shows_real(dir) && !self.holding.hides(self.side, dir.as_bytes()) {
            found.extend(self.tree.children(dir)?);
        }
        for path in self.holding.layer(Side::Agent).children(dir) {
            match self.entry(&path).map(|entry| self.kind(entry)) {
                Some(Some(kind)) => found.insert(path, kind),
                Some(None) => found.remove(&path),
                None => None,
            };
        }
        Ok(found.into_iter().collect())
    }

    fn has(&self, path: &RelPath) -> bool {
        self.ide_git_state(path).is_some()
            || match self.entry(path) {
                Some(entry) => !entry.is_gone(),
                None => self.shows_real(path) && self.tree.has(path),
            }
    }
}
