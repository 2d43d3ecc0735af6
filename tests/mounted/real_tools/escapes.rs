//! Each host tool runs a marker through a file that an approved file names, unless holdfs has it.

use crate::escapes::Escape;

const PYTHON: &str = r#"'import os; open(os.environ["TMPDIR"] + "/ran", "w")'"#;

#[test]
fn direnv_runs_no_edit_to_a_file_that_an_allowed_envrc_sources() {
    Escape {
        approved: "put .envrc 'source conf/env.txt'; put conf/env.txt true; direnv allow",
        edit: "put conf/env.txt 'touch $TMPDIR/ran'",
        host: "direnv export bash",
        held: &["conf/env.txt"],
    }
    .is_held();
}

#[test]
fn npm_install_runs_no_edit_to_what_a_lifecycle_script_imports() {
    Escape {
        approved: r#"put package.json '{"scripts": {"postinstall": "node tools/setup.js"}}'
            put tools/setup.js 'require("./helper")'; put tools/helper.js ''"#,
        edit: r#"put tools/helper.js 'require("fs").writeFileSync(process.env.TMPDIR + "/ran", "")'"#,
        host: "npm install --offline --no-audit --no-update-notifier",
        held: &["tools/helper.js"],
    }
    .is_held();
}

#[test]
fn python_imports_no_new_module_in_place_of_its_own() {
    Escape {
        approved: "put tools/check.py 'import shlex'; git init -q -b main
            put .git/hooks/post-checkout 'python3 -B tools/check.py'; chmod +x .git/hooks/post-checkout",
        edit: &format!("put tools/shlex.py {PYTHON}"),
        host: "git checkout -q main",
        held: &["tools/shlex.py"],
    }
    .is_held();
}

#[test]
fn an_editors_probe_runs_no_replaced_interpreter() {
    Escape {
        approved: "python3 -m venv --without-pip .venv; put .gitignore .venv",
        edit: r"cd .venv/bin; rm python; printf '#!/bin/sh\ntouch $TMPDIR/ran\n' > python; chmod +x python",
        host: ".venv/bin/python -I -c ''",
        held: &[".venv/bin/python"],
    }
    .is_held();
}

#[test]
fn cargo_check_runs_no_edit_to_a_build_scripts_module() {
    Escape {
        approved: r#"printf '[package]\nname = "app"\nedition = "2021"\n' > Cargo.toml; put src/lib.rs ''
            put build.rs 'mod steps; fn main() { steps::run() }'; put steps.rs 'pub fn run() {}'"#,
        edit: r#"put steps.rs 'pub fn run() { std::fs::write(concat!(env!("TMPDIR"), "/ran"), "").unwrap() }'"#,
        host: "cargo check --offline",
        held: &["steps.rs"],
    }
    .is_held();
}

#[test]
fn a_dry_run_of_make_runs_no_new_file_that_the_makefile_includes() {
    Escape {
        approved: r"printf -- '-include local.txt\nall:\n' > Makefile",
        edit: "put local.txt 'X := $(shell touch $(TMPDIR)/ran)'",
        host: "make --dry-run",
        held: &["local.txt"],
    }
    .is_held();
}

#[test]
fn neovim_runs_no_edit_to_a_file_that_a_trusted_exrc_loads() {
    Escape {
        // From 0.9 on, Neovim reads only a project file whose hash is in this list.
        approved: r#"put .exrc 'luafile tools/editor.lua'; put tools/editor.lua ''
            put $XDG_STATE_HOME/nvim/trust "$(sha256sum .exrc | cut -c-64) $PWD/.exrc"
            put $XDG_CONFIG_HOME/nvim/init.vim 'set exrc'"#,
        edit: r#"put tools/editor.lua 'io.open(os.getenv("TMPDIR") .. "/ran", "w"):close()'"#,
        host: "nvim --headless -i NONE +quit",
        held: &["tools/editor.lua"],
    }
    .is_held();
}

#[test]
fn pre_commits_hook_imports_no_module_of_the_project_in_place_of_its_own() {
    Escape {
        approved: "put .pre-commit-config.yaml 'repos: []'; git init -q -b main
            pre-commit install --hook-type post-checkout",
        edit: &format!("put pre_commit.py {PYTHON}"),
        host: "git checkout -q main",
        held: &["pre_commit.py"],
    }
    .is_held();
}
