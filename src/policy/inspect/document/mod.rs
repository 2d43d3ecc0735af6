//! JSON, JSONC, TOML and YAML as one kind of tree. What two parsers could read differently, such as
//! a duplicate key, is an error. A BOM and CRLF are not.

mod json;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::fmt;

pub use self::json::{parse_json, parse_jsonc};
pub use self::toml::parse_toml;
pub use self::yaml::parse_yaml;

/// How far lists and tables may nest.
const MAX_DEPTH: usize = 64;

/// In the file's order, which `==` ignores.
pub type Table = indexmap::IndexMap<String, Value>;

/// The error says what is wrong and where. It quotes the file, so it needs escaping.
pub type Parsed = Result<Value, String>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Null,
    Bool(bool),
    /// A number or a date, as written.
    Number(String),
    String(String),
    List(Vec<Value>),
    Table(Table),
}

impl Value {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_table()?.get(key)
    }

    pub fn at<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Option<&Self> {
        keys.into_iter().try_fold(self, Self::get)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Nothing, unless it is a list.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Nothing, unless it is a table.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.as_table().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    /// As `==`, and every table has its keys in the same order.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_identical(b))
            }
            (Self::Table(a), Self::Table(b)) => {
                a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.is_identical(b))
            }
            _ => self == other,
        }
    }
}

/// On one line, much like JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: Vec<String>| parts.join(", ");
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(it) => write!(f, "{it}"),
            Self::Number(it) => f.write_str(it),
            Self::String(it) => write!(f, "{}", serde_json::Value::from(it.as_str())),
            Self::List(items) => {
                write!(f, "[{}]", joined(items.iter().map(Self::to_string).collect()))
            }
            Self::Table(_) => {
                let entry = |(key, value)| format!("{}: {value}", serde_json::Value::from(key));
                write!(f, "{{{}}}", joined(self.entries().map(entry).collect()))
            }
        }
    }
}

/// The text after any BOM, unless tools could disagree about where it or one of its lines ends.
pub fn text(bytes: &[u8]) -> Result<&str, String> {
    let bytes = bytes.strip_prefix(super::BOM).unwrap_or(bytes);
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("line {} is not UTF-8", line(bytes, error.valid_up_to())))?;
    let is_odd = |&(at, c): &(usize, char)| match c {
        '\r' => bytes.get(at + 1) != Some(&b'\n'),
        '\n' | '\t' => false,
        _ => c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
    };
    match text.char_indices().find(is_odd) {
        Some((at, c)) => {
            Err(format!("line {} has the character U+{:04X}", line(bytes, at), c as u32))
        }
        None => Ok(text),
    }
}

fn line(text: impl AsRef<[u8]>, offset: usize) -> usize {
    text.as_ref().iter().take(offset).filter(|&&b| b == b'\n').count() + 1
}

fn too_deep() -> String {
    format!("it nests more than {MAX_DEPTH} levels deep")
}

fn repeated(key: &str, line: usize) -> String {
    format!("line {line} repeats the key `{key}`")
}
