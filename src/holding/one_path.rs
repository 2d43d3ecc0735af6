//! One path of one change, as `holdfs show` gives it. None of this needs the daemon.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use super::change::{Change, Edit};
use super::object_files::object_path;
use crate::content::ReadFile;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::project::Project;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Kind, Version};

/// Which of a path's versions is meant.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    /// The one that is held. If only commits have the path, the newest of theirs.
    Held,
    /// The one in the commit whose id starts like this.
    InCommit(String),
    Real,
}

/// What the real tree has at a path.
pub enum Real {
    Nothing,
    File(ReadFile),
    Target(Vec<u8>),
}

impl Change {
    pub fn edit_at(&self, path: &RelPath, which: &Which) -> Result<&Edit> {
        let mut at_path = self.edits.iter().filter(|edit| edit.path == *path);
        let (found, place) = match which {
            Which::Held | Which::Real => (at_path.next_back(), String::new()),
            Which::InCommit(start) => {
                let fits = |id: &String| !start.is_empty() && id.starts_with(start);
                let found = at_path.rfind(|edit| edit.commit.as_ref().is_some_and(fits));
                (found, format!(" in commit {start}"))
            }
        };
        found.ok_or_else(|| {
            Error::new(format_args!("that change has no version of {path}{place}"))
                .hint("`holdfs status --json` lists each change's `edits`")
        })
    }
}

impl Edit {
    /// The new version, and the file that should have its content or target. `None` for a deletion.
    /// The file can change at any time, so a reader checks what it read against the hash.
    pub fn open_new(&self, project: &Project) -> Result<Option<(Version, ReadFile)>> {
        let Some(new) = self.new else { return Ok(None) };
        if !new.has_content() {
            return Err(no_content(&self.path, new.kind));
        }
        let file = match self.object {
            Some(id) => object_path(project, id),
            None => Store::open(&project.store_dir())?.path(&new.blake3),
        };
        match File::open(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.changed_meanwhile()),
            file => Ok(Some((new, file.doing(format_args!("read {}", self.path))?.into()))),
        }
    }

    pub fn open_real(&self, tree: &Tree) -> Result<Real> {
        let (path, reading) = (&self.path, format!("read {}", self.path));
        match tree.stat(path).doing(&reading)?.map(|stat| stat.shape.kind) {
            None => Ok(Real::Nothing),
            Some(Kind::File) => tree.open(path).map(Real::File).doing(&reading),
            Some(Kind::Symlink) => tree.read_link(path).map(Real::Target).doing(&reading),
            Some(kind) => Err(no_content(path, kind)),
        }
    }

    pub fn changed_meanwhile(&self) -> Error {
        Error::new(format_args!("{} changed while it was being read", self.path))
            .hint("`holdfs status` has the change's new id")
    }
}

fn no_content(path: &RelPath, kind: Kind) -> Error {
    let what = if kind == Kind::Dir { "a directory" } else { "a special file" };
    Error::new(format_args!("{path} is {what}, which has no content to show"))
        .hint("name a file or a symlink of the change")
}
