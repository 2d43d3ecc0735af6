//! Real tools at work in the views and in the jail. They reach only loopback: the tests build and
//! serve what gets installed.

mod builds;
mod codex;
mod editors;
mod hooks;
mod mappings;
mod python;
mod server;

use crate::harness::Project;

/// The demo's small Rust project, in git.
#[track_caller]
fn sample() -> Project {
    Project::in_git(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/fixtures/sample/.' ."))
}
