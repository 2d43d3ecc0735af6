//! Chooses the savepoints that `gc` drops, and the content that only they need.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::undo::Snapshot;
use crate::journal::{Event, Maker, Op, Record, Remains, Savepoint, Savepoints};
use crate::policy::Verdict;
use crate::store::{Blob, Store};
use crate::version::Hash;

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// What the journal says of the savepoints, and of the content that the store has.
#[derive(Default)]
pub struct Uses {
    savepoints: Savepoints,
    spans: HashMap<Hash, Span>,
    /// The runs in which a version was kept only as the start of a longer one.
    appending: HashSet<u64>,
}

/// The savepoints with numbers from `first` to `last` may need the content.
struct Span {
    first: u64,
    last: u64,
    /// How many real files were given it and not replaced since. A run may have ended with those.
    copies: u32,
    /// Something other than a savepoint needs it, such as `undo --run` or `diff --run`.
    has_other_use: bool,
}

/// What goes of the savepoints.
#[derive(Default)]
pub struct Thinned {
    pub dropped: Vec<u64>,
    /// No savepoint that stays needs it, and nothing else does.
    pub content: HashSet<Hash>,
    kept: BTreeSet<u64>,
}

impl Uses {
    /// Must be given the records in order.
    pub fn note(
        &mut self,
        record @ Record { seq, event, .. }: &Record,
        stored: &HashMap<Hash, Blob>,
    ) {
        self.savepoints.note(record);
        self.appending.extend(event.extends.and(event.run));
        let new = |first| Span { first, last: 0, copies: 0, has_other_use: false };
        if let Some(hash) = event.content_hash().filter(|hash| stored.contains_key(hash)) {
            let span = self.spans.entry(hash).or_insert(new(*seq));
            match event.op {
                Op::Savepoint => span.last = *seq,
                Op::Gc => {}
                _ if is_plain_write(event) => span.copies = span.copies.saturating_add(1),
                _ => span.has_other_use = true,
            }
        }
        if let Some(old) = event.old.filter(|old| stored.contains_key(&old.blake3)) {
            let span = self.spans.entry(old.blake3).or_insert(new(0));
            // Such a record only describes a held change, and replaces nothing.
            if event.op == Op::Kept {
                span.has_other_use = true;
                return;
            }
            (span.last, span.copies) = (*seq, span.copies.saturating_sub(1));
            if !event.own {
                (span.first, span.has_other_use) = (0, true);
            } else if let Some(run) = event.run.filter(|run| self.appending.contains(run)) {
                span.first = span.first.min(run);
            }
        }
    }

    fn live(&self) -> impl DoubleEndedIterator<Item = &Savepoint> {
        self.savepoints.iter().filter(|one| one.content != Remains::Dropped)
    }

    /// Drops all savepoints that are older than `before`, and thins out the agent's unnamed ones. More
    /// of the agent's go, the unnamed and the oldest first, until `is_enough` holds for the content
    /// that goes with them.
    pub fn thin(
        &self,
        now: Timestamp,
        before: Option<Timestamp>,
        is_enough: impl Fn(&HashSet<Hash>) -> bool,
    ) -> Thinned {
        let (mut kept, mut periods) = (BTreeSet::new(), HashSet::new());
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for Savepoint { number, time, by, name, .. } in self.live().rev() {
            let time = time.parse::<Timestamp>().unwrap_or(now);
            if before.is_some_and(|before| time < before) {
                continue;
            }
            if matches!(by, Maker::Person | Maker::Undo) {
                kept.insert(*number);
            } else if name.is_some() {
                named.push(*number);
            } else if period(time, now).is_none_or(|period| periods.insert(period)) {
                unnamed.push(*number);
            }
        }
        let agents = [named, unnamed].concat();
        let keeping = |count: usize| &kept | &agents[..count].iter().copied().collect();
        let counts = Vec::from_iter(1..=agents.len());
        let most = counts.partition_point(|count| is_enough(&self.unneeded(&keeping(*count))));
        let kept = keeping(most);
        let dropped = self.live().map(|one| one.number).filter(|one| !kept.contains(one)).collect();
        Thinned { dropped, content: self.unneeded(&kept), kept }
    }

