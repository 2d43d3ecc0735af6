//! Which project a command means, and where its state lives.

mod drafts;
mod homes;
mod identity;
mod manifest;
mod states;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub use drafts::{Draft, GitStart, Standing};
use manifest::{MANIFEST, Manifest};
use states::States;
pub use states::Stray;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::mounts::{self, ViewMount};
use crate::own_files;
use crate::version::Side;

const RULES: &str = "rules.ron";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Project {
    /// The real tree: absolute, with no symlink in it.
    pub root: PathBuf,
    /// It need not exist before [`Project::create_state`].
    pub state: PathBuf,
    /// The name of the draft that this is. `state` is then the draft's own.
    pub draft: Option<String>,
}

impl Project {
    pub fn new(root: PathBuf, state: PathBuf) -> Self {
        Self { root, state, draft: None }
    }

    /// The options by which another holdfs command finds it.
    pub fn as_options(&self) -> Vec<OsString> {
        let draft = self.draft.iter().map(|name| format!("--draft={name}").into());
        ["-C".into(), self.root.clone().into()].into_iter().chain(draft).collect()
    }

    /// The project at `dash_c`, else the known project or git work tree around the current
    /// directory, else that directory. A place in a view stands for the view's project.
    pub fn locate(dash_c: Option<&Path>) -> Result<Self> {
        let places = Places::find()?;
        match dash_c {
            Some(dir) => places.project(&mounts::resolve(&places.views, dir)?, false),
            None => places.project(&std::env::current_dir().doing("find this directory")?, true),
        }
    }

    /// Whether the project has state: whether it has ever been mounted.
    pub fn is_known(&self) -> bool {
        self.state.join(MANIFEST).exists()
    }

    pub fn create_state(&self) -> Result<()> {
        if Manifest::read(&self.state)?.is_some() {
            return Ok(());
        }
        let create = || -> io::Result<()> {
            own_files::make_dir(&self.state)?;
            own_files::close_to_others(&self.state)?;
            Manifest::of(&self.root).write(&self.state)
        };
        create().doing(format_args!("create the state directory {}", show(&self.state)))
    }

    /// Brings the manifest up to date, unless the project has been removed. After a failure, as on a
    /// full disk, the next command finds the project in the same way and tries again.
    fn keep_track(&self, recorded: &Manifest) {
        let now = Manifest::of(&self.root);
        if now.identity.is_some() && now != *recorded {
            let _ = now.write(&self.state);
        }
    }

    /// States that have lost their project, and may be this one's from before a move.
    pub fn strays(&self) -> Vec<Stray> {
        States::new(&self.state.with_file_name("")).strays_for(&self.root, &self.state)
    }

    /// This project as it would be with another state directory, given by its name or path.
    pub fn with_stray_state(&self, typed: &Path) -> Result<Self> {
        let state = self.state.with_file_name(typed.file_name().unwrap_or_default());
        let manifest = if state.is_dir() { Manifest::read(&state)? } else { None };
        let Some(manifest) = manifest else {
            let parent = self.state.with_file_name("");
            return Err(Error::new(format_args!("there is no state directory {}", show(&state)))
                .hint(format_args!("each in {} names its project in {MANIFEST}", show(&parent))));
        };
        if state == self.state {
            return Err(Error::new(format_args!("{} has that state already", show(&self.root))));
        }
        if !states::is_stray(&state, &manifest) {
            let owner = show(&manifest.root);
            return Err(Error::new(format_args!("the project of that state is still at {owner}"))
                .hint("move or remove it first, if this directory is to take its place"));
        }
        Ok(Self::new(self.root.clone(), state))
    }

    /// Makes the state directory this project's. The caller has its lock.
    pub fn claim_state(&self) -> Result<()> {
        self.write_manifest(&Manifest::of(&self.root))
    }

    /// Leaves the state directory to nobody, with all that is in it. The caller has its lock.
    pub fn set_state_aside(&self) -> Result<()> {
        let mut manifest = Manifest::of(&self.root);
        manifest.set_aside = true;
        self.write_manifest(&manifest)
    }

    fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        manifest
            .write(&self.state)
            .doing(format_args!("write {}", show(&self.state.join(MANIFEST))))
    }

    pub fn journal_dir(&self) -> PathBuf {
        self.state.join("journal")
    }

    pub fn store_dir(&self) -> PathBuf {
        self.state.join("store")
    }

    pub fn recordings_dir(&self) -> PathBuf {
        self.state.join("recordings")
    }

    pub fn holding_dir(&self) -> PathBuf {
        self.state.join("holding")
    }

    /// The user's rules for every project, then for this one. Neither need exist.
    pub fn rule_files(&self) -> [PathBuf; 2] {
        let config = xdg("XDG_CONFIG_HOME", ".config").unwrap_or_else(|| "/.config".into());
        [config.join("holdfs").join(RULES), self.without_draft().state.join(RULES)]
    }

    /// The last name of the state directory, which tells the project's views from others. A draft's
    /// begins with its project's.
    pub fn key(&self) -> String {
        let own = self.state.file_name().unwrap_or_default().to_string_lossy();
        match self.draft {
            Some(_) => format!("{}.{own}", self.without_draft().key()),
            None => own.into(),
        }
    }

    pub fn mount_source(&self, side: Side) -> String {
        mounts::source(side, &self.key())
    }

    /// This project's entries in the mount table, dead ones included.
    pub fn views(&self) -> Result<Vec<ViewMount>> {
        let key = self.key();
        Ok(mounts::views()?.into_iter().filter(|view| view.key == key).collect())
    }
}

/// The parent of every project's state directory.
pub fn states() -> Result<PathBuf> {
    Places::find().map(|places| places.states)
}

pub fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// `path` from the home if it starts with `~`, and otherwise from `base`.
pub fn expand_home(path: &Path, base: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().zip(home());
    in_home.map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}

/// The XDG specification has a relative or empty value ignored.
pub fn xdg(variable: &str, default: &str) -> Option<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    set.or_else(|| Some(home()?.join(default)))
}

/// What locating a project takes from the environment. The paths have no symlink in them.
struct Places {
    home: Option<PathBuf>,
    /// The parent of every project's state directory.
    states: PathBuf,
    views: Vec<ViewMount>,
}

impl Places {
    fn find() -> Result<Self> {
        let views = mounts::views()?;
        let states = xdg("XDG_STATE_HOME", ".local/state").ok_or_else(|| {
            Error::new("there is no place for holdfs's state").hint("set HOME or XDG_STATE_HOME")
        })?;
        Ok(Self {
            home: home().map(|home| mounts::resolve(&views, &home)).transpose()?,
            states: mounts::resolve(&views, &states.join("holdfs"))?,
            views,
        })
    }

    fn project(&self, dir: &Path, search_upward: bool) -> Result<Project> {
        if let Some(view) = mounts::view_around(&self.views, dir) {
            return self.of_view(view);
        }
        // Stopping below the home keeps a repository of dot-files from claiming all beneath it.
        let around = || dir.ancestors().take_while(|up| search_upward && self.check(up).is_ok());
        let states = States::new(&self.states);
        let at = |root: &Path| Ok(Project::new(root.into(), states.of(root)?));
        // A state that cannot be read counts as known, so that its error is told.
        let known = around()
            .map(at)
            .find(|up: &Result<Project>| up.as_ref().map_or(true, Project::is_known));
        let work_tree = || around().find(|up| up.join(".git").symlink_metadata().is_ok());
        let project = known.unwrap_or_else(|| at(work_tree().unwrap_or(dir)))?;
        self.check(&project.root)?;
        match Manifest::read(&project.state)? {
            Some(recorded) => project.keep_track(&recorded),
            None => drop(
                fs::read_dir(&project.root).doing(format_args!("open {}", show(&project.root)))?,
            ),
        }
        Ok(project)
    }

