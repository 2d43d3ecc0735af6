//! Why something of git's does not land.

use std::fmt::Display;
use std::io;

use crate::path::RelPath;

/// The texts may quote the agent.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// A second look would find the same.
    #[error("{0}")]
    Refused(String),
    /// Somebody's git is at work, so it is tried again.
    #[error("{0} is in use")]
    Busy(RelPath),
    /// A person has yet to finish it.
    #[error("the host's {0} is under way")]
    Unfinished(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Fault>;

pub fn refuse(why: impl Display) -> Fault {
    Fault::Refused(why.to_string())
}

impl From<crate::path::InvalidPath> for Fault {
    fn from(_: crate::path::InvalidPath) -> Self {
        refuse("a name in it is no file name")
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Io(error) => error,
            other => Self::other(other),
        }
    }
}
