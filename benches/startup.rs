//! How long `holdfs run -- true` takes, beside bare bubblewrap. See docs/performance.md.

mod common;

use common::repository::{Repository, output};
use common::timing::{Case, is_trial, report};

const BARE: &str = "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true";

fn main() {
    let (files, rounds) = if is_trial() { (200, 2) } else { (20_000, 50) };
    let repository = Repository::generate(files);
    let run = || repository.holdfs("run -- true");
    let [mut bare, mut first, mut cold, mut warm] =
        ["Bare bubblewrap", "First run, no state", "No daemon", "Daemon up"].map(Case::new);
    // The cases take turns, so that a busy spell slows them all.
    for _ in 0..rounds {
        bare.time(|| output(repository.command("bwrap").args(BARE.split(' '))));
        first.time(run);
        repository.wait_for_the_daemon_to_exit();
        cold.time(run);
        repository.wait_for_the_daemon_to_exit();
        repository.holdfs("mount");
        warm.time(run);
        repository.holdfs("unmount");
        repository.wait_for_the_daemon_to_exit();
        repository.remove_state();
    }
    println!("`holdfs run -- true` in a repository of {files} files\n");
    report(&[bare, first, cold, warm]);
}
