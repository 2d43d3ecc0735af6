//! The directives by which a style sheet has Tailwind CSS load code. Its language server obeys them
//! in any sheet of the project, as soon as the user opens a file.
//!
//! A directive in a comment counts, as it does for that server.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::bytes::encode;
use crate::path::RelPath;
use crate::policy::subject::Subject;
use crate::policy::{Empty, Verdict, defaults};
use crate::version::Shape;

/// A longer directive is never taken to be harmless. So a change can only make a directive that
/// starts within this many bytes of it.
pub const REACH: usize = 2048;

const ENDINGS: [&[u8]; 5] = [b".css", b".scss", b".sass", b".less", b".pcss"];
const KEYWORDS: [&[u8]; 4] = [b"plugin", b"config", b"import", b"reference"];

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("a valid pattern")
}

static START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"@(?:(plugin|config|import|reference)|([a-z]{0,8})/\*)"));
static MODULE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^\s*(?:"([^"\\\n]*)"|'([^'\\\n]*)')\s*[;{]"#));
static SHEET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^\s*(?:(?i:url)\(\s*)?(?:"([^"\\\n]*)"|'([^'\\\n]*)')|^\s*(?i:url)\(\s*([^"'\\\s)]*)\s*\)"#,
    )
});
/// The start of an import that the end of the file cuts off. No parser takes it.
static UNFINISHED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^\s*(?:(?i:url)\(\s*[^"'\\\s)]*\s*|(?:(?i:url)\(\s*)?(?:"[^"\\\n]*|'[^'\\\n]*))$"#)
});
/// What can follow `@import` in a directive, as against a sentence or another language's syntax.
static OPERAND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*(?:["'(]|/\*|(?i:url)\()"#));

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Directive<'a> {
    /// `@plugin` or `@config`, with the JavaScript module that it loads.
    Module(&'a [u8]),
    /// An import of a file that is not a style sheet by its name, and whose text nothing guards.
    Import(&'a [u8]),
    /// The text of one that two parsers could read differently.
    Unclear(&'a [u8]),
}

/// Whether the language server reads a file of this name.
pub fn is_style_sheet(path: &RelPath) -> bool {
    let name = path.name();
    ENDINGS.iter().any(|ending| {
        name.len() >= ending.len() && name[name.len() - ending.len()..].eq_ignore_ascii_case(ending)
    })
}

fn operand<'a>(regex: &Regex, text: &'a [u8]) -> Option<&'a [u8]> {
    Some(regex.captures(text)?.iter().skip(1).flatten().next()?.as_bytes())
}

/// Whether `name`, as the sheet at `path` imports it, could be a file that the agent writes freely.
fn leads_to_unguarded(path: &RelPath, name: &[u8]) -> bool {
    if name.starts_with(b"https://") || name.starts_with(b"http://") {
        return false;
    }
    let passes = |name: &[u8]| {
        let mut file = path.parent();
        for part in name.split(|&byte| byte == b'/') {
            file = if part == b".." { file.parent() } else { file.join(part).unwrap_or(file) };
        }
        let verdict = |subject: &Subject| defaults::judge(subject).verdict;
        !name.ends_with(b".css")
            && Subject::with(&file, Shape::FILE, &Empty, verdict) == Verdict::Pass
    };
    // The resolver tries the name with and without a query.
    let bare = name.split(|byte| b"?#".contains(byte)).next().unwrap_or_default();
    name.starts_with(b"data:") || passes(name) || passes(bare)
}

/// The directives in `text`, each with the offset at which it starts.
pub fn directives<'a>(
    path: &'a RelPath,
    text: &'a [u8],
) -> impl Iterator<Item = (usize, Directive<'a>)> {
    // The server follows no import from a sheet that needs a preprocessor.
    let has_imports = !is_style_sheet(path) || path.name().to_ascii_lowercase().ends_with(b".css");
    START.captures_iter(text).filter_map(move |found| {
        let (start, end) = (found.get(0)?.start(), found.get(0)?.end());
        let whole = &text[start..text.len().min(start + REACH)];
        let (rest, is_cut) = (&whole[end - start..], whole.len() == REACH);
        let unclear = Directive::Unclear(whole.split(|&byte| byte == b';').next()?);
        let Some(keyword) = found.get(1) else {
            // Tailwind drops a comment from the middle of a word.
            let begun = found.get(2)?.as_bytes();
            return KEYWORDS.iter().any(|word| word.starts_with(begun)).then_some((start, unclear));
        };
        let next = rest.first().copied().unwrap_or(b';');
        let directive = match keyword.as_bytes() {
            _ if next.is_ascii_alphanumeric() || b"_-:;,).".contains(&next) => None,
            b"plugin" | b"config" => {
                Some(operand(&MODULE, rest).map_or(unclear, Directive::Module))
            }
            _ if !has_imports => None,
            _ => match operand(&SHEET, rest) {
                Some(name) => leads_to_unguarded(path, name).then_some(Directive::Import(name)),
                None if is_cut && rest.trim_ascii().len() <= "url(".len() => Some(unclear),
                None if !is_cut && UNFINISHED.is_match(rest) => None,
                None => OPERAND.is_match(rest).then_some(unclear),
            },
        };
        Some((start, directive?))
    })
}

pub fn loads_code(path: &RelPath, text: &[u8]) -> bool {
    directives(path, text).next().is_some()
}

pub(super) fn reasons(path: &RelPath, old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] =
        [old, new].map(|text| BTreeSet::from_iter(directives(path, text).map(|found| found.1)));
    let describe = |verb: &str, directive: &Directive| match directive {
        Directive::Module(name) => {
            format!("{verb} the module `{}`, which Tailwind CSS runs in your editor", encode(name))
        }
        Directive::Import(name) => {
            format!("{verb} an import of `{}`, which can name code for Tailwind CSS", encode(name))
        }
        Directive::Unclear(text) => {
            let text = encode(&text[..text.len().min(80)]);
            format!("{verb} `{text}`, which may name code for Tailwind CSS")
        }
    };
    let added = new.difference(&old).map(|directive| describe("adds", directive));
    added.chain(old.difference(&new).map(|directive| describe("removes", directive))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loads(name: &str, text: &str) -> bool {
        loads_code(&RelPath::new(name).unwrap(), text.as_bytes())
    }

    #[test]
    fn every_spelling_of_a_directive_is_found() {
        let padded = format!("@import {}'./notes.txt';", " ".repeat(3 * REACH));
        for text in [
            "@plugin './x.cjs';",
            "/* @config\"x.js\" */",
            "@plugin x./x.cjsx;",
            "@plu/**/gin './x.cjs';",
            "@import './notes.txt';",
            "@import url(notes.md);",
            "@reference './README';",
            "@import './notes.txt?.css';",
            "@import /**/ './a.css';",
            r"@import './a\.css';",
            "@import 'data:text/css;base64,QQ==';",
            &padded,
        ] {
            assert!(loads("web/a.css", text), "{text}");
        }
        assert!(loads("a.scss", "@config './x.js';"));
    }

    #[test]
    fn no_part_of_an_ordinary_sheet_loads_code() {
        let sheet = "@import 'tailwindcss'; @import \"./base.css\" layer(base);
            @import url(https://example.com/css?family=A;B); @import url( 'lib/b.css' );
            /* @import rules come first. */ @config-width: 1px; @media print { a { color: red } }";
        for end in 0..=sheet.len() {
            assert!(!loads("web/a.css", &sheet[..end]), "{}", &sheet[..end]);
        }
        assert!(!loads("a.scss", "@import './colours.scss';"));
    }

    #[test]
    fn an_edit_is_inert_while_it_keeps_the_directives() {
        let path = RelPath::new("a.css").unwrap();
        let why = |new: &str| reasons(&path, b"@plugin './a.js';", new.as_bytes());
        assert!(why("\u{feff}a {}\r\n@plugin \"./a.js\" { size: 2 }").is_empty());
        assert_eq!(
            why("@plugin './a.js'; @config './b.js';"),
            ["adds the module `./b.js`, which Tailwind CSS runs in your editor"]
        );
        assert_eq!(why("@plugin './a.js'\n/../b.js';").len(), 2);
    }
}
