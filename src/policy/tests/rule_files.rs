//! The user's and the project's rule files: precedence and errors.

use std::path::Path;

use super::*;

const SAMPLE: &str = include_str!("../../../fixtures/rules.ron");

pub fn file(text: impl Into<Vec<u8>>) -> Result<RuleFile> {
    RuleFile::new(Path::new("my.ron"), text.into())
}

/// A file with one rule for each verdict and glob.
pub fn rules(rules: &[(&str, &str)]) -> RuleFile {
    let rule = |(n, (verdict, glob))| {
        format!("(id: \"r{n}\", globs: [\"{glob}\"], verdict: {verdict}, reason: \"\"),\n")
    };
    let rules: String = rules.iter().copied().enumerate().map(rule).collect();
    file(format!("(version: 1, rules: [\n{rules}])")).unwrap()
}

fn user(file: RuleFile) -> Result<Policy> {
    Policy::new(&Options::default(), &[file], None)
}

#[test]
fn a_secret_rule_must_gate_writes_and_rest_on_no_other_file() {
    let load = |fields: &str| {
        let text =
            format!(r#"(version: 1, rules: [(id: "a", globs: ["a/"], reason: "", {fields})])"#);
        Policy::new(&Options::default(), &[RuleFile { name: "r.ron".into(), text }], None)
    };
    let hides = |fields| load(fields).unwrap().hides_any();
    assert!(hides("verdict: deny, secret: true") && !hides("verdict: hold, untracked: true"));
    for fields in ["verdict: pass, secret: true", r#"verdict: hold, secret: true, beside: ["b"]"#] {
        let message = load(fields).err().unwrap().message;
        assert!(message.starts_with("r.ron:1:") && message.contains("has `secret`"), "{message}");
    }
}

#[test]
fn the_sample_works_however_it_was_saved() {
    for text in [SAMPLE.to_owned(), format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))] {
        expect(
            &user(file(text).unwrap()).unwrap(),
            &project(),
            &[
                ("a.level", "pass"),
                ("db/migrations/a.sql", "hold"),
                ("db/migrations/a.md", "pass"),
                ("x/db/migrations/a.sql", "pass"),
                ("node_modules/a.PEM", "deny"),
            ],
        );
    }
}

#[test]
fn later_rules_and_later_files_win() {
    let first = rules(&[("deny", "*.a"), ("hold", "src"), ("pass", "src/gen/")]);
    let options = Options { rules: vec![rules(&[("pass", "*.a")])], ..Options::default() };
    let policy = Policy::new(&options, &[first], None).unwrap();
    expect(&policy, &project(), &[("x.a", "pass"), ("src/a.rs", "hold"), ("src/gen/a.x", "pass")]);
}

#[test]
fn a_tree_stays_whole_unless_a_rule_names_its_root() {
    let file =
        rules(&[("hold", "*.js"), ("pass", "docs/"), ("pass", ".next/"), ("private", "out")]);
    expect(
        &user(file).unwrap(),
        &project(),
        &[
            ("node_modules/a.js", "private node_modules"),
            ("docs/.venv/bin/pip", "hold docs/.venv"),
            (".next/a", "pass"),
            ("out/out/docs/a", "private out"),
        ],
    );
}

#[test]
fn rules_in_the_project_only_tighten() {
    let load = |it: &[_]| {
        Policy::new(&Options::default(), &[rules(&[("pass", "*.ron")])], Some(&rules(it)))
    };
    let policy =
        load(&[("deny", "a.md"), ("hold", "*.md"), ("hold", "node_modules"), ("hold", "HEAD")])
            .unwrap();
    expect(
        &policy,
        &project(),
        &[
            ("a.md", "deny"),
            ("b.md", "hold"),
            ("node_modules/a", "private node_modules"),
            (".holdfs.ron", "hold"),
        ],
    );
    assert_eq!(policy.inspect(judge(&policy, &project(), ".git/HEAD").rule()), None);
    expect(&load(&[("private", "*.ron")]).unwrap(), &project(), &[(".holdfs.ron", "hold")]);
    let message = load(&[("pass", "*.sh")]).err().unwrap().message;
    assert!(message.starts_with("my.ron:2:7: ") && message.contains("only tighten"), "{message}");
}

#[test]
fn a_broken_file_names_the_place_and_the_cause() {
    let cases = [
        ("version: 1", "version: 2", 3, "version 1, not 2"),
        ("\"*.level\"", "\"[.level\"", 7, "bad glob"),
        ("\"*.level\"", "\"a\\\\b\"", 7, "separate names with /"),
        ("verdict: pass", "verdict: allow", 8, "allow"),
        ("except:", "exclude:", 15, "exclude"),
        ("id: \"migrations\"", "id: \"game-levels\"", 13, "earlier rule"),
        ("castle.level", "castle.map", 6, "does not match its example"),
        ("README.md", "README.sql", 13, "matches its counter-example"),
        ("real:", "exists:", 30, "exists"),
    ];
    for (from, to, line, cause) in cases {
        let message = user(file(SAMPLE.replace(from, to)).unwrap()).err().unwrap().message;
        assert!(message.starts_with(&format!("my.ron:{line}:")), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_fault_that_cannot_be_seen_is_named() {
    let cases = [
        ("", "1:1: the file is empty"),
        ("\u{feff} \r\n", "1:1: the file is empty"),
        ("// Mine\r(version: 1, rules: [])\r", "1:8: the file has CR-only line ends"),
        ("(version: 1, rules: [\n// Mine\r(lost)\n])", "2:8: the file has CR-only line ends"),
        ("(\n\x1b[32mversion\x1b[0m: 1, rules: [])", "2:1: the file has terminal colour codes"),
    ];
    for (text, message) in cases {
        assert_eq!(user(file(text).unwrap()).err().unwrap().message, format!("my.ron:{message}"));
    }
    let typo = user(file("(version: 1, rulez: [])\r\n").unwrap()).err().unwrap();
    assert!(typo.message.contains("rulez"), "{typo}");
}

#[test]
fn other_encodings_and_huge_files_are_refused() {
    assert_eq!(file(b"(\n \xff").unwrap_err().message, "my.ron:2:2: the file is not UTF-8");
    assert!(RuleFile::read(Path::new("/dev/zero")).unwrap_err().message.contains("at most"));
}
