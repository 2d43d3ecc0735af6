//! What a program loads from the project, found by the look of its text.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::path::RelPath;
use crate::policy::Trigger;
use crate::policy::inspect::style_sheet::{Directive, directives};
use crate::references::Content;
use crate::references::command::is_script;
use crate::references::follow::{As, At, Follower};
use crate::references::found::Extent;
use crate::version::Kind;

/// Directories that hold a project's tools, not what it ships.
const TOOLING: &str =
    "scripts script tools tool tooling bin build config configs hooks ci dev hack plugins tasks";
const ENDINGS: [&str; 12] = [
    "",
    ".js",
    ".mjs",
    ".cjs",
    ".json",
    ".ts",
    ".mts",
    ".cts",
    ".tsx",
    ".jsx",
    "/index.js",
    "/index.ts",
];

static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\b(?:from|import|require(?:\.resolve)?)\s*\(?\s*["'`](\.\.?/[^"'`\n$]*|\.\.?)["'`]"#)
});
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\b(?:from|import|require(?:\.resolve)?)\s*\(?\s*["'`](@?\w[\w./-]*)["'`]"#)
});
static REQUIRED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\brequire_relative\s*\(?\s*["']([^"'\n#]+)["']"#));
static SOURCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\b(?:dofile|loadfile|source|luafile|so)[ \t("']+([\w./-]+\.(?:lua|vim))"#)
});
/// The comma is that of `pcall(require, "name")`.
static LUA_MODULE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\brequire\s*[(,]?\s*["']([\w./-]+)["']"#));
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)@([\w.~/-]*[./][\w./-]*\w)"));
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.*?```|`[^`\n]*`"));

fn is_tooling(name: &[u8]) -> bool {
    name.starts_with(b".") || TOOLING.split(' ').any(|it| it.as_bytes() == name)
}

pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).multi_line(true).build().expect("a valid pattern")
}

pub fn captures<'a>(regex: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    regex.captures_iter(text).filter_map(|it| Some(it.get(1)?.as_bytes()))
}

