//! `make audit`: searches for files that pass the gate and that a host tool runs unasked.
//! `docs/testing.md` describes the method and its limits.

#![allow(clippy::disallowed_methods, reason = "tests make their own files")]
#![cfg(feature = "real-tools")]

#[path = "../mounted/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the audit needs only a part of it")]
mod harness;

mod commands;
mod language_servers;
mod lsp;
mod marker;
mod sandbox;
mod search;
mod trace;

/// Makes a test that audits the [`search::Case`] that the function of the same name returns.
macro_rules! audit {
    ($($module:ident::$name:ident)*) => {$(
        #[test]
        #[ignore = "needs many tools: run `make audit`"]
        fn $name() {
            let found = search::escapes(&$module::$name(), "");
            assert!(found.is_empty(), "these files pass, and the tool ran them: {found:#?}");
        }
    )*};
}

audit! {
    commands::git commands::python commands::editable_install commands::pip commands::build
    commands::uv commands::pytest commands::mypy commands::npm commands::make commands::cargo
    commands::direnv commands::neovim
    language_servers::pyright language_servers::pylsp language_servers::ruff
    language_servers::typescript language_servers::tailwind language_servers::eslint
    language_servers::clangd language_servers::rust_analyzer
}

/// The control for the whole search: it must find a hole that a rule has opened.
#[test]
#[ignore = "needs many tools: run `make audit`"]
fn a_hole_in_the_rules_is_found() {
    let hole = r#"(id: "hole", globs: ["/wave.py"], verdict: pass, reason: "A control.")"#;
    assert_eq!(Vec::from_iter(search::escapes(&commands::python(), hole)), ["wave.py"]);
}
