//! How long `holdfs run -- true` takes, beside bare bubblewrap. See docs/performance.md.

mod common;

use std::thread;
use std::time::{Duration, Instant};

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
        wait_for_the_daemon_to_exit(&repository);
        cold.time(run);
        wait_for_the_daemon_to_exit(&repository);
        repository.holdfs("mount");
        warm.time(run);
        repository.holdfs("unmount");
        wait_for_the_daemon_to_exit(&repository);
        repository.remove_state();
    }
    println!("`holdfs run -- true` in a repository of {files} files\n");
    report(&[bare, first, cold, warm]);
}

fn wait_for_the_daemon_to_exit(repository: &Repository) {
    let start = Instant::now();
    while repository.daemon().is_some() {
        assert!(start.elapsed() < Duration::from_secs(60), "the daemon did not exit");
        thread::sleep(Duration::from_millis(5));
    }
}
