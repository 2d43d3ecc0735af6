//! Finds on the host what a description lists.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::description::{Description, Directory, Settings};
use super::document::{Table, Value};
use super::files::{Access, LARGEST, Stamp};
use super::tokens::is_secret_file;
use crate::bytes::show;
use crate::content::read_up_to;
use crate::jail::bounds::{Bounds, Stop};
use crate::open;
use crate::text::size;

const MOST_FILES: usize = 20_000;
const MOST_BYTES: u64 = 256 << 20;
/// The keys whose values name files for the agent to run or read. A permission may name a file
/// too, in order to keep the agent from it.
const NAMING_KEYS: &str = "args command config_file fileName instructions model_instructions_file \
    notify read";
const SCRIPT_EXTENSIONS: &str = "bash cjs js mjs py rb sh ts";
/// The words after which a script names another to load.
const LOADING: &str = ". bash exec from import node python python3 require sh source";
/// Where the user's files are in the copy. The organisation's are in `etc`.
pub const USERS: &str = "home";

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Plain,
    Guard,
    Settings(&'a Settings),
    Policy,
}

impl Role<'_> {
    /// Whether leaving it out could let the agent do what somebody has forbidden.
    pub fn restricts(self) -> bool {
        match self {
            Self::Plain => false,
            Self::Guard | Self::Policy => true,
            Self::Settings(settings) => settings.keys.is_empty(),
        }
    }
}

/// One file that is to come in.
#[derive(Clone)]
pub struct Found<'a> {
    /// The path by which the user knows it.
    pub known_as: PathBuf,
    /// With no symlink in it.
    pub source: PathBuf,
    pub stamp: Stamp,
    pub access: Access,
    pub role: Role<'a>,
}

impl Found<'_> {
    pub fn read(&self) -> Result<Vec<u8>, String> {
        let file = open::to_read_unless_symlink(&self.source);
        let content = file.and_then(|file| read_up_to(&file, LARGEST));
        content.map_err(|error| error.to_string())?.ok_or_else(too_large)
    }
}

fn too_large() -> String {
    format!("it is larger than {}", size(LARGEST))
}

/// A file or directory that is listed or named.
pub struct Item {
    /// In the copy.
    pub name: PathBuf,
    pub known_as: PathBuf,
}

/// Something that is on the host and cannot come in.
pub struct Omission<'a> {
    pub known_as: PathBuf,
    pub why: String,
    pub role: Role<'a>,
}

pub struct Gathering<'a> {
    bounds: &'a Bounds,
    /// The agent's directories and settings files on the host, which have logins and history.
    private: Vec<PathBuf>,
    except: Vec<PathBuf>,
    bytes: u64,
    /// How many names have been looked at.
    seen: usize,
    /// By their names in the copy.
    pub files: BTreeMap<PathBuf, Found<'a>>,
    pub items: Vec<Item>,
    pub omissions: Vec<Omission<'a>>,
}

impl Directory {
    fn on_host(&self) -> Option<PathBuf> {
        self.moved_by.place().or_else(|| Some(crate::project::home()?.join(&*self.path)))
    }

    fn in_copy(&self) -> PathBuf {
        Path::new(USERS).join(&*self.path)
    }
}

impl<'a> Gathering<'a> {
    pub fn new(bounds: &'a Bounds) -> Self {
        let (private, except, files, items, omissions) = Default::default();
        Self { bounds, private, except, bytes: 0, seen: 0, files, items, omissions }
    }

    pub fn add_organisations(&mut self, description: &'a Description) {
        for policy in &description.organisation {
            let at = Path::new("/").join(&policy.path.0);
            self.item(policy.path.0.clone(), policy.moved_by.place().unwrap_or(at), Role::Policy);
        }
    }

