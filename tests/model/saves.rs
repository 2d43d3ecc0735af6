//! A person saves files between a view's operations, and no watcher reports it in time. No version
//! of theirs is lost, and `undo` gives back the latest.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use holdfs::fs::jobs::undo::{Undo, Wish};
use holdfs::fs::{LockOwner, ROOT, requests};
use holdfs::version::Side;
use proptest::prelude::*;

use crate::files::{Files, Item, Op, assert_same, has_parent, split};
use crate::rig::{Disk, Rig};
use crate::steps::{self, Step, names, pick};
use crate::undo::ask;

/// How an editor saves.
#[derive(Debug, Clone, Copy)]
enum Style {
    InPlace,
    /// It writes another file, and renames that over this one.
    Rename,
}

fn style() -> impl Strategy<Value = Style> {
    prop_oneof![Just(Style::InPlace), Just(Style::Rename)]
}

#[derive(Default)]
struct Person {
    saves: usize,
}

impl Person {
    /// Returns the text. Each has a size of its own, since older kernels' file times are coarse.
    fn save(&mut self, disk: &Disk, path: &str, style: Style) -> String {
        self.saves += 1;
        let text = format!("mine {}{}", self.saves, " ".repeat(200 * self.saves));
        let (path, aside) = (disk.project.root.join(path), disk.project.root.join("saving"));
        match style {
            Style::InPlace => fs::write(path, &text),
            Style::Rename => fs::write(&aside, &text).and_then(|()| fs::rename(aside, path)),
        }
        .unwrap();
        text
    }
}

fn texts(files: Files) -> BTreeSet<String> {
    let text = |item| if let Item::File(text, _) = item { Some(text) } else { None };
    files.into_values().filter_map(text).collect()
}

#[derive(Debug, Clone)]
enum Turn {
    Views(Step),
    Person(String, Style),
}

fn play_both_views(turns: &[Turn]) {
    let (rig, mut person) = (Rig::new(&steps::project()), Person::default());
    let (mut handles, mut saved) = (Vec::new(), BTreeSet::new());
    for turn in turns {
        let before = rig.disk.files();
        match turn {
            Turn::Person(path, style) => {
                let is_file = before.get(path).is_none_or(|item| matches!(item, Item::File(..)));
                if is_file && has_parent(&before, path) {
                    // What the person overwrites is their own affair, though a view has a copy.
                    if let Some(Item::File(text, _)) = before.get(path) {
                        saved.remove(text);
                    }
                    saved.insert(person.save(&rig.disk, path, *style));
                }
                continue;
            }
            Turn::Views(Step::In(side, op)) => drop(rig.view(*side).run(op)),
            Turn::Views(Step::Open(side, path)) => {
                handles
                    .extend(rig.view(*side).open(path, libc::O_RDWR).map(|handle| (*side, handle)));
            }
            Turn::Views(Step::WriteOpen(at, data)) => {
                if let Some((side, handle)) = pick(&handles, *at).map(|at| handles[at]) {
                    let _ = rig.view(side).write(handle, Some(0), data);
                }
            }
            Turn::Views(Step::Close(at)) => {
                if let Some((side, handle)) = pick(&handles, *at).map(|at| handles.remove(at)) {
                    rig.view(side).close(handle);
                }
            }
            Turn::Views(Step::Approve(at)) => {
                let queue = rig.queue();
                let _ = pick(&queue, *at).map(|at| rig.approve(&queue[at].id));
            }
            Turn::Views(Step::Wait(time)) => rig.wait(*time),
            Turn::Views(_) => continue,
        }
        let (before, after) = (texts(before), texts(rig.disk.files()));
        for gone in before.difference(&after).filter(|text| saved.contains(*text)) {
            let is_stored = rig.disk.store().get(&blake3::hash(gone.as_bytes())).is_ok();
            assert!(is_stored, "{turn:?} lost the version {:?}", gone.trim());
        }
    }
    rig.disk.verify();
}

#[test]
fn no_version_that_a_person_saved_is_lost() {
    let file = || names(&["a.rs", "a.rs", "a.rs", "b.rs", "src/a.rs", "Makefile"]);
    let side = prop_oneof![Just(Side::Agent), Just(Side::Ide)];
    let turn = prop_oneof![
        5 => steps::step(file(), names(&["src", "lib", ".vscode"])).prop_map(Turn::Views),
        1 => (side, file()).prop_map(|(side, path)| Turn::Views(Step::Open(side, path))),
        3 => (0..12usize).prop_map(|at| Turn::Views(Step::WriteOpen(at, "y".into()))),
        3 => (file(), style()).prop_map(|(path, style)| Turn::Person(path, style)),
    ];
    steps::check(turn.boxed(), play_both_views);
}

