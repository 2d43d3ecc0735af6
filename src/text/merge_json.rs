//! Merges two versions of a JSON file key by key. Two settings that are each added at the end of an
//! object are on the same line, and still have nothing to do with each other.

use indexmap::IndexMap;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};

/// In bytes. Adding or removing a key takes as long as its object is.
const LIMIT: usize = 64 << 10;
const BOM: &str = "\u{feff}";

/// The later text, with the earlier one's edits to its keys. `None` if they are no JSON objects, if
/// both change one value, or if the earlier one changes a comment.
pub fn by_keys(base: &[u8], earlier: &[u8], later: &[u8]) -> Option<Vec<u8>> {
    let bom = if later.starts_with(BOM.as_bytes()) { BOM } else { "" };
    let (base, earlier, later) = (parse(base)?, parse(earlier)?, parse(later)?);
    let earlier_comments = comments(earlier.children());
    if earlier_comments != comments(base.children())
        && earlier_comments != comments(later.children())
        || base.value().is_some() && base.object_value().is_none()
    {
        return None;
    }
    apply(base.object_value().as_ref(), &earlier.object_value()?, &later.object_value()?)?;
    Some(format!("{bom}{later}").into())
}

fn parse(text: &[u8]) -> Option<CstRootNode> {
    if text.len() > LIMIT {
        return None;
    }
    let text = str::from_utf8(text).ok()?.trim_start_matches(BOM);
    // Half-typed text must not pass for JSON.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).ok()
}

fn comments(mut nodes: Vec<CstNode>) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(node) = nodes.pop() {
        found.extend(node.as_comment().map(|comment| comment.raw_value()));
        nodes.extend(node.children());
    }
    found
}

/// In their order. `None` if a key is there twice.
fn properties(object: &CstObject) -> Option<IndexMap<String, CstObjectProp>> {
    let (all, mut by_key) = (object.properties(), IndexMap::new());
    let is_new = |one: CstObjectProp| Some(by_key.insert(one.decoded_name()?, one).is_none());
    all.into_iter().map(is_new).all(|is_new| is_new == Some(true)).then_some(by_key)
}

/// Makes the edits in `later` that lead from `base` to `earlier`.
fn apply(base: Option<&CstObject>, earlier: &CstObject, later: &CstObject) -> Option<()> {
    let all =
        [base.map_or(Some(IndexMap::new()), properties)?, properties(earlier)?, properties(later)?];
    let removed = all[0].keys().filter(|key| !all[1].contains_key(*key));
    for key in all[1].keys().chain(removed) {
        let nodes = all.each_ref().map(|object| object.get(key)?.value());
        let [in_base, in_earlier, in_later] =
            nodes.each_ref().map(|node| node.as_ref().map(CstNode::to_serde_value));
        if in_earlier == in_base || in_earlier == in_later {
            continue;
        }
        let objects = nodes.each_ref().map(|node| node.as_ref()?.as_object());
        match (&objects, &nodes[1], all[2].get(key).cloned()) {
            ([base, Some(earlier), Some(later)], ..) if base.is_some() || in_base.is_none() => {
                apply(base.as_ref(), earlier, later)?;
            }
            _ if in_later != in_base => return None,
            (_, Some(value), Some(property)) => property.set_value(copy(value)?),
            (_, Some(value), None) => drop(later.append(key, copy(value)?)),
            (_, None, property) => property?.remove(),
        }
    }
    Some(())
}

/// `None` if the value has a comment, which a copy would lack.
fn copy(node: &CstNode) -> Option<CstInputValue> {
    if node.children().iter().any(CstNode::is_comment) {
        return None;
    }
    if let Some(object) = node.as_object() {
        let pair = |(key, one): (String, CstObjectProp)| Some((key, copy(&one.value()?)?));
        let pairs = properties(&object)?.into_iter().map(pair);
        return pairs.collect::<Option<_>>().map(CstInputValue::Object);
    }
    if let Some(array) = node.as_array() {
        return array.elements().iter().map(copy).collect::<Option<_>>().map(CstInputValue::Array);
    }
    Some(match node.to_serde_value()? {
        serde_json::Value::Null => CstInputValue::Null,
        serde_json::Value::Bool(value) => CstInputValue::Bool(value),
        serde_json::Value::String(text) => CstInputValue::String(text),
        _ => CstInputValue::Number(node.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: &str, earlier: &str, later: &str) -> Option<String> {
        let merged = by_keys(base.as_bytes(), earlier.as_bytes(), later.as_bytes())?;
        Some(String::from_utf8(merged).unwrap())
    }

    #[test]
    fn two_settings_of_a_new_file_are_both_kept() {
        let merged = merged("", "{\n    \"a\": 1.50\n}", "{\n    \"b\": true\n}").unwrap();
        assert_eq!(merged, "{\n    \"b\": true,\n    \"a\": 1.50\n}");
    }

    #[test]
    fn nested_keys_comments_a_bom_and_crlf_stay() {
        let file = |keys: &str| {
            let lines = format!("{BOM}{{\n  // Why.\n  \"s\": {{\n    {keys}\n  }}\n}}\n");
            lines.replace('\n', "\r\n")
        };
        let base = file("\"old\": 1,\n    \"x\": 1");
        let earlier = file("\"x\": [\"\\\"\"]");
        let later = file("\"old\": 1,\n    \"x\": 1,\n    \"y\": 2");
        let both = file("\"x\": [\"\\\"\"],\n    \"y\": 2");
        assert_eq!(merged(&base, &earlier, &later).unwrap(), both);
    }

    #[test]
    fn what_would_lose_an_edit_is_not_merged() {
        for (base, earlier, later) in [
            (r#"{"a":1}"#, r#"{"a":2}"#, r#"{"a":3}"#),
            (r#"{"a":1}"#, "{}", r#"{"a":3}"#),
            (r#"{"a":[1]}"#, r#"{"a":[1,2]}"#, r#"{"a":[1,3]}"#),
            ("{}", r#"{/* Why. */"a":1}"#, r#"{"b":1}"#),
            ("{}", r#"{"a":1,"a":2}"#, r#"{"b":1}"#),
            ("{}", r#"{"a":1 "c"}"#, r#"{"b":1}"#),
            ("[]", r#"{"a":1}"#, r#"{"b":1}"#),
        ] {
            assert_eq!(merged(base, earlier, later), None, "{earlier} {later}");
        }
    }
}
