//! Other work at each moment at which a job or a large request has let go of the lock.

use holdfs::fs::jobs;
use holdfs::fs::jobs::undo::Wish;
use holdfs::version::Side::{Agent, Ide};
use proptest::prelude::*;
use proptest::sample::select;

use crate::daemon::{Report, Watches};
use crate::files::Op::{Append, Chmod, Link, Mkdir, Rename, Unlink, Write};
use crate::files::{Files, Item, within};
use crate::rig::{Disk, Rig, Timing};
use crate::steps::Step::{self, Approve, Host, In, Open, Reject, WriteOpen};
use crate::steps::{self, at_every_release, meanwhile, names};
use crate::{agreement, invariants, undo};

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
    steps::check_costly(step.boxed(), 2, |steps| {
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

/// With few names, the work in between is often on a path that is being decided.
fn contended(file: BoxedStrategy<String>, dir: BoxedStrategy<String>) -> BoxedStrategy<Step> {
    let edit = steps::edit(file.clone(), dir);
    let decision = prop_oneof![(0..4usize).prop_map(Approve), (0..4usize).prop_map(Reject)];
    let interleaved = |(decision, at, edit)| meanwhile(decision, at, edit);
    prop_oneof![
        2 => edit.clone(),
        4 => file.clone().prop_map(|path| In(Agent, Write(path, "held".into()))),
        1 => file.prop_map(|path| Open(Agent, path)),
        6 => (decision, 0..45usize, edit).prop_map(interleaved),
    ]
    .boxed()
}

#[test]
fn a_decision_and_an_edit_of_its_paths_act_as_if_one_came_first() {
    let step = contended(names(&["Makefile", "Makefile", ".vscode/a.rs", "a.rs"]), names(&["lib"]));
    steps::check_costly(step, 24, agreement::play);
}

#[test]
fn no_edit_of_a_held_directory_during_its_decision_breaks_a_promise() {
    let files = names(&[".config/a.rs", ".config/Makefile", "src/a.rs", "src/Makefile"]);
    steps::check_costly(contended(files, names(&["src", ".config", "pkg"])), 16, |steps| {
        invariants::play(&[&[move_to_gated_directory()], steps].concat());
    });
}

fn move_to_gated_directory() -> Step {
    In(Agent, Rename("src".into(), ".config".into()))
}

fn write_makefile(text: &str) -> Step {
    In(Agent, Write("Makefile".into(), text.into()))
}

#[test]
fn a_write_through_an_open_file_at_any_moment_of_its_approval_neither_lands_nor_is_lost() {
    let has_waited = at_every_release(|at| {
        let during = meanwhile(Approve(0), at, WriteOpen(0, "z".into()));
        let steps = [write_makefile("y"), Open(Agent, "Makefile".into()), during];
        agreement::play_in(steps::project(), Watches::Granted, &steps)
    });
    assert!(has_waited);
}

#[test]
fn a_write_at_any_moment_of_a_rejection_is_not_dropped_with_the_rejected_version() {
    let has_waited = at_every_release(|at| {
        let steps = [write_makefile("y"), meanwhile(Reject(0), at, write_makefile("zz"))];
        agreement::play_in(steps::project(), Watches::Granted, &steps)
    });
    assert!(has_waited);
}

#[test]
fn a_file_made_in_a_held_directory_at_any_moment_of_its_approval_stays_held() {
    let has_waited = at_every_release(|at| {
        let made = In(Agent, Write(".config/Makefile".into(), "y".into()));
        invariants::play(&[move_to_gated_directory(), meanwhile(Approve(0), at, made)])
    });
    assert!(has_waited);
}

#[test]
fn an_unreported_host_edit_at_any_moment_of_an_approval_is_not_overwritten() {
    at_every_release(|at| {
        let edit = Host("Makefile".into(), Some(Item::text("the host's")), Report::Never);
        let steps = [write_makefile("y"), meanwhile(Approve(0), at, edit)];
        agreement::play_in(steps::project(), Watches::Granted, &steps)
    });
}

#[test]
fn the_editors_save_at_any_moment_of_an_undo_is_not_overwritten() {
    let has_waited = at_every_release(|at| {
        let rig = Rig::start(Disk::new(&steps::project(), Watches::Granted));
        let save = |side, text: &str| rig.view(side).run(&Write("a.rs".into(), text.into()));
        save(Agent, "the agent's").unwrap();
        let wish = Wish { run: Some(rig.view(Agent).view.run()), ..Wish::default() };
        let wish = Wish { agreed: Some(undo::ask(&rig, &wish).unwrap().digest()), ..wish };
        // A save that comes first makes the undo refuse.
        let undo = || drop(undo::ask(&rig, &wish));
        let ((), saved, timing) = rig.meanwhile(at, undo, || save(Ide, "the editor's"));
        saved.unwrap();
        assert_eq!(rig.disk.files()["a.rs"], Item::text("the editor's"));
        rig.disk.verify();
        vec![timing]
    });
    assert!(has_waited);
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
