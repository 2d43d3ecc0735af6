//! The plain YAML that lock files are written in. Every scalar is a string.

use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};

use super::{MAX_DEPTH, Parsed, Table, Value, repeated, text, too_deep};

/// Anchors, aliases, tags, merge keys and a second document are errors.
pub fn parse_yaml(bytes: &[u8]) -> Parsed {
    let mut events = Events(Parser::new_from_str(text(bytes)?));
    let mut document = None;
    loop {
        match events.next()? {
            (Event::StreamStart | Event::DocumentEnd, _) => {}
            (Event::StreamEnd, _) => return Ok(document.unwrap_or(Value::Table(Table::new()))),
            (_, line) if document.is_some() => {
                return Err(format!("line {line} starts a second document"));
            }
            _ => document = events.value(0)?,
        }
    }
}

struct Events<'a>(Parser<Chars<'a>>);

impl Events<'_> {
    fn next(&mut self) -> Result<(Event, usize), String> {
        match self.0.next_token() {
            Ok((event, at)) => Ok((event, at.line())),
            Err(error) => Err(format!("line {}: {}", error.marker().line(), error.info())),
        }
    }

    /// `None` at the end of a list or a table.
    fn value(&mut self, depth: usize) -> Result<Option<Value>, String> {
        Ok(Some(match self.next()? {
            (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(None),
            (Event::Scalar(text, _, 0, None), _) => Value::String(text),
            _ if depth == MAX_DEPTH => return Err(too_deep()),
            (Event::SequenceStart(0, None), _) => {
                let items = std::iter::from_fn(|| self.value(depth + 1).transpose());
                Value::List(items.collect::<Result<_, _>>()?)
            }
            (Event::MappingStart(0, None), _) => self.table(depth + 1)?,
            (_, line) => return Err(format!("line {line} has an anchor, an alias or a tag")),
        }))
    }

    fn table(&mut self, depth: usize) -> Parsed {
        let mut table = Table::new();
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Value::Table(table)),
                (Event::Scalar(key, _, 0, None), line) if key != "<<" => (key, line),
                (_, line) => return Err(format!("line {line} has a key that is not plain text")),
            };
            if table.contains_key(&key) {
                return Err(repeated(&key, line));
            }
            table.insert(key, self.value(depth)?.unwrap_or(Value::Null));
        }
    }
}
