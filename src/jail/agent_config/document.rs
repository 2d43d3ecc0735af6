//! A settings file as a tree of values, whatever its syntax.
//!
//! Keys keep their order, because in some agents' permissions the last match wins. Comments are
//! dropped, because people comment their old tokens out.

use std::path::Path;

use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use yaml_rust2::{Event, Yaml, YamlLoader};

/// The lists that are sets of rules. Any other list, such as a command's arguments, is one value.
const SETS: &str = "additionalDirectories allow allowed ask deny disabled exclude excluded \
    disabledMcpServers enabledMcpjsonServers disabledMcpjsonServers";
/// The key of the table in which the `toml` crate hands over a date.
const TOML_DATE: &str = "$__toml_private_datetime";
const DEEPEST: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Flag(bool),
    Number(serde_json::Number),
    Text(String),
    List(Vec<Value>),
    Table(Table),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table(pub IndexMap<String, Value>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
    Yaml,
}

impl Syntax {
    pub fn of(name: &Path) -> Option<Self> {
        match &*name.extension()?.to_str()?.to_lowercase() {
            "json" | "jsonc" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// The error says where the mistake is and quotes nothing, since that could be a token.
    pub fn parse(self, bytes: &[u8]) -> Result<Table, String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
        let text = text.trim_start_matches('\u{feff}');
        let value = match self {
            Self::Json => serde_json::from_str(text).or_else(|_| json_with_comments(text))?,
            Self::Toml => toml::from_str(text).map_err(|error| {
                let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
                let line = before.split(|&byte| byte == b'\n').count();
                format!("it is not valid TOML at line {line}")
            })?,
            Self::Yaml => yaml(text)?,
        };
        match value {
            Value::Null => Ok(Table::default()),
            Value::Table(table) if table.depth() <= DEEPEST => Ok(table),
            Value::Table(_) => Err(format!("it is nested more than {DEEPEST} deep")),
            _ => Err("it is not a table of settings".into()),
        }
    }

    pub fn write(self, table: &Table) -> Result<Vec<u8>, String> {
        let text = match self {
            // JSON is YAML too.
            Self::Json | Self::Yaml => {
                serde_json::to_string_pretty(table).map_err(|error| error.to_string())? + "\n"
            }
            Self::Toml => toml::to_string(table).map_err(|error| error.to_string())?,
        };
        Ok(text.into())
    }
}

fn json_with_comments(text: &str) -> Result<Value, String> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        let (line, column) = (error.line_display(), error.column_display());
        format!("it is not valid JSON at line {line}, column {column}")
    })
}

fn yaml(text: &str) -> Result<Value, String> {
    let invalid = |error: yaml_rust2::ScanError| {
        format!("it is not valid YAML at line {}", error.marker().line())
    };
    // The loader recurses and expands aliases without a limit, so the events are checked first.
    let (mut events, mut depth) = (yaml_rust2::parser::Parser::new_from_str(text), 0);
    loop {
        match events.next_token().map_err(invalid)?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err("it has a YAML alias".into()),
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
    }
    let documents = YamlLoader::load_from_str(text).map_err(invalid)?;
    documents.into_iter().next().map_or(Ok(Value::Null), from_yaml)
}

