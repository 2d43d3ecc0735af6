//! Reads the sources, and fails if the files of a part import one another in a circle.
//!
//! A file imports from the file that defines a name, whatever re-exports lie between them. An
//! `impl` block away from its type's file ties the two files in both directions, since the type's
//! own methods can call it with no import. Tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// The directories that are checked, as one graph.
const CHECKED: &[&str] = &["src/daemon", "src/fs", "src/gate"];

/// The segments of a path, such as `crate`, `daemon` and `socket`.
type Name = Vec<String>;

/// What one file says, leaving out its tests.
#[derive(Default)]
struct Source {
    file: String,
    /// The types, functions and constants at its top level.
    defined: BTreeSet<String>,
    /// What each name that `use` brings in stands for.
    used: BTreeMap<String, Name>,
    /// The modules that it imports with `*`.
    globs: Vec<Name>,
    /// Every path in it, in a `use` or inline.
    paths: Vec<Name>,
    /// The types that it has `impl` blocks for, apart from those for its own traits.
    extended: Vec<Name>,
}

/// Splits code into words and punctuation, and drops comments and literals.
fn tokens(code: &str) -> Vec<&str> {
    const DROPPED: &str = r###"//.*|(?s:/\*.*?\*/|b?r##".*?"##|b?r#".*?"#|b?r"[^"]*"|"(?:[^"\\]|\\.)*")|'(?:[^'\\]|\\.[^']*)'"###;
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"{DROPPED}|(?<kept>[A-Za-z0-9_]+|::|->|[!-~])")).unwrap()
    });
    TOKEN.captures_iter(code).filter_map(|found| Some(found.name("kept")?.as_str())).collect()
}

/// What follows the bracket that closes the one at the start of `tokens`.
fn after_group<'a>(tokens: &'a [&'a str], open: &str, close: &str) -> &'a [&'a str] {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(*token == open) - i32::from(*token == close);
        depth == 0
    });
    &tokens[end.expect("the bracket is closed") + 1..]
}

