//! Git's settings in the jail: those of the user's that can hold no credential.
//!
//! The jail's git reads the repository's own files through the view. The rest comes from here.

mod allowed;
mod commands;
mod differences;
mod excludes;
mod files;
pub mod remotes;
mod signing;

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::bounds::{Bounds, Stop, Traced};
use super::layout::{Entry, Layout};
use super::{Wanted, shell_word};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::git::config::{self, Condition, Config, Key, Scope, Setting};
use crate::git::remote::pattern_has_secret;
use crate::git::{self, Repository, at};
use crate::path::RelPath;
use crate::text::first_and_more;
use crate::tree::Tree;
pub use excludes::Secrets;
use files::Passed;
pub use signing::GRANTED_KEY;
use signing::Signing;

/// The file with the settings that the repository's own override.
const SYSTEM: &str = "/etc/gitconfig";
/// The file with the settings that override the repository's own.
const OVERRIDES: &str = "/etc/gitconfig-overrides";
/// The user's excludes file, and after it the secrets to ignore.
const EXCLUDES: &str = "/etc/gitignore-secrets";
const EXCLUDES_KEY: &str = "core.excludesFile";

pub struct GitSetUp {
    /// What leads the jail's git to its settings.
    pub variables: Vec<(&'static str, &'static str)>,
    /// Where git in the jail will not do what it does on the host.
    pub warnings: Vec<Error>,
    /// The names of the remotes that go through holdfs's helper.
    pub remotes: std::collections::BTreeSet<Vec<u8>>,
}

pub fn add(layout: &mut Layout, wanted: &Wanted, secrets: Option<&Secrets>) -> Result<GitSetUp> {
    let project = layout.bounds.project.clone();
    let tree = Tree::of_project(&project)?;
    let top = RelPath::root();
    let dir = Repository::dir_of(&tree, &project, &top).unwrap_or_else(|| at(&top, ".git"));
    let config = Config::read(&tree, &dir);
    let mut warnings = unread_files(&config)?;
    let readable: Vec<_> = wanted.reads.iter().map(|read| read.path.clone()).collect();
    warnings.extend(git::limits(&tree, &readable));
    // Git follows the path as it is written, and the grant may be for where that leads.
    for named in git::borrowed_from(&tree, &Repository::common(&dir)) {
        let is_granted = |to: &Traced| readable.iter().any(|dir| to.path.starts_with(dir));
        layout.bounds.trace(&named).ok().filter(is_granted).inspect(|to| layout.link(to));
    }
    let signing = Signing::of(wanted);
    warnings.extend(differences::find(&tree, &dir, &config, &readable, signing));

    let git_dirs = layout.bounds.project_paths().map(|top| top.join(dir.as_os_str())).collect();
    let translator = Translator { config: &config, git_dirs };
    let (mut system, mut overrides) = (defaults(layout), Vec::new());
    for (number, setting) in config.settings().iter().enumerate() {
        let command = commands::for_jail(setting, layout);
        let list = match setting.origin.scope {
            _ if command.is_none() && !allowed::is_allowed(setting) && !signing.needs(setting) => {
                continue;
            }
            Scope::System | Scope::Global => &mut system,
            Scope::Environment => &mut overrides,
            _ if !is_hidden_and_final(setting, &config.settings()[number + 1..]) => continue,
            _ => {
                if let Some(warning) = ungranted_file(setting, layout, &readable) {
                    warnings.push(warning);
                    continue;
                }
                &mut overrides
            }
        };
        list.extend(translator.setting(command.as_ref().unwrap_or(setting), layout));
    }
    for setting in signing.set_up(layout, &config) {
        let list = if setting.origin.scope == Scope::System { &mut system } else { &mut overrides };
        list.extend(translator.setting(&setting, layout));
    }
    if let Some(secrets) = secrets.filter(|_| tree.is_dir(&dir)) {
        let (setting, warning) = translator.ignore_secrets(layout, (&tree, &dir), secrets);
        system.extend(setting);
        warnings.extend(warning);
    }
    system.push(remotes::include(translator.in_a_work_tree()));
    files::put(layout, SYSTEM, &system);
    let mut variables = vec![("GIT_CONFIG_SYSTEM", SYSTEM)];
    if !overrides.is_empty() {
        files::put(layout, OVERRIDES, &overrides);
        variables.push(("GIT_CONFIG_COUNT", "1"));
        variables.push(("GIT_CONFIG_KEY_0", "include.path"));
        variables.push(("GIT_CONFIG_VALUE_0", OVERRIDES));
    }
    if let Some(attributes) = config::system_attributes().filter(|file| file.is_file()) {
        layout.share(attributes);
    }
    Ok(GitSetUp { variables, warnings, remotes: remotes::names(&config) })
}

