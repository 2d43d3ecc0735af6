//! What `gc` drops is told from what somebody deletes.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::error::Result;
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::signing::Keys;
use crate::version::Side;

struct State {
    temp: TempDir,
    dir: PathBuf,
}

impl State {
    /// Each record has a segment and a checkpoint of its own.
    fn with(events: &[Event]) -> Self {
        let temp = tempdir().unwrap();
        let state = Self { dir: temp.path().join("project/journal"), temp };
        let mut journal = Journal::open(&state.dir).unwrap();
        journal.segment_size = 1;
        state.give_key(&journal.notary());
        for event in events {
            journal.append(event).unwrap();
            journal.seal().unwrap();
        }
        state
    }

    fn new() -> Self {
        Self::with(&vec![Event::default(); 6])
    }

    fn give_key(&self, notary: &Arc<Notary>) {
        notary.sign_with(Keys { dir: self.temp.path().join("keys") }.own().unwrap());
    }

    fn open(&self) -> SharedJournal {
        let journal = SharedJournal::open(&self.dir).unwrap();
        self.give_key(&journal.notary());
        journal
    }

    fn prune(&self, keep_from: u64) -> Result<()> {
        prune(&self.open(), &self.dir, keep_from, &Arc::default())
    }

    fn remove(&self, first: u64) {
        fs::remove_file(segment::path(&self.dir, first)).unwrap();
    }

    fn verify(&self) -> Result<Verified> {
        verify(&self.dir, |_, _| Ok(()))
    }

    /// The last record that is gone, and the record that says so.
    fn pruned(&self) -> Option<(u64, u64)> {
        self.verify().unwrap().pruned.map(|pruning| (pruning.through, pruning.record))
    }

