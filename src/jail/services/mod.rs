//! The grants that the daemon carries out for a jail, so that a port or a credential stays outside.

mod key;
mod publish;
mod remote;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub use self::key::KeyRule;
pub use self::publish::PublishRule;
pub use self::remote::{PushRule, RemoteRule};
use super::shell_word;
use crate::git::signing::SigningKey;

/// As a person asks for it, it may leave out what is then looked up: a key's host, a remote's URL,
/// the key that signs. A grant has those.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Publish(PublishRule),
    Key(KeyRule),
    Remote(RemoteRule),
    Push(PushRule),
    Sign(Option<SigningKey>),
}

impl Service {
    /// Whether revoking this ends `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Publish(ours), Self::Publish(theirs)) => ours.covers(theirs),
            (Self::Key(ours), Self::Key(theirs)) => ours.covers(theirs),
            (Self::Remote(ours), Self::Remote(theirs)) => ours.name == theirs.name,
            (Self::Remote(ours), Self::Push(theirs)) => ours.name == theirs.remote.name,
            (Self::Push(ours), Self::Push(theirs)) => ours.covers(theirs),
            (Self::Sign(_), Self::Sign(_)) => true,
            _ => false,
        }
    }

    /// Its option's name, and the value that the option takes.
    pub fn option(&self) -> (&'static str, Option<String>) {
        match self {
            Self::Publish(rule) => ("publish", Some(rule.to_string())),
            Self::Key(rule) => ("key", Some(rule.to_string())),
            Self::Remote(rule) => ("remote", Some(rule.name.clone())),
            Self::Push(rule) => ("push", Some(rule.to_string())),
            Self::Sign(_) => ("sign", None),
        }
    }

    /// As on the command line of `holdfs run` or `holdfs grant`.
    pub fn as_option(&self) -> String {
        match self.option() {
            (name, Some(value)) => format!("--{name} {}", shell_word(value)),
            (name, None) => format!("--{name}"),
        }
    }

    /// All that follows its option's name when it is shown as a grant.
    pub fn details(&self) -> String {
        let looked_up = match self {
            Self::Remote(remote) | Self::Push(PushRule { remote, .. }) => {
                remote.url.as_ref().map(|url| format!("at {url}"))
            }
            Self::Sign(key) => key.as_ref().map(|key| format!("with {key}")),
            Self::Publish(_) | Self::Key(_) => None,
        };
        self.option().1.into_iter().chain(looked_up).collect::<Vec<_>>().join(" ")
    }
}

impl Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{} {}", self.option().0, self.details()).trim_end())
    }
}
