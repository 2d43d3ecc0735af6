//! A draft's repository: how it begins, how it follows the host's branches, and how its commits land.

mod commits;
mod forward;

pub use commits::{Committed, Destination, DraftCommits, Obstacle, Position};
pub use forward::{FastForward, clear_locks};

use std::collections::BTreeSet;

use super::fault::{Fault, Result, refuse};
use super::files::{Files, at};
use super::format;
use super::index::Index;
use super::progress::{rebases, under_way};
use super::refs::{self, Area, Refs, Value, describe_ref, read_head, read_stashes};
use super::state::Fork;
use super::view_writes::ViewWrites;
use crate::path::RelPath;
use crate::project::GitStart;
use crate::tree::Tree;

const LONGEST_NAME: usize = 100;

/// The git directory of the only repository whose commits a draft lands.
pub fn git_dir() -> RelPath {
    at(&RelPath::root(), ".git")
}

/// The branch of this name. `None` unless git takes the name, and a shell does without quotes.
pub fn branch(name: &str) -> Option<RelPath> {
    let is_plain = |c: char| c.is_alphanumeric() || "._-/".contains(c);
    let full = format!("refs/heads/{name}");
    let is_valid = name.len() <= LONGEST_NAME
        && name.chars().all(is_plain)
        && !name.starts_with('-')
        && gix_validate::reference::name(full.as_bytes().into()).is_ok();
    RelPath::new(full).ok().filter(|branch| is_valid && Area::of(branch).is_some())
}

/// How a draft on `branch` begins from `tree`. `None` if that has no repository.
pub fn start(tree: &Tree, branch: &RelPath) -> Result<Option<GitStart>> {
    let dir = &git_dir();
    if !tree.has(&at(dir, "HEAD")) {
        return Ok(None);
    }
    format::check(tree, dir)?;
    if ["refs", "refs/heads"].iter().any(|name| tree.read_link(&at(dir, name)).is_ok()) {
        return Err(refuse("the host's refs are behind a symlink, which holdfs does not follow"));
    }
    if let Some(what) = under_way(tree, dir) {
        return Err(Fault::Unfinished(what));
    }
    let head = read_head(tree, dir).ok_or_else(|| refuse("the host's HEAD cannot be read"))?;
    let refs = Refs::read(tree, dir, &Refs::default())?;
    if refs.get(branch).is_some() || head == Value::Symbolic(branch.clone()) {
        return Err(refuse(format_args!("there is a {} already", describe_ref(branch))));
    }
    if let Some(other) = refs.in_the_way(branch) {
        return Err(refuse(format_args!("{} is in the way of its branch", describe_ref(&other))));
    }
    let commit = refs.resolve(&head);
    let mut files = vec![(at(dir, "HEAD"), Value::Symbolic(branch.clone()).text())];
    files.extend(commit.map(|id| (dir.append(branch), Value::Id(id).text())));
    Ok(Some(GitStart { commit: commit.map(|id| id.to_string()), files }))
}

/// Gives the draft each branch and tag that the host has moved, unless the draft has moved it too or
/// is on it. `tree` is the draft's.
pub fn follow_host(tree: &Tree, view: &ViewWrites, fork: &mut Fork) -> Result<()> {
    let dir = &git_dir();
    let hosts = Refs::read(tree.host(), dir, &fork.refs)?;
    let mut own = Refs::read(view, dir, &fork.refs)?;
    let heads = [read_head(tree, dir), read_head(view, dir)];
    let follows = |name: &&RelPath| {
        Area::of(name).is_some()
            && hosts.get(name) != fork.refs.get(name)
            && !heads.contains(&Some(Value::Symbolic((*name).clone())))
            && !rebases(view, dir, name)
    };
    let names = BTreeSet::from_iter(hosts.0.keys().chain(fork.refs.0.keys()).filter(follows));
    let mut names = Vec::from_iter(names.into_iter().cloned());
    // A deletion can make room for a name.
    names.sort_by_key(|name| hosts.get(name).is_some());
    for name in names {
        let (old, new) = (own.get(&name).cloned(), hosts.get(&name));
        if old.as_ref() == fork.refs.get(&name) && own.in_the_way(&name).is_none() {
            refs::swap(view, dir, &name, old.as_ref(), new)?;
            own.set(&name, new);
        }
        if own.get(&name) == new {
            fork.refs.set(&name, new);
        }
    }
    Ok(())
}

/// What git has left half done in the draft, which must not land like that.
pub fn unfinished(view: &dyn Files) -> Option<&'static str> {
    let dir = &git_dir();
    let index = || Index::read(view, dir, format::hash_of_objects(view, dir));
    under_way(view, dir).or_else(|| {
        index().is_ok_and(|index| index.has_conflicts()).then_some("merge of conflicting files")
    })
}

/// The commit that the draft is on, and the other branches, tags and stashes that it has made or moved.
pub fn own_refs(view: &dyn Files, fork: &Fork) -> Result<(Option<Value>, Vec<RelPath>)> {
    let dir = &git_dir();
    let (refs, head) = (Refs::read(view, dir, &fork.refs)?, read_head(view, dir));
    let is_other = |(name, value): &(&RelPath, &Value)| {
        matches!(Area::of(name), Some(Area::Branch | Area::Tag))
            && fork.refs.get(name) != Some(*value)
            && head != Some(Value::Symbolic((*name).clone()))
    };
    let mut others = Vec::from_iter(refs.0.iter().filter(is_other).map(|(name, _)| name.clone()));
    if read_stashes(view, dir)?.iter().any(|stash| !fork.stashes.contains(&Value::Id(stash.id))) {
        others.push(at(&RelPath::root(), refs::STASH));
    }
    Ok((head.and_then(|head| refs.resolve(&head)).map(Value::Id), others))
}
