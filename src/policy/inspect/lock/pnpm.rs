//! `pnpm-lock.yaml`, versions 6 and 9.

use super::npm;
use super::package::{Fact, Lock, entries, expect_hash, field, is_version, labelled, split_name};
use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Source, bare};

const KINDS: [&str; 3] = ["dependencies", "devDependencies", "optionalDependencies"];

pub fn read(lock: &mut Lock, key: &str, value: &Value) -> Result<bool, String> {
    match key {
        "lockfileVersion" if !bare(value).starts_with(['6', '9']) => {
            return Err(format!("its version, {value}, is neither 6 nor 9"));
        }
        "lockfileVersion" | "settings" => lock.add_header(key, value),
        "importers" => {
            for (folder, importer) in entries(value, key)? {
                lock.add_own(folder, Vec::new());
                for (key, value) in entries(importer, folder)? {
                    lock.add_own(folder, imports(key, value)?);
                }
            }
        }
        _ if KINDS.contains(&key) => lock.add_own("", imports(key, value)?),
        "packages" | "snapshots" => {
            entries(value, key)?.try_for_each(|(id, it)| package(lock, key, id, it))?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// `1.2.0(react@18.2.0)` is the copy of 1.2.0 with that peer, which its own entry lists too.
fn without_peers(text: &str) -> &str {
    text.split_once('(').map(|it| it.0).filter(|it| is_version(it)).unwrap_or(text)
}

fn source(version: &str) -> Option<Source> {
    match split_name(version.trim_start_matches('/')) {
        _ if is_version(version) => None,
        (name, rest) if !name.contains(':') && is_version(without_peers(rest)) => {
            Some(Source::Alias(version.into()))
        }
        _ => Some(Source::of_location(version)),
    }
}

fn imports(kind: &str, table: &Value) -> Result<Vec<Fact>, String> {
    if !KINDS.contains(&kind) {
        return Ok(vec![Fact::unknown(kind, table)]);
    }
    let mut facts = Vec::new();
    for (name, entry) in entries(table, kind)? {
        let others = entries(entry, name)?.filter(|it| !matches!(it.0, "specifier" | "version"));
        facts.extend(others.map(|(key, value)| Fact::unknown(key, value)));
        let version = field(entry, "version");
        let version = without_peers(&version);
        let terms = labelled(kind, &format!("{} as {version}", field(entry, "specifier")));
        facts.push(Fact::needs(name, &terms, source(version)));
    }
    Ok(facts)
}

fn package(lock: &mut Lock, section: &str, id: &str, entry: &Value) -> Result<(), String> {
    let (name, version) = split_name(id.strip_prefix('/').unwrap_or(id));
    let version = without_peers(version);
    let mut facts = Vec::from_iter(source(version).map(Fact::Source));
    for (key, value) in entries(entry, id)? {
        match key {
            "resolution" => facts.extend(resolution(name, version, value)?),
            _ if KINDS.contains(&key) => facts.extend(entries(value, key)?.map(|(name, to)| {
                let to = bare(to);
                let to = without_peers(&to);
                Fact::needs(name, &labelled(key, to), source(to))
            })),
            "hasBin" => facts.push(Fact::Warning("provides commands".into())),
            "requiresBuild" => facts.push(Fact::install_script()),
            "transitivePeerDependencies" => facts.push(Fact::prose(key, value)),
            "version" if !is_version(version) => facts.push(Fact::condition(key, value)),
            _ => facts.extend(npm::fact(key, value)?),
        }
    }
    if section == "packages" {
        expect_hash(&mut facts);
    }
    lock.add(name, version, facts);
    Ok(())
}

fn resolution(name: &str, version: &str, table: &Value) -> Result<Vec<Fact>, String> {
    let facts = entries(table, "resolution")?.filter_map(|(key, value)| match key {
        "integrity" => npm::hash(value),
        "commit" => Some(Fact::Hash(bare(value))),
        "tarball" => npm::tarball(name, version, &bare(value)).map(Fact::Source),
        "repo" => Some(Fact::Source(Source::Git(bare(value)))),
        "directory" => Some(Fact::Source(Source::Path(format!("file:{}", bare(value))))),
        "type" if matches!(value.as_str(), Some("git" | "directory")) => {
            Some(Fact::condition(key, value))
        }
        _ => Some(Fact::unknown(key, value)),
    });
    Ok(facts.collect())
}
