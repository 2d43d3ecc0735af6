//! Real tools at work in the views and in the jail. They reach only loopback: the tests build and
//! serve what gets installed.

mod agent_set_up;
mod builds;
mod bundles;
mod catalogue;
mod clients;
mod codex;
mod company_proxy;
mod dotenv;
mod edit;
mod editors;
mod escapes;
mod gemini;
mod hooks;
mod ide_view;
mod installers;
mod keys;
mod lfs;
mod mappings;
mod model;
mod opencode;
mod pnpm;
mod pre_commit;
mod published;
mod python;
mod remotes;
mod rsyslog;
mod server;
mod shared_data;
mod signed_commits;
mod ssh;
mod watchers;

use crate::harness::Project;
pub use crate::harness::pinned::program as pinned;

/// The demo's small Rust project, in git.
#[track_caller]
fn sample() -> Project {
    Project::in_git(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/fixtures/sample/.' ."))
}
