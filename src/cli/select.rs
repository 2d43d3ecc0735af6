//! Which changes a command's arguments name.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};

use super::paths::Paths;
use super::progress;
use crate::bytes::show;
use crate::daemon::{Request, Status};
use crate::error::{Error, Result};
use crate::holding::{Change, Edit, Outcome, Queue};
use crate::path::RelPath;
use crate::project::Project;
use crate::text::shell_word;

/// A hexadecimal word shorter than this, such as `db`, is as likely to be meant as a path.
const SURELY_AN_ID: usize = 4;

#[derive(Default)]
pub struct Selection {
    pub changes: Vec<Chosen>,
    /// The private trees, or parts of them, that paths named.
    pub private: Vec<RelPath>,
    /// The paths of `--only`. If there are any, `changes` has only the parts at or beneath them.
    pub only: Vec<RelPath>,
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

    /// The parts at or beneath `only`: of the changes with these ids, or else of any change.
    pub fn parts(
        project: &Project,
        ids: &[OsString],
        only: &[OsString],
        outcome: Outcome,
    ) -> Result<Self> {
        let paths = Paths::new(project)?;
        let only: Vec<_> =
            only.iter().map(|path| paths.relative(path.as_ref())).collect::<Result<_>>()?;
        let id = |word: &OsString| {
            as_id(word).ok_or_else(|| {
                Error::new(format_args!("{} is not an id", show(word.as_ref())))
                    .hint("with --only, give each path its own --only")
            })
        };
        let mut ids: Vec<_> = ids.iter().map(id).collect::<Result<_>>()?;
        let (by_id, mut rivals) = (!ids.is_empty(), HashMap::new());
        if !by_id {
            let (queue, mut wholes) = (queue(project)?, Self::default());
            for path in &only {
                if !wholes.add_held(&queue, path) {
                    return Err(not_held(&queue, path));
                }
            }
            ids = wholes.changes.iter().map(|one| one.change.id.clone()).collect();
            rivals = wholes.places;
        }
        let parts: Vec<Change> =
            progress::call(project, &Request::Parts(ids, only.clone(), outcome))?;
        let mut selection = Self { only, ..Self::default() };
        for mut part in parts {
            // Another version of a path that stays held is no rival of the part.
            part.alternatives.retain(|other| rivals.contains_key(other));
            let chosen = selection.add(&part);
            (chosen.by_id, chosen.paths) = (by_id, vec![RelPath::root()]);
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
            Some(path) if self.changes.is_empty() => Err(is_private(path)),
            _ => Ok(self.changes),
        }
    }
}

fn is_private(path: &RelPath) -> Error {
    Error::new(format_args!("{path} is private: it stays in the view, and is not in the queue"))
        .hint(format_args!(
            "`holdfs take {}` puts a copy there; `holdfs status` says if the host can rebuild it",
            shell_word(path.as_bytes())
        ))
}

fn not_held(queue: &Queue, path: &RelPath) -> Error {
    if queue.private.iter().any(|private| path.starts_with(&private.path)) {
        return is_private(path);
    }
    nothing_held(path)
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
