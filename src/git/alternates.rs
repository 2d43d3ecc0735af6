//! The object directories that a repository borrows from, as after `git clone --reference`.
//! See `objects/info/alternates` in `gitrepository-layout(5)`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::OBJECT_LIMIT;
use super::files::{Files, at};
use crate::mounts;
use crate::path::RelPath;
use crate::tree::Tree;

/// As far as git follows the alternates of alternates.
const DEPTH: usize = 5;

/// An object directory outside the repository.
pub struct Alternate {
    /// With no symlink in it.
    pub path: PathBuf,
    /// As the borrower has written it.
    named: PathBuf,
    pub objects: Tree,
}

impl Alternate {
    /// A directory of holdfs's own.
    pub fn at(dir: &Path) -> std::io::Result<Self> {
        Ok(Self { path: dir.into(), named: dir.into(), objects: Tree::plain(dir)? })
    }
}

/// The paths by which git reaches what the repository `dir` borrows from.
pub fn borrowed_from(host: &Tree, dir: &RelPath) -> Vec<PathBuf> {
    find(host, dir).into_iter().map(|alternate| alternate.named).collect()
}

/// What the host's repository `dir` borrows from. A directory in which a view could forge objects
/// is left out, and so is one in a view, which the daemon cannot read while it checks. The views'
/// own files have no location, so nothing is found through them.
pub fn find(host: &dyn Files, dir: &RelPath) -> Vec<Alternate> {
    let mut next = named_by(host, &at(dir, "objects"));
    if next.is_empty() {
        return Vec::new();
    }
    let (Ok(views), Some(project)) = (mounts::views(), host.location(&RelPath::root())) else {
        return Vec::new();
    };
    let is_trusted = |path: &Path| {
        let in_project = path.strip_prefix(&project).ok();
        mounts::view_around(&views, path).is_none()
            && in_project.is_none_or(|rest| {
                rest.ends_with("objects") && rest.iter().any(|name| name == ".git")
            })
    };
    let mut found: Vec<Alternate> = Vec::new();
    for _ in 0..=DEPTH {
        for named in std::mem::take(&mut next) {
            if let Ok(path) = mounts::resolve(&views, &named)
                && is_trusted(&path)
                && found.iter().all(|known| known.path != path)
                && let Ok(objects) = Tree::plain(&path)
            {
                next.extend(named_by(&objects, &RelPath::root()));
                found.push(Alternate { path, named, objects });
            }
        }
    }
    found
}

fn named_by(files: &dyn Files, objects: &RelPath) -> Vec<PathBuf> {
    let Ok(Some(text)) = files.content(&at(objects, "info/alternates"), OBJECT_LIMIT) else {
        return Vec::new();
    };
    let Some(base) = files.location(objects) else { return Vec::new() };
    let lines = text.split(|&byte| byte == b'\n');
    let paths = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    paths.map(|line| base.join(OsStr::from_bytes(line))).collect()
}
