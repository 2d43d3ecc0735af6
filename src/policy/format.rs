//! The rule file format, version 1. Users keep these files, so a field may be added but none may
//! change its meaning.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::example::Example;
use super::glob::Glob;
use super::{Trigger, Verdict};
use crate::bytes;
use crate::error::{Doing, Error, Result};
use crate::path::RelPath;
use crate::written::{self, FirstVersion, end_of};

/// The text of a rule file, not yet parsed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleFile {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(rename = "Rules", deny_unknown_fields)]
struct Document<'a> {
    #[serde(rename = "version")]
    _version: FirstVersion,
    #[serde(borrow)]
    rules: Vec<Source<'a>>,
}

/// A rule as written.
#[derive(Deserialize)]
#[serde(rename = "Rule", deny_unknown_fields)]
pub struct Source<'a> {
    /// Borrowed from the file's text, which gives the rule's position.
    pub id: &'a str,
    #[serde(default)]
    pub globs: Vec<Glob>,
    /// Regular files, by their exact paths.
    #[serde(default)]
    pub files: Vec<RelPath>,
    /// Whether `files` may be executable.
    #[serde(default)]
    pub executable: bool,
    pub verdict: Verdict,
    pub reason: String,
    pub tool: Option<String>,
    pub trigger: Option<Trigger>,
    #[serde(default)]
    pub except: Vec<Glob>,
    #[serde(default)]
    pub beside: Vec<RelPath>,
    #[serde(default)]
    pub untracked: bool,
    /// Whether the agent view hides the content of what the rule matches.
    #[serde(default)]
    pub secret: bool,
    #[serde(default)]
    pub tree: bool,
    pub rebuild: Option<String>,
    #[serde(default)]
    pub per_view: bool,
    #[serde(default)]
    pub examples: Vec<Example>,
    #[serde(default)]
    pub counter_examples: Vec<Example>,
}

impl Source<'_> {
    fn fault(&self) -> Option<&'static str> {
        let is_word = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
        let by_pattern =
            self.globs.len() + self.except.len() + self.beside.len() > 0 || self.untracked;
        if self.id.is_empty() || !self.id.bytes().all(is_word) {
            Some("needs an id made of letters, digits, -, _ and .")
        } else if self.globs.is_empty() && self.files.is_empty() {
            Some("has no globs")
        } else if !self.files.is_empty() && (self.verdict != Verdict::Pass || by_pattern) {
            Some(
                "has `files`, which needs `pass` and no `globs`, `except`, `beside` or `untracked`",
            )
        } else if self.secret && self.verdict == Verdict::Pass {
            Some("has `secret`, which needs the verdict `hold`, `private` or `deny`")
        } else if self.secret && !self.beside.is_empty() {
            Some("has `secret` and `beside`, so removing the file beside it would reveal it")
        } else if self.executable && self.files.is_empty() {
            Some("has `executable`, which needs `files`")
        } else if self.verdict != Verdict::Private && (self.per_view || self.rebuild.is_some()) {
            Some("has `per_view` or `rebuild`, which need the verdict `private`")
        } else if self.tree && self.verdict != Verdict::Hold {
            Some("has `tree`, which needs the verdict `hold`")
        } else {
            None
        }
    }
}

impl RuleFile {
    /// The most bytes that a rule file may have.
    pub const LIMIT: u64 = 256 * 1024;

    pub fn new(name: &Path, bytes: Vec<u8>) -> Result<Self> {
        let name = bytes::show(name).into_owned();
        if bytes.len() as u64 > Self::LIMIT {
            let message = format!("{name}: a rule file may have at most {} bytes", Self::LIMIT);
            return Err(Error::new(message).hint("check that this is the file you meant"));
        }
        let text = written::as_utf8(&name, &bytes)?.trim_start_matches('\u{feff}').into();
        Ok(Self { name, text })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(Self::LIMIT + 1).read_to_end(&mut bytes))
            .doing(format_args!("read the rule file {}", bytes::show(path)))?;
        Self::new(path, bytes)
    }

    pub(super) fn parse(&self) -> Result<Vec<Source<'_>>> {
        self.check_unseen()?;
        let Document { rules, .. } =
            written::ron_options().from_str(&self.text).map_err(|error| {
                self.error((error.span.start.line, error.span.start.col), error.code)
            })?;
        let mut ids = HashSet::new();
        for rule in &rules {
            let repeated = (!ids.insert(rule.id)).then_some("has the id of an earlier rule");
            if let Some(fault) = rule.fault().or(repeated) {
                return Err(self.error_in(rule, fault));
            }
        }
        Ok(rules)
    }

    /// Refuses a file for what printing it does not show.
    fn check_unseen(&self) -> Result<()> {
        let text = &self.text;
        written::check_no_colour(&self.name, text)?;
        // RON ends a comment only at LF, so after a lone CR it would swallow the next rule.
        let lone_cr = text.match_indices('\r').find(|(at, _)| !text[*at..].starts_with("\r\n"));
        let (offset, fault, fix) = if text.trim().is_empty() {
            (0, "is empty", "for no rules, write (version: 1, rules: [])")
        } else if let Some((offset, _)) = lone_cr {
            (offset, "has CR-only line ends", "save it again with LF or CRLF line ends")
        } else {
            return Ok(());
        };
        Err(self.error(end_of(&text[..offset]), format_args!("the file {fault}")).hint(fix))
    }

    /// An error in a rule that [`Self::parse`] gave. `fault` completes "the rule ...".
    pub(super) fn error_in(&self, rule: &Source, fault: impl Display) -> Error {
        let offset = rule.id.as_ptr().addr() - self.text.as_ptr().addr();
        self.error(end_of(&self.text[..offset]), format_args!("the rule \"{}\" {fault}", rule.id))
    }

    fn error(&self, (line, column): (usize, usize), message: impl Display) -> Error {
        Error::new(format_args!("{}:{line}:{column}: {message}", self.name)).hint(
            "correct the file, whose form is (version: 1, rules: [(id: \"notes\", \
             globs: [\"*.notes\"], verdict: hold, reason: \"...\")])",
        )
    }
}
