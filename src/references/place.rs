//! From a path as somebody wrote it to a path of the project.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::Content;
use crate::path::RelPath;
use crate::version::Kind;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[derive(Default)]
pub struct Place {
    /// `None` if it is outside the project.
    pub path: Option<RelPath>,
    /// Each name on the way that is a symlink now, or could become one.
    pub way: Vec<RelPath>,
}

/// Walks `text` from `cwd` as the kernel would, through the project's own symlinks. Outside the
/// project nothing is looked at.
pub fn resolve(content: &dyn Content, project: &Path, cwd: &RelPath, text: &[u8]) -> Place {
    let (mut now, mut way) = (project.join(cwd.as_os_str()), Vec::new());
    let parts = |path: &Path| {
        path.components().rev().map(|it| PathBuf::from(it.as_os_str())).collect::<Vec<_>>()
    };
    let inside =
        |path: &Path| RelPath::new(path.strip_prefix(project).ok()?.as_os_str().as_bytes()).ok();
    let (mut todo, mut links) = (parts(path_of(text)), 0);
    while let Some(part) = todo.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => drop(now.pop()),
            Some(Component::CurDir) | None => {}
            Some(_) => now.push(part),
        }
        let Some(path) = inside(&now) else { continue };
        if content.kind(&path) == Some(Kind::Symlink) {
            links += 1;
            let Some(target) = content.bytes(&path, 4096).filter(|_| links <= MOST_LINKS) else {
                return Place { path: None, way };
            };
            todo.extend(parts(path_of(&target)));
            now.pop();
        }
        way.push(path);
    }
    Place { path: inside(&now), way }
}
