//! What the repository around a project names in it: its hooks, and the settings of the
//! directories above the project.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Outside;
use super::content::{Attempt, Content};
use super::follow::Follower;
use super::found::{Extent, References, Step, Target};
use crate::bytes::show;
use crate::outer::{self, Above};
use crate::path::RelPath;
use crate::tree::{FileId, Stamp, Tree};
use crate::version::Kind;

/// The outer work tree, less any view that is mounted in it: the daemon would wait for itself.
struct WorkTree {
    tree: Tree,
    views: Vec<RelPath>,
}

impl WorkTree {
    fn open(top: &Path) -> Option<Self> {
        let views = crate::mounts::views().ok()?.into_iter().filter_map(|view| {
            RelPath::new(view.mountpoint.strip_prefix(top).ok()?.as_os_str().as_bytes()).ok()
        });
        Some(Self { views: views.collect(), tree: Tree::new(top).ok()? })
    }

    fn ask<T: Default>(
        &self,
        path: &RelPath,
        question: impl FnOnce(&Tree) -> Attempt<T>,
    ) -> Attempt<T> {
        if self.views.iter().any(|view| path.starts_with(view)) {
            return Ok(T::default());
        }
        question(&self.tree)
    }

    fn stamp(&self, path: &RelPath) -> Option<(FileId, Stamp)> {
        let stat = self.ask(path, |tree| Ok(tree.stat(path).ok().flatten())).ok()??;
        Some((stat.id, stat.stamp()))
    }
}

impl Content for WorkTree {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        self.try_kind(path).ok()?
    }

    fn bytes(&self, path: &RelPath, limit: u64) -> Option<Vec<u8>> {
        self.try_bytes(path, limit).ok()?
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        self.try_names(dir).unwrap_or_default()
    }

    fn try_kind(&self, path: &RelPath) -> Attempt<Option<Kind>> {
        self.ask(path, |tree| tree.try_kind(path))
    }

    fn try_bytes(&self, path: &RelPath, limit: u64) -> Attempt<Option<Vec<u8>>> {
        self.ask(path, |tree| tree.try_bytes(path, limit))
    }

    fn try_names(&self, dir: &RelPath) -> Attempt<Vec<(RelPath, Kind)>> {
        self.ask(dir, |tree| tree.try_names(dir))
    }

    fn head(&self, path: &RelPath) -> Attempt<Option<Vec<u8>>> {
        self.ask(path, |tree| tree.head(path))
    }
}

/// What was read outside the project, where nothing is watched.
pub struct Inputs {
    work_tree: WorkTree,
    stamps: Vec<(RelPath, Option<(FileId, Stamp)>)>,
}

impl Inputs {
    pub fn have_changed(&self) -> bool {
        self.stamps.iter().any(|(path, stamp)| self.work_tree.stamp(path) != *stamp)
    }
}

/// Adds to `follower`, which is the project's, what the repository around it names.
pub(super) fn follow(follower: &mut Follower, outside: &[Outside]) -> Option<Inputs> {
    let above = outer::directories(follower.project);
    let Above { dir: top, project } = above.first()?;
    let Some(work_tree) = WorkTree::open(top) else {
        follower.try_again_later();
        follower.gate_everything(&RelPath::root(), "the repository around it cannot be read");
        return None;
    };
    let found = follow_from(&work_tree, top, project, outside);
    for target in found.targets() {
        if let Some(target) = seen_from_project(target, top, project) {
            follower.adopt(target);
        }
    }
    if found.is_provisional() {
        follower.try_again_later();
    }
    for dir in found.listed.keys().filter_map(|dir| dir.strip_prefix(project)) {
        follower.lists(&dir);
    }
    for path in found.inputs().filter_map(|path| path.strip_prefix(project)) {
        follower.resolve(&RelPath::root(), path.as_bytes());
    }
    // A directory's stamp changes with each lock file in it, so only a listed one counts.
    let files = found.inputs().filter(|path| work_tree.kind(path) != Some(Kind::Dir));
    let unwatched = files.chain(found.listed.keys()).filter(|path| !path.starts_with(project));
    let stamps = unwatched.map(|path| (path.clone(), work_tree.stamp(path))).collect();
    Some(Inputs { work_tree, stamps })
}

fn follow_from(
    work_tree: &WorkTree,
    top: &Path,
    project: &RelPath,
    outside: &[Outside],
) -> References {
    let mut follower = Follower::new(work_tree, top, outside.first());
    follower.reads_outside = true;
    let mut repositories = Vec::new();
    for dir in (0..project.depth()).map(|depth| project.prefix(depth)) {
        follower.lists(&dir);
        for (path, kind) in follower.content.names(&dir) {
            if path.name() == b".git" {
                follower.start_repository(&dir);
                repositories.push(dir.clone());
            } else if kind != Kind::Dir {
                follower.start_file(&path);
            } else if path.name().starts_with(b".") && !project.starts_with(&path) {
                follower.lists(&path);
                work_tree.names(&path).iter().for_each(|(file, _)| follower.start_file(file));
            }
        }
    }
    outside.iter().for_each(|outside| outside.start_git(&mut follower, &repositories));
    follower.finish()
}

/// The part of `target` that lies in the project, with the paths of the project.
fn seen_from_project(target: &Target, top: &Path, project: &RelPath) -> Option<Target> {
    let (path, names) = match (target.path.strip_prefix(project), target.extent) {
        (Some(path), Extent::File) if path.is_root() => return None,
        (Some(path), _) => (path, target.names.clone()),
        _ if !project.starts_with(&target.path) => return None,
        (None, Extent::Tree) => (RelPath::root(), target.names.clone()),
        (None, Extent::Matching | Extent::MadeFrom) => {
            (RelPath::root(), target.names.at_any_depth())
        }
        (None, _) => return None,
    };
    let placed = |step: &Step| {
        // The user's own set-up has an absolute path already, which `join` keeps.
        let file: PathBuf = top.join(&step.file);
        let file = file.strip_prefix(top.join(project.as_os_str())).unwrap_or(&file);
        Step { file: show(file).into(), part: step.part.clone() }
    };
    let (chain, cwd) =
        (target.chain.iter().map(placed).collect(), target.cwd.strip_prefix(project));
    Some(Target { path, names, chain, cwd: cwd.unwrap_or_default(), ..target.clone() })
}
