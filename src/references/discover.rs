//! Finds the files of the real tree from which references start.

use std::collections::BTreeMap;

use super::follow::Follower;
use super::{Content, judge, table};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Kind, Shape};

/// The most names that one walk looks at.
const LIMIT: usize = 1_000_000;
/// Besides dot-directories, only these can be private trees. Asking the rules of each directory
/// would cost more than the walk.
const MAYBE_PRIVATE: [&[u8]; 9] = [
    b"node_modules",
    b"__pycache__",
    b"target",
    b"build",
    b"builddir",
    b"_build",
    b"deps",
    b"vendor",
    b"dist-newstyle",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Start {
    /// The table has it.
    File,
    Link,
    /// A `.git`.
    Repository,
    /// A Python environment.
    Environment,
}

#[derive(Debug, Default)]
pub struct Sources {
    starts: BTreeMap<RelPath, Start>,
    is_cut_short: bool,
}

impl Sources {
    pub fn find(content: &dyn Content) -> Self {
        let mut sources = Self::default();
        sources.walk(content, vec![(RelPath::root(), Kind::Dir)]);
        sources
    }

    fn walk(&mut self, content: &dyn Content, mut todo: Vec<(RelPath, Kind)>) {
        let mut seen = 0;
        while let Some((path, kind)) = todo.pop() {
            seen += 1;
            self.is_cut_short |= seen > LIMIT;
            let start = match kind {
                _ if seen > LIMIT => return,
                _ if path.name() == b".git" => Some(Start::Repository),
                Kind::Symlink => Some(Start::Link),
                Kind::File => table::source(&path).map(|_| Start::File),
                Kind::Dir if !is_private(content, &path) => {
                    let names = content.names(&path);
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
        let before = within(&self.starts);
        let todo = match deeply {
            true => Vec::from_iter(content.kind(path).map(|kind| (path.clone(), kind))),
            false => content
                .names(path)
                .into_iter()
                .filter(|it| it.1 != Kind::Dir || it.0.name().starts_with(b"."))
                .collect(),
        };
        for (path, _) in before.iter().filter(|_| deeply) {
            self.starts.remove(path);
        }
        self.walk(content, todo);
        before != within(&self.starts)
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
            None => {}
        }
    }

    pub(super) fn start(&self, follower: &mut Follower) {
        self.paths().for_each(|path| self.start_one(path, follower));
        if self.is_cut_short {
            follower.unfollowed(
                ".",
                format!("the project has more than {LIMIT} files, and the rest were not looked at"),
            );
        }
    }
}

fn is_private(content: &dyn Content, dir: &RelPath) -> bool {
    (dir.name().starts_with(b".") || MAYBE_PRIVATE.contains(&dir.name()))
        && judge(content, dir, Shape::DIR).verdict == Verdict::Private
}