fn from_yaml(node: Yaml) -> Result<Value, String> {
    let entry = |(key, value): (Yaml, Yaml)| {
        let key = key.into_string().ok_or("it has a key that is not text")?;
        Ok::<_, String>((key, from_yaml(value)?))
    };
    Ok(match node {
        Yaml::Boolean(flag) => Value::Flag(flag),
        Yaml::Integer(number) => Value::Number(number.into()),
        Yaml::Real(text) => text.parse().map_or(Value::Text(text), Value::Number),
        Yaml::String(text) => Value::Text(text),
        Yaml::Array(list) => {
            Value::List(list.into_iter().map(from_yaml).collect::<Result<_, _>>()?)
        }
        Yaml::Hash(map) => {
            Value::Table(Table(map.into_iter().map(entry).collect::<Result<_, _>>()?))
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    })
}

impl Value {
    fn depth(&self) -> usize {
        match self {
            Self::List(list) => 1 + list.iter().map(Self::depth).max().unwrap_or(0),
            Self::Table(table) => table.depth(),
            _ => 0,
        }
    }
}

impl Table {
    fn depth(&self) -> usize {
        1 + self.0.values().map(Value::depth).max().unwrap_or(0)
    }

    /// Takes out all that is as `base` has it.
    pub fn subtract(&mut self, base: &Self) {
        self.0.retain(|key, own| match (own, base.0.get(key)) {
            (Value::Table(own), Some(Value::Table(base))) => {
                own.subtract(base);
                !own.0.is_empty()
            }
            (Value::List(own), Some(Value::List(base))) if is_set(key, base) => {
                own.retain(|element| !base.contains(element));
                !own.is_empty()
            }
            (own, base) => Some(&*own) != base,
        });
    }

    /// Lays `upper` over this table. Its values win, and its keys come last.
    pub fn overlay(&mut self, upper: &Self) {
        for (key, upper) in &upper.0 {
            let merged = match (self.0.shift_remove(key), upper) {
                (Some(Value::Table(mut own)), Value::Table(upper)) => {
                    own.overlay(upper);
                    Value::Table(own)
                }
                (Some(Value::List(mut own)), Value::List(upper)) if is_set(key, upper) => {
                    own.retain(|element| !upper.contains(element));
                    Value::List([upper.clone(), own].concat())
                }
                _ => upper.clone(),
            };
            self.0.insert(key.clone(), merged);
        }
    }
}

/// A list of tables, such as hooks, is a set too.
fn is_set(key: &str, list: &[Value]) -> bool {
    SETS.split(' ').any(|set| set == key) || matches!(list.first(), Some(Value::Table(_)))
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let Some(Value::Text(date)) = self.0.get(TOML_DATE)
            && let Ok(date) = date.parse::<toml::value::Datetime>()
        {
            return date.serialize(to);
        }
        to.collect_map(&self.0)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Table {
    type Value = Self;

    fn expecting(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.0.insert(key, value);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Table {
        Syntax::Json.parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn every_spelling_gives_the_same_table() {
        let expected = json(r#"{"b": [1, "x"], "a": {"c": true}}"#);
        for (syntax, text) in [
            (
                Syntax::Json,
                "\u{feff}// old\r\n{\"b\": [1, \"x\",], /* */ \"a\": {\"c\": true}}\r\n",
            ),
            (Syntax::Toml, "\u{feff}b = [1, 'x'] # old\r\n[a]\r\nc = true\r\n"),
            (Syntax::Yaml, "\u{feff}b: [1, x] # old\r\na:\r\n  c: true\r\n"),
        ] {
            let table = syntax.parse(text.as_bytes()).unwrap();
            assert_eq!(table, expected);
            assert_eq!(table.0.keys().collect::<Vec<_>>(), ["b", "a"]);
            assert_eq!(syntax.parse(&syntax.write(&table).unwrap()).unwrap(), expected);
            assert_eq!(syntax.parse(b""), Ok(Table::default()));
        }
        let dated = Syntax::Toml.parse(b"on = 2026-01-02\n").unwrap();
        assert_eq!(Syntax::Toml.write(&dated).unwrap(), b"on = 2026-01-02\n");
    }

    #[test]
    fn hostile_files_are_refused() {
        assert!(Syntax::Json.parse("[".repeat(100_000).as_bytes()).is_err());
        assert!(Syntax::Toml.parse(format!("a = {}", "[".repeat(100_000)).as_bytes()).is_err());
        assert!(Syntax::Yaml.parse("- ".repeat(100_000).as_bytes()).is_err());
        assert!(Syntax::Yaml.parse(b"a: &a [1]\nb: *a").is_err());
    }

    #[test]
    fn the_users_edits_win_and_the_agents_additions_stay() {
        let base = json(r#"{"deny": ["a", "b"], "gone": 1, "args": ["x"], "rule": {"*": "deny"}}"#);
        let mut own = json(
            r#"{"deny": ["b", "c"], "gone": 1, "args": ["y"], "rule": {"*": "deny", "rm": "allow"}}"#,
        );
        own.subtract(&base);
        own.overlay(&json(r#"{"deny": ["a"], "args": ["x"], "rule": {"*": "deny"}}"#));
        assert_eq!(
            serde_json::to_string(&own).unwrap(),
            r#"{"deny":["a","c"],"args":["x"],"rule":{"rm":"allow","*":"deny"}}"#
        );
    }
}
