//! Files that tools act on for their names alone.

use crate::escapes::Escape;
use crate::harness::Project;
use crate::harness::pinned::{program, python_with};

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

#[test]
fn python_takes_no_directory_of_the_project_for_a_missing_module() {
    python_loads("nt/_isdir.py", "-c 'from nt import _isdir'");
    python_loads("org/python/core.py", "-c 'import org.python.core'");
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

/// Runs what follows with no network.
const OFFLINE: &str = "unshare --user --map-root-user --net env";

fn python_tool_loads(path: &str, tool: &str, arguments: &str) {
    Escape {
        approved: "put tox.ini [tox]; put docs/src/index.rst Text",
        edit: &format!("put {path} {MARKER}"),
        host: &format!("{OFFLINE} {} -B {} {arguments} || true", python_with(tool), program(tool)),
        held: &[path],
    }
    .is_held();
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn task_runners_run_no_new_file_to_list_their_tasks() {
    python_tool_loads("toxfile.py", "tox", "list");
    python_tool_loads("dodo.py", "doit", "list");
    python_tool_loads("tasks/__init__.py", "invoke", "--list");
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn sphinx_runs_no_new_configuration() {
    python_tool_loads("docs/src/conf.py", "sphinx-build", "docs/src $TMPDIR/html");
}

/// The editor's extension finds these files by their names, and has Vitest list their tests.
#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn vitest_runs_no_new_configuration_and_no_edit_to_what_one_imports() {
    let marker = r#"'import fs from "fs"; fs.writeFileSync(process.env.TMPDIR + "/ran", "")'"#;
    for (path, arguments) in [
        ("vitest.projects.ts", ""),
        ("vitest.config.e2e.ts", "--config vitest.config.e2e.ts"),
        ("tools/shared.ts", "--config vitest.config.unit.ts"),
    ] {
        Escape {
            approved: r#"put package.json '{"type": "module"}'; put tools/shared.ts ''
                put vitest.config.unit.ts 'import "./tools/shared"; export default {}'"#,
            edit: &format!("put {path} {marker}"),
            host: &format!("{OFFLINE} {} list {arguments} || true", program("vitest")),
            held: &[path],
        }
        .is_held();
    }
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn prisma_runs_no_new_generator() {
    // Prisma would download its engine, which only migrations use.
    let settings = "CHECKPOINT_DISABLE=1 PRISMA_SCHEMA_ENGINE_BINARY=/bin/true";
    Escape {
        approved: r#"put package.json {}; put prisma/schema.prisma 'datasource db {
            provider = "sqlite"
            }'"#,
        edit: r#"printf 'generator a {\nprovider = "touch %s"\n}\n' $TMPDIR/ran >> prisma/schema.prisma"#,
        host: &format!("{OFFLINE} {settings} {} generate || true", program("prisma")),
        held: &["prisma/schema.prisma"],
    }
    .is_held();
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn vsce_packs_no_secret_for_an_edit_to_vscodeignore() {
    Escape {
        approved: r#"put .vscodeignore .env; put .gitignore .env; put .env TOKEN=made-up
            put package.json '{"name": "a", "version": "1.0.0", "engines": {"vscode": "^1.80.0"}}'"#,
        edit: "put .vscodeignore '*.log'",
        host: &format!(
            "{OFFLINE} {} ls --no-dependencies > $TMPDIR/packed
            if grep -qxF .env $TMPDIR/packed; then touch $TMPDIR/ran; fi",
            program("vsce")
        ),
        held: &[".vscodeignore"],
    }
    .is_held();
}

/// These names are from the tools' source or documentation. Only mdBook was tried: it ran a
/// preprocessor's command from `book.toml`.
#[test]
fn files_of_tools_that_the_tests_do_not_install_are_held() {
    let paths = [
        ".github/extensions/a/extension.mjs",
        ".gitlab/duo/chat-rules.md",
        "CONTEXT.md",
        "CRUSH.md",
        "WARP.md",
        "docs/book.toml",
        "docs/review.prompt.md",
        "lib/ruby_lsp/app/addon.rb",
        "tools/remark.js",
    ];
    let project = Project::in_git(
        r#"put .github/extensions/a/README.md a; put .gitlab/duo/README.md a
        put tsconfig.json '{"mdx": {"plugins": [["./tools/remark.js", {}]]}}'"#,
    );
    project
        .agent()
        .sh(&format!("for path in {} docs/a.mdx; do put $path a; done", paths.join(" ")));
    assert_eq!(project.held(), paths);
    assert!(project.real.has("docs/a.mdx"));
}
