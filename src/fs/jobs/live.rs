//! A view's files, for work outside the lock. Each question takes the lock for a moment, so two
//! answers can be from different moments, unless the paths are claimed.

use std::io;

use crate::content::{ReadFile, read_up_to};
use crate::fs::lock::Shared;
use crate::git::Files;
use crate::holding::{Edit, Overlay, Place};
use crate::path::RelPath;
use crate::references::Content;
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

/// The real tree as it would be with one edit from the store, and nothing else that is held.
pub struct Alone<'a> {
    shared: &'a Shared,
    edit: &'a Edit,
}

impl<'a> Alone<'a> {
    pub fn new(shared: &'a Shared, edit: &'a Edit) -> Self {
        Self { shared, edit }
    }
}

impl Content for Alone<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        if *path == self.edit.path {
            return self.edit.new.map(|new| new.kind);
        }
        if self.edit.path.starts_with(path) { Some(Kind::Dir) } else { self.shared.tree.kind(path) }
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        if *path != self.edit.path {
            return self.shared.tree.bytes(path, limit);
        }
        read_up_to(&self.shared.store.get(&self.edit.new?.blake3).ok()?, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.shared.tree.names(dir)
    }
}
