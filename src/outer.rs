//! The repository around a project that is only a subdirectory of it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::path::RelPath;

/// A directory above the project.
pub struct Above {
    pub dir: PathBuf,
    /// The project's path from there.
    pub project: RelPath,
}

/// The directories above the project at `root`, from the top of the outermost work tree down.
/// There are none if no repository is around it.
pub fn directories(root: &Path) -> Vec<Above> {
    let mut dirs: Vec<_> = root.ancestors().skip(1).collect();
    dirs.reverse();
    let in_repository =
        dirs.into_iter().skip_while(|dir| dir.join(".git").symlink_metadata().is_err());
    let above = |dir: &Path| {
        let project = RelPath::new(root.strip_prefix(dir).ok()?.as_os_str().as_bytes()).ok()?;
        Some(Above { dir: dir.into(), project })
    };
    in_repository.filter_map(above).collect()
}
