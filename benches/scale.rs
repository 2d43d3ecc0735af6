//! How time and memory grow with the project and with a file. See docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::repository::{Repository, output, program};
use common::timing::Case;

const SIZES: [usize; 2] = [20_000, 200_000];
/// Of the warm and the plain timings.
const ROUNDS: usize = 3;
const APPENDS: u32 = 10_000;

/// An agent view whose daemon may open 1,024 files.
struct Mounted<'a> {
    repository: &'a Repository,
    view: PathBuf,
    daemon: PathBuf,
}

impl<'a> Mounted<'a> {
    fn new(repository: &'a Repository) -> Self {
        let view = repository.scratch().join("view");
        fs::create_dir_all(&view).unwrap();
        let script = "ulimit -n 1024; exec \"$0\" mount --view agent \"$1\"";
        output(repository.command("sh").args(["-c", script]).arg(program()).arg(&view));
        let daemon = format!("/proc/{}", repository.daemon().unwrap()).into();
        Self { repository, view, daemon }
    }

    /// A number in one of the daemon's files in `/proc`.
    fn figure(file: &Path, name: &str) -> u64 {
        let text = fs::read_to_string(file).unwrap_or_default();
        let line = text.lines().find_map(|line| line.strip_prefix(name));
        line.map_or(0, |it| it.split_whitespace().next().unwrap().parse().unwrap())
    }

    fn wake_ups(&self) -> u64 {
        let threads = fs::read_dir(self.daemon.join("task")).unwrap();
        let count = |thread: fs::DirEntry| {
            let status = thread.path().join("status");
            ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"]
                .map(|name| Self::figure(&status, name))
        };
        threads.flatten().flat_map(count).sum()
    }

    /// Waits for what the daemon leaves for later.
    fn settle(&self) {
        self.repository.holdfs("status");
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        self.repository.holdfs("unmount");
    }
}

fn main() {
    println!(
        "| Files | `git status`, first | Warm | Plain | `rg`, first | Warm | Plain | Peak memory | \
         Idle wake-ups |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    SIZES.into_iter().for_each(project_of);
    println!("\n| {APPENDS} appends to | Time | Read by the daemon |\n|---|---|---|");
    let repository = Repository::generate(100);
    for (name, size) in [("An empty file", 0), ("A file of 1 GiB", 1 << 30)] {
        appends(&repository, name, size);
    }
}

fn project_of(files: usize) {
    let repository = Repository::generate(files);
    // Git reads every file that is as new as the index, to the second.
    std::thread::sleep(Duration::from_secs(1));
    output(repository.command("git").args(["update-index", "--refresh", "--force-write-index"]));
    let mounted = Mounted::new(&repository);
    print!("| {files} |");
    for script in ["git status", "rg -c value10"] {
        let sh = |dir: &Path| {
            output(repository.command("sh").args(["-c", script]).current_dir(dir));
            mounted.settle();
        };
        let [mut first, mut warm, mut plain] = ["First", "Warm", "Plain"].map(Case::new);
        first.time(|| sh(&mounted.view));
        for _ in 0..ROUNDS {
            warm.time(|| sh(&mounted.view));
            plain.time(|| sh(&repository.root));
        }
        for case in [first, warm, plain] {
            print!(" {:.1} µs |", case.percentile(50) * 1e3 / files as f64);
        }
    }
    // The last checkpoint is signed within ten seconds.
    std::thread::sleep(Duration::from_secs(12));
    let before = mounted.wake_ups();
    std::thread::sleep(Duration::from_secs(5));
    let peak = Mounted::figure(&mounted.daemon.join("status"), "VmHWM:") * 1024 / 1_000_000;
    println!(" {peak} MB | {} |", mounted.wake_ups() - before);
}

/// Each append opens and closes the file.
fn appends(repository: &Repository, name: &str, size: u64) {
    let mut file = File::create(repository.root.join("log.txt")).unwrap();
    let block = vec![b'x'; 1 << 20];
    (0..size >> 20).for_each(|_| file.write_all(&block).unwrap());
    file.sync_all().unwrap();
    let mounted = Mounted::new(repository);
    let append = || {
        let file = File::options().append(true).open(mounted.view.join("log.txt"));
        file.unwrap().write_all(b"one more line\n").unwrap();
    };
    let read = || Mounted::figure(&mounted.daemon.join("io"), "rchar:");
    for (which, count) in [("the first", 1), ("the rest", APPENDS - 1)] {
        let before = read();
        let mut case = Case::new(which);
        case.time(|| {
            (0..count).for_each(|_| append());
            mounted.settle();
        });
        let (took, read) = (case.percentile(50), (read() - before) >> 20);
        println!("| {name}, {which} | {took:.0} ms | {read} MiB |");
    }
}
