//! Manifests, settings, lock and version files: one engine, driven by `rules/inspect/`.

mod compare;
mod describe;
mod lines;
mod pattern;
#[cfg(test)]
mod properties;
mod spec;
#[cfg(test)]
mod tests;

pub use self::spec::{Format, SPECS, Spec};
use super::document::{self, Parsed, Table, Value};
use super::lock::{Manager, Summary};
use crate::path::RelPath;

impl Spec {
    pub fn is_inert(&self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool {
        let Format::Lock(manager) = self.format else {
            return self.reasons(path, old, new).is_empty();
        };
        let parse = |text| self.parse(path, text).ok();
        match old {
            None => parse(new).is_some_and(|new| manager.pins_nothing(&new)),
            Some(_) if !self.looks_into(&[]) => false,
            Some(old) => parse(old).zip(parse(new)).is_some_and(|(old, new)| {
                let [old, new] = [old, new].map(|it| manager.set_own_apart(it));
                compare::differences(self, &old, &new).is_empty()
            }),
        }
    }

    pub fn reasons(&self, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Vec<String> {
        let of_content = match self.format {
            Format::Lock(_) if self.is_inert(path, old, new) => Ok(Vec::new()),
            Format::Lock(manager) => Summary::by(manager, old, Some(new)).map(|it| it.sentences()),
            Format::Lines => both(old, new, document::text)
                .map(|(old, new)| lines::reasons(self, old.unwrap_or_default(), new)),
            _ => both(old, new, |text| self.parse(path, text)).map(|(old, new)| {
                let old = old.unwrap_or(Value::Table(Table::new()));
                describe::sentences(self, &old, &new, &compare::differences(self, &old, &new))
            }),
        };
        let presence = self.new_file.clone().filter(|_| old.is_none());
        let mut reasons = of_content.unwrap_or_else(|why| vec![why]);
        reasons.extend(presence);
        if reasons.is_empty() { Vec::from_iter(self.otherwise.clone()) } else { reasons }
    }

    pub fn manager(&self) -> Option<Manager> {
        if let Format::Lock(manager) = self.format { Some(manager) } else { None }
    }

    fn parse(&self, path: &RelPath, bytes: &[u8]) -> Parsed {
        match self.format {
            Format::Json => document::parse_json(bytes),
            Format::Jsonc => document::parse_jsonc(bytes),
            Format::Lock(manager) => manager.parse(bytes),
            // Under this name rustup takes a single line for a channel, even if it is also TOML.
            Format::Toolchain if path.name() == b"rust-toolchain" => {
                let table = |key: &str, value| Value::Table(Table::from([(key.into(), value)]));
                match document::text(bytes)?.lines().collect::<Vec<_>>()[..] {
                    [line] => {
                        Ok(table("toolchain", table("channel", Value::String(line.trim().into()))))
                    }
                    _ => document::parse_toml(bytes),
                }
            }
            _ => document::parse_toml(bytes),
        }
    }
}

/// Both sides of an edit as `read` takes them, or the reason to hold it.
fn both<'a, T>(
    old: Option<&'a [u8]>,
    new: &'a [u8],
    read: impl Fn(&'a [u8]) -> Result<T, String>,
) -> Result<(Option<T>, T), String> {
    let new = read(new).map_err(super::unreadable)?;
    Ok((old.map(read).transpose().map_err(super::replaces_unreadable)?, new))
}
