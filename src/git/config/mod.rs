//! The configuration that the host's git has for a repository in the project, read without git.

mod condition;
mod parse;
mod sources;

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use condition::Condition;
pub use parse::{Key, entries, write};
pub use sources::{expand, in_xdg, read_file, system_attributes, system_config};

use super::files::at;
use super::refs::{Value, read_head};
use super::repository::Repository;
use crate::error::Error;
use crate::path::RelPath;
use crate::tree::{Layout, Tree};

/// Where a setting comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    System,
    Global,
    /// The repository's own files, and the files of the project that they include.
    Repository,
    /// Files outside the project that the repository's own include.
    RepositoryOutside,
    Environment,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub scope: Scope,
    /// Those of the includes that lead to the file, outermost first.
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone)]
pub struct Setting {
    pub key: Key,
    pub value: parse::Value,
    pub origin: Origin,
}

impl Setting {
    pub fn text(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    pub fn is_true(&self) -> bool {
        is_true(self.value.as_deref())
    }
}

fn is_true(value: Option<&[u8]>) -> bool {
    let no = ["false", "no", "off", "0", ""];
    value.is_none_or(|value| !no.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes())))
}

pub struct Config {
    settings: Vec<Setting>,
    faults: Vec<(Origin, Error)>,
    /// The paths by which the host's git may know the git directory.
    git_dirs: Vec<PathBuf>,
    branch: Option<Vec<u8>>,
}

impl Config {
    /// The configuration of the work tree with the git directory `dir`, which need not exist.
    pub fn read(tree: &Tree, dir: &RelPath) -> Self {
        let project = tree.path().unwrap_or_default();
        let grafted = Layout::find(&project).and_then(|layout| layout.sources(dir));
        let real_dirs = grafted.unwrap_or_default();
        let in_project = |dir: &RelPath| project.join(dir.as_os_str());
        let own = real_dirs.first().cloned().unwrap_or_else(|| in_project(dir));
        let common = real_dirs.last().cloned().unwrap_or(in_project(&Repository::common(dir)));

        let mut reader = sources::Reader::new(&project);
        if let Some(file) = system_config() {
            reader.read(Scope::System, &file);
        }
        for file in sources::global_configs() {
            reader.read(Scope::Global, &file);
        }
        reader.read(Scope::Repository, &common.join("config"));
        let switch = reader.settings.iter().rfind(|one| one.key.is("extensions.worktreeConfig"));
        if switch.is_some_and(Setting::is_true) {
            reader.read(Scope::Repository, &own.join("config.worktree"));
        }
        reader.read_environment();

        let mut git_dirs = vec![own];
        if real_dirs.is_empty() {
            git_dirs.extend(as_the_shell_names(&project).map(|top| top.join(dir.as_os_str())));
        }
        let branch = match read_head(tree, dir) {
            Some(Value::Symbolic(name)) => name.strip_prefix(&at(&RelPath::root(), "refs/heads")),
            _ => None,
        };
        let branch = branch.map(|name| name.as_bytes().to_vec());
        Self { settings: reader.settings, faults: reader.faults, git_dirs, branch }
    }

    /// Every setting in git's order, whether or not its conditions hold.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The files that could not be read.
    pub fn faults(&self) -> &[(Origin, Error)] {
        &self.faults
    }

    /// Whether the condition holds on the host now.
    pub fn holds(&self, condition: &Condition) -> bool {
        match condition {
            Condition::GitDir(_) | Condition::GitDirInAnyCase(_) => {
                self.git_dirs.iter().any(|dir| condition.matches(dir.as_os_str().as_bytes()))
            }
            Condition::Branch(_) => {
                self.branch.as_ref().is_some_and(|name| condition.matches(name))
            }
            Condition::RemoteUrl(_) => self.remote_urls().any(|url| condition.matches(url.text())),
        }
    }

    pub fn remote_urls(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(|setting| setting.key.is("remote.*.url"))
    }

    pub fn applies(&self, origin: &Origin) -> bool {
        origin.conditions.iter().all(|condition| self.holds(condition))
    }

    /// As [`Self::applies`], but on any branch.
    pub fn may_apply(&self, origin: &Origin) -> bool {
        let is_branch = |condition: &Condition| matches!(condition, Condition::Branch(_));
        origin.conditions.iter().all(|condition| is_branch(condition) || self.holds(condition))
    }

    /// The setting of `key` that is in effect.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key.is(key) && self.applies(&setting.origin))
    }

    /// The files of attributes that apply to every repository, the weakest first.
    pub fn shared_attribute_files(&self) -> impl Iterator<Item = PathBuf> {
        let named = self.get("core.attributesFile").map(|setting| expand(setting.text()));
        system_attributes().into_iter().chain(named.or_else(|| in_xdg("attributes")))
    }
}

/// The path of `project` through the symlinks by which the user came to the current directory.
/// Git matches `gitdir:` against that path too.
fn as_the_shell_names(project: &Path) -> Option<PathBuf> {
    let current = PathBuf::from(env::var_os("PWD")?);
    let below = env::current_dir().ok()?.strip_prefix(project).ok()?.components().count();
    let top = current.ancestors().nth(below)?;
    (top.canonicalize().ok()? == project).then(|| top.into())
}
