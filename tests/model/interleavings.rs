//! Other work at each moment at which a job or a large request has let go of the lock.

use holdfs::fs::jobs;
use holdfs::version::Side::{Agent, Ide};
use proptest::prelude::*;
use proptest::sample::select;

use crate::daemon::Watches;
use crate::files::Op::{Append, Chmod, Link, Mkdir, Rename, Unlink, Write};
use crate::files::{Files, Item, within};
use crate::rig::{Disk, Rig, Timing};
use crate::steps::Step::{self, Approve, In, Open, Reject, WriteOpen};
use crate::steps::{self, at_every_release, meanwhile, names};
use crate::{agreement, invariants};

/// A request lets go of the lock for a file of more than 4 MiB, or to move more than 100 paths.
fn large_project() -> Files {
    let (mut files, large) = (steps::project(), Item::text(&"x".repeat((4 << 20) + 1)));
    files.extend(["a.rs", ".vscode/a.rs"].map(|path| (path.into(), large.clone())));
    files.extend((0..101).map(|number| (format!("lib/{number}.rs"), Item::text("x"))));
    files
}

fn large_requests() -> Vec<Step> {
    let mut ops = vec![
        Rename("lib".into(), "pkg".into()),
        Rename("a.rs".into(), "Makefile".into()),
        Rename(".vscode/a.rs".into(), "b.rs".into()),
        Link(".vscode/a.rs".into(), "b.rs".into()),
        Chmod("a.rs".into(), 0o755),
    ];
    for path in ["a.rs", ".vscode/a.rs"] {
        let (append, write) = (Append(path.into(), "y".into()), Write(path.into(), "y".into()));
        ops.extend([append, write, Unlink(path.into())]);
    }
    ops.into_iter().map(|op| In(Agent, op)).collect()
}

#[test]
fn a_large_request_and_the_work_during_it_act_as_if_one_came_first() {
    let files = names(&["a.rs", "b.rs", ".vscode/a.rs", "Makefile", "lib/a.rs", "pkg/a.rs"]);
    let small = steps::edit(files, names(&["lib", "pkg"])).prop_map(|step| match step {
        In(_, op) => In(Ide, op),
        other => other,
    });
    let large = prop_oneof![4 => select(large_requests()), 1 => steps::job()];
    let at = prop_oneof![3 => 0..2usize, 1 => steps::release()];
    let step = (large, at, small).prop_map(|(large, at, small)| meanwhile(large, at, small));
    steps::check_short(step.boxed(), 3, |steps| {
        agreement::play_in(large_project(), Watches::Granted, steps);
    });
}

#[test]
fn during_a_large_request_only_the_requests_on_its_paths_wait() {
    let editors = |path: &str| In(Ide, Write(path.into(), "z".into()));
    for (op, own_path) in [
        (Append(".vscode/a.rs".into(), "y".into()), ".vscode/a.rs"),
        (Rename("lib".into(), "pkg".into()), "pkg/a.rs"),
    ] {
        for (path, timing) in [(own_path, Timing::Parked), ("b.rs", Timing::During)] {
            let step = meanwhile(In(Agent, op.clone()), 0, editors(path));
            assert_eq!(agreement::play_in(large_project(), Watches::Granted, &[step]), [timing]);
        }
    }
}

fn write_makefile(text: &str) -> Step {
    In(Agent, Write("Makefile".into(), text.into()))
}

#[test]
fn a_write_through_an_open_file_at_any_moment_of_its_approval_neither_lands_nor_is_lost() {
    at_every_release(|at| {
        let during = meanwhile(Approve(0), at, WriteOpen(0, "z".into()));
        let steps = [write_makefile("y"), Open(Agent, "Makefile".into()), during];
        agreement::play_in(steps::project(), Watches::Granted, &steps)
    });
}

#[test]
fn a_write_at_any_moment_of_a_rejection_is_not_dropped_with_the_rejected_version() {
    at_every_release(|at| {
        let steps = [write_makefile("y"), meanwhile(Reject(0), at, write_makefile("zz"))];
        agreement::play_in(steps::project(), Watches::Granted, &steps)
    });
}

#[test]
fn a_file_made_in_a_held_directory_at_any_moment_of_its_approval_stays_held() {
    at_every_release(|at| {
        let moved = In(Agent, Rename("src".into(), ".config".into()));
        let made = In(Agent, Write(".config/Makefile".into(), "y".into()));
        invariants::play(&[moved, meanwhile(Approve(0), at, made)])
    });
}

/// The end of a run compacts an index that has a thousand obsolete updates.
#[test]
fn what_is_held_during_a_compaction_of_the_index_outlasts_a_crash() {
    for at in 0.. {
        let rig = Rig::start(Disk::new(&steps::project(), Watches::Granted));
        let (agent, dir) = (rig.view(Agent), |number| format!("__pycache__/{number}"));
        agent.run(&Mkdir(dir(0))).unwrap();
        (0..20).for_each(|file| agent.run(&Mkdir(format!("{}/{file}", dir(0)))).unwrap());
        (0..30).for_each(|number| agent.run(&Rename(dir(number), dir(number + 1))).unwrap());
        let index = rig.disk.project.holding_dir().join("index.jsonl");
        let size = index.metadata().unwrap().len();

        let unmount = || jobs::unmount(&mut rig.core.job(), agent.caller.view).unwrap();
        let write = || rig.view(Ide).run(&Write("Makefile".into(), "y".into()));
        let ((), written, timing) = rig.meanwhile(at, unmount, write);
        written.unwrap();
        assert!(index.metadata().unwrap().len() < size / 2, "the index was not compacted");
        let files = Rig::start(rig.kill()).view(Agent).files();
        assert_eq!(files["Makefile"], Item::text("y"));
        assert_eq!(files.keys().filter(|path| within(path, &dir(30))).count(), 21);
        if timing == Timing::After {
            return;
        }
    }
}
