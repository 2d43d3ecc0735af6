//! Moves the host's branch and index forward to a draft's commit, in the same landing as its files.
//!
//! Git's locks are held meanwhile. After a crash they stay, and keep the host's git from a tree that
//! is half changed, until the next command has finished the landing.

use std::io;

use gix_hash::ObjectId;

use super::git_dir;
use crate::git::diff::Difference;
use crate::git::fault::{Fault, Result};
use crate::git::files::{Files, Lock, at, lock_of};
use crate::git::index::{Index, Present};
use crate::git::real_git::{GitGate, RealGit};
use crate::git::refs::{Refs, Value, read_head};
use crate::git::repository::Repository;
use crate::git::sync::has_item;
use crate::path::RelPath;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Shape, Version};

/// The new ref and index, whose content holdfs has made and stored. The host has the commit's objects.
pub struct FastForward([Rewrite; 2]);

/// One file of the git directory.
pub struct Rewrite {
    pub path: RelPath,
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// For its record.
    pub detail: String,
}

impl FastForward {
    pub fn rewrites(&self) -> &[Rewrite] {
        &self.0
    }

    pub fn covers(&self, path: &RelPath, old: Option<Version>, new: Option<Version>) -> bool {
        self.0.iter().any(|one| (&one.path, one.old, one.new) == (path, old, new))
    }
}

pub(super) struct Step<'a> {
    pub head: &'a Value,
    /// The ref that moves.
    pub name: &'a RelPath,
    pub old: Option<ObjectId>,
    pub new: ObjectId,
    pub differences: &'a [Difference],
}

impl Step<'_> {
    pub fn take<T, E: From<Fault>>(
        &self,
        tree: &Tree,
        (gate, store): (&dyn GitGate, &Store),
        land: impl FnOnce(FastForward) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let (dir, head) = (&git_dir(), &at(&RelPath::root(), "HEAD"));
        let writer = RealGit::new(tree, gate, dir).map_err(Fault::from)?;
        let names =
            Vec::from_iter([head].into_iter().chain(Some(self.name).filter(|name| *name != head)));
        // This lock comes first and goes last, so it tells whether a crash has left any.
        let index_lock = Lock::take(&writer, at(dir, "index"))?;
        let ref_locks: Vec<_> = names
            .iter()
            .map(|name| Lock::take(&writer, dir.append(name)))
            .collect::<Result<_>>()?;
        let landed = land(self.prepare(tree, store)?)?;
        let logged = gate.record(&at(dir, "logs"), "the reflogs of a draft's landing".into());
        let logged = logged.and_then(|()| {
            names.iter().try_for_each(|name| log(&writer, name, self.old, self.new))
        });
        logged.unwrap_or_else(|error| log::warn!("cannot write the reflog: {error}"));
        drop((ref_locks, index_lock));
        // A lock that could not be removed would stop the host's git.
        let tidied = writer.tidy(&Repository::find(tree, tree, dir));
        tidied.unwrap_or_else(|error| log::warn!("cannot remove git's locks: {error}"));
        Ok(landed)
    }

    fn prepare(&self, tree: &Tree, store: &Store) -> Result<FastForward> {
        let dir = &git_dir();
        let now = Refs::read(tree, dir, &Refs::default())?.resolve(self.head);
        if read_head(tree, dir).as_ref() != Some(self.head) || now != self.old {
            return Err(Fault::Busy(dir.append(self.name)));
        }
        let mut index = Index::read(tree, dir, self.new.kind())?;
        index.apply(self.differences, |_| false, |_, _| Present::Other);
        let index = index.into_bytes(|path, item| has_item(tree, path, item))?;
        let mode = tree.stat(dir)?.map_or(0o644, |dir| dir.shape.mode & 0o666);
        let rewrite = |path: RelPath, content: &[u8], detail| -> Result<Rewrite> {
            store.put_bytes(content)?;
            let new = Some(Version::of(Shape { mode, ..Shape::FILE }, content));
            Ok(Rewrite { old: tree.version(&path)?, path, new, detail })
        };
        Ok(FastForward([
            rewrite(at(dir, "index"), &index, "it follows the branch".into())?,
            rewrite(
                dir.append(self.name),
                &Value::Id(self.new).text(),
                describe(self.old, self.new),
            )?,
        ]))
    }
}

/// The move of a ref, as `undo` reads it in a record.
pub(super) fn describe(old: Option<ObjectId>, new: ObjectId) -> String {
    format!("{} -> {new}", old.map_or("nothing".into(), |old| old.to_string()))
}

pub(super) fn log(
    writer: &RealGit,
    name: &RelPath,
    old: Option<ObjectId>,
    new: ObjectId,
) -> io::Result<()> {
    let log = at(&git_dir(), "logs").append(name);
    writer.log(&log, &old.unwrap_or(new.kind().null()), &new, "holdfs: landed a draft")
}

/// Removes the locks that a crash has left. Git's own stay.
pub fn clear_locks(tree: &Tree, gate: &dyn GitGate) -> io::Result<()> {
    let dir = &git_dir();
    if !tree.has(&lock_of(&at(dir, "index"))) {
        return Ok(());
    }
    RealGit::new(tree, gate, dir)?.tidy(&Repository::find(tree, tree, dir))
}
