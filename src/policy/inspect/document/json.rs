//! JSON, and the dialect with comments and trailing commas that VS Code reads.

use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast, parse_to_ast};

use super::{MAX_DEPTH, Parsed, Table, Value, line, repeated, text, too_deep};

pub fn parse_json(bytes: &[u8]) -> Parsed {
    parse(text(bytes)?, false)?.ok_or_else(|| "it is empty".into())
}

/// A file with no value is an empty table.
pub fn parse_jsonc(bytes: &[u8]) -> Parsed {
    Ok(parse(text(bytes)?, true)?.unwrap_or(Value::Table(Table::new())))
}

fn parse(text: &str, is_jsonc: bool) -> Result<Option<Value>, String> {
    check_tokens(text)?;
    let options = ParseOptions {
        allow_comments: is_jsonc,
        allow_trailing_commas: is_jsonc,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(fault)?;
    parsed.value.map(|value| convert(text, value)).transpose()
}

fn fault(error: ParseError) -> String {
    format!("line {}: {}", error.line_display(), error.kind())
}

/// The parser takes a line break in a string and any Unicode space between tokens. VS Code ends the
/// string there and reads on, so it would see other settings.
fn check_tokens(text: &str) -> Result<(), String> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut end, mut depth) = (0, 0_usize);
    loop {
        let token = scanner.scan().map_err(fault)?;
        let start = if token.is_some() { scanner.token_start() } else { text.len() };
        if let Some(at) = text[end..start].find(|c: char| !c.is_ascii()) {
            return Err(format!("line {} has a space that is not ASCII", line(text, end + at)));
        }
        end = scanner.token_end();
        match token {
            None => return Ok(()),
            Some(Token::String(_)) if text[start..end].contains(['\n', '\t']) => {
                return Err(format!("line {} has a tab or ends in a string", line(text, start)));
            }
            Some(Token::OpenBrace | Token::OpenBracket) if depth == MAX_DEPTH => {
                return Err(too_deep());
            }
            Some(Token::OpenBrace | Token::OpenBracket) => depth += 1,
            Some(Token::CloseBrace | Token::CloseBracket) => depth = depth.saturating_sub(1),
            Some(_) => {}
        }
    }
}

fn convert(text: &str, value: ast::Value) -> Parsed {
    Ok(match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(it) => Value::Bool(it.value),
        ast::Value::NumberLit(it) => Value::Number(it.value.into()),
        ast::Value::StringLit(it) => Value::String(it.value.into()),
        ast::Value::Array(it) => {
            let items = it.elements.into_iter().map(|item| convert(text, item));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(it) => {
            let mut table = Table::new();
            for ast::ObjectProp { name, value, range } in it.properties {
                if table.insert(name.as_str().into(), convert(text, value)?).is_some() {
                    return Err(repeated(name.as_str(), line(text, range.start)));
                }
            }
            Value::Table(table)
        }
    })
}
