//! The changes that can be asked of the gate, apart from landings of many paths.

use std::fs::File;
use std::io;

use rustix::fs::RenameFlags;

use super::disk::Prepared;
use super::swap::Swap;
use super::writer::Writer;
use crate::content::ReadFile;
use crate::git::GitWrite;
use crate::path::RelPath;
use crate::tree::{Alteration, Blueprint, FileId, Stat};
use crate::version::Kind;

/// Where `names` are links to one file, the file's other names keep what they had: they may be
/// gated, or outside the project. So `names` get a copy of their own first.
pub enum Mutation<'a> {
    /// Makes something at a free name.
    Make {
        path: &'a RelPath,
        what: Blueprint<'a>,
    },
    /// Puts a new inode at the path in one step, over whatever file is there.
    Place {
        path: &'a RelPath,
        what: Blueprint<'a>,
        prepared: Option<&'a Prepared>,
    },
    /// Opens the file `id` for changing its content. `earlier` may have it open already.
    Open {
        names: &'a [RelPath],
        id: FileId,
        earlier: Option<&'a Writer>,
    },
    Alter {
        names: &'a [RelPath],
        change: Alteration<'a>,
    },
    Remove {
        path: &'a RelPath,
        kind: Kind,
    },
    Rename {
        from: &'a RelPath,
        to: &'a RelPath,
        flags: RenameFlags,
    },
    Link {
        from: &'a RelPath,
        to: &'a RelPath,
    },
    /// Lands one file. One swap is atomic by itself, so it needs no plan. `lock` is the file by
    /// which the host's own tool keeps other writers out.
    Swap {
        swap: Swap<'a>,
        lock: Option<&'a RelPath>,
    },
    /// Reads a file whose mode forbids that to its owner. The mode is put back at once.
    OpenUnreadable {
        path: &'a RelPath,
    },
    /// Removes a lock, if its content shows that a [`Self::Swap`] of this project made it.
    Unlock {
        lock: &'a RelPath,
    },
    Git(GitWrite<'a>),
}

impl<'a> Mutation<'a> {
    /// The path that its record must have.
    pub(super) fn path(&self) -> &'a RelPath {
        match self {
            Self::Make { path, .. }
            | Self::Place { path, .. }
            | Self::Remove { path, .. }
            | Self::OpenUnreadable { path }
            | Self::Unlock { lock: path }
            | Self::Rename { to: path, .. }
            | Self::Link { to: path, .. } => path,
            Self::Open { names, .. } | Self::Alter { names, .. } => &names[0],
            Self::Swap { swap, .. } => swap.path,
            Self::Git(write) => write.path(),
        }
    }

    /// The name from which it moves or links, which its record must have too.
    pub(super) fn source(&self) -> Option<&'a RelPath> {
        match self {
            Self::Rename { from, .. } | Self::Link { from, .. } => Some(from),
            _ => None,
        }
    }
}

/// What a mutation has left open.
#[derive(Default)]
pub struct Applied {
    /// What was made, opened or altered. Only for a regular file can it give the content.
    pub file: Option<ReadFile>,
    /// For a regular file that was made or opened.
    pub writer: Option<Writer>,
    /// The names now lead to a copy, which is `file`.
    pub is_copy: bool,
    /// A file of git's, for `git.rs` to fill.
    pub(super) git_file: Option<File>,
}

impl Applied {
    /// The file that was made, opened or altered, with its attributes.
    pub fn stat(&self) -> io::Result<(ReadFile, Stat)> {
        let file = self.file.clone().ok_or(io::ErrorKind::NotFound)?;
        let stat = Stat::of(&file)?;
        Ok((file, stat))
    }
}
