//! `undo --to` restores any savepoint exactly, and a savepoint costs only what changes after it.

use holdfs::fs::jobs::undo::{Fate, Past, Undo, Why, Wish, save_for_jail, save_for_person};
use holdfs::fs::jobs::{self, Sweep};
use holdfs::journal::{Maker, Remains, Savepoint, Savepoints};
use holdfs::path::RelPath;
use holdfs::version::Side;
use proptest::prelude::*;

use crate::daemon::Report;
use crate::files::{Files, Item, Op, assert_same, differing};
use crate::rig::{POLICY, Rig, process};
use crate::steps::{self, Step, is_private, names, pick};
use crate::undo::ask;

pub fn save(rig: &Rig, name: Option<&str>) -> u64 {
    save_for_person(&mut rig.core.job(), name, &process()).unwrap()
}

fn savepoints(rig: &Rig) -> Vec<Savepoint> {
    Savepoints::read(&rig.disk.project.journal_dir()).unwrap().iter().cloned().collect()
}

fn ask_for(rig: &Rig, savepoint: &str, wish: &Wish) -> holdfs::error::Result<Undo> {
    let past = Past::since(&rig.disk.project.journal_dir(), savepoint)?;
    jobs::undo::undo(&mut rig.core.job(), past, &POLICY, wish, &process())
}

/// Also checks that no gated file of the real tree changes.
pub fn go_to(rig: &Rig, savepoint: impl ToString) -> Undo {
    let savepoint = savepoint.to_string();
    let agreed = Some(ask_for(rig, &savepoint, &Wish::default()).unwrap().digest());
    let before = rig.disk.files();
    let done = ask_for(rig, &savepoint, &Wish { agreed, ..Wish::default() }).unwrap();
    let after = rig.disk.files();
    for path in differing(&before, &after) {
        let mut versions = [&before, &after].into_iter().filter_map(|files| files.get(path));
        let is_gated =
            |item: &Item| *item != Item::Dir && (steps::is_gated(path) || item.is_active());
        assert!(!versions.any(is_gated), "{path} has changed with no approval");
    }
    done
}

fn write(rig: &Rig, path: &str, text: &str) {
    rig.view(Side::Agent).run(&Op::Write(path.into(), text.into())).unwrap();
}

fn append(rig: &Rig, path: &str, text: &str) {
    rig.view(Side::Agent).run(&Op::Append(path.into(), text.into())).unwrap();
}

fn text(rig: &Rig, path: &str) -> String {
    rig.view(Side::Agent).text(path).unwrap()
}

fn stored_bytes(rig: &Rig) -> u64 {
    rig.disk.store().blobs().unwrap().iter().map(|blob| blob.size).sum()
}

fn gc(rig: &Rig, sweep: &Sweep) -> usize {
    jobs::gc(&mut rig.core.job(), &rig.disk.project, sweep, &process()).unwrap().savepoints
}

/// What a savepoint has to bring back.
struct Moment {
    view: Files,
    real: Files,
}

impl Moment {
    fn of(rig: &Rig) -> Self {
        let mut view = rig.view(Side::Agent).files();
        view.retain(|path, _| !is_private(path));
        Self { view, real: rig.disk.files() }
    }

    /// Nothing lands at a gated path, so the real tree is exact unless a person has approved something.
    #[track_caller]
    fn check(&self, rig: &Rig, undo: &Undo, approved: &[String]) {
        assert!(!undo.skips_any(), "{undo:#?}");
        let now = Self::of(rig);
        assert_same(&now.view, &self.view, "the agent's view");
        if approved.is_empty() && undo.steps.iter().all(|step| step.fate == Fate::Lands) {
            assert_same(&now.real, &self.real, "the real tree");
        }
        for path in differing(&now.real, &self.real) {
            let versions =
                || [&now.real, &self.real].into_iter().filter_map(|files| files.get(path));
            let is_gated = steps::is_gated(path) || versions().any(Item::is_active);
            let is_near_dir = |(other, item): (&String, &Item)| {
                *item == Item::Dir && crate::files::within(path, other)
            };
            let has_dirs = [&now.real, &self.real].into_iter().flatten().any(is_near_dir);
            assert!(is_gated || has_dirs, "the real tree differs at {path}");
        }
    }
}

