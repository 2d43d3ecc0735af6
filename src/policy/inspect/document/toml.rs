//! TOML. Dotted keys, inline tables and headers give the same tree.

use toml::de::{DeTable, DeValue};

use super::{MAX_DEPTH, Parsed, Value, line, repeated, text, too_deep};

pub fn parse_toml(bytes: &[u8]) -> Parsed {
    let text = text(bytes)?;
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let line = line(text, span.start);
        match (error.message(), text.get(span)) {
            ("duplicate key", Some(key)) => repeated(key, line),
            (message, _) => format!("line {line}: {message}"),
        }
    })?;
    convert(DeValue::Table(table.into_inner()), 0)
}

fn convert(value: DeValue, depth: usize) -> Parsed {
    Ok(match value {
        DeValue::Array(_) | DeValue::Table(_) if depth == MAX_DEPTH => return Err(too_deep()),
        DeValue::Boolean(it) => Value::Bool(it),
        DeValue::Integer(it) => Value::Number(it.to_string()),
        DeValue::Float(it) => Value::Number(it.to_string()),
        DeValue::Datetime(it) => Value::Number(it.to_string()),
        DeValue::String(it) => Value::String(it.into()),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| convert(item.into_inner(), depth + 1));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                Ok((key.into_inner().into(), convert(value.into_inner(), depth + 1)?))
            });
            Value::Table(entries.collect::<Result<_, String>>()?)
        }
    })
}
