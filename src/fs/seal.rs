//! Records the hash of what was written, at a cost that follows the writing and not the file's size.
//!
//! A file written from start to end is hashed as it goes, and an append picks up where the last one
//! stopped. Any other large file is hashed once it has gone quiet.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blake3::Hasher;

use super::gate::Ruling;
use super::nodes::Backing;
use super::{Caller, Core, ViewId};
use crate::error::{Doing, Result};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};

const LARGE: u64 = 256 << 10;
const QUIET: Duration = Duration::from_secs(1);

pub struct Dirty {
    pub view: ViewId,
    file: Arc<File>,
    record: Event,
    /// Has been fed exactly the file's content.
    hasher: Option<Box<Hasher>>,
    /// When its last writer closed it, if its hash is still owed.
    closed: Option<Instant>,
}

impl Dirty {
    pub fn also_named(&mut self, links: Vec<RelPath>) {
        self.record.links = links;
    }

    /// `data` went to `offset`, or something else happened, and now the file has `size` bytes.
    pub fn wrote(&mut self, offset: Option<u64>, data: &[u8], size: u64) {
        self.closed = None;
        match &mut self.hasher {
            _ if size == 0 => self.hasher = Some(Box::default()),
            Some(hasher) if offset == Some(hasher.count()) => drop(hasher.update(data)),
            _ => self.hasher = None,
        }
    }
}

/// The hashers of the last few large files, for the next append.
#[derive(Default)]
pub struct Resumable(VecDeque<(Backing, Stamp, Box<Hasher>)>);

/// A large file to hash outside the lock.
pub struct Quiet {
    backing: Backing,
    file: Arc<File>,
    closed: Instant,
    hasher: Option<Box<Hasher>>,
}

impl Quiet {
    pub fn due(&self) -> Instant {
        self.closed + QUIET
    }

    pub fn hash(&mut self) {
        self.hasher = hash(&self.file).ok();
    }
}

fn hash(file: &File) -> io::Result<Box<Hasher>> {
    let (mut hasher, mut buffer) = (Box::<Hasher>::default(), vec![0; 64 << 10]);
    loop {
        match file.read_at(&mut buffer, hasher.count())? {
            0 => return Ok(hasher),
            read => hasher.update(&buffer[..read]),
        };
    }
}

impl Core {
    pub(super) fn mark_dirty(
        &mut self,
        caller: &Caller,
        ruling: &Ruling,
        backing: Backing,
        file: Arc<File>,
        stat: &Stat,
    ) {
        let record = self.event(caller, Op::Write, ruling);
        let hasher = match self.dirty.remove(&backing) {
            Some(dirty) => dirty.hasher,
            None if stat.size == 0 => Some(Box::default()),
            None => {
                let at =
                    self.resumable.0.iter().position(|it| (it.0, it.1) == (backing, stat.stamp()));
                at.and_then(|at| self.resumable.0.remove(at)).map(|it| it.2)
            }
        };
        if let Backing::Real(_) = backing {
            self.note_written(caller.view, stat);
        }
        self.dirty.insert(backing, Dirty { view: caller.view, file, record, hasher, closed: None });
    }

    /// The file's last writer has gone. A record that cannot be written now is tried again later.
    pub(super) fn closed(&mut self, backing: Backing) {
        let Some(dirty) = self.dirty.get(&backing) else { return };
        let (view, path) = (dirty.view, dirty.record.path.clone());
        let cheap =
            dirty.hasher.is_some() || dirty.file.metadata().is_ok_and(|it| it.len() <= LARGE);
        if cheap && self.seal(backing).is_ok() {
            if let Some(path) = path.filter(|_| matches!(backing, Backing::Held(_))) {
                self.review(view, &path)
                    .unwrap_or_else(|error| log::warn!("cannot review {path:?}: {error}"));
            }
        } else if let Some(dirty) = self.dirty.get_mut(&backing) {
            dirty.closed = Some(Instant::now());
            self.host.seal_deferred();
        }
    }

    /// Records the file's content as it is now, if it has been written since the last time.
    pub(super) fn seal(&mut self, backing: Backing) -> io::Result<()> {
        let Some(dirty) = self.dirty.get_mut(&backing) else { return Ok(()) };
        let stat = Stat::of(&dirty.file)?;
        let hasher = match dirty.hasher.take().filter(|it| it.count() == stat.size) {
            Some(hasher) => dirty.hasher.insert(hasher),
            None => dirty.hasher.insert(hash(&dirty.file)?),
        };
        let (hash, size) = (hasher.finalize(), hasher.count());
        (dirty.record.blake3, dirty.record.size) = (Some(hash.to_string()), Some(size));
        self.journal.append(&dirty.record)?;

        let Dirty { view, record, hasher, file, .. } =
            self.dirty.remove(&backing).expect("it was there");
        drop(file);
        if let Some(hasher) = hasher.filter(|_| size > LARGE) {
            self.resumable.0.truncate(31);
            self.resumable.0.push_front((backing, stat.stamp(), hasher));
        }
        match backing {
            Backing::Held(object) => self.holding.set_digest(object, Some((hash, size))),
            _ => self.note_written(view, &stat),
        }
        record.path.iter().for_each(|path| self.changed(Some(view), path));
        Ok(())
    }

    /// Seals the files at and beneath `top`, before they change their names.
    pub(super) fn seal_within(&mut self, top: &RelPath) -> io::Result<()> {
        let within = self.dirty.iter().filter(|(_, it)| {
            it.record.path.iter().chain(&it.record.links).any(|it| it.starts_with(top))
        });
        within
            .map(|(backing, _)| *backing)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|it| self.seal(it))
    }

    /// Records every write and hint so far. It does not wait for writers to close, since a close reaches us
    /// only some time after it has returned.
    pub fn settle(&mut self) -> Result<()> {
        self.scan_within(&RelPath::root());
        self.hints.save();
        // An empty file is most likely in the middle of a save.
        let held = self.dirty.iter().filter(|(backing, it)| {
            matches!(backing, Backing::Held(_)) && it.file.metadata().is_ok_and(|it| it.len() > 0)
        });
        let held = held.filter_map(|(_, it)| Some((it.view, it.record.path.clone()?))).collect();
        self.seal_within(&RelPath::root()).doing("write the journal")?;
        self.review_sealed(held);
        Ok(())
    }

    /// Pays every hash that is owed now, which closes those files.
    pub(super) fn seal_closed(&mut self) -> io::Result<()> {
        let closed = self.dirty.iter().filter(|(_, it)| it.closed.is_some()).map(|(it, _)| *it);
        closed.collect::<Vec<_>>().into_iter().try_for_each(|it| self.seal(it))
    }

    /// The closed file whose hash has been owed for longest.
    pub fn next_quiet(&self) -> Option<Quiet> {
        let closed = self.dirty.iter().filter_map(|(backing, it)| Some((it.closed?, *backing, it)));
        let (closed, backing, dirty) = closed.min_by_key(|it| it.0)?;
        Some(Quiet { backing, file: dirty.file.clone(), closed, hasher: None })
    }

    /// Records the hash of a file that has stayed quiet while it was hashed.
    pub fn seal_quiet(&mut self, Quiet { backing, closed, hasher, .. }: Quiet) {
        if let Some(dirty) = self.dirty.get_mut(&backing).filter(|it| it.closed == Some(closed)) {
            (dirty.hasher, dirty.closed) = (hasher, Some(Instant::now()));
            if dirty.hasher.is_some() {
                self.closed(backing);
            }
        }
    }
}
