//! A stretch of the journal with its checkpoints: reading it out, and checking it by itself.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use super::description::Stretch;
use crate::error::{Error, Result};
use crate::journal::checkpoint::{self, Checkpoint, Lines};
use crate::journal::{self, MAX_LINE, Reader, Record};
use crate::signing::PublicKey;

/// How far checkpoints vouch for a stretch.
#[derive(Default)]
pub struct Signed {
    pub last: Option<u64>,
    pub keys: Vec<PublicKey>,
    /// Records that their writer did not sign, as after a crash, though a later one did.
    pub late: Vec<RangeInclusive<u64>>,
}

/// The lines of the checkpoints that cover these records, as far as any do, and the last record
/// that they cover.
pub fn checkpoints(dir: &Path, records: &RangeInclusive<u64>) -> Result<(Vec<u8>, Option<u64>)> {
    let mut all = Lines::new(dir, 0, checkpoint::end(dir)?.len)?;
    let (mut lines, mut last) = (Vec::new(), None);
    while last < Some(*records.end())
        && let Some(line) = all.next_line()?
    {
        let seq = Checkpoint::parse(&line).map_err(altered)?.seq;
        if seq >= *records.start() {
            lines.extend(line.iter().chain(b"\n"));
            last = Some(seq);
        }
    }
    Ok((lines, last))
}

pub fn altered(fault: impl std::fmt::Display) -> Error {
    Error::new(format_args!("the journal was altered during the export: {fault}"))
}

/// Shows `visit` each line with its records, once `chain` has taken it. The last line may have more
/// records than were asked for.
pub fn each(
    dir: &Path,
    records: &RangeInclusive<u64>,
    chain: &mut Chain,
    mut visit: impl FnMut(&[u8], &[Record]) -> Result<()>,
) -> Result<Stretch> {
    let mut reader = Reader::at(dir, *records.start())?;
    let mut seq = *records.start();
    while seq <= *records.end() {
        let missing = || altered(format_args!("record {seq} is missing"));
        let line = reader.next_line()?.ok_or_else(missing)?;
        seq = chain.add(line).map_err(altered)? + 1;
        visit(line, &Vec::from_iter(journal::records_of_line(line).map_err(altered)?))?;
    }
    chain.stretch.filter(|it| it.first == *records.start()).ok_or_else(|| altered("it was cut"))
}

/// Checks records against each other, and against the checkpoints that it was told to expect.
#[derive(Default)]
pub struct Chain {
    pub stretch: Option<Stretch>,
    expected: VecDeque<Checkpoint>,
    signed: Signed,
}

impl Chain {
    pub fn expect(&mut self, lines: &[u8]) -> Result<(), String> {
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let found = Checkpoint::parse(line.strip_suffix(b"\n").unwrap_or_default());
            let found = found.map_err(|fault| format!("a checkpoint is bad: {fault}"))?;
            let number = found.number;
            let key = found.signer().map_err(|it| format!("checkpoint {number} is bad: {it}"))?;
            if self.expected.back().is_some_and(|before| before.mark().line != found.prev) {
                return Err(format!("checkpoint {number} does not follow the one before it"));
            }
            if !self.signed.keys.contains(&key) {
                self.signed.keys.push(key);
            }
            self.expected.push_back(found);
        }
        Ok(())
    }

    /// Returns the `seq` of the line's last record.
    fn add(&mut self, line: &[u8]) -> Result<u64, String> {
        let next = self.stretch.map(|it| it.last.saturating_add(1));
        let (head, link) = journal::check_line(line).map_err(|fault| match next {
            Some(seq) => format!("record {seq} is bad: {fault}"),
            None => format!("the first record is bad: {fault}"),
        })?;
        let (start, seq, hash) = (link.first(), head.seq, head.hash);
        if let Some(next) = next.filter(|next| *next != start) {
            return Err(format!("record {next} is missing: record {start} is in its place"));
        }
        if self.stretch.is_some_and(|it| it.head != link.prev) {
            return Err(format!("record {start} does not follow the record before it"));
        }
        let (first, prev) = self.stretch.map_or((start, link.prev), |it| (it.first, it.prev));
        self.stretch = Some(Stretch { first, last: seq, prev, head: hash });
        if self.expected.front().is_some_and(|it| it.seq == seq)
            && let Some(found) = self.expected.pop_front()
        {
            if found.hash != hash {
                return Err(format!("checkpoint {} signed another record {seq}", found.number));
            }
            let unsigned = self.signed.last.map_or(first, |it| it + 1);
            self.signed.late.extend((unsigned < found.from).then(|| unsigned..=found.from - 1));
            self.signed.last = Some(seq);
        }
        Ok(seq)
    }

    /// Takes all the lines of a bundle's journal, or says what is wrong with the first bad one.
    /// `visit` gets the records that have a line of their own.
    pub fn read(
        &mut self,
        lines: impl Read,
        mut visit: impl FnMut(&Record),
    ) -> io::Result<Result<(), String>> {
        let (mut lines, mut line) = (BufReader::new(lines), Vec::new());
        while lines.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)? > 0 {
            if let Err(fault) = self.add(line.strip_suffix(b"\n").unwrap_or_default()) {
                return Ok(Err(fault));
            }
            // A later holdfs may write kinds of record that this one does not know.
            serde_json::from_slice(&line).iter().for_each(&mut visit);
            line.clear();
        }
        Ok(Ok(()))
    }

    pub fn finish(self) -> Result<Signed, String> {
        match self.expected.front() {
            Some(left) => Err(format!("checkpoint {} is of none of its records", left.number)),
            None => Ok(self.signed),
        }
    }
}
