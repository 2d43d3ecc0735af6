//! A view's files, for work outside the lock. Each question takes the lock for a moment, so two
//! answers can be from different moments, unless the paths are claimed.

use std::collections::BTreeMap;
use std::io;

use crate::content::{ReadFile, read_up_to};
use crate::fs::lock::Shared;
use crate::git::Files;
use crate::holding::{Edit, Overlay, Place};
use crate::path::RelPath;
use crate::references::Content;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Kind, Side};

#[derive(Clone, Copy)]
pub struct Live<'a> {
    shared: &'a Shared,
    side: Side,
}

impl<'a> Live<'a> {
    pub fn new(shared: &'a Shared, side: Side) -> Self {
        Self { shared, side }
    }

    pub fn ask<T>(&self, question: impl FnOnce(Overlay) -> T) -> T {
        question(self.shared.lock().overlay(self.side))
    }
}

impl Files for Live<'_> {
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>> {
        self.ask(|view| view.file(path))
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        self.ask(|view| view.children(dir))
    }

    fn has(&self, path: &RelPath) -> bool {
        self.ask(|view| view.has(path))
    }
}

impl Content for Live<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        Some(self.ask(|view| view.resolve(path)).ok()??.stat.shape.kind)
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        let found = self.ask(|view| view.resolve(path)).ok()??;
        match found.place {
            _ if found.stat.is_dir() => None,
            Place::Held(id, _) => read_up_to(&self.shared.objects.open(id).ok()?, limit).ok()?,
            _ => self.shared.tree.bytes(path, limit),
        }
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.children(dir).unwrap_or_default()
    }
}

/// The real tree as it would be with some edits from a store, and nothing else that is held.
pub struct Stored<'a> {
    tree: &'a Tree,
    store: &'a Store,
    edits: BTreeMap<&'a RelPath, &'a Edit>,
    /// What the edits leave in each directory, with the directories that they need.
    arrivals: BTreeMap<RelPath, BTreeMap<RelPath, Kind>>,
}

impl<'a> Stored<'a> {
    pub fn new(tree: &'a Tree, store: &'a Store, edits: &'a [Edit]) -> Self {
        let mut arrivals = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (path, new) in edits.iter().filter_map(|edit| Some((&edit.path, edit.new?))) {
            for (path, kind) in
                path.ancestors().map(|dir| (dir, Kind::Dir)).chain([(path.clone(), new.kind)])
            {
                arrivals.entry(path.parent()).or_default().insert(path, kind);
            }
        }
        Self { tree, store, edits: edits.iter().map(|edit| (&edit.path, edit)).collect(), arrivals }
    }

    pub fn edits(&self) -> impl Iterator<Item = &'a Edit> {
        self.edits.values().copied()
    }

    pub fn changes(&self, path: &RelPath) -> bool {
        self.edits.contains_key(path)
    }
}

impl Content for Stored<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        match self.edits.get(path) {
            Some(edit) => edit.new.map(|new| new.kind),
            None if self.arrivals.contains_key(path) => Some(Kind::Dir),
            None => self.tree.kind(path),
        }
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        let Some(edit) = self.edits.get(path) else { return self.tree.bytes(path, limit) };
        read_up_to(&self.store.get(&edit.new?.blake3).ok()?, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        let mut names = BTreeMap::from_iter(self.tree.names(dir));
        names.retain(|path, _| !self.changes(path));
        names.extend(self.arrivals.get(dir).cloned().unwrap_or_default());
        names.into_iter().collect()
    }
}
