//! The argument of `--publish`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::jail::hosts::parse_port;

/// `[HOSTPORT:]PORT`
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PublishRule {
    pub host_port: u16,
    /// In the jail.
    pub port: u16,
}

impl PublishRule {
    /// A port by itself stands for every rule that has it on either side.
    pub fn covers(&self, other: &Self) -> bool {
        self == other
            || self.host_port == self.port && [other.port, other.host_port].contains(&self.port)
    }
}

impl FromStr for PublishRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (host_port, port) = text.split_once(':').unwrap_or((text, text));
        let parse = || Ok(Self { host_port: parse_port(host_port)?, port: parse_port(port)? });
        parse().map_err(|why: &str| {
            Error::new(format_args!("cannot publish `{text}`: {why}"))
                .hint("write PORT or HOSTPORT:PORT; it is always on the host's loopback")
        })
    }
}

impl Display for PublishRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host_port != self.port {
            write!(f, "{}:", self.host_port)?;
        }
        write!(f, "{}", self.port)
    }
}
