//! The file that a view's writes to a node go to.

use std::fs::File;
use std::sync::Arc;

use crate::content::ReadFile;
use crate::epoch::Lease;
use crate::gate::Writer;
use crate::holding::Backing;
use crate::path::RelPath;

#[derive(Clone)]
pub enum Writable {
    /// It checks its own right to write.
    Real(Writer),
    /// Writes go to this object with no new verdict for as long as the lease is valid.
    Held(Arc<File>, Lease),
}

impl Writable {
    pub fn readable(&self) -> ReadFile {
        match self {
            Self::Real(writer) => writer.readable(),
            Self::Held(file, _) => file.clone().into(),
        }
    }

    pub fn writer(&self) -> Option<&Writer> {
        if let Self::Real(writer) = self { Some(writer) } else { None }
    }
}

/// What the last verdict on an open file allowed.
#[derive(Clone)]
pub struct WriteLease {
    pub file: Writable,
    pub backing: Backing,
    /// `None` for a file that has no name.
    pub path: Option<RelPath>,
}
