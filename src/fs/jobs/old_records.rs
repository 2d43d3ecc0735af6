//! Chooses the segments of the journal that `gc` drops. They go from the oldest on, with no gap.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::undo::Authors;
use crate::error::{Doing, Result};
use crate::holding::Change;
use crate::journal::{self, Record, Segment};

/// Why the journal must be kept from some record on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    MountedView,
    HeldChange,
    Savepoint,
    Forwarding,
}

/// What the journal says of its own segments.
pub struct SegmentAges {
    /// Each with the latest time of a record in it, or of one that counts for a run that began in it.
    /// That is empty if all its records count for a run that began before it.
    segments: Vec<(Segment, String)>,
    authors: Authors,
}

impl SegmentAges {
    pub fn list(journal: &Path) -> Result<Self> {
        let segments = journal::segments(journal).doing("list the journal")?;
        let segments = segments.into_iter().map(|segment| (segment, String::new())).collect();
        Ok(Self { segments, authors: Authors::default() })
    }

    /// Must be given the records in order.
    pub fn note(&mut self, record: &Record) {
        let began = self.authors.of(record).map(|author| author.run);
        let place = began.and_then(|run| self.place_of(run)).or_else(|| self.place_of(record.seq));
        if let Some((_, latest)) = place.map(|place| &mut self.segments[place])
            && *latest < record.time
        {
            latest.clone_from(&record.time);
        }
    }

    fn place_of(&self, seq: u64) -> Option<usize> {
        self.segments.partition_point(|(segment, _)| segment.first <= seq).checked_sub(1)
    }

    /// The first remaining record that says who made this change, or what they had read.
    pub fn first_record_of(&self, change: &Change) -> Option<u64> {
        let edits = change.edits.iter();
        let runs = edits.clone().filter_map(|edit| self.authors.holder(edit.view, &edit.path));
        let writers = edits.filter_map(|edit| edit.process.as_ref()?.id);
        let committers = change.commits.iter().take(1).flat_map(|_| self.authors.of_unlanded_git());
        let records = runs.chain(committers).map(|author| author.run).chain(writers);
        records.filter(|seq| self.place_of(*seq).is_some()).min()
    }

    /// `needs` are the records from which on the journal must stay. One that has gone keeps all the rest.
    pub fn spare(&self, needs: impl Iterator<Item = (u64, Need)>) -> Spare {
        let oldest = self.segments.first().map_or(1, |(segment, _)| segment.first);
        let need = needs.map(|(seq, need)| (seq.max(oldest), need)).min();
        let mut spare = Spare { need, ..Spare::default() };
        let mut time = Timestamp::MIN;
        // The last segment is being written, and always stays.
        for ((segment, latest), (next, _)) in self.segments.iter().zip(self.segments.iter().skip(1))
        {
            if !latest.is_empty() {
                time = time.max(latest.parse().unwrap_or(Timestamp::MAX));
            }
            if need.is_some_and(|(seq, _)| seq < next.first) {
                spare.needed_since = Some(time);
                break;
            }
            spare.left += segment.bytes;
            spare.segments.push(Droppable { bytes: segment.bytes, next: next.first, time });
        }
        spare
    }
}

struct Droppable {
    bytes: u64,
    /// The first record after it.
    next: u64,
    /// It is as old as the newest run that began in it or before it.
    time: Timestamp,
}

/// The segments that nothing needs, and how many of them are chosen to go.
#[derive(Default)]
pub struct Spare {
    segments: Vec<Droppable>,
    chosen: usize,
    /// The bytes of the others.
    left: u64,
    need: Option<(u64, Need)>,
    /// The time of the oldest segment that stays only for `need`.
    needed_since: Option<Timestamp>,
}

impl Spare {
    /// Chooses the segments from before `time`, as far as that takes to leave at most `room` bytes.
    pub fn choose(&mut self, time: Timestamp, room: u64) {
        while let Some(next) = self.segments.get(self.chosen)
            && next.time < time
            && self.left > room
        {
            self.left -= next.bytes;
            self.chosen += 1;
        }
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn freed(&self) -> u64 {
        self.segments[..self.chosen].iter().map(|segment| segment.bytes).sum()
    }

    /// The first record that stays, if any go.
    pub fn keep_from(&self) -> Option<u64> {
        self.segments[..self.chosen].last().map(|segment| segment.next)
    }

    /// What keeps the next segment, if that is from before `time`.
    pub fn obstacle(&self, time: Timestamp) -> Option<(u64, Need)> {
        let is_in_the_way = self.chosen == self.segments.len() && self.needed_since? < time;
        if is_in_the_way { self.need } else { None }
    }
}