fn is_word(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

/// Takes `a::b::c` from the start of `tokens`.
fn take_path(tokens: &mut &[&str]) -> Name {
    let mut path = Name::new();
    while let [word, rest @ ..] = *tokens
        && is_word(word)
    {
        path.push(word.to_string());
        let Some(rest) = rest.strip_prefix(&["::"]) else {
            *tokens = rest;
            break;
        };
        *tokens = rest;
    }
    path
}

impl Source {
    fn parse(file: &str, code: &str) -> Self {
        let mut source = Self { file: file.into(), ..Self::default() };
        let all = tokens(code);
        let (mut tokens, mut depth) = (&all[..], 0);
        while let [first, rest @ ..] = tokens {
            match (*first, rest) {
                ("pub", ["(", ..]) => tokens = after_group(rest, "(", ")"),
                ("mod", ["tests", "{", ..]) => tokens = after_group(&rest[1..], "{", "}"),
                ("mod", [name, "{", ..]) => panic!("{file}: give the module {name} its own file"),
                ("use", _) => {
                    tokens = rest;
                    source.take_use(&[], &mut tokens);
                }
                ("const", ["fn", ..]) => tokens = rest,
                ("struct" | "enum" | "trait" | "type" | "fn" | "const" | "static", [name, ..])
                    if depth == 0 && is_word(name) =>
                {
                    source.defined.insert(name.to_string());
                    tokens = &rest[1..];
                }
                ("impl", _) if depth == 0 && starts_item(&all[..all.len() - tokens.len()]) => {
                    source.note_impl(rest);
                    tokens = rest;
                }
                (word, ["::", ..]) if is_word(word) => source.paths.push(take_path(&mut tokens)),
                _ => {
                    depth += i32::from(*first == "{") - i32::from(*first == "}");
                    tokens = rest;
                }
            }
        }
        source
    }

    /// Takes one tree of a `use`, such as `a::{self, b as c, d::*}`.
    fn take_use(&mut self, prefix: &[String], tokens: &mut &[&str]) {
        let mut path = [prefix, &take_path(tokens)].concat();
        path.pop_if(|last| last == "self");
        match *tokens {
            ["{", ..] => {
                while tokens[0] != "}" {
                    *tokens = &tokens[1..];
                    if tokens[0] != "}" {
                        self.take_use(&path, tokens);
                    }
                }
                *tokens = &tokens[1..];
                return;
            }
            ["*", rest @ ..] => {
                self.globs.push(path.clone());
                *tokens = rest;
            }
            ["as", alias, rest @ ..] => {
                self.used.insert(alias.to_string(), path.clone());
                *tokens = rest;
            }
            _ => self.used.extend(path.last().map(|last| (last.clone(), path.clone()))),
        }
        self.paths.push(path);
    }

    /// `header` is what follows the word `impl`.
    fn note_impl<'a>(&mut self, mut header: &'a [&'a str]) {
        if header[0] == "<" {
            header = after_group(header, "<", ">");
        }
        let end = header.iter().position(|token| ["{", "where"].contains(token)).unwrap();
        if let Some(at) = header[..end].iter().position(|token| *token == "for") {
            if self.defined.contains(header[0]) {
                return;
            }
            header = &header[at + 1..];
        }
        self.extended.push(take_path(&mut header));
    }
}

/// Tells `impl Type {` from `-> impl Trait`, by the tokens before it.
fn starts_item(before: &[&str]) -> bool {
    before.last().is_none_or(|last| ["}", ";", "]", "unsafe"].contains(last))
}

/// The files, by the names of their modules.
struct Modules(BTreeMap<Name, Source>);

impl Modules {
    fn parse(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut modules = BTreeMap::new();
        for (file, code) in files {
            let file = file.as_ref();
            let path = file.replacen("src", "crate", 1);
            let path = path.trim_end_matches(".rs").trim_end_matches("/mod");
            let name: Name = path.split('/').map(String::from).collect();
            if !name.iter().any(|segment| segment == "tests") {
                modules.insert(name, Source::parse(file, code.as_ref()));
            }
        }
        Self(modules)
    }

    /// The modules in which the names on a path are looked up, when `from` writes that path. The
    /// last one defines it. The list is empty for a path that leads to no checked file.
    fn follow(&self, from: &Name, path: &[String]) -> Vec<Name> {
        let mut module = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module = vec![segment.clone()],
                "self" => {}
                "super" => drop(module.pop()),
                _ if self.0.keys().any(|known| known.starts_with(&child)) => module = child,
                _ => return self.look_up(&module, &path[index..]),
            }
        }
        if self.0.contains_key(&module) { vec![module] } else { Vec::new() }
    }

    /// As [`Self::follow`], for a path that starts with an item or an import of `module`.
    fn look_up(&self, module: &Name, path: &[String]) -> Vec<Name> {
        let Some(source) = self.0.get(module) else { return Vec::new() };
        if source.defined.contains(&path[0]) {
            return vec![module.clone()];
        }
        let onward = match source.used.get(&path[0]) {
            // `use serde::serde` would otherwise be followed for ever.
            Some(target) if target[0] == path[0] => None,
            Some(target) => Some(self.follow(module, &[target, &path[1..]].concat())),
            None => {
                // A glob of `super` could lead back here, and is a fault of its own.
                let below = source.globs.iter().filter(|glob| self.is_below(module, glob));
                let mut found = below.map(|glob| self.follow(module, &[glob, path].concat()));
                found.find(|chain| !chain.is_empty())
            }
        };
        match onward {
            Some(chain) if !chain.is_empty() => [vec![module.clone()], chain].concat(),
            _ => Vec::new(),
        }
    }

    fn is_below(&self, module: &Name, path: &[String]) -> bool {
        let first = path.iter().find(|segment| *segment != "self").cloned();
        self.0.contains_key(&[module.clone(), Vec::from_iter(first)].concat())
    }

    /// Everything that is wrong, as sentences.
    fn faults(&self) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        let mut imports = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (module, source) in &self.0 {
            let file = source.file.as_str();
            let file_of = |module: &Name| self.0[module].file.as_str();
            if file.ends_with("/mod.rs") && source.defined.len() + source.extended.len() > 0 {
                faults.insert(format!("{file} does more than list and re-export"));
            }
            for path in &source.paths {
                let chain = self.follow(module, path);
                let is_ancestor = |other: &&Name| *other != module && module.starts_with(other);
                if let Some(ancestor) = chain.iter().find(is_ancestor) {
                    faults.insert(format!("{file} imports from {}", file_of(ancestor)));
                }
                imports.entry(file).or_default().extend(chain.last().map(file_of));
            }
            for path in &source.extended {
                if let Some(home) = self.follow(module, path).last().map(file_of) {
                    imports.entry(file).or_default().insert(home);
                    imports.entry(home).or_default().insert(file);
                }
            }
        }
        let mut done = BTreeSet::new();
        for file in imports.keys() {
            find_cycles(&imports, &mut vec![file], &mut done, &mut faults);
        }
        faults
    }
}

