//! The walk from file to file.

use std::collections::{HashSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::content::Watchful;
use super::found::{Command, Extent, References, Step, Target, Unfollowed};
use super::read::Imports;
use super::selection::{Glob, Selection};
use super::table::{self, Format};
use super::{Content, Invocation, Outside, can_name, judge, place};
use crate::bytes::encode;
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::is_style_sheet;
use crate::policy::{Builtin, RuleInfo, Trigger, Verdict};
use crate::version::{Kind, Shape};

/// The longest chain that is kept whole.
const DEPTH: usize = 12;
/// The most files that are read, and the most that are named.
const FILES: usize = 50_000;

/// How a file's content is understood.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum As {
    /// By the table's entry for this name.
    Source(RelPath),
    /// By its first line or its name.
    Program,
    Shell,
    Dotenv,
    /// A script, whose directory is on the search path.
    Python,
    /// Python that is imported, or run with `-m`.
    PythonModule,
    StyleSheet,
    JavaScript,
    Ruby,
    Editor,
    Instructions,
    /// A Rust file whose modules are beside it.
    RustRoot,
    RustModule,
    /// A manifest whose whole crate runs at build time.
    Crate,
    GitConfig,
    /// A manifest, for one script with its `pre` and `post` ones.
    Script(String),
    Make(Invocation),
}

/// Where the walk is, and how it got there.
#[derive(Clone)]
pub struct At {
    pub rule: Arc<RuleInfo>,
    /// It ends with `file`.
    pub chain: Vec<Step>,
    pub file: RelPath,
    pub cwd: RelPath,
    /// The first of the programs that import each other up to `file`.
    pub entry: Option<RelPath>,
}

impl At {
    pub fn new(rule: Arc<RuleInfo>, name: String, file: &RelPath, cwd: RelPath) -> Self {
        let chain = vec![Step { file: name, part: String::new() }];
        Self { rule, chain, file: file.clone(), cwd, entry: None }
    }

    pub fn part(&self, part: impl std::fmt::Display) -> Self {
        let mut at = self.clone();
        at.chain.last_mut().expect("a chain has a start").part = part.to_string();
        at
    }

    pub fn in_dir(&self, cwd: RelPath) -> Self {
        Self { cwd, ..self.clone() }
    }

    /// One file further along the chain.
    pub fn next(&self, path: &RelPath) -> Self {
        let mut next = Self { file: path.clone(), ..self.clone() };
        if next.chain.len() >= DEPTH {
            next.chain.remove(DEPTH / 2);
        }
        next.chain.push(Step { file: path.to_string(), part: String::new() });
        next
    }

    pub fn on(mut self, trigger: Trigger) -> Self {
        self.rule = Arc::new(RuleInfo { trigger, ..(*self.rule).clone() });
        self
    }

    pub fn is_start(&self) -> bool {
        self.chain.len() == 1
    }

    fn name(&self) -> &str {
        &self.chain.last().expect("a chain has a start").file
    }
}

/// How many of the files that match a pattern a search needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    Any,
}

pub struct Follower<'a> {
    pub content: Watchful<'a>,
    pub project: &'a Path,
    pub home: Option<&'a Path>,
    /// Whether git's includes are followed out of the project. Only approved content may lead there.
    pub reads_outside: bool,
    /// The search is for a review, which gates nothing and is repeated at each look at the queue.
    pub is_for_review: bool,
    pub imports: Imports,
    found: References,
    count: usize,
    todo: VecDeque<(At, As)>,
    seen: HashSet<(RelPath, As, RelPath, Trigger)>,
    /// The files that have been entered at the end of a long chain.
    far: HashSet<(RelPath, As)>,
}

impl<'a> Follower<'a> {
    pub fn new(content: &'a dyn Content, project: &'a Path, outside: Option<&'a Outside>) -> Self {
        Self {
            content: Watchful::new(content),
            project,
            home: outside.and_then(Outside::home),
            reads_outside: false,
            is_for_review: false,
            imports: Imports::default(),
            found: References::default(),
            count: 0,
            todo: VecDeque::new(),
            seen: HashSet::new(),
            far: HashSet::new(),
        }
    }

    pub fn finish(mut self) -> References {
        while let Some((at, how)) = self.next_job() {
            if !self.seen.insert((at.file.clone(), how.clone(), at.cwd.clone(), at.rule.trigger)) {
                continue;
            }
            if self.seen.len() > FILES {
                let why = format!("more than {FILES} files name each other");
                self.gate_everything(&RelPath::root(), &why);
                break;
            }
            if let Some(text) = self.text(&at.file) {
                self.read(&at, &how, &text);
            }
        }
        self.answer_failures();
        self.found.uses_search_path = !self.imports.is_empty();
        self.found
    }

