//! The argument of `--key`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::jail::{HostRule, variable_name};

/// `NAME[=HOST]`
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyRule {
    pub name: String,
    pub host: Option<HostRule>,
}

impl KeyRule {
    pub fn covers(&self, other: &Self) -> bool {
        self.name == other.name
            && match (&self.host, &other.host) {
                (Some(ours), Some(theirs)) => ours.covers(theirs),
                (ours, _) => ours.is_none(),
            }
    }
}

impl FromStr for KeyRule {
    type Err = Error;

    /// An error never quotes what follows `=`, where somebody may have put the key itself.
    fn from_str(text: &str) -> Result<Self> {
        let (name, host) =
            text.split_once('=').map_or((text, None), |(name, host)| (name, Some(host)));
        let host = host.map(str::parse).transpose().map_err(|_: Error| {
            Error::new(format_args!("what follows `{name}=` is not a host"))
                .hint("write NAME=api.example.com, and set the variable before `holdfs run`")
        })?;
        Ok(Self { name: variable_name(name)?, host })
    }
}

impl Display for KeyRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.host.as_ref().map_or(Ok(()), |host| write!(f, "={host}"))
    }
}
