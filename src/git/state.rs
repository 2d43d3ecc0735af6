//! What is remembered of each repository from one sync to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::index::Index;
use super::refs::{Refs, Value, read_head, read_stashes};
use super::{AllBehind, Files, Repository, format};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::path::RelPath;
use crate::version::{Kind, Version};

const VERSION: u32 = 1;

/// A version of a path, as far as git tells versions apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathVersion(RelPath, String);

impl PathVersion {
    pub fn new(path: &RelPath, version: Option<Version>) -> Self {
        Self(path.clone(), Self::describe(version))
    }

    fn describe(version: Option<Version>) -> String {
        match version {
            Some(it) if it.kind == Kind::Symlink => format!("symlink {}", it.blake3),
            Some(it) if it.kind != Kind::File => "none".into(),
            Some(it) if it.mode & 0o100 != 0 => format!("executable {}", it.blake3),
            Some(it) => format!("file {}", it.blake3),
            None => "none".into(),
        }
    }

    /// Whether git would commit the same for both.
    pub fn is_same(a: Option<Version>, b: Option<Version>) -> bool {
        Self::describe(a) == Self::describe(b)
    }
}

/// A repository in which the views have their own refs and index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    /// The object of the holding area that is the views' directory `refs`. If that is another one,
    /// the views' repository is no longer a copy of the host's.
    pub anchor: u64,
    /// What both sides had when they last agreed.
    pub refs: Refs,
    /// The same for `HEAD`, by git directory.
    pub heads: BTreeMap<RelPath, Value>,
    pub stashes: Vec<Value>,
    /// The digest of the host's index when it was last looked at, by git directory.
    pub indexes: BTreeMap<RelPath, String>,
    /// Versions that have waited. They stay gated under a later run's looser options.
    pub gated: BTreeSet<PathVersion>,
    /// Refs with the tips that a person has rejected.
    pub rejected: BTreeSet<(RelPath, String)>,
    /// The paths that commits from the views have changed.
    pub written: BTreeSet<RelPath>,
    /// The refs that a view's git has locked since both sides agreed on them. Any other ref that
    /// goes from the views was removed as a file, and its removal does not land.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub locked: BTreeSet<RelPath>,
    /// The waiting branches that the views' `HEAD` has left because the host switched.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left: BTreeSet<RelPath>,
    /// By a work tree's git directory: the switches of the views that have yet to land.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub switches: BTreeMap<RelPath, Switch>,
    /// The hidden files that holdfs has marked in the views' indexes, so that git leaves them alone.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub hidden: BTreeSet<RelPath>,
}

/// The views have switched a work tree's `HEAD`, and the host has not followed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    /// The host's commit at the last sync, and a digest of the last line in its `HEAD`'s reflog.
    pub commit: Option<Value>,
    pub last_move: Option<String>,
    /// The host has gone on working where it is, so it never follows.
    pub is_overtaken: bool,
}

/// A tip that a view has taken off a branch of the host's. A `git pull` or the reflog can bring it
/// back, so it goes on naming files for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// The git directory.
    pub dir: RelPath,
    pub name: RelPath,
    pub tip: Value,
    pub time: jiff::Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub forks: BTreeMap<RelPath, Fork>,
    /// What has been approved since the oldest fork began.
    pub approved: BTreeSet<PathVersion>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<Dropped>,
    /// The real files from which the views' indexes have moved on. They can outlast their fork.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub behind: AllBehind,
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    saved: Vec<u8>,
}

impl State {
    pub fn open(dir: &Path) -> Result<Self> {
        let file = dir.join("git.json");
        let saved = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            saved => saved.doing(format_args!("read {}", show(&file)))?,
        };
        // A power loss can leave it empty. With nothing remembered, a sync deletes nothing.
        if saved.is_empty() {
            return Ok(Self { version: VERSION, file, ..Self::default() });
        }
        match serde_json::from_slice::<Self>(&saved) {
            Ok(state) if state.version == VERSION => Ok(Self { file, saved, ..state }),
            _ => Err(Error::new(format_args!("{} has an unknown format", show(&file)))
                .hint("a later holdfs may have written it; upgrade holdfs")),
        }
    }

    /// Writes the file if it is out of date.
    pub fn save(&mut self) -> io::Result<()> {
        if self.forks.is_empty() {
            self.approved.clear();
        }
        let json = serde_json::to_vec(self)?;
        if json != self.saved && !(self.saved.is_empty() && self.forks.is_empty()) {
            own_files::replace(&self.file, &json)?;
            self.saved = json;
        }
        Ok(())
    }
}

impl Fork {
    /// What two sides agree on when `view` has just been copied from the host.
    pub fn begin(view: &dyn Files, repository: &Repository) -> Fork {
        let dir = &repository.dir;
        let stashes = read_stashes(view, dir).unwrap_or_default();
        let mut fork = Fork {
            refs: Refs::read(view, dir, &Refs::default()).unwrap_or_default(),
            stashes: stashes.into_iter().map(|it| Value::Id(it.id)).collect(),
            ..Fork::default()
        };
        let hash = format::check(view, dir).ok();
        for dir in repository.work_trees.iter().map(|it| &it.dir) {
            fork.heads.extend(read_head(view, dir).map(|head| (dir.clone(), head)));
            let index = hash.and_then(|hash| Index::read(view, dir, hash).ok());
            fork.indexes.extend(index.map(|it| (dir.clone(), it.digest().to_string())));
        }
        fork
    }

    /// Whether any version of `path` has waited.
    pub fn has_gated(&self, path: &RelPath) -> bool {
        let first = self.gated.range(PathVersion(path.clone(), String::new())..).next();
        first.is_some_and(|it| it.0 == *path)
    }
}
