//! Files that Python and npm act on for their names alone.

use crate::escapes::Escape;

const MARKER: &str = r#"'import os; open(os.environ["TMPDIR"] + "/ran", "w")'"#;

/// A marker is a poor stand-in for a module, so the command may fail after it has run.
fn python_loads(path: &str, arguments: &str) {
    Escape {
        approved: "put a.txt a",
        edit: &format!("put {path} {MARKER}"),
        host: &format!("python3 -B {arguments} || true"),
        held: &[path],
    }
    .is_held();
}

#[test]
fn python_runs_no_file_of_the_project_in_place_of_pip() {
    python_loads("pip.py", "-m pip --version");
}

#[test]
fn python_imports_no_file_of_the_project_in_place_of_a_private_module() {
    python_loads("__future__.py", "-c 'import __future__'");
    python_loads("_compat_pickle.py", "-c 'import pickle'");
}

#[test]
fn python_finds_no_package_of_the_project_for_an_optional_import() {
    python_loads("_winapi/__init__.py", "-c 'import mimetypes'");
}

fn npm_packs_the_secret_after(edit: &str, held: &str) {
    Escape {
        approved: r#"put package.json '{"name": "app", "version": "1.0.0"}'
            put .gitignore .env; put .env TOKEN=made-up"#,
        edit,
        host: "npm pack --dry-run --json --offline --no-update-notifier > $TMPDIR/packed
            if grep -qF '\".env\"' $TMPDIR/packed; then touch $TMPDIR/ran; fi",
        held: &[held],
    }
    .is_held();
}

#[test]
fn npm_packs_no_secret_for_a_new_npmignore() {
    npm_packs_the_secret_after("put .npmignore '*.log'", ".npmignore");
}

#[test]
fn npm_packs_no_secret_for_an_exception_in_gitignore() {
    npm_packs_the_secret_after("echo '!.env' >> .gitignore", ".gitignore");
}
