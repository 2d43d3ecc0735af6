//! No edit outside the allowlist is inert. What counts as outside is written here a second time,
//! apart from `rules/`, and the documents are written by another library than reads them.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::tests::inspector;
use crate::path::RelPath;

struct Kind {
    path: &'static str,
    start: Value,
    /// Places that may change, each with a harmless value. Places are keys with `/` between them.
    inert: Vec<(&'static str, Value)>,
    /// Places that may not, whatever the value.
    active: &'static str,
}

fn kinds() -> Vec<Kind> {
    vec![
        Kind {
            path: "package.json",
            start: json!({"name": "a", "scripts": {"test": "b"}, "dependencies": {"c": "1"}}),
            inert: vec![
                ("version", json!("2.0.0")),
                ("keywords", json!(["a"])),
                ("author/name", json!("A")),
                ("repository/url", json!("https://example.com/a")),
                ("engines/node", json!(">=20")),
            ],
            active: "name scripts scripts/test scripts/version scripts/postinstall bin main exports \
                type dependencies/c dependencies/version devDependencies/d overrides pnpm volta \
                packageManager workspaces config/description gypfile prettier engines/runtime Version",
        },
        Kind {
            path: "pyproject.toml",
            start: json!({"project": {"name": "a", "dependencies": ["b"]}}),
            inert: vec![
                ("project/version", json!("2.0")),
                ("project/readme", json!("README.md")),
                ("project/license/text", json!("MIT")),
                ("tool/ruff/lint/select", json!(["E"])),
                ("tool/black/line-length", json!(100)),
            ],
            active: "project/name project/dependencies project/scripts/version project/dynamic \
                build-system/requires tool/uv tool/poetry tool/hatch/version tool/mypy/plugins \
                tool/ruff/extend tool/isort/formatter tool/pytest dependency-groups/dev version",
        },
        Kind {
            path: "Cargo.toml",
            start: json!({"package": {"name": "a"}, "dependencies": {"b": {"version": "1"}}}),
            inert: vec![
                ("package/version", json!("2.0.0")),
                ("package/authors", json!(["A"])),
                ("lints/clippy/all", json!("warn")),
                ("profile/release/lto", json!(true)),
            ],
            active: "package/name package/build package/links package/workspace package/metadata \
                lib lib/proc-macro dependencies/b/version build-dependencies/c patch/crates-io/b \
                workspace workspace/members features/default profile/dev/rustflags cargo-features",
        },
        Kind {
            path: ".vscode/settings.json",
            start: json!({"git.path": "git"}),
            inert: vec![
                ("editor.tabSize", json!(2)),
                ("[rust]/editor.rulers", json!([100])),
                ("files.eol", json!("auto")),
            ],
            active: "git.path eslint.runtime [rust]/editor.formatOnSave editor editor/tabSize \
                terminal.integrated.env.linux/editor.tabSize [rust]/[c]/editor.tabSize files.exclude",
        },
        Kind {
            path: "rust-toolchain.toml",
            start: json!({"toolchain": {"channel": "stable"}}),
            inert: vec![
                ("toolchain/channel", json!("beta")),
                ("toolchain/profile", json!("minimal")),
            ],
            active: "toolchain/path path channel",
        },
        Kind {
            path: "package-lock.json",
            start: json!({"packages": {"": {"name": "a"}, "node_modules": {"version": "1.0.0"}}}),
            inert: vec![("version", json!("2.0.0")), ("packages//version", json!("2.0.0"))],
            active: "name packages//name packages//dependencies/b packages/node_modules/version \
                packages/node_modules/resolved packages/new/version dependencies/b/version",
        },
    ]
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalars = vec![json!("1.0.0"), json!("warn"), json!("README.md"), json!(true), json!(7)];
    select(scalars).prop_recursive(2, 6, 2, |inner| {
        let key = select(vec!["version", "name", "url", "[]", ""]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..3).prop_map(|it| it.into_iter().collect()),
        ]
    })
}

/// Sets or removes the value at a place.
fn put(document: &mut Value, place: &str, value: Option<Value>) {
    let mut keys: Vec<_> = place.split('/').collect();
    let last = keys.pop().unwrap();
    let table = keys.into_iter().fold(document, |table, key| {
        table.as_object_mut().unwrap().entry(key).or_insert(json!({}))
    });
    match value {
        Some(value) => table[last] = value,
        None => drop(table.as_object_mut().unwrap().remove(last)),
    }
}

fn get<'a>(document: &'a Value, place: &str) -> Option<&'a Value> {
    place.split('/').try_fold(document, |table, key| table.get(key))
}

/// TOML with dotted keys down to `depth`, and inline tables below.
fn toml(table: &Value, above: &str, depth: usize) -> String {
    fn inline(value: &Value) -> String {
        let entry = |(key, value): (&String, _)| format!("{} = {}", json!(key), inline(value));
        match value {
            Value::Object(it) => {
                format!("{{{}}}", it.iter().map(entry).collect::<Vec<_>>().join(","))
            }
            Value::Array(it) => {
                format!("[{}]", it.iter().map(inline).collect::<Vec<_>>().join(","))
            }
            scalar => scalar.to_string(),
        }
    }
    let line = |(key, value): (&String, &Value)| match value.as_object() {
        Some(it) if depth > 0 && !it.is_empty() => {
            toml(value, &format!("{above}{}.", json!(key)), depth - 1)
        }
        _ => format!("{above}{} = {}\n", json!(key), inline(value)),
    };
    table.as_object().unwrap().iter().map(line).collect()
}

