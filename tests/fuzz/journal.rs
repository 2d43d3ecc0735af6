//! The input is a journal directory. A line `@seal`, `@checkpoints` or `@N` begins a file, and the
//! first is segment 1. A line that begins with `+` gets its `prev` and `hash`, which no mutation
//! would find.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use holdfs::journal::checkpoint::{self, Checkpoint};
use holdfs::journal::{self, Event, Head, Journal, Reader, Record, line};

use crate::pick;

/// The only signatures that can be good, since the key is gone.
const SIGNED: &str = include_str!("../../fixtures/signed-v1/journal/checkpoints.ndjson");

type Files = BTreeMap<String, Vec<u8>>;

pub fn check(input: &[u8]) -> bool {
    let files = files_of(input);
    for line in files.values().flat_map(|text| text.split(|&b| b == b'\n')) {
        if let Ok(checkpoint) = Checkpoint::parse(line) {
            assert_eq!(checkpoint.line().as_bytes(), line, "a checkpoint has two spellings");
            let is_genuine = SIGNED.lines().any(|it| it.as_bytes() == line);
            assert_eq!(checkpoint.signer().is_ok(), is_genuine);
        } else if let Ok(event) = serde_json::from_slice(line) {
            written_again(&event, line);
        }
    }
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    opened(dir.path(), &files)
}

fn segment(first: u64) -> String {
    format!("{first:016}.jsonl")
}

fn files_of(input: &[u8]) -> Files {
    let (mut files, mut name, mut prev) = (Files::new(), segment(1), Head::EMPTY.hash);
    for line in input.split_inclusive(|&b| b == b'\n') {
        if let Some(header) = line.strip_prefix(b"@") {
            name = match String::from_utf8_lossy(header).trim() {
                "seal" => "seal.json".into(),
                "checkpoints" => checkpoint::NAME.into(),
                first => segment(first.parse().unwrap_or(1)),
            };
            files.entry(name.clone()).or_default();
            continue;
        }
        let file = files.entry(name.clone()).or_default();
        if let Some(start) = line.strip_prefix(b"+") {
            let body = [start.trim_ascii_end(), format!(r#","prev":"{prev}""#).as_bytes()].concat();
            prev = blake3::hash(&body);
            file.extend(body.iter().chain(format!(",\"hash\":\"{prev}\"}}\n").as_bytes()));
        } else {
            file.extend(line);
        }
    }
    let empty = format!("{{\"v\":1,\"seq\":0,\"hash\":\"{}\"}}\n", Head::EMPTY.hash);
    files.entry("seal.json".into()).or_insert(empty.into());
    files
}

/// Any event reads back as it was written. A crash in its line is no damage, and an edit is.
fn written_again(event: &Event, seed: &[u8]) {
    // holdfs makes these two up itself, and never so that JSON has to escape them.
    let mut own = event.blake3.iter().chain(&event.recording).flat_map(|it| it.chars());
    if own.any(|c| c < ' ' || c == '"' || c == '\\') {
        return;
    }
    let mut written = Vec::new();
    let head = line::encode(&mut written, Head::EMPTY, event).unwrap();
    assert_eq!(written.pop(), Some(b'\n'));
    assert!(!written.contains(&b'\n'));
    assert_eq!(line::check(&written).map(|(found, _)| found), Ok(head));
    assert_eq!(serde_json::from_slice::<Record>(&written).unwrap().event, *event);

    let at = pick(seed, written.len());
    assert!(line::is_torn(&written[..=at]));
    assert!(line::is_torn(&[&written[..at], &[0; 2]].concat()));
    written[at] ^= 1 << pick(seed, 7);
    assert!(line::check(&written).is_err());
}

fn read(dir: &Path) -> Files {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries
        .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
        .collect()
}

/// What verifies can be added to. Opening loses no whole line, and hides no damage.
fn opened(dir: &Path, before: &Files) -> bool {
    let verify = || journal::verify(dir, |_, _| Ok(()));
    let (verified, mut records) = (verify(), 0);
    let mut reader = Reader::new(dir);
    while let Ok(Some(line)) = reader.next_line() {
        let _ = line::records(line);
        records += line::check(line).map_or(0, |(head, link)| head.seq + 1 - link.first());
    }
    let appended = Journal::open(dir).map(|mut journal| journal.append(&Event::default()).unwrap());
    let after = read(dir);
    match &appended {
        Ok(_) => before.iter().for_each(|(name, text)| {
            let whole = text.iter().rposition(|&b| b == b'\n').map_or(0, |at| at + 1);
            assert!(after[name].starts_with(&text[..whole]), "opening changed {name}");
        }),
        Err(_) => assert_eq!(after, *before, "a refusal changed the journal"),
    }
    match &verified {
        Ok(verified) => {
            assert_eq!(records, verified.records);
            let seq = appended.expect("it verifies, and cannot be opened");
            assert_eq!(seq, verified.records + u64::from(verified.torn) + 1);
            assert_eq!(verify().unwrap().records, seq);
        }
        Err(error) => assert!(verify().is_err(), "opening hid this: {error}"),
    }
    verified.is_ok()
}
