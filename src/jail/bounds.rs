//! The places on the host that a jail must not reach, under each path that leads to them.

use std::path::{Component, Path, PathBuf};

use rustix::fs::CWD;

use crate::bytes::show;
use crate::error::{Error, Result};
use crate::mounts::{self, MAX_LINKS};
use crate::open;
use crate::project::{self, Project};
use crate::version::Side;

/// None of the paths has a symlink in it.
#[derive(Clone)]
pub struct Bounds {
    pub(super) project: PathBuf,
    /// The parent of every project's state directory.
    pub(super) states: PathBuf,
    pub(super) home: Option<PathBuf>,
    /// The directory of the user's rules.
    pub(super) rules: PathBuf,
    /// Every view, and wherever else the real tree or the state is mounted.
    pub(super) aliases: Vec<PathBuf>,
    /// Those of the aliases that are this project's IDE views.
    pub(super) ide_views: Vec<PathBuf>,
    /// The IDE view that the run was started from. The jail has the agent view there.
    pub(super) editors_path: Option<PathBuf>,
}

/// A path on the host, and the symlinks that led to it.
pub struct Traced {
    pub path: PathBuf,
    /// Where each is, and what it says.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
}

/// Why a path cannot be traced.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Missing,
    Project,
    State,
    Alias,
}

impl Bounds {
    pub fn of(project: &Project) -> Result<Self> {
        let project = &project.without_draft();
        let views = mounts::views()?;
        let [rules, _] = project.rule_files();
        let states = project.state.parent().unwrap_or(&project.state);
        let mut aliases = mounts::aliases(&[&project.root, states])?;
        aliases.extend(views.iter().map(|view| view.mountpoint.clone()));
        let own = views.iter().filter(|view| view.side == Side::Ide && view.key == project.key());
        Ok(Self {
            project: project.root.clone(),
            states: states.into(),
            home: project::home().map(|home| mounts::resolve(&views, &home)).transpose()?,
            rules: mounts::resolve(&views, rules.parent().unwrap_or(&rules))?,
            aliases,
            ide_views: own.map(|view| view.mountpoint.clone()).collect(),
            editors_path: None,
        })
    }

    #[must_use]
    pub fn with_editors_path(self, editors_path: Option<PathBuf>) -> Self {
        Self { editors_path, ..self }
    }

    /// The paths that lead to the agent view in the jail.
    pub(super) fn project_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.project].into_iter().chain(&self.editors_path)
    }

    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        self.project_paths().any(|top| path.starts_with(top))
    }

    /// Follows a path that may end in the project.
    pub(super) fn trace_into_project(&self, path: &Path) -> Option<Traced> {
        let mut traced = Traced { path: PathBuf::new(), links: Vec::new() };
        self.follow(&mut traced, path).ok().map(|()| traced)
    }

    /// What a grant never shows, even if it lies around it.
    pub fn barred(self) -> Vec<PathBuf> {
        [self.project, self.states].into_iter().chain(self.aliases).collect()
    }

    /// Follows an absolute path, which may leave a place where the agent writes but not end in one.
    /// No symlink is read there, so that none of the agent's decides what a later jail gets.
    pub(super) fn trace(&self, path: &Path) -> Result<Traced, Stop> {
        if !path.is_absolute() {
            return Err(Stop::Missing);
        }
        if self.is_direct(path) {
            return Ok(Traced { path: path.components().collect(), links: Vec::new() });
        }
        let mut traced = Traced { path: PathBuf::new(), links: Vec::new() };
        self.follow(&mut traced, path)?;
        self.stop_at(&traced.path).map_or(Ok(traced), Err)
    }

    /// Whether the path exists and has no symlink in it. Most do, and this takes one call for all of it.
    fn is_direct(&self, path: &Path) -> bool {
        path.components().all(|name| name != Component::ParentDir)
            && self.stop_at(path).is_none()
            && open::location(CWD, path).is_ok()
    }

    fn stop_at(&self, path: &Path) -> Option<Stop> {
        match path {
            at if self.is_in_project(at) => Some(Stop::Project),
            at if at.starts_with(&self.states) => Some(Stop::State),
            at => self.aliases.iter().any(|alias| at.starts_with(alias)).then_some(Stop::Alias),
        }
    }

    fn follow(&self, traced: &mut Traced, path: &Path) -> Result<(), Stop> {
        for component in path.components() {
            if component == Component::ParentDir {
                traced.path.pop();
                continue;
            }
            traced.path.push(component);
            if self.stop_at(&traced.path).is_some() {
                continue;
            }
            if traced.path.symlink_metadata().map_err(|_| Stop::Missing)?.is_symlink() {
                let target = traced.path.read_link().map_err(|_| Stop::Missing)?;
                if traced.links.len() == MAX_LINKS {
                    return Err(Stop::Missing);
                }
                traced.links.push((traced.path.clone(), target.clone()));
                traced.path.pop();
                self.follow(traced, &target)?;
            }
        }
        Ok(())
    }

    /// Checks the absolute path of a `--read` grant outside the project.
    pub fn readable(&self, path: &Path) -> Result<Traced> {
        let refuse = |why, hint| {
            Err(Error::new(format_args!("cannot grant {}: {why}", show(path))).hint(hint))
        };
        match self.trace(path) {
            Ok(traced) if is_jails_own(&traced.path) => {
                refuse("the jail has its own", "name a file, or a narrower directory")
            }
            // The daemon leaves the project out of a grant, and the view needs a place in it.
            Ok(traced) if self.project.starts_with(&traced.path) => {
                refuse("it contains the project", "name the directories beside the project")
            }
            Ok(traced) if self.project_paths().any(|top| top.starts_with(&traced.path)) => refuse(
                "it contains the view that this run starts from",
                "name the directories beside the view",
            ),
            Ok(traced) => Ok(traced),
            Err(Stop::Missing) => {
                refuse("it does not exist, or you cannot reach it", "check the path")
            }
            Err(Stop::State) => refuse(
                "it is in the state directory",
                "`holdfs log` and `holdfs diff` show what is there; save a copy elsewhere",
            ),
            Err(Stop::Project | Stop::Alias) => refuse(
                "it leads into a project, a view or another mount of the state directory",
                "name the file by its own path",
            ),
        }
    }

    /// Whether sharing `dir` would share the home, or a place that all programs write to.
    pub(super) fn is_too_wide(&self, dir: &Path) -> bool {
        const COMMON: [&str; 6] = ["/home", "/media", "/mnt", "/opt", "/var/lib", "/var/tmp"];
        is_jails_own(dir)
            || dir.starts_with("/run")
            || dir.starts_with("/sys/fs")
            || COMMON.iter().any(|common| Path::new(common).starts_with(dir))
            || self.home.as_ref().is_some_and(|home| home.starts_with(dir))
    }

    /// Whether the project, the state or the user's rules are beneath `dir`.
    pub(super) fn surrounds(&self, dir: &Path) -> bool {
        [&self.project, &self.states, &self.rules].iter().any(|inner| inner.starts_with(dir))
    }
}

/// Whether a mount at `path` would displace something that the jail makes for itself.
fn is_jails_own(path: &Path) -> bool {
    let around = |own: &&str| Path::new(own).starts_with(path);
    ["/etc", "/tmp", "/sys", super::RUNTIME].iter().any(around)
        || ["/proc", "/dev", super::RUNTIME].iter().any(|own| path.starts_with(own))
}