    #[track_caller]
    fn assert_fault(&self, words: &str) {
        let message = self.verify().unwrap_err().message;
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_pruned_journal_verifies_keeps_its_id_and_goes_on() {
    let state = State::new();
    let (named, journal) = (id(&state.dir).unwrap(), state.open());
    let size = journal.size().bytes();
    prune(&journal, &state.dir, 4, &Arc::default()).unwrap();
    assert_eq!(journal.size().bytes(), crate::store::bytes_in(&state.dir));
    assert_ne!(journal.size().bytes(), size);
    drop(journal);
    assert_eq!((segment::list(&state.dir).unwrap(), state.pruned()), (vec![4, 5, 6], Some((3, 7))));
    state.prune(6).unwrap();
    assert_eq!(state.pruned(), Some((5, 8)));
    let Coverage { late, unsigned, .. } = state.verify().unwrap().coverage;
    assert_eq!((late, unsigned), (vec![], None));
    let signed = checkpoint::end(&state.dir).unwrap().last.unwrap();
    assert_eq!([id(&state.dir).unwrap(), Some(signed.journal)], [named.clone(), named]);
    assert!(check_not_pruned(&state.dir, "run", 5).unwrap_err().message.contains("at record 6"));
    check_not_pruned(&state.dir, "run", 6).unwrap();
}

#[test]
fn a_segment_that_is_deleted_by_hand_fails_before_and_after_a_pruning() {
    for (keep_from, deleted) in [(1, 1), (1, 3), (1, 6), (3, 3), (3, 4), (3, 6)] {
        let state = State::new();
        if keep_from > 1 {
            state.prune(keep_from).unwrap();
        }
        state.verify().unwrap();
        state.remove(deleted);
        state.assert_fault(&format!("record {deleted} is missing"));
    }
}

#[test]
fn a_damaged_journal_is_not_pruned() {
    let state = State::new();
    state.remove(2);
    assert!(state.prune(4).unwrap_err().message.contains("record 2 is missing"));
    assert_eq!(segment::list(&state.dir).unwrap(), [1, 3, 4, 5, 6]);
}

#[test]
fn nothing_goes_without_a_key_and_a_later_signature_does_not_excuse_a_deletion() {
    let state = State::new();
    let keyless = SharedJournal::open(&state.dir).unwrap();
    let refusal = prune(&keyless, &state.dir, 2, &Arc::default()).unwrap_err();
    assert!(refusal.message.contains("no key"), "{refusal}");
    drop(keyless);
    assert_eq!(state.pruned(), None);
    state.remove(1);
    state.assert_fault("record 1 is missing");
    let journal = state.open();
    journal.append(&Event::default()).and_then(|_| journal.seal()).unwrap();
    state.assert_fault("record 1 is missing");
}

#[test]
fn a_pruning_that_failed_excuses_no_deletion_when_its_writer_signs_later() {
    let state = State::new();
    state.prune(2).unwrap();
    let journal = SharedJournal::open(&state.dir).unwrap();
    prune(&journal, &state.dir, 3, &Arc::default()).unwrap_err();
    state.give_key(&journal.notary());
    journal.seal().unwrap();
    assert_eq!(state.verify().unwrap().coverage.unsigned, None);
    assert_eq!(state.pruned(), Some((1, 7)));
    state.remove(2);
    state.assert_fault("record 2 is missing");
}

#[test]
fn a_reader_that_gc_overtakes_fails_and_skips_nothing() {
    for (keep_from, next) in [(2, Some(2)), (4, None)] {
        let state = State::new();
        let mut reader = Reader::new(&state.dir);
        assert_eq!(reader.next_record(drop).unwrap().unwrap().seq, 1);
        state.prune(keep_from).unwrap();
        assert_eq!(reader.next_record(drop).ok().map(|record| record.unwrap().seq), next);
    }
}

#[test]
fn a_merge_of_a_passed_value_stays_marked_when_only_the_held_write_is_dropped() {
    let (held, merged) = (blake3::hash(b"held"), blake3::hash(b"merged"));
    let record = |op, hash: blake3::Hash, run| Event {
        op,
        run,
        path: RelPath::new("Makefile").ok(),
        blake3: Some(hash.to_string()),
        view: Some(Side::Agent),
        verdict: (op == Op::Write).then_some(Verdict::Hold),
        ..Event::default()
    };
    let state = State::with(&[
        record(Op::Write, held, Some(1)),
        record(Op::Sensitive, held, Some(1)),
        record(Op::Write, merged, None),
    ]);
    state.prune(2).unwrap();
    let mut values = PassedValues::default();
    Reader::new(&state.dir).each(|record| values.take(&record.event)).unwrap();
    assert!(values.is_in(&merged));
}

#[test]
fn a_crash_between_any_two_segments_leaves_a_good_journal_that_can_be_pruned_again() {
    for gone in 0..3 {
        let state = State::new();
        prune::announce(&state.open(), &state.dir, 4, &Arc::default()).unwrap();
        (1..=gone).for_each(|first| state.remove(first));
        assert_eq!(state.pruned(), (gone > 0).then_some((gone, 7)));
        state.prune(4).unwrap();
        assert_eq!(state.pruned(), Some((3, 7)));
    }
}

#[test]
fn kept_checkpoints_of_dropped_records_are_counted_and_prove_nothing() {
    let state = State::new();
    state.prune(4).unwrap();
    let lines = fs::read_to_string(state.dir.join(checkpoint::NAME)).unwrap();
    let against_first = |count| -> Result<Kept> {
        let mut kept = Kept::new(&state.dir)?;
        kept.read(String::from_iter(lines.lines().take(count)).as_bytes()).unwrap();
        let chain = verify(&state.dir, |head, _| kept.record(head))?;
        kept.finish(chain.records).map(|()| kept)
    };
    let kept = against_first(5).unwrap();
    assert_eq!((kept.pruned, kept.matched, kept.up_to), (3, 2, 5));
    assert!(against_first(3).err().unwrap().message.contains("no longer has"));
}

#[test]
fn what_must_stay_out_of_a_bundle_outlives_its_records() {
    let (path, hash) = (|text| RelPath::new(text).ok(), blake3::hash(b"made-up value"));
    let of_run = |op| Event { op, run: Some(1), ..Event::default() };
    let (verdict, rule) = (Some(Verdict::Pass), Some("secret:keys".into()));
    let state = State::with(&[
        Event { path: path("a.txt"), blake3: Some(hash.to_string()), ..of_run(Op::Sensitive) },
        Event { path: path("keys"), verdict, rule, ..of_run(Op::Read) },
        Event::default(),
        Event { from: path("a.txt"), path: path("b.txt"), ..of_run(Op::Rename) },
    ]);
    for keep_from in [3, 4] {
        state.prune(keep_from).unwrap();
        let mut values = PassedValues::default();
        Reader::new(&state.dir).each(|record| values.take(&record.event)).unwrap();
        assert!(values.is_in(&hash));
        assert_eq!(*values.files(), ["a.txt", "b.txt"].map(|name| path(name).unwrap()).into());
        assert!(values.secrets_read().iter().eq(&path("keys")));
    }
}

#[test]
fn the_files_of_a_jail_that_was_never_searched_outlive_its_records() {
    let path = |text| RelPath::new(text).ok();
    let of_run = |op| Event { op, run: Some(1), verdict: Some(Verdict::Pass), ..Event::default() };
    let start = Event { env: Some(vec!["TOKEN".into()]), ..of_run(Op::Start) };
    let state = State::with(&[
        start.clone(),
        Event { path: path("searched.txt"), ..of_run(Op::Create) },
        Event { jail: Some(1), ..of_run(Op::End) },
        start.clone(),
        Event { path: path("unsearched.txt"), ..of_run(Op::Create) },
        // This jail stays in the journal. What it finds says nothing of earlier versions.
        Event { run: Some(6), ..start },
        Event { path: path("unsearched.txt"), run: Some(6), ..of_run(Op::Open) },
        Event { jail: Some(6), run: Some(6), ..of_run(Op::End) },
    ]);
    state.prune(6).unwrap();
    let mut values = PassedValues::default();
    Reader::new(&state.dir).each(|record| values.take(&record.event)).unwrap();
    assert!(values.files().iter().eq(&path("unsearched.txt")));
}

#[test]
fn the_sample_with_gathered_lines_and_a_pruning_verifies_and_reads() {
    let dir = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("fixtures/journal-v2/journal");
    let Verified { records, pruned, .. } = verify(&dir, |_, _| Ok(())).unwrap();
    let mut all = Vec::new();
    Reader::new(&dir).each(|record| all.push(record)).unwrap();
    assert!(all.iter().map(|record| record.seq).eq(pruned.unwrap().through + 1..=records));
    let shares_a_line =
        |one: &Record| all.iter().filter(|other| other.hash == one.hash).count() > 1;
    let hash = Some(blake3::hash(b"// private\n"));
    let write = all.iter().find(|record| record.event.content_hash() == hash).unwrap();
    assert!(shares_a_line(write));
    assert_eq!(write.event.path, RelPath::new("node_modules/dep/index.tmp").ok());
}
