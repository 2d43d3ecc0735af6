//! Python's imports, and the code that `pyproject.toml` names.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::documents::texts;
use super::imports::{captures, pattern};
use crate::path::RelPath;
use crate::policy::Trigger;
use crate::references::Content;
use crate::references::follow::{As, At, Follower};
use crate::references::found::Extent;
use crate::references::table::{self, Format};
use crate::version::Kind;

const PRE_COMMIT_IMPORTS: [&str; 5] = ["cfgv", "identify", "nodeenv", "virtualenv", "yaml"];

static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[;:])[ \t]*import[ \t]+([\w., \t]+)"));
static FROM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|[;:])[ \t]*from[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^)]*\)|[\w, \t]*)")
});
static SEARCH_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bsys\.path\.(?:insert|append)|\bimport_module\(|\bexec\("));

/// The names of `a as b, c`.
fn listed(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = |item| {
        <[u8]>::split(item, |b| !(b.is_ascii_alphanumeric() || b"_.".contains(b)))
            .find(|it| !it.is_empty())
    };
    text.split(|&b| b == b',').filter_map(words)
}

/// The place that imports a module, and the name of that module.
type Import = (At, Vec<u8>);

/// The absolute imports and the directories of the search path, which can be found in any order.
#[derive(Default)]
pub struct Imports {
    modules: Vec<Import>,
    /// Each module, with the script's directory, the current one and the trigger.
    seen: HashSet<(Vec<u8>, RelPath, RelPath, Trigger)>,
    /// Each with the number of modules that have been looked for in it.
    directories: indexmap::IndexMap<RelPath, usize>,
}

impl Imports {
    pub fn search_in(&mut self, dir: &RelPath) {
        self.directories.entry(dir.clone()).or_default();
    }

    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    fn add(&mut self, at: &At, module: &[u8]) {
        let home = at.entry.as_ref().unwrap_or(&at.file).parent();
        if self.seen.insert((module.into(), home, at.cwd.clone(), at.rule.trigger)) {
            self.modules.push((at.clone(), module.into()));
        }
    }

    /// A directory, with the modules that have yet to be looked for in it.
    fn next_search(&mut self) -> Option<(RelPath, Vec<Import>)> {
        let all = self.modules.len();
        let (dir, done) = self.directories.iter_mut().find(|(_, done)| **done < all)?;
        Some((dir.clone(), self.modules[std::mem::replace(done, all)..].to_vec()))
    }
}

impl Follower<'_> {
    /// Gates what the imports found so far would load from the search path.
    pub(in crate::references) fn search_imports(&mut self) {
        while let Some((dir, modules)) = self.imports.next_search() {
            for (at, module) in modules {
                for path in self.module_files(dir.clone(), &module) {
                    if module.ends_with(b".__main__") {
                        self.main(&at, &path, As::PythonModule);
                    } else if at.rule.trigger != Trigger::Explicit
                        || self.content.kind(&path).is_some()
                    {
                        self.import(&at, &path, As::PythonModule);
                    }
                }
            }
        }
    }

    /// The files that importing `module` from `dir` runs. The first name counts even if it is not
    /// there, since a new file would come before any library of that name.
    fn module_files(&mut self, mut dir: RelPath, module: &[u8]) -> Vec<RelPath> {
        let mut files = Vec::new();
        for name in module.split(|&b| b == b'.').filter(|it| !it.is_empty()) {
            files.extend(self.candidates(&dir, name, &["/__init__.py", ".py"]));
            match self.resolve(&dir, name).filter(|it| self.content.kind(it) == Some(Kind::Dir)) {
                Some(package) => dir = package,
                None => break,
            }
        }
        files
    }

    /// A script's directory comes first on the search path, also for what its libraries import.
    pub(super) fn python_script(&mut self, at: &At, text: &[u8]) {
        let dir = at.file.parent();
        // A build backend loads `setup.py` and the like, and code on a command line is no script.
        let is_loaded = at.is_start() && table::source(&at.file).is_some();
        let is_script = at.file.name() != b"-" && !is_loaded;
        let is_top_task = at.rule.trigger == Trigger::Explicit && dir == at.cwd;
        if is_script && !is_top_task && !self.is_application(at, &at.file) {
            self.gate(at, &dir, Extent::NewModules);
        }
        self.python(at, text);
    }

    pub(super) fn python(&mut self, at: &At, text: &[u8]) {
        let top = at.entry.as_ref().unwrap_or(&at.file).parent();
        if at.entry.is_none() && !top.is_root() {
            self.gate(at, &top, Extent::PythonPath);
        }
        let mut modules: Vec<_> = captures(&IMPORT, text).flat_map(listed).map(Vec::from).collect();
        for found in FROM.captures_iter(text) {
            modules.push(found[1].into());
            let dot: &[u8] = if found[1].ends_with(b".") { b"" } else { b"." };
            modules.extend(listed(&found[2]).map(|name| [&found[1], dot, name].concat()));
        }
        for module in modules {
            let dots = module.iter().take_while(|&&b| b == b'.').count();
            let dir = if dots == 0 {
                self.imports.add(at, &module);
                top.clone()
            } else {
                (0..dots).fold(at.file.clone(), |it, _| it.parent())
            };
            let mut files = self.module_files(dir, &module);
            // Under `-m`, or with the project installed, its own packages are found too.
            let from_cwd = self.module_files(at.cwd.clone(), &module).into_iter();
            files.extend(from_cwd.filter(|it| dots == 0 && self.content.kind(it).is_some()));
            files.iter().for_each(|it| self.import(at, it, As::PythonModule));
        }
        if SEARCH_PATH.is_match(text) {
            self.note(at, "it loads code from places that it works out as it runs".into());
        }
    }

    /// `python -m` puts the current directory first on the search path. New modules there are held
    /// only for a module of the project's own, since nearly every project has a hook with a tool's.
    pub fn python_option_m(&mut self, at: &At, module: &[u8]) {
        let main = [module, b".__main__"].concat();
        let files = self.module_files(at.cwd.clone(), &main);
        if at.rule.trigger != Trigger::Explicit
            && files.iter().any(|path| self.is(path, Kind::File))
        {
            self.gate(at, &at.cwd, Extent::NewModules);
        }
        self.python_main(at, module);
    }

    fn python_main(&mut self, at: &At, module: &[u8]) {
        self.imports.add(at, &[module, b".__main__"].concat());
        for path in self.module_files(at.cwd.clone(), &[module, b".__main__"].concat()) {
            self.main(at, &path, As::PythonModule);
        }
        // `-m` puts the current directory first, also for what the module imports.
        for name in PRE_COMMIT_IMPORTS.iter().filter(|_| module == b"pre_commit") {
            for path in self.module_files(at.cwd.clone(), name.as_bytes()) {
                self.main(at, &path, As::PythonModule);
            }
        }
    }

    pub(super) fn pyproject(&mut self, at: &At, text: &[u8]) {
        let Some(file) = self.parse(at, Format::Toml, text) else { return };
        let (system, tool) = (&file["build-system"], &file["tool"]);
        if system.is_object() || file["project"].is_object() {
            // The environment that gets such an install can be anywhere, and can be made later.
            let at = at.part("an editable install");
            self.dir(&at, b"src", Extent::PythonPath);
        }
        let module = |text: &str| Vec::from(text.split(':').next().unwrap_or_default());
        for dir in texts(&system["backend-path"]) {
            let at = at.part("the build backend");
            let (Some(dir), Some(backend)) =
                (self.resolve(&at.cwd, dir.as_bytes()), system["build-backend"].as_str())
            else {
                continue;
            };
            self.runs(&at, backend.as_bytes());
            self.python_main(&at.in_dir(dir), &module(backend));
        }
        let classes = tool["setuptools"]["cmdclass"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|it| it.1.as_str());
        classes
            .for_each(|it| self.python_main(&at.part("tool.setuptools.cmdclass"), it.as_bytes()));
        for plugin in texts(&tool["mypy"]["plugins"]).into_iter().map(module) {
            match plugin.ends_with(b".py") {
                true => self.file(&at.part("tool.mypy.plugins"), &plugin, Some(As::Python)),
                false => self.python_main(&at.part("tool.mypy.plugins"), &plugin),
            }
        }
        let hatch = ["build", "metadata", "build/targets/wheel", "build/targets/sdist"]
            .map(|it| format!("/hatch/{it}/hooks/custom/path"));
        let others =
            ["/poetry/build", "/poetry/build/script", "/pdm/build/custom-hook"].map(String::from);
        for pointer in hatch.iter().chain(&others) {
            let (at, path) =
                (at.part(format_args!("tool{}", pointer.replace('/', "."))), tool.pointer(pointer));
            if let Some(path) = path.and_then(|it| it.as_str()) {
                self.runs(&at, path.as_bytes());
                self.file(&at, path.as_bytes(), Some(As::Python));
            }
        }
    }
}
