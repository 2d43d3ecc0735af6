//! The head of the chain as of the last approval or unmount. A chain cannot show that its end is
//! missing; this file can.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;

use super::line::{FORMAT, Head};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::version::{Hash, hex};

const NAME: &str = "seal.json";

fn text(Head { seq, hash }: Head) -> String {
    format!("{{\"v\":{FORMAT},\"seq\":{seq},\"hash\":\"{hash}\"}}\n")
}

pub fn write(dir: &Path, head: Head) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.as_file_mut().write_all(text(head).as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(dir.join(NAME))?;
    File::open(dir)?.sync_all()
}

/// The seal is written before the first segment, so only a journal with no segment may lack one.
pub fn read(dir: &Path, has_segments: bool) -> Result<Head> {
    #[derive(Deserialize)]
    struct Seal {
        seq: u64,
        #[serde(with = "hex")]
        hash: Hash,
    }
    let path = dir.join(NAME);
    let found = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return match has_segments {
                true => Err(damaged(dir, format_args!("{NAME} is missing"))),
                false => Ok(Head::EMPTY),
            };
        }
        found => found.doing(format_args!("read {}", show(&path)))?,
    };
    let head = serde_json::from_slice(&found).ok().map(|Seal { seq, hash }| Head { seq, hash });
    head.filter(|&head| text(head).as_bytes() == found)
        .filter(|&head| head.seq > 0 || head == Head::EMPTY)
        .ok_or_else(|| damaged(dir, format_args!("{NAME} is not a seal of format {FORMAT}")))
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
