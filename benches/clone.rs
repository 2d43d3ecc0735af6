//! What a `git clone` in a view costs, then and for later commands. See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use common::repository::{History, Repository, output};
use common::timing::{Case, is_trial, report};

const URL: &str = "https://example.com/lib";

fn main() {
    let (files, commits, rounds) = if is_trial() { (20, 100, 1) } else { (500, 5_000, 5) };
    // A clone with no gated file lands. One with gated files waits, and stays in the queue.
    for (title, gated_every) in [("source only", None), ("a makefile's edit in 20", Some(20))] {
        let origin = Repository::generate(files);
        for step in ["rm -q packages/p0/package.json", "commit -q --amend --no-edit"] {
            output(origin.command("git").args(step.split(' ')));
        }
        origin.add_history(History { files, commits, tag_every: Some(50), gated_every });
        let mut clone = [
            "`git clone` on the host",
            "`git clone` in a view, and the `status` that judges it",
            "The daemon's processor time for both",
        ]
        .map(Case::new);
        let mut status = ["`status` before", "`status` after"].map(Case::new);
        let mut run = ["`run -- true` before", "`run -- true` after"].map(Case::new);
        for _ in 0..rounds {
            let [before, after] = [(); 2].map(|()| Repository::generate(files));
            time_clone(&origin, &after, &mut clone);
            assert_eq!(after.root.join("lib/.git/refs/heads/main").exists(), gated_every.is_none());
            // The two projects take turns, so that a busy spell slows them both.
            before.holdfs("run -- true");
            for _ in 0..rounds {
                for (number, project) in [&before, &after].into_iter().enumerate() {
                    project.wait_for_the_daemon_to_exit();
                    status[number].time(|| project.holdfs("status"));
                    run[number].time(|| project.holdfs("run -- true"));
                }
            }
        }
        println!("\n{commits} commits, {} tags, {title}", commits / 50);
        for cases in [&clone[..], &status, &run] {
            println!();
            report(cases);
        }
    }
}

fn time_clone(origin: &Repository, project: &Repository, cases: &mut [Case; 3]) {
    let [plain, in_view, daemon] = cases;
    let clone = |into: &Path| {
        // A remote that is a path would be held.
        let rewrite = format!("url.file://{}.insteadOf={URL}", origin.root.display());
        output(project.command("git").args(["-c", &rewrite, "clone", "-q", URL]).arg(into));
    };
    plain.time(|| clone(&project.scratch().join("plain")));

    project.holdfs("mount ../view --view agent");
    let pid = project.daemon().unwrap();
    let start = processor_time(pid);
    in_view.time(|| {
        clone(&project.scratch().join("view/lib"));
        project.holdfs("status");
    });
    daemon.add(processor_time(pid) - start);
    project.holdfs("unmount");
}

/// In user and kernel mode, of all the process's threads.
fn processor_time(pid: u64) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let ticks = after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap());
    // Linux reports 100 ticks a second, whatever its own timer does.
    Duration::from_millis(10 * ticks.sum::<u64>())
}