    fn next_job(&mut self) -> Option<(At, As)> {
        if self.todo.is_empty() {
            self.search_imports();
        }
        self.todo.pop_front()
    }

    pub fn try_again_later(&mut self) {
        self.found.is_provisional = true;
    }

    /// Takes in what was found from another top directory.
    pub fn adopt(&mut self, target: Target) {
        if target.extent == Extent::PythonPath {
            self.imports.search_in(&target.path);
        }
        self.found.add(target);
    }

    /// A change of its mode, or of anything else about `path`, matters.
    pub fn is_closed(&mut self, path: &RelPath) {
        self.found.closed.insert(path.clone());
    }

    /// A regular file's content, without a byte order mark.
    pub fn text(&mut self, path: &RelPath) -> Option<Vec<u8>> {
        let path = self.resolve(&RelPath::root(), path.as_bytes())?;
        let text = self.whole(&path)?;
        Some(text.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(text))
    }

    pub fn is(&mut self, path: &RelPath, kind: Kind) -> bool {
        self.resolve(&RelPath::root(), path.as_bytes())
            .is_some_and(|it| self.content.kind(&it) == Some(kind))
    }

    pub fn resolve(&mut self, cwd: &RelPath, text: &[u8]) -> Option<RelPath> {
        let expanded = text
            .strip_prefix(b"~/")
            .zip(self.home)
            .map(|(rest, home)| home.join(place::path_of(rest)));
        let text = expanded.as_ref().map_or(text, |it| it.as_os_str().as_bytes());
        let is_path =
            !text.is_empty() && text.len() < 4096 && !text.starts_with(b"~") && !text.contains(&0);
        let found = is_path.then(|| place::resolve(&self.content, self.project, cwd, text))?;
        self.found.looked_at.extend(found.way);
        found.path
    }

    pub fn absolute(&self, path: &RelPath) -> Vec<u8> {
        let project = self.project.as_os_str().as_bytes();
        if path.is_root() { project.into() } else { [project, b"/", path.as_bytes()].concat() }
    }

    pub fn unfollowed(&mut self, file: &str, why: String) {
        self.found.unfollowed.insert(Unfollowed { file: file.into(), why });
    }

    pub fn note(&mut self, at: &At, why: String) {
        self.unfollowed(at.name(), why);
    }

    /// Lists a command that stands in a file from which references start.
    pub fn runs(&mut self, at: &At, command: &[u8]) {
        if at.is_start() && at.rule.trigger < Trigger::Explicit {
            let (rule, at, command) =
                (at.rule.clone(), at.chain[0].clone(), encode(command).into());
            self.found.commands.push(Command { rule, at, command });
        }
    }

    pub fn gate(&mut self, at: &At, path: &RelPath, extent: Extent) {
        let is_spelled_out = !matches!(extent, Extent::PythonPath | Extent::NewModules);
        self.add(Target { is_spelled_out, ..Target::new(at, path, extent) });
    }

    /// As [`Self::gate`], for what no list should show.
    pub fn gate_unspelled(&mut self, at: &At, path: &RelPath, extent: Extent) {
        self.add(Target::new(at, path, extent));
    }

    /// Gates `names` in `dir`, or their sources, as `extent` says.
    pub fn select(&mut self, at: &At, dir: &RelPath, extent: Extent, names: Selection) {
        let is_spelled_out =
            extent == Extent::Matching && at.rule != RuleInfo::builtin(Builtin::Dependencies);
        self.add(Target { names, is_spelled_out, ..Target::new(at, dir, extent) });
    }

    /// The files beneath `top` whose paths from there match `pattern`.
    pub fn matching(&mut self, top: &RelPath, pattern: &[u8], wanted: Wanted) -> Vec<RelPath> {
        let (glob, mut todo, mut found) = (Glob::new(pattern), vec![top.clone()], Vec::new());
        let mut listed = Vec::new();
        while let Some(dir) = todo.pop() {
            // A search of the whole project also comes by directories that have nothing to do with it.
            let content = if dir == *top { &self.content } else { self.content.unwatched() };
            for (path, kind) in content.names(&dir) {
                let rest = path.strip_prefix(top).expect("it is beneath");
                if kind != Kind::Dir {
                    let is_match = glob.matches(rest.as_bytes());
                    // While that file is there, no other name matters.
                    if is_match && kind == Kind::File && wanted == Wanted::Any {
                        self.found.looked_at.insert(path.clone());
                        return vec![path];
                    }
                    found.extend(is_match.then_some(path));
                } else if glob.leads_into(rest.as_bytes()) && can_name(&path) && !path.is_in_git() {
                    todo.push(path);
                }
            }
            listed.push(dir);
        }
        for dir in listed {
            self.found.listed.entry(dir).or_default().insert((top.clone(), glob.clone()));
        }
        found
    }

