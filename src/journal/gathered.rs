//! Many records as one line. An install or a search makes records by the thousand that differ in
//! little but their paths, so the line has what they share only once.
//!
//! Each record keeps its own `seq`. The line has the first as `first`, and the last as `seq`.

use std::collections::HashMap;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::line::{self, Head, Record};
use super::{Event, Op};
use crate::bytes;
use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::version::{Hash, hex};

pub const FORMAT: u32 = 2;
const OP: &str = "gathered";

/// A line is written once it has this many bytes.
pub const FULL: usize = 32 << 10;
/// A record with more text gets a line of its own.
const MOST_TEXT: usize = 4 << 10;
/// No gathered line is longer, however much of its last record must be escaped.
const LONGEST: usize = 4 * FULL;

impl Event {
    /// Whether the record may wait in memory: it is of a first read, or of a change to a private
    /// file that can never land. Git's data can land, and so can a file that git stops ignoring.
    pub(super) fn may_wait(&self) -> bool {
        let is_ordinary = self.rule.as_deref().map(RuleClass::of) == Some(RuleClass::Ordinary);
        let paths = || self.path.iter().chain(&self.from);
        let texts = self.detail.iter().chain(&self.rule).map(String::len);
        let texts = texts.chain(self.process.iter().map(|process| process.exe.as_os_str().len()));
        let text: usize = paths().map(|path| path.as_bytes().len()).chain(texts).sum();
        self.may_share_a_line()
            && (self.op == Op::Seen || is_ordinary)
            && self.path.is_some()
            && text <= MOST_TEXT
            && !paths().any(RelPath::is_in_git)
    }

    /// What the format allows. Checks look for every other record on a line of its own.
    fn may_share_a_line(&self) -> bool {
        use Op::*;
        let is_change = matches!(self.op, Create | Open | Write | Mkdir | Symlink | Link | Rename)
            || matches!(self.op, Unlink | Rmdir | Chmod | Chown | Utimes | Xattr);
        (self.op == Seen || is_change && self.verdict == Some(Verdict::Private))
            && self.links.is_empty()
            && self.old.is_none()
    }
}

/// A path in full, or as the place of its directory in the list and its name.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Named<Text> {
    Whole(Text),
    Within(usize, Text),
}

/// What is one record's own. Nulls at its end are left out.
#[derive(Serialize, Deserialize)]
struct Entry<Text>(
    /// Microseconds since the record before it, or since the line's `time`.
    i64,
    /// Its place in `shared`.
    usize,
    /// The place of `path` in `paths`.
    usize,
    /// `size`
    #[serde(default)]
    Option<u64>,
    /// `blake3`
    #[serde(default = "Option::default")]
    Option<Text>,
    /// The place of `from` in `paths`.
    #[serde(default)]
    Option<usize>,
    /// `mtime`
    #[serde(default)]
    Option<Timestamp>,
    /// `object`
    #[serde(default)]
    Option<u64>,
);

/// The items of a JSON array, without its brackets.
#[derive(Default)]
struct List {
    text: Vec<u8>,
    count: usize,
}

impl List {
    /// Returns the item's place.
    fn push(&mut self, item: &impl Serialize) -> usize {
        if self.count > 0 {
            self.text.push(b',');
        }
        serde_json::to_writer(&mut self.text, item).expect("every key in it is a string");
        self.count += 1;
        self.count - 1
    }

    /// Shortens the last item, which is an array.
    fn trim_nulls(&mut self) {
        const NULL: &[u8] = b",null]";
        while self.text.ends_with(NULL) {
            self.text.truncate(self.text.len() - NULL.len());
            self.text.push(b']');
        }
    }
}

/// The records that wait for their line. There is at least one.
pub struct Gathering {
    first: Event,
    began: Timestamp,
    /// The time of the latest, in microseconds.
    latest: i64,
    /// The items of `shared` and `paths`, to find them again.
    known_shared: Vec<Event>,
    known_paths: HashMap<RelPath, usize, foldhash::fast::RandomState>,
    shared: List,
    paths: List,
    records: List,
}

impl Gathering {
    pub fn new(first: &Event, now: Timestamp) -> Self {
        let mut gathering = Self {
            first: first.clone(),
            began: now,
            latest: now.as_microsecond(),
            known_shared: Vec::new(),
            known_paths: HashMap::default(),
            shared: List::default(),
            paths: List::default(),
            records: List::default(),
        };
        gathering.add(first, now);
        gathering
    }

    pub fn add(&mut self, event: &Event, now: Timestamp) {
        let mut rest = event.clone();
        let path = self.place_of_path(rest.path.take().unwrap_or_default());
        let from = rest.from.take().map(|from| self.place_of_path(from));
        let (size, blake3) = (rest.size.take(), rest.blake3.take());
        let (mtime, object) = (rest.mtime.take(), rest.object.take());
        let shared = self.place_of_shared(rest);
        let after = now.as_microsecond() - self.latest;
        self.latest += after;
        self.records.push(&Entry(after, shared, path, size, blake3, from, mtime, object));
        self.records.trim_nulls();
    }

    fn place_of_shared(&mut self, rest: Event) -> usize {
        self.known_shared.iter().rposition(|known| *known == rest).unwrap_or_else(|| {
            let place = self.shared.push(&rest);
            self.known_shared.push(rest);
            place
        })
    }