    fn of_view(&self, view: &ViewMount) -> Result<Project> {
        let state = self.states.join(&view.key);
        let manifest = Manifest::read(&state)?.ok_or_else(|| {
            let (at, states) = (show(&view.mountpoint), show(&self.states));
            Error::new(format_args!("{at} is a view of a project that has no state in {states}"))
                .hint("run holdfs outside the sandbox, with the user and XDG_STATE_HOME that mounted it")
        })?;
        Ok(Project::new(manifest.root, state))
    }

    fn check(&self, root: &Path) -> Result<()> {
        let (problem, hint) = if self.home.as_ref().is_some_and(|home| home.starts_with(root)) {
            ("contains your home directory".into(), "go to the project, or name it with `-C DIR`")
        } else if self.states.starts_with(root) || root.starts_with(&self.states) {
            let problem = format!("overlaps the state directory {}", show(&self.states));
            (problem, "set XDG_STATE_HOME to a directory outside the project")
        } else {
            return Ok(());
        };
        Err(Error::new(format_args!("{} cannot be a project: it {problem}", show(root))).hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// A home that is a repository, holding a repository with a submodule and a plain directory.
    fn places() -> (tempfile::TempDir, PathBuf, Places) {
        let temp = tempfile::tempdir().unwrap();
        let home = temp.path().join("home");
        for dir in [".git", "my app/.git", "my app/src", "my app/sub/.git", "plain"] {
            fs::create_dir_all(home.join(dir)).unwrap();
        }
        let states = temp.path().join("var/holdfs");
        (temp, home.clone(), Places { home: Some(home), states, views: Vec::new() })
    }

    #[test]
    fn a_known_project_comes_before_a_work_tree_and_that_before_the_directory() {
        let (_temp, home, places) = places();
        let root = |dir, upward| places.project(&home.join(dir), upward).unwrap().root;
        assert_eq!(root("my app/src", true), home.join("my app"));
        assert_eq!(root("my app/src", false), home.join("my app/src"));
        assert_eq!(root("my app/sub", true), home.join("my app/sub"));
        assert_eq!(root("plain", true), home.join("plain"));
        assert!(!places.states.exists());
        places.project(&home.join("my app"), false).unwrap().create_state().unwrap();
        assert_eq!(root("my app/sub", true), home.join("my app"));
    }

    #[test]
    fn a_place_in_a_view_stands_for_its_project() {
        let (_temp, home, mut places) = places();
        let project = places.project(&home.join("my app"), false).unwrap();
        let mountpoint = home.join("view");
        places.views.push(ViewMount { mountpoint, side: Side::Ide, key: project.key() });
        assert!(places.project(&home.join("view/src"), false).is_err());
        project.create_state().unwrap();
        assert_eq!(places.project(&home.join("view/src"), false).unwrap(), project);
        assert!(project.mount_source(Side::Ide).starts_with("holdfs:ide:my_app-"));
        assert_eq!(project.state.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }

    #[test]
    fn the_home_the_state_and_a_missing_directory_are_refused() {
        let (temp, home, places) = places();
        let refusal = |dir: &Path| places.project(dir, true).unwrap_err().message;
        assert!(refusal(&home).contains("home directory"));
        assert!(refusal(Path::new("/")).contains("home directory"));
        assert!(refusal(&temp.path().join("var")).contains("state directory"));
        assert!(refusal(&home.join("absent")).contains("No such file"));
    }

    #[test]
    fn a_manifest_with_an_identity_opens() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/project-v1");
        let identity = Manifest::read(&sample).unwrap().unwrap().identity.unwrap();
        assert_eq!(identity.inode, 1234);
        assert!(identity.born.unwrap() < identity.repository.unwrap());
    }

    #[test]
    fn state_of_another_format_is_refused() {
        let (_temp, home, places) = places();
        let project = places.project(&home.join("plain"), false).unwrap();
        project.create_state().unwrap();
        fs::write(project.state.join(MANIFEST), r#"{"v":2,"root":"/x"}"#).unwrap();
        assert!(places.project(&project.root, true).unwrap_err().message.contains("format 2"));
    }
}
