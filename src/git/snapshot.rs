//! The project as a checkout of one commit would leave it, for the search for named files.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gix_hash::ObjectId;
use gix_object::tree::EntryKind;

use super::diff::{Finder, Item};
use super::fault::{Fault, Result};
use super::lfs::Pointer;
use crate::path::RelPath;
use crate::references::{Attempt, Content, HEAD, Obstacle};
use crate::tree::{FileId, Stamp, Tree};
use crate::version::Kind;

/// The real tree's paths that name others and that git does not track, such as the hooks and an
/// ignored `.envrc`. They stay through any checkout. A file comes with what shows an edit to it.
#[derive(Clone, Default, PartialEq)]
pub struct Untracked(BTreeMap<RelPath, (Kind, Option<(FileId, Stamp)>)>);

/// Whether the tree `head`, which is checked out at `root`, has `path`.
pub fn is_tracked(finder: &Finder, root: &RelPath, head: Option<ObjectId>, path: &RelPath) -> bool {
    let found = head.zip(path.strip_prefix(root)).map(|(head, inside)| finder.find(&head, &inside));
    matches!(found, Some(Ok(Some(_))))
}

impl Untracked {
    /// Those of `paths` that are beneath `root`, and that the tree `head` lacks.
    pub fn find<'a>(
        tree: &Tree,
        paths: impl Iterator<Item = &'a RelPath>,
        finder: &Finder,
        root: &RelPath,
        head: Option<ObjectId>,
    ) -> Self {
        let untracked = paths.filter_map(|path| {
            if !path.starts_with(root) || is_tracked(finder, root, head, path) {
                return None;
            }
            let stat = tree.stat(path).ok()??;
            let stamp = (!stat.is_dir()).then(|| (stat.id, stat.stamp()));
            Some((path.clone(), (stat.shape.kind, stamp)))
        });
        Self(untracked.collect())
    }
}

pub struct Snapshot<'a> {
    real: &'a Tree,
    untracked: &'a Untracked,
    finder: &'a Finder<'a>,
    /// Where the commit is checked out.
    root: &'a RelPath,
    tree: ObjectId,
    fault: RefCell<Option<Fault>>,
}

fn kind_of(item: Item) -> Kind {
    item.shape().kind
}

impl<'a> Snapshot<'a> {
    pub fn new(
        real: &'a Tree,
        untracked: &'a Untracked,
        finder: &'a Finder<'a>,
        root: &'a RelPath,
        tree: ObjectId,
    ) -> Self {
        Self { real, untracked, finder, root, tree, fault: RefCell::default() }
    }

    /// Fails if an object could not be read, since the answers were then incomplete.
    pub fn finish(self) -> Result<()> {
        self.fault.into_inner().map_or(Ok(()), Err)
    }

    fn noting<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.fault.replace(Some(fault))).ok()
    }

    /// What the real tree is denied, its own names cover for as long as that lasts.
    fn of_real<T: Default>(&self, attempt: Attempt<T>) -> T {
        if matches!(attempt, Err(Obstacle::Failed)) {
            let error = std::io::Error::other("a file of the project could not be read");
            self.fault.replace(Some(error.into()));
        }
        attempt.unwrap_or_default()
    }

    fn item(&self, path: &RelPath) -> Option<Item> {
        self.noting(self.finder.find(&self.tree, &path.strip_prefix(self.root)?))?
    }

    /// Whether the real tree answers for a path that the commit lacks.
    fn is_real(&self, path: &RelPath) -> bool {
        path.is_in_git() || !path.starts_with(self.root) || self.untracked.0.contains_key(path)
    }
}

impl Content for Snapshot<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        match self.item(path) {
            Some(item) => Some(kind_of(item)),
            None if self.is_real(path) => self.of_real(self.real.try_kind(path)),
            None => None,
        }
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        let objects = self.finder.objects();
        match self.item(path) {
            // A partial clone lacks some of the host's files. One of the agent's does not land.
            Some(item) if kind_of(item) == Kind::Dir || !objects.has(&item.id) => None,
            Some(item) => {
                let blob = self.noting(objects.read(&item.id, gix_object::Kind::Blob))?;
                match Pointer::find(&blob).filter(|_| kind_of(item) == Kind::File) {
                    Some(pointer) => objects.lfs().content(&pointer, limit),
                    None => (blob.len() as u64 <= limit).then_some(blob),
                }
            }
            None if self.is_real(path) => self.of_real(self.real.try_bytes(path, limit)),
            None => None,
        }
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        if self.item(path).is_none() && self.is_real(path) {
            return Ok(self.of_real(self.real.head(path)));
        }
        Ok(self.bytes(path, u64::MAX).map(|content| content.into_iter().take(HEAD).collect()))
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        if dir.is_in_git() {
            return self.of_real(self.real.try_names(dir));
        }
        // Above the work tree, only the way down to it counts.
        if !dir.starts_with(self.root) {
            let next = self.root.prefix(dir.depth() + 1);
            return Vec::from_iter(self.root.starts_with(dir).then_some((next, Kind::Dir)));
        }
        let untracked = self.untracked.0.range::<[u8], _>(dir.beneath().bounds());
        let untracked = untracked.filter(|(path, _)| path.split().0 == dir.as_bytes());
        let mut names: BTreeMap<_, _> =
            untracked.map(|(path, (kind, _))| (path.clone(), *kind)).collect();
        if let Some(item) = self.item(dir).filter(|item| item.kind == EntryKind::Tree) {
            let listing = self.noting(self.finder.objects().listing(&item.id)).unwrap_or_default();
            for (name, item) in listing.iter() {
                names.extend(dir.join(name).map(|path| (path, kind_of(item))));
            }
        }
        names.into_iter().collect()
    }
}
