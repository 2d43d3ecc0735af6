//! Finds the files of the real tree from which references start.

use std::collections::{BTreeMap, BTreeSet};

use super::follow::Follower;
use super::{Content, Obstacle, TEXT_LIMIT, judge, table};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::policy::dependency_dirs::may_be_private;
use crate::policy::inspect::style_sheet::{is_style_sheet, loads_code};
use crate::version::{Kind, Shape};

/// The most names that one walk looks at.
const LIMIT: usize = 10_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Start {
    /// The table has it.
    File,
    Link,
    /// A `.git`.
    Repository,
    /// A Python environment.
    Environment,
    /// A style sheet that loads code.
    StyleSheet,
}

#[derive(Debug, Default, Clone)]
pub struct Sources {
    starts: BTreeMap<RelPath, Start>,
    /// The directories and style sheets that could not be read.
    closed: BTreeMap<RelPath, Obstacle>,
    /// The directories that a view closed while they had no start in them.
    known: BTreeSet<RelPath>,
    is_cut_short: bool,
}

impl Sources {
    pub fn find(content: &dyn Content) -> Self {
        let mut sources = Self::default();
        sources.walk(content, vec![(RelPath::root(), Kind::Dir)]);
        sources
    }

    /// Walks the whole project anew.
    pub fn find_again(&mut self, content: &dyn Content) {
        let before = std::mem::take(&mut self.starts);
        (self.closed, self.is_cut_short) = (BTreeMap::new(), false);
        self.walk(content, vec![(RelPath::root(), Kind::Dir)]);
        self.keep_hidden(before);
    }

    /// A start that can no longer be seen is still there.
    fn keep_hidden(&mut self, before: impl IntoIterator<Item = (RelPath, Start)>) {
        let is_hidden = |path: &RelPath| {
            path.ancestors().chain([path.clone()]).any(|above| self.closed.contains_key(&above))
        };
        let hidden: Vec<_> = before.into_iter().filter(|(path, _)| is_hidden(path)).collect();
        self.starts.extend(hidden);
    }

    /// A view has closed `dir`, which it may do only if nothing in it names a file.
    pub fn know(&mut self, dir: &RelPath) {
        self.known.insert(dir.clone());
    }

    /// Whether a change to `path` that leaves its name alone can add or remove a start.
    pub fn depend_on(&self, path: &RelPath) -> bool {
        is_style_sheet(path) || self.closed.keys().any(|closed| closed.starts_with(path))
    }

    fn has_code(&mut self, content: &dyn Content, sheet: &RelPath) -> bool {
        let read = content.try_bytes(sheet, TEXT_LIMIT);
        self.closed.extend(read.as_ref().err().map(|obstacle| (sheet.clone(), *obstacle)));
        read.is_ok_and(|text| text.is_some_and(|text| loads_code(sheet, &text)))
    }

    fn walk(&mut self, content: &dyn Content, mut todo: Vec<(RelPath, Kind)>) {
        let mut seen = 0;
        while let Some((path, kind)) = todo.pop() {
            seen += 1;
            self.is_cut_short |= seen > LIMIT;
            self.closed.remove(&path);
            let start = match kind {
                _ if seen > LIMIT => return,
                _ if path.name() == b".git" => Some(Start::Repository),
                Kind::Symlink => Some(Start::Link),
                Kind::File if is_style_sheet(&path) => {
                    self.has_code(content, &path).then_some(Start::StyleSheet)
                }
                Kind::File => table::source(&path).map(|_| Start::File),
                Kind::Dir if !is_private(content, &path) => {
                    let names = content.try_names(&path).unwrap_or_else(|obstacle| {
                        self.closed.insert(path.clone(), obstacle);
                        Vec::new()
                    });
                    let marks = |(it, _): &(RelPath, Kind)| {
                        matches!(it.name(), b"pyvenv.cfg" | b"conda-meta")
                    };
                    let is_environment = !path.is_root() && names.iter().any(marks);
                    todo.extend(names.into_iter().filter(|_| !is_environment));
                    is_environment.then_some(Start::Environment)
                }
                _ => None,
            };
            self.starts.extend(start.map(|start| (path, start)));
        }
    }

    /// Looks again at `path` and, if `deeply`, beneath it. Returns whether anything is different.
    pub fn update(&mut self, content: &dyn Content, path: &RelPath, deeply: bool) -> bool {
        let is_closed = |dir: RelPath| self.starts.contains_key(&dir) || is_private(content, &dir);
        if path.ancestors().any(is_closed) {
            return false;
        }
        let is_within =
            |it: &RelPath| if deeply { it.starts_with(path) } else { it.parent() == *path };
        let within = |starts: &BTreeMap<RelPath, Start>| -> Vec<_> {
            let beneath = starts.range::<[u8], _>(path.beneath().bounds());
            let all = starts.get_key_value(path).into_iter().chain(beneath);
            all.filter(|it| is_within(it.0)).map(|(path, start)| (path.clone(), *start)).collect()
        };
        let (before, closed) = (within(&self.starts), self.closed.clone());
        let todo = match deeply {
            true => match content.try_kind(path) {
                Ok(kind) => Vec::from_iter(kind.map(|kind| (path.clone(), kind))),
                // The walk meets the same obstacle, and records it.
                Err(_) => vec![(path.clone(), Kind::Dir)],
            },
            false => content
                .names(path)
                .into_iter()
                .filter(|it| it.1 != Kind::Dir || it.0.name().starts_with(b"."))
                .collect(),
        };
        for (path, _) in before.iter().filter(|_| deeply) {
            self.starts.remove(path);
        }
        if deeply {
            self.closed.retain(|closed, _| !closed.starts_with(path));
        }
        self.walk(content, todo);
        self.keep_hidden(before.iter().cloned());
        before != within(&self.starts) || closed != self.closed
    }

    /// The roots of the work trees.
    pub fn work_trees(&self) -> impl Iterator<Item = RelPath> {
        self.starts.iter().filter(|it| *it.1 == Start::Repository).map(|it| it.0.parent())
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.starts.keys()
    }

    pub(super) fn start_one(&self, path: &RelPath, follower: &mut Follower) {
        match self.starts.get(path) {
            Some(Start::File) => follower.start_file(path),
            Some(Start::Link) => follower.start_link(path),
            Some(Start::Repository) => follower.start_repository(&path.parent()),
            Some(Start::Environment) => follower.start_environment(path),
            Some(Start::StyleSheet) => follower.start_style_sheet(path),
            None => {}
        }
    }

    pub(super) fn start(&self, follower: &mut Follower) {
        self.paths().for_each(|path| self.start_one(path, follower));
        for (path, obstacle) in &self.closed {
            follower.is_closed(path);
            if *obstacle == Obstacle::Failed {
                follower.try_again_later();
                follower.gate_everything(path, "it cannot be read");
            } else if !self.known.iter().any(|dir| path.starts_with(dir)) {
                follower.gate_unlisted(path);
            }
        }
        if self.is_cut_short {
            follower.gate_everything(&RelPath::root(), &format!("it has more than {LIMIT} files"));
        }
    }
}

fn is_private(content: &dyn Content, dir: &RelPath) -> bool {
    may_be_private(dir.name()) && judge(content, dir, Shape::DIR).verdict() == Verdict::Private
}
