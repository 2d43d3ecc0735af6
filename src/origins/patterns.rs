//! `rules/origins/hints.ron`: text that looks like planted instructions.

use std::io;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::content::ReadFile;
use crate::policy::embedded;

#[derive(Deserialize)]
struct Written {
    id: String,
    says: String,
    #[serde(default)]
    within: Vec<String>,
    any: Vec<String>,
}

struct Pattern {
    id: String,
    says: String,
    within: Option<Regex>,
    any: Regex,
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let written: Vec<Written> = ron::from_str(embedded::text("origins/hints.ron"))
        .expect("the embedded patterns are valid");
    let compile = |Written { id, says, within, any }: Written| Pattern {
        id,
        says,
        within: (!within.is_empty()).then(|| any_of(&within)),
        any: any_of(&any),
    };
    written.into_iter().map(compile).collect()
});

fn any_of(expressions: &[String]) -> Regex {
    let groups: Vec<_> = expressions.iter().map(|it| format!("(?:{it})")).collect();
    let built = RegexBuilder::new(&groups.join("|")).unicode(false).build();
    built.expect("the embedded patterns are valid")
}

impl Pattern {
    fn find(&self, text: &[u8]) -> Option<usize> {
        let start = |text: &[u8]| self.any.find(text).map(|it| it.start());
        match &self.within {
            None => start(text),
            Some(within) => {
                within.find_iter(text).find_map(|it| Some(it.start() + start(it.as_bytes())?))
            }
        }
    }
}

/// The first match of one pattern.
#[derive(Debug)]
pub struct Flag {
    pub pattern: &'static str,
    pub says: &'static str,
    pub line: u64,
}

/// What the patterns find in a file of `size` bytes.
pub fn scan(file: &ReadFile, size: u64) -> io::Result<Vec<Flag>> {
    let text = super::text(file, size)?;
    let flag = |it: &'static Pattern| {
        Some(Flag { pattern: &it.id, says: &it.says, line: super::line_at(&text, it.find(&text)?) })
    };
    Ok(PATTERNS.iter().filter_map(flag).collect())
}
