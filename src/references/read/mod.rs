//! One reader for each kind of file that names others.

mod cargo;
mod children;
mod documents;
pub mod environment;
mod git;
mod imports;
mod make;
mod package;
mod python;
mod tasks;
mod workspace;
pub mod yaml;

pub use make::{CommandLine, Invocation};
pub use python::Imports;

use super::command::language;
use super::follow::{As, At, Follower};
use super::table::{self, Format, Source};

impl Follower<'_> {
    pub(super) fn read(&mut self, at: &At, how: &As, text: &[u8]) {
        match how {
            As::Python | As::PythonModule => self.child_processes(at, &children::PYTHON, text),
            As::JavaScript => self.child_processes(at, &children::JAVASCRIPT, text),
            _ => {}
        }
        match how {
            As::Source(name) => {
                table::source(name).into_iter().for_each(|it| self.source(at, it, text))
            }
            As::Program => self.program(at, text),
            As::Shell => self.shell(at, text),
            As::Dotenv => self.dotenv(at, text),
            As::Python => self.python_script(at, text),
            As::PythonModule => self.python(at, text),
            As::StyleSheet => self.style_sheet(at, text),
            As::JavaScript => self.javascript(at, text),
            As::Ruby => self.ruby(at, text),
            As::Editor => self.editor(at, text),
            As::Instructions => self.instructions(at, text),
            As::RustRoot | As::RustModule => self.rust(at, text, *how == As::RustRoot),
            As::Crate => self.cargo(at, text, true),
            As::GitConfig => self.git_config(at, text),
            As::Script(name) => self.script(at, text, name),
            As::Make(invocation) => self.make(at, text, invocation),
        }
    }

    fn source(&mut self, at: &At, source: &Source, text: &[u8]) {
        match source.format {
            Format::Json | Format::Toml | Format::Yaml => {
                if let Some(document) = self.parse(at, source.format, text) {
                    self.document(at, source, &document);
                }
            }
            Format::Tasks => {
                self.parse(at, Format::Json, text).iter().for_each(|it| self.tasks(at, it))
            }
            Format::Workspace => self.workspace(at, text),
            Format::Package => self.package(at, text),
            Format::Npmrc => self.npmrc(at, text),
            Format::Cargo => self.cargo(at, text, false),
            Format::Pyproject => self.pyproject(at, text),
            Format::Make => self.make(at, text, &Invocation::default()),
            Format::Dotenv => self.dotenv(at, text),
            Format::Instructions => self.instructions(at, text),
            Format::Program => self.program(at, text),
            Format::Shell => {
                self.runs(at, &[b". ", at.file.as_bytes()].concat());
                self.shell(at, text);
            }
            Format::Editor => {
                self.runs(at, &[b":source ", at.file.as_bytes()].concat());
                self.editor(at, text);
            }
        }
    }

    fn program(&mut self, at: &At, text: &[u8]) {
        self.runs(at, at.file.as_bytes());
        let first = text.split(|&b| b == b'\n').next().unwrap_or_default();
        let interpreter = first
            .strip_prefix(b"#!")
            .map(|it| it.split(u8::is_ascii_whitespace).find_map(language));
        let name = at.file.name().to_ascii_lowercase();
        let extension = name
            .iter()
            .rposition(|&b| b == b'.')
            .filter(|dot| *dot > 0)
            .map(|dot| &name[dot + 1..]);
        let how = match (interpreter.clone().flatten(), extension) {
            (Some(how), _) => how,
            (_, Some(b"py")) => As::Python,
            (_, Some(b"js" | b"mjs" | b"cjs" | b"jsx" | b"ts" | b"mts" | b"cts" | b"tsx")) => {
                As::JavaScript
            }
            (_, Some(b"rb")) => As::Ruby,
            (_, Some(b"lua" | b"vim")) => As::Editor,
            (_, Some(b"rs")) => As::RustModule,
            (_, Some(b"sh" | b"bash" | b"zsh")) => As::Shell,
            (_, None) if interpreter.is_none() && !text.contains(&0) => As::Shell,
            (_, Some(b"pl" | b"php" | b"go" | b"r" | b"fish" | b"ps1")) => As::Program,
            _ if interpreter.is_some() => As::Program,
            _ => return,
        };
        match how {
            As::Program => self.note(at, "what it loads is not looked for in this language".into()),
            how => self.read(at, &how, text),
        }
    }
}