    /// The savepoints that stay.
    pub fn kept(&self, thinned: &Thinned) -> impl Iterator<Item = &Savepoint> {
        self.live().filter(|one| thinned.kept.contains(&one.number))
    }

    fn unneeded(&self, kept: &BTreeSet<u64>) -> HashSet<Hash> {
        let is_unneeded = |span: &Span| {
            span.last > 0
                && span.copies == 0
                && !span.has_other_use
                && span.among(kept).next().is_none()
        };
        self.spans.iter().filter(|(_, span)| is_unneeded(span)).map(|(hash, _)| *hash).collect()
    }

    /// The whole savepoints that stay, and that may need some of `dropped`.
    pub fn harmed(&self, store: &Store, thinned: &Thinned, dropped: &[Blob]) -> Vec<u64> {
        let hashes: HashSet<_> = dropped.iter().map(|blob| blob.hash).collect();
        // Only its list says which held versions a savepoint has. Many savepoints share one list.
        let mut lists = HashMap::new();
        let mut loses_held_content = |list: Hash| {
            *lists.entry(list).or_insert_with(|| {
                Snapshot::load(store, Some(list))
                    .is_ok_and(|snapshot| snapshot.content().any(|hash| hashes.contains(&hash)))
            })
        };
        let (mut whole, mut harmed) = (BTreeSet::new(), Vec::new());
        for Savepoint { number, content, list, .. } in self.live() {
            if *content != Remains::Whole || !thinned.kept.contains(number) {
                continue;
            }
            if !hashes.is_empty() && list.is_some_and(&mut loses_held_content) {
                harmed.push(*number);
            } else {
                whole.insert(*number);
            }
        }
        for span in dropped.iter().filter_map(|blob| self.spans.get(&blob.hash)) {
            let needing = Vec::from_iter(span.among(&whole));
            needing.iter().for_each(|number| _ = whole.remove(number));
            harmed.extend(needing);
        }
        harmed
    }
}

impl Span {
    fn among(&self, savepoints: &BTreeSet<u64>) -> impl Iterator<Item = u64> {
        savepoints.range(self.first..).copied().take_while(|number| *number <= self.last)
    }
}

/// Whether the record names content only as what a view gave a real file.
fn is_plain_write(event: &Event) -> bool {
    event.verdict == Some(Verdict::Pass)
        && matches!(event.op, Op::Write | Op::Rename | Op::Link | Op::Symlink)
}

/// The hour or day of which only the last unnamed savepoint of the agent stays. The last hour keeps them all.
fn period(time: Timestamp, now: Timestamp) -> Option<(i64, i64)> {
    let length = match now.duration_since(time) {
        age if age < HOUR => return None,
        age if age < DAY => HOUR.as_secs(),
        _ => DAY.as_secs(),
    };
    Some((length, time.as_second().div_euclid(length)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn automatic_savepoints_thin_out_with_age_and_a_persons_go_only_when_they_are_too_old() {
        let times = [
            "2026-01-01T09:00:00Z", // 1: a person's
            "2026-03-01T09:00:00Z", // 2: a person's
            "2026-03-01T10:00:00Z",
            "2026-03-01T20:00:00Z", // 4: the last of its day
            "2026-03-05T09:10:00Z",
            "2026-03-05T09:50:00Z", // 6: the last of its hour
            "2026-03-05T11:40:00Z", // 7 and 8: of the last hour
            "2026-03-05T11:41:00Z",
        ];
        let mut uses = Uses::default();
        for (seq, time) in (1..).zip(times) {
            let process = (seq <= 2).then(Arc::default);
            let event = Event { op: Op::Savepoint, process, ..Event::default() };
            let record = Record { seq, time: time.into(), event, hash: blake3::hash(b"") };
            uses.note(&record, &HashMap::new());
        }
        let now: Timestamp = "2026-03-05T12:00:00Z".parse().unwrap();
        assert_eq!(uses.thin(now, None, |_| true).dropped, [3, 5]);
        assert_eq!(uses.thin(now, Some(now - DAY * 30), |_| true).dropped, [1, 3, 5]);
        assert_eq!(uses.thin(now, None, |_| false).dropped, [3, 4, 5, 6, 7, 8]);
    }
}