/// What the person or the agent does to one ordinary file.
#[derive(Debug, Clone, Copy)]
enum Edit {
    Person(Style),
    Overwrite,
    Append,
    Truncate,
    Remove,
    /// The agent's ways to save by a temporary name.
    RenameOver,
    LinkIn,
    RenameAside,
    /// It writes through a descriptor that stays open.
    WriteOpen,
    Close,
}

fn undo_all(rig: &Rig) -> Undo {
    let wish = Wish { run: Some(rig.view(Side::Agent).view.run()), ..Wish::default() };
    let agreed = Some(ask(rig, &wish).unwrap().digest());
    ask(rig, &Wish { agreed, ..wish }).unwrap()
}

/// Afterwards each path has the person's last save, or else what it had before the run.
fn play_and_undo(edits: &[(String, Edit)]) {
    let mut expected = Files::from([("old.md".into(), Item::text("old"))]);
    let (rig, mut person) = (Rig::new(&expected), Person::default());
    let mut handles: Vec<(&String, u64)> = Vec::new();
    rig.view(Side::Agent).run(&Op::Mkdir("dir".into())).unwrap();
    for (path, edit) in edits {
        let (name, temp) = (|| path.clone(), || path.replace(".md", "-temp.md"));
        let write = |path| Op::Write(path, "agent".into());
        let open = handles.iter().position(|(opened, _)| *opened == path);
        let view = rig.view(Side::Agent);
        let ops = match edit {
            Edit::Overwrite => vec![write(name())],
            Edit::Append => vec![Op::Append(name(), "more".into())],
            Edit::Truncate => vec![Op::Truncate(name(), 1)],
            Edit::Remove => vec![Op::Unlink(name())],
            Edit::RenameOver => vec![write(temp()), Op::Rename(temp(), name())],
            Edit::LinkIn => vec![write(temp()), Op::Link(temp(), name()), Op::Unlink(temp())],
            Edit::RenameAside => {
                vec![Op::Rename(name(), temp()), write(name()), Op::Unlink(temp())]
            }
            Edit::WriteOpen => {
                let handle = open.map(|at| handles.remove(at).1);
                if let Some(handle) = handle.or_else(|| view.open(path, libc::O_RDWR).ok()) {
                    view.write(handle, Some(1), "open").unwrap();
                    handles.push((path, handle));
                }
                continue;
            }
            Edit::Close => {
                open.into_iter().for_each(|at| view.close(handles.remove(at).1));
                continue;
            }
            Edit::Person(style) => {
                expected.insert(name(), Item::text(&person.save(&rig.disk, path, *style)));
                if !split(path).0.is_empty() {
                    expected.insert(split(path).0.into(), Item::Dir);
                }
                continue;
            }
        };
        // Some need a file that is not there, or a name that is taken.
        for op in &ops {
            let _ = view.run(op);
        }
    }
    handles.into_iter().for_each(|(_, handle)| rig.view(Side::Agent).close(handle));
    // The person's files have the mode that the umask gives.
    let contents = |files: Files| -> Files {
        let plain =
            |item| if let Item::File(text, _) = item { Item::text(text.trim()) } else { item };
        files.into_iter().map(|(path, item)| (path, plain(item))).collect()
    };
    undo_all(&rig);
    assert_same(&contents(rig.disk.files()), &contents(expected), "the real tree after an undo");
    assert_eq!(undo_all(&rig).number, None, "a second undo has nothing to do");
    rig.disk.verify();
}

#[test]
fn undo_gives_back_the_persons_latest_version_of_each_file() {
    use Edit::*;
    let agents = [Overwrite, Append, Truncate, Remove, RenameOver, LinkIn, RenameAside, Close];
    let edit = prop_oneof![
        2 => style().prop_map(Person),
        2 => Just(WriteOpen),
        6 => proptest::sample::select(agents.to_vec()),
    ];
    steps::check((names(&["old.md", "new.md", "dir/new.md"]), edit).boxed(), play_and_undo);
}

#[test]
fn the_latest_save_comes_back_though_an_earlier_one_is_found_first() {
    use Edit::*;
    let save = Person(Style::InPlace);
    let edits = [WriteOpen, save, RenameOver, save, Overwrite];
    play_and_undo(&edits.map(|edit| ("old.md".into(), edit)));
}

/// An agent that has `a.md` open, and has written to it.
fn with_open_file() -> (Rig, u64) {
    let rig = Rig::new(&Files::from([("a.md".into(), Item::text("old"))]));
    let handle = rig.view(Side::Agent).open("a.md", libc::O_RDWR).unwrap();
    rig.view(Side::Agent).write(handle, Some(0), "one").unwrap();
    (rig, handle)
}

#[test]
fn what_the_other_view_wrote_comes_back() {
    let (rig, handle) = with_open_file();
    let editors = rig.view(Side::Ide).open("a.md", libc::O_RDWR).unwrap();
    rig.view(Side::Ide).write(editors, Some(0), "editor").unwrap();
    rig.view(Side::Agent).write(handle, Some(0), "two").unwrap();
    undo_all(&rig);
    assert_eq!(rig.disk.files()["a.md"], Item::text("editor"));
}

