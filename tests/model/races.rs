//! The host writes to a file while one operation of a view is copying or writing it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;

use holdfs::version::Side;
use rustix::fs::inotify;

use crate::files::{Files, Item, Op};
use crate::rig::Rig;

/// Large enough that the host's thread wakes while the file is still being read.
const SIZE: usize = 8 << 20;
const MARK: &str = "host";

fn project(large: &str) -> Rig {
    let small = ["src/Makefile", "src/z.md", ".exrc"].map(|path| (path.into(), Item::text("x")));
    let mut files = Files::from(small);
    files.extend([("src".into(), Item::Dir), (large.into(), Item::text(&"x".repeat(SIZE)))]);
    Rig::new(&files)
}

/// Runs `op`. As soon as that has read some of `path`, the host does `write`.
fn race(rig: &Rig, path: &str, op: &Op, write: impl FnOnce(&Path) + Send) {
    let path = rig.disk.project.root.join(path);
    let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&events, &path, inotify::WatchFlags::ACCESS).unwrap();
    let original = File::open(&path).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            rustix::io::read(&events, &mut [0; 4096]).unwrap();
            write(&path);
        });
        let result = rig.view(Side::Agent).run(op);
        // A file system that shares extents copies without reading.
        original.read_at(&mut [0], 0).unwrap();
        result.unwrap();
    });
}

/// Changes a part that has been copied, and one that may not have been.
fn mark_both_ends(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    for offset in [SIZE - MARK.len(), 0] {
        file.write_all_at(MARK.as_bytes(), offset as u64).unwrap();
    }
}

#[test]
fn a_write_to_a_gated_file_that_is_being_copied_is_a_conflict() {
    let rename = |from: &str, to: &str| Op::Rename(from.into(), to.into());
    // Nothing reads a Dockerfile to learn what it names, so the first read is the copy's.
    for (path, op) in [
        ("Dockerfile", Op::Append("Dockerfile".into(), "agent".into())),
        ("Dockerfile", Op::Chmod("Dockerfile".into(), 0o600)),
        ("Dockerfile", rename("Dockerfile", ".vimrc")),
        ("Dockerfile", rename("Dockerfile", "notes.md")),
        ("Dockerfile", Op::Exchange("Dockerfile".into(), ".exrc".into())),
        ("notes.md", Op::Chmod("notes.md".into(), 0o755)),
        ("src/a.md", rename("src", "lib")),
    ] {
        let rig = project(path);
        race(&rig, path, &op, mark_both_ends);
        let queue = rig.queue();
        assert!(queue.len() == 1 && queue[0].conflict(), "{op:?} raised no conflict");
        rig.approve(&queue[0].id).unwrap_err();
        let real = fs::read_to_string(rig.disk.project.root.join(path)).unwrap();
        assert!(real.starts_with(MARK) && real.ends_with(MARK), "{op:?}");
    }
}

#[test]
fn a_file_that_the_host_makes_where_a_copy_is_going_is_a_conflict() {
    let rig = project("notes.md");
    let op = Op::Link("notes.md".into(), "Dockerfile".into());
    race(&rig, "notes.md", &op, |path| fs::write(path.with_file_name("Dockerfile"), MARK).unwrap());
    assert!(rig.queue()[0].conflict());
}

#[test]
fn a_save_of_a_passing_file_that_is_being_saved_or_copied_is_kept() {
    for op in [
        Op::Unlink("notes.md".into()),
        Op::Rename("src/z.md".into(), "notes.md".into()),
        Op::Rename(".exrc".into(), "notes.md".into()),
        Op::Rename("notes.md".into(), "Dockerfile".into()),
    ] {
        let rig = project("notes.md");
        let (saved, path) =
            ["saving", "notes.md"].map(|name| rig.disk.project.root.join(name)).into();
        fs::write(&saved, MARK).unwrap();
        race(&rig, "notes.md", &op, |path| fs::rename(&saved, path).unwrap());
        let in_tree = fs::read(path).is_ok_and(|content| content == MARK.as_bytes());
        let in_store = rig.disk.store().get(&blake3::hash(MARK.as_bytes())).is_ok();
        assert!(in_tree || in_store, "{op:?} lost the host's save");
    }
}

#[test]
fn the_record_of_a_copy_has_the_hash_of_that_copy() {
    let rig = project("Dockerfile");
    race(&rig, "Dockerfile", &Op::Link("Dockerfile".into(), "notes.md".into()), mark_both_ends);
    let copy = blake3::hash(&fs::read(rig.disk.project.root.join("notes.md")).unwrap());
    assert_eq!(rig.disk.events().pop().unwrap().content_hash(), Some(copy));
}

#[test]
fn what_the_host_adds_during_a_views_writes_is_saved_before_the_view_empties_the_file() {
    let rig = Rig::new(&Files::from([("a.md".into(), Item::text("old"))]));
    let hosts = File::options().write(true).open(rig.disk.project.root.join("a.md")).unwrap();
    let handle = rig.view(Side::Agent).open("a.md", libc::O_RDWR).unwrap();
    let block = "x".repeat(64 << 10);
    for turn in 0..40 {
        let write = |rig: &Rig| rig.view(Side::Agent).write(handle, Some(0), &block).unwrap();
        let mark = format!("{MARK} {turn}");
        write(&rig);
        thread::scope(|scope| {
            let host = scope.spawn(|| hosts.write_all_at(mark.as_bytes(), block.len() as u64));
            while !host.is_finished() {
                write(&rig);
            }
        });
        rig.view(Side::Agent).run(&Op::Truncate("a.md".into(), 0)).unwrap();
        let version = blake3::hash((block.clone() + &mark).as_bytes());
        assert!(rig.disk.store().get(&version).is_ok(), "turn {turn} lost the host's write");
    }
}
