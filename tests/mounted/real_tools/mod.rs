//! Real tools at work in the views and in the jail. They reach only loopback: the tests build and
//! serve what gets installed.

mod builds;
mod bundles;
mod catalogue;
mod codex;
mod editors;
mod escapes;
mod hooks;
mod mappings;
mod pnpm;
mod python;
mod rsyslog;
mod server;
mod ssh;
mod watchers;

use crate::harness::Project;

/// The demo's small Rust project, in git.
#[track_caller]
fn sample() -> Project {
    Project::in_git(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/fixtures/sample/.' ."))
}

/// The path of a program that `.ci/packages` has installed at a pinned version.
#[track_caller]
pub fn pinned(name: &str) -> String {
    let lines = include_str!("../../../fixtures/tool-versions").lines();
    let line = lines.map(|it| Vec::from_iter(it.split(' '))).find(|it| it[0] == name).unwrap();
    let bin = if line[1] == "npm" { "node_modules/.bin" } else { "bin" };
    let path = format!("/usr/local/lib/holdfs-tests/{name}-{}/{bin}/{name}", line[3]);
    assert!(std::path::Path::new(&path).exists(), "{path} is missing: run `make packages`");
    path
}