/// Without the user's own files a commit could have the wrong author, so a fault there is an error.
fn unread_files(config: &Config) -> Result<Vec<Error>> {
    let mut warnings = Vec::new();
    for (origin, fault) in config.faults().iter().filter(|(origin, _)| config.may_apply(origin)) {
        let error = Error::new(format_args!("cannot read your git configuration: {fault}"))
            .hint("mend that file; git in the jail has none of its settings");
        if origin.scope == Scope::Global && config.applies(origin) {
            return Err(
                error.hint("`git config --global --includes --list` shows where it is wrong")
            );
        }
        warnings.push(error);
    }
    Ok(warnings)
}

/// What the user's settings start from.
fn defaults(layout: &mut Layout) -> Vec<Passed> {
    // holdfs cannot check reftables, which later versions of git choose unless told otherwise.
    let mut defaults = vec![("init.defaultRefFormat", b"files".to_vec())];
    for (key, name) in allowed::FILES {
        let file = config::in_xdg(name).and_then(|file| share_file(layout, &file));
        defaults.extend(file.map(|file| (key, file.into_os_string().into_vec())));
    }
    let passed = |(key, value): (&str, _)| Passed {
        conditions: Vec::new(),
        key: Key::new(key.as_bytes()),
        value: Some(value),
    };
    defaults.into_iter().map(passed).collect()
}

/// Whether the jail's git cannot take a setting of the repository's from the view, and none of the
/// `later` ones replaces it.
fn is_hidden_and_final(setting: &Setting, later: &[Setting]) -> bool {
    let names_outside =
        allowed::names_file(setting) && config::expand(setting.text()).is_absolute();
    let replaces = |other: &Setting| other.key == setting.key && other.origin.conditions.is_empty();
    (setting.origin.scope == Scope::RepositoryOutside || names_outside)
        && !later.iter().any(replaces)
}

/// A repository's settings can come with a pull, so they get the jail no file that it lacks.
fn ungranted_file(setting: &Setting, layout: &Layout, readable: &[PathBuf]) -> Option<Error> {
    let file = config::expand(setting.text());
    if !allowed::names_file(setting) || file.is_relative() {
        return None;
    }
    let real = layout.bounds.trace(&file).ok()?.path;
    if !real.is_file() || layout.shares(&real) || readable.iter().any(|dir| real.starts_with(dir)) {
        return None;
    }
    let (word, file) = (shell_word(file.as_os_str().as_bytes()), show(&file));
    let lacks = format!("git in the jail lacks {file}, which the repository's settings name");
    Some(Error::new(lacks).hint(format_args!("add `--read {word}`")))
}

/// Gives the jail a file that a setting names, and says where it is there.
fn share_file(layout: &mut Layout, file: &Path) -> Option<PathBuf> {
    match layout.bounds.trace(file) {
        // Git takes it from the top of the work tree.
        _ if file.is_relative() => Some(file.into()),
        Ok(traced) if traced.path.is_file() => layout.share(file),
        // The jail reads it through the view, which keeps secrets from it.
        Err(Stop::Project) => {
            file.canonicalize().ok().filter(|real| real.starts_with(&layout.bounds.project))
        }
        _ => None,
    }
}

/// Restates the host's settings so that they mean the same in the jail.
struct Translator<'a> {
    config: &'a Config,
    /// The project's git directory, by each path that the jail has for it.
    git_dirs: Vec<PathBuf>,
}

