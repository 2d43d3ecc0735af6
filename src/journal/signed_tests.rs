//! What checkpoints add to the chain.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::error::Result;
use crate::signing::Keys;

struct State {
    temp: TempDir,
    dir: PathBuf,
}

impl State {
    /// Three runs of three records, each sealed and signed.
    fn new() -> Self {
        let temp = tempdir().unwrap();
        let state = Self { dir: temp.path().join("project/journal"), temp };
        (0..3).for_each(|_| state.run(&[Op::Mount, Op::Write, Op::Unmount]));
        state
    }

    fn open(&self) -> Journal {
        let mut journal = Journal::open(&self.dir).unwrap();
        journal.segment_size = 500;
        journal.notary().sign_with(Keys { dir: self.temp.path().join("keys") }.own().unwrap());
        journal
    }

    /// It ends as a crash would, unless the last record is an unmount.
    fn run(&self, ops: &[Op]) {
        let mut journal = self.open();
        for &op in ops {
            journal
                .append(&Event { op, detail: Some("naïve".into()), ..Event::default() })
                .unwrap();
        }
        if ops.last() == Some(&Op::Unmount) {
            journal.seal().unwrap();
        }
    }

    fn verify(&self) -> Result<Verified> {
        verify(&self.dir, |_, _| Ok(()))
    }

    #[track_caller]
    fn assert_fault(&self, words: &str) {
        let message = self.verify().unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }

    fn checkpoints(&self) -> Vec<String> {
        let text = fs::read_to_string(self.dir.join(checkpoint::NAME)).unwrap();
        text.split_inclusive('\n').map(String::from).collect()
    }

    fn set_checkpoints(&self, lines: &[String]) {
        fs::write(self.dir.join(checkpoint::NAME), lines.concat()).unwrap();
    }

    /// Keeps the first `keep` records, adds `add` others, and writes a seal that fits.
    fn rewrite(&self, keep: usize, add: usize) {
        let (mut reader, mut text) = (Reader::new(&self.dir), Vec::new());
        let (mut head, mut line) = (Head::EMPTY, Vec::new());
        for _ in 0..keep {
            let kept = reader.next_line().unwrap().unwrap();
            head = line::check(kept).unwrap().0;
            text.extend([kept, b"\n"].concat());
        }
        for _ in 0..add {
            let event = Event { op: Op::Unmount, ..Event::default() };
            head = line::encode(&mut line, head, &event).unwrap();
            text.extend(&line);
        }
        for first in segment::list(&self.dir).unwrap() {
            fs::remove_file(segment::path(&self.dir, first)).unwrap();
        }
        fs::write(segment::path(&self.dir, 1), text).unwrap();
        seal::write(&self.dir, seal::Seal { head, mark: checkpoint::Mark::NONE }).unwrap();
    }

    fn against(&self, text: impl AsRef<[u8]>) -> Result<Kept> {
        let mut kept = Kept::new(&self.dir)?;
        kept.read(text.as_ref()).unwrap();
        let chain = verify(&self.dir, |head, _| kept.record(head))?;
        kept.finish(chain.records).map(|()| kept)
    }
}

#[test]
fn any_one_changed_byte_in_the_directory_is_caught() {
    let state = State::new();
    state.run(&[Op::Mount]);
    // The last checkpoint and the last record are beyond the seal.
    let mut journal = state.open();
    journal.append(&Event::default()).unwrap();
    journal.notary().catch_up().unwrap();
    journal.append(&Event::default()).unwrap();
    drop(journal);
    let mut files: Vec<_> =
        fs::read_dir(&state.dir).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    // Ends of lines and files, and the bytes that a crash leaves, are where a check goes wrong.
    let place = prop_oneof![4 => any::<Index>().prop_map(Ok), 1 => (0..3usize).prop_map(Err)];
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\0\n \"}0129afAF="[..])];
    let outcome =
        TestRunner::new(config).run(&(any::<Index>(), place, byte), |(file, place, byte)| {
            let path = file.get(&files);
            let before = fs::read(path).unwrap();
            let mut after = before.clone();
            after[place.map_or_else(|back| before.len() - 1 - back, |it| it.index(before.len()))] =
                byte;
            let put = |bytes| {
                let file = fs::File::options().write(true).open(path).unwrap();
                std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0).unwrap();
            };
            put(&after);
            let passes = state.verify().is_ok();
            put(&before);
            prop_assert_eq!(passes, after == before, "{:?}", path);
            Ok(())
        });
    outcome.unwrap();
    state.verify().unwrap();
}

#[test]
fn a_chain_that_was_computed_again_or_cut_short_is_caught() {
    let state = State::new();
    state.rewrite(7, 0);
    state.assert_fault("record 8 is missing: checkpoint 3 signs up to 9");
    assert!(Journal::open(&state.dir).is_err());
    state.rewrite(4, 5);
    state.assert_fault("records 4 to 6 are not those that checkpoint 2 signed");
    assert!(Journal::open(&state.dir).is_err());
}

