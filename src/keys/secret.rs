//! A key's value, and the placeholder that stands for it in a jail.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::{Doing, Error, Result};
use crate::mask::{SHORTEST, Variable};

/// Servers take no longer header.
const LONGEST: usize = 8192;

/// The beginnings that vendors publish, by which tools tell one kind of key from another.
const PREFIXES: &str = "sk- sk-ant- sk-ant-api03- sk-ant-oat01- sk-ant-admin01- sk-proj- sk-svcacct- \
    sk-or-v1- at- AIza gsk_ xai- hf_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- npm_ pypi- xoxb- xoxp-";

/// Claude Code remembers a person's yes to a key by its last 20 characters, so these never change.
const ENDING: &str = "holdfsplaceholderkey";

/// A value that a header can carry. It has no `Debug`, so that no message can show it by mistake.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// `value` is that of the variable `name`.
    pub fn new(name: &str, value: Option<&OsStr>) -> Result<Self> {
        let bytes = value.unwrap_or_default().as_bytes().trim_ascii();
        let why = if bytes.is_empty() {
            return Err(Error::new(format_args!("{name} is not set, so there is no key to use"))
                .hint("export it in the shell that runs this command"));
        } else if !bytes.iter().all(u8::is_ascii_graphic) {
            "it has a space, a control character or a letter outside ASCII".into()
        } else if !(SHORTEST..=LONGEST).contains(&bytes.len()) {
            format!("a key has from {SHORTEST} to {LONGEST} characters")
        } else {
            return Ok(Self(String::from_utf8_lossy(bytes).into()));
        };
        Err(Error::new(format_args!("{name} cannot be used as a key: {why}"))
            .hint(format_args!("`holdfs run --env {name}` gives the agent the value itself")))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn to_mask(&self, name: &str) -> Variable {
        Variable { name: name.into(), value: self.0.clone().into() }
    }

    /// A new one each time. It shares only a published prefix with the key.
    pub fn placeholder(&self) -> Result<String> {
        let mut random = [0; 16];
        getrandom(&mut random, GetRandomFlags::empty()).doing("make a placeholder")?;
        let prefixes = PREFIXES.split_ascii_whitespace().filter(|start| self.0.starts_with(start));
        let prefix = prefixes.max_by_key(|prefix| prefix.len()).unwrap_or_default();
        Ok(format!("{prefix}{:032x}{ENDING}", u128::from_le_bytes(random)))
    }
}
