//! The hooks that pre-commit has installed on the host for this project.
//!
//! Its cache also has other projects' hooks and stashed edits, and URLs with tokens. So the jail
//! gets a cache of its own, which lists the clones that the project's configuration names. Those
//! are shared at their own paths, which their environments have written into them.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, MAIN_DB};
use serde_json::Value;

use super::programs::{Programs, leads_to_python};
use super::{Toolchains, read};
use crate::bytes::show;
use crate::error::Error;
use crate::git::{Repository, at};
use crate::jail::layout::{Entry, Layout};
use crate::jail::system::entries;
use crate::path::RelPath;
use crate::project;
use crate::references::yaml;
use crate::tree::Tree;

/// The jail's cache. It lasts for one run.
const CACHE: &str = "/run/holdfs/pre-commit";
const TEXT_LIMIT: u64 = 1 << 20;
const DATABASE_LIMIT: u64 = 16 << 20;
/// Each repository and hook is looked up at every start, and YAML's aliases can multiply them.
const MOST_ENTRIES: usize = 1000;
/// Bubblewrap takes a limited number of arguments, so a clone with more files gets no links.
const MOST_LINKS: usize = 64;
/// The repository and revision under which the hooks of `repo: local` are listed.
const LOCAL: (&str, &str) = ("local", "1");
const INSTALL: &str = "run `pre-commit install-hooks` on the host";

pub fn add(layout: &mut Layout, programs: &mut Programs, found: &mut Toolchains) {
    let Ok(tree) = Tree::of_project(&layout.bounds.project) else { return };
    let config = tree.read(&at(&RelPath::root(), ".pre-commit-config.yaml"), TEXT_LIMIT);
    let Some(config) = config.ok().flatten().and_then(|text| parse(&text)) else { return };
    let repositories = list(&config["repos"]);
    let hooks: usize = repositories.iter().map(|repository| list(&repository["hooks"]).len()).sum();
    if repositories.len() + hooks > MOST_ENTRIES {
        let why = format!(
            ".pre-commit-config.yaml has over {MOST_ENTRIES} repositories and hooks, so the jail \
            lacks your cache"
        );
        return found
            .warnings
            .push(Error::new(why).hint("shorten it, or install them in the jail"));
    }
    let pythons = pythons_of_git_hooks(&tree, &layout.bounds.project);
    for python in &pythons {
        // Nothing but an installation of pre-commit comes in by way of the project's hooks.
        if leads_to_python(layout, python) {
            programs.add_command(layout, &python.with_file_name("pre-commit"));
        }
    }
    let cache = match HostCache::open(layout) {
        Ok(cache) => cache,
        Err(warning) => return found.warnings.push(warning),
    };
    let (mut needed, mut lacks_hooks) = (BTreeSet::new(), false);
    for repository in repositories {
        let (clones, is_complete) = cache.clones_for(layout, repository);
        needed.extend(clones);
        lacks_hooks |= !is_complete;
    }
    if lacks_hooks && !pythons.is_empty() {
        let why =
            "pre-commit's cache lacks some of this project's hooks, so the jail must fetch them";
        found.warnings.push(Error::new(why).hint(INSTALL));
    }
    let in_jail = |clone: &Cloned| {
        Some(Cloned { dir: share_clone(layout, programs, &clone.dir)?, ..clone.clone() })
    };
    let shared: Vec<_> = needed.into_iter().filter_map(in_jail).collect();
    if shared.is_empty() {
        return;
    }
    match write_database(&shared) {
        Ok(database) => {
            layout.put(Path::new(CACHE).join("db.db"), Entry::Text(database));
            found.set("PRE_COMMIT_HOME", CACHE);
        }
        Err(error) => found.warnings.push(
            Error::new(format_args!("cannot list your pre-commit hooks for the jail: {error}"))
                .hint(format_args!("run `pre-commit clean`, then {INSTALL}")),
        ),
    }
}

/// Works on a copy in memory, so SQLite waits for no lock and writes nothing on the host.
fn read_database(file: &[u8]) -> rusqlite::Result<Vec<Cloned>> {
    let mut database = Connection::open_in_memory()?;
    database.deserialize_read_exact(MAIN_DB, file, file.len(), true)?;
    let mut query = database.prepare("SELECT repo, ref, path FROM repos")?;
    let clones = query.query_map([], |row| {
        Ok(Cloned {
            name: row.get(0)?,
            revision: row.get(1)?,
            dir: row.get::<_, String>(2)?.into(),
        })
    })?;
    clones.collect()
}

fn write_database(clones: &[Cloned]) -> rusqlite::Result<Vec<u8>> {
    let mut database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE repos (
            repo TEXT NOT NULL, ref TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (repo, ref)
        )",
    )?;
    for Cloned { name, revision, dir } in clones {
        database.execute("INSERT INTO repos VALUES (?, ?, ?)", (name, revision, dir.to_str()))?;
    }
    Ok(database.serialize(MAIN_DB)?.to_vec())
}

