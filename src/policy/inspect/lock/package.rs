//! What all lock files have in common.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::inspect::document::Value;
use crate::policy::inspect::sources::{Source, bare};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Source(Source),
    /// Said of a new version too: an install script, a missing hash, a field that we do not know.
    Warning(String),
    Hash(String),
    Needs {
        name: String,
        terms: String,
        source: Option<Source>,
    },
    /// Where it is installed, or which range it answers.
    Place(String),
    /// Decides whether it is installed, such as a platform. Expected of a new version.
    Condition(String),
    /// No installer acts on it.
    Prose(String),
}

pub type Facts = BTreeSet<Fact>;

#[derive(Default)]
pub struct Lock {
    /// By name and version. The facts of all copies of a version are pooled.
    pub packages: BTreeMap<String, BTreeMap<String, Facts>>,
    /// The project and its workspaces.
    pub own: BTreeMap<String, Facts>,
    /// The file's format and settings, which a new file is expected to have.
    pub header: BTreeMap<String, String>,
    /// What was not understood.
    pub rest: BTreeMap<String, String>,
}

impl Lock {
    pub fn add(&mut self, name: &str, version: &str, facts: Vec<Fact>) {
        let versions = self.packages.entry(name.into()).or_default();
        versions.entry(version.into()).or_default().extend(facts);
    }

    /// `folder` is empty or `.` for the project itself.
    pub fn add_own(&mut self, folder: &str, facts: Vec<Fact>) {
        let name = if matches!(folder, "" | ".") { "the project" } else { folder };
        self.own.entry(name.into()).or_default().extend(facts);
    }

    pub fn add_header(&mut self, key: &str, value: &Value) {
        self.header.insert(key.into(), value.to_string());
    }
}

impl Fact {
    pub fn unknown(key: &str, value: &Value) -> Self {
        Self::Warning(format!("has `{key}`, which is not understood: {value}"))
    }

    pub fn condition(key: &str, value: &Value) -> Self {
        Self::Condition(format!("{key} = {value}"))
    }

    pub fn prose(key: &str, value: &Value) -> Self {
        Self::Prose(format!("{key} = {value}"))
    }

    pub fn needs(name: &str, terms: &str, source: Option<Source>) -> Self {
        Self::Needs { name: name.into(), terms: terms.into(), source }
    }

    pub fn install_script() -> Self {
        Self::Warning("has an install script".into())
    }

    /// A command can shadow one that the project's scripts call.
    pub fn commands(bin: &Value) -> Vec<Self> {
        let names: Vec<_> = bin.entries().map(|it| it.0).collect();
        match names[..] {
            [] => vec![Self::unknown("bin", bin)],
            _ => vec![
                Self::Warning(format!("provides `{}`", names.join("`, `"))),
                Self::condition("bin", bin),
            ],
        }
    }

    /// A table from names to npm's ranges.
    pub fn npm_needs(key: &str, table: &Value) -> Result<Vec<Self>, String> {
        let needs = entries(table, key)?.map(|(name, spec)| {
            let spec = bare(spec);
            Self::needs(name, &labelled(key, &spec), Source::of_npm(&spec))
        });
        Ok(needs.collect())
    }
}

/// A range, with the kind of dependency unless that is the usual one.
pub fn labelled(kind: &str, terms: &str) -> String {
    if kind == "dependencies" { terms.into() } else { format!("{terms} ({kind})").trim().into() }
}

/// Adds a warning if nothing ties the package to its content.
pub fn expect_hash(facts: &mut Vec<Fact>) {
    let is_tied =
        |it: &Fact| matches!(it, Fact::Hash(_) | Fact::Source(Source::Git(_) | Source::Path(_)));
    if !facts.iter().any(is_tied) {
        facts.push(Fact::Warning("has no integrity hash".into()));
    }
}

pub fn entries<'a>(
    value: &'a Value,
    what: &str,
) -> Result<impl Iterator<Item = (&'a str, &'a Value)> + use<'a>, String> {
    value.as_table().map(|_| value.entries()).ok_or_else(|| format!("`{what}` is not a table"))
}

pub fn items<'a>(value: &'a Value, what: &str) -> Result<&'a [Value], String> {
    if let Value::List(items) = value { Ok(items) } else { Err(format!("`{what}` is not a list")) }
}

/// Empty if the table lacks it.
pub fn field(table: &Value, key: &str) -> String {
    table.get(key).map(bare).unwrap_or_default()
}

/// `name@rest`, where the name may start with a scope's `@`.
pub fn split_name(text: &str) -> (&str, &str) {
    let at = text.match_indices('@').find(|it| it.0 > 0);
    at.map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]))
}

/// Whether it can be part of a URL without leading elsewhere.
pub fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-".contains(c))
}