    /// Gates a file that is not there, but that a name would lead to if it were. A directory in its
    /// place changes nothing, since anyone may make one and then exchange it for a file.
    pub fn gate_guess(&mut self, at: &At, path: &RelPath) {
        if !path.is_root() {
            self.gate_unspelled(at, path, Extent::File);
        }
    }

    /// The names in `dir` matter.
    pub fn lists(&mut self, dir: &RelPath) {
        self.found.listed.entry(dir.clone()).or_default().insert((dir.clone(), Glob::new(b"*")));
    }

    fn add(&mut self, target: Target) {
        self.count += 1;
        let is_whole = matches!(target.extent, Extent::File | Extent::Tree | Extent::Programs);
        if target.rule == RuleInfo::builtin(Builtin::Unread) {
            self.found.add(target);
        } else if target.path.is_root() && is_whole {
            let why = "it names the project's top directory, which is not gated as a whole";
            self.unfollowed(&target.chain.last().expect("a chain has a start").file, why.into());
        } else if self.count <= 10 * FILES {
            self.found.add(target);
        } else if !self.found.holds_everything() {
            self.gate_everything(&RelPath::root(), "too many files are named");
        }
    }

    /// Reads `path` in its turn.
    pub fn enter(&mut self, at: &At, path: &RelPath, how: As) {
        // A script that calls itself from ever deeper directories would have no end.
        if at.chain.len() < DEPTH || self.far.insert((path.clone(), how.clone())) {
            self.todo.push_back((at.next(path), how));
        }
    }

    /// Gates the file that `text` names, and reads it in its turn.
    pub fn file(&mut self, at: &At, text: &[u8], how: Option<As>) {
        let Some(path) = self.resolve(&at.cwd, text) else { return };
        let kind = self.content.kind(&path);
        // For a script that is no file, an interpreter tries these.
        let endings: &[&str] = match how.as_ref().filter(|_| kind != Some(Kind::File)) {
            Some(As::Python) => &["/__main__.py"],
            Some(As::JavaScript) => &[".js", "/index.js"],
            _ => &[],
        };
        let top = RelPath::root();
        for (other, how) in
            self.candidates(&top, &self.absolute(&path), endings).iter().zip(how.iter().cycle())
        {
            self.main(at, other, how.clone());
        }
        if kind == Some(Kind::Dir) {
            return self.gate_guess(at, &path);
        }
        self.gate(at, &path, Extent::File);
        how.into_iter().for_each(|how| self.enter(&At { entry: None, ..at.clone() }, &path, how));
    }

    pub fn dir(&mut self, at: &At, text: &[u8], extent: Extent) -> Option<RelPath> {
        let path = self.resolve(&at.cwd, text)?;
        self.gate(at, &path, extent);
        if extent == Extent::PythonPath {
            self.imports.search_in(&path);
            self.found.search_path.insert(path.clone());
        }
        Some(path)
    }

    /// A setting's value, which may be a file, a directory or a program that `PATH` has.
    pub fn setting(&mut self, at: &At, text: &[u8]) {
        let Some(path) = self.resolve(&at.cwd, text).filter(|it| !it.is_root()) else { return };
        match self.content.kind(&path) {
            Some(Kind::Dir) => self.gate(at, &path, Extent::Tree),
            Some(_) => self.file(at, text, Some(As::Program)),
            None if text.contains(&b'/') || text.contains(&b'.') => {
                self.gate(at, &path, Extent::Tree)
            }
            None => {}
        }
        // An interpreter loads the libraries of its environment.
        if path.name().starts_with(b"python") && path.parent().name() == b"bin" && path.depth() > 2
        {
            self.gate(at, &path.parent().parent(), Extent::Tree);
        }
    }

    /// The embedded rule that a file at `path` has by itself.
    pub fn rule_of(&self, path: &RelPath) -> Arc<RuleInfo> {
        judge(self.content.unwatched(), path, Shape::FILE).rule().clone()
    }

    fn start(&mut self, path: &RelPath, cwd: RelPath, how: As) {
        let rule = self.rule_of(path);
        self.todo.push_back((At::new(rule, path.to_string(), path, cwd), how));
    }

