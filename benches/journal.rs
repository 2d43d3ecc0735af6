//! Whether a long journal slows `status` and `mount`, and what it costs `verify`. See
//! docs/performance.md.

#![allow(clippy::disallowed_methods, reason = "benchmarks make their own files")]

mod common;

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use common::repository::Repository;
use common::timing::{Case, is_trial, report};
use holdfs::journal::{Event, Journal, Op, Process};
use holdfs::path::RelPath;
use holdfs::policy::Verdict;
use holdfs::signing::Keys;
use holdfs::store::Store;
use holdfs::version::{Shape, Side, Version};

const RECORDS_PER_CHECKPOINT: usize = 500;
const RECORDS_PER_STORED_FILE: usize = 50;

fn main() {
    let (sizes, rounds, checks) =
        if is_trial() { ([100, 1000], 1, 1) } else { ([1000, 1_000_000], 30, 5) };
    let projects = sizes.map(with_records);
    let cases = || ["Short journal", "Long journal"].map(Case::new);
    let [mut status, mut mount, mut verify] = [(); 3].map(|()| cases());
    // The cases take turns, so that a busy spell slows them all.
    for round in 0..rounds {
        for (at, project) in projects.iter().enumerate() {
            status[at].time(|| project.holdfs("status"));
            mount[at].time(|| project.holdfs("mount"));
            project.holdfs("unmount");
            while project.daemon().is_some() {}
            if round < checks {
                verify[at].time(|| project.holdfs("verify"));
            }
        }
    }
    println!("Journals of {} and {} records", sizes[0], sizes[1]);
    for (name, cases) in [("status", status), ("mount", mount), ("verify", verify)] {
        println!("\n`holdfs {name}`\n");
        report(&cases);
    }
    println!("\n| Peak memory | Short journal | Long journal |\n|---|---|---|");
    for command in ["status", "verify"] {
        let [short, long] = projects.each_ref().map(|project| peak_of_command(project, command));
        println!("| `{command}` | {short} KiB | {long} KiB |");
    }
    let [short, long] = projects.each_ref().map(|project| {
        project.holdfs("mount");
        peak(status_of(project)["pid"].as_u64().unwrap()).unwrap()
    });
    println!("| The daemon after `mount` | {short} KiB | {long} KiB |");
}

fn status_of(project: &Repository) -> serde_json::Value {
    serde_json::from_slice(&project.holdfs("status --json")).unwrap()
}

/// A project whose journal has this many signed records of writes.
fn with_records(records: usize) -> Repository {
    let project = Repository::generate(20);
    project.holdfs("mount");
    project.holdfs("unmount");
    while project.daemon().is_some() {}
    let state = PathBuf::from(status_of(&project)["state_dir"].as_str().unwrap());
    let store = Store::open(&state.join("store")).unwrap();
    let mut journal = Journal::open(&state.join("journal")).unwrap();
    journal.notary().sign_with(Keys { dir: state.with_file_name(".keys") }.own().unwrap());
    let process =
        Arc::new(Process { pid: 4321, exe: "/usr/bin/node".into(), ..Process::default() });
    for n in journal.next_seq() as usize..=records {
        let text = format!("export const value = {n};\n");
        let old = n.is_multiple_of(RECORDS_PER_STORED_FILE).then(|| {
            store.put_bytes(text.as_bytes()).unwrap();
            Version::of(Shape::FILE, text.as_bytes())
        });
        let event = Event {
            op: Op::Write,
            path: RelPath::new(format!("packages/p{}/src/m{n}.ts", n / 500)).ok(),
            verdict: Some(Verdict::Pass),
            rule: Some("source".into()),
            blake3: Some(blake3::hash(text.as_bytes()).to_string()),
            size: Some(text.len() as u64),
            old,
            view: Some(Side::Agent),
            run: Some(1),
            process: Some(process.clone()),
            ..Event::default()
        };
        journal.append(&event).unwrap();
        if n.is_multiple_of(RECORDS_PER_CHECKPOINT) || n == records {
            journal.seal().unwrap();
        }
    }
    rustix::fs::syncfs(std::fs::File::open(&state).unwrap()).unwrap();
    project
}

/// The kernel's high-water mark of a living process's resident memory, in KiB.
fn peak(pid: u64) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The last reading before the command ends.
fn peak_of_command(project: &Repository, name: &str) -> u64 {
    let mut command = project.command(env!("CARGO_BIN_EXE_holdfs"));
    let mut child = command.arg(name).stdout(Stdio::null()).spawn().unwrap();
    let mut last = 0;
    while let Some(now) = peak(child.id().into()) {
        last = now;
        std::thread::sleep(Duration::from_micros(100));
    }
    assert!(child.wait().unwrap().success());
    last
}
