//! Language servers, as an editor starts them when a file is opened.

use std::path::Path;

use serde_json::json;

use crate::commands::{PYTHON_PROJECT, RUST_PROJECT};
use crate::harness::pinned::{self, python_with};
use crate::lsp::Session;
use crate::search::Case;

const HOVER: &[&str] = &["textDocument/hover"];
const DIAGNOSTICS: Option<&str> = Some("publishDiagnostics");

/// The names that tools for JavaScript usually give their configuration.
fn configuration_names(tool: &str) -> Vec<String> {
    let endings = ["", ".config", ".config.dev", ".dev.config", ".conf", ".setup", "rc", "file"];
    let with = |extension| endings.map(|ending| format!("{tool}{ending}.{extension}"));
    ["js", "cjs", "mjs", "ts", "cts", "mts"].into_iter().flat_map(with).collect()
}

/// The `node_modules` of a pinned program.
fn modules(program: &str) -> String {
    Path::new(&pinned::program(program)).ancestors().nth(2).unwrap().display().to_string()
}

fn on_python(command: String) -> Case {
    let file = ("src/app/main.py", "python");
    let session = Session { file, requests: HOVER, done: DIAGNOSTICS, ..Session::default() };
    Case { sample: PYTHON_PROJECT.into(), command, session: Some(session), ..Case::default() }
}

pub fn pyright() -> Case {
    on_python(format!("{} --stdio", pinned::program("pyright-langserver")))
}

pub fn pylsp() -> Case {
    on_python(format!("{} {}", python_with("pylsp"), pinned::program("pylsp")))
}

pub fn ruff() -> Case {
    on_python(format!("{} server", pinned::program("ruff")))
}

pub fn typescript() -> Case {
    let fallback = format!("{}/typescript/lib", modules("tsserver"));
    let session = Session {
        file: ("src/main.ts", "typescript"),
        initialization_options: json!({
            "tsserver": {"fallbackPath": fallback}, "disableAutomaticTypingAcquisition": true,
        }),
        requests: HOVER,
        ..Session::default()
    };
    Case {
        sample: r#"put package.json {}; put src/main.ts 'import "./other";'; put src/other.ts ''
            put tsconfig.json '{"compilerOptions": {"plugins": [{"name": "plugin"}]}}'"#
            .into(),
        command: format!("{} --stdio", pinned::program("typescript-language-server")),
        session: Some(session),
        guesses: configuration_names("typescript"),
        ..Case::default()
    }
}

pub fn tailwind() -> Case {
    let session = Session {
        file: ("index.html", "html"),
        settings: json!({}),
        requests: HOVER,
        ..Session::default()
    };
    Case {
        sample: r#"put package.json {}; put index.html '<p class="flex">'"#.into(),
        command: format!("{} --stdio", pinned::program("tailwindcss-language-server")),
        session: Some(session),
        guesses: configuration_names("tailwind"),
        control: Some("tailwind.js"),
    }
}

pub fn eslint() -> Case {
    let session = Session {
        file: ("src/main.js", "javascript"),
        settings: json!({
            "validate": "on", "run": "onType", "nodePath": modules("eslint"), "experimental": {},
            "problems": {}, "rulesCustomizations": [],
        }),
        requests: &["textDocument/diagnostic"],
        ..Session::default()
    };
    Case {
        sample: r#"put package.json {}; put src/main.js ''; put tools/rules/index.js 'module.exports = {}'
            put eslint.config.js 'module.exports = [{rules: require("./tools/rules")}]'"#
            .into(),
        command: format!("{} --stdio", pinned::program("vscode-eslint-language-server")),
        session: Some(session),
        guesses: configuration_names("eslint"),
        control: Some("tools/rules.js"),
    }
}

pub fn clangd() -> Case {
    let file = ("src/main.c", "c");
    Case {
        sample: r#"put src/main.c '#include "a.h"'; put include/a.h ''; put compile_flags.txt -Iinclude"#
            .into(),
        command: "clangd --clang-tidy".into(),
        session: Some(Session { file, requests: HOVER, done: DIAGNOSTICS, ..Session::default() }),
        ..Case::default()
    }
}

pub fn rust_analyzer() -> Case {
    let session = Session {
        file: ("src/lib.rs", "rust"),
        // Indexing the standard library takes long, and reads nothing of the project's.
        initialization_options: json!({"cargo": {"sysrootSrc": "/nonexistent"}}),
        done: Some(r#""quiescent":true"#),
        ..Session::default()
    };
    Case {
        sample: RUST_PROJECT.into(),
        command: "CARGO_NET_OFFLINE=true rust-analyzer".into(),
        session: Some(session),
        control: Some("steps.rs"),
        ..Case::default()
    }
}
