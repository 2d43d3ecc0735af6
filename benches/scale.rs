//! How time and memory grow with the project and with a file. See docs/performance.md.

mod common;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use common::repository::{HOLDFS, Repository, output};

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
        output(repository.command("sh").args(["-c", script, HOLDFS]).arg(&view));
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

    /// With what the daemon leaves for later.
    fn time(&self, work: impl FnOnce()) -> Duration {
        let start = Instant::now();
        work();
        self.repository.holdfs("status");
        start.elapsed()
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
    let per_file = |script: &str, dir: &Path| {
        let mut command = repository.command("sh");
        let took = mounted.time(|| drop(output(command.args(["-c", script]).current_dir(dir))));
        took.as_secs_f64() * 1e6 / files as f64
    };
    let median = |mut times: [f64; ROUNDS]| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    };
    print!("| {files} |");
    for script in ["git status", "rg -c value10"] {
        let first = per_file(script, &mounted.view);
        let rounds = [(); ROUNDS]
            .map(|()| [&mounted.view, &repository.root].map(|dir| per_file(script, dir)));
        let [warm, plain] = [0, 1].map(|at| median(rounds.map(|it| it[at])));
        print!(" {first:.1} µs | {warm:.1} µs | {plain:.1} µs |");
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
        let took = mounted.time(|| (0..count).for_each(|_| append()));
        println!("| {name}, {which} | {} ms | {} MiB |", took.as_millis(), (read() - before) >> 20);
    }
}
