//! The host's repository stays sound while a commit lands, and ends as if nothing had happened.

use super::{Fault, attempt, sweep};
use crate::harness::Project;
use crate::stress::audit::Audit;
use crate::stress::serve;

fn commit_survives(fault: Fault) {
    let project = Project::in_memory(
        "put a.md old; git init -q -b main --template=; git add .; git commit -qm Start",
    );
    let (real, agent) = (&project.real, project.agent());
    let old = real.sh("git rev-parse HEAD");
    let new = agent.sh("put .exrc new; put a.md new; git add .; git commit -qm New
        git rev-parse HEAD");
    let unapproved = agent.sh("put Makefile unapproved; git hash-object -w Makefile");
    project.unmount();

    // The steps before that one are those of any landing.
    sweep(&project, fault, "/.git.json.tmp", |strace| {
        let audit = Audit::begin(&project);
        attempt(&project, strace, "holdfs approve --yes .exrc");
        audit.check_unrecovered();
        let head = real.sh("git fsck --no-dangling >&2; git rev-parse HEAD");
        if head != old {
            assert_eq!((&head, real.read(".exrc").as_str()), (&new, "new"));
            real.sh(&format!("grep -q '{old} -> {new}' ../state/holdfs/*/journal/*.jsonl"));
        }

        let daemon = serve(&project, "");
        if project.held() != ["Makefile"] {
            real.sh("holdfs approve --yes .exrc");
        }
        audit.check();
        let describe = "git rev-parse HEAD; git status --porcelain";
        assert_eq!(agent.sh(describe), format!("{new}\n?? Makefile"));
        let litter = "find .git -name '*.lock' -o -name '.holdfs-*'";
        let script = format!("{describe}; {litter}; not git cat-file -e {unapproved}");
        assert_eq!(real.sh(&format!("holdfs verify >&2; holdfs unmount >&2; {script}")), new);
        daemon.wait().succeeded();
    });
}

#[test]
fn error_at_each_step() {
    commit_survives(Fault::Error);
}

#[test]
fn death_at_each_step() {
    commit_survives(Fault::Death);
}
