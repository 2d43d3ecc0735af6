//! `Cargo.lock`.

use super::package::{Fact, Lock, entries, expect_hash, field, items};
use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Source, bare};

const CRATES_IO: [&str; 2] =
    ["registry+https://github.com/rust-lang/crates.io-index", "sparse+https://index.crates.io/"];

pub fn read(lock: &mut Lock, key: &str, value: &Value) -> Result<bool, String> {
    match key {
        "version" => lock.add_header(key, value),
        "package" => items(value, key)?.iter().try_for_each(|it| package(lock, it))?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// A crate with no source is at a path that a manifest names.
pub fn is_own(package: &Value) -> bool {
    package.get("source").is_none()
}

pub fn pins_nothing(document: &Value) -> bool {
    let has_only = |table: &Value, keys: &[&str]| {
        table.as_table().is_some_and(|it| it.keys().all(|key| keys.contains(&key.as_str())))
    };
    let Some(Value::List(packages)) = document.get("package") else { return false };
    has_only(document, &["version", "package"])
        && packages.iter().all(|it| has_only(it, &["name", "version", "dependencies"]))
}

fn source(text: &str) -> Option<Source> {
    match text.split_once('+') {
        _ if CRATES_IO.contains(&text) => None,
        Some(("registry" | "sparse", url)) => Some(Source::Registry(url.into())),
        _ => Some(Source::of_location(text)),
    }
}

fn package(lock: &mut Lock, entry: &Value) -> Result<(), String> {
    let mut facts = Vec::new();
    for (key, value) in entries(entry, "package")? {
        match key {
            "version" if is_own(entry) => facts.push(Fact::condition(key, value)),
            "name" | "version" => {}
            "source" => facts.extend(source(&bare(value)).map(Fact::Source)),
            "checksum" => facts.push(Fact::Hash(bare(value))),
            "dependencies" => facts.extend(items(value, key)?.iter().map(|it| {
                let text = bare(it);
                let (name, terms) = text.split_once(' ').unwrap_or((&text, ""));
                let from = terms.split_once('(').and_then(|it| source(it.1.trim_end_matches(')')));
                Fact::needs(name, terms, from)
            })),
            _ => facts.push(Fact::unknown(key, value)),
        }
    }
    if is_own(entry) {
        lock.add_own(&field(entry, "name"), facts);
    } else {
        expect_hash(&mut facts);
        lock.add(&field(entry, "name"), &field(entry, "version"), facts);
    }
    Ok(())
}
