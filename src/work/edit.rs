//! What was done to one path.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::holding;
use crate::journal::{Event, Process};
use crate::path::RelPath;
use crate::version::{Hash, Kind, Version};

/// One side of an edit, as far as it is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    Absent,
    Unknown,
    /// The content that the file had before.
    Same,
    Dir,
    File(Hash),
    Link(Hash),
}

impl State {
    pub fn of(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, |version| Self::new(version.kind, version.blake3))
    }

    /// What a decision or a landing has for its path.
    pub fn decided(event: &Event) -> Self {
        match (event.content_hash(), event.mode) {
            (Some(hash), _) => Self::new(event.kind.unwrap_or(Kind::File), hash),
            (None, Some(_)) => Self::Dir,
            (None, None) => Self::Absent,
        }
    }

    fn new(kind: Kind, hash: Hash) -> Self {
        match kind {
            Kind::Dir => Self::Dir,
            Kind::Symlink => Self::Link(hash),
            _ => Self::File(hash),
        }
    }

    pub fn hash(self) -> Option<Hash> {
        if let Self::File(hash) | Self::Link(hash) = self { Some(hash) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    Added,
    Changed,
    Moved,
    Deleted,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Moved => "moved",
            Self::Deleted => "deleted",
        }
    }
}

#[derive(Debug, Clone)]
pub struct FileEdit {
    pub path: RelPath,
    /// After a move, this is what the file had under its old name.
    pub old: State,
    pub new: State,
    /// Where it was moved from.
    pub from: Option<RelPath>,
    pub old_mode: Option<u32>,
    pub mode: Option<u32>,
    /// The run's first and last records of it, and the last one's process.
    pub first: Option<u64>,
    pub seq: Option<u64>,
    pub process: Option<Arc<Process>>,
    /// The rule that held it.
    pub rule: Option<String>,
    /// Which commit has it, if no file does.
    pub note: Option<String>,
    /// Somebody else wrote the file between two of the run's writes.
    pub is_mixed: bool,
    /// `old` is a version that an earlier run had left held.
    pub builds_on_held: bool,
}

impl FileEdit {
    pub fn new(path: &RelPath, old: State, new: State) -> Self {
        let (from, old_mode, mode, first, seq, process, rule, note) = Default::default();
        let (path, is_mixed, builds_on_held) = (path.clone(), false, false);
        Self {
            path,
            old,
            new,
            from,
            old_mode,
            mode,
            first,
            seq,
            process,
            rule,
            note,
            is_mixed,
            builds_on_held,
        }
    }

    /// From a record that has both versions of a held path.
    pub(super) fn recorded(path: &RelPath, event: &Event) -> Self {
        Self {
            old_mode: event.old.map(|old| old.mode),
            mode: event.mode,
            rule: event.rule.clone(),
            note: event.detail.clone(),
            ..Self::new(path, State::of(event.old), State::decided(event))
        }
    }

    pub fn queued(edit: &holding::Edit) -> Self {
        Self::recorded(&edit.path, &Event { old: edit.old, ..edit.event() })
    }

    pub fn action(&self) -> Action {
        match (self.old, self.new, &self.from) {
            (_, State::Absent, _) => Action::Deleted,
            (_, _, Some(_)) => Action::Moved,
            (State::Absent, ..) => Action::Added,
            _ => Action::Changed,
        }
    }

    /// Where `old` was.
    pub fn source_path(&self) -> &RelPath {
        self.from.as_ref().unwrap_or(&self.path)
    }

    /// Its path, after the old one if it has moved.
    pub fn name(&self) -> String {
        match &self.from {
            Some(from) => format!("{from} -> {}", self.path),
            None => self.path.to_string(),
        }
    }

    /// The modes before and after, if they differ, or the mode of a new executable.
    pub fn notable_mode(&self) -> Option<(Option<u32>, u32)> {
        let is_link = |state| matches!(state, State::Link(_));
        if is_link(self.old) || is_link(self.new) || self.new == State::Absent {
            return None;
        }
        let mode = self.mode?;
        let is_notable = self.old_mode.map_or(mode & 0o111 != 0, |old| old != mode);
        is_notable.then_some((self.old_mode, mode))
    }

    pub fn has_same_content(&self) -> bool {
        self.new == State::Same || self.old == self.new && self.new != State::Unknown
    }

    /// Takes a directory on either side for no file, and says whether a file changes even so.
    pub fn reduce_to_file(&mut self) -> bool {
        if self.old == State::Dir {
            (self.old, self.old_mode) = (State::Absent, None);
        }
        if self.new == State::Dir {
            (self.new, self.mode) = (State::Absent, None);
        }
        let changes_mode =
            self.new != State::Absent && self.mode.is_some() && self.mode != self.old_mode;
        self.from.is_some() || changes_mode || !self.has_same_content()
    }
}
