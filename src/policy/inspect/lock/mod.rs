//! Lock files, as the packages that they pin. Every field becomes a fact about a package or about
//! the file, so nothing can change without the summary knowing.

mod cargo;
mod npm;
mod package;
mod pnpm;
mod python;
mod summary;
#[cfg(test)]
mod tests;
mod yarn;

use serde::Deserialize;

use self::package::Lock;
pub use self::summary::{Action, Entry, Summary};
use super::document::{self, Parsed, Table, Value};
use super::files::{SPECS, Spec};
use crate::path::RelPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Npm,
    Pnpm,
    Yarn,
    Cargo,
    Uv,
    Poetry,
}

pub fn is_lock(path: &RelPath) -> bool {
    Spec::of(path).is_some_and(|it| it.manager().is_some())
}

/// The names of the lock files that can belong to a manifest. None for any other file.
pub fn locks_of(manifest: &RelPath) -> impl Iterator<Item = &'static str> {
    let is_it = |name: &String| name.as_bytes() == manifest.name();
    let specs = SPECS.iter().filter(move |it| it.manifests.iter().any(is_it));
    specs.flat_map(|it| &it.names).map(String::as_str)
}

impl Manager {
    pub(super) fn parse(self, bytes: &[u8]) -> Parsed {
        match self {
            Self::Npm => document::parse_json(bytes),
            Self::Pnpm => pnpm::parse(bytes),
            Self::Yarn => yarn::parse(bytes),
            Self::Cargo | Self::Uv | Self::Poetry => document::parse_toml(bytes),
        }
    }

    fn read(self, document: &Value) -> Result<Lock, String> {
        if let (Self::Pnpm, [first, second]) = (self, document.items()) {
            return Ok(pnpm::join(self.read(first)?, self.read(second)?));
        }
        let mut lock = Lock::default();
        for (key, value) in package::entries(document, "the top level")? {
            let is_read = match self {
                Self::Npm => npm::read(&mut lock, key, value),
                Self::Pnpm => pnpm::read(&mut lock, key, value),
                Self::Yarn => yarn::read(&mut lock, key, value),
                Self::Cargo => cargo::read(&mut lock, key, value),
                Self::Uv => python::read_uv(&mut lock, key, value),
                Self::Poetry => python::read_poetry(&mut lock, key, value),
            };
            if !is_read? {
                lock.rest.insert(key.into(), value.to_string());
            }
        }
        Ok(lock)
    }

    /// Turns the list `package` into the tables `package.own` and `package.other`, by position, so
    /// that an allowlist can name the project's own entries.
    pub(super) fn set_own_apart(self, mut document: Value) -> Value {
        let is_own = match self {
            Self::Cargo => cargo::is_own,
            Self::Uv => python::is_own,
            _ => return document,
        };
        if let Value::Table(top) = &mut document
            && let Some(packages) = top.get_mut("package")
        {
            let (own, other): (Table, Table) = match std::mem::replace(packages, Value::Null) {
                Value::List(items) => (items.into_iter().enumerate())
                    .map(|(at, it)| (at.to_string(), it))
                    .partition(|it| is_own(&it.1)),
                odd => (Table::new(), Table::from([(String::new(), odd)])),
            };
            let apart = [("own".into(), Value::Table(own)), ("other".into(), Value::Table(other))];
            *packages = Value::Table(apart.into());
        }
        document
    }

    /// Whether a new lock is as good as none. Only Cargo's can be: elsewhere its presence tells
    /// editors and other tools which package manager to run.
    pub(super) fn pins_nothing(self, document: &Value) -> bool {
        self == Self::Cargo && cargo::pins_nothing(document)
    }
}