    pub fn add_users(&mut self, description: &'a Description) {
        let dirs = description.directories.iter().filter_map(|dir| Some((dir, dir.on_host()?)));
        let dirs: Vec<_> = dirs.collect();
        let mut listed = Vec::new();
        for (dir, host) in &dirs {
            if !dir.path.as_os_str().is_empty() {
                self.private.extend(self.bounds.trace(host).map(|traced| traced.path));
            }
            let unfiltered =
                dir.settings.iter().map(|file| self.bounds.trace(&host.join(&*file.name)));
            self.private.extend(unfiltered.flatten().map(|traced| traced.path));
            self.except.extend(dir.except.iter().map(|name| dir.in_copy().join(&**name)));
            let settings = dir.settings.iter().map(|file| (&file.name, Role::Settings(file)));
            let guards = dir.guards.iter().map(|name| (name, Role::Guard));
            let plain = dir.files.iter().map(|name| (name, Role::Plain));
            for (pattern, role) in settings.chain(guards).chain(plain) {
                let names = expand(host, pattern).into_iter();
                listed.extend(names.map(|name| (dir.in_copy().join(&name), host.join(name), role)));
            }
        }
        // What restricts the agent comes first, so that the limits never fall on it by chance.
        listed.sort_by_key(|(.., role)| !role.restricts());
        for (name, known_as, role) in listed {
            self.item(name, known_as, role);
        }
    }

    /// Adds the files that instructions import with `@PATH`, and those that these import.
    pub fn add_imports(&mut self, description: &Description) {
        let mut next = 0;
        while let Some(Item { name, .. }) = self.items.get(next) {
            next += 1;
            let is_text =
                name.starts_with(USERS) && name.extension().is_some_and(|end| end == "md");
            let Some(found) = self.files.get(name).filter(|_| is_text).cloned() else { continue };
            let text = found.read().unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            // An agent imports nothing from a block of code.
            for word in text.split("```").step_by(2).flat_map(str::split_whitespace) {
                if let Some(path) = word.strip_prefix('@') {
                    let path = path.trim_end_matches(['.', ',', ';', ':', ')']);
                    self.named(description, &found.known_as, path, Role::Plain);
                }
            }
        }
    }

