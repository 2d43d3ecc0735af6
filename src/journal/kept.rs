//! Checkpoints that were kept elsewhere, picked out of whatever a log system gives back.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use super::checkpoint::{self, Checkpoint};
use super::line::Head;
use super::seal::damaged;
use crate::error::{Error, Result};

pub struct Kept {
    dir: PathBuf,
    journal: Option<String>,
    /// The oldest record that the journal has.
    first: u64,
    /// This machine's name and the project's.
    names: (String, String),
    /// The `seq` and hash that each commits to. Those that have matched are taken out.
    waiting: BTreeSet<(u64, [u8; blake3::OUT_LEN])>,
    /// The id and the last `seq` of another journal of this project on this machine.
    other: Option<(String, u64)>,
    pub matched: u64,
    /// The `seq` of the last that matched.
    pub up_to: u64,
    /// How many name this journal and have no good signature. They prove nothing.
    pub bad: u64,
    /// How many are of records that have been dropped. They prove nothing of the rest.
    pub pruned: u64,
}

impl Kept {
    pub fn new(dir: &Path) -> Result<Self> {
        Ok(Self {
            dir: dir.into(),
            journal: super::id(dir)?,
            first: super::first(dir)?,
            names: (checkpoint::host(), checkpoint::project_of(dir)),
            waiting: BTreeSet::new(),
            other: None,
            matched: 0,
            up_to: 0,
            bad: 0,
            pruned: 0,
        })
    }

    /// Takes each innermost `{…}`. A checkpoint has no backslash, zero byte or empty string, so
    /// dropping those undoes JSON's and CSV's quoting, and UTF-16.
    pub fn read(&mut self, mut text: impl BufRead) -> io::Result<()> {
        let mut object: Option<Vec<u8>> = None;
        loop {
            let chunk = text.fill_buf()?;
            if chunk.is_empty() {
                return Ok(());
            }
            for &byte in chunk {
                match (byte, &mut object) {
                    (b'{', _) => object = Some(vec![byte]),
                    (b'\\' | 0, _) | (_, None) => {}
                    (b'"', Some(bytes)) if bytes.ends_with(b"\"") => {}
                    (b'}', Some(bytes)) => {
                        bytes.push(byte);
                        serde_json::from_slice(bytes).into_iter().for_each(|it| self.note(it));
                        object = None;
                    }
                    (_, Some(bytes)) if bytes.len() < checkpoint::MAX_LEN => bytes.push(byte),
                    _ => object = None,
                }
            }
            let len = chunk.len();
            text.consume(len);
        }
    }

    fn note(&mut self, found: Checkpoint) {
        if Some(&found.journal) == self.journal.as_ref() {
            match found.signer() {
                Ok(_) => drop(self.waiting.insert((found.seq, *found.hash.as_bytes()))),
                Err(_) => self.bad += 1,
            }
        } else if (&found.host, &found.project) == (&self.names.0, &self.names.1)
            && found.signer().is_ok()
        {
            self.other = Some((found.journal, found.seq));
        }
    }

    /// Call it with each line in turn.
    pub fn record(&mut self, head: Head) -> Result<()> {
        while let Some(&(seq, hash)) = self.waiting.first().filter(|(seq, _)| *seq <= head.seq) {
            if seq < self.first {
                self.waiting.pop_first();
                self.pruned += 1;
                continue;
            }
            if head.hash != hash {
                let first = self.first.max(self.up_to + 1);
                let fault =
                    format!("records {first} to {seq} are not those of the kept checkpoint");
                return Err(damaged(&self.dir, fault));
            }
            self.waiting.pop_first();
            (self.matched, self.up_to) = (self.matched + 1, seq);
        }
        Ok(())
    }

    /// Call it after the last record.
    pub fn finish(&self, records: u64) -> Result<()> {
        let id = self.journal.as_deref().unwrap_or("none");
        if let Some((seq, _)) = self.waiting.last() {
            let next = records + 1;
            let fault = format!("record {next} is missing: a kept checkpoint signs up to {seq}");
            return Err(damaged(&self.dir, fault));
        }
        if let Some((other, seq)) = &self.other {
            return Err(Error::new(format_args!(
                "the journal was replaced: a kept checkpoint signs {seq} records of journal \
                 {other}, and this is journal {id}"
            ))
            .hint(format_args!(
                "if a new one was begun on purpose, pass only the lines with {id}"
            )));
        }
        if self.matched == 0 && self.pruned > 0 {
            return Err(Error::new(
                "each kept checkpoint is of records that the journal no longer has",
            )
            .hint(format_args!("give one from record {} on", self.first)));
        }
        if self.matched == 0 {
            return Err(Error::new(format_args!("found no kept checkpoint of journal {id}"))
                .hint("give a file with lines of journal/checkpoints.ndjson in it, uncompressed"));
        }
        Ok(())
    }
}
