//! Checks a commit that a jail would push, as a landing is checked, and packs what it needs.

use std::collections::BTreeSet;
use std::path::Path;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::check::{Checker, Verdicts};
use super::examine::{Examiner, Offer};
use super::fault::{Result, refuse};
use super::files::Files;
use super::format;
use super::judge::{Needed, refuse_stand_in};
use super::judged::Judged;
use super::names::CommitNames;
use super::objects::Objects;
use super::pack_writer::PackWriter;
use super::refs::{Area, Refs, read_head};
use super::remote::default_branches::fetched_tips;
use super::repository::Repository;
use super::state::{Fork, PathVersion};
use super::unseen::Unseen;
use crate::own_files::NewFile;
use crate::path::RelPath;
use crate::references::References;
use crate::tree::Tree;

/// A commit on its way to a remote.
pub struct Outbound<'a> {
    pub tip: ObjectId,
    /// The tips of the remote's branches and tags, as the remote itself has given them.
    pub published: &'a [ObjectId],
    /// The object directory of the repository that will push. It has only what came from the
    /// remote and what has been checked.
    pub objects: &'a Path,
}

/// All that a verdict on a push depends on.
pub struct PushCheck<'a> {
    pub tree: &'a Tree,
    pub view: &'a dyn Files,
    pub verdicts: &'a dyn Verdicts,
    pub repository: &'a Repository,
    pub approved: &'a BTreeSet<PathVersion>,
    pub named: &'a References,
    pub unseen: &'a Unseen,
    pub fork: &'a Fork,
}

impl PushCheck<'_> {
    /// Returns the paths of the gated versions that nobody has approved. If there are none, the
    /// objects that only the views had are now in `outbound.objects`.
    pub fn clear(&self, outbound: &Outbound, names: &mut CommitNames) -> Result<BTreeSet<RelPath>> {
        let Self { tree, view, verdicts, repository, approved, named, unseen, fork } = *self;
        let dir = &repository.dir;
        let hash = format::check(tree, dir)?;
        let objects = &Objects::open(tree, view, dir, hash)?.borrowing(outbound.objects)?;
        if !objects.peel(outbound.tip)?.1.is_empty() {
            return Err(refuse("it names a tag, not a commit"));
        }
        let checker = &Checker::new((tree, repository, objects), verdicts, approved, named, unseen);
        let refs = Refs::read(tree, dir, &Refs::default())?;
        let heads =
            repository.work_trees.iter().map(|own| refs.resolve(&read_head(tree, &own.dir)?));
        let heads: Vec<_> = heads.collect();
        let branches = heads.iter().flatten().copied().chain(refs.tips(Area::Branch));
        let branches = branches.chain(fetched_tips(tree, dir, &refs)).collect();
        let also = outbound.published.iter().filter(|id| id.kind() == hash && objects.has(id));
        let offer = Offer { is_stash: false, also: also.copied().collect(), head: heads[0] };

        // What a sync remembers was judged without the remote's commits.
        let mut judged = Judged::default();
        let mut examiner = Examiner::new(checker, names, &mut judged, branches);
        let mut examined = examiner.examine(outbound.tip, offer, fork)?;
        if let Some(cargo) = examiner.confirm(&mut examined, fork)? {
            pack(objects, &cargo.missing, &outbound.objects.join("pack"))?;
        }
        Ok(examined.carried.iter().map(|one| one.path.clone()).collect())
    }
}

/// Each object is hashed again, held to the rules of `git fsck` and written anew.
fn pack(objects: &Objects, missing: &[Needed], dir: &Path) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    objects.restart_count();
    let data = NewFile::beside(&dir.join("pack"))?;
    let mut writer = PackWriter::new(data.file().try_clone()?, objects.hash, missing.len())?;
    for Needed { id, kind, path, .. } in missing.iter().rev() {
        let content = objects.read(id, *kind)?;
        if let (Kind::Blob, Some(path)) = (kind, path) {
            refuse_stand_in(path, &content)?;
        }
        writer.add(*id, *kind, path.as_ref(), content)?;
    }
    let index = NewFile::beside(&dir.join("idx"))?;
    let checksum = writer.finish(index.file().try_clone()?)?;
    data.rename_to(&dir.join(format!("pack-{checksum}.pack")))?;
    Ok(index.rename_to(&dir.join(format!("pack-{checksum}.idx")))?)
}
