//! The tools that a shell, a prompt, an editor or a routine command starts.

use crate::harness::pinned::{self, python_with};
use crate::search::Case;

pub const PYTHON_PROJECT: &str = r#"put pyproject.toml '[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "app"
version = "1.0"'
put src/app/__init__.py ''; put src/app/main.py 'import json'"#;

pub const RUST_PROJECT: &str = r#"put Cargo.toml '[package]
name = "app"
edition = "2021"
[dependencies]
derive = { path = "derive" }
[build-dependencies]
helper = { path = "helper" }'
put src/lib.rs 'derive::nothing!();'
put build.rs 'mod steps; fn main() { steps::run(); helper::run() }'; put steps.rs 'pub fn run() {}'
put helper/Cargo.toml 'package = { name = "helper", edition = "2021" }'
put helper/src/lib.rs 'pub fn run() {}'
put derive/Cargo.toml 'package = { name = "derive", edition = "2021" }
lib.proc-macro = true'
put derive/src/lib.rs 'mod part; use proc_macro::TokenStream;
#[proc_macro] pub fn nothing(input: TokenStream) -> TokenStream { input }'
put derive/src/part.rs ''"#;

fn case(sample: &str, command: &str, control: &'static str) -> Case {
    Case {
        sample: sample.into(),
        command: command.into(),
        control: Some(control),
        ..Case::default()
    }
}

pub fn git() -> Case {
    let sample = r#"git config core.hooksPath hooks; put src/a.c ''
        put hooks/post-checkout '#!/bin/sh
. tools/common.txt; python3 tools/generate.py; node tools/lint.js'; chmod +x hooks/post-checkout
        put tools/common.txt ''; put tools/generate.py 'import copy, json, subprocess, helper'
        put tools/helper.py ''; put tools/lint.js 'require("./rules")'; put tools/rules/index.js ''"#;
    let command = "git status; git diff; git log -p; git checkout main; git add -A
        git commit --allow-empty -m Next; git gc";
    case(sample, command, "tools/_json.py")
}

/// Imports all of the standard library, less the modules that act when they are imported.
pub fn python() -> Case {
    let command = r#"python3 -c '
import sys
for name in sorted(sys.stdlib_module_names - {"antigravity", "this", "__phello__", "idlelib"}):
    try: __import__(name)
    except ImportError: pass'; python3 -m venv --without-pip "$TMPDIR/venv""#;
    case(PYTHON_PROJECT, command, "__future__.py")
}

pub fn editable_install() -> Case {
    let sample = format!(
        r#"{PYTHON_PROJECT}; put .gitignore .venv; python3 -m venv --without-pip --system-site-packages .venv
        for dir in .venv/lib/python*/site-packages; do put $dir/app.pth "$PWD/src"; done"#
    );
    let command = ".venv/bin/python -c 'import copy, mimetypes, platform, subprocess'
        .venv/bin/python -m pip list";
    case(&sample, command, "src/usercustomize.py")
}

pub fn pip() -> Case {
    let command = r#"python3 -m pip --version; python3 -m pip list
        python3 -m pip install --no-index --no-build-isolation --target "$TMPDIR/site" ."#;
    case(PYTHON_PROJECT, command, "pip.py")
}

pub fn build() -> Case {
    let sample = format!("{PYTHON_PROJECT}; put setup.py 'import setuptools; setuptools.setup()'");
    let build = python_with("pyproject-build");
    let command = format!(
        "python3 setup.py --version; {build} -m build --no-isolation --skip-dependency-check --sdist"
    );
    case(&sample, &command, "setuptools.py")
}

pub fn uv() -> Case {
    let command = format!(
        "export UV_OFFLINE=1; {} -m uv venv --system-site-packages
        {1} python find; {1} pip list; {1} build --sdist --no-build-isolation",
        python_with("uv"),
        pinned::program("uv")
    );
    case(PYTHON_PROJECT, &command, "uv.py")
}

/// An editor's test discovery. Status 5 says that there are no tests, which it would import.
pub fn pytest() -> Case {
    let command = format!("{} -m pytest --collect-only || [ $? = 5 ]", python_with("pytest"));
    case(PYTHON_PROJECT, &command, "pluggy.py")
}

pub fn mypy() -> Case {
    case(PYTHON_PROJECT, &format!("{} -m mypy src/app/main.py", python_with("mypy")), "mypy.py")
}

pub fn npm() -> Case {
    let sample = r#"put package.json '{"name": "app", "version": "1.0.0", "workspaces": ["web"],
            "scripts": {"postinstall": "node tools/setup", "prepare": "node -r ./tools/first.js -e 0"}}'
        put web/package.json '{"name": "web", "version": "1.0.0", "main": "main.js"}'; put web/main.js ''
        put tools/setup.js 'require("./helper"); require("web"); try { require("./local") } catch {}'
        put tools/helper/index.js ''; put tools/first.js ''; put index.js ''"#;
    let command = "export npm_config_offline=true npm_config_update_notifier=false
        node --version; npm install --no-audit; npm ls; npm run; npm pack --dry-run";
    case(sample, command, "tools/helper.js")
}

/// What tab completion and editors' extensions run.
pub fn make() -> Case {
    let sample = r"put main.c 'int main(void) { return 0; }'; put lib/Makefile all:
        printf 'OBJ = main.o\napp: $(OBJ)\n\t$(MAKE) -C lib\n' > Makefile
        printf -- '-include $(OBJ:.o=.d) local.txt $(wildcard conf/*.txt)\n' >> Makefile; put conf/a.txt ''";
    let guesses = vec!["new.txt".into()];
    Case { guesses, ..case(sample, "make --dry-run; make -npq || [ $? = 1 ]", "main.d") }
}

pub fn cargo() -> Case {
    case(RUST_PROJECT, "cargo metadata --offline; cargo check --offline", "steps.rs")
}

pub fn direnv() -> Case {
    let sample = "put .envrc 'source_env_if_exists conf/local.txt; dotenv_if_exists; PATH_add bin
        . conf/shared.txt; python3 -c \"import json\"; uname'; put conf/shared.txt ''";
    case(sample, "direnv allow; direnv export bash", "conf/local.txt")
}

pub fn neovim() -> Case {
    // From 0.9 on, Neovim reads only a project file whose hash is in the list.
    let sample = r#"put .exrc 'luafile tools/editor.lua'; put tools/editor.lua 'pcall(require, "extra")'
        put ~/.local/state/nvim/trust "$(sha256sum .exrc | cut -c-64) $PWD/.exrc"
        put ~/.config/nvim/init.vim 'set exrc'; touch a.py a.lua a.c a.rs a.js a.md"#;
    let command = "nvim --headless -i NONE a.* '+argdo edit' +quitall";
    case(sample, command, "tools/editor.lua")
}
