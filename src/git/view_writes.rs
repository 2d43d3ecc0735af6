//! The views' git files with the changes that a sync has for them. The core applies those in one
//! transaction, so no git in a view sees half of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use rustix::fs::{MemfdFlags, memfd_create};

use super::fault::{Fault, Result};
use super::files::{Files, Locks, lock_of};
use crate::content::ReadFile;
use crate::path::RelPath;
use crate::version::Kind;

pub struct ViewWrites<'a> {
    view: &'a dyn Files,
    written: RefCell<BTreeMap<RelPath, Option<Vec<u8>>>>,
}

impl<'a> ViewWrites<'a> {
    pub fn new(view: &'a dyn Files) -> Self {
        Self { view, written: RefCell::default() }
    }

    pub fn into_changes(self) -> BTreeMap<RelPath, Option<Vec<u8>>> {
        self.written.into_inner()
    }
}

impl Files for ViewWrites<'_> {
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>> {
        let in_memory = |content: &Vec<u8>| {
            let mut file = File::from(memfd_create("holdfs-git", MemfdFlags::CLOEXEC)?);
            file.write_all(content).map(|()| file.into())
        };
        match self.written.borrow().get(path) {
            Some(content) => content.as_ref().map(in_memory).transpose(),
            None => self.view.file(path),
        }
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        let mut children: BTreeMap<_, _> = self.view.children(dir)?.into_iter().collect();
        for (path, content) in self.written.borrow().range::<[u8], _>(dir.beneath().bounds()) {
            let child = path.prefix(dir.depth() + 1);
            match (content, child == *path) {
                (Some(_), true) => children.insert(child, Kind::File),
                (Some(_), false) => children.insert(child, Kind::Dir),
                (None, true) => children.remove(&child),
                (None, false) => None,
            };
        }
        Ok(children.into_iter().collect())
    }

    fn has(&self, path: &RelPath) -> bool {
        self.written.borrow().get(path).map_or_else(|| self.view.has(path), Option::is_some)
    }
}

/// A sync has claimed the git directory, so no view can take a lock meanwhile. A lock only has to be
/// free.
impl Locks for ViewWrites<'_> {
    fn files(&self) -> &dyn Files {
        self
    }

    fn take(&self, path: &RelPath) -> Result<()> {
        let lock = lock_of(path);
        if self.view.has(&lock) { Err(Fault::Busy(lock)) } else { Ok(()) }
    }

    fn replace(&self, path: &RelPath, content: Option<&[u8]>) -> Result<()> {
        self.written.borrow_mut().insert(path.clone(), content.map(<[u8]>::to_vec));
        Ok(())
    }

    fn release(&self, _: &RelPath) {}
}
