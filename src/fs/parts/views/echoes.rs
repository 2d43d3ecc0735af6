//! What a view's watchers have heard, and what they have yet to. The kernel raises inotify events
//! only for what is done through a view, so each change behind one becomes an [`Echo`] for the
//! daemon to act out.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::nodes::NodeId;
use crate::holding::{Backing, Found};
use crate::path::RelPath;
use crate::tree::Stamp;
use crate::version::{Kind, Shape};

/// Beyond this many waiting paths, an echo names only the directory.
const MOST_WAITING: usize = 16_384;
/// At least this many paths are remembered, which outlasts the watcher's reports of them.
const REMEMBERED: usize = 16_384;

/// The net change to one path.
#[derive(Debug, Clone)]
pub struct Echo {
    pub path: RelPath,
    pub gone: Option<Gone>,
    /// The name is new, or leads to another file.
    pub made: bool,
    pub now: Option<Shape>,
}

impl Echo {
    /// Says only that something in the directory has changed.
    pub(super) fn of_directory(dir: RelPath) -> Self {
        Self { path: dir, gone: None, made: false, now: Some(Shape::DIR) }
    }
}

/// What a name used to lead to.
#[derive(Debug, Clone, Copy)]
pub struct Gone {
    pub kind: Kind,
    pub(in crate::fs) node: Option<(NodeId, Backing)>,
}

/// What is at a path, as far as a watcher can tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State {
    pub backing: Backing,
    pub shape: Shape,
    /// A directory has none: its times follow its entries, which have echoes of their own.
    pub stamp: Option<Stamp>,
}

impl State {
    pub fn of(found: Found) -> Self {
        let stamp = (!found.stat.is_dir()).then(|| found.stat.stamp());
        Self { backing: found.backing(), shape: found.stat.shape, stamp }
    }
}

/// A path as the view's watchers last heard of it.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    pub state: Option<State>,
    /// The view did it itself.
    pub own: bool,
}

#[derive(Default)]
pub struct Echoes {
    is_on: bool,
    waiting: IndexMap<RelPath, Echo>,
    /// The last that were taken may not have been acted out yet.
    is_acting: bool,
    recent: HashMap<RelPath, Heard>,
    older: HashMap<RelPath, Heard>,
}

impl Echoes {
    pub fn start(&mut self) {
        self.is_on = true;
    }

    pub(super) fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn are_done(&self) -> bool {
        !self.is_acting && self.waiting.is_empty()
    }

    /// The oldest echoes. The notices that are waiting must reach the kernel before them.
    pub fn take(&mut self, most: usize) -> Vec<Echo> {
        self.is_acting = !self.waiting.is_empty();
        self.waiting.drain(..most.min(self.waiting.len())).map(|(_, echo)| echo).collect()
    }

    pub(super) fn heard(&self, path: &RelPath) -> Option<Heard> {
        self.recent.get(path).or_else(|| self.older.get(path)).copied()
    }

    pub(super) fn remember(&mut self, path: &RelPath, heard: Heard) {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(path.clone(), heard);
    }

    pub(super) fn forget(&mut self, path: &RelPath) {
        self.recent.remove(path);
        self.older.remove(path);
    }

    /// The view has changed the path itself, so an earlier echo of it is out of date.
    pub(super) fn cancel(&mut self, path: &RelPath) {
        self.waiting.swap_remove(path);
    }

    /// Returns whether none was waiting before.
    pub(super) fn add(&mut self, mut echo: Echo) -> bool {
        let was_empty = self.waiting.is_empty();
        if let Some(earlier) = self.waiting.get(&echo.path) {
            echo.gone = earlier.gone.or(echo.gone);
            echo.made |= earlier.made;
        } else if self.waiting.len() >= MOST_WAITING {
            let dir = echo.path.parent();
            self.waiting.entry(dir.clone()).or_insert(Echo::of_directory(dir));
            return false;
        }
        self.waiting.insert(echo.path.clone(), echo);
        was_empty
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made(path: String) -> Echo {
        Echo { path: RelPath::new(path).unwrap(), gone: None, made: true, now: Some(Shape::FILE) }
    }

    #[test]
    fn two_changes_to_a_path_are_one_echo_and_too_many_name_their_directory() {
        let mut echoes = Echoes::default();
        assert!(echoes.add(made("a/0".into())));
        assert!(!echoes.add(Echo { made: false, ..made("a/0".into()) }));
        (1..MOST_WAITING + 100).for_each(|number| _ = echoes.add(made(format!("a/{number}"))));
        let taken = echoes.take(usize::MAX);
        assert_eq!((taken.len(), taken[0].made), (MOST_WAITING + 1, true));
        assert_eq!(taken[MOST_WAITING].path.as_bytes(), b"a");
        assert!(!echoes.are_done() && echoes.take(1).is_empty() && echoes.are_done());
    }
}
