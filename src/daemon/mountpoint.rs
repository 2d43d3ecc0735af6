//! Choosing and checking a mount point.

use std::fs;
use std::path::{Path, PathBuf};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::mounts;
use crate::project::Project;
use crate::version::Side;
use crate::{named_files, own_files};

/// Where the mount points that holdfs makes for a project are.
pub fn default_parent(project: &Project) -> PathBuf {
    project.without_draft().state.with_file_name("mounts").join(project.key())
}

/// The parent of the mount points of runs.
pub fn of_runs(project: &Project) -> PathBuf {
    default_parent(project).join("run")
}

/// The directory to mount on, made if it is missing. With none given, it is
/// `holdfs/mounts/<project>/<view>/<name>` in the state home, so an editor shows the project's name.
pub fn mountpoint(project: &Project, given: Option<&Path>, side: Side) -> Result<PathBuf> {
    let views = mounts::views()?;
    let name = project.root.file_name().unwrap_or_default();
    let default = || default_parent(project).join(side.name()).join(name);
    let path = mounts::resolve(&views, &given.map_or_else(default, Path::to_owned))?;
    let shown = show(&path);
    let refuse = |why: &str, hint: &str| {
        Err(Error::new(format_args!("the mount point {shown} {why}")).hint(hint))
    };
    const ELSEWHERE: &str =
        "name an empty directory outside the project, or none and holdfs makes one";
    for (what, dir) in [("the project", &project.root), ("the state directory", &project.state)] {
        if path.starts_with(dir) {
            return refuse(&format!("is inside {what}"), ELSEWHERE);
        }
        if dir.starts_with(&path) {
            return refuse(&format!("would cover {what}"), ELSEWHERE);
        }
    }
    if path.starts_with(of_runs(project)) {
        return refuse("is kept for runs", ELSEWHERE);
    }
    if let Some(view) = mounts::view_around(&views, &path) {
        let unmount = format!(
            "`holdfs unmount {}` frees it, and keeps everything held",
            show(&view.mountpoint)
        );
        return match rustix::fs::statvfs(&view.mountpoint) {
            Err(rustix::io::Errno::NOTCONN) => {
                refuse("is a dead mount: its daemon has gone", &unmount)
            }
            _ if view.mountpoint != path => refuse("is inside a view", ELSEWHERE),
            // Asking again for a view is asking where it is.
            _ if view.key == project.key() && view.side == side => Ok(path),
            _ => refuse("is busy: a view is mounted there already", &unmount),
        };
    }
    if mounts::is_mountpoint(&path)? {
        return refuse("is busy: something is mounted there already", ELSEWHERE);
    }
    if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
        return refuse("is not a directory", ELSEWHERE);
    }
    let make_dir = if given.is_some() { named_files::make_dir } else { own_files::make_dir };
    make_dir(&path).doing(format_args!("create {shown}"))?;
    match fs::read_dir(&path).doing(format_args!("read {shown}"))?.next() {
        Some(_) => refuse("is not empty", ELSEWHERE),
        None => Ok(path),
    }
}
