use std::fs;
use std::iter::from_fn;
use std::path::Path;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::path::RelPath;
use crate::version::{Shape, Version};

fn event() -> Event {
    Event { op: Op::Write, path: RelPath::new("naïve\n\"a\".rs").ok(), ..Event::default() }
}

/// A journal whose segments hold two records each.
fn open(dir: &Path) -> Journal {
    let mut journal = Journal::open(dir).unwrap();
    journal.segment_size = 300;
    journal
}

fn written(records: u64, seal: bool) -> TempDir {
    let dir = tempdir().unwrap();
    let mut journal = open(dir.path());
    for seq in 1..=records {
        assert_eq!(journal.append(&event()).unwrap(), seq);
    }
    if seal {
        journal.seal().unwrap();
    }
    dir
}

fn verify(dir: &Path) -> crate::error::Result<Verified> {
    super::verify(dir, |_, _| Ok(()))
}

fn drain(reader: &mut Reader) -> Vec<Record> {
    from_fn(|| reader.next_record(|error| panic!("{error}")).unwrap()).collect()
}

fn edit(dir: &Path, first: u64, change: impl FnOnce(&mut Vec<u8>)) {
    let path = segment::path(dir, first);
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_fault(dir: &Path, words: &str) {
    let message = verify(dir).unwrap_err().message;
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_chain_continues_across_segments_and_reopening() {
    let dir = written(5, true);
    assert_eq!(open(dir.path()).append(&event()).unwrap(), 6);
    assert_eq!(segment::list(dir.path()).unwrap(), [1, 3, 5]);
    let records = drain(&mut Reader::new(dir.path()));
    assert!(records.iter().all(|record| record.event == event()));
    records[0].time.parse::<jiff::Timestamp>().unwrap();
    let verified = verify(dir.path()).unwrap();
    assert_eq!((verified.records, verified.sealed, verified.head), (6, 5, records[5].hash));
}

#[test]
fn any_changed_byte_is_caught() {
    for seal in [false, true] {
        let dir = written(3, seal);
        for entry in fs::read_dir(&dir).unwrap() {
            let path = entry.unwrap().path();
            let file = fs::File::options().write(true).open(&path).unwrap();
            let set = |at, byte| std::os::unix::fs::FileExt::write_at(&file, &[byte], at).unwrap();
            for (at, byte) in (0..).zip(fs::read(&path).unwrap()) {
                for other in [byte ^ 1, byte ^ 0x20, 0, b'\n', b' '] {
                    set(at, other);
                    assert_eq!(verify(dir.path()).is_ok(), other == byte, "{path:?} {at} {other}");
                }
                set(at, byte);
            }
        }
    }
}

#[test]
fn the_first_bad_record_of_a_long_segment_is_named() {
    let dir = tempdir().unwrap();
    let mut journal = Journal::open(dir.path()).unwrap();
    for _ in 0..5000 {
        journal.append(&event()).unwrap();
    }
    assert_eq!(verify(dir.path()).unwrap().records, 5000);
    // Backwards, so that each has bad ones after it, in its batch and in others.
    for seq in [5000, 4097, 4096, 2049, 2048, 1500, 65, 1] {
        edit(dir.path(), 1, |bytes| {
            bytes.split_mut(|&byte| byte == b'\n').nth(seq - 1).unwrap()[2] ^= 1;
        });
        let words = format!("record {seq} is bad: it does not match its hash (line {seq} of");
        assert_fault(dir.path(), &words);
    }
}

#[test]
fn a_missing_record_segment_or_seal_is_named() {
    let dir = written(6, true);
    fs::remove_file(segment::path(dir.path(), 5)).unwrap();
    assert_fault(dir.path(), "record 5 is missing");
    assert!(Journal::open(dir.path()).is_err());
    edit(dir.path(), 1, |bytes| bytes.truncate(bytes.len() / 2));
    assert_fault(dir.path(), "record 2 is missing");
    fs::remove_file(dir.path().join("seal.json")).unwrap();
    assert_fault(dir.path(), "seal.json is missing");
}

#[test]
fn verifying_lists_the_content_that_the_store_should_have() {
    let dir = written(1, false);
    let (old, new) = (Version::of(Shape::FILE, b"old"), blake3::hash(b"new"));
    let held = Event { blake3: Some(new.to_string()), size: Some(3), ..event() };
    let mut journal = open(dir.path());
    journal.append(&held).unwrap();
    journal.append(&Event { op: Op::Reject, ..held }).unwrap();
    journal.append(&Event { op: Op::Unlink, old: Some(old), ..event() }).unwrap();
    let mut stored = Vec::new();
    super::verify(dir.path(), |head, content| {
        if let Some(Content::Stored(hash)) = content {
            stored.push((head.seq, hash));
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(stored, [(3, new), (4, old.blake3)]);
}

#[test]
fn reading_reports_a_malformed_line_and_goes_on() {
    let dir = written(2, false);
    edit(dir.path(), 1, |bytes| bytes[0] = b'x');
    let mut faults = Vec::new();
    let record = Reader::new(dir.path()).next_record(|error| faults.push(error.message));
    assert_eq!(record.unwrap().unwrap().seq, 2);
    assert_eq!(
        faults,
        ["the journal is damaged: line 1 of 0000000000000001.jsonl is not a record"]
    );
}

#[test]
fn a_record_from_another_chain_is_caught() {
    let (dir, other) = (written(3, false), written(3, false));
    fs::copy(segment::path(other.path(), 3), segment::path(dir.path(), 3)).unwrap();
    assert_fault(dir.path(), "record 3 does not follow");
}

#[test]
fn a_record_torn_at_any_byte_is_cut_off_and_noted() {
    let dir = written(3, false);
    let whole = fs::read(segment::path(dir.path(), 3)).unwrap();
    for (len, zeros) in (1..whole.len()).flat_map(|len| [(len, 0), (len, 5000)]) {
        edit(dir.path(), 3, |bytes| *bytes = [&whole[..len], &vec![0; zeros]].concat());
        assert!(verify(dir.path()).unwrap().torn);
        assert_eq!(open(dir.path()).next_seq(), 4);
        let note = drain(&mut Reader::new(dir.path())).pop().unwrap().event;
        assert_eq!((note.op, note.size), (Op::Recover, Some((len + zeros) as u64)));
        assert!(!verify(dir.path()).unwrap().torn);
    }
}

#[test]
fn a_damaged_end_is_refused_and_left_as_it_is() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[20] ^= 1, |bytes| bytes.truncate(50), |bytes| bytes.extend(b"not a record")];
    for damage in damages {
        let dir = written(1, true);
        edit(dir.path(), 1, damage);
        let before = fs::read(segment::path(dir.path(), 1)).unwrap();
        assert!(Journal::open(dir.path()).is_err_and(|e| e.message.contains("damaged")));
        assert_eq!(fs::read(segment::path(dir.path(), 1)).unwrap(), before);
    }
}

#[test]
fn an_oversized_record_is_refused_and_the_journal_stays_usable() {
    let dir = written(1, false);
    let mut journal = open(dir.path());
    let detailed = |len| Event { detail: Some("x".repeat(len)), ..event() };
    assert!(journal.append(&detailed(line::MAX_LINE)).is_err());
    assert_eq!(journal.append(&detailed(line::MAX_LINE - 400)).unwrap(), 2);
    assert_eq!(open(dir.path()).next_seq(), 3);
    assert_eq!(verify(dir.path()).unwrap().records, 2);
}

#[test]
fn following_and_verifying_work_while_a_writer_appends() {
    let dir = tempdir().unwrap();
    let dir = &dir.path().join("journal");
    let mut reader = Reader::new(dir);
    let mut seen = drain(&mut reader);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut journal = open(dir);
            for _ in 0..60 {
                journal.append(&event()).unwrap();
                journal.seal().unwrap();
            }
        });
        while !writer.is_finished() {
            verify(dir).unwrap();
            seen.extend(drain(&mut reader));
        }
    });
    seen.extend(drain(&mut reader));
    assert!(seen.iter().map(|record| record.seq).eq(1..=60));
}
