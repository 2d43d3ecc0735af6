//! Appending. There is one writer at a time: whoever holds the project's lock.

#![expect(clippy::disallowed_methods, reason = "owns the journal's segments")]

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::gathered::{self, Gathering};
use super::line::{self, Head};
use super::notary::{self, Notary};
use super::seal::{self, Seal, damaged};
use super::{Event, Op, Size, checkpoint, segment};
use crate::bytes::show;
use crate::error::{Doing, Result};

/// `gc` drops only whole segments, and never the last.
pub const SEGMENT_SIZE: u64 = 4 << 20;
/// The room on the disk that a gathered line is sure of before it takes its first record.
const ROOM: u64 = 2 * gathered::FULL as u64;

pub struct Journal {
    dir: PathBuf,
    file: Arc<File>,
    /// The length of the segment's whole records.
    len: u64,
    /// The segment may have part of a line after `len`.
    torn: bool,
    /// The segment can grow to this length even on a full disk.
    reserved: u64,
    /// The last record that is written.
    head: Head,
    /// The records after `head`.
    gathering: Option<Gathering>,
    /// The last write failed, so no more records may wait until one succeeds.
    is_failing: bool,
    sealed: Head,
    line: Vec<u8>,
    size: Size,
    notary: Arc<Notary>,
    pub(super) segment_size: u64,
    pub(super) sign_within: Duration,
}

fn open_segment(dir: &Path, first: u64) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(segment::path(dir, first))
}

fn create_segment(dir: &Path, first: u64) -> io::Result<File> {
    let file = open_segment(dir, first)?;
    File::open(dir)?.sync_all()?;
    Ok(file)
}

impl Journal {
    /// Opens or creates the journal, reading only its end. A record that a crash left unfinished
    /// is cut off, on the record. Any other damage there is an error and changes nothing.
    pub fn open(dir: &Path) -> Result<Self> {
        let what = format!("open the journal in {}", show(dir));
        DirBuilder::new().recursive(true).mode(0o700).create(dir).doing(&what)?;
        let segments = segment::list(dir).doing(&what)?;
        let sealed = seal::read(dir, !segments.is_empty())?;
        let (first, file) = match segments.last() {
            Some(&first) => (first, open_segment(dir, first).doing(&what)?),
            None => {
                seal::check(dir, sealed.head, Head::EMPTY)?;
                seal::write(dir, Seal::EMPTY).doing(&what)?;
                (1, create_segment(dir, 1).doing(&what)?)
            }
        };

        let tail = segment::tail(&file).doing(&what)?;
        let head = super::last(dir, false)?;
        let next = head.seq + 1;
        if !line::is_torn(&tail.rest) {
            return Err(damaged(dir, format_args!("record {next} is bad: its line has no end")));
        }
        if tail.end == 0 && first != next {
            return Err(damaged(dir, format_args!("record {next} is missing")));
        }
        seal::check(dir, sealed.head, head)?;
        let signed = checkpoint::end(dir)?;
        signed.last.iter().try_for_each(|last| seal::check_signed(dir, last, head))?;
        seal::check_mark(dir, sealed.mark, signed.mark())?;

        let (file, size) = (Arc::new(file), Size::default());
        size.measure(dir);
        let mut journal = Self {
            dir: dir.into(),
            notary: Notary::new(dir, &signed, head, file.clone(), size.clone()).into(),
            size,
            file,
            len: tail.end,
            torn: !tail.rest.is_empty(),
            reserved: 0,
            head,
            gathering: None,
            is_failing: false,
            sealed: sealed.head,
            line: Vec::new(),
            segment_size: SEGMENT_SIZE,
            sign_within: notary::INTERVAL,
        };
        if journal.torn {
            let cut = Event {
                op: Op::Recover,
                size: Some(tail.rest.len() as u64),
                blake3: Some(blake3::hash(&tail.rest).to_string()),
                detail: Some("cut off an unfinished record".into()),
                ..Event::default()
            };
            journal.append(&cut).doing(&what)?;
        }
        Ok(journal)
    }

    /// Returns the record's `seq`. After a failure the record is not there, and a later append
    /// can succeed.
    pub fn append(&mut self, event: &Event) -> io::Result<u64> {
        self.write_gathered()?;
        self.prepare_segment()?;
        let head = line::encode(&mut self.line, self.head, &event.masked())?;
        self.write_line(head).map(|()| head.seq)
    }

