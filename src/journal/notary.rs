//! Makes the checkpoints: at each seal, and a while after any record that no seal follows.
//!
//! Appending only notes the new head here. A key that may make us wait is used by this module's
//! thread alone, so no request waits for ssh-agent.

#![expect(clippy::disallowed_methods, reason = "owns the file of signatures")]

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Size;
use super::checkpoint::{self, Checkpoint, End, Mark};
use super::line::Head;
use crate::error::{Doing, Error, Result};
use crate::signing::Signer;

/// The longest that a record stays unsigned while its writer lives.
pub(super) const INTERVAL: Duration = Duration::from_secs(10);
/// How long a command waits for ssh-agent.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Notary {
    dir: PathBuf,
    signer: OnceLock<Signer>,
    /// The length of the file's whole lines. It is held while a checkpoint is made.
    len: Mutex<u64>,
    /// It is never held over a system call.
    progress: Mutex<Progress>,
    changed: Condvar,
    size: Size,
}

struct Progress {
    head: Head,
    segment: Arc<File>,
    /// The first record that this process wrote and has not signed.
    from: u64,
    last: Mark,
    /// The head at the last attempt, and why that failed.
    tried: (u64, Result<()>),
    due: Option<Instant>,
    closed: bool,
}

impl Notary {
    pub(super) fn new(dir: &Path, end: &End, head: Head, segment: Arc<File>, size: Size) -> Self {
        let progress = Progress {
            head,
            segment,
            from: head.seq + 1,
            last: end.mark(),
            tried: (head.seq, Ok(())),
            due: None,
            closed: false,
        };
        Self {
            dir: dir.into(),
            signer: OnceLock::new(),
            len: end.len.into(),
            progress: progress.into(),
            changed: Condvar::new(),
            size,
        }
    }

    /// Until this is called, nothing is signed.
    pub fn sign_with(self: &Arc<Self>, signer: Signer) {
        if self.signer.set(signer).is_ok() {
            let notary = self.clone();
            std::thread::spawn(move || notary.sign_when_due());
        }
    }

    /// Whether this process has written records that it has not signed.
    pub fn is_behind(&self) -> bool {
        let progress = self.progress.lock();
        progress.from <= progress.head.seq
    }

    /// Signs what this process has written so far, and returns the last record's `seq`. It may wait
    /// for ssh-agent, so the caller must hold no lock.
    pub fn catch_up(&self) -> Result<u64> {
        let (seq, deadline) = (self.progress.lock().head.seq, Instant::now() + PATIENCE);
        self.hurry(0);
        let mut progress = self.progress.lock();
        while progress.tried.0 < seq && self.signer.get().is_some() {
            if self.changed.wait_until(&mut progress, deadline).timed_out() {
                return Err(Error::new("ssh-agent did not sign in time"));
            }
        }
        progress.tried.1.clone().map(|()| seq)
    }

    pub(super) fn appended(&self, head: Head, segment: &Arc<File>, sign_within: Duration) {
        let mut progress = self.progress.lock();
        (progress.head, progress.segment) = (head, segment.clone());
        if progress.due.is_none() {
            progress.due = Some(Instant::now() + sign_within);
            self.changed.notify_all();
        }
    }

    /// Signs now if that needs no waiting, and else has the thread begin. The records up to
    /// `durable` are on the disk. Returns the last checkpoint.
    pub(super) fn hurry(&self, durable: u64) -> Mark {
        if self.signer.get().is_some_and(Signer::may_wait) {
            self.progress.lock().due = Some(Instant::now());
            self.changed.notify_all();
        } else {
            self.attempt(durable);
        }
        self.progress.lock().last
    }

    pub(super) fn close(&self) {
        self.progress.lock().closed = true;
        self.changed.notify_all();
    }

    fn sign_when_due(&self) {
        let mut progress = self.progress.lock();
        while !progress.closed {
            match progress.due {
                None => self.changed.wait(&mut progress),
                Some(due) if Instant::now() < due => {
                    self.changed.wait_until(&mut progress, due);
                }
                Some(_) => MutexGuard::unlocked(&mut progress, || self.attempt(0)),
            }
        }
    }

    /// A failure is not tried again before the next record, since each try may ask a person.
    fn attempt(&self, durable: u64) {
        let Some(signer) = self.signer.get() else { return };
        let mut len = self.len.lock();
        let mut progress = self.progress.lock();
        progress.due = None;
        let Progress { head, from, last, .. } = *progress;
        if progress.tried.0 == head.seq {
            return;
        }
        let segment = progress.segment.clone();
        let made = MutexGuard::unlocked(&mut progress, || {
            // After a power loss, a checkpoint without its records would pass for tampering.
            if durable < head.seq {
                segment.sync_data().doing("flush the journal")?;
            }
            let checkpoint = Checkpoint::sign(signer, &self.dir, last, from, head)?;
            self.write(&mut len, &checkpoint).doing("write a checkpoint")?;
            Ok(checkpoint.mark())
        });
        if let Ok(mark) = made {
            (progress.last, progress.from) = (mark, head.seq + 1);
        }
        progress.tried = (head.seq, made.map(drop));
        self.changed.notify_all();
    }

    fn write(&self, len: &mut u64, checkpoint: &Checkpoint) -> io::Result<()> {
        let path = self.dir.join(checkpoint::NAME);
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        // A crash or a full disk may have left the start of a line.
        if file.metadata()?.len() > *len {
            file.set_len(*len)?;
        }
        let line = checkpoint.line() + "\n";
        file.write_all_at(line.as_bytes(), *len)?;
        file.sync_data()?;
        if *len == 0 {
            File::open(&self.dir)?.sync_all()?;
        }
        *len += line.len() as u64;
        self.size.add(line.len());
        Ok(())
    }
}
