use super::*;

type Parse = fn(&[u8]) -> Parsed;

#[test]
fn every_format_gives_the_same_tree_whatever_its_bom_and_line_ends() {
    let texts: [(Parse, &str); 4] = [
        (parse_json, "{\"\\u0061\": {\"b\": [\"c\"]}}\n"),
        (parse_jsonc, "// one\n{\"a\": /* two */ {\"b\": [\"c\",],},}\n"),
        (parse_toml, "# one\na.'b' = [\n'c',\n]\n"),
        (parse_yaml, "# one\na:\n  b: [c]\n"),
    ];
    for (parse, text) in texts {
        for text in [text.to_string(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(parse(text.as_bytes()).unwrap().to_string(), r#"{"a": {"b": ["c"]}}"#);
        }
    }
}

#[test]
fn what_parsers_could_read_differently_is_an_error_that_says_where() {
    let deep = format!("{}{}", "[".repeat(65), "]".repeat(65));
    let deep_toml = format!("a = {deep}");
    let cases: [(Parse, &[u8], &str); 18] = [
        (parse_json, b"{\"a\": 1,\n\"\\u0061\": 2}", "line 2 repeats the key `a`"),
        (parse_toml, b"a = 1\na = 2", "line 2 repeats the key `a`"),
        (parse_yaml, b"a: 1\n'a': 2", "line 2 repeats the key `a`"),
        (parse_json, b"{\"a\": 1,}", "line 1: "),
        (parse_json, b"// a\n{}", "line 1: "),
        (parse_json, b"", "it is empty"),
        (parse_jsonc, b"{} {}", "line 1: "),
        (parse_jsonc, b"{\"a\": \"b\n\"}", "line 1"),
        (parse_jsonc, "{// a\u{2028}\"b\": 1\n}".as_bytes(), "line 1 has the character U+2028"),
        (parse_jsonc, "{\n\u{a0}}".as_bytes(), "line 2 has a space that is not ASCII"),
        (parse_toml, b"# a\rb = 1", "line 1 has the character U+000D"),
        (parse_toml, b"\n# \xe9", "line 2 is not UTF-8"),
        (parse_yaml, b"a: &x 1\nb: *x", "line 1 has an anchor"),
        (parse_yaml, b"<<: {a: 1}", "line 1 has a key that is not plain"),
        (parse_yaml, b"a: 1\n---\nb: 1", "line 2 starts a second document"),
        (parse_json, deep.as_bytes(), "it nests more than 64"),
        (parse_yaml, deep.as_bytes(), "it nests more than 64"),
        (parse_toml, deep_toml.as_bytes(), "it nests more than 64"),
    ];
    for (parse, text, error) in cases {
        let found = parse(text).unwrap_err();
        assert!(found.starts_with(error), "{}: {found}", text.escape_ascii());
    }
}