impl Follower<'_> {
    /// Starting the application by a task is no different from starting it in a terminal.
    pub(super) fn is_application(&mut self, at: &At, path: &RelPath) -> bool {
        let is_tool = path.names().next().is_some_and(is_tooling);
        at.rule.trigger == Trigger::Explicit && !is_tool && self.is_shipped(at, path)
    }

    /// Gates a file that a program imports. Its own imports count while they stay among the project's
    /// tools: a build that reads a version number from the source must not gate all the source.
    pub(super) fn import(&mut self, at: &At, path: &RelPath, how: As) {
        let entry = at.entry.clone().unwrap_or(at.file.clone());
        if self.is_application(at, path) {
            let why = "what it imports from the project's source passes".into();
            return self.unfollowed(&entry.to_string(), why);
        }
        if self.content.kind(path).is_none_or(|it| it == Kind::Dir) {
            return self.gate_guess(at, path);
        }
        self.gate(at, path, Extent::File);
        let home = entry.parent();
        let own =
            path.parent().strip_prefix(&home).is_some_and(|it| it.is_root() || home != at.cwd);
        if path.name().ends_with(b".json") {
            return;
        }
        if own || path.parent().names().any(is_tooling) {
            self.enter(&At { entry: Some(entry), ..at.clone() }, path, how);
        } else {
            self.note(at, format!("it imports {path}, whose own imports pass"));
        }
    }

    /// The files that could answer to a name: those that are tried up to the one that is there.
    pub fn candidates(&mut self, dir: &RelPath, name: &[u8], endings: &[&str]) -> Vec<RelPath> {
        let mut found = Vec::new();
        for ending in endings {
            let Some(path) = self.resolve(dir, &[name, ending.as_bytes()].concat()) else {
                continue;
            };
            match self.content.kind(&path) {
                None | Some(Kind::Dir) => found.push(path),
                Some(_) => return found.into_iter().chain([path]).collect(),
            }
        }
        found
    }

    pub(super) fn modules(&mut self, dir: &RelPath, name: &[u8]) -> Vec<RelPath> {
        // TypeScript takes `a.js` to mean `a.ts`.
        match name.strip_suffix(b".js") {
            Some(stem) => {
                self.candidates(dir, stem, &[".js", ".ts", ".tsx", ".js.js", ".js/index.js"])
            }
            None if [".mjs", ".cjs", ".json", ".ts"]
                .iter()
                .any(|it| name.ends_with(it.as_bytes())) =>
            {
                self.candidates(dir, name, &[""])
            }
            None => self.candidates(dir, name, &ENDINGS),
        }
    }

    pub(super) fn javascript(&mut self, at: &At, text: &[u8]) {
        for name in captures(&SPECIFIER, text) {
            self.modules(&at.file.parent(), name)
                .iter()
                .for_each(|it| self.import(at, it, As::JavaScript));
        }
        for specifier in captures(&PACKAGE, text) {
            self.package_import(at, &String::from_utf8_lossy(specifier));
        }
    }

    /// One of the files that a command's module could be.
    pub fn main(&mut self, at: &At, path: &RelPath, how: As) {
        match self.content.kind(path) {
            None | Some(Kind::Dir) => self.gate_guess(at, path),
            Some(_) => self.file(at, &self.absolute(path), Some(how)),
        }
    }

    pub fn node_main(&mut self, at: &At, name: &[u8]) {
        for path in self.modules(&at.cwd, name) {
            self.main(at, &path, As::JavaScript);
        }
    }

    /// Code on a command line, which imports as a file in the current directory would.
    pub fn inline(&mut self, at: &At, how: &As, text: &[u8]) {
        self.read(
            &At { file: at.cwd.join("-").expect("a valid name"), entry: None, ..at.clone() },
            how,
            text,
        );
    }

    /// What Tailwind CSS loads for a style sheet. Paths count from the sheet's directory.
    pub(super) fn style_sheet(&mut self, at: &At, text: &[u8]) {
        let at = at.in_dir(at.file.parent());
        for (_, directive) in directives(&at.file, text) {
            match directive {
                Directive::Module(name) => {
                    self.runs(&at, name);
                    // Any other name is a package's.
                    if name.starts_with(b".") || name.starts_with(b"/") || is_script(name) {
                        self.node_main(&at, name);
                    }
                }
                Directive::Import(name) => {
                    let bare = name.split(|byte| b"?#".contains(byte)).next().unwrap_or(name);
                    for name in [name, bare] {
                        self.file(&at, name, Some(As::StyleSheet));
                    }
                }
                Directive::Unclear(text) => self.salvage(&at, text),
            }
        }
    }

    pub(super) fn ruby(&mut self, at: &At, text: &[u8]) {
        for name in captures(&REQUIRED, text) {
            let name = name.strip_suffix(b".rb").unwrap_or(name);
            self.candidates(&at.file.parent(), name, &[".rb"])
                .iter()
                .for_each(|it| self.import(at, it, As::Ruby));
        }
    }

    /// Lua and Vim script, whose paths count from where the editor starts.
    pub(super) fn editor(&mut self, at: &At, text: &[u8]) {
        captures(&SOURCED, text).for_each(|path| self.file(at, path, Some(As::Editor)));
        for name in captures(&LUA_MODULE, text) {
            let name: Vec<_> = name.iter().map(|&b| if b == b'.' { b'/' } else { b }).collect();
            self.candidates(&at.cwd, &name, &[".lua"])
                .iter()
                .for_each(|it| self.import(at, it, As::Editor));
        }
    }

    /// An agent's instructions take in the files that they mention with `@`, outside code.
    pub(super) fn instructions(&mut self, at: &At, text: &[u8]) {
        let (at, prose) = (at.in_dir(at.file.parent()), CODE.replace_all(text, &b" "[..]));
        for path in captures(&MENTION, &prose) {
            self.file(&at, path, path.ends_with(b".md").then_some(As::Instructions));
        }
    }
}
