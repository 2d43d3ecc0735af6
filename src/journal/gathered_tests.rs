//! Records that share a line read back as if each had its own.

use std::fs;
use std::iter::from_fn;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use super::*;
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::signing::Keys;
use crate::version::{Shape, Side, Version};

fn private(op: Op, path: impl AsRef<[u8]>, pid: u32) -> Event {
    let process = Process { pid, exe: "/usr/bin/node".into(), id: Some(3), ..Process::default() };
    Event {
        op,
        path: Some(RelPath::new(path).unwrap()),
        verdict: Some(Verdict::Private),
        rule: Some("dependencies".into()),
        view: Some(Side::Agent),
        run: Some(1),
        jail: Some(2),
        process: Some(Arc::new(process)),
        ..Event::default()
    }
}

fn mkdir(number: u64) -> Event {
    private(Op::Mkdir, format!("node_modules/package-{number}"), 7)
}

fn gather(journal: &mut Journal, event: &Event) -> u64 {
    journal.gather(event, || ()).unwrap()
}

fn drain(mut reader: Reader) -> Vec<Record> {
    from_fn(|| reader.next_record(|error| panic!("{error}")).unwrap()).collect()
}

fn text(dir: &Path) -> String {
    let firsts = segment::list(dir).unwrap().into_iter();
    firsts.map(|first| fs::read_to_string(segment::path(dir, first)).unwrap()).collect()
}

fn verify(dir: &Path) -> crate::error::Result<Verified> {
    super::verify(dir, |_, _| Ok(()))
}

fn any_event() -> impl Strategy<Value = Event> {
    const NAMES: &[&[u8]] = &[b"a", b"b", b"caf\xe9", b"\"\n\\x41", b",null]"];
    let name = prop::sample::select(NAMES);
    let path = prop::collection::vec(name, 0..4).prop_map(|names| names.join(&b'/'));
    let op = prop::sample::select(&[Op::Create, Op::Write, Op::Rename, Op::Seen, Op::Failed][..]);
    let own = (prop::option::of(path.clone()), any::<[Option<u32>; 5]>());
    (op, path, 0..3u32, own).prop_map(
        |(op, path, pid, (from, [size, hash, mtime, object, mode]))| Event {
            from: from.map(|from| RelPath::new(from).unwrap()),
            size: size.map(u64::from),
            blake3: hash.map(|seed| blake3::hash(&seed.to_le_bytes()).to_string()),
            mtime: mtime.map(|time| jiff::Timestamp::new(time.into(), 123).unwrap()),
            object: object.map(u64::from),
            mode: mode.map(|mode| mode % 2),
            ..private(op, path, pid)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..Default::default() })]

    #[test]
    fn any_records_read_back_in_order_from_any_of_them(events in prop::collection::vec(any_event(), 1..40)) {
        let (dir, began) = (tempdir().unwrap(), format!("{:.6}", jiff::Timestamp::now()));
        let mut journal = Journal::open(dir.path()).unwrap();
        journal.segment_size = 4000;
        for (seq, event) in (1..).zip(&events) {
            prop_assert_eq!((journal.next_seq(), gather(&mut journal, event)), (seq, seq));
        }
        journal.write_gathered().unwrap();
        let ended = format!("{:.6}", jiff::Timestamp::now());
        prop_assert_eq!(verify(dir.path()).unwrap().records, events.len() as u64);
        for skipped in 0..=events.len() {
            let records = drain(Reader::at(dir.path(), skipped as u64 + 1).unwrap());
            prop_assert!(records.iter().map(|record| &record.event).eq(&events[skipped..]));
            prop_assert!(records.iter().map(|record| record.seq as usize).eq(skipped + 1..=events.len()));
            prop_assert!(records.iter().all(|record| (&began..=&ended).contains(&&record.time)));
        }
    }
}

#[test]
fn each_record_keeps_its_own_time_even_if_the_clock_steps_back() {
    let times = ["09:30:00.000001", "09:30:00.900000", "08:30:00.000002"];
    let times = times.map(|time| format!("2026-03-01T{time}Z"));
    let mut gathering = gathered::Gathering::new(&mkdir(0), times[0].parse().unwrap());
    times[1..].iter().for_each(|time| gathering.add(&mkdir(1), time.parse().unwrap()));
    let mut line = Vec::new();
    gathering.encode(&mut line, Head::EMPTY).unwrap();
    assert!(line::records(&line).unwrap().map(|record| record.time).eq(times));
}

