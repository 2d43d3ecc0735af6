//! What one commit after another names. Going from one to the next costs what differs between them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::tree::EntryKind;

use super::diff::{Differ, Difference, Finder};
use super::fault::Result;
use super::snapshot::{Snapshot, Untracked};
use crate::path::RelPath;
use crate::references::{Changes, Incremental, Outside, References, Subject, Target};
use crate::tree::Tree;

/// What bears on a commit's names besides its own files.
#[derive(Clone, Default, PartialEq)]
pub struct Setting {
    pub project: PathBuf,
    /// Where commits are checked out.
    pub root: RelPath,
    pub untracked: Untracked,
    pub outside: Vec<Outside>,
}

#[derive(Default)]
pub struct CommitNames {
    setting: Setting,
    /// The git tree that was last visited, and what it names.
    current: Option<(ObjectId, Incremental)>,
}

impl CommitNames {
    pub fn new(setting: Setting) -> Self {
        Self { setting, current: None }
    }

    /// Starts afresh, unless it has this setting already.
    pub fn use_setting(&mut self, setting: Setting) {
        if self.setting != setting {
            *self = Self::new(setting);
        }
    }

    pub fn setting(&self) -> &Setting {
        &self.setting
    }

    /// The reason for which the current tree names the file at `path`, a path of the project.
    pub fn target(&self, path: &RelPath) -> Option<&Target> {
        self.current.as_ref()?.1.target(path)
    }

    /// The reason for which a file at `path` would be a new module for the current tree, by that
    /// tree's own scripts or by those of `also`.
    pub fn new_module<'a>(
        &'a self,
        real: &Tree,
        finder: &Finder,
        path: &RelPath,
        also: &'a References,
    ) -> Result<Option<&'a Target>> {
        let Some((tree, named)) = &self.current else { return Ok(None) };
        let snapshot = self.snapshot(real, finder, *tree);
        let target = named.new_module(path, &snapshot).or_else(|| also.new_module(path, &snapshot));
        snapshot.finish().map(|()| target)
    }

    /// All that the current tree names, in parts. A part that two trees share is the same `Arc`.
    pub fn parts(&self) -> Vec<Arc<References>> {
        self.current.iter().flat_map(|(_, named)| named.parts()).cloned().collect()
    }

    /// Makes `tree` the current one.
    pub fn visit(&mut self, real: &Tree, finder: &Finder, tree: ObjectId) -> Result<()> {
        let objects = finder.objects();
        // The objects of the last one may have gone, with a commit that was rejected.
        let last = self.current.as_ref().map(|(last, _)| *last);
        let differences = last.map(|last| Differ::new(objects).compare(Some(last), Some(tree)));
        if let Some(Ok(differences)) = differences {
            return self.step(real, finder, tree, &differences).map(drop);
        }
        self.current = None;
        if !objects.host_has(&tree) {
            // It is the agent's, so its paths are counted before anything walks them.
            Differ::new(objects).compare(None, Some(tree))?;
        }
        let snapshot = self.snapshot(real, finder, tree);
        let named = Incremental::new(&self.subject(&snapshot));
        snapshot.finish()?;
        self.current = Some((tree, named));
        Ok(())
    }

    /// As [`Self::visit`], given what differs between `tree` and the current one, in either
    /// direction. Returns the parts of the last tree's names that may not hold for this one.
    pub fn step(
        &mut self,
        real: &Tree,
        finder: &Finder,
        tree: ObjectId,
        differences: &[Difference],
    ) -> Result<Vec<Arc<References>>> {
        let Some((last, mut named)) = self.current.take() else {
            return self.visit(real, finder, tree).map(|()| Vec::new());
        };
        let changes = self.changes(finder, [last, tree], differences)?;
        let snapshot = self.snapshot(real, finder, tree);
        let before = named.update(&self.subject(&snapshot), &changes);
        snapshot.finish()?;
        self.current = Some((tree, named));
        Ok(before)
    }

    /// The files of `tree` that `parts` name, as paths of the project.
    pub fn files(
        &self,
        real: &Tree,
        finder: &Finder,
        tree: ObjectId,
        parts: &[Arc<References>],
    ) -> Result<BTreeSet<RelPath>> {
        let snapshot = self.snapshot(real, finder, tree);
        let targets = parts.iter().flat_map(|part| part.targets());
        let files = targets.flat_map(|target| target.files(&snapshot)).collect();
        snapshot.finish().map(|()| files)
    }

    fn changes(
        &self,
        finder: &Finder,
        trees: [ObjectId; 2],
        differences: &[Difference],
    ) -> Result<Changes> {
        let (root, mut changes, mut dirs) =
            (&self.setting.root, Changes::default(), BTreeSet::new());
        for Difference { path, old, new } in differences {
            if old.map(|item| item.shape().kind) == new.map(|item| item.shape().kind) {
                changes.edited.push(root.append(path));
            } else {
                changes.renamed.push(root.append(path));
                dirs.extend(path.ancestors());
            }
        }
        for dir in dirs {
            let is_dir = |tree: &ObjectId| -> Result<bool> {
                Ok(finder.find(tree, &dir)?.is_some_and(|item| item.kind == EntryKind::Tree))
            };
            if is_dir(&trees[0])? != is_dir(&trees[1])? {
                changes.renamed.push(root.append(&dir));
            }
        }
        Ok(changes)
    }

    fn snapshot<'a>(&'a self, real: &'a Tree, finder: &'a Finder, tree: ObjectId) -> Snapshot<'a> {
        Snapshot::new(real, &self.setting.untracked, finder, &self.setting.root, tree)
    }

    fn subject<'a>(&'a self, content: &'a Snapshot) -> Subject<'a> {
        Subject { content, project: &self.setting.project, outside: &self.setting.outside }
    }
}
