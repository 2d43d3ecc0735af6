//! Where a dependency comes from, as manifests and lock files write it.

use std::fmt;

use serde::Deserialize;

use super::document::Value;

/// Anywhere but the ecosystem's public registry, under the dependency's own name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Git(String),
    Url(String),
    Path(String),
    Alias(String),
    Registry(String),
    Unknown(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git(it) => write!(f, "from git: {it}"),
            Self::Url(it) => write!(f, "from a URL: {it}"),
            Self::Path(it) => write!(f, "from a path: {it}"),
            Self::Alias(it) => write!(f, "an alias of {it}"),
            Self::Registry(it) => write!(f, "from another registry: {it}"),
            Self::Unknown(it) => write!(f, "from a source that is not understood: {it}"),
        }
    }
}

impl Source {
    /// Something that is known not to be a version.
    pub fn of_location(text: &str) -> Self {
        let starts = |starts: &[&str]| starts.iter().any(|it| text.starts_with(it));
        let is_shorthand = text.matches('/').count() == 1 && !text.contains([':', '@']);
        let kind = if starts(&["file:", "link:", "portal:", "workspace:", ".", "/", "~/"]) {
            Self::Path
        } else if starts(&["git+", "git:", "git@", "github:", "gitlab:", "bitbucket:", "gist:"])
            || is_shorthand
        {
            Self::Git
        } else if starts(&["http:", "https:"]) {
            Self::Url
        } else {
            Self::Unknown
        };
        kind(text.into())
    }

    /// `None` for a range or a tag, which may have Yarn's `npm:` before it.
    pub fn of_npm(spec: &str) -> Option<Self> {
        let in_range = |c: char| c.is_ascii_alphanumeric() || " .^~<>=|*+-_".contains(c);
        let is_archive =
            [".tgz", ".tar", ".tar.gz"].iter().any(|it| spec.to_lowercase().ends_with(it));
        let is_range = |text: &str| text.chars().all(in_range) && !text.starts_with('.');
        match spec.strip_prefix("npm:") {
            Some(rest) if is_range(rest) && !rest.starts_with(char::is_alphabetic) => None,
            Some(rest) => Some(Self::Alias(rest.into())),
            None if is_range(spec) && is_archive => Some(Self::Path(spec.into())),
            None if is_range(spec) => None,
            None => Some(Self::of_location(spec)),
        }
    }

    /// From one key of a table, as Cargo, Poetry and uv write it.
    pub fn of_key(key: &str, value: &Value) -> Option<Self> {
        let kind = match key {
            "git" => Self::Git,
            "url" => Self::Url,
            "path" | "file" | "directory" | "editable" | "virtual" => Self::Path,
            "registry" | "registry-index" | "source" | "index" => Self::Registry,
            "package" => Self::Alias,
            _ => return None,
        };
        Some(kind(bare(value)))
    }
}

/// A string without its quotes, or any other value.
pub fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// How a manifest writes dependencies.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notation {
    /// A name with a range or a location.
    Npm,
    /// A name with a range, a table or a list of tables.
    Table,
    /// A list of PEP 508 strings.
    Requirements,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub name: String,
    /// All that is said about it, but for its source.
    rest: String,
    pub source: Option<String>,
}

impl Dependency {
    pub fn terms(&self) -> String {
        match (&self.source, self.rest.as_str()) {
            (None, "") => "(any version)".into(),
            (None, rest) => rest.into(),
            (Some(source), "") => format!("[{source}]"),
            (Some(source), rest) => format!("{rest} [{source}]"),
        }
    }
}

impl Notation {
    pub fn read(self, key: &str, value: &Value) -> Vec<Dependency> {
        let one = |rest, source: Option<Source>| {
            vec![Dependency { name: key.into(), rest, source: source.map(|it| it.to_string()) }]
        };
        match (self, value) {
            (Self::Npm, Value::String(spec)) => match Source::of_npm(spec) {
                None => one(spec.clone(), None),
                source => one(String::new(), source),
            },
            (Self::Table, Value::String(range)) => one(range.clone(), None),
            (Self::Table, Value::Table(_)) => vec![of_table(key, value)],
            (Self::Table, Value::List(items)) => {
                items.iter().flat_map(|it| self.read(key, it)).collect()
            }
            (Self::Requirements, Value::List(items)) => items.iter().map(requirement).collect(),
            _ => one(String::new(), Some(Source::Unknown(value.to_string()))),
        }
    }
}

fn of_table(name: &str, table: &Value) -> Dependency {
    let (mut rest, mut sources) = (Vec::new(), Vec::new());
    for (key, value) in table.entries() {
        match Source::of_key(key, value) {
            Some(source) => sources.push(source.to_string()),
            None if key == "version" => rest.insert(0, bare(value)),
            None => rest.push(format!("{key} = {value}")),
        }
    }
    let source = (!sources.is_empty()).then(|| sources.join("; "));
    Dependency { name: name.into(), rest: rest.join(", "), source }
}

fn requirement(item: &Value) -> Dependency {
    let text = bare(item);
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    let is_path =
        name.starts_with(['.', '-']) || name.ends_with(".whl") || name.ends_with(".tar.gz");
    let (name, rest, source) = match rest.split_once('@') {
        Some((extras, location)) if !name.is_empty() && !extras.contains(':') => {
            (name, extras, Some(Source::of_location(location.trim())))
        }
        _ if name.is_empty() || is_path || rest.contains(['/', ':']) => {
            (text, "", Some(Source::of_location(text)))
        }
        _ => (name, rest, None),
    };
    Dependency {
        name: name.into(),
        rest: rest.trim().into(),
        source: source.map(|it| it.to_string()),
    }
}
