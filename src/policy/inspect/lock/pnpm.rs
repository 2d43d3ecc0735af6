//! `pnpm-lock.yaml`, versions 6 and 9.
//!
//! Since pnpm 11 the project's document can come second. The first then pins pnpm itself and the
//! packages that configure it.

use super::npm;
use super::package::{Fact, Lock, entries, expect_hash, field, is_version, labelled, split_name};
use crate::policy::inspect::document::{self, Parsed, Value};
use crate::policy::inspect::sources::{Source, bare};

const KINDS: [&str; 3] = ["dependencies", "devDependencies", "optionalDependencies"];
/// What the first of two documents lists.
const PNPMS_KINDS: [&str; 2] = ["packageManagerDependencies", "configDependencies"];

/// One table, or a list of two. pnpm finds the two documents by their exact lines of dashes, and not
/// with a YAML parser. Any other second document is an error, since pnpm would read it differently.
pub fn parse(bytes: &[u8]) -> Parsed {
    let text = document::text(bytes)?.replace("\r\n", "\n");
    let table = |text: &str| match document::parse_yaml(text.as_bytes())? {
        table @ Value::Table(_) => Ok(table),
        _ => Err("`the top level` is not a table".to_owned()),
    };
    let Some((first, second)) =
        text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"))
    else {
        return table(&text);
    };
    // The blank lines keep the numbers of the lines in an error.
    let above = "\n".repeat(first.matches('\n').count() + 3);
    Ok(Value::List(vec![table(&format!("\n{first}"))?, table(&format!("{above}{second}"))?]))
}

/// Adds the first document to the second. Its names are kept apart, so that what one document says
/// of a package cannot hide an edit in the other.
pub fn join(first: Lock, mut lock: Lock) -> Lock {
    let apart = |name: &str| format!("{name} (for pnpm)");
    let rename = |fact| match fact {
        Fact::Needs { name, terms, source } => Fact::Needs { name: apart(&name), terms, source },
        other => other,
    };
    for (name, versions) in first.packages {
        for (version, facts) in versions {
            let runs = Fact::Warning("is pnpm itself, or is loaded by pnpm".into());
            lock.add(
                &apart(&name),
                &version,
                facts.into_iter().map(rename).chain([runs]).collect(),
            );
        }
    }
    for (name, facts) in first.own {
        lock.add_own(&apart(&name), facts.into_iter().map(rename).collect());
    }
    lock.header.extend(first.header.into_iter().map(|(key, value)| (apart(&key), value)));
    lock.rest.extend(first.rest.into_iter().map(|(key, value)| (apart(&key), value)));
    lock
}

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
    if !KINDS.contains(&kind) && !PNPMS_KINDS.contains(&kind) {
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
