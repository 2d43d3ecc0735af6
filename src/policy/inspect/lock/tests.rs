use super::*;

const NPM: &str = r#"{"name": "app", "version": "1.0.0", "lockfileVersion": 3, "packages": {
"": {"name": "app", "version": "1.0.0", "dependencies": {"a": "^1"}},
"node_modules/a": {"version": "1.2.0", "resolved": "https://registry.npmjs.org/a/-/a-1.2.0.tgz",
  "integrity": "sha512-A", "license": "MIT", "dependencies": {"@s/b": "^2"}},
"node_modules/@s/b": {"version": "2.0.0", "integrity": "sha512-B",
  "resolved": "https://registry.npmjs.org/@s/b/-/b-2.0.0.tgz"}}}"#;

const PNPM: &str = "lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      a: {specifier: ^1, version: 1.2.0(@s/b@2.0.0)}
packages:
  a@1.2.0:
    resolution: {integrity: sha512-A}
  '@s/b@2.0.0':
    resolution: {integrity: sha512-B}
snapshots:
  a@1.2.0(@s/b@2.0.0):
    dependencies:
      '@s/b': 2.0.0
  '@s/b@2.0.0': {}
";

/// What pnpm 12 writes before the project's document.
const PNPMS_OWN: &str = "---
lockfileVersion: '9.0'
importers:
  .:
    configDependencies: {}
    packageManagerDependencies:
      pnpm: {specifier: 12.0.0, version: 12.0.0}
packages:
  pnpm@12.0.0:
    resolution: {integrity: sha512-P}
snapshots:
  pnpm@12.0.0: {}

---
";

const YARN: &str = r#"# yarn lockfile v1

a@^1, a@~1.2:
  version "1.2.0"
  resolved "https://registry.yarnpkg.com/a/-/a-1.2.0.tgz"
  integrity sha512-A
  dependencies:
    "@s/b" "^2"

"@s/b@^2":
  version "2.0.0"
  resolved "https://registry.yarnpkg.com/@s/b/-/b-2.0.0.tgz"
  integrity sha512-B
"#;

const BERRY: &str = r#"__metadata: {version: 8}
"app@workspace:.": {version: 0.0.0-use.local, resolution: "app@workspace:.", dependencies: {a: "npm:^1"}}
"a@npm:^1": {version: 1.2.0, resolution: "a@npm:1.2.0", checksum: sha512-A, dependencies: {"@s/b": "npm:^2"}}
"@s/b@npm:^2": {version: 2.0.0, resolution: "@s/b@npm:2.0.0", checksum: sha512-B}
"#;

const CARGO: &str = r#"version = 4
[[package]]
name = "app"
version = "1.0.0"
dependencies = ["a"]
[[package]]
name = "a"
version = "1.2.0"
source = "registry+https://github.com/rust-lang/crates.io-index"
checksum = "sha512-A"
"#;

const UV: &str = r#"version = 1
[[package]]
name = "app"
version = "1.0.0"
source = { editable = "." }
dependencies = [{ name = "a" }]
[[package]]
name = "a"
version = "1.2.0"
source = { registry = "https://pypi.org/simple" }
wheels = [{ url = "https://files.pythonhosted.org/packages/x/a-1.2.0-py3-none-any.whl", hash = "sha512-A" }]
"#;

const POETRY: &str = r#"[[package]]
name = "a"
version = "1.2.0"
files = [{ file = "a-1.2.0-py3-none-any.whl", hash = "sha512-A" }]
[metadata]
lock-version = "2.1"
"#;

const ALL: [(&str, &str); 7] = [
    ("package-lock.json", NPM),
    ("pnpm-lock.yaml", PNPM),
    ("yarn.lock", YARN),
    ("yarn.lock", BERRY),
    ("Cargo.lock", CARGO),
    ("uv.lock", UV),
    ("poetry.lock", POETRY),
];

fn summary(name: &str, old: Option<&str>, new: &str) -> Result<Summary, String> {
    Summary::of(&RelPath::new(name).unwrap(), old.map(str::as_bytes), Some(new.as_bytes())).unwrap()
}

fn is_inert(name: &str, old: Option<&str>, new: &str) -> bool {
    let path = RelPath::new(name).unwrap();
    Spec::of(&path).unwrap().is_inert(&path, old.map(str::as_bytes), new.as_bytes())
}

