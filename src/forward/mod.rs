//! Sends the journal to a log system as RFC 5424 syslog.
//!
//! A process of its own does it, reading the journal from the disk. So it shares no lock with the
//! file system, no command waits for the network, and a killed daemon's last records still go out.

mod background;
mod cursor;
mod link;
mod message;

use std::fs::File;
use std::path::Path;

pub use background::{follow, start, start_if_behind};
use cursor::Cursor;
use link::Link;
use message::Messages;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::journal::{self, Reader, checkpoint};
use crate::own_files;
use crate::project::Project;
use crate::settings::{Settings, Syslog};

/// A connection ends with the line that brings it to this many records. A failure sends no more twice.
const BATCH: u64 = 100_000;

/// How far forwarding has come.
#[derive(Debug, serde::Serialize)]
pub struct Backlog {
    pub to: String,
    /// How many records and checkpoints the receiver is not known to have.
    pub records: u64,
    pub checkpoints: u64,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// The first record that the receiver is not known to have.
    #[serde(skip)]
    pub next: u64,
}

impl Backlog {
    /// `None` if nothing is forwarded. It reads only the journal's ends.
    pub fn of(project: &Project) -> Result<Option<Self>> {
        let Some(syslog) = Settings::load()?.syslog else { return Ok(None) };
        let (cursor, goal) = survey(project, &syslog, false)?;
        Ok(Some(Self {
            records: goal.seq - cursor.seq,
            checkpoints: goal.checkpoint - cursor.checkpoint,
            next: cursor.seq + 1,
            to: cursor.to,
            error: cursor.error,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0 && self.checkpoints == 0
    }
}

/// Where forwarding is, and where it would be with everything sent.
fn survey(project: &Project, syslog: &Syslog, durable: bool) -> Result<(Cursor, Cursor)> {
    // In this order, none is ahead of the next while others write.
    let dir = project.journal_dir();
    let saved = Cursor::read(project);
    let pruned = journal::first(&dir)? - 1;
    let checkpoints = checkpoint::end(&dir)?;
    let seq = journal::last(&dir, durable)?.seq;
    let start = Cursor::new(syslog.address.to_string(), journal::id(&dir)?.unwrap_or_default());
    let checkpoint = checkpoints.mark().number;
    let goal = Cursor { seq, checkpoint, offset: checkpoints.len, ..start.clone() };
    let cursor = saved.filter(|saved| saved.leads_to(&goal)).unwrap_or(start);
    // `gc` may have dropped records before this receiver was named.
    Ok((Cursor { seq: cursor.seq.max(pruned).min(seq), ..cursor }, goal))
}

/// Sends all that is in the journal now, and returns once the receiver has it.
pub fn catch_up(project: &Project) -> Result<()> {
    let syslog = Settings::load()?.syslog.ok_or_else(|| {
        let settings = Settings::path();
        Error::new("there is nowhere to forward the journal to")
            .hint(format_args!("write (syslog: \"tcp://HOST:514\") in {}", show(&settings)))
    })?;
    if !project.is_known() {
        return Ok(());
    }
    let _turn = lock_file(project, "forward.lock")
        .and_then(|file| file.lock().map(|()| file))
        .doing("wait for the other forwarder")?;
    // A record that a power loss took back would leave the receiver with two of one `seq`.
    let (mut cursor, goal) = survey(project, &syslog, true)?;
    while (cursor.seq, cursor.offset) != (goal.seq, goal.offset) {
        cursor = send_batch(&project.journal_dir(), &syslog, &cursor, &goal).or_else(|error| {
            if cursor.error.as_ref() != Some(&error.message) {
                Cursor { error: Some(error.message.clone()), ..cursor }.write(project)?;
            }
            Err(error)
        })?;
        cursor.write(project)?;
    }
    Ok(())
}

/// Returns the cursor after the batch.
fn send_batch(dir: &Path, syslog: &Syslog, cursor: &Cursor, goal: &Cursor) -> Result<Cursor> {
    let sending = format!("send to {}", syslog.address);
    let mut link = Link::open(&syslog.address).doing(&sending)?;
    let messages = Messages::new(&goal.journal, syslog.message_size);
    let mut records = Reader::at(dir, cursor.seq + 1)?;
    let mut last = cursor.seq;
    while last < goal.seq.min(cursor.seq + BATCH) {
        let line = records.next_line()?.ok_or_else(|| {
            Error::new("the journal has too few records").hint("`holdfs verify` says what is wrong")
        })?;
        last = journal::line::last_seq(line).unwrap_or(last + 1);
        messages.record(last, line, |message| link.send(message)).doing(&sending)?;
    }
    if last < goal.seq {
        link.close().doing(&sending)?;
        return Ok(Cursor { seq: last, error: None, ..cursor.clone() });
    }
    let mut checkpoints = checkpoint::Lines::new(dir, cursor.offset, goal.offset)?;
    while let Some(line) = checkpoints.next_line()? {
        link.send(&messages.checkpoint(&line)).doing(&sending)?;
    }
    link.close().doing(&sending)?;
    Ok(goal.clone())
}

fn lock_file(project: &Project, name: &str) -> std::io::Result<File> {
    own_files::open_to_append(&project.state.join(name))
}
