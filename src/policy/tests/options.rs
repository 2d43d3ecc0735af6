//! `--hold-all`, `--read-only` and `--allow`.

use super::*;

fn allowing(globs: &[&str]) -> Result<Policy> {
    let allow = globs.iter().map(|&glob| glob.into()).collect();
    Policy::new(&Options { allow, ..Options::default() }, &[], None)
}

#[test]
fn hold_all_holds_what_would_pass() {
    let policy = with_options(Options { hold_all: true, ..Options::default() });
    let cases = [
        ("a.rs", "hold"),
        (".git/index", "private .git"),
        ("node_modules/a", "private node_modules"),
    ];
    expect(&policy, &project(), &cases);
}

#[test]
fn read_only_denies_everything() {
    let policy = with_options(Options { read_only: true, ..Options::default() });
    expect(&policy, &project(), &[("a.rs", "deny"), ("d/", "deny"), ("node_modules/a", "deny")]);
}

#[test]
fn allow_denies_all_but_the_named_paths() {
    let policy = allowing(&["src", "./docs/api/*.md", "lib/**/*.{c,h}"]).unwrap();
    expect(
        &policy,
        &project(),
        &[
            ("src/a/b.rs", "pass"),
            ("src/Makefile", "hold"),
            ("SRC/a.rs", "deny"),
            ("src2/a.rs", "deny"),
            ("x/src/a.rs", "deny"),
            ("docs/", "pass"),
            ("docs/api/a.md", "pass"),
            ("docs/a.md", "deny"),
            ("docs/other/", "deny"),
            ("lib/a.c", "pass"),
            ("lib/x/y/a.h", "pass"),
            ("lib/x/a.rs", "deny"),
        ],
    );
}

#[test]
fn atomic_saves_beside_an_allowed_file_are_private() {
    expect(
        &allowing(&["docs/a.md"]).unwrap(),
        &project(),
        &[
            ("docs/sedAb12Cd", "private docs/sedAb12Cd"),
            ("docs/.a.md.swp", "private docs/.a.md.swp"),
            ("docs/tmp.txt", "private docs/tmp.txt"),
            ("src/sedAb12Cd", "deny"),
        ],
    );
}

#[test]
fn a_bad_allow_glob_is_named() {
    for glob in ["../x", "a[", "{a", ""] {
        let message = allowing(&[glob]).err().unwrap().message;
        assert!(message.starts_with(&format!("--allow: bad glob \"{glob}\"")), "{message}");
    }
}
