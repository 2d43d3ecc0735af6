//! `uv.lock` and `poetry.lock`.

use super::package::{Fact, Lock, entries, expect_hash, field, items, labelled};
use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Source, bare};

const PYPI: &str = "https://pypi.org/simple";
const PYPI_FILES: &str = "https://files.pythonhosted.org/packages/";

pub fn read_uv(lock: &mut Lock, key: &str, value: &Value) -> Result<bool, String> {
    match key {
        "version" | "revision" | "requires-python" | "resolution-markers" => {
            lock.add_header(key, value);
        }
        "package" => items(value, key)?.iter().try_for_each(|it| uv_package(lock, it))?,
        _ => return Ok(false),
    }
    Ok(true)
}

pub fn read_poetry(lock: &mut Lock, key: &str, value: &Value) -> Result<bool, String> {
    match key {
        "metadata" => {
            for (key, value) in entries(value, key)? {
                match key {
                    // It only tells Poetry that the lock is as new as the manifest.
                    "content-hash" => {}
                    "lock-version" | "python-versions" => lock.add_header(key, value),
                    _ => drop(lock.rest.insert(format!("metadata.{key}"), value.to_string())),
                }
            }
        }
        "package" => items(value, key)?.iter().try_for_each(|it| poetry_package(lock, it))?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// The project or a member of its workspace, in `uv.lock`.
pub fn is_own(package: &Value) -> bool {
    let source: Vec<_> = package.get("source").into_iter().flat_map(Value::entries).collect();
    matches!(source[..], [("editable" | "virtual", _)])
}

/// Whether a wheel or an sdist is named for this package and version.
fn is_file_of(file: &str, name: &str, version: &str) -> bool {
    let normal = |text: &str| text.to_lowercase().replace(['-', '.'], "_");
    let start = normal(&format!("{name}-{version}"));
    let ends =
        |rest: &str| rest.starts_with('-') || [".tar.gz", ".zip", ".tar.bz2"].contains(&rest);
    normal(file).starts_with(&start) && file.get(start.len()..).is_some_and(ends)
}

fn uv_package(lock: &mut Lock, entry: &Value) -> Result<(), String> {
    let (name, version) = (field(entry, "name"), field(entry, "version"));
    let mut facts = Vec::new();
    for (key, value) in entries(entry, "package")? {
        match key {
            "version" if is_own(entry) => facts.push(Fact::condition(key, value)),
            "name" | "version" => {}
            "source" => facts.extend(uv_source(value)?.into_iter().map(Fact::Source)),
            "sdist" => facts.extend(uv_file(entry, value)?),
            "wheels" => {
                for wheel in items(value, key)? {
                    facts.extend(uv_file(entry, wheel)?);
                }
            }
            "dependencies" => facts.extend(uv_needs(key, value)?),
            "optional-dependencies" | "dev-dependencies" => {
                for (group, list) in entries(value, key)? {
                    facts.extend(uv_needs(group, list)?);
                }
            }
            // A copy of the manifest's requirements, by which uv tells that the lock is stale.
            "metadata" => facts.push(Fact::prose(key, value)),
            "resolution-markers" => facts.push(Fact::condition(key, value)),
            _ => facts.push(Fact::unknown(key, value)),
        }
    }
    if is_own(entry) {
        facts.retain(|it| *it != Fact::Source(Source::Path(".".into())));
        lock.add_own(&name, facts);
    } else {
        expect_hash(&mut facts);
        if entry.get("sdist").is_some()
            && entry.get("wheels").is_none_or(|it| it.items().is_empty())
        {
            facts.push(built_on_install());
        }
        lock.add(&name, &version, facts);
    }
    Ok(())
}

fn built_on_install() -> Fact {
    Fact::Warning("has no wheel, so an install runs its build".into())
}

fn uv_source(table: &Value) -> Result<Vec<Source>, String> {
    let others =
        entries(table, "source")?.filter(|it| (it.0, it.1.as_str()) != ("registry", Some(PYPI)));
    let source = |(key, value)| {
        Source::of_key(key, value).unwrap_or_else(|| Source::Unknown(format!("{key} = {value}")))
    };
    Ok(others.map(source).collect())
}

fn uv_file(package: &Value, file: &Value) -> Result<Vec<Fact>, String> {
    let mut facts = Vec::new();
    for (key, value) in entries(file, "wheels")? {
        let text = bare(value);
        match key {
            "url" => {
                let last = text.rsplit('/').next().unwrap_or_default();
                let is_its = is_file_of(last, &field(package, "name"), &field(package, "version"))
                    && !text.contains(['?', '#']);
                let host: Vec<_> = text.split('/').take(3).collect();
                facts.extend(match (is_its, text.starts_with(PYPI_FILES)) {
                    (true, true) => None,
                    (true, false) => Some(Fact::Source(Source::Url(host.join("/") + "/..."))),
                    (false, _) => Some(Fact::Source(Source::Url(text.clone()))),
                });
                facts.push(Fact::Hash(format!("{text} {}", field(file, "hash"))));
            }
            "hash" => facts.push(Fact::Hash(text)),
            "size" | "upload-time" | "upload_time" => facts.push(Fact::prose(key, value)),
            _ => facts.push(Fact::unknown(key, value)),
        }
    }
    if file.get("hash").is_none() {
        facts.push(Fact::Warning("has a file with no integrity hash".into()));
    }
    Ok(facts)
}

fn uv_needs(kind: &str, list: &Value) -> Result<Vec<Fact>, String> {
    let needs = |item: &Value| {
        let terms = entries(item, kind)?.filter(|it| it.0 != "name");
        let terms: Vec<_> = terms.map(|(key, value)| format!("{key} = {value}")).collect();
        let source = item.get("source").map(uv_source).transpose()?.and_then(|mut it| it.pop());
        Ok(Fact::needs(&field(item, "name"), &labelled(kind, &terms.join(", ")), source))
    };
    items(list, kind)?.iter().map(needs).collect()
}

fn poetry_package(lock: &mut Lock, entry: &Value) -> Result<(), String> {
    let (name, version) = (field(entry, "name"), field(entry, "version"));
    let mut facts = Vec::new();
    for (key, value) in entries(entry, "package")? {
        match key {
            "name" | "version" => {}
            "description" => facts.push(Fact::prose(key, value)),
            "optional" | "python-versions" | "groups" | "markers" | "category" | "extras"
            | "develop" => facts.push(Fact::condition(key, value)),
            "source" => facts.extend([poetry_source(value), Fact::condition(key, value)]),
            "files" => {
                let files = items(value, key)?;
                facts.extend(files.iter().map(|it| Fact::Hash(it.to_string())));
                if !files.is_empty() && !files.iter().any(|it| field(it, "file").ends_with(".whl"))
                {
                    facts.push(built_on_install());
                }
            }
            "dependencies" => facts.extend(entries(value, key)?.map(|(name, terms)| {
                let mut keys = [terms].into_iter().chain(terms.items()).flat_map(Value::entries);
                Fact::needs(name, &bare(terms), keys.find_map(|(key, it)| Source::of_key(key, it)))
            })),
            _ => facts.push(Fact::unknown(key, value)),
        }
    }
    expect_hash(&mut facts);
    lock.add(&name, &version, facts);
    Ok(())
}

fn poetry_source(table: &Value) -> Fact {
    let url = field(table, "url");
    Fact::Source(match field(table, "type").as_str() {
        "git" => Source::Git(format!("{url}#{}", field(table, "resolved_reference"))),
        "url" => Source::Url(url),
        "directory" | "file" => Source::Path(url),
        "legacy" => Source::Registry(url),
        _ => Source::Unknown(table.to_string()),
    })
}
