//! How long a draft takes to start, beside `git worktree add`, and the memory of eight busy ones.
//! See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use common::repository::{Repository, output, program};
use common::timing::{Case, is_trial, report};

/// Reads every file, then rewrites one in twenty and commits, three times over.
const WORK: &str = "for round in 1 2 3; do
    git grep -c nowhere; git ls-files | awk 'NR % 20 == 5' | xargs sed -i '$a // more'
    git commit -qam Work || exit
done";

fn main() {
    let (files, rounds, busy) = if is_trial() { (200, 1, 2) } else { (20_000, 10, 8) };
    let repository = Repository::generate(files);
    let flush = || rustix::fs::syncfs(fs::File::open(&repository.root).unwrap()).unwrap();
    let [mut work_tree, mut new, mut again] =
        ["`git worktree add`", "`run --draft` of `true`, new", "The same draft again"]
            .map(Case::new);
    // The cases take turns, so that a busy spell slows them all.
    for round in 0..rounds {
        let place = format!("../tree{round}");
        work_tree
            .time(|| output(repository.command("git").args(["worktree", "add", "-q", &place])));
        flush();
        new.time(|| repository.holdfs(&format!("run --draft d{round} -- true")));
        flush();
        again.time(|| repository.holdfs(&format!("run --draft d{round} -- true")));
    }
    println!("Starting in a repository of {files} files\n");
    report(&[work_tree, new, again]);
    println!(
        "\nThe daemons of {busy} busy drafts had at most {} MB",
        peak_memory(&repository, busy)
    );
}

/// The sum of each daemon's peak resident size, so what they share counts once for each.
fn peak_memory(repository: &Repository, drafts: usize) -> u64 {
    let start = |number| {
        let (name, mut run) = (format!("busy{number}"), repository.command(program()));
        run.args(["run", "--draft", &name, "--", "sh", "-c", &format!("{WORK}; echo; exec cat")]);
        (
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
            name,
        )
    };
    let mut runs = Vec::from_iter((0..drafts).map(start));
    for (run, _) in &mut runs {
        std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    }
    // The pause makes a savepoint, which belongs to the cost.
    std::thread::sleep(Duration::from_secs(if is_trial() { 0 } else { 5 }));
    let kilobytes = |(_, name): &(_, String)| -> u64 {
        let status = repository.holdfs(&format!("--draft {name} status --json"));
        let pid = &serde_json::from_slice::<serde_json::Value>(&status).unwrap()["pid"];
        let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let peak = text.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse().unwrap()
    };
    let sum: u64 = runs.iter().map(kilobytes).sum();
    for (mut run, _) in runs {
        drop(run.stdin.take());
        assert!(run.wait().unwrap().success());
    }
    sum * 1024 / 1_000_000
}
