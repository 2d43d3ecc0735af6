//! Finds the host's programs, never in the project or in a view.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::Result;

/// `PATH` comes last, and never counts where it leads into the project.
pub fn find_program(name: &str, project_root: &Path) -> Result<Option<PathBuf>> {
    let path = env::var_os("PATH").unwrap_or_default();
    let system = ["/usr/bin", "/bin", "/run/wrappers/bin", "/usr/local/bin"].map(PathBuf::from);
    let dirs = system.into_iter().chain(env::split_paths(&path));
    first_trusted(dirs.map(|dir| dir.join(name)), project_root)
}

/// As [`find_program`], for one that the person may have replaced with their own.
pub fn find_on_path(name: &str, project_root: &Path) -> Result<Option<PathBuf>> {
    let path = env::var_os("PATH").unwrap_or_default();
    first_trusted(env::split_paths(&path).map(|dir| dir.join(name)), project_root)
}

pub fn first_trusted(
    candidates: impl IntoIterator<Item = PathBuf>,
    project_root: &Path,
) -> Result<Option<PathBuf>> {
    let views = crate::mounts::views()?;
    let usable = |path: &PathBuf| {
        let outside = |real: PathBuf| {
            !real.starts_with(project_root)
                && crate::mounts::view_around(&views, &real).is_none()
                && real.is_file()
        };
        path.is_absolute()
            && path.to_str().is_some()
            && crate::mounts::resolve(&views, path).is_ok_and(outside)
            && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    Ok(candidates.into_iter().find(usable))
}
