//! The last record and the last checkpoint as of the last approval or unmount. A chain cannot show
//! that its end is missing; this file can.

use std::path::Path;
use std::{fs, io};

use serde_json::Value;

use super::checkpoint::{Checkpoint, Mark};
use super::line::Head;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::version::Hash;

const NAME: &str = "seal.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seal {
    pub head: Head,
    /// The last checkpoint at the time.
    pub mark: Mark,
}

impl Seal {
    pub const EMPTY: Self = Self { head: Head::EMPTY, mark: Mark::NONE };

    /// Format 1 is a seal with no checkpoint.
    fn text(self) -> String {
        let Self { head: Head { seq, hash }, mark: Mark { number, line } } = self;
        let head = format!("\"seq\":{seq},\"hash\":\"{hash}\"");
        match number {
            0 => format!("{{\"v\":1,{head}}}\n"),
            _ => format!("{{\"v\":2,{head},\"checkpoints\":{number},\"last\":\"{line}\"}}\n"),
        }
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let fields: Value = serde_json::from_slice(text).ok()?;
        let hash = |name| Hash::from_hex(fields.get(name)?.as_str()?).ok();
        let mark = match fields.get("checkpoints") {
            Some(number) => Mark { number: number.as_u64()?, line: hash("last")? },
            None => Mark::NONE,
        };
        let head = Head { seq: fields.get("seq")?.as_u64()?, hash: hash("hash")? };
        Some(Self { head, mark })
            .filter(|seal| seal.text().as_bytes() == text && (head.seq > 0 || *seal == Self::EMPTY))
    }
}

pub fn write(dir: &Path, seal: Seal) -> io::Result<()> {
    own_files::replace_durably(&dir.join(NAME), seal.text().as_bytes())
}

/// The seal is written before the first segment, so only a journal with no segment may lack one.
pub fn read(dir: &Path, has_segments: bool) -> Result<Seal> {
    let path = dir.join(NAME);
    let found = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return match has_segments {
                true => Err(damaged(dir, format_args!("{NAME} is missing"))),
                false => Ok(Seal::EMPTY),
            };
        }
        found => found.doing(format_args!("read {}", show(&path)))?,
    };
    Seal::parse(&found)
        .ok_or_else(|| damaged(dir, format_args!("{NAME} is not a seal of format 1 or 2")))
}

/// Checks the last checkpoint, or the one with the seal's number, against the seal.
pub fn check_mark(dir: &Path, sealed: Mark, last: Mark) -> Result<()> {
    let fault = if last.number < sealed.number {
        format!("checkpoint {} is missing: {} were sealed", last.number + 1, sealed.number)
    } else if last.number == sealed.number && last != sealed {
        format!("checkpoint {} is not the checkpoint that was sealed", last.number)
    } else {
        return Ok(());
    };
    Err(damaged(dir, fault))
}

/// Checks the last record of a chain against a checkpoint.
pub fn check_signed(dir: &Path, signed: &Checkpoint, head: Head) -> Result<()> {
    let Checkpoint { number, seq, .. } = signed;
    let fault = if head.seq < *seq {
        format!("record {} is missing: checkpoint {number} signs up to {seq}", head.seq + 1)
    } else if head.seq == *seq && head != signed.head() {
        format!("record {seq} is not the record that checkpoint {number} signed")
    } else {
        return Ok(());
    };
    Err(damaged(dir, fault))
}

/// Checks the last record of a chain, or the one with the seal's `seq`, against the seal.
pub fn check(dir: &Path, sealed: Head, head: Head) -> Result<()> {
    let fault = if head.seq < sealed.seq {
        format!("record {} is missing: it was sealed at record {}", head.seq + 1, sealed.seq)
    } else if head.seq == sealed.seq && head != sealed {
        format!("record {} is not the record that was sealed", head.seq)
    } else {
        return Ok(());
    };
    Err(damaged(dir, fault))
}

pub fn damaged(dir: &Path, fault: impl std::fmt::Display) -> Error {
    Error::new(format_args!("the journal is damaged: {fault}")).hint(format_args!(
        "to keep it as evidence and start a new one, unmount and rename {}; held changes stay",
        show(dir)
    ))
}
