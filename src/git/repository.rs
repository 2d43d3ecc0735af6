//! Where the parts of a repository are in the project.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::files::{Files, at};
use super::format;
use crate::git_pointer;
use crate::path::RelPath;
use crate::tree::Tree;

/// For the file `gitdir`, by which a repository points back at a linked work tree.
const BACK_POINTER_LIMIT: u64 = 8192;

#[derive(Debug, Clone)]
pub struct Repository {
    /// The git directory with the objects and the refs.
    pub dir: RelPath,
    /// The main one first. A linked one counts if the host has it and it is in the project.
    pub work_trees: Vec<WorkTree>,
    /// The git directories of the host's other linked work trees.
    pub elsewhere: Vec<RelPath>,
}

#[derive(Debug, Clone)]
pub struct WorkTree {
    /// The git directory with its `HEAD` and index.
    pub dir: RelPath,
    /// `None` in a bare repository.
    pub root: Option<RelPath>,
}

/// Where `text` leads from `from`, if that is in the project. `roots` are the project's own paths.
fn follow(from: &RelPath, text: &[u8], roots: &[&Path]) -> Option<RelPath> {
    let path = Path::new(OsStr::from_bytes(text));
    let (mut now, path) = match path.is_absolute() {
        true => (RelPath::root(), roots.iter().find_map(|root| path.strip_prefix(root).ok())?),
        false => (from.clone(), path),
    };
    for part in path.components() {
        now = match part {
            Component::CurDir => continue,
            Component::ParentDir if !now.is_root() => now.parent(),
            name => now.join(name.as_os_str().as_bytes()).ok()?,
        };
    }
    Some(now)
}

/// The path in the file `.git` at `pointer`, as written.
fn pointer_target(files: &dyn Files, pointer: &RelPath) -> Option<Vec<u8>> {
    let text = files.content(pointer, git_pointer::LIMIT).ok()??;
    Some(git_pointer::target(&text)?.as_os_str().as_bytes().into())
}

impl Repository {
    /// The directory with the objects and refs of the git directory `dir`.
    pub fn common(dir: &RelPath) -> RelPath {
        let parent = dir.parent();
        let is_linked =
            parent.name() == b"worktrees" && dir.name() != b".git" && parent.depth() > 1;
        let is_module = parent.parent().name() == b"modules";
        if is_linked && !is_module { parent.parent() } else { dir.clone() }
    }

    /// `config` is the side whose configuration says where the main work tree is.
    pub fn find(tree: &Tree, config: &dyn Files, dir: &RelPath) -> Self {
        let project = tree.path().unwrap_or_default();
        let root = match dir.name() {
            b".git" => Some(dir.parent()),
            _ => format::config(config, dir)
                .ok()
                .and_then(|config| follow(dir, &config.string("core.worktree")?, &[&project])),
        };
        let main = WorkTree { dir: dir.clone(), root };
        let mut found = Self { dir: dir.clone(), work_trees: vec![main], elsewhere: Vec::new() };
        for (own, _) in tree.children(&at(dir, "worktrees")).unwrap_or_default() {
            if !tree.has(&at(&own, "HEAD")) {
                continue;
            }
            let pointer = tree.content(&at(&own, "gitdir"), BACK_POINTER_LIMIT).ok().flatten();
            match pointer.and_then(|it| follow(&own, it.trim_ascii_end(), &[&project])) {
                Some(it) => found.work_trees.push(WorkTree { dir: own, root: Some(it.parent()) }),
                None => found.elsewhere.push(own),
            }
        }
        found
    }

    /// As [`Self::find`], for a repository that may be only in the views.
    pub fn find_with_views(tree: &Tree, view: &dyn Files, dir: &RelPath) -> Self {
        Self::find(tree, if Self::is_real(tree, dir) { tree } else { view }, dir)
    }

    /// Whether the real tree has the git directory, as against only the views.
    pub fn is_real(tree: &Tree, dir: &RelPath) -> bool {
        tree.exists(&at(dir, "HEAD"))
    }

    /// The git directory of the work tree at `root`.
    pub fn dir_of(files: &dyn Files, project: &Path, root: &RelPath) -> Option<RelPath> {
        let pointer = at(root, ".git");
        match pointer_target(files, &pointer) {
            Some(target) => follow(root, &target, &[project]),
            None => files.has(&at(&pointer, "HEAD")).then_some(pointer),
        }
    }

    /// Where a commit's paths are judged to be.
    pub fn root(&self) -> RelPath {
        self.work_trees[0].root.clone().unwrap_or_default()
    }

    /// Where a path of a commit is in each work tree.
    pub fn places(&self, path: &RelPath) -> impl Iterator<Item = RelPath> {
        self.work_trees.iter().filter_map(move |it| Some(it.root.as_ref()?.append(path)))
    }
}
