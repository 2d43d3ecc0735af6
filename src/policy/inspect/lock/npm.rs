//! `package-lock.json` and `npm-shrinkwrap.json`, versions 1 to 3.

use super::package::{Fact, Lock, entries, expect_hash, field, is_version, split_name};
use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Source, bare};

const REGISTRIES: [&str; 2] = ["https://registry.npmjs.org", "https://registry.yarnpkg.com"];

pub fn read(lock: &mut Lock, key: &str, value: &Value) -> Result<bool, String> {
    match key {
        "name" | "version" | "lockfileVersion" | "requires" => lock.add_header(key, value),
        "packages" => entries(value, key)?.try_for_each(|(at, it)| installed(lock, at, it))?,
        "dependencies" => nested(lock, "", value)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// `None` if `url` is where the public registry has this very package and version.
pub fn tarball(name: &str, version: &str, url: &str) -> Option<Source> {
    let file = name.rsplit('/').next().unwrap_or_default();
    let is_name = name.matches('/').count() == usize::from(name.starts_with('@'))
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "@/._-".contains(c))
        && !name.contains("..");
    let registry = url.strip_suffix(&format!("/{name}/-/{file}-{version}.tgz"));
    match registry.filter(|it| is_name && is_version(version) && !it.contains(['?', '#'])) {
        Some(it) if REGISTRIES.contains(&it) => None,
        Some(it) if it.starts_with("http") => Some(Source::Registry(it.into())),
        _ => Some(Source::of_location(url)),
    }
}

fn installed(lock: &mut Lock, place: &str, entry: &Value) -> Result<(), String> {
    let folder = format!("/{place}");
    let Some((_, name)) = folder.rsplit_once("/node_modules/") else {
        let mut facts = Vec::new();
        for (key, value) in entries(entry, place)? {
            match key {
                "name" | "version" | "workspaces" => facts.push(Fact::condition(key, value)),
                _ => facts.extend(fact(key, value)?),
            }
        }
        lock.add_own(place, facts);
        return Ok(());
    };
    let real_name = entry.get("name").map_or(name.into(), bare);
    let mut facts = package(name, &real_name, &field(entry, "version"), entry, "name")?;
    facts.push(Fact::Place(place.into()));
    lock.add(name, &field(entry, "version"), facts);
    Ok(())
}

/// The tree that npm 6 reads, which version 2 has as well as `packages`.
fn nested(lock: &mut Lock, above: &str, table: &Value) -> Result<(), String> {
    for (name, entry) in entries(table, "dependencies")? {
        let written = field(entry, "version");
        let (real_name, version) =
            written.strip_prefix("npm:").map_or((name, &*written), split_name);
        let place = format!("{above}{name}");
        let mut facts = package(name, real_name, version, entry, "dependencies")?;
        facts.push(Fact::Place(format!("{place} (for npm 6)")));
        lock.add(name, version, facts);
        if let Some(below) = entry.get("dependencies") {
            nested(lock, &format!("{place} > "), below)?;
        }
    }
    Ok(())
}

/// The caller sees to the key `handled`.
fn package(
    name: &str,
    real_name: &str,
    version: &str,
    entry: &Value,
    handled: &str,
) -> Result<Vec<Fact>, String> {
    let mut facts = Vec::new();
    if real_name != name {
        facts.push(Fact::Source(Source::Alias(real_name.into())));
    }
    if !version.is_empty() && !is_version(version) {
        facts.push(Fact::Source(Source::of_location(version)));
    }
    let is_true = |key| entry.get(key) == Some(&Value::Bool(true));
    for (key, value) in entries(entry, name)?.filter(|it| it.0 != handled && it.0 != "version") {
        match key {
            "resolved" if is_true("link") => facts.push(Fact::Source(Source::Path(bare(value)))),
            "resolved" => facts.extend(tarball(real_name, version, &bare(value)).map(Fact::Source)),
            "integrity" => facts.extend(hash(value)),
            _ => facts.extend(fact(key, value)?),
        }
    }
    if entry.get("resolved").is_some() || !(is_true("inBundle") || is_true("bundled")) {
        expect_hash(&mut facts);
    }
    Ok(facts)
}

/// An installer ignores an empty one.
pub fn hash(value: &Value) -> Option<Fact> {
    Some(bare(value)).filter(|it| !it.trim().is_empty()).map(Fact::Hash)
}

/// A field that lock files copy from a package's manifest.
pub fn fact(key: &str, value: &Value) -> Result<Vec<Fact>, String> {
    Ok(vec![match key {
        "requires" => return Fact::npm_needs("dependencies", value),
        "dependencies" | "devDependencies" | "optionalDependencies" | "peerDependencies" => {
            return Fact::npm_needs(key, value);
        }
        "bin" => return Ok(Fact::commands(value)),
        "hasInstallScript" if *value == Value::Bool(true) => Fact::install_script(),
        "license" | "funding" | "deprecated" => Fact::prose(key, value),
        "dev"
        | "optional"
        | "devOptional"
        | "peer"
        | "link"
        | "inBundle"
        | "bundled"
        | "os"
        | "cpu"
        | "libc"
        | "engines"
        | "extraneous"
        | "peerDependenciesMeta"
        | "workspaces"
        | "bundleDependencies"
        | "bundledDependencies" => Fact::condition(key, value),
        _ => Fact::unknown(key, value),
    }])
}
