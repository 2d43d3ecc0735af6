//! `rules/references.ron`: which files name others, and under which keys.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::path::RelPath;
use crate::policy::embedded;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Toml,
    Yaml,
    Tasks,
    Workspace,
    Package,
    Npmrc,
    Cargo,
    Pyproject,
    Make,
    Shell,
    Dotenv,
    Editor,
    Instructions,
    /// In the language that its name or first line gives.
    Program,
}

#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Keys(Option<(Vec<String>, std::sync::OnceLock<GlobSet>)>);

impl From<Vec<String>> for Keys {
    fn from(patterns: Vec<String>) -> Self {
        Self(Some((patterns, Default::default())))
    }
}

impl Keys {
    /// The patterns are compiled when a project first has such a file.
    pub fn has(&self, key: &str) -> bool {
        self.0.as_ref().is_some_and(|(patterns, set)| {
            set.get_or_init(|| compile(patterns.iter().cloned())).is_match(key)
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    globs: Vec<String>,
    pub format: Format,
    #[serde(default)]
    pub up: usize,
    /// Among a package's own source, such a name is chance.
    #[serde(default)]
    pub unless_shipped: bool,
    #[serde(default)]
    pub commands: Keys,
    #[serde(default)]
    pub files: Keys,
    #[serde(default)]
    pub trees: Keys,
    #[serde(default)]
    pub modules: Keys,
    #[serde(default)]
    pub listed: Keys,
    /// Tables whose keys are files.
    #[serde(default)]
    pub keys: Keys,
    #[serde(default)]
    pub searched: Keys,
    #[serde(default)]
    pub variables: Keys,
}

fn compile(patterns: impl Iterator<Item = String>) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob =
            GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
        set.add(glob.expect("embedded patterns are valid"));
    }
    set.build().expect("embedded patterns are valid")
}

struct Table {
    sources: Vec<Source>,
    globs: GlobSet,
    /// The source of each glob.
    owners: Vec<usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let sources: Vec<Source> =
        ron::from_str(embedded::text("references.ron")).expect("the embedded table is valid");
    let all = || {
        sources.iter().enumerate().flat_map(|(at, it)| it.globs.iter().map(move |glob| (at, glob)))
    };
    let globs = compile(all().map(|(_, glob)| format!("**/{}", glob.to_ascii_lowercase())));
    Table { owners: all().map(|it| it.0).collect(), globs, sources }
});

pub fn source(path: &RelPath) -> Option<&'static Source> {
    let lowered = path.as_bytes().to_ascii_lowercase();
    let first = *TABLE.globs.matches(std::ffi::OsStr::from_bytes(&lowered)).first()?;
    Some(&TABLE.sources[TABLE.owners[first]])
}

/// The entry for a name that the table is known to have.
pub fn named(name: &str) -> &'static Source {
    source(&RelPath::new(name).expect("a valid path")).expect("the table has it")
}
