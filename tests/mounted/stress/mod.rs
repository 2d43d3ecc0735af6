//! Faults, kills, races and exhausted resources. `docs/testing.md` has the method.

mod audit;
#[cfg(feature = "real-tools")]
mod conformance;
mod exhaustion;
#[cfg(feature = "real-tools")]
mod faults;
mod kills;
mod ledger;
mod long_names;
mod races;

use crate::harness::{Job, Project, eventually};

/// Mounts the agent view, in place of a dead one, from a process whose id is the job's. `before` is
/// a script for its shell.
#[track_caller]
fn serve(project: &Project, before: &str) -> Job {
    if project.is_mounted("agent") {
        project.real.sh("holdfs unmount");
    }
    let ready = project.scratch.path("ready");
    std::fs::write(&ready, "").unwrap();
    let mount = r#"exec holdfs mount --foreground --view agent "$AGENT" > ../ready"#;
    let mut daemon = project.real.spawn(&format!("{before}\n{mount}"));
    let is_ready = || ready.metadata().unwrap().len() > 0;
    eventually("the view is mounted", || is_ready() || !daemon.is_running());
    assert!(is_ready(), "{}", daemon.wait());
    daemon
}
