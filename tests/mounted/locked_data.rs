//! Whoever takes a lock finds what the other side wrote under it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;

use rustix::fs::FlockOperation::{self, LockExclusive, Unlock};

use crate::harness::{Dir, Project};

type Lock = fn(&File, FlockOperation) -> rustix::io::Result<()>;

const FCNTL: Lock = |file, how| rustix::fs::fcntl_lock(file, how);
const FLOCK: Lock = |file, how| rustix::fs::flock(file, how);

fn under(lock: Lock, file: &File, work: impl FnOnce()) {
    lock(file, LockExclusive).unwrap();
    work();
    lock(file, Unlock).unwrap();
}

fn read_all(file: &File) -> String {
    let mut buffer = vec![0; 64 << 10];
    let size = file.read_at(&mut buffer, 0).unwrap();
    String::from_utf8_lossy(&buffer[..size]).into()
}

fn add_one(file: &File) {
    let next = read_all(file).trim().parse::<u32>().unwrap() + 1;
    file.write_all_at(format!("{next:7}\n").as_bytes(), 0).unwrap();
}

#[test]
fn a_counter_that_both_sides_raise_under_a_lock_loses_nothing() {
    let project = Project::with("put count.txt '      0'");
    let files = [&project.real, &project.agent()].map(|dir| dir.open("count.txt"));
    thread::scope(|scope| {
        for file in &files {
            scope.spawn(move || {
                for _ in 0..200 {
                    under(FCNTL, file, || add_one(file));
                    // Without a pause, the host would be done before the view has had a turn.
                    thread::sleep(std::time::Duration::from_micros(500));
                }
            });
        }
    });
    assert_eq!(project.real.read("count.txt").trim(), "400");
}

#[test]
fn a_lock_shows_a_file_that_grew_or_shrank_in_the_other_view_or_on_the_host() {
    let project = Project::with("put data.txt ''");
    let files = [&project.real, &project.agent(), &project.ide()].map(|dir| dir.open("data.txt"));
    let mut last = "\n".to_owned();
    for lock in [FCNTL, FLOCK] {
        for (turn, size) in [9000, 10, 10, 5000, 0, 1, 20_000].repeat(3).into_iter().enumerate() {
            let file = &files[turn % 3];
            under(lock, file, || {
                assert_eq!(file.metadata().unwrap().len(), last.len() as u64);
                assert!(read_all(file) == last, "turn {turn} read old content");
                last = (turn % 10).to_string().repeat(size);
                file.set_len(size as u64).unwrap();
                file.write_all_at(last.as_bytes(), 0).unwrap();
            });
        }
    }
}

#[test]
fn a_lock_shows_the_other_files_that_the_host_wrote_made_or_removed_under_it() {
    let project = Project::with("put lock.txt ''; put data/count.txt '      0'");
    let sides = [project.dir("real"), project.agent()];
    let open = |dir: &Dir| (dir.open("lock.txt"), dir.open("data/count.txt"));
    let files = [open(&sides[0]), open(&sides[1])];
    for turn in 0..40 {
        let (dir, (lock, counter)) = (&sides[turn % 2], &files[turn % 2]);
        under(FLOCK, lock, || {
            add_one(counter);
            // As SQLite's journal does, this file says by being there that a turn is unfinished.
            let (journal, is_expected) = (dir.path("data/journal.txt"), turn % 4 < 2);
            match turn % 4 {
                0 => fs::write(&journal, "").unwrap(),
                2 => fs::remove_file(&journal).unwrap(),
                _ => {}
            }
            assert_eq!(journal.exists(), is_expected, "turn {turn}");
            let listed = fs::read_dir(dir.path("data")).unwrap().count();
            assert_eq!(listed, 1 + usize::from(is_expected), "turn {turn}");
        });
    }
    assert_eq!(project.real.read("data/count.txt").trim(), "40");
}
