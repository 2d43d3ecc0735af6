//! Globs, matched name by name. Compiling thousands of them to automata would slow every start, so
//! only a name with more than one `*` in it, or a `?` or `[`, goes to globset, and on first use.

use std::sync::OnceLock;

use globset::{Candidate, GlobMatcher};
use serde::Deserialize;

const MAX_LENGTH: usize = 4096;
const MAX_ALTERNATIVES: usize = 1024;

/// A valid glob, as the alternatives that its braces stand for.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(Vec<String>);

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("a glob may have at most {MAX_LENGTH} bytes"));
        }
        let checked = expand(&text).and_then(|alternatives| {
            alternatives.iter().try_for_each(|alternative| check(alternative))?;
            Ok(Self(alternatives))
        });
        checked.map_err(|cause| format!("bad glob \"{text}\": {cause}"))
    }
}

impl Glob {
    pub fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Adds alternatives, which the caller has made from parts of valid ones.
    pub fn extend(&mut self, alternatives: Vec<String>) {
        self.0.extend(alternatives);
    }
}

fn expand(text: &str) -> Result<Vec<String>, String> {
    let (mut todo, mut done) = (vec![text.to_owned()], Vec::new());
    while let Some(text) = todo.pop() {
        match first_group(&text)?[..] {
            [] | [_] => done.push(text),
            ref marks @ [open, .., close] => {
                let choices = marks.windows(2).map(|pair| &text[pair[0] + 1..pair[1]]);
                todo.extend(choices.map(|it| [&text[..open], it, &text[close + 1..]].concat()));
            }
        }
        if todo.len() + done.len() > MAX_ALTERNATIVES {
            return Err(format!("it stands for more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    Ok(done)
}

/// The offsets of the first pair of braces and of the commas that belong to it.
fn first_group(text: &str) -> Result<Vec<usize>, String> {
    let (mut marks, mut nesting, mut in_class) = (Vec::new(), 0, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b']' => in_class = byte == b'[',
            _ if in_class => {}
            b'{' => {
                marks.extend((nesting == 0).then_some(at));
                nesting += 1;
            }
            b',' if nesting == 1 => marks.push(at),
            b'}' if nesting == 0 => return Err("a } has no {".into()),
            b'}' if nesting == 1 => {
                marks.push(at);
                return Ok(marks);
            }
            b'}' => nesting -= 1,
            _ => {}
        }
    }
    if nesting == 0 { Ok(marks) } else { Err("a { has no }".into()) }
}

fn check(text: &str) -> Result<(), String> {
    if text.contains('\\') {
        return Err("separate names with /, and write a literal * as [*]".into());
    }
    if text.starts_with('!') {
        return Err("list exceptions under `except`, without the !".into());
    }
    if text.trim() != text {
        return Err("it starts or ends with a space".into());
    }
    for name in split(text).1 {
        if matches!(name, "" | "." | "..") {
            return Err("it must name a path in the project, with no empty name, . or ..".into());
        }
        if name.contains('[') {
            globset::Glob::new(name).map_err(|error| error.kind().to_string())?;
        }
    }
    Ok(())
}

/// Whether the glob is anchored, its names, and whether it names a directory.
pub fn split(text: &str) -> (bool, std::str::Split<'_, char>, bool) {
    let dir = ["/**/*", "/**", "/"].iter().find_map(|end| text.strip_suffix(end));
    let rest = dir.unwrap_or(text);
    let anchored = rest.strip_prefix("./").or(rest.strip_prefix('/'));
    (anchored.is_some(), anchored.unwrap_or(rest).split('/'), dir.is_some())
}

/// One alternative of a [`Glob`].
pub struct Pattern {
    parts: Vec<Part>,
    anchored: bool,
    /// It names a directory and so covers the contents; otherwise it names anything else.
    pub dir: bool,
}

enum Part {
    AnyDepth,
    Literal(String),
    Wild { prefix: String, suffix: String, full: Option<Box<(String, Compiled)>> },
}

/// Folding can spoil a valid range such as `[Z-a]`, which then matches nothing.
type Compiled = OnceLock<Option<GlobMatcher>>;

/// What every name that a pattern ends in has in common.
pub enum Key<'a> {
    Name(&'a [u8]),
    Extension(&'a [u8]),
    Initial(&'a [u8]),
    Nothing,
}

/// Whether one name of a glob matches `name`.
pub fn name_matches(pattern: &str, name: &[u8]) -> bool {
    Part::new(pattern).matches(name)
}

/// What follows the last dot.
pub fn extension(name: &[u8]) -> Option<&[u8]> {
    name.iter().rposition(|&b| b == b'.').map(|dot| &name[dot + 1..])
}

impl Part {
    fn new(name: &str) -> Self {
        let (Some(first), Some(last)) = (name.find(['*', '?', '[']), name.rfind(['*', '?', ']']))
        else {
            return Self::Literal(name.into());
        };
        if name == "**" {
            return Self::AnyDepth;
        }
        let simple = name.get(first..=last) == Some("*");
        Self::Wild {
            prefix: name[..first].into(),
            suffix: name[last + 1..].into(),
            full: (!simple).then(|| Box::new((name.into(), OnceLock::new()))),
        }
    }

    fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::AnyDepth => true,
            Self::Literal(literal) => name == literal.as_bytes(),
            Self::Wild { prefix, suffix, full } => {
                let rest = name.strip_prefix(prefix.as_bytes());
                rest.is_some_and(|rest| rest.ends_with(suffix.as_bytes()))
                    && full.as_deref().is_none_or(|(text, compiled)| {
                        let compile = || Some(globset::Glob::new(text).ok()?.compile_matcher());
                        let matcher = compiled.get_or_init(compile).as_ref();
                        matcher
                            .is_some_and(|it| it.is_match_candidate(&Candidate::from_bytes(name)))
                    })
            }
        }
    }
}

impl Pattern {
    pub fn new(alternative: &str) -> Self {
        let (anchored, names, dir) = split(alternative);
        Self { parts: names.map(Part::new).collect(), anchored, dir }
    }

    pub fn anchored(self) -> Self {
        Self { anchored: true, ..self }
    }

    pub fn key(&self) -> Key<'_> {
        match self.parts.last() {
            Some(Part::Literal(name)) => Key::Name(name.as_bytes()),
            Some(Part::Wild { prefix, suffix, .. }) => extension(suffix.as_bytes())
                .map(Key::Extension)
                .or(prefix.as_bytes().get(..1).map(Key::Initial))
                .unwrap_or(Key::Nothing),
            _ => Key::Nothing,
        }
    }

    /// How many names it spans, if it has no `**`.
    pub fn span(&self) -> usize {
        self.parts.len()
    }

    /// How much of a path it spells out.
    pub fn weight(&self) -> usize {
        let weigh = |part: &Part| match part {
            Part::AnyDepth => 0,
            Part::Literal(name) => name.len() + 1,
            Part::Wild { prefix, suffix, .. } => prefix.len() + suffix.len(),
        };
        self.parts.iter().map(weigh).sum()
    }

    /// Whether it matches the entry that `names` lead to.
    pub fn matches(&self, names: &[&[u8]]) -> bool {
        matches(&self.parts, names, self.anchored)
    }

    /// Whether an anchored pattern can match something in the directory that `names` lead to.
    pub fn matches_in(&self, names: &[&[u8]]) -> bool {
        matches(&self.parts[..self.parts.len() - 1], names, true)
    }

    /// Whether an anchored pattern can match something at any depth beneath `names`.
    pub fn matches_beneath(&self, names: &[&[u8]]) -> bool {
        let mut parts = self.parts.iter();
        for name in names {
            match parts.next() {
                Some(Part::AnyDepth) => return true,
                Some(part) if part.matches(name) => {}
                _ => return false,
            }
        }
        parts.next().is_some()
    }
}

/// Matches from the last name backwards. Only the latest `**` is ever retried, which is enough
/// and keeps the time at most the product of the two lengths.
fn matches(parts: &[Part], names: &[&[u8]], anchored: bool) -> bool {
    let (mut part, mut name, mut retry) = (parts.len(), names.len(), None);
    loop {
        match parts[..part].last() {
            None if name == 0 || !anchored => return true,
            Some(Part::AnyDepth) => {
                part -= 1;
                retry = Some((part, name));
            }
            Some(last) if name > 0 && last.matches(names[name - 1]) => {
                (part, name) = (part - 1, name - 1);
            }
            _ => match retry {
                Some((after, from @ 1..)) => {
                    (part, name) = (after, from - 1);
                    retry = Some((part, name));
                }
                _ => return false,
            },
        }
    }
}
