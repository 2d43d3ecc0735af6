//! What must stay out of a bundle: files with a secret's name, and what quotes a secret that the
//! run was allowed to read.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use regex::bytes::{Regex, RegexBuilder};

use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::policy::{Empty, Options, Policy};
use crate::tree::Tree;

/// Only so much of a secret is looked for, in a file of up to this size.
const SECRET_LIMIT: u64 = 1 << 20;
const MOST_QUOTES: usize = 5000;
pub const LONGEST_QUOTE: usize = 128;
/// Shorter lines and values, such as `DEBUG=true` and `development`, stand in other files too.
const SHORTEST_LINE: usize = 12;
const SHORTEST_VALUE: usize = 16;

pub struct Secrets {
    policy: Policy,
    quotes: Option<Regex>,
}

impl Secrets {
    pub fn new<'a>(
        tree: Option<&Tree>,
        read: impl IntoIterator<Item = &'a RelPath>,
    ) -> Result<Self> {
        let mut quotes = BTreeSet::new();
        for text in read.into_iter().filter_map(|path| tree?.read(path, SECRET_LIMIT).ok()?) {
            quotes.extend(quotes_of(&text).take(MOST_QUOTES).map(pattern));
        }
        let search = (!quotes.is_empty()).then(|| {
            let any = Vec::from_iter(quotes).join("|");
            RegexBuilder::new(&any).unicode(false).size_limit(usize::MAX).build()
        });
        let quotes = search.transpose().map_err(|_| Error::new("cannot search for secrets"))?;
        Ok(Self { policy: Policy::new(&Options::default(), &[], None)?, quotes })
    }

    /// By its name alone: whether git tracks it now says nothing of the version in question.
    pub fn is_named(&self, path: &RelPath) -> bool {
        self.policy.secret(path, &Empty).is_some()
    }

    pub fn are_quoted(&self, text: &[u8]) -> bool {
        self.quotes.as_ref().is_some_and(|it| it.is_match(text))
    }
}

/// A secret's lines, and the values that they assign.
fn quotes_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.split(|b| matches!(b, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let lines = lines.filter(|line| !line.starts_with(b"#") && !line.starts_with(b"-----"));
    lines.filter_map(|line| {
        let value = line.splitn(2, |b| matches!(b, b'=' | b':')).nth(1).unwrap_or_default();
        let is_part = |b: &u8| !b" \t\"',".contains(b);
        let ends = value.iter().position(is_part).zip(value.iter().rposition(is_part));
        let value = ends.map(|(start, end)| &value[start..=end]);
        value
            .filter(|it| it.len() >= SHORTEST_VALUE)
            .or((line.len() >= SHORTEST_LINE).then_some(line))
    })
}

fn pattern(quote: &[u8]) -> String {
    quote.iter().take(LONGEST_QUOTE).fold(String::new(), |mut pattern, byte| {
        let _ = write!(pattern, "\\x{byte:02x}");
        pattern
    })
}
