//! The branches under `holdfs/`, on which a view's commits land when their own branch cannot move.

use super::fault::Result;
use super::files::at;
use super::format;
use super::history::Reach;
use super::objects::Objects;
use super::refs::{Refs, Value};
use crate::path::RelPath;
use crate::tree::Tree;

/// The short names of those in the git directory `dir` that no other local branch has merged.
pub fn unmerged(tree: &Tree, dir: &RelPath) -> Result<Vec<RelPath>> {
    let heads = at(&RelPath::root(), "refs/heads");
    let refs = Refs::read(tree, dir, &Refs::default())?;
    let branches = refs.0.iter().filter_map(|(name, tip)| Some((name.strip_prefix(&heads)?, tip)));
    let is_side = |(name, _): &(RelPath, &Value)| {
        let name = name.as_bytes();
        let id = name.strip_prefix(b"holdfs-").map(gix_hash::ObjectId::from_hex);
        name.starts_with(b"holdfs/") || id.is_some_and(|id| id.is_ok())
    };
    let (side, own): (Vec<_>, Vec<_>) = branches.partition(is_side);
    if side.is_empty() {
        return Ok(Vec::new());
    }
    let objects = Objects::open(tree, tree, dir, format::check(tree, dir)?)?;
    let mut merged = Reach::new(&objects, own.iter().filter_map(|(_, tip)| tip.id()));
    let mut is_merged = |tip: &Value| {
        let commit = tip.id().and_then(|id| Some((id, objects.links(&id).ok()?)));
        commit.is_some_and(|(id, links)| merged.contains(&id, links.time))
    };
    Ok(side.into_iter().filter(|(_, tip)| !is_merged(tip)).map(|(name, _)| name).collect())
}
