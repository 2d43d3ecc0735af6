//! A preset as `rules/presets.ron` and the user's settings write it. That file explains the fields.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Deserialize;

use super::agent_settings::Agent;
use super::service::Service;
use crate::error::{Error, Result};
use crate::jail::agent_config::Description;
use crate::jail::{HostRule, variable_name};

/// What one agent or package manager needs.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub(super) name: Name,
    /// The programs that choose it by their name. Such a preset has a home of its own.
    #[serde(default)]
    pub(super) commands: Vec<String>,
    #[serde(default)]
    pub(super) hosts: Vec<HostRule>,
    /// Passed if they are set, and masked in the record.
    #[serde(default)]
    pub(super) variables: Vec<Pattern>,
    /// Passed if they are set. They hold no secret.
    #[serde(default)]
    pub(super) options: Vec<Pattern>,
    /// The agent whose settings may name a gateway or a cloud.
    #[serde(default)]
    pub(super) settings: Agent,
    #[serde(default)]
    pub(super) set: BTreeMap<Variable, String>,
    #[serde(default)]
    pub(super) services: Vec<Service>,
    /// Whether each of the common providers is granted too, if its key is set.
    #[serde(default)]
    pub(super) providers: bool,
    /// The arguments with which the program continues its last conversation.
    #[serde(default)]
    pub(super) resume: Vec<String>,
    /// Where the agent keeps its configuration and its login.
    #[serde(default)]
    pub(super) config: Description,
}

impl Preset {
    pub fn name(&self) -> &str {
        &self.name.0
    }
}

/// A preset's name, which is also the name of its home's directory.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
        if !is_plain || name.len() > 64 {
            return Err(Error::new(format_args!(
                "`{name}` cannot name a preset: use up to 64 lower-case letters, digits, `-` and `_`"
            )));
        }
        if name == "default" {
            return Err(Error::new(
                "`default` cannot name a preset: runs with none have that home",
            ));
        }
        Ok(Self(name))
    }
}

/// The name of a variable that a jail may be given.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Variable(String);

impl TryFrom<String> for Variable {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let refuse = |why: &str| Error::new(format_args!("`{name}` cannot be passed: {why}"));
        if name.contains(['*', '\0']) {
            return Err(refuse("give a variable's whole name"));
        }
        variable_name(&name).map(Self).map_err(|error| refuse(&error.message))
    }
}

impl Deref for Variable {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A variable's name, or `PREFIX_*` for all that begin so.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Pattern {
    Exact(Variable),
    Prefix(String),
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => name == &**exact,
            Self::Prefix(prefix) => name.starts_with(prefix) && variable_name(name).is_ok(),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.strip_suffix("_*") {
            Some(stem) if !stem.is_empty() && !stem.contains(['*', '=']) => {
                Ok(Self::Prefix(format!("{stem}_")))
            }
            _ => text.try_into().map(Self::Exact),
        }
    }
}
