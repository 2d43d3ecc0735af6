use super::SPECS;
use crate::path::RelPath;
use crate::policy::verdict::Empty;
use crate::policy::{Inspector, Options, Policy};
use crate::version::Shape;

/// The inspector that the gate would use.
pub fn inspector(path: &RelPath) -> Inspector {
    let policy = Policy::new(&Options::default(), &[], None).unwrap();
    policy.inspect(policy.judge(path, Shape::FILE, &Empty).rule()).unwrap()
}

fn reasons(path: &str, old: Option<&str>, new: &str) -> Vec<String> {
    let (path, old) = (RelPath::new(path).unwrap(), old.map(str::as_bytes));
    let reasons = inspector(&path).reasons(&path, old, new.as_bytes());
    assert_eq!(inspector(&path).is_inert(&path, old, new.as_bytes()), reasons.is_empty());
    reasons
}

/// Each case replaces some text of `old`. Its first reason must contain the third text, or if that
/// is empty, the edit must be inert.
#[track_caller]
fn check(path: &str, old: &str, cases: &[(&str, &str, &str)]) {
    for (from, to, says) in cases {
        assert!(old.contains(from), "{from}");
        let new = old.replacen(from, to, 1);
        for new in [format!("\u{feff}{}", new.replace('\n', "\r\n")), new] {
            let found = reasons(path, Some(old), &new);
            match *says {
                "" => assert!(found.is_empty(), "{new}: {found:?}"),
                _ => assert!(found.first().is_some_and(|it| it.contains(says)), "{new}: {found:?}"),
            }
        }
    }
}

#[test]
fn every_described_file_is_held_by_the_rule_that_names_it() {
    for spec in SPECS.iter() {
        for name in &spec.names {
            let path = format!("{}/{name}", spec.directory.as_deref().unwrap_or("app"));
            let path = RelPath::new(path).unwrap();
            assert!(inspector(&path).reads(&path), "{path}");
        }
    }
}

#[test]
fn other_files_of_the_same_rules_are_never_inert() {
    for path in ["package.yaml", "Package.json", "requirements.txt", "bun.lock"] {
        assert_eq!(reasons(path, Some("{}"), "{} ").len(), 1, "{path}");
    }
}

