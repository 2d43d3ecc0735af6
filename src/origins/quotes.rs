//! The commands and URLs that an edit adds. It knows no file format, and goes by the look of a line.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::policy::embedded;

/// Anything shorter stands in too many files.
const LENGTH: RangeInclusive<usize> = 8..=500;
/// Only so many new lines of a file, and so many characters of each, are looked at: a line of
/// unclosed strings costs the square of its length.
const MOST_LINES: usize = 2000;
const MOST_COLUMNS: usize = 1000;
/// How far to look into strings within strings.
const DEPTH: usize = 3;

static NOT_COMMANDS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let words: Vec<String> = ron::from_str(embedded::text("origins/not-commands.ron"))
        .expect("the embedded words are valid");
    words.into_iter().collect()
});

fn regex(expression: &str) -> Regex {
    Regex::new(expression).expect("a valid expression")
}

static URL: LazyLock<Regex> = LazyLock::new(|| regex(r#"[a-z]+://[^[:space:]"'`<>()\[\]{}|;\\]+"#));
static STRING: LazyLock<Regex> =
    LazyLock::new(|| regex(r#""(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`|\([^()]*\)"#));
/// What may come before a command: a list's dash, a key, a prompt, a word of the shell.
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?-u)^(?:\s+|[-*$] |@|(?:RUN|then|do|exec|sudo) |[\w.-]+: |[\w.-]+ *= *)*")
});
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| regex(r"&&|\|\|?|;| #| [0-9]?>"));
/// A program with an argument, or the path of one.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:(?:[a-z][[:word:]./+-]*|\.) +[^[:space:]={(:]|(?:\./|\.\./|~/)[[:word:].])")
});

/// Up to `most` commands and URLs that `new` has and `old` has not. Each comes before its parts.
pub fn quotes(old: &[u8], new: &[u8], most: usize) -> Vec<String> {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let kept: HashSet<_> = old.lines().map(str::trim).collect();
    let added = new.lines().map(str::trim).filter(|it| !kept.contains(it) && !it.contains('\0'));
    let mut seen = HashSet::new();
    added
        .take(MOST_LINES)
        .map(|line| line.char_indices().nth(MOST_COLUMNS).map_or(line, |(end, _)| &line[..end]))
        .flat_map(in_line)
        .filter(|it| LENGTH.contains(&it.len()) && seen.insert(it.clone()))
        .take(most.saturating_mul(8))
        .filter(|it| !old.contains(it.as_str()))
        .take(most)
        .collect()
}

fn in_line(line: &str) -> Vec<String> {
    let mut found = Vec::new();
    commands(line, DEPTH, &mut found);
    let urls = URL.find_iter(line).map(|it| it.as_str().trim_end_matches(['.', ',', ':']));
    found.extend(urls.map(String::from));
    found
}

fn commands(text: &str, depth: usize, found: &mut Vec<String>) {
    for part in [text].into_iter().chain(SEPARATOR.split(text)) {
        let part = part[LEAD.find(part).map_or(0, |it| it.end())..].trim_end_matches([' ', '\\']);
        let program = part.split(' ').next().unwrap_or_default();
        if COMMAND.is_match(part) && !NOT_COMMANDS.contains(program) {
            found.push(part.into());
        }
    }
    for string in STRING.find_iter(text).map(|it| it.as_str()).filter(|_| depth > 0) {
        let decoded = serde_json::from_str::<String>(string);
        let inner = decoded.as_deref().unwrap_or(&string[1..string.len() - 1]);
        inner.lines().for_each(|line| commands(line, depth - 1, found));
    }
}