#[test]
fn only_first_reads_and_private_files_that_cannot_land_wait() {
    let (dir, write) = (tempdir().unwrap(), private(Op::Write, "target/a", 7));
    let mut journal = Journal::open(dir.path()).unwrap();
    let mut waits = |event: Event| {
        let seq = gather(&mut journal, &event);
        last(dir.path(), false).unwrap().seq < seq
    };
    assert!(waits(write.clone()));
    assert!(waits(Event { op: Op::Seen, verdict: None, rule: None, ..write.clone() }));
    for verdict in [Verdict::Pass, Verdict::Hold, Verdict::Deny] {
        assert!(!waits(Event { verdict: Some(verdict), ..write.clone() }));
    }
    for op in [Op::Reject, Op::Read, Op::Exchange] {
        assert!(!waits(Event { op, ..write.clone() }));
    }
    assert!(!waits(private(Op::Write, ".git/HEAD", 7)));
    assert!(!waits(Event { rule: Some("git-index".into()), ..write.clone() }));
    assert!(!waits(Event { links: vec![RelPath::new("Makefile").unwrap()], ..write.clone() }));
    assert!(!waits(Event { old: Some(Version::of(Shape::FILE, b"old")), ..write.clone() }));
    assert!(!waits(Event { detail: Some("x".repeat(5000)), ..write }));
}

#[test]
fn any_other_record_a_seal_and_a_flush_write_what_waits() {
    let writers: [fn(&mut Journal); 3] = [
        |journal| _ = journal.append(&Event::default()).unwrap(),
        |journal| journal.seal().unwrap(),
        |journal| drop(journal.sync_handle().unwrap()),
    ];
    for write in writers {
        let (dir, mut began) = (tempdir().unwrap(), 0);
        let mut journal = Journal::open(dir.path()).unwrap();
        for number in 0..3 {
            journal.gather(&mkdir(number), || began += 1).unwrap();
        }
        assert_eq!((text(dir.path()).len(), began), (0, 1));
        write(&mut journal);
        assert_eq!(drain(Reader::new(dir.path()))[2].event, mkdir(2));
    }
}

#[test]
fn a_record_that_stays_alone_has_an_ordinary_line() {
    let dir = tempdir().unwrap();
    let mut journal = Journal::open(dir.path()).unwrap();
    gather(&mut journal, &mkdir(0));
    journal.write_gathered().unwrap();
    assert_eq!(serde_json::from_str::<Record>(&text(dir.path())).unwrap().event, mkdir(0));
}

#[test]
fn eight_processes_that_take_turns_need_under_266_bytes_to_install_and_remove_a_file() {
    const FILES: usize = 3000;
    let dir = tempdir().unwrap();
    let mut journal = Journal::open(dir.path()).unwrap();
    for ops in [&[Op::Create, Op::Write, Op::Utimes][..], &[Op::Unlink]] {
        for (file, op) in (0..FILES).flat_map(|file| ops.iter().map(move |op| (file, *op))) {
            let path = format!("node_modules/@babel/plugin-{}/lib/transform-{file}.js", file / 8);
            let mut event = private(op, &path, file as u32 % 8);
            if op == Op::Write {
                event = event.with_content(Version::of(Shape::FILE, path.as_bytes()));
            }
            gather(&mut journal, &event);
        }
    }
    journal.seal().unwrap();
    let text = text(dir.path());
    assert!(text.len() < FILES * 266, "{} bytes for each file", text.len() / FILES);
    assert!(text.lines().all(|line| line.len() < 2 * gathered::FULL));
    assert_eq!(verify(dir.path()).unwrap().records, 4 * FILES as u64);
}

/// Replaces the journal with these runs of records, each on one line, and chains them anew.
fn rewrite(dir: &Path, counts: &[u64], edit: impl Fn(&str) -> String) {
    let (mut head, mut text, now) = (Head::EMPTY, Vec::new(), jiff::Timestamp::now());
    for count in counts {
        let (mut gathering, mut line) = (gathered::Gathering::new(&mkdir(0), now), Vec::new());
        (1..*count).for_each(|number| gathering.add(&mkdir(number), now));
        let seq = gathering.encode(&mut line, head).unwrap().seq;
        let body = str::from_utf8(&line).unwrap().split(",\"prev\"").next().unwrap();
        let mut line = edit(body).into_bytes();
        head = Head { seq, hash: line::chain(&mut line, head).unwrap() };
        text.extend(line);
    }
    fs::write(segment::path(dir, 1), text).unwrap();
}

