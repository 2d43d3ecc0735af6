//! The user's own set-up, as far as it leads into the project: search paths and git's configuration.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::Sources;
use super::follow::{As, At, Follower};
use super::found::Extent;
use super::place::path_of;
use super::read::environment;
use crate::bytes::show;
use crate::path::RelPath;
use crate::policy::dependency_dirs::{DIST_PACKAGES, SITE_PACKAGES};
use crate::policy::{Builtin, RuleInfo, Trigger};

const VARIABLES: [&str; 6] =
    ["PATH", "PYTHONPATH", "PYTHONSTARTUP", "BASH_ENV", "ZDOTDIR", "NODE_OPTIONS"];
const STARTUP: [&str; 7] =
    [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".vimrc"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outside {
    #[serde(with = "crate::bytes")]
    home: PathBuf,
    /// One for each of [`VARIABLES`].
    #[serde(with = "crate::bytes::list")]
    values: Vec<OsString>,
    #[serde(with = "crate::bytes::list")]
    git_configs: Vec<PathBuf>,
    /// The directories that the user's Python environments add to their search paths.
    #[serde(default, with = "crate::bytes::list")]
    python_paths: Vec<PathBuf>,
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// What the `.pth` files say in the user's own site and in each installation that is on `PATH`.
fn python_paths(home: &Path) -> Vec<PathBuf> {
    let programs = env::var_os("PATH").unwrap_or_default();
    let prefixes = env::split_paths(&programs).filter_map(|dir| Some(dir.parent()?.to_owned()));
    let prefixes: BTreeSet<_> = prefixes.chain([home.join(".local")]).collect();
    let absolute = prefixes.iter().filter(|prefix| prefix.is_absolute());
    let libraries = absolute.flat_map(|prefix| entries(&prefix.join("lib"))).filter(|library| {
        library.file_name().is_some_and(|name| environment::is_library(name.as_bytes()))
    });
    let sites = libraries.flat_map(|dir| [SITE_PACKAGES, DIST_PACKAGES].map(|name| dir.join(name)));
    let mut found = BTreeSet::new();
    for site in sites {
        let is_path_file =
            |file: &PathBuf| file.extension() == Some("pth".as_ref()) && file.is_file();
        for text in entries(&site).filter(is_path_file).filter_map(|file| fs::read(file).ok()) {
            let dirs = environment::directories(&text).map(|dir| site.join(path_of(dir)));
            found.extend(dirs.filter(|dir| !dir.as_os_str().as_bytes().contains(&0)));
        }
    }
    found.into_iter().collect()
}

fn rule(tool: &str) -> Arc<RuleInfo> {
    let (tool, trigger) = (tool.into(), Trigger::Open);
    Arc::new(RuleInfo { tool, trigger, ..(*RuleInfo::builtin(Builtin::Named)).clone() })
}

impl Outside {
    pub fn of_this_process() -> Self {
        let home = crate::project::home().unwrap_or_default();
        let named = |name| env::var_os(name).map(PathBuf::from);
        let system = named("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into());
        let xdg = crate::project::xdg("XDG_CONFIG_HOME", ".config").map(|it| it.join("git/config"));
        let git_configs =
            [Some(system), xdg, Some(home.join(".gitconfig")), named("GIT_CONFIG_GLOBAL")];
        Self {
            values: VARIABLES.iter().map(|name| env::var_os(name).unwrap_or_default()).collect(),
            git_configs: git_configs.into_iter().flatten().filter(|it| it.is_absolute()).collect(),
            python_paths: python_paths(&home),
            home,
        }
    }

    pub(super) fn home(&self) -> Option<&Path> {
        Some(&*self.home).filter(|it| it.is_absolute())
    }

    pub(super) fn start(&self, follower: &mut Follower, sources: &Sources) {
        let root = RelPath::root();
        let shell = |name: String| At::new(rule("the shell"), name, &root, root.clone());
        for (name, value) in VARIABLES.iter().zip(&self.values) {
            follower.variable(&shell(format!("your {name}")), name.as_bytes(), value.as_bytes());
        }
        let python = At::new(rule("Python"), "your Python environment".into(), &root, root.clone());
        for dir in &self.python_paths {
            follower.dir(&python, dir.as_os_str().as_bytes(), Extent::PythonPath);
        }
        // Installs in development mode, and dot-file managers, link into a project.
        let Some(home) = self.home() else { return };
        let own = env::split_paths(self.values.first().map_or("".as_ref(), OsString::as_os_str));
        let own: Vec<_> =
            own.filter(|it| it.starts_with(home) && !it.starts_with(follower.project)).collect();
        let programs = own.iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
        let links = programs
            .filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()))
            .map(|it| it.path());
        for link in links.chain(STARTUP.map(|name| home.join(name))) {
            if let Some((target, dir)) = fs::read_link(&link).ok().zip(link.parent()) {
                let at = shell(show(&link).into()).part("a symlink");
                follower.file(&at, dir.join(target).as_os_str().as_bytes(), Some(As::Program));
            }
        }
        let mut roots: Vec<_> = sources.work_trees().collect();
        roots.extend(roots.first().is_none_or(|it| !it.is_root()).then(|| root.clone()));
        self.start_git(follower, &roots);
    }

    /// The user's git configuration, as it acts in the work trees at `roots`.
    pub(super) fn start_git(&self, follower: &mut Follower, roots: &[RelPath]) {
        for (config, root) in
            self.git_configs.iter().flat_map(|it| roots.iter().map(move |root| (it, root)))
        {
            let at = At::new(rule("git"), show(config).into(), root, root.clone());
            follower.outside_config(&at, config, 0);
        }
    }
}
