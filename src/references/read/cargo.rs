//! What cargo and rust-analyzer run to build a crate: build scripts and procedural macros, with
//! their modules and path dependencies.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::imports::{captures, pattern};
use crate::path::RelPath;
use crate::references::follow::{As, At, Follower};
use crate::references::found::Extent;
use crate::references::table::Format;
use crate::version::Kind;

static MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmod\s+(?:r#)?(\w+)\s*;"));
static INLINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmod\s+(?:r#)?(\w+)\s*\{"));
static INCLUDED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:[\[,]\s*path\s*=|\binclude!\s*\()\s*"([^"\n]+\.\w+)""#));

impl Follower<'_> {
    /// `is_run`: something that runs at build time depends on this crate.
    pub(super) fn cargo(&mut self, at: &At, text: &[u8], is_run: bool) {
        let at = &at.in_dir(at.file.parent());
        let Some(manifest) = self.parse(at, Format::Toml, text) else { return };
        let lib = &manifest["lib"];
        let types =
            ["crate-type", "crate_type"].iter().flat_map(|key| super::documents::texts(&lib[key]));
        let is_macro = lib["proc-macro"] == true
            || lib["proc_macro"] == true
            || types.into_iter().any(|it| it == "proc-macro");
        if is_macro || is_run {
            let at =
                at.part(if is_macro { "a procedural macro crate" } else { "used at build time" });
            let root = lib["path"].as_str().unwrap_or("src/lib.rs");
            self.runs(
                &at,
                &[at.cwd.as_bytes(), if at.cwd.is_root() { b"" } else { b"/" }, root.as_bytes()]
                    .concat(),
            );
            self.file(&at, root.as_bytes(), Some(As::RustRoot));
            if root.starts_with("src/") {
                self.dir(&at, b"src", Extent::Tree);
            }
            self.dependencies(&at, &manifest, &["dependencies"]);
        }
        let script = match &manifest["package"]["build"] {
            Value::String(path) => Some(path.as_str()),
            Value::Bool(false) => None,
            _ => Some("build.rs")
                .filter(|name| at.cwd.join(name).is_ok_and(|it| self.is(&it, Kind::File))),
        };
        if let Some(script) = script {
            let at = at.part("the build script");
            self.resolve(&at.cwd, script.as_bytes())
                .iter()
                .for_each(|it| self.runs(&at, it.as_bytes()));
            self.file(&at, script.as_bytes(), Some(As::RustRoot));
            self.dependencies(&at, &manifest, &["build-dependencies", "build_dependencies"]);
        }
    }

    fn dependencies(&mut self, at: &At, manifest: &Value, tables: &[&str]) {
        let targets = manifest["target"].as_object().into_iter().flat_map(|it| it.values());
        let lists = targets
            .chain([manifest])
            .flat_map(|it| tables.iter().filter_map(move |key| it[key].as_object()));
        for (name, dependency) in lists.flatten() {
            let dir = match dependency["path"].as_str() {
                Some(path) => self.resolve(&at.cwd, path.as_bytes()),
                None if dependency["workspace"] == true => self.inherited(at, name),
                None => None,
            };
            if let Some(manifest) = dir.and_then(|it| it.join("Cargo.toml").ok()) {
                self.enter(
                    &at.part(format_args!("dependency `{name}`")).in_dir(manifest.parent()),
                    &manifest,
                    As::Crate,
                );
            }
        }
    }

    fn inherited(&mut self, at: &At, name: &str) -> Option<RelPath> {
        let dirs: Vec<_> = [RelPath::root()].into_iter().chain(at.file.ancestors()).collect();
        dirs.iter().rev().find_map(|dir| {
            let text = self.text(&dir.join("Cargo.toml").ok()?)?;
            let manifest = self.parse(at, Format::Toml, &text)?;
            self.resolve(
                dir,
                manifest["workspace"]["dependencies"][name]["path"].as_str()?.as_bytes(),
            )
        })
    }

    pub(super) fn rust(&mut self, at: &At, text: &[u8], is_root: bool) {
        let beside = at.in_dir(at.file.parent());
        let stem =
            at.file.name().strip_suffix(b".rs").filter(|_| !is_root && at.file.name() != b"mod.rs");
        let own = stem.map_or(Vec::new(), |stem| [stem, b"/"].concat());
        let inline = captures(&INLINE, text).take(16).map(|name| [&own, name, b"/"].concat());
        for (nth, dir) in [own.clone()].into_iter().chain(inline).enumerate() {
            for name in captures(&MODULE, text) {
                let names = [&b".rs"[..], b"/mod.rs"].map(|end| [&dir, name, end].concat());
                let is_there = |it: &&Vec<u8>| {
                    self.resolve(&beside.cwd, it).is_some_and(|it| self.is(&it, Kind::File))
                };
                let found: Vec<_> = names.iter().filter(is_there).collect();
                // Whether it stands inside an inline module is not known, so only a file there counts.
                let wanted =
                    if found.is_empty() && nth == 0 { names.iter().collect() } else { found };
                wanted.into_iter().for_each(|it| self.file(&beside, it, Some(As::RustModule)));
            }
        }
        captures(&INCLUDED, text).for_each(|path| self.file(&beside, path, Some(As::RustRoot)));
    }
}
