//! Whether something can go because the host's commits have all of it.

use std::collections::BTreeMap;

use gix_object::Kind;

use super::diff::Finder;
use super::fault::Result;
use super::files::{Files, at};
use super::history::Reach;
use super::index::Index;
use super::objects::Objects;
use super::refs::{Area, Refs, read_head};
use super::state::PathVersion;
use super::{FILE_LIMIT, format};
use crate::path::RelPath;
use crate::version::Version;

/// Whether the views' index in `dir` has nothing that the host's or the commit has not.
pub fn is_all_committed(
    host: &dyn Files,
    view: &dyn Files,
    common: &RelPath,
    dir: &RelPath,
) -> bool {
    let check = || -> Result<bool> {
        let path = at(dir, "index");
        if host.content(&path, FILE_LIMIT)? == view.content(&path, FILE_LIMIT)? {
            return Ok(true);
        }
        let hash = format::check(host, common)?;
        let index = Index::read(view, dir, hash)?;
        if index.digest() == Index::read(host, dir, hash)?.digest() {
            return Ok(true);
        }
        let refs = Refs::read(host, common, &Refs::default())?;
        let commit = read_head(host, dir).and_then(|head| refs.resolve(&head));
        index.matches(&Objects::open(host, host, common, hash)?, commit)
    };
    check().unwrap_or(false)
}

/// A linked work tree that has nothing of its own, so that nothing is lost if it is removed.
pub struct SpentWorkTree {
    own: RelPath,
    root: RelPath,
    /// What its commit has at the paths that were asked about.
    committed: BTreeMap<RelPath, Option<Version>>,
}

impl SpentWorkTree {
    /// For the work tree at `root`, with the git directory `own`, and its files at `paths`. `None` if
    /// it has anything staged, or a commit that no branch has.
    pub fn prove(
        host: &dyn Files,
        common: &RelPath,
        (own, root): (&RelPath, &RelPath),
        paths: Vec<RelPath>,
    ) -> Option<Self> {
        let inside: Vec<_> =
            paths.iter().map(|path| path.strip_prefix(root)).collect::<Option<_>>()?;
        let committed = paths.into_iter().zip(committed(host, common, own, &inside)?).collect();
        Some(Self { own: own.clone(), root: root.clone(), committed })
    }

    pub fn covers_removal(&self, path: &RelPath, old: Option<Version>) -> bool {
        path.starts_with(&self.own)
            || *path == at(&self.root, ".git")
            || path.starts_with(&self.root) && old.is_none_or(Version::is_dir)
            || self.committed.get(path).is_some_and(|version| PathVersion::is_same(*version, old))
    }
}

fn committed(
    host: &dyn Files,
    common: &RelPath,
    own: &RelPath,
    paths: &[RelPath],
) -> Option<Vec<Option<Version>>> {
    let hash = format::check(host, common).ok()?;
    let (objects, refs) = (
        Objects::open(host, host, common, hash).ok()?,
        Refs::read(host, common, &Refs::default()).ok()?,
    );
    let id = refs.resolve(&read_head(host, own)?)?;
    let commit = objects.commit(&id).ok()?;
    let is_kept = Reach::new(&objects, refs.tips(Area::Branch)).contains(&id, commit.time);
    if !is_kept || !Index::read(host, own, hash).ok()?.matches(&objects, Some(id)).ok()? {
        return None;
    }
    let finder = Finder::new(&objects);
    let version = |path| {
        let Some(item) = finder.leaf(&commit.tree, path).ok()? else { return Some(None) };
        Some(Some(Version::of(item.shape(), &objects.read(&item.id, Kind::Blob).ok()?)))
    };
    paths.iter().map(version).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Bench, Grounds};

    #[test]
    fn a_spent_work_tree_covers_only_the_removal_of_what_is_committed() {
        let (bench, top) = (Bench::new(), &RelPath::root());
        ["w/.envrc", "w/Makefile", ".envrc"].iter().for_each(|name| bench.write(name, "kept"));
        let kept = bench.edit("w/.envrc", Some("kept"), None);
        let committed = [(kept.path.clone(), kept.old)].into();
        let spent =
            SpentWorkTree { own: at(top, ".git/worktrees/w"), root: at(top, "w"), committed };
        let grounds = &[Grounds::SpentWorkTree(spent)];
        assert!(bench.covers(&[kept], grounds));
        for edit in [
            bench.edit("w/.envrc", Some("edited"), None),
            bench.edit("w/.envrc", Some("kept"), Some("new")),
            bench.edit("w/Makefile", Some("kept"), None),
            bench.edit(".envrc", Some("kept"), None),
        ] {
            assert!(!bench.covers(&[edit], grounds));
        }
    }
}
