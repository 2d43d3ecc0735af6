//! The journal has the right hashes, at a cost that follows what was written.

use holdfs::fs::{background, jobs};
use holdfs::journal;
use holdfs::version::Side;

use crate::files::{Files, Item, Op};
use crate::rig::Rig;

const LARGE: usize = 1 << 20;

/// A passing name and a held one.
const PATHS: [&str; 2] = ["notes.md", "Makefile"];

fn large(path: &str) -> (Rig, String) {
    let text = "x".repeat(LARGE);
    (Rig::new(&Files::from([(path.into(), Item::text(&text))])), text)
}

fn recorded_hashes(rig: &Rig) -> Vec<String> {
    let writes = rig.disk.events().into_iter().filter(|it| it.op == journal::Op::Write);
    writes.map(|it| it.blake3.unwrap()).collect()
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

/// By the kernel's count, for this thread.
fn bytes_read() -> usize {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

/// What the daemon does once a file has been left alone.
fn go_quiet(rig: &Rig) {
    let mut quiet = background::next_owed_hash(&rig.core).expect("a hash is owed");
    quiet.hash();
    background::record_owed_hash(&rig.core, quiet);
}

#[test]
fn a_file_that_is_removed_while_it_is_being_hashed_does_not_stay_behind() {
    let finishes: [fn(&Rig); 2] = [
        |rig| assert!(background::next_owed_hash(&rig.core).is_none()),
        |rig| jobs::settle(&mut rig.core.job()).unwrap(),
    ];
    for finish in finishes {
        let (rig, mut text) = large("Makefile");
        overwrite(&rig, "Makefile", &mut text, 1);
        let owed = background::next_owed_hash(&rig.core).expect("a hash is owed");
        rig.view(Side::Agent).run(&Op::Unlink("Makefile".into())).unwrap();
        drop(owed);
        let objects = || rig.disk.project.holding_dir().join("objects").read_dir().unwrap().count();
        assert_eq!(objects(), 1);
        finish(&rig);
        assert_eq!(objects(), 0);
        assert!(rig.disk.store().has(&blake3::hash(text.as_bytes()), LARGE as u64));
    }
}

fn overwrite(rig: &Rig, path: &str, text: &mut String, at: usize) {
    let view = rig.view(Side::Agent);
    let handle = view.open(path, libc::O_RDWR).unwrap();
    view.write(handle, Some(at as u64), "y").unwrap();
    view.close(handle);
    text.replace_range(at..=at, "y");
}

#[test]
fn each_append_to_a_large_file_is_recorded_without_reading_it_again() {
    for path in PATHS {
        let (rig, text) = large(path);
        let (mut hasher, mut expected) = (blake3::Hasher::new(), Vec::new());
        hasher.update(text.as_bytes());
        let mut append = |rig: &Rig| {
            rig.view(Side::Agent).run(&Op::Append(path.into(), "line\n".into())).unwrap();
            expected.push(hasher.update(b"line\n").finalize().to_string());
        };
        append(&rig);
        go_quiet(&rig);
        let start = bytes_read();
        (0..200).for_each(|_| append(&rig));
        assert!(bytes_read() - start < LARGE, "{path} was read again");
        assert_eq!(recorded_hashes(&rig), expected);
    }
}

#[test]
fn a_large_file_edited_in_place_is_hashed_once_when_it_goes_quiet() {
    for path in PATHS {
        let (rig, mut text) = large(path);
        overwrite(&rig, path, &mut text, 0);
        let start = bytes_read();
        (1..200).for_each(|at| overwrite(&rig, path, &mut text, at * 4096));
        assert!(bytes_read() - start < LARGE, "{path} was read before it went quiet");
        go_quiet(&rig);
        assert_eq!(recorded_hashes(&rig), [hash(&text)]);
        assert!(background::next_owed_hash(&rig.core).is_none());
    }
}

#[test]
fn an_owed_hash_is_recorded_a_second_after_the_last_close_and_not_before() {
    let (rig, mut text) = large("notes.md");
    for at in 0..3 {
        overwrite(&rig, "notes.md", &mut text, at);
        rig.wait(999);
    }
    assert!(recorded_hashes(&rig).is_empty());
    rig.wait(1);
    assert_eq!(recorded_hashes(&rig), [hash(&text)]);
}

#[test]
fn a_hash_is_not_recorded_if_the_file_was_written_while_it_was_taken() {
    let (rig, mut text) = large("notes.md");
    overwrite(&rig, "notes.md", &mut text, 0);
    let mut quiet = background::next_owed_hash(&rig.core).unwrap();
    quiet.hash();
    overwrite(&rig, "notes.md", &mut text, 1);
    background::record_owed_hash(&rig.core, quiet);
    go_quiet(&rig);
    assert_eq!(recorded_hashes(&rig), [hash(&text)]);
}

#[test]
fn an_append_after_a_host_edit_of_the_same_size_gets_the_right_hash() {
    let (rig, _) = large("notes.md");
    let append = Op::Append("notes.md".into(), "y".into());
    rig.view(Side::Agent).run(&append).unwrap();
    go_quiet(&rig);
    let hosts = "z".repeat(LARGE + 1);
    std::fs::write(rig.disk.project.root.join("notes.md"), &hosts).unwrap();
    rig.view(Side::Agent).run(&append).unwrap();
    jobs::settle(&mut rig.core.job()).unwrap();
    assert_eq!(recorded_hashes(&rig).last(), Some(&hash(&(hosts + "y"))));
}