#[test]
fn a_removed_reordered_or_foreign_checkpoint_is_named() {
    let state = State::new();
    let [one, two, three] = state.checkpoints().try_into().unwrap();
    let foreign = State::new().checkpoints().remove(1);
    for (lines, words) in [
        (vec![one.clone(), three.clone()], "checkpoint 2 is missing"),
        (vec![two.clone(), one.clone(), three.clone()], "checkpoint 1 is missing"),
        (vec![one.clone(), foreign, three], "checkpoint 2 does not follow"),
        (vec![one, two], "checkpoint 3 is missing"),
        (vec![], "checkpoint 1 is missing"),
    ] {
        state.set_checkpoints(&lines);
        state.assert_fault(words);
    }
}

#[test]
fn a_later_run_does_not_vouch_for_what_it_found_and_a_crash_is_told_from_a_rewrite() {
    let state = State::new();
    state.run(&[Op::Mount, Op::Write]);
    let crash = Gap { first: 10, last: 11, fits_crash: true };
    assert_eq!(state.verify().unwrap().coverage.unsigned, Some(crash));
    state.run(&[Op::Mount, Op::Unmount]);
    let Coverage { late, unsigned, signers, .. } = state.verify().unwrap().coverage;
    assert_eq!((late, unsigned, signers[0].checkpoints), (vec![crash], None, 4));

    state.rewrite(3, 4);
    state.set_checkpoints(&state.checkpoints()[..1]);
    state.run(&[Op::Mount, Op::Unmount]);
    let rewritten = Gap { first: 4, last: 7, fits_crash: false };
    assert_eq!(state.verify().unwrap().coverage.late, [rewritten]);
}

#[test]
fn a_checkpoint_torn_by_a_crash_gives_way_to_the_next() {
    let state = State::new();
    for (len, zeros) in [(1, 0), (300, 0), (300, 5000), (0, 5000)] {
        let mut lines = state.checkpoints();
        lines.push(lines[0][..len].to_owned() + &"\0".repeat(zeros));
        state.set_checkpoints(&lines);
        state.verify().unwrap();
        state.run(&[Op::Unmount]);
        assert_eq!(state.verify().unwrap().coverage.signers[0].checkpoints, lines.len() as u64);
    }
}

#[test]
fn records_that_no_seal_follows_are_signed_in_a_while() {
    let state = State::new();
    let mut journal = state.open();
    journal.sign_within = Duration::from_millis(5);
    for seq in [10, 11] {
        journal.append(&Event::default()).unwrap();
        let start = Instant::now();
        while journal.notary().is_behind() {
            assert!(start.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(2));
        }
        assert_eq!(state.verify().unwrap().coverage.signers[0].last, seq);
    }
}

#[test]
fn kept_checkpoints_are_found_as_log_systems_give_them() {
    let state = State::new();
    let line = state.checkpoints()[1].trim_end().to_owned();
    let parsed: serde_json::Value = serde_json::from_str(&line).unwrap();
    let utf16 = format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("Mar  1 a sshd[1]: {{ \"odd\nMar  1 a holdfs[0123]: {line}\r\n{line}\n"),
        serde_json::json!({"host": "a", "message": line}).to_string().replace('/', r"\/"),
        format!("time,message\r\n1,\"{}\"\r\n", line.replace('"', "\"\"")),
        format!("{:#}", serde_json::json!({"hits": [parsed]})),
    ];
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let kept = state.against(&text).unwrap();
        assert_eq!((kept.matched, kept.up_to, kept.bad), (1, 6, 0));
    }
    let forged = line.replace("\"seq\":6", "\"seq\":60");
    assert_eq!(state.against(format!("{forged}\n{line}")).unwrap().bad, 1);
    assert!(state.against(forged).is_err());
}

#[test]
fn a_kept_checkpoint_catches_what_the_holder_of_the_key_did() {
    let state = State::new();
    let lines = state.checkpoints();
    let fault = || {
        state.verify().unwrap();
        state.against(lines.concat()).err().unwrap().message
    };
    state.rewrite(6, 0);
    state.set_checkpoints(&lines[..2]);
    assert!(fault().contains("record 7 is missing"));
    state.run(&[Op::Mount, Op::Write, Op::Unmount]);
    assert!(fault().contains("records 7 to 9 are not those"));
    fs::remove_dir_all(&state.dir).unwrap();
    state.run(&[Op::Unmount]);
    assert!(fault().contains("the journal was replaced"));
}

#[test]
fn the_first_format_of_checkpoints_verifies() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/signed-v1/journal");
    let Verified { records, coverage, .. } = verify(&dir, |_, _| Ok(())).unwrap();
    assert_eq!((coverage.signers[0].first, coverage.signers[0].last), (1, records));
}