#[test]
fn package_json() {
    let old = r#"{"name": "app", "version": "1.0.0", "scripts": {"test": "jest"},
        "exports": {"node": "./a.js", "default": "./b.js"}, "dependencies": {"a": "^1", "b": "2"}}"#;
    let script = "adds the script `postinstall`, which npm runs on install: \"touch marker\"";
    check(
        "package.json",
        old,
        &[
            ("1.0.0", "1.1.0-rc.1", ""),
            ("{", r#"{"author": {"name": "Zoë", "email": "z@example.com"}, "keywords": [],"#, ""),
            ("{", r#"{"repository": "me/app", "engines": {"node": ">=18 <21 || 22.x"},"#, ""),
            (r#""a": "^1", "b": "2""#, r#""b": "2", "a": "^1""#, ""),
            (r#""test""#, r#""postinstall": "touch marker", "test""#, script),
            (r#""test""#, r#""pretest": "x", "test""#, "whenever it runs the script"),
            (r#""test""#, r#""preview": "x", "test""#, "when it is called by name"),
            ("1.0.0", "1/../x", "sets `version` to \"1/../x\", a value that is not"),
            ("app", "react", "changes the package's name"),
            ("{", r#"{"homepage": "file:///x","#, "sets `homepage`"),
            ("{", r#"{"keywords": {"[]": "a"},"#, "`keywords`"),
            ("{", r#"{"engines": {"runtime": "1"},"#, "adds `engines.runtime`, which is not known"),
            ("{", r#"{"pnpm": {},"#, "adds `pnpm`"),
            ("{", r#"{"version": "2.0.0","#, "cannot be read: line 1 repeats the key `version`"),
            ("{", "{/**/", "cannot be read: line 1"),
            (
                r#""node": "./a.js", "default": "./b.js""#,
                r#""default": "./b.js", "node": "./a.js""#,
                "reorders `exports`",
            ),
            ("^1", "^2", "changes the dependency `a`: ^1 -> ^2"),
            ("^1", "me/a#main", "^1 -> [from git: me/a#main]"),
            ("^1", "npm:c@1", "[an alias of c@1]"),
            ("^1", "a.tgz", "[from a path: a.tgz]"),
            ("^1", "https://example.com/a", "[from a URL: https://example.com/a]"),
            (r#""a": "^1", "#, "", "removes the dependency `a`"),
        ],
    );
}

#[test]
fn pyproject() {
    let old = "[project]\nname = 'app'\nversion = '1.0'\ndependencies = ['a>=1', 'b']\n#end\n";
    check(
        "pyproject.toml",
        old,
        &[
            ("'1.0'", "'1.1.dev0' # next\nreadme = 'README.md'\nlicense.file = 'LICENSE'", ""),
            (
                "#end",
                "requires-python = '>=3.9,<4'\nurls.'Bug Tracker' = 'https://example.com/i'",
                "",
            ),
            ("#end", "[tool.ruff.lint]\nselect = ['E']\nper-file-ignores.'tests/*' = ['S101']", ""),
            ("#end", "readme = '../../.ssh/id_rsa'", "sets `project.readme`"),
            ("#end", "license = {file = '.env'}", "sets `project.license.file`"),
            ("#end", "description = \"a\\nRequires-Dist: c\"", "sets `project.description`"),
            ("#end", "[tool.ruff]\nextend = 'x.toml'", "adds `tool.ruff.extend`"),
            ("#end", "[tool.poetry]\nversion = '1'", "`tool.poetry`, whose presence changes"),
            ("#end", "[build-system]\nbuild-backend = 'x'", "chooses the code that builds"),
            ("#end", "[tool.uv.sources]\na.git = 'https://example.com/a'", "`a` [from git: https:"),
            ("#end", "version = '2'", "line 5 repeats the key `version`"),
            ("a>=1", "a>=2", "changes the dependency `a`: >=1 -> >=2"),
            (
                "'b'",
                "'b', 'c', 'd[x] @ git+https://example.com/d'",
                "`d` [x] [from git: git+https:",
            ),
        ],
    );
}

#[test]
fn cargo_toml() {
    let old = "[package]\nname = 'app'\nversion = '0.1.0'\n[dependencies]\na = '1'\n#end\n";
    check(
        "Cargo.toml",
        old,
        &[
            ("version = '0.1.0'", "version.workspace = true\nlicense = 'MIT OR Apache-2.0'", ""),
            ("#end", "[lints.rust]\nunexpected_cfgs = {check-cfg = ['cfg(a)']}", ""),
            ("#end", "[lints.rust]\nunexpected_cfgs = {check-cfg = ['-Clinker=a']}", "not known"),
            ("#end", "[lints.clippy]\nall = {level = 'warn', priority = -1}", ""),
            ("#end", "[profile.release]\nlto = 'thin'\nopt-level = 3", ""),
            (
                "#end",
                "[profile.release]\nrustflags = ['-Clinker=x']",
                "adds `profile.release.rustflags`",
            ),
            (
                "#end",
                "[workspace.package]\nversion = '1.0.0'",
                "`workspace`, whose presence changes",
            ),
            ("#end", "[workspace]", "`workspace`, whose presence changes"),
            ("#end", "[lib]", "adds `lib`"),
            ("#end", "[lib]\nproc_macro = true", "make the compiler run this crate's code"),
            ("name", "build = 'x.rs'\nname", "the build script that runs"),
            ("'1'", "{version = '1', registry = 'r'}", "1 -> 1 [from another registry: r]"),
            (
                "#end",
                "[patch.crates-io]\na.path = 'x'",
                "adds the replacement for `a` [from a path: x]",
            ),
        ],
    );
}

#[test]
fn vscode_settings() {
    let old = "{\n\"git.path\": \"git\", \"git\": {\"path\": \"x\"}\n}";
    check(
        ".vscode/settings.json",
        old,
        &[
            ("{", "{ // ours\n\"[python]\": {\"editor.rulers\": [80, 100,],},", ""),
            ("{", "{\"editor.tabSize\": 2, \"files.eol\": \"\\n\",", ""),
            ("{", "{\"[python]\": {\"editor.formatOnSave\": true},", "switches tools on"),
            ("{", "{\"php.validate.executablePath\": \"x\",", "can name a program"),
            (
                "{",
                "{\"workbench.colorCustomizations\": {\"editor.foreground\": \"#0000\"},",
                "not known",
            ),
            (
                "\"git.path\": \"git\", \"git\": {\"path\": \"x\"}",
                "\"git\": {\"path\": \"x\"}, \"git.path\": \"git\"",
                "reorders the keys of the top level",
            ),
        ],
    );
}

#[test]
fn toolchain_files() {
    for path in ["rust-toolchain", "rust-toolchain.toml"] {
        check(
            path,
            "[toolchain]\nchannel = 'stable'\n",
            &[
                (
                    "'stable'",
                    "'nightly-2025-01-01'\ncomponents = ['clippy']\ntargets = ['wasm32-wasip1']",
                    "",
                ),
                ("stable", "../../x", "sets `toolchain.channel`"),
                ("channel", "path", "whose programs run as cargo"),
            ],
        );
    }
    check(
        "rust-toolchain",
        "1.80.0\n",
        &[
            ("1.80.0", "beta", ""),
            ("1.80.0", "toolchain.channel = 'beta' #/../x", "sets `toolchain.channel`"),
        ],
    );
}

#[test]
fn files_of_lines() {
    let long = format!("#{}* filter=x", " ".repeat(2048));
    check(
        ".gitattributes",
        "*.bin filter=lfs\n*.a -diff\n#end\n",
        &[
            ("#end", "* text=auto eol=lf\n\n# Windows\n*.{cmd,bat}\teol=crlf", ""),
            ("#end", "* text filter=x", "adds `* text filter=x`, which chooses a program"),
            ("#end", "*.js binary", "hides those files' changes"),
            ("#end", "[attr]binary text", "the macro"),
            ("#end", "* working-tree-encoding=UTF-16", "not known to be inert"),
            ("#end", &long, "adds `#"),
            ("*.a -diff", "", "removes `*.a -diff`"),
            ("*.bin filter=lfs\n*.a -diff", "*.a -diff\n*.bin filter=lfs", "reorders"),
        ],
    );
    for path in [".nvmrc", ".python-version", ".ruby-version", ".node-version"] {
        check(
            path,
            "3.12\n",
            &[
                ("3.12", "# As in CI.\nv20.1.0", ""),
                ("3.12", "lts/*", ""),
                ("3.12", "../x", "not a plain version"),
                ("3.12", "3/../../x", "not a plain version"),
                ("3.12", "3..", "not a plain version"),
                ("3.12", "#/../x", "not a plain version"),
                ("3.12", "marker", "not a plain version"),
            ],
        );
    }
    check(
        ".tool-versions",
        "nodejs 20.1.0\nx ref:abc\n",
        &[
            ("20.1.0", "22.0.0 system", ""),
            ("20.1.0", "path:x", "adds `nodejs path:x`"),
            ("nodejs", "marker", "adds `marker 20.1.0`"),
            ("nodejs", "# {{exec(command='x')}}\nnodejs", "adds `# {{"),
        ],
    );
}

#[test]
fn a_new_file_is_held_where_its_presence_changes_what_tools_do() {
    for (path, text) in [("a/package.json", "{}"), ("a/pyproject.toml", ""), ("a/Cargo.toml", "")] {
        assert!(reasons(path, None, text)[0].starts_with("makes its directory"), "{path}");
    }
    for (path, text) in
        [(".nvmrc", "20"), (".vscode/settings.json", ""), (".gitattributes", "* text")]
    {
        assert!(reasons(path, None, text).is_empty(), "{path}");
    }
}

#[test]
fn a_file_that_is_too_large_or_was_unreadable_is_held_with_the_reason() {
    let padded = format!("{{}}{}", " ".repeat(1 << 20));
    let too_large = "is not inspected: the file is larger than 1 MiB";
    assert_eq!(reasons("package.json", Some("{}"), &padded), [too_large]);
    assert!(reasons("package.json", Some("{"), "{}")[0].starts_with("replaces a file that cannot"));
}

#[test]
fn a_type_checkers_files_are_inert_within_the_project_and_its_table_is_not() {
    let cases = [
        ("'src'", "'src', 'tests/types'", ""),
        ("'src'", "'../other'", "not known"),
        ("files", "plugins = ['a.py']\nfiles", "mypy runs"),
        ("[tool.mypy]\nfiles", "[tool.pyright]\ninclude", "presence"),
    ];
    check("pyproject.toml", "[tool.mypy]\nfiles = ['src']\n", &cases);
}
