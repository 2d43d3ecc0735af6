//! The files above the project that choose versions, for a jail that starts at an editor's path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::jail::layout::{Entry, Layout};

/// Other directories are above the editor's path than above the project. A tool that searches upward
/// from there finds a symlink to the nearest file of each name.
#[derive(Default)]
pub struct FilesAbove {
    /// By the name under which it is found: the directory that it is found from, and the file.
    nearest: BTreeMap<PathBuf, (PathBuf, PathBuf)>,
}

impl FilesAbove {
    /// Notes a `file` that the jail has in `dir`, above the project. Give the nearer ones first.
    pub fn note(&mut self, dir: &Path, file: &Path) {
        if let Ok(name) = file.strip_prefix(dir) {
            self.nearest.entry(name.into()).or_insert_with(|| (dir.into(), file.into()));
        }
    }

    /// Call this once the files are in the layout. A link may take the place of a farther file.
    pub fn link_above_editor(self, layout: &mut Layout) {
        let bounds = layout.bounds;
        let Some(parent) = bounds.editors_path.as_deref().and_then(Path::parent) else { return };
        for (name, (dir, file)) in self.nearest {
            let place = parent.join(name);
            // No symlink can be made in a shared directory, and what covers a file there must stay.
            if !parent.starts_with(dir) && !place.parent().is_some_and(|up| layout.shares(up)) {
                layout.put(place, Entry::Symlink(file));
            }
        }
    }
}
