//! The variables of the command that asked for a grant.
//!
//! The daemon's own are those of whichever command started it. A grant needs the asker's: a key's
//! value, the company's proxy, the SSH agent.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

/// It may hold credentials, so it is never shown or stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UserEnvironment(#[serde(with = "crate::bytes::list")] Vec<OsString>);

impl UserEnvironment {
    pub fn of_this_process() -> Self {
        std::env::vars_os().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.iter()
            .find(|(other, value)| *other == name && !value.is_empty())
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().filter_map(|assignment| {
            let bytes = assignment.as_bytes();
            let equals = bytes.iter().position(|&byte| byte == b'=')?;
            Some((OsStr::from_bytes(&bytes[..equals]), OsStr::from_bytes(&bytes[equals + 1..])))
        })
    }
}

impl<N: AsRef<OsStr>, V: AsRef<OsStr>> FromIterator<(N, V)> for UserEnvironment {
    fn from_iter<T: IntoIterator<Item = (N, V)>>(variables: T) -> Self {
        let assign = |(name, value): (N, V)| [name.as_ref(), value.as_ref()].join(OsStr::new("="));
        Self(variables.into_iter().map(assign).collect())
    }
}

impl fmt::Debug for UserEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} variables", self.0.len())
    }
}