fn write(path: &str, document: &Value, style: usize) -> Vec<u8> {
    let text = match path.ends_with(".toml") {
        true => toml(document, "", style % 3),
        false if style.is_multiple_of(3) => document.to_string(),
        false => format!("{document:#}"),
    };
    let text = if style & 4 == 0 { text } else { text.replace("\"s", "\"\\u0073") };
    if style & 8 == 0 { text } else { format!("\u{feff}{}", text.replace('\n', "\r\n")) }.into()
}

fn runner() -> TestRunner {
    let rng_seed = RngSeed::Fixed(5);
    TestRunner::new(Config { cases: 400, rng_seed, failure_persistence: None, ..Config::default() })
}

/// One edit among harmless ones, which alone must be inert, so that no case passes by being unreadable.
fn never_inert<S: Strategy<Value = (String, Option<Value>)>>(edit: impl Fn(&Kind) -> S) {
    for kind in kinds() {
        let path = RelPath::new(kind.path).unwrap();
        let inspector = inspector(&path);
        let harmless = prop::sample::subsequence(kind.inert.clone(), 0..=kind.inert.len());
        let inputs = (harmless, edit(&kind), [0..16_usize, 0..16]);
        let outcome = runner().run(&inputs, |(harmless, (place, value), styles)| {
            let is_inert = |old: &Value, new: &Value| {
                let old = write(kind.path, old, styles[0]);
                inspector.is_inert(&path, Some(&old), &write(kind.path, new, styles[1]))
            };
            let mut new = kind.start.clone();
            harmless.into_iter().for_each(|(place, value)| put(&mut new, place, Some(value)));
            prop_assert!(is_inert(&kind.start, &new) && is_inert(&new, &kind.start));
            if get(&new, &place) != value.as_ref() {
                put(&mut new, &place, value);
                prop_assert!(!is_inert(&kind.start, &new) && !is_inert(&new, &kind.start));
            }
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{}: {error}", kind.path));
    }
}

#[test]
fn no_edit_to_a_key_that_acts_is_inert() {
    never_inert(|kind| {
        let places: Vec<_> = kind.active.split_whitespace().map(String::from).collect();
        (select(places), prop::option::weighted(0.8, any_value()))
    });
}

#[test]
fn no_unknown_key_is_inert_in_any_table() {
    never_inert(|kind| {
        // Lints and profiles may have any name.
        let is_free = |place: &str| place.starts_with("lints") || place.starts_with("profile");
        let places = kind.inert.iter().map(|it| it.0).filter(|it| !is_free(it));
        let places: Vec<_> = places.collect();
        let key = "[a-z]{0,8}[ .$_][a-z]{0,3}[A-Z]{2}";
        (select(places), any::<Index>(), key, any_value()).prop_map(|(place, depth, key, value)| {
            let mut keys: Vec<_> = place.split('/').collect();
            keys.truncate(depth.index(keys.len()));
            keys.push(&key);
            (keys.join("/"), Some(value))
        })
    });
}

#[test]
fn no_allowed_key_takes_a_path_or_a_command() {
    never_inert(|kind| {
        let is_prose = |place: &&str| place.ends_with("name");
        let places = kind.inert.iter().map(|it| it.0).filter(|it| !is_prose(it));
        let start = select(vec!["", "1.0", "stable", "README.md", "https://example.com"]);
        let trick = select(vec!["\n/x", "; ./x", "$(./x)", "`./x`", " ../x", "\\..\\x", "\0/x"]);
        (select(places.map(String::from).collect::<Vec<_>>()), start, trick)
            .prop_map(|(place, start, trick)| (place, Some(json!(format!("{start}{trick}")))))
    });
}

#[test]
fn no_line_that_acts_is_inert_among_harmless_ones() {
    let kinds = [
        (
            ".gitattributes",
            r"(\*|\*\.c|a/b) (text|-text|eol=lf)|# [a-z]*|",
            r"[ \t]?\*( text)?[ \t](filter=a|diff=a|merge=a|-diff|binary|ident|x[a-z]{1,5})( text)?",
        ),
        (
            ".python-version",
            r"3\.[0-9]{1,2}|# [a-z]*|",
            r"[0-9.#]{0,3}(/|\.\.|\$|\\)[a-z0-9./]{0,5}",
        ),
        (
            ".tool-versions",
            r"(nodejs|python) [0-9]\.[0-9]|",
            r"nodejs (1 )?(path:|ref:|\.\./|\{\{)[a-z]{0,4}|x[a-z]{1,5} 1",
        ),
    ];
    for (name, harmless, active) in kinds {
        let path = RelPath::new(name).unwrap();
        let inspector = inspector(&path);
        let lines = || prop::collection::vec(harmless, 0..4);
        let inputs = (lines(), lines(), active, any::<Index>(), select(vec!["\n", "\r\n"]));
        let outcome = runner().run(&inputs, |(old, mut new, line, at, end)| {
            let is_inert = |old: &[String], new: &[String]| {
                inspector.is_inert(&path, Some(old.join("\n").as_bytes()), new.join(end).as_bytes())
            };
            prop_assert!(is_inert(&old, &new));
            new.insert(at.index(new.len() + 1), line);
            prop_assert!(!is_inert(&old, &new) && !is_inert(&new, &old));
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
