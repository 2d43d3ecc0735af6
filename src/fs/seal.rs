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

    /// Somebody else has written to the file too, and their version has not been saved.
    pub fn share(&mut self) {
        (self.record.foreign, self.hasher, self.hashed) = (true, None, None);
    }

    pub fn is_shared(&self) -> bool {
        self.record.foreign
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
        let foreign = self.dirty.get(&backing).is_some_and(Dirty::is_shared);
        let record = Event { foreign, ..self.event(caller, Op::Write, ruling) };
        let hasher = match self.dirty.remove(&backing) {
            Some(dirty) => dirty.hashed.map_or(dirty.hasher, |hashed| hashed.hasher),
            None if stat.size == 0 => Some(Box::default()),
            None => {
                let at =
                    self.resumable.0.iter().position(|it| (it.0, it.1) == (backing, stat.stamp()));
                at.and_then(|at| self.resumable.0.remove(at)).map(|it| it.2)
            }
        };
        let dirty = Dirty { view: caller.view, file, record, hasher, hashed: None, closed: None };
        self.dirty.insert(backing, dirty);
    }

    /// The file's last writer has gone. A record that cannot be written now is tried again later.
    pub(super) fn closed(&mut self, backing: Backing) {
        self.style_sheets.forget(backing);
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
        let size = Stat::of(&dirty.file)?.size;
        let known = dirty.hashed.take().or_else(|| Hashed::by(dirty.hasher.take()?));
        let known = known.filter(|known| known.size == size);
        let is_read_now = known.is_none();
        let hashed = known.map_or_else(|| hash_to_resume(&dirty.file), Ok)?;
        let &mut Hashed { hash, size, .. } = dirty.hashed.insert(hashed);
        let stamp = self.stamp_if_untouched(backing);

        let dirty = self.dirty.get_mut(&backing).expect("it was there");
        (dirty.record.blake3, dirty.record.size) = (Some(hash.to_string()), Some(size));
        dirty.record.foreign |= is_read_now && stamp.is_none();
        self.journal.append(&dirty.record)?;
        self.note_if_passed(&self.dirty[&backing].record)?;

        let Dirty { view, record, hashed, file, .. } =
            self.dirty.remove(&backing).expect("it was there");
        drop(file);
        if let Some((stamp, hasher)) = stamp.zip(hashed.and_then(|hashed| hashed.hasher))
            && size > LARGE
        {
            self.resumable.0.truncate(31);
            self.resumable.0.push_front((backing, stamp, hasher));
        }
        if let Backing::Held(object) = backing {
            self.holding.set_digest(object, Some((hash, size)));
        }
        record.path.iter().for_each(|path| self.changed(Some(view), path));
        Ok(())
    }

    /// The stamp of a file that is being written, unless somebody else has changed it since the
    /// view's last write.
    fn stamp_if_untouched(&self, backing: Backing) -> Option<Stamp> {
        let dirty = self.dirty.get(&backing)?;
        let stat = Stat::of(&dirty.file).ok()?;
        let is_untouched = matches!(backing, Backing::Held(_)) || self.is_own(dirty.view, &stat);
        is_untouched.then(|| stat.stamp())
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
        let is_foreign = self.stamp_if_untouched(backing).is_none();
        if let Some(dirty) = self.dirty.get_mut(&backing).filter(|it| it.closed == Some(closed)) {
            (dirty.hasher, dirty.hashed, dirty.closed) = (None, hashed, Some(Instant::now()));
            dirty.record.foreign |= is_foreign;
            if dirty.hashed.is_some() {
                self.closed(backing);
            }
        }
    }
}
