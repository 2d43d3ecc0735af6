//! Which rules have an inspector, and what each accepts.

use super::*;

const ID: &str = "0123456789abcdef0123456789abcdef01234567";

fn inspector(policy: &Policy, path: &str) -> Option<Inspector> {
    policy.inspect(&judge(policy, &project(), path).rule)
}

#[test]
fn only_a_valid_head_is_inert() {
    let head = inspector(&standard(), ".git/HEAD").unwrap();
    for good in ["ref: refs/heads/fix/ü\n", &format!("{ID}\n")] {
        assert!(head.is_inert(&RelPath::root(), None, good.as_bytes()), "{good:?}");
    }
    let bad = [
        "",
        "ref: ../x\n",
        "ref: refs/../config\n",
        "ref: refs/a\r\n",
        "ref: refs/replace/a\n",
        &ID[1..],
    ];
    for bad in bad {
        assert!(!head.is_inert(&RelPath::root(), None, bad.as_bytes()), "{bad:?}");
    }
}

#[test]
fn packed_refs_are_inert_unless_replacements_change() {
    let packed = inspector(&standard(), ".git/packed-refs").unwrap();
    let plain = format!("# pack-refs with: peeled sorted \n{ID} refs/tags/v1\n^{ID}\n");
    let replacing = format!("{plain}{ID} refs/replace/{ID}\n");
    let (plain, replacing) = (plain.as_bytes(), replacing.as_bytes());
    assert!(packed.is_inert(&RelPath::root(), None, plain));
    assert!(packed.is_inert(&RelPath::root(), Some(replacing), replacing));
    assert!(!packed.is_inert(&RelPath::root(), Some(plain), replacing));
    assert!(!packed.is_inert(&RelPath::root(), Some(replacing), plain));
    assert!(!packed.is_inert(&RelPath::root(), None, b"junk\n"));
}

#[test]
fn nothing_is_inspected_elsewhere_or_under_hold_all() {
    assert_eq!(inspector(&standard(), "docs/HEAD"), None);
    assert_eq!(inspector(&standard(), "sub/.git/HEAD"), None);
    let hold_all = with_options(Options { hold_all: true, ..Options::default() });
    assert_eq!(inspector(&hold_all, ".git/HEAD"), None);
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
