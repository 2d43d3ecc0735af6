//! What a view may read of the holding area. The host's tools run in a view that is not confined,
//! so it must not give them gated bytes that the real tree lacks.

use super::entry::Entry;
use super::overlay::{Backing, Overlay};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleClass, RuleInfo};
use crate::version::{Kind, Shape, Side};

/// Whoever reads a backup takes it for the content, and may copy it over the original.
const BACKUP_SUFFIXES: [&str; 6] = [".bak", ".backup", ".orig", ".old", ".tmp", ".temp"];
/// An empty one of these means the same as none. Other such lists replace `.gitignore`.
const ADDITIVE_IGNORE_LISTS: [&str; 4] =
    [".gitignore", ".ignore", ".dockerignore", ".cursorignore"];

/// What reading a file gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Content,
    /// It is held only because its directory has moved. The caller must check that its own verdict
    /// is still `pass` before each read.
    ContentWhilePassing,
    /// A new gated file that the view has made, so that an editor can open it. `since` is when.
    Empty {
        since: u64,
    },
    Refused,
}

impl Overlay<'_> {
    pub fn reading(&self, backing: Backing) -> Reading {
        let (Backing::Held(id), false) = (backing, self.side.is_confined()) else {
            return Reading::Content;
        };
        let Ok(object) = self.holding.object(id) else { return Reading::Refused };
        let mut by_name = object.names.iter().map(|(writer, path)| {
            let entry = self.holding.layer(*writer).get(path.as_bytes());
            entry.map_or(Reading::Refused, |entry| self.under(*writer, path, entry, object.shape))
        });
        let first = by_name.next().unwrap_or(Reading::Content);
        if by_name.all(|other| other == first) { first } else { Reading::Refused }
    }

    /// Whether the view is kept from the content, so that its next save cannot build on it.
    pub fn must_not_read(&self, backing: Backing) -> bool {
        matches!(self.reading(backing), Reading::Empty { .. } | Reading::Refused)
    }

    /// Whether the content may go into the kernel's pages, from which nothing can take it back.
    pub fn reads_freely(&self, backing: Backing) -> bool {
        self.reading(backing) == Reading::Content
    }

    /// What one name of a file allows.
    fn under(&self, writer: Side, path: &RelPath, entry: &Entry, shape: Shape) -> Reading {
        let details = &entry.details;
        if entry.is_shared() {
            Reading::Content
        } else if writer != self.side || entry.rule.class() == RuleClass::WriteOnly {
            Reading::Refused
        } else if details.private {
            Reading::Content
        } else if shape.kind != Kind::File {
            Reading::Refused
        } else if is_moved_source(entry, shape) {
            Reading::ContentWhilePassing
        } else if is_newly_made(entry) && may_seem_empty(path) {
            Reading::Empty { since: details.since }
        } else {
            Reading::Refused
        }
    }
}

fn is_moved_source(entry: &Entry, shape: Shape) -> bool {
    let is_executable = shape.mode & 0o111 != 0;
    entry.binding().is_some() && entry.rule == RuleInfo::builtin(Builtin::Moved) && !is_executable
}

/// A file that came by a move would look lost if it read as empty. Nobody types in a tree such as a
/// virtual environment.
fn is_newly_made(entry: &Entry) -> bool {
    let details = &entry.details;
    let is_in_tree = details.tree.is_some() && entry.binding().is_none();
    details.base.is_none() && details.moved_from.is_none() && !is_in_tree
}

/// Whether an empty file at `path` does no more harm than a missing one.
fn may_seem_empty(path: &RelPath) -> bool {
    let name = path.name().to_ascii_lowercase();
    let is_backup = BACKUP_SUFFIXES.iter().any(|suffix| name.ends_with(suffix.as_bytes()));
    let replaces_ignore_list = (name.ends_with(b"ignore") || name == b"manifest.skip")
        && !ADDITIVE_IGNORE_LISTS.iter().any(|list| name == list.as_bytes());
    !path.is_in_git() && !is_backup && !replaces_ignore_list
}
