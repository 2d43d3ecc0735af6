//! The patterns of `rules/inspect/`, for keys and for values.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::policy::embedded;
use crate::policy::inspect::document::Value;

pub struct Grammar {
    source: String,
    compiled: OnceLock<Regex>,
}

static GRAMMARS: LazyLock<HashMap<String, Grammar>> = LazyLock::new(|| {
    let sources: HashMap<String, String> =
        ron::from_str(embedded::text("inspect/values.ron")).expect("embedded grammars are valid");
    let lazy = |(name, source)| (name, Grammar { source, compiled: OnceLock::new() });
    sources.into_iter().map(lazy).collect()
});

impl Grammar {
    fn named(text: &str) -> Result<&'static Self, String> {
        let name = text.strip_prefix('<').and_then(|it| it.strip_suffix('>'));
        name.and_then(|it| GRAMMARS.get(it)).ok_or_else(|| format!("no grammar is named {text}"))
    }

    fn matches(&self, text: &str) -> bool {
        let compile = || {
            let whole = RegexBuilder::new(&format!("^(?:{})$", self.source)).unicode(false).build();
            whole.expect("embedded grammars are valid")
        };
        self.compiled.get_or_init(compile).is_match(text.as_bytes())
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub enum Scalar {
    Boolean,
    Number,
    Text(&'static Grammar),
}

impl TryFrom<String> for Scalar {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "<boolean>" => Ok(Self::Boolean),
            "<number>" => Ok(Self::Number),
            name => Grammar::named(name).map(Self::Text),
        }
    }
}

impl Scalar {
    pub fn matches(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Boolean, Value::Bool(_)) => true,
            (Self::Number, Value::Number(text)) => text.parse::<i32>().is_ok(),
            (Self::Text(grammar), Value::String(text)) => grammar.matches(text),
            _ => false,
        }
    }
}

/// One step into a document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    Key(&'a str),
    /// Any item of a list.
    Item,
}

enum Part {
    AnyKey,
    Item,
    OneOf(Vec<String>),
    Like(&'static Grammar),
}

impl Part {
    fn matches(&self, step: Step) -> bool {
        match (self, step) {
            (Self::AnyKey, Step::Key(_)) | (Self::Item, Step::Item) => true,
            (Self::OneOf(keys), Step::Key(key)) => keys.iter().any(|it| it == key),
            (Self::Like(grammar), Step::Key(key)) => grammar.matches(key),
            _ => false,
        }
    }
}

/// A place in a document, written as keys with spaces between them. Each is `a|b`, a `<grammar>`,
/// `*` for any key or `[]` for any item of a list. One that ends in `?` may be left out.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Keys(Vec<(Part, bool)>);

impl TryFrom<String> for Keys {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let part = |word: &str| {
            let part = match word.trim_end_matches('?') {
                "*" => Part::AnyKey,
                "[]" => Part::Item,
                name if name.starts_with('<') => Part::Like(Grammar::named(name)?),
                keys => Part::OneOf(keys.split('|').map(Into::into).collect()),
            };
            Ok((part, word.ends_with('?')))
        };
        text.split_whitespace().map(part).collect::<Result<_, _>>().map(Self)
    }
}

impl Keys {
    pub fn matches(&self, steps: &[Step]) -> bool {
        follow(&self.0, steps, &|next| next.is_none())
    }

    /// Whether it goes on into a table at `steps`.
    pub fn enters_table(&self, steps: &[Step]) -> bool {
        follow(&self.0, steps, &|next| next.is_some_and(|it| !matches!(it, Part::Item)))
    }

    /// Whether it goes on into a list at `steps`.
    pub fn enters_list(&self, steps: &[Step]) -> bool {
        follow(&self.0, steps, &|next| matches!(next, Some(Part::Item)))
    }
}

/// Whether `steps` can be taken so that `accepts` holds for the part that comes next.
fn follow(parts: &[(Part, bool)], steps: &[Step], accepts: &dyn Fn(Option<&Part>) -> bool) -> bool {
    let Some(((part, is_optional), rest)) = parts.split_first() else {
        return steps.is_empty() && accepts(None);
    };
    let with_it = match steps.split_first() {
        Some((step, steps)) => part.matches(*step) && follow(rest, steps, accepts),
        None => accepts(Some(part)),
    };
    with_it || *is_optional && follow(rest, steps, accepts)
}

#[test]
fn every_grammar_compiles_and_refuses_a_line_break_before_a_command() {
    for (name, grammar) in GRAMMARS.iter() {
        assert!(!grammar.matches("1\ntouch marker"), "{name}");
    }
}

#[test]
fn classes_and_case_are_ascii_and_text_is_not() {
    let matches = |name, text| Grammar::named(name).unwrap().matches(text);
    assert!(matches("<email>", "a_b@c.test") && !matches("<email>", "aé@c.test"));
    assert!(matches("<license-file>", "LICENSE") && !matches("<license-file>", "licen\u{17f}e"));
    assert!(matches("<attributes-filter>", "é filteré") && !matches("<attributes>", "a\u{a0}text"));
    assert!(matches("<text>", "naïve 日本語") && !matches("<text>", "a\u{202e}"));
    assert!(!matches("<text>", "a\u{85}"));
}
