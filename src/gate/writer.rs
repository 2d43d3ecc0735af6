//! A real file that a view has open for writing. The descriptor carries no lasting right: each
//! write is checked against where the file is now.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::transition::is_for_existing;
use crate::content::{ContentChange, ReadFile};
use crate::epoch::Lease;
use crate::path::RelPath;
use crate::policy::Pass;
use crate::tree::{FileId, Stat, Tree};
use crate::version::Shape;

/// It comes only from a recorded mutation with the verdict `pass`.
#[derive(Clone)]
pub struct Writer {
    file: Arc<File>,
    tree: Tree,
    /// The name that passed.
    path: RelPath,
    /// The file, how many names it had then, and its mode. A new name or mode may be gated.
    identity: (FileId, u32, Shape),
    lease: Lease,
}

/// The right to make one change to the content of a file.
#[must_use]
pub struct Right {
    file: Arc<File>,
    stat: Stat,
    lease: Lease,
}

impl Writer {
    pub(super) fn new(
        tree: &Tree,
        path: &RelPath,
        file: Arc<File>,
        lease: Lease,
    ) -> io::Result<Self> {
        let stat = Stat::of(&file)?;
        let identity = (stat.id, stat.nlink, stat.shape);
        Ok(Self { file, tree: tree.clone(), path: path.clone(), identity, lease })
    }

    /// `None` if a verdict may have changed, or the file is no longer under the name that passed.
    pub fn check(&self) -> Option<Right> {
        if !self.lease.is_valid() {
            return None;
        }
        let stat = self.tree.stat(&self.path).ok()??;
        let (file, lease) = (self.file.clone(), self.lease.clone());
        ((stat.id, stat.nlink, stat.shape) == self.identity).then_some(Right { file, stat, lease })
    }

    /// Goes on under the record that opened the file, given a new verdict on each of its names.
    pub fn renew(&self, passes: &[Pass]) -> Option<Self> {
        let has_file = |pass: &Pass| {
            let stat = self.tree.stat(pass.path()).ok().flatten();
            stat.is_some_and(|stat| stat.id == self.identity.0 && is_for_existing(pass, stat.shape))
        };
        let names: HashSet<_> = passes.iter().map(Pass::path).collect();
        let path = passes.first()?.path();
        let renewed = Self::new(&self.tree, path, self.file.clone(), self.lease.renewed()).ok()?;
        let has_all_names = renewed.identity.1 as usize <= names.len();
        (has_all_names && passes.iter().all(has_file)).then_some(renewed)
    }

    pub fn readable(&self) -> ReadFile {
        self.file.clone().into()
    }

    pub(super) fn file_if_at(&self, path: &RelPath) -> Option<Arc<File>> {
        (self.tree.stat(path).ok()??.id == self.identity.0).then(|| self.file.clone())
    }
}

impl Right {
    /// The file's attributes when the right was checked.
    pub fn stat(&self) -> Stat {
        self.stat
    }

    /// Returns the offset at which the data went, if the change is a write.
    pub fn change(self, change: &ContentChange) -> io::Result<Option<u64>> {
        if !self.lease.is_valid() {
            return Err(Errno::STALE.into());
        }
        change.apply(&self.file)
    }
}
