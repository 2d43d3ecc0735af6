//! The files that references are followed through, and what can stand in the way of reading them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};

use rustix::io::Errno;

use crate::path::RelPath;
use crate::tree::{Owner, Tree};
use crate::version::Kind;

/// How much of a file tells whether it is text.
pub const HEAD: usize = 1024;

/// Why a path could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// A mode that the user could change at any time.
    Closed,
    /// Another user's file, or a dead mount. The user's own tools cannot read it either.
    Foreign,
    /// An error that may not come again, such as a lack of descriptors.
    Failed,
}

pub type Attempt<T> = Result<T, Obstacle>;

/// The project's files: the real tree, or a view of it. The first three methods take what they
/// cannot read for absent. Content that can fail also says so, in their `try_` forms.
pub trait Content {
    fn kind(&self, path: &RelPath) -> Option<Kind>;
    /// A file's content or a symlink's target, unless it is over the limit.
    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>>;
    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)>;

    fn try_kind(&self, path: &RelPath) -> Attempt<Option<Kind>> {
        Ok(self.kind(path))
    }

    fn try_bytes(&self, path: &RelPath, limit: u64) -> Attempt<Option<Vec<u8>>> {
        Ok(self.bytes(path, limit))
    }

    fn try_names(&self, dir: &RelPath) -> Attempt<Vec<(RelPath, Kind)>> {
        Ok(self.names(dir))
    }

    /// The first [`HEAD`] bytes of a file of any size. `None` if its content is not on this machine.
    fn head(&self, _: &RelPath) -> Attempt<Option<Vec<u8>>> {
        Ok(None)
    }
}

fn attempt<T: Default>(tree: &Tree, path: &RelPath, result: io::Result<T>) -> Attempt<T> {
    let error = match result {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    match Errno::from_io_error(&error) {
        Some(Errno::NAMETOOLONG | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(T::default()),
        Some(Errno::ACCESS) if is_closed_by_user(tree, path) => Err(Obstacle::Closed),
        Some(Errno::ACCESS | Errno::PERM | Errno::NOTCONN | Errno::STALE | Errno::NOKEY) => {
            Err(Obstacle::Foreign)
        }
        _ => Err(Obstacle::Failed),
    }
}

/// Whether the last name that can be reached on the way to `path` is the user's own.
fn is_closed_by_user(tree: &Tree, path: &RelPath) -> bool {
    let mut way = [path.clone()].into_iter().chain(path.ancestors().rev());
    let last = way.find_map(|path| tree.stat(&path).ok()?);
    last.is_none_or(|stat| stat.owner.uid == Owner::of_this_process().uid)
}

impl Content for Tree {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        self.try_kind(path).ok()?
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.try_bytes(path, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.try_names(dir).unwrap_or_default()
    }

    fn try_kind(&self, path: &RelPath) -> Attempt<Option<Kind>> {
        Ok(attempt(self, path, self.stat(path))?.map(|stat| stat.shape.kind))
    }

    fn try_bytes(&self, path: &RelPath, limit: u64) -> Attempt<Option<Vec<u8>>> {
        attempt(self, path, self.read(path, limit))
    }

    fn try_names(&self, dir: &RelPath) -> Attempt<Vec<(RelPath, Kind)>> {
        let entries = attempt(self, dir, self.list(dir))?.into_iter();
        Ok(entries.filter_map(|entry| Some((dir.join(entry.name).ok()?, entry.kind))).collect())
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        let mut head = Vec::new();
        let read = self.open(path).and_then(|file| file.take(HEAD as u64).read_to_end(&mut head));
        attempt(self, path, read.map(|_| Some(head)))
    }
}

/// Content that tells which files were found and which were read, whoever asked.
pub struct Tally<'a> {
    inner: &'a dyn Content,
    found: RefCell<BTreeSet<RelPath>>,
    read: RefCell<BTreeSet<RelPath>>,
}

impl<'a> Tally<'a> {
    pub fn new(inner: &'a dyn Content) -> Self {
        Self { inner, found: RefCell::default(), read: RefCell::default() }
    }

    pub fn only_found(self) -> BTreeSet<RelPath> {
        &self.found.into_inner() - &self.read.into_inner()
    }
}

impl Content for Tally<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        self.try_kind(path).ok()?
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.try_bytes(path, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.inner.names(dir)
    }

    fn try_kind(&self, path: &RelPath) -> Attempt<Option<Kind>> {
        let kind = self.inner.try_kind(path);
        // A path that was anything else at some moment may have been taken for that.
        let set = if kind == Ok(Some(Kind::File)) { &self.found } else { &self.read };
        set.borrow_mut().insert(path.clone());
        kind
    }

    fn try_bytes(&self, path: &RelPath, limit: u64) -> Attempt<Option<Vec<u8>>> {
        self.read.borrow_mut().insert(path.clone());
        self.inner.try_bytes(path, limit)
    }

    fn try_names(&self, dir: &RelPath) -> Attempt<Vec<(RelPath, Kind)>> {
        self.inner.try_names(dir)
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        self.read.borrow_mut().insert(path.clone());
        self.inner.head(path)
    }
}

/// Content that keeps a list of its failures, so that no reader can pass over one.
pub struct Watchful<'a> {
    inner: &'a dyn Content,
    failures: RefCell<Vec<(RelPath, Obstacle)>>,
    /// Each path is walked from the top, so the same directories come up again and again.
    kinds: RefCell<HashMap<RelPath, Option<Kind>>>,
}

impl<'a> Watchful<'a> {
    pub fn new(inner: &'a dyn Content) -> Self {
        Self { inner, failures: RefCell::default(), kinds: RefCell::default() }
    }

    /// For a question whose failure the caller deals with.
    pub fn unwatched(&self) -> &'a dyn Content {
        self.inner
    }

    pub fn take_failures(&self) -> Vec<(RelPath, Obstacle)> {
        self.failures.take()
    }

    pub fn noting<T: Default>(&self, path: &RelPath, attempt: Attempt<T>) -> T {
        attempt.unwrap_or_else(|obstacle| {
            self.failures.borrow_mut().push((path.clone(), obstacle));
            T::default()
        })
    }

    /// A tool that looks for a name among another user's files finds nothing, and goes on.
    fn probing<T: Default>(&self, path: &RelPath, attempt: Attempt<T>) -> T {
        match attempt {
            Err(Obstacle::Foreign) => T::default(),
            attempt => self.noting(path, attempt),
        }
    }
}

impl Content for Watchful<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        if let Some(known) = self.kinds.borrow().get(path) {
            return *known;
        }
        let kind = self.probing(path, self.inner.try_kind(path));
        self.kinds.borrow_mut().insert(path.clone(), kind);
        kind
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.noting(path, self.inner.try_bytes(path, limit))
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.probing(dir, self.inner.try_names(dir))
    }
}