#[test]
fn a_seal_or_a_checkpoint_cannot_be_hidden_inside_a_line() {
    let temp = tempdir().unwrap();
    let dir = &temp.path().join("journal");
    let mut journal = Journal::open(dir).unwrap();
    journal.notary().sign_with(Keys { dir: temp.path().join("keys") }.own().unwrap());
    (0..3).for_each(|number| _ = gather(&mut journal, &mkdir(number)));
    journal.seal().unwrap();
    let mut kept = Kept::new(dir).unwrap();
    kept.read(&fs::read(dir.join(checkpoint::NAME)).unwrap()[..]).unwrap();
    assert_eq!(verify(dir).unwrap().coverage.signers[0].last, 3);

    rewrite(dir, &[5], str::to_owned);
    assert!(verify(dir).unwrap_err().message.contains("not those that checkpoint 1 signed"));
    fs::remove_file(dir.join(checkpoint::NAME)).unwrap();
    assert!(verify(dir).unwrap_err().message.contains("not the record that was sealed"));
    seal::write(dir, seal::Seal::EMPTY).unwrap();
    verify(dir).unwrap();
    let against_kept = super::verify(dir, |head, _| kept.record(head));
    assert!(against_kept.unwrap_err().message.contains("not those of the kept checkpoint"));
}

#[test]
fn a_line_whose_numbers_or_places_are_wrong_is_refused() {
    let dir = tempdir().unwrap();
    Journal::open(dir.path()).unwrap();
    rewrite(dir.path(), &[3, 2], str::to_owned);
    assert_eq!(verify(dir.path()).unwrap().records, 5);
    for (right, wrong) in
        [("\"first\":4", "\"first\":5"), (",[0,0,2]]", "]"), ("\"v\":2", "\"v\":1")]
    {
        rewrite(dir.path(), &[3, 2], |line| line.replace(right, wrong));
        let message = verify(dir.path()).unwrap_err().message;
        assert!(message.contains("do not fit its numbers"), "{wrong}: {message}");
    }
    for (right, wrong) in [("[0,0,2]", "[0,0,9]"), ("[0,0,2]", "[0,9,2]"), ("package-1", "..")] {
        rewrite(dir.path(), &[3], |line| line.replace(right, wrong));
        let message = Reader::new(dir.path()).each(drop).unwrap_err().message;
        assert!(message.contains("is not a record"), "{wrong}: {message}");
        let message = verify(dir.path()).unwrap_err().message;
        assert!(message.contains("do not fit together"), "{wrong}: {message}");
    }
}

#[test]
fn a_line_cannot_hide_a_record_from_the_checks_or_expand_without_bound() {
    let dir = tempdir().unwrap();
    Journal::open(dir.path()).unwrap();
    let nested = |depth| String::from_iter((2..depth).map(|dir| format!(r#",[{dir},"a"]"#)));
    let with_paths = |depth| format!(r#""package-1"]{}"#, nested(depth));
    rewrite(dir.path(), &[2], |line| line.replace(r#""package-1"]"#, &with_paths(100)));
    assert_eq!(verify(dir.path()).unwrap().records, 2);
    for (right, wrong, fault) in [
        (r#""op":"mkdir""#, r#""op":"unmount""#.into(), "a line of its own"),
        (r#""verdict":"private""#, r#""verdict":"pass""#.into(), "a line of its own"),
        (r#"{"v":2,"seq":2"#, r#"{"seq":2,"v":2"#.into(), "do not fit its numbers"),
        ("[0,0,2]", format!("[{},0,2]", i64::MAX), "do not fit together"),
        (r#""package-1"]"#, with_paths(3000), "do not fit together"),
        ("dependencies", "x".repeat(200_000), "longer than any gathered line"),
    ] {
        rewrite(dir.path(), &[2], |line| line.replace(right, &wrong));
        let message = verify(dir.path()).unwrap_err().message;
        assert!(message.contains(fault), "{right}: {message}");
        assert!(Reader::new(dir.path()).each(drop).is_err(), "{right}");
    }
}

#[test]
fn records_with_the_most_text_to_escape_make_lines_that_verify() {
    let dir = tempdir().unwrap();
    let mut journal = Journal::open(dir.path()).unwrap();
    for pid in 0..20 {
        let path = format!("{pid:02}{}/a", "\x01".repeat(200 * pid as usize + 280));
        let exe = "\x01".repeat(3800 - 200 * pid as usize).into();
        let process = Some(Arc::new(Process { pid, exe, ..Process::default() }));
        let event = Event { process, ..private(Op::Create, path, pid) };
        assert!(event.may_wait());
        gather(&mut journal, &event);
    }
    journal.write_gathered().unwrap();
    assert_eq!(verify(dir.path()).unwrap().records, 20);
}
