//! The argument of `--key`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::jail::hosts::Destination;
use crate::jail::{HostRule, Presets, Service, variable_name};

/// A word this long, with no dot or port, is likelier a key than a host.
const LIKELY_A_KEY: usize = 16;

/// `NAME[=HOST]`. As a person asks for it, NAME may be a preset's, which stands for its keys.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyRule {
    pub name: String,
    pub host: Option<HostRule>,
}

impl Service {
    pub fn key(&self) -> Option<&KeyRule> {
        if let Self::Key(rule) = self { Some(rule) } else { None }
    }
}

impl KeyRule {
    pub fn covers(&self, other: &Self) -> bool {
        (self.name == other.name || Presets::has_key(&self.name, &other.name))
            && match (&self.host, &other.host) {
                (Some(ours), Some(theirs)) => ours.covers(theirs),
                (ours, _) => ours.is_none(),
            }
    }

    pub fn is_for(&self, to: &Destination) -> bool {
        self.host.as_ref().is_some_and(|host| host.allows(to))
    }

    pub fn not_a_host(name: &str) -> Error {
        Error::new(format_args!("what follows `{name}=` is not a host"))
            .hint("write NAME=api.example.com, and set the variable before `holdfs run`")
    }
}

impl FromStr for KeyRule {
    type Err = Error;

    /// An error never quotes what follows `=`, where somebody may have put the key itself.
    fn from_str(text: &str) -> Result<Self> {
        let (name, host) =
            text.split_once('=').map_or((text, None), |(name, host)| (name, Some(host)));
        let parse = |host: &str| {
            let may_be_a_host = host.contains(['.', ':']) || host.len() < LIKELY_A_KEY;
            host.parse().ok().filter(|_| may_be_a_host).ok_or(())
        };
        let host = host.map(parse).transpose().map_err(|()| Self::not_a_host(name))?;
        Ok(Self { name: variable_name(name)?, host })
    }
}

impl Display for KeyRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.host.as_ref().map_or(Ok(()), |host| write!(f, "={host}"))
    }
}