impl Translator<'_> {
    /// Conditions of which one holds in the project's repository, and none in its submodules.
    fn in_a_work_tree(&self) -> Vec<Condition> {
        let linked = |dir: &Path| Condition::git_dirs_in(&dir.join("worktrees"));
        self.git_dirs.iter().flat_map(|dir| [Condition::git_dir(dir), linked(dir)]).collect()
    }

    /// `None` if the setting cannot apply in this project.
    fn setting(&self, setting: &Setting, layout: &mut Layout) -> Option<Passed> {
        let mut conditions = Vec::new();
        if matches!(setting.origin.scope, Scope::Repository | Scope::RepositoryOutside) {
            conditions.push(self.in_a_work_tree());
        }
        for condition in &setting.origin.conditions {
            conditions.push(self.condition(condition, layout.bounds)?);
        }
        let mut value = setting.value.clone();
        if allowed::names_file(setting) {
            let file = share_file(layout, &config::expand(setting.text()));
            value = Some(file.unwrap_or_else(|| "/dev/null".into()).into_os_string().into_vec());
        }
        Some(Passed { conditions, key: setting.key.clone(), value })
    }

    /// The setting that makes git ignore the untracked secrets, and what to tell the user.
    fn ignore_secrets(
        &self,
        layout: &mut Layout,
        (tree, dir): (&Tree, &RelPath),
        secrets: &Secrets,
    ) -> (Option<Passed>, Option<Error>) {
        let users = self.users_excludes(layout);
        let own = tree.read(&at(&Repository::common(dir), "info/exclude"), excludes::LONGEST_LIST);
        let own = own.ok().flatten().unwrap_or_default();
        let found = excludes::find(tree, secrets, &[users.as_deref().unwrap_or_default(), &own]);
        let Some(names) = first_and_more(&found) else { return (None, None) };
        let Some(mut text) = users else {
            let warning = Error::new(format_args!("git in the jail cannot read {names}")).hint(
                "`git add -A` fails on an untracked secret that git does not ignore, and holdfs \
                 cannot add to this core.excludesFile; put such files in .gitignore",
            );
            return (None, Some(warning));
        };
        text.push(b'\n');
        text.extend(found.iter().flat_map(crate::git::ignore_line));
        layout.put(EXCLUDES, Entry::Text(text));
        let setting = Passed {
            conditions: vec![self.git_dirs.iter().map(|dir| Condition::git_dir(dir)).collect()],
            key: Key::new(EXCLUDES_KEY.as_bytes()),
            value: Some(EXCLUDES.into()),
        };
        let warning = format!(
            "git in the jail ignores {names}, unlike yours: it cannot commit an untracked secret"
        );
        (Some(setting), Some(Error::new(warning)))
    }

    /// The text of the excludes file. `None` if the project could have chosen that file, which
    /// may then be a secret, or if its setting would override the jail's.
    fn users_excludes(&self, layout: &mut Layout) -> Option<Vec<u8>> {
        let setting =
            self.config.settings().iter().rfind(|setting| {
                setting.key.is(EXCLUDES_KEY) && self.config.applies(&setting.origin)
            });
        let file = match setting {
            None => config::in_xdg("ignore"),
            Some(setting) if matches!(setting.origin.scope, Scope::System | Scope::Global) => {
                Some(config::expand(setting.text())).filter(|_| !setting.text().is_empty())
            }
            Some(_) => return None,
        };
        let Some((shared, file)) = file.and_then(|file| Some((share_file(layout, &file)?, file)))
        else {
            return Some(Vec::new());
        };
        let is_outside = shared.is_absolute() && !shared.starts_with(&layout.bounds.project);
        is_outside.then(|| std::fs::read(file).ok())?
    }

    /// The conditions of which one holds in the jail whenever `condition` would on the host.
    fn condition(&self, condition: &Condition, bounds: &Bounds) -> Option<Vec<Condition>> {
        let this_repository = || -> Vec<_> {
            let with_inner = |dir: &PathBuf| [Condition::git_dir(dir), Condition::git_dirs_in(dir)];
            self.git_dirs.iter().flat_map(with_inner).collect()
        };
        let as_it_is = Some(vec![condition.clone()]);
        match condition {
            Condition::Branch(_) => as_it_is,
            Condition::RemoteUrl(pattern) => {
                let mut urls =
                    self.config.remote_urls().filter(|url| condition.matches(url.text()));
                if pattern_has_secret(&String::from_utf8_lossy(pattern)) {
                    self.config.holds(condition).then(this_repository)
                } else if urls.any(|url| url.origin.scope != Scope::Repository) {
                    // The jail does not get the remote that matches.
                    Some(this_repository())
                } else {
                    as_it_is
                }
            }
            // The git directory has another path in the jail if it is a linked work tree's, or
            // if the jail starts at an editor's path.
            Condition::GitDir(_) | Condition::GitDirInAnyCase(_) => {
                let matches = |dir: &PathBuf| condition.matches(dir.as_os_str().as_bytes());
                if self.config.holds(condition) {
                    return if self.git_dirs.iter().all(matches) {
                        as_it_is
                    } else {
                        Some(this_repository())
                    };
                }
                if self.git_dirs.iter().any(matches)
                    || !condition.may_match_beneath(&bounds.project)
                {
                    return None;
                }
                let moved = bounds
                    .editors_path
                    .iter()
                    .filter_map(|top| condition.moved(&bounds.project, top));
                Some(moved.chain([condition.clone()]).collect())
            }
        }
    }
}
