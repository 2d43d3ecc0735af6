//! Rules for exact files, and adding them to a file that a person wrote.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn file(text: &str) -> RuleFile {
    RuleFile::new(Path::new("rules.ron"), text.into()).unwrap()
}

fn rule(path: impl AsRef<[u8]>) -> StandingRule {
    StandingRule { path: RelPath::new(path).unwrap(), executable: false }
}

fn policy_with(text: &str, rule: &StandingRule) -> (String, Policy) {
    let file = file(text).with_rules([rule].into_iter()).unwrap();
    (file.text.clone(), Policy::new(&Options::default(), &[file], None).unwrap())
}

const HOLD_ALL: &str =
    r#"(version: 1, rules: [(id: "a", globs: ["*"], verdict: hold, reason: "")])"#;

#[test]
fn a_rule_covers_one_spelling_and_no_wider_shape() {
    let shapes = [Shape::FILE, Shape { kind: Kind::File, mode: 0o755 }, Shape::SYMLINK, Shape::DIR];
    for (executable, expected) in
        [(false, [true, false, false, false]), (true, [true, true, false, false])]
    {
        let rule = StandingRule { executable, ..rule("Makefile") };
        let (_, policy) = policy_with(HOLD_ALL, &rule);
        let passes = |shape| policy.judge(&rule.path, shape, &project()).verdict() == Verdict::Pass;
        assert_eq!(shapes.map(passes), expected);
        for other in ["makefile", "a/Makefile", "Makefile.", "Makefile/a"] {
            expect(&policy, &project(), &[(other, "hold")]);
        }
    }
}

#[test]
fn adding_a_rule_keeps_the_text_around_it() {
    let own = r#"(id: "a", globs: ["[]]"], verdict: hold, reason: "]),")"#;
    for text in [
        "(version: 1, rules: [])".into(),
        "// ]\nRules(rules: [ /* ] */ ] /* ] */, version: 1) // ]\n".into(),
        format!("(version: 1, rules: [{own}])"),
        format!("(version: 1, rules: [{own} // no comma, ]\n] // ]\n)"),
        format!(
            "#![enable(implicit_some)]\r\n(version: 1, rules: [\r\n{own}, // mine\r\n],\r\n)\r\n"
        ),
    ] {
        let rule = rule("Makefile");
        let (new, policy) = policy_with(&text, &rule);
        expect(&policy, &project(), &[("Makefile", "pass")]);
        let bare = |text: &str| text.replace([' ', '\r', '\n', ','], "");
        let rest: String = new.lines().filter(|it| it.trim() != rule.to_string()).collect();
        assert_eq!(bare(&rest), bare(&text));
        assert_eq!(new.contains("\r\n"), !new.replace("\r\n", "").contains('\n'), "{new:?}");
    }
}

#[test]
fn a_file_is_not_taken_past_its_limit() {
    let text = format!("(version: 1, rules: []) //{}\n", "x".repeat(RuleFile::LIMIT as usize - 40));
    let error = file(&text).with_rules([rule("Makefile")].iter()).unwrap_err();
    assert!(error.message.contains("at most"), "{error}");
}

#[test]
fn files_go_only_with_pass_and_with_no_globs() {
    for fields in [
        r#"files: ["a"], verdict: hold"#,
        r#"files: ["a"], globs: ["b"], verdict: pass"#,
        r#"files: ["a"], beside: ["b"], verdict: pass"#,
        r#"globs: ["a"], executable: true, verdict: pass"#,
    ] {
        let text = format!(r#"(version: 1, rules: [(id: "a", {fields}, reason: "")])"#);
        let error = Policy::new(&Options::default(), &[file(&text)], None).err().unwrap();
        assert!(error.message.contains("`files`"), "{error}");
    }
}

fn name() -> impl Strategy<Value = Vec<u8>> {
    let bytes = &b"aAx5c*?[]{},!\\\"' \n\r\t\x1b\x7f\xe9\xc3\xa9\xe2\x80\xae:)#"[..];
    prop::collection::vec(prop::sample::select(bytes), 1..10)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_name_passes_itself_and_no_other(name in name(), other in name()) {
        let saved = rule(&name);
        let (text, policy) = policy_with(HOLD_ALL, &saved);
        prop_assert_eq!(text.lines().count(), 3);
        for probe in [name.to_ascii_lowercase(), other, name.clone()] {
            let verdict = policy.judge(&rule(&probe).path, Shape::FILE, &project()).verdict();
            prop_assert_eq!(verdict == Verdict::Pass, probe == name);
        }
    }
}