#[test]
fn packages_of_the_public_registry_are_listed_with_no_mark() {
    for (name, text) in ALL {
        let plain =
            |action, package: &str| Entry { action, package: package.into(), marks: vec![] };
        let added = summary(name, None, &text.replace('\n', "\r\n")).unwrap();
        assert!(added.entries.contains(&plain(Action::Added, "a 1.2.0")), "{name}: {added:?}");
        assert_eq!(added.sentences().len(), 1, "{name}: {added:?}");

        let new = text.replace("1.2.0", "1.3.0").replace("sha512-A", "sha512-C");
        let entries = vec![plain(Action::Changed, "a 1.2.0 -> 1.3.0")];
        assert_eq!(summary(name, Some(text), &new).unwrap(), Summary { entries, notes: vec![] });
    }
}

#[test]
fn another_hash_under_the_same_version_is_said() {
    for (name, text) in ALL {
        let said = summary(name, Some(text), &text.replace("sha512-A", "sha512-C")).unwrap();
        let expected = "alters a 1.2.0 [its integrity hashes differ under the same version]";
        assert_eq!(said.sentences(), ["alters 1 package", expected], "{name}");
    }
}

#[test]
fn what_redirects_a_package_or_is_not_understood_is_said() {
    let cases = [
        (
            0,
            "registry.npmjs.org/a",
            "example.com/a",
            "now from another registry: https://example.com",
        ),
        (0, "/a/-/a-", "/c/-/c-", "now from a URL: https://registry.npmjs.org/c/-/c-1.2.0.tgz"),
        (
            0,
            "https://registry.npmjs.org/a",
            "http://registry.npmjs.org/a",
            "another registry: http:",
        ),
        (0, r#""integrity": "sha512-A","#, "", "now has no integrity hash"),
        (0, r#""license": "MIT""#, r#""hasInstallScript": true"#, "now has an install script"),
        (0, r#""license": "MIT""#, r#""bin": {"node": "x"}"#, "now provides `node`"),
        (0, r#""license": "MIT""#, r#""name": "c""#, "now an alias of c"),
        (0, r#""license": "MIT""#, r#""odd": 1"#, "now has `odd`, which is not understood: 1"),
        (0, "MIT", "ISC", "changes descriptive fields"),
        (0, r#""^2""#, r#""me/b""#, "now needs @s/b, from git: me/b"),
        (
            0,
            r#""node_modules/@s/b""#,
            r#""node_modules/a/node_modules/@s/b""#,
            "now used for node_modules/a/",
        ),
        (0, r#""packages""#, r#""odd": [], "packages""#, "sets `odd`, which is not understood: []"),
        (1, "sha512-A}", "sha512-A, tarball: 'https://example.com/a'}", "now from a URL"),
        (1, "'@s/b': 2.0.0", "'@s/b': a@1.2.0", "now needs @s/b, an alias of a@1.2.0"),
        (1, "'@s/b@2.0.0': {}", "'@s/b@2.0.0': {dependencies: {a: 1.2.0}}", "now needs a 1.2.0"),
        (
            1,
            "version: 1.2.0(@s/b@2.0.0)",
            "version: 'link:x'",
            "the project: now needs a, from a path",
        ),
        (1, "importers", "pnpmfileChecksum: x\nimporters", "sets `pnpmfileChecksum`"),
        (2, "registry.yarnpkg.com/a", "example.com/a", "now from another registry"),
        (2, "a@^1, ", "a@^1, c@^1, ", "adds c 1.2.0 [from a URL"),
        (3, "a@npm:1.2.0", "c@npm:1.2.0", "now an alias of c"),
        (3, "a@npm:1.2.0", "a@npm:1.2.0::__archiveUrl=x", "not understood"),
        (4, "registry+https://github.com/rust-lang", "git+https://example.com", "now from git"),
        (4, "version = 4", "version = 4\npatch.unused = []", "sets `patch`"),
        (5, "files.pythonhosted.org", "example.com", "now from a URL: https://example.com/"),
        (
            5,
            "x/a-1.2.0",
            "x/c-1.2.0",
            "now from a URL: https://files.pythonhosted.org/packages/x/c-",
        ),
        (5, "pypi.org", "example.com", "now from another registry"),
        (
            6,
            "[metadata]",
            "source = {type = 'legacy', url = 'x'}\n[metadata]",
            "another registry: x",
        ),
        (6, "-py3-none-any.whl", ".tar.gz", "now has no wheel"),
    ];
    for (nth, from, to, says) in cases {
        let (name, text) = ALL[nth];
        let new = text.replacen(from, to, 1);
        let said = summary(name, Some(text), &new).unwrap().sentences().join("\n");
        assert!(said.contains(says), "{name}, {to}: {said}");
        assert!(!is_inert(name, Some(text), &new), "{name}, {to}");
    }
}

#[test]
fn no_change_to_one_character_is_inert_or_passes_for_layout() {
    for (name, text) in ALL {
        let manager = Spec::of(&RelPath::new(name).unwrap()).unwrap().manager().unwrap();
        for (at, _) in text.match_indices(char::is_alphanumeric) {
            let new = format!("{}q{}", &text[..at], &text[at + 1..]);
            let is_own_version =
                text.match_indices("1.0.0").any(|it| (it.0..it.0 + 5).contains(&at));
            assert!(is_own_version || !is_inert(name, Some(text), &new), "{new}");
            if let Ok(said) = summary(name, Some(text), &new) {
                let is_same = manager.parse(text.as_bytes()) == manager.parse(new.as_bytes());
                assert_eq!(said.notes.iter().any(|it| it.contains("only order")), is_same, "{new}");
            }
        }
    }
}

#[test]
fn a_lock_that_could_be_misread_has_no_summary() {
    for (nth, from, to, says) in [
        (1, "'9.0'", "5.4", "neither 6 nor 9"),
        (2, "\"@s/b@^2\":", "a@^1:", "`a@^1` has two entries"),
        (2, "\na@^1", "<<<<<<< HEAD x\na@^1", "line 2 is not as Yarn writes it"),
        (6, "[[package]]", "[package]", "`package` is not a list"),
    ] {
        let (name, text) = ALL[nth];
        let error = summary(name, Some(text), &text.replacen(from, to, 1)).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn only_the_projects_own_version_is_inert() {
    for (name, text) in [ALL[0], ALL[4], ALL[5]] {
        assert!(is_inert(name, Some(text), &text.replace("1.0.0", "1.1.0")), "{name}");
        assert!(!is_inert(name, Some(text), &text.replace("1.0.0", "../x")), "{name}");
        assert!(!is_inert(name, Some(text), &text.replace("\"1.2.0\"", "\"1.3.0\"")), "{name}");
        assert!(!is_inert(name, None, text), "{name}");
    }
    assert!(is_inert(
        "Cargo.lock",
        None,
        "version = 4\n[[package]]\nname = 'a'\nversion = '1.0.0'"
    ));
}

#[test]
fn both_documents_of_a_lock_of_pnpm_12_are_read() {
    let (name, old) = ("pnpm-lock.yaml", format!("{PNPMS_OWN}{PNPM}"));
    let said = |old: &str, new: &str| summary(name, Some(old), new).unwrap().sentences().join("\n");
    for form in [old.clone(), old.replace('\n', "\r\n"), format!("\u{feff}{old}")] {
        let entry =
            Entry { action: Action::Changed, package: "a 1.2.0 -> 1.3.0".into(), marks: vec![] };
        let upgraded = summary(name, Some(&old), &form.replace("1.2.0", "1.3.0")).unwrap();
        assert_eq!(upgraded, Summary { entries: vec![entry], notes: vec![] });
    }
    assert!(said(PNPM, &old).contains("adds pnpm (for pnpm) 12.0.0 [is pnpm itself"));
    assert!(
        said(&old, &old.replace("sha512-P", "sha512-Q")).contains("alters pnpm (for pnpm) 12.0.0")
    );
    assert!(said(&old, PNPMS_OWN).contains("removes 2 packages"));
    assert!(!is_inert(name, Some(&old), &old.replace("12.0.0", "12.1.0")));

    // Both documents have the package, and they trade its hashes.
    let twice = |first, second| {
        PNPMS_OWN.replace("pnpm@12.0.0", "a@1.2.0").replace("sha512-P", first)
            + &PNPM.replace("sha512-A", second)
    };
    assert!(
        said(&twice("sha512-X", "sha512-Y"), &twice("sha512-Y", "sha512-X")).contains("alters 2")
    );
}

#[test]
fn documents_that_pnpm_would_not_split_so_have_no_summary() {
    let two = format!("{PNPMS_OWN}{PNPM}");
    for (text, says) in [
        (format!("{two}---\na: b\n"), "line 30 starts a second document"),
        (format!("# a comment\n{two}"), "starts a second document"),
        (two.replace("\n---\n", "\n--- \n"), "starts a second document"),
        ("[{}, {}]".into(), "is not a table"),
    ] {
        let error = summary("pnpm-lock.yaml", None, &text).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
