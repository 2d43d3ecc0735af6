//! Which rules have an inspector, and what each accepts.

use super::*;

fn inspector(policy: &Policy, path: &str) -> Option<Inspector> {
    policy.inspect(judge(policy, &project(), path).rule())
}

#[test]
fn nothing_is_inspected_elsewhere_or_under_hold_all() {
    assert_eq!(inspector(&standard(), "docs/config"), None);
    assert_eq!(inspector(&standard(), "sub/.git/config"), None);
    let hold_all = with_options(Options { hold_all: true, ..Options::default() });
    assert_eq!(inspector(&hold_all, ".git/config"), None);
}

#[test]
fn only_comments_and_blank_lines_are_inert_among_exclusions() {
    let is_inert = |path, old: Option<&str>, new: &str| {
        let inspector = inspector(&standard(), path).unwrap();
        inspector.is_inert(&RelPath::new(path).unwrap(), old.map(str::as_bytes), new.as_bytes())
    };
    assert!(is_inert(".git/info/exclude", None, "# *.[oa]\n"));
    assert!(is_inert(".git/info/exclude", Some("a\n!b\n"), "\u{feff}# c\r\na\r\n \r\n!b"));
    for new in ["a\n", "!b\na\n", "a\n!b\n #c\n", "a\n!b\n\\#c\n"] {
        assert!(!is_inert(".git/info/exclude", Some("a\n!b\n"), new), "{new:?}");
    }
    assert!(!is_inert(".git/info/sparse-checkout", None, ""));
}

#[test]
fn the_lock_of_an_inspected_config_is_private() {
    expect(&standard(), &project(), &[(".git/config.lock", "private .git/config.lock")]);
}