/// Only the agent writes. In place of the host's edits and of waiting, there are savepoints, and
/// returns to them.
fn play(steps: &[Step]) {
    let mut files = steps::project();
    files.extend(["b.rs", "src/b.rs", "lib/b.rs"].map(|path| (path.into(), Item::text(path))));
    let (mut rig, mut handles, mut approved) = (Rig::new(&files), Vec::new(), Vec::new());
    let mut moments = vec![(save(&rig, None), Moment::of(&rig))];
    for step in steps {
        let agent = rig.view(Side::Agent);
        match step {
            Step::In(_, op) => drop(agent.run(op)),
            Step::Open(_, path) => handles.extend(agent.open(path, libc::O_RDWR | libc::O_APPEND)),
            Step::WriteOpen(at, data) => {
                pick(&handles, *at)
                    .into_iter()
                    .for_each(|at| _ = agent.write(handles[at], None, data));
            }
            Step::Close(at) => {
                pick(&handles, *at).into_iter().for_each(|at| agent.close(handles.remove(at)));
            }
            Step::Approve(at) => {
                let queue = rig.queue();
                let change = pick(&queue, *at).and_then(|at| rig.approve(&queue[at].id).ok());
                approved.extend(change.map(|change| change.id));
            }
            Step::Reject(at) => {
                let queue = rig.queue();
                pick(&queue, *at).into_iter().for_each(|at| rig.reject(&queue[at].id));
            }
            Step::Restart => {
                handles.drain(..).for_each(|handle| agent.close(handle));
                rig = Rig::start(rig.kill());
            }
            Step::Host(..) | Step::Meanwhile(..) => {
                moments.push((save(&rig, None), Moment::of(&rig)))
            }
            Step::Wait(_) => {
                let count = savepoints(&rig).len();
                rig.wait(3000);
                moments
                    .extend(savepoints(&rig).get(count).map(|new| (new.number, Moment::of(&rig))));
            }
            Step::ApproveOld(at) => {
                let (number, moment) = &moments[at % moments.len()];
                moment.check(&rig, &go_to(&rig, number), &approved);
            }
            Step::Forget(_) => {}
        }
    }
    moments.push((save(&rig, None), Moment::of(&rig)));
    // The first, the last, the second, and so on: back and forward in turn.
    for (early, late) in moments.iter().zip(moments.iter().rev()).take(moments.len().div_ceil(2)) {
        for (number, moment) in [early, late] {
            moment.check(&rig, &go_to(&rig, number), &approved);
        }
    }
    let (before, (first, moment)) = (Moment::of(&rig), &moments[0]);
    let done = go_to(&rig, first);
    moment.check(&rig, &done, &approved);
    assert_eq!(go_to(&rig, first).number, None, "nothing is left to undo");
    if let Some(number) = done.number {
        let wish = Wish { run: Some(number), ..Wish::default() };
        let agreed = Some(ask(&rig, &wish).unwrap().digest());
        before.check(&rig, &ask(&rig, &Wish { agreed, ..wish }).unwrap(), &approved);
    }
    rig.disk.verify();
}

#[test]
fn going_to_any_savepoint_restores_it_exactly() {
    let dirs = &["src", "src", "lib", "lib", "pkg", "pkg", "src/lib", ".vscode", "__pycache__"];
    let leaf = || names(&["a.rs", "a.rs", "b.rs", "b.rs", "c.rs", "Makefile"]);
    let nested = (names(dirs), leaf()).prop_map(|(dir, leaf)| format!("{dir}/{leaf}"));
    let file = prop_oneof![8 => leaf(), 12 => nested];
    steps::check_costly(steps::step(file.boxed(), names(dirs)), steps::LONGEST, play);
}

#[test]
fn a_pause_makes_one_savepoint_and_a_builds_private_files_make_none() {
    let rig = Rig::new(&steps::project());
    write(&rig, "__pycache__/b.rs", "private");
    rig.view(Side::Ide).run(&Op::Write("b.rs".into(), "a person's".into())).unwrap();
    rig.wait(10_000);
    for text in ["one", "two", "three"] {
        write(&rig, "a.rs", text);
        rig.wait(2000);
    }
    assert!(savepoints(&rig).is_empty());
    rig.wait(60_000);
    assert_eq!(Vec::from_iter(savepoints(&rig).iter().map(|one| one.by)), [Maker::Pause]);
    write(&rig, "a.rs", "four");
    go_to(&rig, "last");
    assert_eq!(text(&rig, "a.rs"), "three");
}

