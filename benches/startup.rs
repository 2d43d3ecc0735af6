//! How long `holdfs run -- true` takes, beside bare bubblewrap. See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::fs;
use std::path::Path;

use common::repository::{Repository, output};
use common::timing::{Case, is_trial, report};

const BARE: &str = "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true";

fn main() {
    let (files, rounds) = if is_trial() { (200, 2) } else { (20_000, 50) };
    let repository = Repository::generate(files);
    let run = || repository.holdfs("run -- true");
    let [mut bare, mut first, mut cold, mut warm] =
        ["Bare bubblewrap", "First run, no state", "No daemon", "Daemon up"].map(Case::new);
    write_configuration(&repository.scratch().join("home/.claude"));
    let run_agent = || repository.holdfs("run --preset claude -- true");
    let [mut copied, mut configured] =
        ["500 files of configuration, all new", "500 files of configuration, unchanged"]
            .map(Case::new);
    // The cases take turns, so that a busy spell slows them all.
    for _ in 0..rounds {
        bare.time(|| output(repository.command("bwrap").args(BARE.split(' '))));
        first.time(run);
        repository.wait_for_the_daemon_to_exit();
        cold.time(run);
        repository.wait_for_the_daemon_to_exit();
        copied.time(run_agent);
        repository.wait_for_the_daemon_to_exit();
        configured.time(run_agent);
        repository.wait_for_the_daemon_to_exit();
        repository.holdfs("mount");
        warm.time(run);
        repository.holdfs("unmount");
        repository.wait_for_the_daemon_to_exit();
        repository.remove_state();
    }
    println!("`holdfs run -- true` in a repository of {files} files\n");
    report(&[bare, first, cold, warm, copied, configured]);
}

/// Settings, instructions, and 166 skills of three files each.
fn write_configuration(dir: &Path) {
    let write = |name: &str, text: &str| {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), text).unwrap();
    };
    write("settings.json", r#"{"permissions": {"deny": ["Bash(rm:*)"]}, "env": {"A": "b"}}"#);
    write("CLAUDE.md", "Be brief.\n");
    let text = "One step of a skill, in a sentence of the usual length.\n".repeat(60);
    for skill in 0..166 {
        for name in ["SKILL.md", "reference.md", "run.py"] {
            write(&format!("skills/s{skill}/{name}"), &text);
        }
    }
}
