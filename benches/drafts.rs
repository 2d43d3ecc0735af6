//! How long a draft takes to start, beside `git worktree add`, and the memory of eight busy ones.
//! See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::thread;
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
    if !std::env::args().any(|word| word == "memory") {
        println!("Starting in a repository of {files} files\n");
        time_starts(&repository, rounds);
    }
    println!(
        "\nThe daemons of {busy} busy drafts had at most {} MB",
        peak_memory(&repository, busy)
    );
}

fn time_starts(repository: &Repository, rounds: usize) {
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
    report(&[work_tree, new, again]);
}

/// The most that the daemons had in memory together, in MB.
fn peak_memory(repository: &Repository, drafts: usize) -> u64 {
    let script = format!("echo; read go; {WORK}; echo; exec cat");
    let start = |number| {
        let (name, mut run) = (format!("busy{number}"), repository.command(program()));
        run.args(["run", "--draft", &name, "--", "sh", "-c", &script]);
        let mut run =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_for_line(&mut run);
        let status = repository.holdfs(&format!("--draft {name} status --json"));
        (
            run,
            serde_json::from_slice::<serde_json::Value>(&status).unwrap()["pid"].as_u64().unwrap(),
        )
    };
    let (mut runs, daemons): (Vec<_>, Vec<_>) = (0..drafts).map(start).unzip();
    let mut peak = 0;
    thread::scope(|scope| {
        let working = scope.spawn(|| {
            runs.iter_mut().for_each(|run| writeln!(run.stdin.as_mut().unwrap()).unwrap());
            runs.iter_mut().for_each(wait_for_line);
            // The pause makes a savepoint, which belongs to the cost.
            thread::sleep(Duration::from_secs(if is_trial() { 0 } else { 5 }));
        });
        while !working.is_finished() {
            peak = peak.max(resident_kilobytes(&daemons));
            thread::sleep(Duration::from_millis(20));
        }
    });
    for mut run in runs {
        drop(run.stdin.take());
        assert!(run.wait().unwrap().success());
    }
    peak * 1024 / 1_000_000
}

fn wait_for_line(run: &mut Child) {
    run.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
}

/// The processes share the pages of their program, so those count once.
fn resident_kilobytes(pids: &[u64]) -> u64 {
    let status = |pid| fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let all = Vec::from_iter(pids.iter().map(status));
    let each = |field: &'static str| {
        let values = all
            .iter()
            .flat_map(|text| text.lines())
            .filter_map(move |line| line.strip_prefix(field));
        values.map(|value| value.trim_end_matches("kB").trim().parse::<u64>().unwrap())
    };
    each("RssAnon:").chain(each("RssShmem:")).chain(each("RssFile:").max()).sum()
}