    /// As [`Self::append`], but a record that may wait stays in memory, to share a line with those
    /// that follow. Any other record, a seal and [`Self::write_gathered`] write it. `began` is
    /// called for the first that waits, and must see to it that one of those comes soon.
    pub fn gather(&mut self, event: &Event, began: impl FnOnce()) -> io::Result<u64> {
        // Masking can lengthen a record, so it comes first.
        let masked = event.masked();
        if self.is_failing || !masked.may_wait() {
            return self.append(event);
        }
        if let Some(gathering) = &mut self.gathering
            && !gathering.is_full()
        {
            gathering.add(&masked, Timestamp::now());
            return Ok(self.next_seq() - 1);
        }
        self.write_gathered()?;
        self.prepare_segment()?;
        if !self.reserve_room() {
            return self.append(event);
        }
        self.gathering = Some(Gathering::new(&masked, Timestamp::now()));
        began();
        Ok(self.next_seq() - 1)
    }

    /// Writes the records that wait. After a failure they wait on.
    pub fn write_gathered(&mut self) -> io::Result<()> {
        if let Some(gathering) = &self.gathering {
            let head = gathering.encode(&mut self.line, self.head)?;
            self.cut()?;
            self.write_line(head)?;
            self.gathering = None;
        }
        Ok(())
    }

    /// Keeps a disk that fills up from refusing records whose operations have happened. False if
    /// the disk is full already. Some file systems cannot reserve, and go without.
    fn reserve_room(&mut self) -> bool {
        if self.reserved < self.len + ROOM {
            let (flags, room) = (FallocateFlags::KEEP_SIZE, 2 * ROOM);
            match rustix::fs::fallocate(&self.file, flags, self.len, room) {
                Ok(()) | Err(Errno::OPNOTSUPP) => self.reserved = self.len + room,
                Err(_) => return false,
            }
        }
        true
    }

    /// Makes the segment ready for a line, or begins the next one.
    fn prepare_segment(&mut self) -> io::Result<()> {
        self.cut()?;
        if self.len >= self.segment_size {
            // From here on `sync_handle` reaches only the new segment.
            self.file.sync_data()?;
            self.file = create_segment(&self.dir, self.next_seq())?.into();
            (self.len, self.reserved) = (0, 0);
        }
        Ok(())
    }

    fn write_line(&mut self, head: Head) -> io::Result<()> {
        let written = (&*self.file).write_all(&self.line);
        self.is_failing = written.is_err();
        if let Err(error) = written {
            self.torn = true;
            // If this fails too, the next append tries again before it writes.
            let _ = self.cut();
            return Err(error);
        }
        self.len += self.line.len() as u64;
        self.size.add(self.line.len());
        self.head = head;
        self.notary.appended(head, &self.file, self.sign_within);
        Ok(())
    }

    fn cut(&mut self) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.len)?;
            (self.torn, self.reserved) = (false, 0);
        }
        Ok(())
    }

    /// Syncing this file makes every record so far durable, and needs no lock.
    pub fn sync_handle(&mut self) -> io::Result<Arc<File>> {
        self.write_gathered().map(|()| self.file.clone())
    }

    /// Makes every record so far durable, and its loss evident to [`super::verify`]. A failure to
    /// sign does not fail it.
    pub fn seal(&mut self) -> io::Result<()> {
        if let Some(unsealed) = self.unsealed()? {
            self.sealed = unsealed.seal()?;
        }
        Ok(())
    }

    /// The slow part of [`Self::seal`], if there is anything to do.
    pub(super) fn unsealed(&mut self) -> io::Result<Option<Unsealed>> {
        self.write_gathered()?;
        Ok((self.sealed != self.head).then(|| Unsealed {
            dir: self.dir.clone(),
            file: self.file.clone(),
            head: self.head,
            notary: self.notary.clone(),
        }))
    }

    pub(super) fn note_sealed(&mut self, head: Head) {
        self.sealed = head;
    }

    pub fn next_seq(&self) -> u64 {
        self.head.seq + self.gathering.as_ref().map_or(0, Gathering::count) + 1
    }

    pub fn size(&self) -> Size {
        self.size.clone()
    }

    pub fn notary(&self) -> Arc<Notary> {
        self.notary.clone()
    }
}

/// The records up to one head, which can be sealed while others are appended.
pub(super) struct Unsealed {
    dir: PathBuf,
    file: Arc<File>,
    head: Head,
    notary: Arc<Notary>,
}

impl Unsealed {
    pub fn seal(self) -> io::Result<Head> {
        self.file.sync_data()?;
        let mark = self.notary.hurry(self.head.seq);
        seal::write(&self.dir, Seal { head: self.head, mark })?;
        Ok(self.head)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.notary.close();
    }
}