#[test]
fn a_savepoint_copies_nothing_and_an_append_to_a_large_file_does_not_either() {
    let (rig, start) = (Rig::new(&steps::project()), "line\n".repeat(100_000));
    write(&rig, "log.txt", &start);
    write(&rig, "lib/Makefile", &"held\n".repeat(100_000));
    // The store already has the rule files.
    let before = stored_bytes(&rig);
    let numbers = ["one", "two", "three"].map(|more| {
        let number = save(&rig, None);
        append(&rig, "log.txt", more);
        number
    });
    assert!(stored_bytes(&rig) - before < 10_000);
    go_to(&rig, numbers[1]);
    assert!(text(&rig, "log.txt") == format!("{start}one"));

    // Once the file is emptied, the one copy that is saved has each of its starts.
    append(&rig, "log.txt", "four");
    let later = save(&rig, None);
    append(&rig, "log.txt", "five");
    write(&rig, "log.txt", "");
    for (number, end) in [(later, "onefour"), (numbers[0], ""), (numbers[2], "onetwo")] {
        assert!(!go_to(&rig, number).skips_any());
        assert!(text(&rig, "log.txt") == format!("{start}{end}"), "{end}");
    }
}

#[test]
fn only_a_persons_savepoint_has_a_large_file_copied() {
    let (rig, large) = (Rig::new(&steps::project()), |text: &str| text.repeat(5 << 20));
    write(&rig, "data.txt", &large("a"));
    let jails = save_for_jail(&mut rig.core.job(), None, (rig.view(Side::Agent).view.run(), 1));
    write(&rig, "data.txt", &large("b"));
    assert!(stored_bytes(&rig) < 1 << 20);
    let shown = ask_for(&rig, &jails.unwrap().to_string(), &Wish::default()).unwrap();
    assert_eq!(shown.steps[0].fate, Fate::Skipped(Why::Gone));

    let persons = save(&rig, None);
    write(&rig, "data.txt", "c");
    go_to(&rig, persons);
    assert!(text(&rig, "data.txt") == large("b"));
}

#[test]
fn what_a_person_has_written_since_stays() {
    let rig = Rig::new(&steps::project());
    let number = save(&rig, None);
    ["a.rs", "src/a.rs", "lib/a.rs"].iter().for_each(|path| write(&rig, path, "agent"));
    rig.host("a.rs", Some(&Item::text("host")), Report::AtOnce);
    for path in ["src/a.rs", "Makefile"] {
        rig.view(Side::Ide).run(&Op::Write(path.into(), "editor".into())).unwrap();
    }
    assert!(go_to(&rig, number).skips_any());
    let texts = ["a.rs", "src/a.rs", "lib/a.rs", "Makefile"].map(|path| text(&rig, path));
    assert_eq!(texts, ["host", "editor", "x", "editor"]);
}

#[test]
fn with_a_path_only_that_goes_back() {
    let rig = Rig::new(&steps::project());
    let (paths, number) = (["a.rs", "Makefile", "lib/a.rs", "lib/Makefile"], save(&rig, None));
    paths.iter().for_each(|path| write(&rig, path, "new"));
    let wish = Wish { paths: vec![RelPath::new("lib").unwrap()], ..Wish::default() };
    let agreed = Some(ask_for(&rig, &number.to_string(), &wish).unwrap().digest());
    ask_for(&rig, &number.to_string(), &Wish { agreed, ..wish }).unwrap();
    let texts = paths.map(|path| rig.view(Side::Agent).text(path).unwrap_or_default());
    assert_eq!(texts, ["new", "new", "x", ""]);
}

#[test]
fn a_jail_cannot_take_a_persons_name() {
    let rig = Rig::new(&steps::project());
    let jail_saves = |name| {
        let asker = (rig.view(Side::Agent).view.run(), 1);
        save_for_jail(&mut rig.core.job(), Some(name), asker)
    };
    jail_saves("good").unwrap();
    let persons = save(&rig, Some("good"));
    let (_, jails) = (jail_saves("good").unwrap(), jail_saves("other").unwrap());
    let all = Savepoints::read(&rig.disk.project.journal_dir()).unwrap();
    assert_eq!(["good", "other"].map(|name| all.find(name).unwrap().number), [persons, jails]);
    assert!(jail_saves("12").is_err());
    let refusal = (0..30).find_map(|_| jail_saves("again").err()).unwrap();
    assert!(refusal.message.contains("too many"), "{refusal}");
}

#[test]
fn at_the_size_limit_only_a_person_makes_a_savepoint() {
    let rig = Rig::new(&steps::project());
    let jail_saves =
        || save_for_jail(&mut rig.core.job(), None, (rig.view(Side::Agent).view.run(), 1));
    write(&rig, "Makefile", "held");
    jail_saves().unwrap();
    gc(&rig, &Sweep { limit: Some(1), ..Sweep::default() });
    write(&rig, "new.rs", "new");
    rig.wait(10_000);
    assert!(jail_saves().unwrap_err().message.contains("size limit"));
    save(&rig, None);
    let makers = Vec::from_iter(savepoints(&rig).iter().map(|one| one.by));
    assert_eq!(makers, [Maker::Agent, Maker::Person]);
}

