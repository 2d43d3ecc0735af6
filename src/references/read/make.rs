//! Makefiles: what make runs to read one, and the recipes of the targets that a command asks for.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::imports::{captures, pattern};
use crate::references::follow::{As, At, Follower};

static CONTINUED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\\r?\n"));
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:export +)?([\w.-]+) *[:?+]*= *([^\r\n]*)"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\$|\$[({]([\w.-]+)[)}]"));
static INCLUDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *[-s]?include[ \t]+([^#\r\n]+)"));
static SHELL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[^\t#\n][^#\n]*?(?:\$\(shell[ \t]|!=)([^\r\n]*)"));
static RULE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([^\t#:=\n][^#:=\n]*)::?([^=\n][^\n]*|)((?:\n(?:\t[^\n]*|#[^\n]*|\r?$))*)")
});

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty())
}

/// Make's variables become their values, or else the shell's.
fn expand(text: &[u8], values: &HashMap<&[u8], &[u8]>, depth: usize) -> Vec<u8> {
    let replace = |found: &Captures| match found.get(1).map(|it| it.as_bytes()) {
        None => b"$".to_vec(),
        Some(b"MAKE") => b"make".to_vec(),
        Some(name) => match values.get(name).filter(|it| depth < 3 && it.len() < 256) {
            Some(value) => expand(value, values, depth + 1),
            None => [b"${", name, b"}"].concat(),
        },
    };
    VARIABLE.replacen(text, 16, replace).into()
}

impl Follower<'_> {
    /// With `targets` empty, the first. With none, it is only read.
    pub(super) fn make(&mut self, at: &At, text: &[u8], targets: Option<&Vec<Vec<u8>>>) {
        let text = CONTINUED.replace_all(text, &b" "[..]);
        let pairs = ASSIGNMENT
            .captures_iter(&text)
            .filter_map(|it| Some((it.get(1)?.as_bytes(), it.get(2)?.as_bytes())));
        let values: HashMap<_, _> = pairs.collect();
        for line in captures(&INCLUDE, &text) {
            let line = expand(line, &values, 0);
            // A target that no rule has only reads the file.
            let how =
                As::Make(targets.filter(|it| !it.is_empty()).cloned().unwrap_or(vec![Vec::new()]));
            words(&line)
                .filter(|it| !it.contains(&b'$'))
                .for_each(|it| self.file(&at.part("include"), it, Some(how.clone())));
        }
        for command in captures(&SHELL, &text) {
            let command = expand(command.trim_ascii(), &values, 0);
            self.command(
                &at.part("whenever it is read"),
                command.strip_suffix(b")").unwrap_or(&command),
                None,
            );
        }
        let Some(targets) = targets else { return };
        let rules: Vec<_> =
            RULE.captures_iter(&text).map(|it| [1, 2, 3].map(|n| it[n].to_vec())).collect();
        let first = rules.iter().flat_map(|it| words(&it[0])).find(|it| !it.starts_with(b"."));
        let mut todo: Vec<Vec<u8>> = targets
            .iter()
            .cloned()
            .chain(first.filter(|_| targets.is_empty()).map(Vec::from))
            .collect();
        let mut done = HashSet::new();
        while let Some(target) = todo.pop() {
            for (nth, [_, needs, recipe]) in
                rules.iter().enumerate().filter(|it| words(&it.1[0]).any(|it| it == target))
            {
                if !done.insert(nth) {
                    continue;
                }
                todo.extend(words(&expand(needs, &values, 0)).map(Vec::from));
                let at = at.part(format_args!("target `{}`", crate::bytes::encode(&target)));
                for line in recipe.split(|&b| b == b'\n') {
                    let start = line.iter().take_while(|b| b"\t @+-".contains(b)).count();
                    self.shell(&at, &expand(&line[start..], &values, 0));
                }
            }
        }
    }
}
