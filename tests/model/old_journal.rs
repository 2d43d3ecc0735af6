//! The journal counts towards the size limit, and `gc` drops what nothing needs of it.

use holdfs::fs::jobs::undo::{Past, Wish, save_for_jail};
use holdfs::fs::jobs::{self, Need, Sweep, Swept};
use holdfs::journal::{self, Event};
use holdfs::signing::Keys;
use holdfs::version::Side;
use jiff::Timestamp;
use rustix::io::Errno;

use crate::files::{Files, Item, Op};
use crate::rig::{Disk, Rig, process};
use crate::savepoints::save;
use crate::undo::ask;

fn start(disk: Disk) -> Rig {
    let keys = Keys { dir: disk.project.state.with_file_name("keys") };
    let rig = Rig::start(disk);
    rig.core.journal().notary().sign_with(keys.own().unwrap());
    rig
}

fn project() -> Rig {
    let files = ["a.md", "b.md"].map(|path| (path.into(), Item::text(path)));
    start(Rig::new(&Files::from(files)).kill())
}

fn write(rig: &Rig, path: &str) -> Result<(), Errno> {
    rig.view(Side::Agent).run(&Op::Write(path.into(), "new".into()))
}

fn large_record() -> Event {
    Event { op: journal::Op::Refuse, detail: Some("x".repeat(900_000)), ..Event::default() }
}

/// The next record begins a segment.
fn fill_segment(rig: &Rig) {
    let large = large_record();
    let segments = || journal::segments(&rig.disk.project.journal_dir()).unwrap();
    rig.core.journal().append(&large).unwrap();
    while segments().last().unwrap().bytes < journal::SEGMENT_SIZE {
        rig.core.journal().append(&large).unwrap();
    }
}

/// Ends the run and its segment. Returns the next run, and a time between the two.
fn next_run(rig: Rig) -> (Rig, Timestamp) {
    fill_segment(&rig);
    let (disk, between) = (rig.kill(), Timestamp::now());
    (start(disk), between)
}

fn run_of(rig: &Rig) -> u64 {
    rig.view(Side::Agent).view.run()
}

fn gc(rig: &Rig, sweep: &Sweep) -> Swept {
    jobs::gc(&mut rig.core.job(), &rig.disk.project, sweep, &process()).unwrap()
}

fn everything() -> Sweep {
    Sweep { max_size: Some(0), ..Sweep::default() }
}

fn first_record(rig: &Rig) -> u64 {
    let verified = journal::verify(&rig.disk.project.journal_dir(), |_, _| Ok(())).unwrap();
    verified.pruned.map_or(1, |pruning| pruning.through + 1)
}

#[test]
fn old_runs_go_by_age_and_a_later_run_can_still_be_undone() {
    let rig = project();
    write(&rig, "a.md").unwrap();
    let (old_run, (rig, between)) = (run_of(&rig), next_run(rig));
    let kept_from = journal::segments(&rig.disk.project.journal_dir()).unwrap()[1].first;
    write(&rig, "b.md").unwrap();
    let (rig, _) = next_run(rig);
    let old = Wish { run: Some(old_run), ..Wish::default() };
    assert!(!ask(&rig, &old).unwrap().skips_any());

    let sweep = Sweep { before: Some(between), ..Sweep::default() };
    let foreseen = gc(&rig, &Sweep { dry_run: true, ..sweep.clone() }).journal;
    assert_eq!((foreseen.through, first_record(&rig)), (Some(kept_from - 1), 1));
    let done = gc(&rig, &sweep).journal;
    assert_eq!((done.freed, first_record(&rig)), (foreseen.freed, kept_from));
    assert!(ask(&rig, &old).unwrap_err().message.contains("older than the journal"));
    assert!(!ask(&rig, &Wish::default()).unwrap().skips_any());
}

#[test]
fn a_jail_is_not_undone_once_the_start_of_its_view_is_dropped() {
    let rig = project();
    fill_segment(&rig);
    let start = Event { op: journal::Op::Start, run: Some(run_of(&rig)), ..Event::default() };
    let wish = Wish { run: Some(rig.core.journal().append(&start).unwrap()), ..Wish::default() };
    write(&rig, "a.md").unwrap();
    let rig = self::start(rig.kill());
    assert!(Past::read(&rig.disk.project.journal_dir(), &wish).is_ok());
    gc(&rig, &everything());
    assert_eq!(Some(first_record(&rig)), wish.run);
    let refusal = Past::read(&rig.disk.project.journal_dir(), &wish).err().unwrap();
    assert!(refusal.message.starts_with("its view"), "{refusal}");
}

#[test]
fn a_run_is_as_old_as_the_last_approval_of_its_work() {
    let rig = project();
    write(&rig, "Makefile").unwrap();
    let (rig, between) = next_run(rig);
    rig.approve(&rig.queue()[0].id).unwrap();
    gc(&rig, &Sweep { before: Some(between), ..Sweep::default() });
    assert_eq!(first_record(&rig), 1);
    gc(&rig, &Sweep { before: Some(Timestamp::now()), ..Sweep::default() });
    assert!(first_record(&rig) > 1);
}

