//! Reading in order, in bounded memory, with no lock and while a writer appends.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, BufRead};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::line::{self, MAX_LINE, Record, Records};
use super::seal::damaged;
use super::segment;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};

pub struct Reader {
    dir: PathBuf,
    /// The open segment and the `seq` in its name.
    segment: Option<(u64, File)>,
    /// How many of its lines have been returned.
    lines: u64,
    /// `buffer[..filled]` has the segment's bytes from `offset`; those before `at` are used up.
    buffer: Vec<u8>,
    offset: u64,
    at: usize,
    filled: usize,
    /// The records of the last line that have not been returned.
    expanded: Records,
    /// No record before this one is returned.
    from: u64,
}

/// Lines that follow each other in one segment, without their newlines.
pub(super) struct Batch<'a> {
    pub first: Place,
    pub lines: Vec<&'a [u8]>,
}

/// Where a line is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The `seq` in its segment's name.
    segment: u64,
    /// How many lines come before it there.
    before: u64,
}

impl Place {
    pub fn plus(self, lines: u64) -> Self {
        Self { before: self.before + lines, ..self }
    }

    /// Whether the line could begin with the record `seq`, going by its segment's name.
    pub fn can_begin_with(self, seq: u64) -> bool {
        self.before > 0 || self.segment == seq
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = segment::path(Path::new(""), self.segment);
        write!(f, "line {} of {}", self.before + 1, show(&name))
    }
}

impl Reader {
    /// Starts before the first record. The journal need not exist yet.
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            segment: None,
            lines: 0,
            buffer: vec![0; MAX_LINE],
            offset: 0,
            at: 0,
            filled: 0,
            expanded: Box::new(std::iter::empty()),
            from: 0,
        }
    }

    /// Starts at or before the record `seq`, at the beginning of its segment.
    pub fn near(dir: &Path, seq: u64) -> Result<Self> {
        let mut reader = Self::new(dir);
        let firsts = reader.reading(segment::list(dir))?;
        if let Some(first) = firsts.into_iter().rfind(|first| *first <= seq) {
            reader.segment = Some((first, reader.reading(File::open(segment::path(dir, first)))?));
        }
        Ok(reader)
    }

    /// Starts before the record `seq` and its line, having read only its segment.
    pub fn at(dir: &Path, seq: u64) -> Result<Self> {
        let mut reader = Self { from: seq, ..Self::near(dir, seq)? };
        while let Some(line) = reader.next_line()? {
            if line::last_seq(line).is_some_and(|last| last >= seq) {
                let len = line.len() + 1;
                (reader.at, reader.lines) = (reader.at - len, reader.lines - 1);
                break;
            }
        }
        Ok(reader)
    }

    /// Visits the records that are left so far. A line that is no record is an error.
    pub fn each(&mut self, mut visit: impl FnMut(Record)) -> Result<()> {
        let mut fault = None;
        while let Some(record) = self.next_record(|error| fault = Some(error))? {
            visit(record);
        }
        fault.map_or(Ok(()), Err)
    }

    /// The next record, parsed but not verified. `None` means no more for now: to follow the
    /// journal, call again later. A line that is no record goes to `malformed`, and hides nothing
    /// after it.
    pub fn next_record(&mut self, mut malformed: impl FnMut(Error)) -> Result<Option<Record>> {
        loop {
            if let Some(record) = self.expanded.find(|record| record.seq >= self.from) {
                return Ok(Some(record));
            }
            let Some(line) = self.next_line()? else { return Ok(None) };
            match line::records(line) {
                Ok(records) => self.expanded = records,
                Err(_) => malformed(self.fault(self.place(self.lines - 1), "is not a record")),
            }
        }
    }

    /// The next whole line, without its newline. It may have several records.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        let len = loop {
            if let Some(len) = self.fill()? {
                break len;
            }
            let current = self.segment.as_ref().map(|(first, _)| *first);
            let segments = self.reading(segment::list(&self.dir))?;
            let Some(next) = segments.iter().copied().find(|&first| Some(first) > current) else {
                return Ok(None);
            };
            // The writer may have added to this segment just before it began the next.
            if let Some(len) = self.fill()? {
                break len;
            }
            if !self.rest().is_empty() {
                return Err(self.fault(self.next_place(), "has no end"));
            }
            if current.is_some_and(|current| !segments.contains(&current)) {
                self.check_none_dropped_before(next)?;
            }
            self.segment = Some((next, self.reading(File::open(segment::path(&self.dir, next)))?));
            (self.lines, self.offset, self.at, self.filled) = (0, 0, 0, 0);
        };
        self.lines += 1;
        self.at += len;
        Ok(Some(&self.buffer[self.at - len..self.at - 1]))
    }

    /// The open segment has been dropped. Going on at `next` must not skip records in silence.
    fn check_none_dropped_before(&self, next: u64) -> Result<()> {
        let Some((_, file)) = &self.segment else { return Ok(()) };
        let last_line = self.reading(segment::tail(file))?.line;
        if last_line.and_then(|line| line::last_seq(&line)) == Some(next - 1) {
            return Ok(());
        }
        Err(Error::new(format_args!("the records before {next} were dropped during this command"))
            .hint("run it again once `holdfs gc` has ended"))
    }

    /// The next line and those that were read with it, `most` in all.
    pub(super) fn next_batch(&mut self, most: usize) -> Result<Option<Batch<'_>>> {
        let Some(len) = self.next_line()?.map(<[u8]>::len) else { return Ok(None) };
        let first = self.place(self.lines - 1);
        let mut lines = vec![&self.buffer[self.at - 1 - len..self.at - 1]];
        while let Some(len) = self.buffered_line().filter(|_| lines.len() < most) {
            lines.push(&self.buffer[self.at..self.at + len - 1]);
            self.lines += 1;
            self.at += len;
        }
        Ok(Some(Batch { first, lines }))
    }

    /// What has been read and not returned. At the end, that is an unfinished line.
    pub(super) fn rest(&self) -> &[u8] {
        &self.buffer[self.at..self.filled]
    }

    /// The length of the next line of this segment, with its newline.
    fn fill(&mut self) -> Result<Option<usize>> {
        if let (None, Some((_, file))) = (self.buffered_line(), &self.segment) {
            // A partial line is read again from its start: the writer may have cut it off.
            self.offset += self.at as u64;
            let read = file.read_at(&mut self.buffer, self.offset);
            (self.at, self.filled) = (0, self.reading(read)?);
            if self.filled == MAX_LINE && self.buffered_line().is_none() {
                return Err(self.fault(self.next_place(), "is longer than any record"));
            }
        }
        Ok(self.buffered_line())
    }

    fn buffered_line(&self) -> Option<usize> {
        let len = self.rest().skip_until(b'\n').ok()?;
        self.rest()[..len].ends_with(b"\n").then_some(len)
    }

    /// Where the next line would be. A segment that has no line yet has a name too.
    pub(super) fn next_place(&self) -> Place {
        self.place(self.lines)
    }

    fn place(&self, before: u64) -> Place {
        Place { segment: self.segment.as_ref().map_or(1, |(first, _)| *first), before }
    }

    fn fault(&self, place: Place, fault: &str) -> Error {
        damaged(&self.dir, format_args!("{place} {fault}"))
    }

    fn reading<T>(&self, result: io::Result<T>) -> Result<T> {
        result.doing(format_args!("read the journal in {}", show(&self.dir)))
    }
}
