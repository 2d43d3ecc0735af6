//! Marks hidden files in the views' index, as `git update-index --skip-worktree` would.

use std::collections::BTreeSet;

use super::indexes::has_item;
use crate::git::fault::Result;
use crate::git::files::{Lock, at};
use crate::git::format;
use crate::git::index::Index;
use crate::git::repository::Repository;
use crate::git::view_writes::ViewWrites;
use crate::path::RelPath;
use crate::tree::Owner;

/// `dir` is a work tree's git directory. `marked` has the project's paths whose marks are ours:
/// only those are ever taken away.
pub fn mark_hidden(
    view: &ViewWrites,
    (repository, dir): (&Repository, &RelPath),
    user_inside: Owner,
    marked: &mut BTreeSet<RelPath>,
    is_hidden: impl Fn(&RelPath) -> bool,
) -> Result<()> {
    let work_tree = repository.work_trees.iter().find(|work_tree| work_tree.dir == *dir);
    let Some(root) = work_tree.and_then(|work_tree| work_tree.root.as_ref()) else { return Ok(()) };
    let lock = Lock::take(view, at(dir, "index"))?;
    let mut index = Index::read(view, dir, format::check(view, &repository.dir)?)?;
    let changed = index.set_skipped(|path, is_skipped| {
        let place = root.append(path);
        if !is_hidden(&place) {
            return !marked.remove(&place) && is_skipped;
        }
        if !is_skipped {
            marked.insert(place);
        }
        true
    });
    // Git replaces a file only if it is as noted, and cannot read this one to make sure.
    let reowned = index.replace_owner(Owner::of_this_process(), user_inside, |path| {
        marked.contains(&root.append(path))
    });
    if !changed && !reowned {
        return Ok(());
    }
    lock.replace(Some(&index.into_bytes(|path, item| has_item(view, &root.append(path), item))?))
}