    /// Whether `path` lies among what its package ships, as against the package's tools.
    pub fn is_shipped(&mut self, at: &At, path: &RelPath) -> bool {
        let mut marks = Vec::new();
        for dir in path.ancestors().rev().filter(|it| !it.is_root()) {
            let within = |name| dir.join(name).expect("a valid name");
            if ["package.json", "pyproject.toml"].iter().any(|it| self.is(&within(*it), Kind::File))
            {
                break;
            }
            marks.extend(path.name().ends_with(b".py").then(|| within("__init__.py")));
            let is_package = marks.last().is_some_and(|it| self.is(it, Kind::File));
            if is_package || matches!(dir.name(), b"src" | b"app" | b"lib") {
                return true;
            }
        }
        // A new one would change the answer, and so must not pass.
        marks.iter().for_each(|it| self.gate_guess(at, it));
        false
    }

    pub fn start_file(&mut self, path: &RelPath) {
        let Some(source) = table::source(path) else { return };
        let cwd = (0..source.up).fold(path.parent(), |dir, _| dir.parent());
        let at = At::new(self.rule_of(path), path.to_string(), path, cwd);
        match source.format {
            _ if source.unless_shipped && self.is_shipped(&at, path) => {}
            Format::Program => self.start_at(at, As::Program),
            _ => self.start_at(at, As::Source(path.clone())),
        }
    }

    /// Starts the walk with a job that has no file of the project to begin from.
    pub fn start_at(&mut self, at: At, how: As) {
        self.todo.push_back((at, how));
    }

    /// What a symlink with a gated name leads to stands in for that name.
    pub fn start_link(&mut self, link: &RelPath) {
        let content = self.content.unwatched();
        let gating = |shape| {
            let decision = judge(content, link, shape);
            let is_known = *decision.rule() != RuleInfo::builtin(Builtin::Unknown);
            (decision.verdict() == Verdict::Hold && is_known).then_some(decision)
        };
        // Where any other link leads does not matter, nor whether that can be read.
        if gating(Shape::FILE).or_else(|| gating(Shape::DIR)).is_none() {
            return;
        }
        let Some(target) = self.resolve(&RelPath::root(), link.as_bytes()) else { return };
        let kind = self.content.kind(&target);
        let shapes = [(Shape::FILE, Extent::File), (Shape::DIR, Extent::Tree)];
        for (shape, extent) in
            shapes.into_iter().filter(|it| kind.is_none_or(|kind| kind == it.0.kind))
        {
            if let Some(decision) = gating(shape) {
                let at = At::new(decision.rule().clone(), link.to_string(), link, link.parent())
                    .part("a symlink");
                self.gate(&at, &target, extent);
                self.lists(&target);
                let inside =
                    self.content.names(&target).into_iter().filter(|_| extent == Extent::Tree);
                for path in
                    inside.filter_map(|(path, _)| path.rebase(&target, link)).chain([link.clone()])
                {
                    self.start_file(&path);
                }
            }
        }
    }

    pub fn start_environment(&mut self, root: &RelPath) {
        let python = root.append(&RelPath::new("bin/python").expect("a valid path"));
        let at = At::new(self.rule_of(&python), root.to_string(), root, root.parent());
        self.runs(&at.part("the interpreter, which editors probe"), python.as_bytes());
        self.environment(&at, root);
    }

    pub fn start_style_sheet(&mut self, path: &RelPath) {
        let rule = RuleInfo::builtin(Builtin::StyleSheet);
        self.start_at(At::new(rule, path.to_string(), path, path.parent()), As::StyleSheet);
    }

    /// For a review: any file, in the role that it has or else as a program.
    pub fn start_any(&mut self, path: &RelPath, role: Option<&Target>) {
        let git_dir = path.ancestors().rfind(|it| it.name() == b".git");
        match (self.content.kind(path), git_dir) {
            (Some(Kind::Symlink), _) => self.start_link(path),
            (_, Some(dir)) if path.name().starts_with(b"config") => {
                self.start(path, dir.parent(), As::GitConfig)
            }
            (_, Some(dir)) => self.start(path, dir.parent(), As::Program),
            _ if table::source(path).is_some() => self.start_file(path),
            _ if is_style_sheet(path) => self.start_style_sheet(path),
            _ if path.name() == b"build.rs" => self.start(path, path.parent(), As::RustRoot),
            _ => {
                let rule = role.map_or_else(|| self.rule_of(path), |it| it.rule.clone());
                let cwd = role.map(|it| it.cwd.clone()).unwrap_or_default();
                self.start_at(At::new(rule, path.to_string(), path, cwd), As::Program);
            }
        }
    }
}
