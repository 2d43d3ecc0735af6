//! An error, and a death, at each system call by which a piece of work changes or flushes a file.
//! strace injects them, so the program is the one that users run.
//!
//! Calls that differ only in a number or a temporary name count as one, unless they write a record.
//! `HOLDFS_TEST_EVERY_CALL=1` tries them all, and those that only read, which takes many minutes.

mod draft_landing;
mod git_landing;
mod journalling;
mod landing;

use std::collections::{HashMap, HashSet};

use crate::harness::Project;

const FLUSHES: &str = "fsync,fdatasync,syncfs";
const CHANGES: &str = "openat,write,pwrite64,copy_file_range,ftruncate,fallocate,mkdirat,symlinkat,\
    linkat,unlinkat,renameat2,fchmod,fchmodat,utimensat,?open,?mkdir,?unlink,?rename,?renameat,?chmod";
const READS: &str = "openat2,read,pread64,statx,getdents64,readlinkat";

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Error,
    Death,
}

/// A traced call without its numbers and random names, so that the turns of a loop look alike.
fn outline(line: &str) -> Vec<&str> {
    let is_fixed =
        |word: &&str| !word.starts_with("tmp") && !word.bytes().all(|it| it.is_ascii_hexdigit());
    let call = if line.starts_with("write(") { line.split(", ").next().unwrap() } else { line };
    call.split(|it: char| !it.is_ascii_alphanumeric()).filter(is_fixed).collect()
}

/// Calls `trial` with strace's options for each fault in turn, and first for none. Each trial finds
/// the real tree and the state as they are now, and leaves no view mounted. Faults begin at the
/// first call that has `start` in it.
fn sweep(project: &Project, fault: Fault, start: &str, trial: impl Fn(&str)) {
    let scratch = &project.scratch;
    scratch.sh("mkdir saved; cp -a real state saved");
    let every = std::env::var_os("HOLDFS_TEST_EVERY_CALL").is_some();
    let (calls, effect) = match fault {
        Fault::Error if every => (format!("{CHANGES},{FLUSHES},{READS}"), "error=EIO"),
        Fault::Error => (format!("{CHANGES},{FLUSHES}"), "error=ENOSPC"),
        // A death at a flush leaves what one at the next change does.
        Fault::Death => (CHANGES.into(), "signal=KILL"),
    };
    let options = r#"-f -y -o "$SCRATCH/trace" -e trace="#;
    trial(&format!("{options}{calls}"));

    let (trace, root) = (scratch.read("trace"), scratch.root.to_str().unwrap());
    let (mut has_started, mut outlines) = (false, HashSet::new());
    let mut is_step = |line| {
        let has = |text: &str| str::contains(line, text);
        has_started |= has(start);
        let is_ours = [&format!("{root}/real"), &format!("{root}/state"), "/proc/self/fd/"];
        // A death just after a file is made leaves the same, and that file.
        let is_idle = has("= -1") || has("O_CLOEXEC") && (fault == Fault::Death || !has("O_CREAT"));
        // Each line of the journal or the index is a step of its own.
        let mut is_new = || has(".jsonl>, \"") || outlines.insert(outline(line));
        has_started && is_ours.into_iter().any(has) && (every || !is_idle && is_new())
    };
    // strace counts each kind of call in each thread.
    let (mut counts, mut steps) = (HashMap::new(), Vec::new());
    for (thread, line) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let line = line.trim_start();
        let Some((call, _)) = line.split_once('(').filter(|_| !line.starts_with('<')) else {
            continue;
        };
        let nth = *counts.entry((thread, call)).and_modify(|it| *it += 1).or_insert(1);
        steps.extend(is_step(line).then_some((call, nth, line)));
    }
    assert!(steps.len() > 15, "{trace}");

    let mut injected = 0;
    for (call, nth, line) in &steps {
        println!("{effect} at {call} {nth}: {line}");
        // The project's directory stays, since another one would not have its state.
        scratch.sh("find real -mindepth 1 -delete; rm -rf state; cp -a saved/real saved/state .");
        trial(&format!("{options}{call} -e inject={call}:{effect}:when={nth}"));
        let trace = scratch.read("trace");
        injected += usize::from(trace.contains("(INJECTED)") || trace.contains("by SIGKILL"));
    }
    // A few calls depend on random names, such as whether a directory of the store exists.
    assert!(injected * 10 >= steps.len() * 9, "{injected} of {} were injected", steps.len());
}

/// Runs a command under strace. Returns whether it reported success.
#[track_caller]
fn attempt(project: &Project, strace: &str, command: &str) -> bool {
    let outcome = project.real.spawn(&format!("strace {strace} {command}")).wait();
    match outcome.code {
        Some(1) => drop(outcome.says("error: ")),
        Some(0) => return true,
        _ => assert!(project.scratch.read("trace").contains("by SIGKILL"), "{outcome}"),
    }
    false
}
