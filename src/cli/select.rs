//! Which changes a command's arguments name.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};

use super::paths::Paths;
use super::progress;
use crate::daemon::{Request, Status};
use crate::error::{Error, Result};
use crate::holding::{Change, Edit, Queue};
use crate::path::RelPath;
use crate::project::Project;

/// A hexadecimal word shorter than this, such as `db`, is as likely to be meant as a path.
const SURELY_AN_ID: usize = 4;

#[derive(Default)]
pub struct Selection {
    pub changes: Vec<Chosen>,
    /// The private trees, or parts of them, that paths named.
    pub private: Vec<RelPath>,
    /// Where each id is in `changes`.
    places: HashMap<String, usize>,
}

pub struct Chosen {
    pub change: Change,
    /// It was named by its id, which stands for its exact content.
    pub by_id: bool,
    /// Otherwise, the paths that matched it.
    pub paths: Vec<RelPath>,
}

impl Chosen {
    /// The edits that were asked about.
    pub fn edits(&self) -> Vec<&Edit> {
        let asked =
            |edit: &&Edit| self.by_id || self.paths.iter().any(|p| edit.path.starts_with(p));
        self.change.edits.iter().filter(asked).collect()
    }
}

/// Whether a word that looks like an id but names no change may be taken as a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    ToPath,
    /// For a decision that asks no question: the agent could name a file after a stale id.
    Never,
}

impl Selection {
    /// Every held change.
    pub fn all(project: &Project) -> Result<Self> {
        let mut selection = Self::default();
        selection.add_held(&queue(project)?, &RelPath::root());
        Ok(selection)
    }

    /// Fails unless each target names something.
    pub fn of(project: &Project, targets: &[OsString], fallback: Fallback) -> Result<Self> {
        let (paths, queue) = (Paths::new(project)?, queue(project)?);
        let mut selection = Self::default();
        for target in targets {
            let path = paths.relative(target.as_ref());
            let Some(id) = as_id(target) else {
                selection.add_path(&queue, &path?)?;
                continue;
            };
            let path = path.ok().filter(|path| Self::default().add_path(&queue, path).is_ok());
            let short = id.len() < SURELY_AN_ID;
            match (
                progress::call::<Vec<Change>>(project, &Request::Resolve(vec![id.clone()])),
                path,
            ) {
                (Ok(_), Some(_)) if short => {
                    return Err(Error::new(format_args!("{id} is a path and the start of an id"))
                        .hint(format_args!("give more of the id, or write the path as ./{id}")));
                }
                (Ok(changes), _) => changes.iter().for_each(|c| selection.add(c).by_id = true),
                (Err(_), Some(path)) if short || fallback == Fallback::ToPath => {
                    selection.add_path(&queue, &path)?;
                }
                (Err(error), Some(_)) => {
                    return Err(error.hint(format_args!("to name the path, write ./{id}")));
                }
                (Err(error), None) => return Err(error),
            }
        }
        Ok(selection)
    }

    fn add_path(&mut self, queue: &Queue, path: &RelPath) -> Result<()> {
        let mut found = self.add_held(queue, path);
        for private in &queue.private {
            let overlap = [(&private.path, path), (path, &private.path)];
            if let Some((inner, _)) = overlap.into_iter().find(|(a, b)| a.starts_with(b)) {
                self.private.push(inner.clone());
                found = true;
            }
        }
        self.private.sort();
        self.private.dedup();
        found.then_some(()).ok_or_else(|| nothing_held(path))
    }

    fn add_held(&mut self, queue: &Queue, path: &RelPath) -> bool {
        let touches = |change: &&Change| change.edits.iter().any(|e| e.path.starts_with(path));
        let changes: Vec<_> = queue.held.iter().filter(touches).collect();
        changes.iter().for_each(|change| self.add(change).paths.push(path.clone()));
        !changes.is_empty()
    }

    fn add(&mut self, change: &Change) -> &mut Chosen {
        let place = *self.places.entry(change.id.clone()).or_insert_with(|| {
            self.changes.push(Chosen { change: change.clone(), by_id: false, paths: Vec::new() });
            self.changes.len() - 1
        });
        &mut self.changes[place]
    }

    /// For commands that act only on held changes: fails if only private paths were named.
    pub fn held_only(self) -> Result<Vec<Chosen>> {
        match self.private.first() {
            Some(path) if self.changes.is_empty() => Err(Error::new(format_args!(
                "{path} is private: it stays in the view and never lands"
            ))
            .hint("`holdfs status` says how to rebuild it on the host")),
            _ => Ok(self.changes),
        }
    }
}

fn nothing_held(path: &RelPath) -> Error {
    Error::new(format_args!("nothing is held at {path}")).hint("`holdfs status` lists the queue")
}

fn queue(project: &Project) -> Result<Queue> {
    Ok(progress::call::<Status>(project, &Request::Status)?.queue)
}

fn as_id(target: &OsStr) -> Option<String> {
    let hex = |word: &&str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_hexdigit());
    target.to_str().filter(hex).map(str::to_ascii_lowercase)
}
