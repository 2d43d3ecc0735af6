//! What the first and the last record say, without reading those between. It takes no lock.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::line::{self, Head, MAX_LINE, Record};
use super::seal::damaged;
use super::{Event, checkpoint, segment};
use crate::bytes::show;
use crate::error::{Doing, Result};

/// What tells this journal from all others: the BLAKE3 of its first line, cut to 16 digits. `None`
/// until there is a record. Once that line is dropped, the checkpoints have the id.
pub fn id(dir: &Path) -> Result<Option<String>> {
    let mut first = Vec::new();
    let read = File::open(segment::path(dir, 1))
        .and_then(|file| BufReader::new(file.take(MAX_LINE as u64)).read_until(b'\n', &mut first));
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(checkpoint::end(dir)?.last.map(|last| last.journal));
        }
        read => read.doing(format_args!("read the journal in {}", show(dir)))?,
    };
    Ok(first.strip_suffix(b"\n").map(|line| blake3::hash(line).to_hex()[..16].into()))
}

/// The `seq` of the oldest record that has not been dropped.
pub fn first(dir: &Path) -> Result<u64> {
    let segments = segment::list(dir).doing(format_args!("read the journal in {}", show(dir)))?;
    Ok(segments.first().map_or(1, |first| 1.max(*first)))
}

fn last_line(dir: &Path, durable: bool) -> io::Result<Option<Vec<u8>>> {
    for first in segment::list(dir)?.into_iter().rev() {
        let file = File::open(segment::path(dir, first))?;
        if let Some(line) = segment::tail(&file)?.line {
            return if durable { file.sync_data() } else { Ok(()) }.map(|()| Some(line));
        }
    }
    Ok(None)
}

/// The last whole record. It is on the disk by the time this returns, if `durable`.
pub fn last(dir: &Path, durable: bool) -> Result<Head> {
    let last = last_line(dir, durable).doing(format_args!("read the journal in {}", show(dir)))?;
    last.map_or(Ok(Head::EMPTY), |last| line::check(&last).map(|(head, _)| head))
        .map_err(|fault| damaged(dir, format_args!("its last record is bad: {fault}")))
}

/// What the last whole record says, if it can be read.
pub fn last_event(dir: &Path) -> Option<Event> {
    serde_json::from_slice(&last_line(dir, false).ok()??).ok().map(|it: Record| it.event)
}
