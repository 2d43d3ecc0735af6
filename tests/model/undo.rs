//! `undo` after random operations restores the real tree exactly, and so does undoing that.

use holdfs::fs::jobs;
use holdfs::fs::jobs::undo::{Fate, Past, Undo, Wish};
use holdfs::path::RelPath;
use holdfs::version::Side;
use proptest::prelude::*;

use crate::files::{Files, Item, Op, assert_same, differing};
use crate::rig::{POLICY, Rig, process};
use crate::steps::{self, Step, names, pick};

pub fn ask(rig: &Rig, wish: &Wish) -> holdfs::error::Result<Undo> {
    let past = Past::read(&rig.disk.project.journal_dir(), wish)?;
    jobs::undo::undo(&mut rig.core.job(), past, &POLICY, wish, &process())
}

/// Undoes a run and approves what that holds. Returns the undo's number.
#[track_caller]
fn undo(rig: &Rig, run: u64, expected: &Files) -> Option<u64> {
    let (wish, before) = (Wish { run: Some(run), ..Wish::default() }, rig.disk.files());
    let shown = ask(rig, &wish).unwrap();
    assert_same(&rig.disk.files(), &before, "the real tree before the agreement");
    let skipped = shown.steps.iter().filter(|it| it.is_skipped());
    let skipped: Vec<_> = skipped.map(|it| (&it.path, it.fate)).collect();
    assert!(skipped.is_empty(), "{skipped:?}");
    let done = ask(rig, &Wish { agreed: Some(shown.digest()), ..wish }).unwrap();
    let unasked = rig.disk.files();
    for path in differing(&before, &unasked) {
        let is_active =
            [&before, &unasked].iter().any(|it| it.get(path).is_some_and(Item::is_active));
        let is_dir =
            [&before, &unasked].iter().all(|it| it.get(path).is_none_or(|it| *it == Item::Dir));
        assert!(is_dir || !steps::is_gated(path) && !is_active, "{path} went round the gate");
    }
    if let Some(id) = &done.queued {
        assert!(shown.steps.iter().any(|it| it.fate == Fate::Held));
        rig.approve(id).unwrap();
    }
    assert_same(&rig.disk.files(), expected, "the real tree");
    done.number
}

/// Leaves nothing of a run for the next one to finish.
fn clear(rig: &Rig) {
    while let Some(change) = rig.queue().pop() {
        rig.reject(&change.id);
    }
    jobs::discard(&mut rig.core.job(), &RelPath::root(), None, &process()).unwrap();
}

fn run_of(rig: &Rig, side: Side) -> u64 {
    rig.view(side).view.run()
}

/// Each run has one view to itself. The host changes nothing.
fn play(steps: &[Step]) {
    let mut files = steps::project();
    files.extend(["b.rs", "src/b.rs", "lib/b.rs"].map(|path| (path.into(), Item::text(path))));
    let (mut rig, mut side, mut handles) = (Rig::new(&files), Side::Agent, Vec::new());
    let mut runs = vec![(run_of(&rig, side), files)];
    for step in steps {
        match step {
            Step::In(_, op) => drop(rig.view(side).run(op)),
            Step::Open(_, path) => {
                handles.extend(rig.view(side).open(path, libc::O_RDWR | libc::O_APPEND));
            }
            Step::WriteOpen(at, data) => {
                if let Some(at) = pick(&handles, *at) {
                    let _ = rig.view(side).write(handles[at], None, data);
                }
            }
            Step::Close(at) => {
                if let Some(at) = pick(&handles, *at) {
                    rig.view(side).close(handles.remove(at));
                }
            }
            Step::Forget(_) if handles.is_empty() => rig.view(side).forget_all(),
            Step::Approve(at) => {
                let queue = rig.queue();
                // It may be in conflict with what the run has done since.
                let _ = pick(&queue, *at).map(|at| rig.approve(&queue[at].id));
            }
            Step::Reject(at) => {
                let queue = rig.queue();
                pick(&queue, *at).into_iter().for_each(|at| rig.reject(&queue[at].id));
            }
            Step::Restart => {
                handles.drain(..).for_each(|handle| rig.view(side).close(handle));
                clear(&rig);
                rig = Rig::start(rig.kill());
                side = if side == Side::Agent { Side::Ide } else { Side::Agent };
                runs.push((run_of(&rig, side), rig.disk.files()));
            }
            Step::Wait(time) => rig.wait(*time),
            _ => {}
        }
    }
    handles.drain(..).for_each(|handle| rig.view(side).close(handle));
    clear(&rig);
    for (run, before) in runs.iter().rev() {
        let after = rig.disk.files();
        if let Some(number) = undo(&rig, *run, before) {
            assert_eq!(undo(&rig, *run, before), None);
            undo(&rig, number, &after);
            undo(&rig, *run, before);
        }
    }
    rig.disk.verify();
}

#[test]
fn undo_after_random_operations_restores_the_tree_exactly() {
    let dirs = &["src", "src", "lib", "lib", "pkg", "pkg", "src/lib", ".vscode", "__pycache__"];
    let leaf = || names(&["a.rs", "a.rs", "b.rs", "b.rs", "c.rs", "Makefile"]);
    let nested = (names(dirs), leaf()).prop_map(|(dir, leaf)| format!("{dir}/{leaf}"));
    let file = prop_oneof![8 => leaf(), 12 => nested, 1 => names(dirs)];
    let dir = prop_oneof![15 => names(dirs), 1 => leaf()];
    steps::check(steps::step(file.boxed(), dir.boxed()), play);
}

#[test]
fn a_gated_file_comes_back_into_a_directory_that_the_run_removed_once_it_was_empty() {
    let agent = |op| Step::In(Side::Agent, op);
    for removal in [Op::Rmdir(".vscode".into()), Op::Rename(".vscode".into(), "pkg".into())] {
        play(&[agent(Op::Unlink(".vscode/a.rs".into())), Step::Approve(0), agent(removal)]);
    }
}

#[test]
fn only_the_steps_that_were_shown_are_taken() {
    let rig = Rig::new(&steps::project());
    rig.view(Side::Agent).run(&Op::Write("a.rs".into(), "new".into())).unwrap();
    let agreed = Some(ask(&rig, &Wish::default()).unwrap().digest());
    rig.view(Side::Agent).run(&Op::Write("b.rs".into(), "new".into())).unwrap();
    let before = rig.disk.files();
    let refusal = ask(&rig, &Wish { agreed, ..Wish::default() }).unwrap_err();
    assert!(refusal.message.contains("changed after they were shown"), "{refusal}");
    assert_same(&rig.disk.files(), &before, "the real tree");
}