#[test]
fn for_a_size_records_go_after_their_content_and_before_newer_content() {
    let rig = project();
    write(&rig, "a.md").unwrap();
    let (rig, _) = next_run(rig);
    write(&rig, "b.md").unwrap();
    let is_stored = |text: &str| rig.disk.store().get(&blake3::hash(text.as_bytes())).is_ok();
    gc(&rig, &Sweep { max_size: Some(100 << 20), ..Sweep::default() });
    assert_eq!((is_stored("a.md"), first_record(&rig)), (true, 1));
    gc(&rig, &Sweep { max_size: Some(1 << 20), ..Sweep::default() });
    assert_eq!(["a.md", "b.md"].map(is_stored), [false, true]);
    assert!(first_record(&rig) > 1);
}

#[test]
fn what_is_mounted_held_saved_or_unsent_keeps_its_records() {
    let kept_for = |rig: &Rig, sweep: Sweep| {
        let need = gc(rig, &sweep).journal.kept_for.map(|(_, need)| need);
        assert_eq!(first_record(rig) == 1, need.is_some());
        need
    };
    let rig = project();
    fill_segment(&rig);
    write(&rig, "Makefile").unwrap();
    assert_eq!(kept_for(&rig, everything()), Some(Need::MountedView));
    let rig = start(rig.kill());
    assert_eq!(kept_for(&rig, everything()), Some(Need::HeldChange));
    rig.reject(&rig.queue()[0].id);
    assert_eq!(kept_for(&rig, Sweep { unsent: Some(3), ..everything() }), Some(Need::Forwarding));
    assert_eq!(kept_for(&rig, everything()), None);

    let rig = project();
    save(&rig, Some("mine"));
    let (rig, between) = next_run(rig);
    assert_eq!(kept_for(&rig, everything()), Some(Need::Savepoint));
    assert_eq!(kept_for(&rig, Sweep { before: Some(between), ..Sweep::default() }), None);
}

#[test]
fn a_run_that_fills_several_segments_goes_whole() {
    let rig = project();
    let run = run_of(&rig);
    let large = Event { run: Some(run), ..large_record() };
    let segments = |rig: &Rig| journal::segments(&rig.disk.project.journal_dir()).unwrap().len();
    while segments(&rig) < 4 {
        rig.core.journal().append(&large).unwrap();
    }
    let rig = start(rig.kill());
    gc(&rig, &Sweep { before: Some(Timestamp::now()), ..Sweep::default() });
    assert_eq!(segments(&rig), 1);
}

#[test]
fn forwarding_that_is_behind_the_journals_start_keeps_the_rest() {
    let (rig, _) = next_run(project());
    gc(&rig, &everything());
    let (first, (rig, _)) = (first_record(&rig), next_run(rig));
    let swept = gc(&rig, &Sweep { unsent: Some(1), ..everything() });
    assert_eq!(swept.journal.kept_for, Some((first, Need::Forwarding)));
    assert!(first > 1 && first_record(&rig) == first);
}

#[test]
fn a_jails_savepoint_goes_with_its_records() {
    let rig = project();
    save_for_jail(&mut rig.core.job(), Some("theirs"), (run_of(&rig), 1)).unwrap();
    let number = rig.core.journal().lock().next_seq() - 1;
    let (rig, _) = next_run(rig);
    assert_eq!(gc(&rig, &Sweep { max_size: Some(1 << 20), ..Sweep::default() }).savepoints, 1);
    let refusal = Past::since(&rig.disk.project.journal_dir(), &number.to_string()).err().unwrap();
    assert!(refusal.message.contains("older than the journal"), "{refusal}");
}

#[test]
fn a_journal_that_fills_the_limit_stops_held_writes_and_no_record_decision_or_gc() {
    let rig = project();
    gc(&rig, &Sweep { limit: Some(3 << 20), ..Sweep::default() });
    write(&rig, "Makefile").unwrap();
    fill_segment(&rig);
    assert_eq!(jobs::reached_limit(&rig.core.job()), Some(3 << 20));
    let rig = start(rig.kill());
    assert_eq!(write(&rig, "Makefile"), Err(Errno::DQUOT));
    write(&rig, "new.md").unwrap();
    rig.reject(&rig.queue()[0].id);
    gc(&rig, &everything());
    assert_eq!(jobs::reached_limit(&rig.core.job()), None);
    write(&rig, "Makefile").unwrap();
}

#[test]
fn without_a_key_gc_keeps_the_journal_says_why_and_does_the_rest() {
    let (rig, _) = next_run(project());
    let rig = Rig::start(rig.kill());
    write(&rig, "a.md").unwrap();
    let swept = gc(&rig, &everything());
    assert!(swept.journal.failure.unwrap().message.contains("no key"));
    assert_eq!((swept.journal.through, first_record(&rig), swept.left), (None, 1, 0));
}
