//! The branches, tags and `HEAD`s that the views have moved and the host has not got, as a savepoint
//! notes them and an undo puts them back. Only the views' copy of the repository changes.

use std::collections::BTreeMap;

use gix_hash::ObjectId;

use super::Side;
use super::indexes::has_item;
use crate::git::diff::Differ;
use crate::git::fault::Result;
use crate::git::files::{Files, Lock, at};
use crate::git::format;
use crate::git::index::{Index, Present};
use crate::git::objects::Objects;
use crate::git::refs::{self, Area, Refs, Value, read_head};
use crate::git::repository::Repository;
use crate::git::state::Fork;
use crate::git::view_writes::ViewWrites;
use crate::path::RelPath;
use crate::tree::Tree;

/// The start of the name of a ref that keeps commits which an undo took off a ref of the views. Such
/// a ref never lands.
const UNDONE: &str = "refs/undone/";

/// By their names in the git directory `dir`.
pub fn unlanded_refs(
    view: &dyn Files,
    dir: &RelPath,
    fork: &Fork,
) -> Result<BTreeMap<RelPath, Value>> {
    let mut refs = Refs::read(view, dir, &fork.refs)?.0;
    refs.retain(|name, value| {
        matches!(Area::of(name), Some(Area::Branch | Area::Tag))
            && fork.refs.get(name) != Some(&*value)
    });
    for (own, agreed) in &fork.heads {
        let head = read_head(view, own).filter(|head| head != agreed);
        refs.extend(at(own, "HEAD").strip_prefix(dir).zip(head));
    }
    Ok(refs)
}

/// Whether the views still have the object that `value` names.
pub fn views_have(tree: &Tree, view: &dyn Files, dir: &RelPath, value: &Value) -> bool {
    let look = |id| -> Result<()> {
        Objects::open(tree, view, dir, format::check(tree, dir)?)?.peel(id).map(drop)
    };
    value.id().is_none_or(|id| look(id).is_ok())
}

/// Gives each named ref of the views its value, or with none the value on which both sides last
/// agreed. Their indexes follow, as after `git reset --keep`.
pub fn move_views(
    tree: &Tree,
    view: &ViewWrites,
    (repository, fork): (&Repository, &Fork),
    moves: &[(RelPath, Option<Value>)],
) -> Result<()> {
    let Repository { dir, work_trees, .. } = repository;
    let objects = Objects::open(tree, view, dir, format::check(tree, dir)?)?;
    let heads = work_trees.iter().map(|own| read_head(view, &own.dir)).collect();
    let mut side = Side { refs: Refs::read(view, dir, &fork.refs)?, heads };
    let before = Vec::from_iter((0..work_trees.len()).map(|number| side.commit(number)));
    for (name, value) in moves {
        let work_tree = work_trees.iter().position(|own| at(&own.dir, "HEAD") == dir.append(name));
        let (old, agreed) = match work_tree {
            Some(number) => (side.heads[number].clone(), fork.heads.get(&work_trees[number].dir)),
            None => (side.refs.get(name).cloned(), fork.refs.get(name)),
        };
        let new = value.as_ref().or(agreed);
        let lost = old.as_ref().filter(|old| Some(*old) != agreed);
        if let Some(id) = lost.and_then(Value::id) {
            set_ref(view, dir, &mut side.refs, &undone(id), lost)?;
        }
        match work_tree {
            Some(number) if new.is_some() => {
                refs::swap(view, dir, name, old.as_ref(), new)?;
                side.heads[number] = new.cloned();
            }
            None if Area::of(name).is_some() => set_ref(view, dir, &mut side.refs, name, new)?,
            // Its work tree has gone.
            _ => continue,
        }
        if let Some(id) = value.as_ref().and_then(Value::id) {
            set_ref(view, dir, &mut side.refs, &undone(id), None)?;
        }
    }
    for (number, own) in work_trees.iter().enumerate() {
        let commits = [before[number], side.commit(number)];
        if let Some(root) = own.root.as_ref().filter(|_| commits[0] != commits[1]) {
            move_index(view, &objects, (&own.dir, root), commits)?;
        }
    }
    Ok(())
}

fn undone(id: ObjectId) -> RelPath {
    at(&RelPath::root(), &format!("{UNDONE}{}", id.to_hex_with_len(12)))
}

fn set_ref(
    view: &ViewWrites,
    dir: &RelPath,
    known: &mut Refs,
    name: &RelPath,
    new: Option<&Value>,
) -> Result<()> {
    if known.get(name) != new {
        refs::swap(view, dir, name, known.get(name), new)?;
        known.set(name, new);
    }
    Ok(())
}

fn move_index(
    view: &ViewWrites,
    objects: &Objects,
    (own, root): (&RelPath, &RelPath),
    [from, to]: [Option<ObjectId>; 2],
) -> Result<()> {
    objects.restart_count();
    let tree_of = |id: Option<ObjectId>| id.map(|id| objects.commit(&id).map(|commit| commit.tree));
    let (from, to) = (tree_of(from).transpose()?, tree_of(to).transpose()?);
    let differences = Differ::new(objects).compare(from, to)?;
    let lock = Lock::take(view, at(own, "index"))?;
    let mut index = Index::read(view, own, objects.hash)?;
    index.apply(&differences, |_| false, |_, _| Present::Other);
    lock.replace(Some(&index.into_bytes(|path, item| has_item(view, &root.append(path), item))?))
}
