//! The rules that `approve --always` saves: which files may have one, and adding one to a rule file.

use std::fmt::{self, Display};
use std::path::Path;

use ron::value::RawValue;
use serde::{Deserialize, Serialize};

use super::{Builtin, Context, Options, Policy, RuleFile, RuleInfo};
use crate::bytes;
use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// A rule that passes one regular file. It is displayed as its line in a rule file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StandingRule {
    pub path: RelPath,
    pub executable: bool,
}

impl StandingRule {
    /// The rule for a file, or why it should have none.
    pub fn new(path: &RelPath, shape: Shape, context: &dyn Context) -> Result<Self> {
        // The user's rules and what other files name are left out: they would hide what the path is.
        let embedded = Policy::new(&Options::default(), &[], None)?;
        let decision = embedded.judge(path, shape, &Unnamed(context));
        let is = |builtin| *decision.rule() == RuleInfo::builtin(builtin);
        let git = decision.rule().id.strip_prefix("git-");
        let objection = if git.is_some_and(|it| !matches!(it, "attributes" | "user-config")) {
            "it is git's own, and holdfs checks commits on the strength of it".into()
        } else if let Some(tree) = decision.tree() {
            format!("it is part of {tree}, which is decided as a whole")
        } else if shape.kind == Kind::Symlink {
            "it is a symlink, which could later lead anywhere".into()
        } else if shape.kind != Kind::File {
            "it is not a regular file".into()
        } else if is(Builtin::OwnRules) {
            "it holds the project's own rules for holdfs".into()
        } else if is(Builtin::AmbiguousName) {
            "another system may take its name for that of a different file".into()
        } else if embedded.secret(path, context).is_some() {
            "it is a secret, which the agent could then replace unseen".into()
        } else {
            return Ok(Self { path: path.clone(), executable: shape.mode & 0o111 != 0 });
        };
        Err(Self::refusal(path, objection))
    }

    pub fn refusal(path: &RelPath, why: impl Display) -> Error {
        Error::new(format_args!("cannot always approve {path}: {why}"))
            .hint("nothing was decided; approve it without --always")
    }

    pub fn id(&self) -> String {
        let kind = if self.executable { "-x" } else { "" };
        format!("always-{:.8}{kind}", blake3::hash(self.path.as_bytes()).to_hex())
    }
}

/// The same project, in which no file names another.
struct Unnamed<'a>(&'a dyn Context);

impl Context for Unnamed<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        self.0.exists(path)
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.0.exists_real(path)
    }

    fn tracked(&self, path: &RelPath) -> bool {
        self.0.tracked(path)
    }
}

impl Display for StandingRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // RON's string escapes are Rust's.
        let (id, path) = (self.id(), bytes::encode(self.path.as_bytes()));
        let executable = if self.executable { " executable: true," } else { "" };
        write!(f, r#"(id: "{id}", files: [{path:?}],{executable} verdict: pass, "#)?;
        write!(f, r#"reason: "Saved by approve --always."),"#)
    }
}

#[derive(Deserialize)]
#[serde(rename = "Rules")]
struct Outline<List> {
    rules: List,
}

const NO_RULES: &str = "(\n    version: 1,\n    rules: [\n    ],\n)\n";

impl RuleFile {
    pub fn without_rules(name: &Path) -> Result<Self> {
        Self::new(name, NO_RULES.into())
    }

    pub(super) fn is_stand_in(&self) -> bool {
        self.text == NO_RULES
    }

    pub fn has_rule(&self, id: &str) -> Result<bool> {
        Ok(self.parse()?.iter().any(|rule| rule.id == id))
    }

    /// The file with `rules` after its last rule, each on a line of its own. The rest of its text
    /// is kept, and the result is known to parse.
    pub fn with_rules<'a>(&self, rules: impl Iterator<Item = &'a StandingRule>) -> Result<Self> {
        self.parse()?;
        let (last_end, close) = self.end_of_rules().map_err(|error| {
            Error::new(format_args!("cannot find the end of the rules in {}: {error}", self.name))
        })?;
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let before = self.text[..close].trim_end_matches([' ', '\t']);
        let mut text = before.to_owned();
        if !text.ends_with('\n') {
            text += newline;
        }
        text.extend(rules.map(|rule| format!("        {rule}{newline}")));
        text += &self.text[before.len()..];
        let checked = |text: &str| {
            let file = Self::new(Path::new(&self.name), text.into())?;
            file.parse()?;
            Ok(Self { name: self.name.clone(), ..file })
        };
        // The last rule may lack its comma.
        checked(&text).or_else(|error| {
            let Some(end) = last_end else { return Err(error) };
            text.insert(end, ',');
            checked(&text).map_err(|_| error)
        })
    }

    /// The offsets of the end of the last rule and of the list's closing bracket.
    fn end_of_rules(&self) -> ron::error::SpannedResult<(Option<usize>, usize)> {
        let end = |value: &RawValue| {
            let text = value.trim().get_ron();
            text.as_ptr().addr() - self.text.as_ptr().addr() + text.len()
        };
        let list: Outline<&RawValue> = ron::from_str(&self.text)?;
        let rules: Outline<Vec<&RawValue>> = ron::from_str(&self.text)?;
        Ok((rules.rules.last().map(|rule| end(rule)), end(list.rules) - 1))
    }
}
