//! What will not work in the project's repository, for `run` and `doctor` to say beforehand.

use std::path::PathBuf;

use super::fault::Fault;
use super::files::{Files, at};
use super::index::Index;
use super::repository::Repository;
use super::{alternates, format};
use crate::bytes::show;
use crate::error::Error;
use crate::path::RelPath;
use crate::tree::Tree;

/// `readable` has the paths outside the project that the jail may read.
pub fn limits(tree: &Tree, readable: &[PathBuf]) -> Vec<Error> {
    let (top, project) = (RelPath::root(), tree.path().unwrap_or_default());
    let Some(own) = Repository::dir_of(tree, &project, &top) else {
        return unserved(tree).into_iter().collect();
    };
    let dir = Repository::common(&own);
    let hash = match format::check(tree, &dir) {
        Ok(hash) => hash,
        Err(fault) => return vec![unknown_format(tree, &dir, &fault)],
    };
    let mut found = Vec::new();
    // Reading a large index takes a while, and only a sparse checkout can have a sparse one.
    if tree.has(&at(&own, "info/sparse-checkout"))
        && let Err(fault) = Index::read(tree, &own, hash)
    {
        let stays = format!("commits on the checked-out branch will stay in the view: {fault}");
        found.push(Error::new(stays).hint("the checkout stays sparse, and other branches land"));
    }
    for alternate in alternates::find(tree, &dir) {
        let path = &alternate.path;
        if !path.starts_with(&project) && !readable.iter().any(|dir| path.starts_with(dir)) {
            let path = show(path);
            let fails = format!("git in the jail cannot read the objects borrowed from {path}");
            found.push(Error::new(fails).hint(format_args!(
                "add `--read {path}`, or copy them with `git repack -a` on the host"
            )));
        }
    }
    found
}

fn unknown_format(tree: &Tree, dir: &RelPath, fault: &Fault) -> Error {
    let stays = "commits will stay in the view, and a script that only another branch's hook runs \
                 is not gated";
    let carry = "`git format-patch` in the view carries work over";
    if tree.has(&at(dir, "reftable")) {
        return Error::new(format_args!("{stays}: holdfs cannot read this repository's reftables"))
            .hint(format_args!(
                "on the host, run `git refs migrate --ref-format=files` (git 2.48 or later) or clone \
                 with that option; until then, {carry}"
            ));
    }
    Error::new(format_args!("{stays}: holdfs cannot check this repository, because {fault}"))
        .hint(carry)
}

/// A `.git` that leads to a git directory which the views do not have.
fn unserved(tree: &Tree) -> Option<Error> {
    let pointer = at(&RelPath::root(), ".git");
    if !tree.has(&pointer) || tree.is_dir(&pointer) {
        return None;
    }
    let warning =
        Error::new("git will not work in the view: holdfs cannot serve what .git leads to");
    Some(warning.hint(
        "it is missing, or a linked work tree with reftables; run holdfs in the main work tree",
    ))
}
