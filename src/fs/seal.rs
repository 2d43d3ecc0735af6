//! Records the hash of what was written, at a cost that follows the writing and not the file's size.
//!
//! A file written from start to end is hashed as it goes, and an append picks up where the last one
//! stopped. Any other large file is hashed once it has gone quiet.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gate::Ruling;
use super::nodes::Backing;
use super::{Caller, Core, ViewId};
use crate::content::{Hashed, Hasher, hash_to_resume};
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
    /// The hash of the content, if nothing has been written since that was worked out.
    hashed: Option<Hashed>,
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
        if let Some(hashed) = self.hashed.take() {
            self.hasher = hashed.hasher;
        }
        match &mut self.hasher {
            _ if size == 0 => self.hasher = Some(Box::default()),
            Some(hasher) if offset == Some(hasher.count()) => hasher.update(data),
            _ => self.hasher = None,
        }
    }

    /// Whether the hash is known without reading the file.
    fn is_hashed(&mut self) -> bool {
        if let Some(hasher) = self.hasher.take() {
            self.hashed = Hashed::by(hasher);
        }
        self.hashed.is_some()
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
    hashed: Option<Hashed>,
}

impl Quiet {
    pub fn due(&self) -> Instant {
        self.closed + QUIET
    }

    pub fn hash(&mut self) {
        self.hashed = hash_to_resume(&self.file).ok();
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
            Some(dirty) => dirty.hashed.map_or(dirty.hasher, |hashed| hashed.hasher),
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
        let dirty = Dirty { view: caller.view, file, record, hasher, hashed: None, closed: None };
        self.dirty.insert(backing, dirty);
    }

    /// The file's last writer has gone. A record that cannot be written now is tried again later.
    pub(super) fn closed(&mut self, backing: Backing) {
        let Some(dirty) = self.dirty.get_mut(&backing) else { return };
        let (view, path) = (dirty.view, dirty.record.path.clone());
        let cheap = dirty.is_hashed() || dirty.file.metadata().is_ok_and(|it| it.len() <= LARGE);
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
        let known = dirty.hashed.take().or_else(|| Hashed::by(dirty.hasher.take()?));
        let &mut Hashed { hash, size, .. } = match known.filter(|known| known.size == stat.size) {
            Some(known) => dirty.hashed.insert(known),
            None => dirty.hashed.insert(hash_to_resume(&dirty.file)?),
        };
        (dirty.record.blake3, dirty.record.size) = (Some(hash.to_string()), Some(size));
        self.journal.append(&dirty.record)?;

        let Dirty { view, record, hashed, file, .. } =
            self.dirty.remove(&backing).expect("it was there");
        drop(file);
        if let Some(hasher) = hashed.and_then(|hashed| hashed.hasher)
            && size > LARGE
        {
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
        self.record_posted();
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
        Some(Quiet { backing, file: dirty.file.clone(), closed, hashed: None })
    }

    /// Records the hash of a file that has stayed quiet while it was hashed.
    pub fn seal_quiet(&mut self, Quiet { backing, closed, hashed, .. }: Quiet) {
        if let Some(dirty) = self.dirty.get_mut(&backing).filter(|it| it.closed == Some(closed)) {
            (dirty.hasher, dirty.hashed, dirty.closed) = (None, hashed, Some(Instant::now()));
            if dirty.hashed.is_some() {
                self.closed(backing);
            }
        }
    }
}