#[test]
fn a_jails_savepoints_go_before_the_hosts_old_content_does() {
    let rig = Rig::new(&steps::project());
    for text in ["one", "two"] {
        write(&rig, "a.rs", text);
        save_for_jail(&mut rig.core.job(), Some(text), (rig.view(Side::Agent).view.run(), 1))
            .unwrap();
    }
    write(&rig, "a.rs", "three");
    let on_disk: u64 = rig.disk.store().blobs().unwrap().iter().map(|blob| blob.on_disk).sum();
    assert_eq!(gc(&rig, &Sweep { max_size: Some(on_disk - 1), ..Sweep::default() }), 1);
    assert!(!ask(&rig, &Wish::default()).unwrap().skips_any());
}

#[test]
fn thinning_keeps_a_version_that_another_file_of_the_run_still_has() {
    let rig = Rig::new(&steps::project());
    for (path, text) in [("one.rs", "twin"), ("two.rs", "twin"), ("three.rs", "single")] {
        write(&rig, path, text);
    }
    rig.wait(3000);
    for path in ["one.rs", "three.rs"] {
        write(&rig, path, "later");
    }
    let stored = || {
        ["twin", "single"].map(|text| rig.disk.store().get(&blake3::hash(text.as_bytes())).is_ok())
    };
    assert_eq!(stored(), [true, true]);
    let on_disk: u64 = rig.disk.store().blobs().unwrap().iter().map(|blob| blob.on_disk).sum();
    assert_eq!(gc(&rig, &Sweep { max_size: Some(on_disk - 1), ..Sweep::default() }), 1);
    assert_eq!(stored(), [true, false]);
}

#[test]
fn a_savepoint_says_when_gc_has_dropped_a_version_that_was_held() {
    let rig = Rig::new(&steps::project());
    write(&rig, "lib/Makefile", "first");
    let number = save(&rig, None);
    write(&rig, "lib/Makefile", "second");
    // A later savepoint with the same list makes that the newest content.
    write(&rig, "lib/Makefile", "first");
    save(&rig, None);
    write(&rig, "lib/Makefile", "third");
    let list = savepoints(&rig)[0].list.unwrap();
    let list_size = rig.disk.store().get(&list).unwrap().metadata().unwrap().len();
    gc(&rig, &Sweep { max_size: Some(list_size), ..Sweep::default() });
    let shown = ask_for(&rig, &number.to_string(), &Wish::default()).unwrap();
    assert_eq!(shown.queue[0].skipped, Some(Why::Gone));
    assert_eq!(savepoints(&rig)[0].content, Remains::Partial);
}

#[test]
fn gc_drops_automatic_savepoints_first_and_each_says_what_it_has_lost() {
    let rig = Rig::new(&steps::project());
    write(&rig, "a.rs", "named");
    save(&rig, Some("named"));
    for text in ["one", "two"] {
        write(&rig, "a.rs", text);
        rig.wait(3000);
    }
    write(&rig, "a.rs", "three");
    let remains = || Vec::from_iter(savepoints(&rig).iter().map(|one| one.content));
    let on_disk: u64 = rig.disk.store().blobs().unwrap().iter().map(|blob| blob.on_disk).sum();
    assert_eq!(gc(&rig, &Sweep { max_size: Some(on_disk), ..Sweep::default() }), 0);
    assert_eq!(gc(&rig, &Sweep { max_size: Some(on_disk - 1), ..Sweep::default() }), 1);
    assert_eq!(remains(), [Remains::Whole, Remains::Dropped, Remains::Whole]);
    let refusal = ask_for(&rig, &savepoints(&rig)[1].number.to_string(), &Wish::default());
    assert!(refusal.unwrap_err().message.contains("gc has dropped savepoint"));
    assert!(!ask_for(&rig, "named", &Wish::default()).unwrap().skips_any());
    assert!(!ask(&rig, &Wish::default()).unwrap().skips_any());

    gc(&rig, &Sweep { max_size: Some(0), ..Sweep::default() });
    assert_eq!(remains(), [Remains::Partial, Remains::Dropped, Remains::Dropped]);
    let shown = ask_for(&rig, "named", &Wish::default()).unwrap();
    assert_eq!(shown.steps[0].fate, Fate::Skipped(Why::Gone));
}

#[test]
fn a_held_file_that_has_moved_into_a_private_tree_comes_back() {
    let agent = |op| Step::In(Side::Agent, op);
    play(&[
        agent(Op::Write("a.rs".into(), "x".into())),
        agent(Op::Append(".vscode/a.rs".into(), "x".into())),
        Step::Wait(10),
        agent(Op::Exchange("__pycache__".into(), ".vscode".into())),
    ]);
}
