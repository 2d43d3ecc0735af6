//! What a draft has changed. The project's core reads the content from the draft's holding area.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};

use crate::error::{Doing, Result};
use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Live;
use crate::fs::jobs::queue::held;
use crate::fs::jobs::settle::settle_queue;
use crate::git::draft::{self, git_dir};
use crate::git::{Value, at, describe_ref};
use crate::holding::{Edit, ObjectId};
use crate::path::RelPath;
use crate::version::Side;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contents {
    /// Every held path outside git's directories, in order, against the draft's copy.
    pub(super) edits: Vec<Edit>,
    /// The directories that are held as a whole, such as a virtual environment.
    pub(super) trees: BTreeSet<RelPath>,
    /// The files with git's objects that it has made.
    pub(super) objects: BTreeMap<RelPath, ObjectId>,
    pub(super) tip: Option<Value>,
    /// The operation that its git has left half done.
    pub(super) unfinished: Option<String>,
    /// What it has besides, which does not land.
    pub(super) staying: Vec<String>,
}

/// A draft that is to be shown or landed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wish {
    pub name: String,
    pub contents: Contents,
    /// Only the commits land, as the branch of this name.
    pub branch: Option<String>,
}

impl Contents {
    pub fn unfinished(&self) -> Option<&str> {
        self.unfinished.as_deref()
    }
}

pub fn contents(job: &mut Job) -> Result<Contents> {
    settle_queue(job);
    // This also hashes the held files, outside the lock.
    let trees = held(job)?.into_iter().filter_map(|change| change.tree).collect();
    let (in_git, edits): (Vec<_>, Vec<_>) = edits(job)
        .doing("read the holding area")?
        .into_iter()
        .partition(|edit| edit.path.is_in_git());
    let (view, dir, parts) = (Live::new(job.shared(), Side::SHARED), git_dir(), job.lock());
    let layer = parts.holding.layer(Side::SHARED);
    let stores = [at(&dir, "objects"), at(&dir, "lfs/objects")];
    let objects =
        stores.iter().flat_map(|store| layer.beneath(store)).filter_map(|(path, entry)| {
            Some((path.clone(), entry.object.filter(|id| !parts.holding.is_dir(*id))?))
        });
    let objects = objects.collect();
    let inner = parts.forks.dirs().filter(|inner| **inner != dir);
    let has_objects = |inner: &&RelPath| layer.beneath(&at(inner, "objects")).next().is_some();
    let inner = inner.filter(has_objects).map(|inner| format!("the commits in {inner}"));
    let mut staying = Vec::from_iter(inner);
    let fork = parts.forks.get(&dir).cloned().unwrap_or_default();
    drop(parts);

    let (tip, others) = draft::own_refs(&view, &fork).doing("read the draft's repository")?;
    staying.extend(others.iter().map(describe_ref));
    // Of a repository that the draft has made, the git directory is enough to name.
    let top = |path: &RelPath| match path.names().position(|name| name == b".git") {
        Some(depth @ 1..) => path.prefix(depth + 1),
        _ => path.prefix(2),
    };
    let tops = BTreeSet::from_iter(in_git.iter().map(|edit| top(&edit.path)));
    staying.extend(tops.iter().map(|top| format!("its edits to {top}")));
    let unfinished = draft::unfinished(&view).map(String::from);
    Ok(Contents { edits, trees, objects, tip, unfinished, staying })
}

fn edits(job: &Job) -> io::Result<Vec<Edit>> {
    let (mut parts, mut edits) = (job.lock(), Vec::new());
    let waiting = parts.holding.layer(Side::SHARED).iter().filter(|(_, entry)| entry.waits());
    for path in Vec::from_iter(waiting.map(|(path, _)| path.clone())) {
        parts.pause();
        let entry = parts.overlay(Side::SHARED).own_entry(&path).filter(|entry| entry.waits());
        let Some(entry) = entry.cloned() else { continue };
        let new = entry.object.map(|id| parts.holding.version(id)).transpose()?;
        edits.push(Edit {
            object: entry.object,
            process: entry.details.process,
            ancestry: entry.details.ancestry,
            ..Edit::new(Side::SHARED, &path, entry.details.base, new, entry.rule)
        });
    }
    Ok(edits)
}
