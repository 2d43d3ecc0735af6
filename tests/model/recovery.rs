//! A landing that a crash interrupted is completed or rolled back at the next start.

use holdfs::epoch::Epoch;
use holdfs::gate::Gate;
use holdfs::holding::{HeldEntries, Holding, Shelf};
use holdfs::journal::{self, SharedJournal};
use holdfs::tree::Tree;
use holdfs::version::Side;

use crate::daemon::Report;
use crate::files::{Files, Item, Op, assert_same, set};
use crate::rig::{Disk, Rig};

fn before() -> Files {
    let files = ["old/Makefile", "old/a.rs"].map(|path| (path.into(), Item::text(path)));
    [("old".into(), Item::Dir)].into_iter().chain(files).collect()
}

/// The swaps that move `old` to `new`, in the order of a plan.
fn swaps() -> [(&'static str, Option<Item>); 6] {
    [
        ("old/a.rs", None),
        ("old/Makefile", None),
        ("old", None),
        ("new", Some(Item::Dir)),
        ("new/Makefile", Some(Item::text("old/Makefile"))),
        ("new/a.rs", Some(Item::text("old/a.rs"))),
    ]
}

fn after() -> Files {
    let mut files = before();
    swaps().into_iter().for_each(|(path, item)| set(&mut files, path, item));
    files
}

fn crash_landing(op: Op) -> (Disk, String) {
    let rig = Rig::new(&before());
    rig.view(Side::Agent).run(&op).unwrap();
    crash(rig)
}

/// Dies once the plan for the one change is on disk. Also gives the start of its temporary names.
fn crash(rig: Rig) -> (Disk, String) {
    let disk = rig.kill();
    let (dir, tree) = (disk.project.holding_dir(), Tree::new(&disk.project.root).unwrap());
    let holding = Holding::open(&dir, disk.store(), Epoch::default()).unwrap();
    let mut entries = HeldEntries::of(&holding, &Shelf::open(&dir).unwrap());
    entries.hash(holding.files()).unwrap();
    let pending = entries.pending(&tree);
    assert_eq!(pending.len(), 1);
    let journal = SharedJournal::open(&disk.project.journal_dir()).unwrap();
    let objects = (dir.as_path(), holding.files().clone());
    let gate = Gate::new(&tree, journal, disk.store(), objects, Epoch::default()).unwrap();
    let plan = gate.plan(pending[0].side, &pending[0].parts, &|_| None).unwrap();
    // The gate saves a plan only as it runs it.
    let plan = serde_json::to_value(&plan).unwrap();
    std::fs::write(dir.join("landing.json"), plan.to_string()).unwrap();
    (disk, plan["temp"].as_str().unwrap().into())
}

fn crash_moving(swaps_done: usize) -> Disk {
    let (disk, _) = crash_landing(Op::Rename("old".into(), "new".into()));
    swaps()[..swaps_done].iter().for_each(|(path, item)| disk.put(path, item.as_ref()));
    disk
}

#[track_caller]
fn assert_completed(disk: Disk, expected: &Files) {
    let rig = Rig::start(disk);
    assert_same(&rig.disk.files(), expected, "the real tree");
    assert_same(&rig.view(Side::Agent).files(), expected, "the agent view");
    assert!(rig.queue().is_empty());
    rig.disk.verify();
}

#[track_caller]
fn assert_rolled_back(disk: Disk, expected: &Files) {
    let rig = Rig::start(disk);
    assert_same(&rig.disk.files(), expected, "the real tree");
    assert!(matches!(&rig.queue()[..], [change] if change.conflict()));
    assert!(rig.disk.events().iter().any(|it| it.op == journal::Op::Failed));
}

#[test]
fn a_landing_is_completed_after_a_crash_between_any_two_swaps() {
    for done in 0..=swaps().len() {
        assert_completed(crash_moving(done), &after());
    }
}

#[test]
fn a_landing_is_rolled_back_if_the_host_has_changed_one_of_its_paths() {
    let hosts = Item::text("the host's");
    for (done, path) in [(0, "old/Makefile"), (1, "old/Makefile"), (3, "new")] {
        let (disk, mut expected) = (crash_moving(done), before());
        disk.put(path, Some(&hosts));
        expected.insert(path.into(), hosts.clone());
        assert_rolled_back(disk, &expected);
    }
}

#[test]
fn a_rollback_also_undoes_the_swaps_that_come_after_the_hosts_path() {
    let (disk, mut expected) = (crash_moving(swaps().len()), before());
    disk.put("new/Makefile", Some(&Item::text("the host's")));
    expected.extend([("new".into(), Item::Dir), ("new/Makefile".into(), Item::text("the host's"))]);
    assert_rolled_back(disk, &expected);
}

#[test]
fn a_rollback_leaves_what_the_host_did_before_the_approval() {
    let rig = Rig::new(&before());
    rig.view(Side::Agent).run(&Op::Rename("old".into(), "new".into())).unwrap();
    rig.host("old/a.rs", None, Report::AtOnce);
    let (disk, _) = crash(rig);
    disk.put("old/Makefile", Some(&Item::text("the host's")));
    let mut expected = with_makefile("the host's");
    expected.remove("old/a.rs");
    assert_rolled_back(disk, &expected);
}

/// Dies in the middle of replacing the Makefile, with these at its name and the temporary one.
fn crash_swapping(at_name: &str, at_temp: &str) -> Disk {
    let (disk, temp) = crash_landing(Op::Write("old/Makefile".into(), "held".into()));
    disk.put("old/Makefile", Some(&Item::text(at_name)));
    disk.put(&format!("old/{temp}-0"), Some(&Item::text(at_temp)));
    disk
}

fn with_makefile(text: &str) -> Files {
    before().into_iter().chain([("old/Makefile".into(), Item::text(text))]).collect()
}

#[test]
fn a_swap_that_was_cut_short_is_completed_and_leaves_no_temporary_file() {
    assert_completed(crash_swapping("old/Makefile", "he"), &with_makefile("held"));
    assert_completed(crash_swapping("held", "old/Makefile"), &with_makefile("held"));
}

#[test]
fn a_host_edit_that_a_swap_displaced_goes_back() {
    assert_rolled_back(crash_swapping("held", "the host's"), &with_makefile("the host's"));
}