    fn place_of_path(&mut self, path: RelPath) -> usize {
        if let Some(place) = self.known_paths.get(&path) {
            return *place;
        }
        let dir = path.split().0;
        if !dir.is_empty() && !self.known_paths.contains_key(dir) {
            self.list_path(path.parent());
        }
        self.list_path(path)
    }

    fn list_path(&mut self, path: RelPath) -> usize {
        let (dir, name) = path.split();
        let place = self.paths.push(&match self.known_paths.get(dir) {
            Some(dir) => Named::Within(*dir, bytes::encode(name)),
            None => Named::Whole(bytes::encode(path.as_bytes())),
        });
        self.known_paths.insert(path, place);
        place
    }

    pub fn count(&self) -> u64 {
        self.records.count as u64
    }

    pub fn is_full(&self) -> bool {
        self.shared.text.len() + self.paths.text.len() + self.records.text.len() >= FULL
    }

    /// Replaces `line` with the line that follows `head`, and returns the new head. A record that
    /// has stayed alone gets an ordinary line.
    pub fn encode(&self, line: &mut Vec<u8>, head: Head) -> io::Result<Head> {
        if self.count() == 1 {
            return line::encode_at(line, head, &self.first, self.began);
        }
        let (first, seq, time) = (head.seq + 1, head.seq + self.count(), self.began);
        line.clear();
        write!(line, r#"{{"v":{FORMAT},"seq":{seq},"time":"{time:.6}""#)?;
        write!(line, r#","op":"{OP}","first":{first}"#)?;
        let lists = [("shared", &self.shared), ("paths", &self.paths), ("records", &self.records)];
        for (name, list) in lists {
            write!(line, r#","{name}":["#)?;
            line.extend_from_slice(&list.text);
            line.push(b']');
        }
        Ok(Head { seq, hash: line::chain(line, head)? })
    }
}

/// A gathered line as it is read. [`Line::parse`] has checked every place and number in it.
#[derive(Deserialize)]
pub struct Line {
    seq: u64,
    op: String,
    first: u64,
    time: Timestamp,
    shared: Vec<Event>,
    paths: Vec<Named<String>>,
    records: Vec<Entry<String>>,
    #[serde(with = "hex")]
    hash: Hash,
}

impl Line {
    /// It expands nothing, so its work is in proportion to the line's length.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err("it is longer than any gathered line".into());
        }
        let line: Self =
            serde_json::from_slice(text).map_err(|error| format!("it is malformed: {error}"))?;
        let fault = if line.op != OP || !line.has_a_record_for_each_number() {
            "its records do not fit its numbers"
        } else if !line.shared.iter().all(Event::may_share_a_line) {
            "it has a record that needs a line of its own"
        } else if !line.has_good_paths() || !line.has_good_entries() {
            "its lists do not fit together"
        } else {
            return Ok(line);
        };
        Err(fault.into())
    }

    fn has_a_record_for_each_number(&self) -> bool {
        let last_place = (self.records.len() as u64).checked_sub(1);
        self.first > 0 && last_place.is_some() && self.seq.checked_sub(self.first) == last_place
    }

    fn has_good_paths(&self) -> bool {
        let mut lengths = Vec::<usize>::with_capacity(self.paths.len());
        self.paths.iter().all(|named| {
            let (before, own) = match named {
                Named::Whole(path) => (Some(0), RelPath::new(bytes::decode(path))),
                Named::Within(dir, name) => (
                    lengths.get(*dir).map(|length| length + usize::from(*length > 0)),
                    RelPath::root().join(bytes::decode(name)),
                ),
            };
            let (Some(before), Ok(own)) = (before, own) else { return false };
            let length = before + own.as_bytes().len();
            lengths.push(length);
            length <= MOST_TEXT
        })
    }

    fn has_good_entries(&self) -> bool {
        let mut latest = self.time.as_microsecond();
        self.records.iter().all(|Entry(after, shared, path, _, _, from, ..)| {
            latest = latest.saturating_add(*after);
            *shared < self.shared.len()
                && from.iter().chain([path]).all(|place| *place < self.paths.len())
                && Timestamp::from_microsecond(latest).is_ok()
        })
    }

    /// Each record has the line's hash. They are made one at a time, since together they can be far
    /// larger than the line.
    pub fn into_records(self) -> impl Iterator<Item = Record> {
        const CHECKED: &str = "parsing has checked it";
        let mut paths = Vec::<RelPath>::with_capacity(self.paths.len());
        for named in self.paths {
            let path = match named {
                Named::Whole(path) => RelPath::new(bytes::decode(&path)),
                Named::Within(dir, name) => paths[dir].join(bytes::decode(&name)),
            };
            paths.push(path.expect(CHECKED));
        }
        let mut latest = self.time.as_microsecond();
        self.records.into_iter().zip(self.first..=self.seq).map(move |(entry, seq)| {
            let Entry(after, shared, path, size, blake3, from, mtime, object) = entry;
            latest += after;
            let (path, from) = (Some(paths[path].clone()), from.map(|from| paths[from].clone()));
            let shared = self.shared[shared].clone();
            Record {
                seq,
                time: format!("{:.6}", Timestamp::from_microsecond(latest).expect(CHECKED)),
                event: Event { path, from, size, blake3, mtime, object, ..shared },
                hash: self.hash,
            }
        })
    }
}
