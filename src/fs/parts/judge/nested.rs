//! What a repository inside the project has checked in: a submodule, or a clone.

use gix_object::Kind;

use crate::git::list_index;
use crate::git_pointer;
use crate::path::RelPath;
use crate::tree::Tree;

/// A larger file counts as not checked in.
const LIMIT: u64 = 16 << 20;

/// Whether the innermost such repository's index has the file, with the content that it has now.
/// The agent can put any name in that index, but not the hash of what it has never read.
pub fn is_checked_in(tree: &Tree, path: &RelPath) -> bool {
    let check = || {
        let mut tops = (1..path.depth()).rev().map(|depth| path.prefix(depth));
        let (git_dir, top) = tops.find_map(|top| Some((git_dir(tree, &top)?, top)))?;
        let index = list_index(tree, &git_dir.join("index").ok()?)?;
        let id = index.entry_by_path(path.strip_prefix(&top)?.as_bytes().into())?.id;
        let content = tree.read(path, LIMIT).ok()??;
        Some(gix_object::compute_hash(id.kind(), Kind::Blob, &content).ok()? == id)
    };
    check().unwrap_or(false)
}

/// `.git`, or where in the project it points. Git writes a submodule's pointer as a relative path.
fn git_dir(tree: &Tree, top: &RelPath) -> Option<RelPath> {
    let dot_git = top.join(".git").ok()?;
    if tree.is_dir(&dot_git) {
        return Some(dot_git);
    }
    let pointer = tree.read(&dot_git, LIMIT).ok()??;
    let mut names =
        git_pointer::target(&pointer)?.as_os_str().as_encoded_bytes().split(|&b| b == b'/');
    names.try_fold(top.clone(), |dir, name| match name {
        b".." => (!dir.is_root()).then(|| dir.parent()),
        name => dir.join(name).ok(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::tests::{Bench, path};

    #[test]
    fn a_pointer_counts_only_if_it_stays_in_the_project() {
        let bench = Bench::new();
        for (target, expected) in [
            ("../.git/modules/sub", Some(".git/modules/sub")),
            ("../../outside", None),
            ("/outside", None),
        ] {
            bench.write("sub/.git", &format!("gitdir: {target}\n"));
            assert_eq!(git_dir(&bench.tree, &path("sub")), expected.map(path), "{target}");
        }
    }
}
