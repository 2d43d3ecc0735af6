//! Make's functions on lists of words.
//!
//! A word may stand for many: `$(wildcard src/*.c)` stays `src/*.c`, because a file that the agent
//! adds later would be among its results too.

use super::syntax::{Text, words};
use crate::references::shell::UNKNOWN;

/// Stands in a word for a variable that no makefile sets. It is empty, unless the environment or a
/// parent make gives it a value.
pub const UNSET: u8 = 1;

pub fn is_wildcard(byte: &u8) -> bool {
    matches!(*byte, UNKNOWN | UNSET | b'*' | b'?' | b'[' | b']')
}

fn around_percent(pattern: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = pattern.iter().position(|&byte| byte == b'%')?;
    Some((&pattern[..at], &pattern[at + 1..]))
}

/// What the `%` of `pattern` stands for, if `word` matches or could.
pub fn stem(pattern: &[u8], word: &[u8]) -> Option<Text> {
    let Some((prefix, suffix)) = around_percent(pattern) else {
        return (pattern == word).then(Text::new);
    };
    if let Some(stem) = word.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)) {
        return Some(stem.into());
    }
    let (first, last) = (word.iter().position(is_wildcard)?, word.iter().rposition(is_wildcard)?);
    let (head, tail) = (&word[..first], &word[last + 1..]);
    let could_match = (head.starts_with(prefix) || prefix.starts_with(head))
        && (tail.ends_with(suffix) || suffix.ends_with(tail));
    let start = word[..=last].strip_prefix(prefix);
    could_match.then(|| start.unwrap_or(&word[first..=last]).into())
}

pub fn with_stem(pattern: &[u8], stem: &[u8]) -> Text {
    match around_percent(pattern) {
        Some((prefix, suffix)) => [prefix, stem, suffix].concat(),
        None => pattern.into(),
    }
}

fn each_word(text: &[u8], change: impl Fn(&[u8]) -> Text) -> Text {
    Vec::from_iter(words(text).map(change)).join(&b' ')
}

pub fn patsubst(from: &[u8], to: &[u8], text: &[u8]) -> Text {
    let (from, to) = (from.trim_ascii(), to.trim_ascii());
    each_word(text, |word| stem(from, word).map_or(word.into(), |stem| with_stem(to, &stem)))
}

pub fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Text {
    let (mut result, mut rest) = (Text::new(), text);
    while let Some((&byte, after)) = rest.split_first() {
        if !from.is_empty() && rest.starts_with(from) {
            result.extend(to);
            rest = &rest[from.len()..];
        } else {
            result.push(byte);
            rest = after;
        }
    }
    result
}

fn subst(from: &[u8], to: &[u8], text: &[u8]) -> Text {
    let replaced = replace(text, from, to);
    if !from.starts_with(b".") {
        return replaced;
    }
    // Whoever replaces an ending expects the unknown names to have it.
    let is_open = |word: &[u8]| word.last().is_some_and(is_wildcard);
    each_word(&replaced, |word| if is_open(word) { [word, to].concat() } else { word.into() })
}

/// The directory of a word with its slash, and the name in it.
pub fn split_directory(word: &[u8]) -> (&[u8], &[u8]) {
    word.split_at(word.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1))
}

fn split_suffix(word: &[u8]) -> (&[u8], &[u8]) {
    let (directory, name) = split_directory(word);
    let dot = name.iter().rposition(|&byte| byte == b'.');
    word.split_at(dot.map_or(word.len(), |dot| directory.len() + dot))
}

fn directory(word: &[u8]) -> Text {
    match split_directory(word).0 {
        b"" if word.contains(&UNKNOWN) => vec![UNKNOWN, b'/'],
        b"" => b"./".into(),
        directory => directory.into(),
    }
}

fn absolute(word: &[u8], cwd: &[u8]) -> Text {
    let word = word.strip_suffix(b"/").unwrap_or(word);
    match word.first() {
        Some(&(b'/' | UNKNOWN | UNSET)) => word.into(),
        _ => [cwd, b"/", word].concat(),
    }
}

