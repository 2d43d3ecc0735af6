//! Finds a directory's state among those of all projects.
//!
//! A state directory is named after the path at which its project was first seen, and keeps that
//! name for good: locks, mounts and checkpoints refer to it. Its manifest follows the project.

use std::cell::OnceCell;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::identity::Directory;
use super::manifest::{MANIFEST, Manifest};
use crate::error::Result;
use crate::mounts;

/// No more than this many are pointed to at once.
const MOST_STRAYS: usize = 3;

pub struct States {
    parent: PathBuf,
    /// Every state directory with its manifest, the most recently used first.
    all: OnceCell<Vec<(PathBuf, Manifest)>>,
}

/// The state of a project that is no longer where it was last seen.
#[derive(Debug, PartialEq)]
pub struct Stray {
    pub state: PathBuf,
    pub last_seen: PathBuf,
}

impl States {
    pub fn new(parent: &Path) -> Self {
        Self { parent: parent.into(), all: OnceCell::new() }
    }

    fn all(&self) -> &[(PathBuf, Manifest)] {
        self.all.get_or_init(|| {
            let dirs = fs::read_dir(&self.parent).into_iter().flatten().flatten();
            // A damaged manifest must not stop other projects.
            let read =
                |state: PathBuf| Manifest::read(&state).ok()?.map(|manifest| (state, manifest));
            let mut all: Vec<_> = dirs.filter_map(|dir| read(dir.path())).collect();
            let used = |state: &Path| fs::metadata(state).and_then(|dir| dir.modified()).ok();
            all.sort_by_cached_key(|(state, _)| std::cmp::Reverse(used(state)));
            all
        })
    }

    /// The names that a state directory for `root` may get, in the order in which they are used.
    fn names_for(&self, root: &Path) -> impl Iterator<Item = PathBuf> {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name = name.chars().map(|c| if mounts::is_key_char(c) { c } else { '_' });
        let name: String = name.take(24).collect();
        let first = blake3::hash(root.as_os_str().as_bytes());
        std::iter::successors(Some(first), |hash| Some(blake3::hash(hash.as_bytes())))
            .map(move |hash| self.parent.join(format!("{name}-{}", &hash.to_hex()[..16])))
    }

    /// The state of the directory at `root`, or else where that would be made.
    pub fn of(&self, root: &Path) -> Result<PathBuf> {
        let directory = Directory::at(root);
        // A project that has been removed still has a journal, and perhaps a view.
        let is_here = |state: &Path, manifest: &Manifest| {
            manifest.root == root
                && directory
                    .map_or(!manifest.set_aside, |directory| manifest.is_for(state, &directory))
        };
        let mut unused = None;
        for state in self.names_for(root) {
            match Manifest::read(&state)? {
                Some(manifest) if is_here(&state, &manifest) => return Ok(state),
                Some(_) => {}
                None => {
                    unused = Some(state);
                    break;
                }
            }
        }
        let has_moved_here = |state: &Path, manifest: &Manifest| {
            let pair = directory.zip(manifest.identity).filter(|(now, then)| now.was(then));
            // A bind mount or a snapshot has the same identity, but then the project is in place too.
            pair.is_some() && !manifest.set_aside && is_stray(state, manifest)
        };
        let here = self.all().iter().find(|(state, manifest)| is_here(state, manifest));
        let found = here.or_else(|| {
            self.all().iter().find(|(state, manifest)| has_moved_here(state, manifest))
        });
        Ok(found.map(|(state, _)| state.clone()).or(unused).expect("the names never end"))
    }

    /// The strays that may be those of the project at `root`, whose own state is `own`.
    pub fn strays_for(&self, root: &Path, own: &Path) -> Vec<Stray> {
        let Some(directory) = Directory::at(root) else { return Vec::new() };
        let mut found = self.strays(|_, manifest| {
            manifest.identity.is_some_and(|recorded| directory.has_repository_of(&recorded))
        });
        // Guesses are only for a project that starts afresh, or they would never stop.
        if found.is_empty() && !own.join(MANIFEST).exists() {
            found = self.strays(|_, manifest| manifest.root.file_name() == root.file_name());
            if found.is_empty() {
                found =
                    self.strays(|state, manifest| cannot_be_ruled_out(state, manifest, &directory));
            }
        }
        found
    }

    fn strays(&self, matches: impl Fn(&Path, &Manifest) -> bool) -> Vec<Stray> {
        let found = self.all().iter().filter(|(state, manifest)| {
            !manifest.set_aside && matches(state, manifest) && is_stray(state, manifest)
        });
        let stray = |(state, manifest): &(PathBuf, Manifest)| Stray {
            state: state.clone(),
            last_seen: manifest.root.clone(),
        };
        found.take(MOST_STRAYS).map(stray).collect()
    }
}

/// Whether a state has held or private files, and nothing shows that they are not `directory`'s.
fn cannot_be_ruled_out(state: &Path, manifest: &Manifest, directory: &Directory) -> bool {
    let last_used = fs::metadata(state).and_then(|dir| dir.modified()).ok();
    let may_be_same = match (manifest.identity, directory.identity.repository) {
        (Some(recorded), repository) => recorded.repository == repository,
        (None, Some(made)) => {
            last_used.is_some_and(|used| Timestamp::try_from(used).is_ok_and(|used| made <= used))
        }
        (None, None) => true,
    };
    may_be_same
        && fs::read_dir(state.join("holding/objects")).is_ok_and(|mut files| files.next().is_some())
}

/// Whether the state's project is not where it was last seen.
pub fn is_stray(state: &Path, manifest: &Manifest) -> bool {
    Directory::at(&manifest.root).is_none_or(|directory| !manifest.is_for(state, &directory))
}
