//! The arguments of `--remote` and `--push`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// `NAME`
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteRule {
    pub name: String,
    /// As it is shown, with no password. It is fixed when the remote is granted.
    pub url: Option<String>,
}

/// `NAME[:BRANCHES]`
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PushRule {
    pub remote: RemoteRule,
    /// Names or globs. With none, it is every branch but the default one.
    pub branches: Vec<String>,
}

impl PushRule {
    pub fn covers(&self, other: &Self) -> bool {
        self.remote.name == other.remote.name
            && (self.branches.is_empty() || self.branches == other.branches)
    }
}

impl FromStr for RemoteRule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let tracking = format!("refs/remotes/{name}/HEAD");
        if name.starts_with('-') || gix_validate::reference::name(tracking.as_str().into()).is_err()
        {
            return Err(Error::new("that is not the name of a remote")
                .hint("give a name that `git remote` lists, and not a URL"));
        }
        Ok(Self { name: name.into(), url: None })
    }
}

impl FromStr for PushRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((name, branches)) = text.split_once(':') else {
            return Ok(Self { remote: text.parse()?, branches: Vec::new() });
        };
        let is_valid = |branch: &str| {
            let example = format!("refs/heads/{}", branch.replace('*', "x"));
            gix_validate::reference::name(example.as_str().into()).is_ok()
        };
        if !branches.split(',').all(is_valid) {
            return Err(Error::new("what follows the colon is not a list of branches")
                .hint("write origin, or origin:fix,'agent/*'"));
        }
        Ok(Self {
            remote: name.parse()?,
            branches: branches.split(',').map(String::from).collect(),
        })
    }
}

impl Display for PushRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let colon = if self.branches.is_empty() { "" } else { ":" };
        write!(f, "{}{colon}{}", self.remote.name, self.branches.join(","))
    }
}