    /// Adds the scripts and instructions that the settings at `by` name.
    pub fn add_named(&mut self, description: &Description, by: &Path, settings: &Table) {
        for (key, value) in &settings.0 {
            let values =
                if let Value::List(list) = value { &list[..] } else { std::slice::from_ref(value) };
            for value in values {
                match value {
                    Value::Table(table) => self.add_named(description, by, table),
                    Value::Text(text) if NAMING_KEYS.split(' ').any(|naming| naming == key) => {
                        let quoted = text.split(['"', '\'']).map(String::from);
                        let unquoted = text.replace(['"', '\''], "");
                        let words = unquoted.split([' ', ';', '|', '&']).map(String::from);
                        for path in quoted.chain(words) {
                            self.named(description, by, &path, Role::Guard);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    /// Adds the scripts that hooks and servers load, without which a hook may let everything pass.
    pub fn add_loaded(&mut self, description: &Description) {
        let is_guard = |found: &&Found| matches!(found.role, Role::Guard);
        let mut scripts = Vec::from_iter(self.files.values().filter(is_guard).cloned());
        while let Some(script) = scripts.pop() {
            let text = script.read().unwrap_or_default();
            if script.access == Access::Data && !is_script(&script.known_as) {
                continue;
            }
            for path in String::from_utf8_lossy(&text).lines().flat_map(loaded_by) {
                let Some((name, known_as)) = Self::locate(description, &script.known_as, &path)
                else {
                    continue;
                };
                let is_on_host = self.bounds.trace(&known_as).is_ok_and(|at| at.path.is_file());
                if self.files.contains_key(&name) || !is_on_host {
                    continue;
                }
                // A script often loads its tokens from a file such as `secrets.sh`.
                if is_script(&known_as) && !is_secret_file(&known_as.with_extension("")) {
                    self.item(name.clone(), known_as, Role::Guard);
                    scripts.extend(self.files.get(&name).cloned());
                } else {
                    let why = format!(
                        "it may have tokens; {} loads it, so name it there by its full path, and \
                         grant that with --read",
                        super::short(&script.known_as)
                    );
                    self.omissions.push(Omission { known_as, why, role: Role::Plain });
                }
            }
        }
    }

    /// The name in the copy and the path on the host of what the file at `by` calls `path`.
    fn locate(description: &Description, by: &Path, path: &str) -> Option<(PathBuf, PathBuf)> {
        let home = crate::project::home()?;
        let in_home =
            ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| path.strip_prefix(start));
        let written = in_home.map_or_else(|| by.with_file_name(path), |rest| home.join(rest));
        let mut known_as = PathBuf::new();
        for part in written.components() {
            if part == Component::ParentDir {
                known_as.pop();
            } else {
                known_as.push(part);
            }
        }
        let dirs = description.directories.iter().filter(|dir| !dir.path.as_os_str().is_empty());
        let mut places = dirs.filter_map(|dir| Some((dir.on_host()?, dir.in_copy())));
        let within =
            |(host, copy): (PathBuf, PathBuf)| Some(copy.join(known_as.strip_prefix(host).ok()?));
        let name = places.find_map(within).or_else(|| within((home, USERS.into())))?;
        Some((name, known_as))
    }

    fn named(&mut self, description: &Description, by: &Path, path: &str, role: Role<'a>) {
        let Some((name, known_as)) = Self::locate(description, by, path) else { return };
        // What is in the project is in the jail already.
        let Ok(traced) = self.bounds.trace(&known_as) else { return };
        let is_known = is_script(&known_as) || known_as.extension().is_some_and(|end| end == "md");
        let is_own_program = |meta: &Metadata| {
            meta.mode() & 0o100 != 0 && self.private.iter().any(|dir| traced.path.starts_with(dir))
        };
        let is_wanted = |meta: Metadata| meta.is_file() && (is_known || is_own_program(&meta));
        if let Some(found) = self.files.get_mut(&name) {
            if matches!(found.role, Role::Plain) {
                found.role = role;
            }
        } else if traced.path.metadata().is_ok_and(is_wanted) {
            self.item(name, known_as, role);
        }
    }

    /// Adds all of a file or directory, or none of it if it goes beyond the limits.
    fn item(&mut self, name: PathBuf, known_as: PathBuf, role: Role<'a>) {
        let source = match self.resolve(&known_as) {
            Ok(Some(source)) => source,
            Ok(None) => return,
            Err(why) => return self.omissions.push(Omission { known_as, why, role }),
        };
        let before = (self.bytes, self.seen);
        let at = Place { name: name.clone(), known_as: known_as.clone(), source };
        match self.walk(at, role, &mut Vec::new()) {
            Ok(()) => self.items.push(Item { name, known_as }),
            Err(OverLimit) => {
                self.files.retain(|file, _| !file.starts_with(&name));
                (self.bytes, self.seen) = before;
                let why = format!("the limits are {MOST_FILES} files and {}", size(MOST_BYTES));
                self.omissions.push(Omission { known_as, why, role });
            }
        }
    }

    /// `None` if there is nothing at the path.
    fn resolve(&self, path: &Path) -> Result<Option<PathBuf>, String> {
        let is_absent = || {
            let kinds = [ErrorKind::NotFound, ErrorKind::NotADirectory];
            path.metadata().is_err_and(|error| kinds.contains(&error.kind()))
        };
        match self.bounds.trace(path) {
            Ok(traced) => Ok(Some(traced.path)),
            Err(_) if is_absent() => Ok(None),
            Err(Stop::Missing) => Err("it cannot be reached".into()),
            Err(Stop::Project | Stop::Alias) => {
                Err("it leads into a project, where an agent writes".into())
            }
            Err(Stop::State) => Err("it leads into holdfs's state".into()),
        }
    }

    /// `above` has the directories that are being walked.
    fn walk(
        &mut self,
        at: Place,
        role: Role<'a>,
        above: &mut Vec<PathBuf>,
    ) -> Result<(), OverLimit> {
        self.seen += 1;
        if self.seen > MOST_FILES || self.bytes > MOST_BYTES {
            return Err(OverLimit);
        }
        let known_as = at.known_as.clone();
        let children = self.visit(at, role, above).unwrap_or_else(|why| {
            self.omissions.push(Omission { known_as, why, role });
            None
        });
        if let Some((dir, children)) = children {
            above.push(dir);
            children.into_iter().try_for_each(|child| self.walk(child, role, above))?;
            above.pop();
        }
        Ok(())
    }

    /// Adds a file, or returns a directory with what is in it.
    fn visit(
        &mut self,
        Place { name, known_as, mut source }: Place,
        role: Role<'a>,
        above: &[PathBuf],
    ) -> Result<Option<(PathBuf, Vec<Place>)>, String> {
        let mut meta = source.symlink_metadata().map_err(|error| error.to_string())?;
        let is_link = meta.is_symlink();
        if is_link || meta.is_dir() {
            let Some(target) = self.resolve(&source)? else { return Ok(None) };
            meta = target.metadata().map_err(|error| error.to_string())?;
            source = target;
        }
        // A skill that was cloned from elsewhere can have any symlink in it.
        let is_left = |dir: &PathBuf| !source.starts_with(dir) && dir.join(".git").exists();
        if is_link && above.iter().skip(1).any(is_left) {
            return Err("it is a symlink that leaves a git clone".into());
        }
        let is_listed = || {
            above.iter().any(|dir| source.starts_with(dir))
                || source.extension().is_some_and(|end| end == "md")
                || source.iter().any(|part| part == "skills")
        };
        if is_link && self.private.iter().any(|dir| source.starts_with(dir)) && !is_listed() {
            return Err("it leads to the agent's login or history".into());
        }
        if meta.is_file() {
            if meta.len() > LARGEST {
                return Err(too_large());
            }
            self.bytes += meta.len();
            let access = if meta.mode() & 0o111 == 0 { Access::Data } else { Access::Program };
            self.files
                .insert(name, Found { known_as, source, stamp: Stamp::of(&meta), access, role });
            return Ok(None);
        }
        if !meta.is_dir() || above.contains(&source) {
            return Ok(None);
        }
        if self.bounds.is_too_wide(&source)
            || self.private.iter().any(|dir| dir.starts_with(&source))
        {
            return Err("it leads to a directory that has much else in it".into());
        }
        let entries = fs::read_dir(&source).map_err(|error| error.to_string())?;
        let children = entries.flatten().map(|entry| entry.file_name()).map(|child| Place {
            name: name.join(&child),
            known_as: known_as.join(&child),
            source: source.join(child),
        });
        // A clone's own data has its history, and perhaps a password in a remote's URL.
        let is_wanted = |child: &Place| {
            !child.name.ends_with(".git")
                && !self.except.contains(&child.name)
                && !is_log(&child.name, role)
        };
        let children = children.filter(is_wanted).take(MOST_FILES).collect();
        Ok(Some((source, children)))
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|end| SCRIPT_EXTENSIONS.split(' ').any(|known| end == known))
}

/// The paths that a line of a script may load. A hook also names files in order to protect them.
fn loaded_by(line: &str) -> Vec<String> {
    let line = line.replace(['"', '\''], "").replace("$(dirname $0)", ".");
    let words = line.split([' ', '\t', ';', '(', ')']).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words.take_while(|word| !word.starts_with('#') && *word != "//"));
    let is_load =
        |two: &&[&str]| LOADING.split(' ').any(|word| word == two[0]) && two[1].contains('/');
    // Node.js adds the ending itself.
    words
        .windows(2)
        .filter(is_load)
        .flat_map(|two| [two[1].into(), format!("{}.js", two[1])])
        .collect()
}

/// Hooks often log the prompts and commands of every project beside themselves.
fn is_log(name: &Path, role: Role) -> bool {
    let ends_in =
        |ending: &str| name.extension().is_some_and(|end| end.eq_ignore_ascii_case(ending));
    ends_in("log") || matches!(role, Role::Guard) && (ends_in("jsonl") || name.ends_with("logs"))
}

struct Place {
    name: PathBuf,
    known_as: PathBuf,
    source: PathBuf,
}

struct OverLimit;

/// The names in `dir` that a pattern such as `*.md` matches, or else the name itself.
fn expand(dir: &Path, pattern: &Path) -> Vec<PathBuf> {
    let Some(ending) = show(pattern).strip_prefix('*').map(String::from) else {
        return vec![pattern.into()];
    };
    let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names
        .filter(|name| name.as_encoded_bytes().ends_with(ending.as_bytes()))
        .map(Into::into)
        .collect()
}