#[test]
fn a_save_that_keeps_the_size_and_the_time_is_noticed() {
    let (rig, handle) = with_open_file();
    let path = rig.disk.project.root.join("a.md");
    let modified = path.metadata().unwrap().modified().unwrap();
    // Before Linux 6.13, a file's times advance only with the clock's tick.
    std::thread::sleep(std::time::Duration::from_millis(15));
    fs::write(&path, "ONE").unwrap();
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    rig.view(Side::Agent).write(handle, Some(0), "two").unwrap();
    undo_all(&rig);
    assert_eq!(rig.disk.files()["a.md"], Item::text("ONE"));
}

/// The store also has the rules, which both views share.
fn saved_versions(rig: &Rig) -> usize {
    rig.disk.store().blobs().unwrap().len() - 1
}

#[test]
fn a_runs_own_versions_are_not_saved() {
    let rig = Rig::new(&Files::new());
    let write = |path: &str, text: &str| Op::Write(path.into(), text.into());
    for op in [
        write("a.md", "one"),
        Op::Chmod("a.md".into(), 0o600),
        Op::Append("a.md".into(), "two".into()),
        write("b.md", "three"),
        Op::Rename("b.md".into(), "a.md".into()),
        Op::Link("a.md".into(), "c.md".into()),
        Op::Unlink("a.md".into()),
    ] {
        rig.view(Side::Agent).run(&op).unwrap();
    }
    assert_eq!(saved_versions(&rig), 0);
}

#[test]
fn a_log_that_both_sides_append_to_is_saved_a_few_times_and_before_it_is_emptied() {
    let (rig, handle) = with_open_file();
    let path = rig.disk.project.root.join("a.md");
    let mut hosts = fs::File::options().append(true).open(&path).unwrap();
    for _ in 0..100 {
        std::io::Write::write_all(&mut hosts, b"host\n").unwrap();
        rig.view(Side::Agent).write(handle, None, "agent\n").unwrap();
    }
    assert!(saved_versions(&rig) < 10);
    let whole = rig.disk.files();
    rig.view(Side::Agent).run(&Op::Truncate("a.md".into(), 0)).unwrap();
    undo_all(&rig);
    assert_same(&rig.disk.files(), &whole, "the real tree");
}

#[test]
fn a_large_file_that_both_sides_edit_is_saved_each_time_unless_the_view_takes_locks() {
    let saves = |lock: Option<LockOwner>| {
        let (rig, handle) = with_open_file();
        let view = rig.view(Side::Agent);
        let hosts = fs::File::options().write(true).open(rig.disk.project.root.join("a.md"));
        let hosts = hosts.unwrap();
        if let Some(owner) = lock {
            view.ask(|request| requests::locking(request, handle, owner, libc::F_WRLCK)).unwrap();
        }
        for turn in 0..12 {
            hosts.write_all_at(b"host", (1 << 20) + 4 * turn).unwrap();
            rig.view(Side::Agent).write(handle, Some(0), "agent").unwrap();
        }
        saved_versions(&rig)
    };
    assert_eq!([saves(None), saves(Some(LockOwner::Flock(1)))], [13, 8]);
}

#[test]
fn an_fsync_flushes_what_an_unasked_landing_has_replaced() {
    let rig = Rig::new(&Files::from([("a.md".into(), Item::text("old"))]));
    let chmod = |mode| Op::Chmod("a.md".into(), mode);
    for op in [chmod(0o755), Op::Write("a.md".into(), "new".into()), chmod(0o644)] {
        rig.view(Side::Agent).run(&op).unwrap();
    }
    make_unflushable(&rig.disk.store().path(&blake3::hash(b"old")));
    let view = rig.view(Side::Agent);
    view.ask(|request| requests::fsync(request, ROOT)).unwrap().run().unwrap_err();
}

/// A flush of the blob then shows by failing: `/dev/null` cannot be flushed.
fn make_unflushable(blob: &Path) {
    fs::remove_file(blob).unwrap();
    std::os::unix::fs::symlink("/dev/null", blob).unwrap();
}

#[test]
fn a_second_fsync_flushes_the_old_content_that_the_first_has_not_yet() {
    let (rig, _) = with_open_file();
    let blob = rig.disk.store().path(&blake3::hash(b"old"));
    make_unflushable(&blob);
    let view = rig.view(Side::Agent);
    let fsync = || view.ask(|request| requests::fsync(request, ROOT)).unwrap();
    let (first, second) = (fsync(), fsync());
    second.run().expect_err("it overtook the first, and must flush the old content itself");
    first.run().unwrap_err();
    fsync().run().expect_err("what failed is still owed");

    fs::remove_file(&blob).unwrap();
    fs::write(&blob, "old").unwrap();
    fsync().run().unwrap();
    make_unflushable(&blob);
    fsync().run().expect("what is on the disk is not flushed again");
}
