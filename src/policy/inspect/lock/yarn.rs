//! `yarn.lock`: Yarn 1's own format, and the YAML of later versions.

use std::collections::HashSet;

use super::npm;
use super::package::{Fact, Lock, entries, expect_hash, field, is_version, split_name};
use crate::policy::inspect::document::{self, Parsed, Table, Value};
use crate::policy::inspect::sources::{Source, bare};

pub fn parse(bytes: &[u8]) -> Parsed {
    let text = document::text(bytes)?;
    let mut comments = text.lines().take_while(|it| it.starts_with('#'));
    let document = match comments.any(|it| it == "# yarn lockfile v1") {
        true => parse_classic(text)?,
        false => document::parse_yaml(bytes)?,
    };
    let mut seen = HashSet::new();
    let mut ranges = document.entries().flat_map(|it| it.0.split(", "));
    let repeated = ranges.find(|it| !seen.insert(*it)).map(|it| format!("`{it}` has two entries"));
    drop(ranges);
    repeated.map_or(Ok(document), Err)
}

/// Takes only what Yarn itself writes: `key value` and `key, key:`, indented by two spaces a level.
fn parse_classic(text: &str) -> Parsed {
    let (mut top, mut open) = (Table::new(), Vec::<String>::new());
    for (number, line) in (1..).zip(text.lines()) {
        let body = line.trim_start_matches(' ');
        if body.is_empty() || body.starts_with('#') {
            continue;
        }
        let fault = || format!("line {number} is not as Yarn writes it");
        let indent = line.len() - body.len();
        if indent % 2 == 1 || indent / 2 > open.len().min(2) {
            return Err(fault());
        }
        open.truncate(indent / 2);
        let mut table = &mut top;
        for key in &open {
            let Some(Value::Table(inner)) = table.get_mut(key) else { return Err(fault()) };
            table = inner;
        }
        let (key, value) = match body.strip_suffix(':') {
            Some(keys) => {
                let keys: Option<Vec<_>> = keys.split(", ").map(word).collect();
                (keys.ok_or_else(fault)?.join(", "), Value::Table(Table::new()))
            }
            None => {
                let pair = body.split_once(' ').and_then(|(key, it)| word(key).zip(word(it)));
                pair.map(|(key, it)| (key.into(), Value::String(it.into()))).ok_or_else(fault)?
            }
        };
        if table.insert(key.clone(), value).is_some() {
            return Err(format!("line {number} repeats the key `{key}`"));
        }
        open.push(key);
    }
    Ok(Value::Table(top))
}

fn word(text: &str) -> Option<&str> {
    match text.strip_prefix('"') {
        Some(rest) => rest.strip_suffix('"').filter(|it| !it.contains(['"', '\\'])),
        None => Some(text).filter(|it| !it.is_empty() && !it.contains([' ', '\t', '"', ':', ','])),
    }
}

pub fn read(lock: &mut Lock, ranges: &str, entry: &Value) -> Result<bool, String> {
    if ranges == "__metadata" {
        lock.add_header(ranges, entry);
        return Ok(true);
    }
    let (version, resolution) = (field(entry, "version"), field(entry, "resolution"));
    let workspace = split_name(&resolution).1.strip_prefix("workspace:");
    for written in ranges.split(", ") {
        let (name, range) = split_name(written);
        let asked = Source::of_npm(range);
        let real_name = match &asked {
            Some(Source::Alias(target)) => split_name(target).0,
            _ => name,
        };
        let mut facts = vec![Fact::Place(written.into())];
        for (key, value) in entries(entry, written)?.filter(|it| it.0 != "version") {
            match key {
                "resolved" => facts.extend(resolved(real_name, &version, &bare(value))),
                "resolution" => facts.extend(resolves_to(name, &version, &resolution)),
                "integrity" | "checksum" => facts.extend(npm::hash(value)),
                "languageName" | "linkType" | "conditions" | "dependenciesMeta" | "uid" => {
                    facts.push(Fact::condition(key, value));
                }
                _ => facts.extend(npm::fact(key, value)?),
            }
        }
        if let Some(folder) = workspace {
            lock.add_own(folder, facts);
            continue;
        }
        if entry.get("resolution").is_none() {
            let alias = (real_name != name).then(|| Source::Alias(real_name.into()));
            facts.extend(alias.or(asked.clone()).map(Fact::Source));
        }
        // Yarn has no checksum for a package that only other platforms install.
        if entry.get("conditions").is_none() {
            expect_hash(&mut facts);
        }
        lock.add(name, &version, facts);
    }
    Ok(true)
}

fn resolved(name: &str, version: &str, url: &str) -> Vec<Fact> {
    let is_sha1 = |it: &(&str, &str)| it.1.len() == 40 && it.0.ends_with(".tgz");
    let (url, hash) =
        url.split_once('#').filter(is_sha1).map_or((url, None), |it| (it.0, Some(it.1)));
    let source = npm::tarball(name, version, url).map(Fact::Source);
    source.into_iter().chain(hash.map(|it| Fact::Hash(it.into()))).collect()
}

fn resolves_to(name: &str, version: &str, resolution: &str) -> Option<Fact> {
    let (real_name, location) = split_name(resolution);
    Some(Fact::Source(match location.strip_prefix("npm:") {
        Some(it) if it != version || !is_version(it) => Source::Unknown(resolution.into()),
        Some(_) if real_name == name => return None,
        Some(_) => Source::Alias(real_name.into()),
        None if location == "workspace:." => return None,
        None => Source::of_location(location),
    }))
}
