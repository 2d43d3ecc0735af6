//! YAML as people write it for hook managers, with anchors and merge keys. Every scalar is a string.

use std::collections::HashMap;
use std::str::Chars;

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};

const DEPTH: usize = 64;
/// Aliases of aliases multiply, so the size of the result is limited.
const SIZE: usize = 8 << 20;

struct Reader<'a> {
    events: Parser<Chars<'a>>,
    /// Each with its size.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

pub fn parse(text: &str) -> Option<Value> {
    Reader { events: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 }.value(0)?
}

impl Reader<'_> {
    /// `Some(None)` at the end of a list or table.
    fn value(&mut self, depth: usize) -> Option<Option<Value>> {
        let before = self.size;
        self.size += 16;
        let (value, anchor) =
            match self.events.next_token().ok().filter(|_| depth < DEPTH && before < SIZE)?.0 {
                Event::StreamStart | Event::DocumentStart => return self.value(depth + 1),
                Event::Scalar(text, _, anchor, _) => {
                    self.size += text.len();
                    (text.into(), anchor)
                }
                Event::Alias(anchor) => {
                    let (value, size) = self.anchors.get(&anchor)?;
                    self.size += size;
                    return Some(Some(value.clone()));
                }
                Event::SequenceStart(anchor, _) => {
                    let mut items = Vec::new();
                    while let Some(item) = self.value(depth + 1)? {
                        items.push(item);
                    }
                    (items.into(), anchor)
                }
                Event::MappingStart(anchor, _) => {
                    let mut table = Map::new();
                    while let Some(key) = self.value(depth + 1)? {
                        match (key.as_str()?, self.value(depth + 1)??) {
                            ("<<", Value::Object(merged)) => {
                                merged.into_iter().for_each(|(key, it)| {
                                    table.entry(key).or_insert(it);
                                })
                            }
                            (key, value) => drop(table.insert(key.into(), value)),
                        }
                    }
                    (table.into(), anchor)
                }
                _ => return Some(None),
            };
        if anchor != 0 {
            self.anchors.insert(anchor, (Value::clone(&value), self.size - before));
        }
        Some(Some(value))
    }
}
