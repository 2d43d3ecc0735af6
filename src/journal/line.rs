//! A line of the journal: one record, or several that were [`gathered`]. The line ends with the hash
//! of all its bytes before that field, so a check needs no canonical form of JSON.

use std::io::{self, Write};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Content, Event, Pruning, gathered};
use crate::version::{Hash, Version, hex};

pub const FORMAT: u32 = 1;

/// The most bytes in a line, with its newline. It bounds a reader's memory.
pub const MAX_LINE: usize = 1 << 20;

/// No record or checkpoint has a higher number, so counting on from one cannot overflow.
pub const MAX_NUMBER: u64 = u64::MAX / 2;

const HASH_FIELD: &str = ",\"hash\":\"";
const SUFFIX_LEN: usize = HASH_FIELD.len() + 2 * blake3::OUT_LEN + "\"}".len();

/// An event as the journal has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    /// RFC 3339, in UTC.
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
    /// Of the record's line.
    #[serde(with = "hex")]
    pub hash: Hash,
}

impl Record {
    /// `time`, or the epoch if it cannot be read.
    pub fn moment(&self) -> SystemTime {
        let time = self.time.parse::<Timestamp>().ok();
        time.and_then(|it| it.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

/// The last record of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

impl Head {
    pub const EMPTY: Self = Self { seq: 0, hash: Hash::from_bytes([0; blake3::OUT_LEN]) };
}

/// Replaces `line` with the record that follows `head`, and returns the new head.
pub fn encode(line: &mut Vec<u8>, head: Head, event: &Event) -> io::Result<Head> {
    encode_at(line, head, event, Timestamp::now())
}

pub(super) fn encode_at(
    line: &mut Vec<u8>,
    head: Head,
    event: &Event,
    time: Timestamp,
) -> io::Result<Head> {
    let seq = head.seq + 1;
    line.clear();
    write!(line, r#"{{"v":{FORMAT},"seq":{seq},"time":"{time:.6}""#)?;
    // The event is an object with at least `op`. Its braces give way to the fields around it.
    let brace = line.len();
    serde_json::to_writer(&mut *line, event)?;
    line[brace] = b',';
    line.pop();
    Ok(Head { seq, hash: chain(line, head)? })
}

/// Ends a line that follows `head` with `prev` and `hash`, and returns the latter.
pub(super) fn chain(line: &mut Vec<u8>, head: Head) -> io::Result<Hash> {
    write!(line, r#","prev":"{}""#, head.hash)?;
    let hash = blake3::hash(line);
    writeln!(line, "{HASH_FIELD}{hash}\"}}")?;
    if line.len() > MAX_LINE {
        return Err(rustix::io::Errno::NAMETOOLONG.into());
    }
    Ok(hash)
}

/// The `v` and `seq` with which every line begins. This checks nothing.
fn start(line: &[u8]) -> Option<(u32, u64)> {
    let mut fields = line.split(|&byte| byte == b',').map(str::from_utf8);
    let format = fields.next()?.ok()?.strip_prefix("{\"v\":")?.parse().ok()?;
    Some((format, fields.next()?.ok()?.strip_prefix("\"seq\":")?.parse().ok()?))
}

/// The number that a line gives its last record. It is quick, and checks nothing.
pub fn last_seq(line: &[u8]) -> Option<u64> {
    start(line).map(|(_, seq)| seq)
}

pub fn is_gathered(line: &[u8]) -> bool {
    start(line).is_some_and(|(format, _)| format == gathered::FORMAT)
}

pub type Records = Box<dyn Iterator<Item = Record> + Send + Sync>;

/// The records of a line, parsed but not verified.
pub fn records(line: &[u8]) -> Result<Records, String> {
    if is_gathered(line) {
        return Ok(Box::new(gathered::Line::parse(line)?.into_records()));
    }
    let record = serde_json::from_slice(line).map_err(|error| error.to_string())?;
    Ok(Box::new(std::iter::once(record)))
}

/// The hash that a line ends with, if it is the hash of the rest.
fn own_hash(line: &[u8]) -> Option<Hash> {
    let (body, suffix) = line.split_at(line.len().checked_sub(SUFFIX_LEN)?);
    let claimed = suffix.strip_prefix(HASH_FIELD.as_bytes())?.strip_suffix(b"\"}")?;
    let hash = blake3::hash(body);
    (hash.to_hex().as_bytes() == claimed).then_some(hash)
}

/// What checking reads of a line. It leaves out the rest, which is most of the cost of parsing.
#[derive(Deserialize)]
pub struct Link<'a> {
    v: u32,
    seq: u64,
    #[serde(with = "hex")]
    pub prev: Hash,
    op: &'a str,
    blake3: Option<&'a str>,
    size: Option<u64>,
    old: Option<Version>,
    recording: Option<&'a str>,
    time: Option<&'a str>,
    through: Option<u64>,
    first: Option<u64>,
}

impl<'a> Link<'a> {
    /// The `seq` of the line's first record.
    pub fn first(&self) -> u64 {
        self.first.unwrap_or(self.seq)
    }

    pub fn is_unmount(&self) -> bool {
        self.op == "unmount"
    }

    pub fn is_recover(&self) -> bool {
        self.op == "recover"
    }

    pub fn is_failed_pruning(&self) -> bool {
        self.op == "failed" && self.through.is_some()
    }

    pub fn pruning(&self) -> Option<Pruning> {
        if self.op != "prune" {
            return None;
        }
        Some(Pruning { record: self.seq, time: self.time?.into(), through: self.through? })
    }

    pub fn content(&self) -> Option<Content<'a>> {
        let new = || Hash::from_hex(self.blake3?).ok();
        match self.op {
            "reject" | "boundary" | "rules" | "savepoint" if self.size? > 0 => {
                new().map(Content::Stored)
            }
            "gc" => new().map(Content::Dropped),
            "recording" => Some(Content::Recording(self.recording?, new()?)),
            // These replace nothing, and save nothing, if the host has changed the path too.
            "approve" | "land" => None,
            // A run's work is kept only within limits.
            "kept" => None,
            _ => self.old.filter(|old| old.size > 0).map(|old| Content::Stored(old.blake3)),
        }
    }
}

/// Checks a line, without its newline, against itself, or says what is wrong with it.
pub fn check(line: &[u8]) -> Result<(Head, Link<'_>), String> {
    let hash = own_hash(line).ok_or("it does not match its hash")?;
    let link: Link = serde_json::from_slice(line).map_err(|e| format!("it is malformed: {e}"))?;
    match link.v {
        _ if link.seq > MAX_NUMBER => Err("its `seq` is too large".into()),
        FORMAT if link.first.is_none() => Ok((Head { seq: link.seq, hash }, link)),
        gathered::FORMAT if is_gathered(line) => {
            gathered::Line::parse(line).map(|_| (Head { seq: link.seq, hash }, link))
        }
        FORMAT | gathered::FORMAT => Err("its records do not fit its numbers".into()),
        other => Err(format!("it has format {other}, and this holdfs reads formats 1 and 2")),
    }
}

/// Whether the bytes after the last newline are what a crash leaves: the start of a line, and
/// after a power loss perhaps zeros where blocks were not yet written.
pub fn is_torn(rest: &[u8]) -> bool {
    is_start_of(rest, |whole| own_hash(whole).is_some())
}

/// The same for any line of JSON. `is_good` judges one that lacks only its newline.
pub fn is_start_of(rest: &[u8], is_good: impl FnOnce(&[u8]) -> bool) -> bool {
    let written = &rest[..rest.iter().rposition(|&b| b != 0).map_or(0, |last| last + 1)];
    match serde_json::from_slice::<IgnoredAny>(written) {
        // A whole record and one byte more is a line whose newline was overwritten.
        Ok(_) => is_good(written) && rest.len() != written.len() + 1,
        Err(error) => error.is_eof(),
    }
}
