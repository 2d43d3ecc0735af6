//! The swaps that put a change into the real tree, in order. Making a plan changes nothing there.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};

use super::transition::Transition;
use crate::holding::{Edit, ObjectId};
use crate::path::RelPath;
use crate::store::Store;
use crate::tree::{Owner, Stat, Tree, temp_name};
use crate::version::{Kind, Shape, Side, Version};

const FORMAT: u32 = 1;

/// The shape and owner of what a view holds at a path, if it holds anything there.
pub type HeldAttributes<'a> = &'a dyn Fn(&RelPath) -> Option<(Shape, Owner)>;

/// It must not be `Deserialize`, or anybody could make one whose steps are not its edits.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Plan {
    saved: Saved,
    /// What it was made from. The grounds are checked against these. The steps add only what an edit
    /// needs of the directories above it: that they exist, and are writable for the time being.
    #[serde(skip)]
    edits: Vec<(RelPath, Option<Version>, Option<Version>)>,
}

/// What is on disk while a plan runs.
#[derive(Debug, Serialize, Deserialize)]
struct Saved {
    version: u32,
    /// The id of the change, or another name for messages.
    change: String,
    side: Side,
    /// The entries that it settles.
    paths: Vec<RelPath>,
    temp: String,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub path: RelPath,
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// The file of the holding area with `to`'s content. Without one, the store has that.
    pub object: Option<ObjectId>,
    pub owner: Owner,
}

/// The review does not show the mode of a new directory, so none becomes writable by everyone.
fn new_directory(mode: u32) -> Version {
    Version::of(Shape { kind: Kind::Dir, mode: mode & !0o002 }, b"")
}

impl Step {
    /// Whether the path is as this step would leave it. Any directory will do for a new one.
    pub fn is_done(&self, tree: &Tree) -> bool {
        let is_dir = |version: Option<Version>| version.is_some_and(Version::is_dir);
        tree.version_among(&self.path, &[self.to])
            .is_ok_and(|now| now == self.to || is_dir(now) && is_dir(self.to) && !is_dir(self.from))
    }
}

impl Plan {
    pub(super) fn of_held(
        tree: &Tree,
        store: &Store,
        side: Side,
        edits: &[Edit],
        held: HeldAttributes,
    ) -> io::Result<Self> {
        let mut by_path = BTreeMap::new();
        for &Edit { ref path, old: from, new: to, object, .. } in edits {
            let owner = object.and_then(|_| held(path)).map(|(_, owner)| owner);
            let owner = owner.unwrap_or_else(Owner::of_this_process);
            let step = Step { path: path.clone(), from, to, object, owner };
            // What the host has done already is not ours to roll back.
            if step.is_done(tree) {
                continue;
            }
            if to.is_some() {
                for dir in path.ancestors() {
                    if !by_path.contains_key(&dir) && !tree.is_dir(&dir) {
                        let mode = held(&dir).map_or(0o755, |(shape, _)| shape.mode);
                        let (path, to) = (dir.clone(), Some(new_directory(mode)));
                        by_path.insert(dir, Step { path, from: None, to, object: None, owner });
                    }
                }
            }
            if let Some(old) = from {
                store.put_real(tree, path, old.kind)?;
            }
            by_path.insert(path.clone(), step);
        }
        let saved = Saved {
            version: FORMAT,
            change: String::new(),
            side,
            paths: edits.iter().map(|edit| edit.path.clone()).collect(),
            temp: temp_name()?,
            steps: in_order(by_path.into_values()),
        };
        let edits = edits.iter().map(|edit| (edit.path.clone(), edit.old, edit.new)).collect();
        Ok(Self { saved, edits })
    }

    /// It settles no entry. Each path gets the owner of what is there, or of the nearest directory.
    pub(super) fn from_store(tree: &Tree, store: &Store, edits: &[Edit]) -> io::Result<Self> {
        let mut plan = Self::of_held(tree, store, Side::SHARED, edits, &|_| None)?;
        plan.saved.paths.clear();
        for step in &mut plan.saved.steps {
            let mut around = (0..=step.path.depth()).rev().map(|depth| step.path.prefix(depth));
            let nearest = around.find_map(|path| tree.stat(&path).ok()?);
            step.owner = nearest.map_or(step.owner, |stat| stat.owner);
        }
        plan.open_directories(tree)?;
        Ok(plan)
    }

    /// `None` for a format that this release does not know.
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        let saved = serde_json::from_slice::<Saved>(json).ok()?;
        let edits =
            saved.steps.iter().map(|step| (step.path.clone(), step.from, step.to)).collect();
        (saved.version == FORMAT).then_some(Self { saved, edits })
    }

    /// Makes each read-only directory writable for as long as its names change.
    fn open_directories(&mut self, tree: &Tree) -> io::Result<()> {
        let is_dir = |version: Option<Version>| version.is_some_and(Version::is_dir);
        let renaming =
            self.saved.steps.iter().filter(|step| !(is_dir(step.from) && is_dir(step.to)));
        for path in renaming.map(|step| step.path.parent()).collect::<BTreeSet<_>>() {
            let dir = tree.stat(&path)?.filter(|dir| dir.is_dir() && dir.shape.mode & 0o200 == 0);
            let Some(Stat { shape, owner, .. }) = dir else { continue };
            let [shut, open] = [shape.mode, shape.mode | 0o200]
                .map(|mode| Some(Version::of(Shape { mode, ..shape }, b"")));
            let chmod = |from, to| Step { path: path.clone(), from, to, object: None, owner };
            match self.saved.steps.iter_mut().find(|step| step.path == path) {
                Some(own) => own.from = open,
                None => self.saved.steps.push(chmod(open, shut)),
            }
            self.saved.steps.insert(0, chmod(shut, open));
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.saved.change
    }

    pub(super) fn set_name(&mut self, name: String) {
        self.saved.change = name;
    }

    /// The layer and the paths of the entries that it settles.
    pub fn entries(&self) -> (Side, &[RelPath]) {
        (self.saved.side, &self.saved.paths)
    }

    pub(super) fn edits(&self) -> impl Iterator<Item = Transition<'_>> {
        self.edits.iter().map(|(path, from, to)| (path, *from, *to))
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.saved.steps
    }

    /// The temporary name for one of its swaps.
    pub(super) fn temp(&self, suffix: impl std::fmt::Display) -> String {
        format!("{}-{suffix}", self.saved.temp)
    }
}

/// Removals from the deepest up, arrivals from the top down, and last the modes of directories.
fn in_order(by_path: impl Iterator<Item = Step>) -> Vec<Step> {
    let (mut removals, mut arrivals, mut modes) = (Vec::new(), Vec::new(), Vec::new());
    for mut step in by_path {
        if step.from.is_some_and(|from| step.to.is_none_or(|to| to.is_dir() != from.is_dir())) {
            removals.push(Step { to: None, from: step.from.take(), ..step.clone() });
        }
        match step.to {
            None => {}
            Some(to) if !to.is_dir() => arrivals.push(step),
            Some(_) if step.from.is_some() => modes.push(step),
            // A directory is writable until its contents are in.
            Some(to) => {
                let [open, last] = [to.mode | 0o700, to.mode].map(|mode| Some(new_directory(mode)));
                if open != last {
                    modes.push(Step { from: open, to: last, ..step.clone() });
                }
                arrivals.push(Step { to: open, ..step });
            }
        }
    }
    removals.into_iter().rev().chain(arrivals).chain(modes.into_iter().rev()).collect()
}
