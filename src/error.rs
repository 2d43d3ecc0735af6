//! Errors for people: what went wrong, and what to do next.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Both texts may quote the project or the agent, so they are escaped when shown.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub hint: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None }
    }

    /// Says where in a file the cause is.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }
}

/// Says what was being attempted when a system call failed.
pub trait Doing<T> {
    /// `what` completes "cannot ...".
    fn doing(self, what: impl Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> Result<T> {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        self.map_err(|cause| {
            let cause = cause.into();
            let error = Error::new(format_args!("cannot {what}: {cause}"));
            match cause.kind() {
                StorageFull | QuotaExceeded => {
                    error.hint("free some space on that disk and try again; nothing was lost")
                }
                _ => error,
            }
        })
    }
}