fn parse(text: &[u8]) -> Option<Value> {
    yaml::parse(str::from_utf8(text).ok()?.trim_start_matches('\u{feff}'))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The interpreters that `pre-commit install` has written into git's hooks.
fn pythons_of_git_hooks(tree: &Tree, project: &Path) -> BTreeSet<PathBuf> {
    let Some(dir) = Repository::dir_of(tree, project, &RelPath::root()) else {
        return BTreeSet::new();
    };
    let python = |hook: &str| {
        let hook = at(&at(&Repository::common(&dir), "hooks"), hook);
        let text = tree.read(&hook, TEXT_LIMIT).ok()??;
        let mut lines = text.split(|&byte| byte == b'\n');
        let word = lines.find_map(|line| line.strip_prefix(b"INSTALL_PYTHON="))?;
        let quoted = word.strip_prefix(b"'").and_then(|rest| rest.strip_suffix(b"'"));
        Some(OsStr::from_bytes(quoted.unwrap_or(word)).into())
    };
    ["pre-commit", "commit-msg", "pre-push"].into_iter().filter_map(python).collect()
}

/// A row of the cache's list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cloned {
    /// The repository's URL, then a colon and the hook's additional dependencies if it has any.
    name: String,
    revision: String,
    dir: PathBuf,
}

#[derive(Default)]
struct HostCache {
    clones: Vec<Cloned>,
}

impl HostCache {
    fn open(layout: &Layout) -> Result<Self, Error> {
        let named = env::var_os("PRE_COMMIT_HOME").filter(|dir| !dir.is_empty());
        let default = || Some(project::xdg("XDG_CACHE_HOME", ".cache")?.join("pre-commit"));
        let dir = named.map(PathBuf::from).or_else(default);
        let Some(dir) = dir.and_then(|dir| layout.bounds.trace(&dir).ok()) else {
            return Ok(Self::default());
        };
        let file = dir.path.join("db.db");
        if !file.exists() {
            return Ok(Self::default());
        }
        let rows = read(layout, &file, DATABASE_LIMIT);
        let rows = rows.and_then(|bytes| read_database(&bytes).ok()).ok_or_else(|| {
            Error::new(format_args!("cannot read {}, so the jail lacks your hooks", show(&file)))
                .hint(format_args!("run `pre-commit clean`, then {INSTALL}"))
        })?;
        // Whatever the list says, nothing outside the cache is shared.
        let in_cache =
            |clone: Cloned| Some(Cloned { dir: dir.path.join(clone.dir.file_name()?), ..clone });
        Ok(Self { clones: rows.into_iter().filter_map(in_cache).collect() })
    }

    fn find(&self, (url, revision): (&str, &str), dependencies: &Value) -> Option<&Cloned> {
        let mut dependencies: Vec<_> =
            list(dependencies).iter().filter_map(Value::as_str).collect();
        let name = |dependencies: &[&str]| match dependencies {
            [] => url.to_owned(),
            _ => format!("{url}:{}", dependencies.join(",")),
        };
        // Older versions of pre-commit sort them.
        let as_written = name(&dependencies);
        dependencies.sort_unstable();
        [as_written, name(&dependencies)].iter().find_map(|name| {
            self.clones.iter().find(|clone| clone.name == *name && clone.revision == revision)
        })
    }

    /// The clones for one of the configuration's `repos`, and whether they are all that it needs.
    fn clones_for(&self, layout: &Layout, repository: &Value) -> (Vec<&Cloned>, bool) {
        const DEPENDENCIES: &str = "additional_dependencies";
        let hooks = list(&repository["hooks"]);
        let (Some(url), Some(revision)) = (repository["repo"].as_str(), repository["rev"].as_str())
        else {
            let clones = hooks.iter().filter_map(|hook| self.find(LOCAL, &hook[DEPENDENCIES]));
            return (clones.collect(), true);
        };
        let Some(plain) = self.find((url, revision), &Value::Null) else {
            return (Vec::new(), false);
        };
        let manifest = read(layout, &plain.dir.join(".pre-commit-hooks.yaml"), TEXT_LIMIT);
        let manifest = manifest.and_then(|text| parse(&text)).unwrap_or_default();
        let clone_of = |hook: &Value| {
            let defined = list(&manifest).iter().find(|defined| defined["id"] == hook["id"]);
            let dependencies = hook.get(DEPENDENCIES).or_else(|| defined?.get(DEPENDENCIES));
            self.find((url, revision), dependencies.unwrap_or(&Value::Null))
        };
        let clones: Vec<_> = hooks.iter().filter_map(clone_of).chain([plain]).collect();
        let is_complete = clones.len() > hooks.len();
        (clones, is_complete)
    }
}

/// Shares a clone, and returns the directory that stands for it in the jail's cache. That one has
/// a link to each of its files, so that pre-commit can add an environment which the host lacks.
fn share_clone(layout: &mut Layout, programs: &mut Programs, dir: &Path) -> Option<PathBuf> {
    if !dir.symlink_metadata().ok()?.is_dir() {
        return None;
    }
    layout.share(dir)?;
    // It has the URL that was fetched, in which git may have put a token.
    layout.hide(dir.join(".git"));
    let mut links: BTreeMap<_, _> =
        entries(dir).map(|file| (file.file_name(), file.path())).collect();
    links.remove(OsStr::new(".git"));
    for file in links.values() {
        if file.join(".install_state_v1").exists() || file.join(".install_state_v2").exists() {
            programs.add_python(layout, &file.join("bin/python"));
        }
    }
    // pre-commit calls an interpreter the system's unless it is in `HOME`, which is another
    // directory in the jail. So there it looks for the same environment under another name.
    for environment in ["node_env", "rbenv", "golangenv"] {
        if let Some(default) = links.get(OsStr::new(&format!("{environment}-default"))).cloned() {
            links.entry(format!("{environment}-system").into()).or_insert(default);
        }
    }
    if links.len() > MOST_LINKS {
        return Some(dir.into());
    }
    let in_jail = Path::new(CACHE).join(dir.file_name()?);
    links.into_iter().for_each(|(name, file)| layout.put(in_jail.join(name), Entry::Symlink(file)));
    Some(in_jail)
}