/// Searches depth first from the end of `trail`. It reports at least one cycle if there is any.
fn find_cycles<'a>(
    imports: &BTreeMap<&'a str, BTreeSet<&'a str>>,
    trail: &mut Vec<&'a str>,
    done: &mut BTreeSet<&'a str>,
    faults: &mut BTreeSet<String>,
) {
    let file = trail[trail.len() - 1];
    if !done.insert(file) {
        return;
    }
    for &next in imports.get(file).into_iter().flatten().filter(|next| **next != file) {
        if let Some(start) = trail.iter().position(|earlier| *earlier == next) {
            faults.insert(format!("a cycle: {} -> {next}", trail[start..].join(" -> ")));
        } else {
            trail.push(next);
            find_cycles(imports, trail, done, faults);
            trail.pop();
        }
    }
}

/// Adds each Rust file beneath `dir`, with its code.
fn read_sources(dir: &str, files: &mut Vec<(String, String)>) {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    for entry in std::fs::read_dir(top.join(dir)).unwrap().map(Result::unwrap) {
        let name = format!("{dir}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            read_sources(&name, files);
        } else if name.ends_with(".rs") {
            files.push((name, std::fs::read_to_string(entry.path()).unwrap()));
        }
    }
}

#[test]
fn imports_run_one_way() {
    let mut files = Vec::new();
    CHECKED.iter().for_each(|dir| read_sources(dir, &mut files));
    assert!(files.len() > CHECKED.len());
    let faults = Modules::parse(&files).faults();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_way_to_close_a_cycle_is_found() {
    let faults = |low: &str, high: &str| {
        let files = [
            ("src/p/mod.rs", "mod low; mod q; pub use q::High;"),
            ("src/p/low.rs", &format!("pub struct Low; {low}")),
            ("src/p/q/mod.rs", "mod high; pub use high::*; pub use self::high::High as Alias;"),
            ("src/p/q/high.rs", &format!("use crate::p::low::Low; pub struct High(Low); {high}")),
        ];
        Vec::from_iter(Modules::parse(&files).faults())
    };
    let cycle = "a cycle: src/p/low.rs -> src/p/q/high.rs -> src/p/low.rs";
    for (low, high) in [
        ("use super::q::High;", ""),
        ("use crate::p::{q::{Alias as Other,}};", ""),
        ("fn f() { let _ = '\"'; super::q::high::High::new(); }", ""),
        ("use super::q; fn f(_: q::High) {}", ""),
        ("", "impl Low {}"),
        ("", "impl<T: Fn() -> u8> From<T> for Low {}"),
    ] {
        assert!(faults(low, high).contains(&cycle.into()), "{low}{high}");
    }
    for (low, high) in [
        ("// use super::q::High;\nconst TEXT: &str = \"super::q::High\";", ""),
        ("pub(in crate::p) fn f<'a>(_: &'a u8) {} mod tests { use crate::p::High; }", ""),
        ("", "trait Own {} impl Own for Low {} fn f() -> impl Low {}"),
    ] {
        assert_eq!(faults(low, high), [""; 0], "{low}{high}");
    }
    let through_ancestor = "src/p/low.rs imports from src/p/mod.rs";
    assert_eq!(faults("use super::High;", ""), [cycle, through_ancestor]);
    let busy = Modules::parse(&[("src/p/mod.rs", "pub fn work() {}")]).faults();
    assert_eq!(Vec::from_iter(busy), ["src/p/mod.rs does more than list and re-export"]);
}
