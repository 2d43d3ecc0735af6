//! A draft's files, branch and index land together or not at all.

use super::{Fault, attempt, sweep};
use crate::harness::Project;

const DESCRIBE: &str = "git log --format=%s; git status --porcelain; cat a.md; ls -A";

fn draft_lands_whole(fault: Fault) {
    let project = Project::in_memory(
        "put a.md old; put b.md old; git init -q -b main --template=; git add .; git commit -qm Start",
    );
    let real = &project.real;
    real.sh("holdfs run --draft one -- sh -c 'echo new > a.md; rm b.md; git commit -qam New; echo new > .exrc'
        holdfs --draft one verify");
    let before = real.sh(DESCRIBE);
    let after = "New\nStart\n?? .exrc\nnew\n.exrc\n.git\na.md";

    sweep(&project, fault, "/.git/objects", |strace| {
        let succeeded = attempt(&project, strace, "holdfs draft land --yes one");
        // Any command finishes what a death has interrupted.
        let now = real.sh(&format!("holdfs status > /dev/null; {DESCRIBE}"));
        if now != after {
            assert!(now == before && !succeeded, "{now}");
            real.sh("holdfs draft land --yes one");
        }
        let litter = "find . -name '*.lock' -o -name '.holdfs-*'";
        let sound = "git fsck --no-dangling >&2; holdfs verify >&2";
        assert_eq!(real.sh(&format!("{sound}; {DESCRIBE}; {litter}")), after);
    });
}

#[test]
fn error_at_each_step() {
    draft_lands_whole(Fault::Error);
}

#[test]
fn death_at_each_step() {
    draft_lands_whole(Fault::Death);
}
