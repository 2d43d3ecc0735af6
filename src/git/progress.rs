//! The files in which git notes a merge, rebase or the like that has stopped midway.

use gix_hash::ObjectId;

use super::OBJECT_LIMIT;
use super::files::{Files, at};
use crate::path::RelPath;

const REBASE: [&str; 2] = ["rebase-merge", "rebase-apply"];
const OPERATIONS: [(&str, &str); 6] = [
    (REBASE[0], "rebase"),
    (REBASE[1], "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
];
/// What the commit of a merge removes.
pub const MERGE: [&str; 4] = ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE"];

pub fn progress_files(dir: &RelPath) -> impl Iterator<Item = RelPath> {
    OPERATIONS.iter().map(|it| &it.0).chain(&MERGE[1..]).map(|name| at(dir, name))
}

/// The name of the operation that the git directory `dir` is in.
pub fn under_way(files: &dyn Files, dir: &RelPath) -> Option<&'static str> {
    OPERATIONS.iter().find(|(file, _)| files.has(&at(dir, file))).map(|it| it.1)
}

pub fn is_rebasing(files: &dyn Files, dir: &RelPath) -> bool {
    REBASE.iter().any(|it| files.has(&at(dir, it)))
}

/// Whether `branch` is being rebased. The rebase cannot end if the branch moves meanwhile.
pub fn rebases(files: &dyn Files, dir: &RelPath, branch: &RelPath) -> bool {
    let name = |it: &&str| files.content(&at(&at(dir, it), "head-name"), OBJECT_LIMIT).ok()?;
    REBASE.iter().filter_map(name).any(|it| it.trim_ascii_end() == branch.as_bytes())
}

/// The commits being merged, if that is all that a commit would have to conclude.
pub fn merging(files: &dyn Files, dir: &RelPath) -> Option<Vec<ObjectId>> {
    let is_plain = !is_rebasing(files, dir) && !files.has(&at(dir, "MERGE_AUTOSTASH"));
    let text = files.content(&at(dir, MERGE[0]), OBJECT_LIMIT).ok()?.filter(|_| is_plain)?;
    text.trim_ascii_end().split(|&b| b == b'\n').map(|it| ObjectId::from_hex(it).ok()).collect()
}