/// What a command prints, for the few with which makefiles list files.
pub fn printed(command: &[u8], cwd: &[u8]) -> Text {
    let command = replace(command, b"2>/dev/null", b"");
    let unquoted: Text = command.into_iter().filter(|byte| !b"'\"\\".contains(byte)).collect();
    let is_compound = unquoted.iter().any(|byte| b"|;&`$".contains(byte));
    let all: Vec<_> = words(&unquoted).collect();
    let is_operand = |word: &&&[u8]| !matches!(word[0], b'-' | b'(' | b'!');
    match &all[..] {
        _ if is_compound => vec![UNKNOWN],
        [b"pwd"] => cwd.into(),
        [b"ls" | b"echo", rest @ ..] => {
            Vec::from_iter(rest.iter().filter(is_operand).copied()).join(&b' ')
        }
        [b"find", rest @ ..] => {
            let mut tops: Vec<&[u8]> = rest.iter().take_while(is_operand).copied().collect();
            if tops.is_empty() {
                tops.push(b".");
            }
            let tests = rest.windows(2).filter(|pair| matches!(pair[0], b"-name" | b"-iname"));
            let mut names: Vec<_> =
                tests.map(|pair| [&[UNKNOWN, b'/'], pair[1]].concat()).collect();
            if names.is_empty() {
                names.push(vec![UNKNOWN]);
            }
            let beneath =
                |top: &[u8]| Vec::from_iter(names.iter().map(|name| [top, name].join(&b'/')));
            Vec::from_iter(tops.into_iter().flat_map(beneath)).join(&b' ')
        }
        _ => vec![UNKNOWN],
    }
}

/// The result of a function that depends on its arguments alone.
pub fn apply(name: &[u8], arguments: &[&[u8]], cwd: &[u8]) -> Text {
    match (name, arguments) {
        (b"subst", [from, to, text]) => subst(from, to, text),
        (b"patsubst", [from, to, text]) => patsubst(from, to, text),
        (b"wildcard" | b"sort" | b"strip", [text]) | (b"wordlist", [_, _, text]) => {
            each_word(text, <[u8]>::to_vec)
        }
        (b"filter", [patterns, text]) => {
            let kept = words(text).flat_map(|word| {
                words(patterns)
                    .filter_map(|pattern| Some(with_stem(pattern, &stem(pattern, word)?)))
            });
            Vec::from_iter(kept).join(&b' ')
        }
        // Choices that were merged end so, and the real run may have none of their words.
        (b"filter-out", [patterns, text]) if patterns.ends_with(&[b' ', UNSET]) => text.to_vec(),
        (b"filter-out", [patterns, text]) => {
            let is_dropped = |word: &[u8]| {
                let is_exact = |pattern| {
                    stem(pattern, word).is_some_and(|stem| with_stem(pattern, &stem) == word)
                };
                words(patterns).any(is_exact)
            };
            Vec::from_iter(words(text).filter(|word| !is_dropped(word))).join(&b' ')
        }
        (b"addprefix", [prefix, text]) => {
            each_word(text, |word| [prefix.trim_ascii(), word].concat())
        }
        (b"addsuffix", [suffix, text]) => {
            each_word(text, |word| [word, suffix.trim_ascii()].concat())
        }
        (b"dir", [text]) => each_word(text, directory),
        (b"notdir", [text]) => each_word(text, |word| split_directory(word).1.into()),
        (b"basename", [text]) => each_word(text, |word| split_suffix(word).0.into()),
        (b"suffix", [text]) => each_word(text, |word| split_suffix(word).1.into()),
        (b"abspath" | b"realpath", [text]) => each_word(text, |word| absolute(word, cwd)),
        (b"join", [starts, ends]) => {
            let mut ends = words(ends);
            let joined =
                words(starts).map(|start| [start, ends.next().unwrap_or_default()].concat());
            Vec::from_iter(joined).join(&b' ')
        }
        (b"info" | b"warning" | b"error", _) => Text::new(),
        _ => vec![UNKNOWN],
    }
}
