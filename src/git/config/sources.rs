//! Finds and reads the files of git's configuration, in git's order, with all that they include.

use std::env;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::parse::{self, Key, Value};
use super::{Condition, Origin, Scope, Setting, is_true};
use crate::bytes::show;
use crate::content;
use crate::error::{Doing, Error, Result};
use crate::git::OBJECT_LIMIT;
use crate::open;
use crate::project;

/// As deep as git follows includes.
const INCLUDE_DEPTH: usize = 10;

fn is_turned_on(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| is_true(Some(value.as_bytes())))
}

/// Where the git on `PATH` has its system-wide files: `/etc`, or `etc` under the prefix that it was
/// built for. Asking git would mean starting it.
fn system_dir() -> PathBuf {
    let own = || {
        let path = env::var_os("PATH")?;
        let dirs = env::split_paths(&path).filter(|dir| dir.is_absolute());
        let git = dirs.map(|dir| dir.join("git")).find(|git| git.is_file())?.canonicalize().ok()?;
        let prefix = git.parent()?.parent()?;
        let uses_etc = prefix == Path::new("/usr") || prefix.starts_with("/nix/store");
        // Homebrew links its programs out of `Cellar`, and keeps `etc` beside that.
        let cellar = prefix.ancestors().find(|dir| dir.ends_with("Cellar"));
        let etc = cellar.and_then(Path::parent).unwrap_or(prefix).join("etc");
        (!uses_etc && prefix.join("libexec/git-core").is_dir()).then_some(etc)
    };
    own().unwrap_or_else(|| "/etc".into())
}

pub fn system_config() -> Option<PathBuf> {
    if is_turned_on("GIT_CONFIG_NOSYSTEM") {
        return None;
    }
    let named = env::var_os("GIT_CONFIG_SYSTEM").map(PathBuf::from);
    Some(named.unwrap_or_else(|| system_dir().join("gitconfig")))
}

pub fn system_attributes() -> Option<PathBuf> {
    (!is_turned_on("GIT_ATTR_NOSYSTEM")).then(|| system_dir().join("gitattributes"))
}

pub fn global_configs() -> Vec<PathBuf> {
    if let Some(file) = env::var_os("GIT_CONFIG_GLOBAL") {
        return vec![file.into()];
    }
    let in_home = project::home().map(|home| home.join(".gitconfig"));
    in_xdg("config").into_iter().chain(in_home).collect()
}

/// A file in the user's directory for git.
pub fn in_xdg(name: &str) -> Option<PathBuf> {
    project::xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git").join(name))
}

/// A value as a path, with the user's home in place of `~`.
pub fn expand(value: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(value));
    match (path.strip_prefix("~"), project::home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// The content of a regular file, or nothing if there is none. A FIFO does not block it.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let what = format!("read {}", show(path));
    let file = match open::to_read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        opened => opened.doing(&what)?,
    };
    if !file.metadata().doing(&what)?.is_file() {
        return Ok(Vec::new());
    }
    let content = content::read_up_to(&file, OBJECT_LIMIT).doing(&what)?;
    content.ok_or_else(|| Error::new(format_args!("cannot {what}: it is too large")))
}

/// Collects settings, whether or not the conditions on the way to them hold.
pub struct Reader<'a> {
    project: &'a Path,
    pub settings: Vec<Setting>,
    /// Why a file was not read, and how it was reached.
    pub faults: Vec<(Origin, Error)>,
}

impl<'a> Reader<'a> {
    pub fn new(project: &'a Path) -> Self {
        Self { project, settings: Vec::new(), faults: Vec::new() }
    }

    pub fn read(&mut self, scope: Scope, file: &Path) {
        let origin = Origin { scope, conditions: Vec::new() };
        if let Err(error) = self.file(file, &origin, 0) {
            self.faults.push((origin, error));
        }
    }

    /// The settings in `GIT_CONFIG_COUNT` and its companions.
    pub fn read_environment(&mut self) {
        let origin = Origin { scope: Scope::Environment, conditions: Vec::new() };
        let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let entries = (0..count.unwrap_or(0_usize)).map_while(|number| {
            let key = env::var_os(format!("GIT_CONFIG_KEY_{number}"))?;
            let value = env::var_os(format!("GIT_CONFIG_VALUE_{number}"))?;
            Some((Key::new(key.as_bytes()), Some(value.into_vec())))
        });
        if let Err(error) = self.entries(entries.collect(), Path::new(""), &origin, 0) {
            self.faults.push((origin, error));
        }
    }

    fn file(&mut self, file: &Path, origin: &Origin, depth: usize) -> Result<()> {
        if depth > INCLUDE_DEPTH {
            return Err(Error::new(format_args!("the includes of {} do not end", show(file))));
        }
        let entries = parse::entries(&read_file(file)?).map_err(|line| {
            Error::new(format_args!("line {line} of {} is not valid", show(file)))
        })?;
        self.entries(entries, file, origin, depth)
    }

    fn entries(
        &mut self,
        entries: Vec<(Key, Value)>,
        file: &Path,
        origin: &Origin,
        depth: usize,
    ) -> Result<()> {
        for (key, value) in entries {
            if key.is("include.path") || key.is("includeIf.*.path") {
                self.include(&key, &value.unwrap_or_default(), file, origin, depth)?;
            } else {
                self.settings.push(Setting { key, value, origin: origin.clone() });
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        key: &Key,
        target: &[u8],
        file: &Path,
        outer: &Origin,
        depth: usize,
    ) -> Result<()> {
        let mut origin = outer.clone();
        if let Some(text) = &key.subsection {
            let Some(condition) = Condition::parse(text, file) else { return Ok(()) };
            origin.conditions.push(condition);
        }
        let included = file.parent().unwrap_or(file).join(expand(target));
        let is_in_project =
            included.canonicalize().is_ok_and(|real| real.starts_with(self.project));
        if outer.scope == Scope::Repository && (target.starts_with(b"~") || !is_in_project) {
            origin.scope = Scope::RepositoryOutside;
        }
        match self.file(&included, &origin, depth + 1) {
            // Git reads a conditional file only while its condition holds, so the rest still counts.
            Err(error) if outer.conditions.is_empty() && !origin.conditions.is_empty() => {
                self.faults.push((origin, error));
                Ok(())
            }
            result => result,
        }
    }
}
