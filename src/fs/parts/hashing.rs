//! The files that have been written since their hash was last recorded.
//!
//! The cost of a hash follows the writing and not the file's size. A file written from start to end
//! is hashed as it goes, and an append picks up where the last one stopped. Any other large file is
//! hashed once it has gone quiet.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::caller::ViewId;
use super::clock::Clock;
use super::notifier::{Notifier, Work};
use super::writable::Writable;
use crate::content::{Hashed, Hasher, ReadFile, hash_to_resume};
use crate::holding::Backing;
use crate::journal::{Event, Process};
use crate::path::RelPath;
use crate::tree::{Stamp, Stat};
use crate::version::Hash;

/// A larger file is not read again when it is closed.
const LARGE: u64 = 256 << 10;
const QUIET: Duration = Duration::from_secs(1);
const MOST_RESUMABLE: usize = 32;

pub struct Hashing {
    notifier: Arc<dyn Notifier>,
    clock: Arc<dyn Clock>,
    written: HashMap<Backing, BeingWritten>,
    /// The hashers of the last few large files, for the next append.
    resumable: VecDeque<(Backing, Stamp, Box<Hasher>)>,
    /// The hasher of the last small file. Allocating one for each file fragments glibc's heap,
    /// because a hasher must be aligned.
    spare: Option<Box<Hasher>>,
    changes: u64,
}

/// One file whose hash is owed.
pub struct BeingWritten {
    view: ViewId,
    file: Writable,
    /// Its `write` record, without the hash.
    record: Event,
    /// Has been fed exactly the file's content.
    hasher: Option<Box<Hasher>>,
    /// The hash of the content, if nothing has been written since that was worked out.
    hashed: Option<Hashed>,
    /// When its last writer closed it.
    closed: Option<Instant>,
    /// Differs after each change to it.
    last_change: u64,
}

/// A file to hash outside the lock.
pub struct OwedHash {
    backing: Backing,
    file: ReadFile,
    last_change: u64,
    due: Instant,
    /// It was hashed as it was written, so it need not be read.
    is_known: bool,
    hashed: Option<Hashed>,
}

/// What a `write` record has said.
pub struct Recorded {
    pub view: ViewId,
    pub path: Option<RelPath>,
    pub digest: (Hash, u64),
}

/// Tells whether a file with these attributes is as the view's last write left it.
pub type IsUntouched<'a> = &'a dyn Fn(ViewId, &Stat) -> bool;

impl OwedHash {
    /// When the file will have been quiet for long enough.
    pub fn due(&self) -> Instant {
        self.due
    }

    pub(in crate::fs) fn backing(&self) -> Backing {
        self.backing
    }

    pub fn hash(&mut self) {
        if !self.is_known {
            self.hashed = hash_to_resume(&self.file).ok();
        }
    }
}

impl BeingWritten {
    pub fn view(&self) -> ViewId {
        self.view
    }

    pub fn file(&self) -> &Writable {
        &self.file
    }

    pub fn path(&self) -> Option<&RelPath> {
        self.record.path.as_ref()
    }

    /// Who has written to it last.
    pub fn process(&self) -> Option<Arc<Process>> {
        self.record.process.clone()
    }

    pub fn size(&self) -> u64 {
        self.file.readable().metadata().map_or(u64::MAX, |file| file.len())
    }

    /// Whether somebody else has written to the file too, and their version has not been saved.
    pub fn is_shared(&self) -> bool {
        self.record.foreign
    }

    /// Whether its hash can be had without reading much.
    fn is_cheap(&mut self) -> bool {
        if let Some(hasher) = self.hasher.take() {
            self.hashed = Hashed::by(hasher);
        }
        self.hashed.is_some() || self.size() <= LARGE
    }
}

impl Hashing {
    pub fn new(notifier: Arc<dyn Notifier>, clock: Arc<dyn Clock>) -> Self {
        Self {
            notifier,
            clock,
            written: HashMap::default(),
            resumable: VecDeque::new(),
            spare: None,
            changes: 0,
        }
    }

    pub fn get(&self, backing: Backing) -> Option<&BeingWritten> {
        self.written.get(&backing)
    }

    pub fn is_owed(&self, backing: Backing) -> bool {
        self.written.contains_key(&backing)
    }

    /// Whether the record has it that `view` is writing the file.
    pub fn is_written_by(&self, backing: Backing, view: ViewId) -> bool {
        self.get(backing).is_some_and(|written| written.view == view)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Backing, &BeingWritten)> {
        self.written.iter().map(|(backing, written)| (*backing, written))
    }

    /// The files that have a name at or beneath `top`.
    pub fn within(&self, top: &RelPath) -> Vec<Backing> {
        let is_within = |(_, BeingWritten { record, .. }): &(Backing, &BeingWritten)| {
            record.path.iter().chain(&record.links).any(|path| path.starts_with(top))
        };
        self.iter().filter(is_within).map(|(backing, _)| backing).collect()
    }

    /// The files that have no writer any more.
    pub fn closed(&self) -> Vec<Backing> {
        self.iter().filter(|(_, file)| file.closed.is_some()).map(|(backing, _)| backing).collect()
    }

    /// A view is about to write to `file`, which has the attributes `stat`.
    pub fn begin(
        &mut self,
        view: ViewId,
        (backing, file): (Backing, Writable),
        stat: &Stat,
        mut record: Event,
    ) {
        let hasher = match self.written.remove(&backing) {
            Some(before) => {
                record.foreign = before.is_shared();
                before.hashed.map_or(before.hasher, |hashed| hashed.hasher)
            }
            None if stat.size == 0 => Some(self.spare.take().unwrap_or_default()),
            None => {
                let fits = |(file, stamp, _): &_| (*file, *stamp) == (backing, stat.stamp());
                let at = self.resumable.iter().position(fits);
                at.and_then(|at| self.resumable.remove(at)).map(|(.., hasher)| hasher)
            }
        };
        self.changes += 1;
        let (hashed, closed, last_change) = (None, None, self.changes);
        self.written.insert(
            backing,
            BeingWritten { view, file, record, hasher, hashed, closed, last_change },
        );
    }

    /// `data` went to `offset`, or something else happened, and now the file has `size` bytes.
    pub fn wrote(&mut self, backing: Backing, offset: Option<u64>, data: &[u8], size: u64) {
        let Some(written) = self.written.get_mut(&backing) else { return };
        self.changes += 1;
        (written.closed, written.last_change) = (None, self.changes);
        if let Some(hashed) = written.hashed.take() {
            written.hasher = hashed.hasher;
        }
        match &mut written.hasher {
            _ if size == 0 => written.hasher = Some(Box::default()),
            Some(hasher) if offset == Some(hasher.count()) => hasher.update(data),
            _ => written.hasher = None,
        }
    }

    /// Somebody else has written to the file too, and their version has not been saved.
    pub fn share(&mut self, backing: Backing) {
        if let Some(written) = self.written.get_mut(&backing) {
            (written.record.foreign, written.hasher, written.hashed) = (true, None, None);
        }
    }

    /// Whether the hash of a file is owed, and can be had without reading much.
    pub fn is_cheap(&mut self, backing: Backing) -> bool {
        self.written.get_mut(&backing).is_some_and(BeingWritten::is_cheap)
    }

    /// The file's last writer has gone. Its hash is left for when it has been quiet for a while.
    pub fn put_off(&mut self, backing: Backing) {
        if let Some(written) = self.written.get_mut(&backing) {
            written.closed = Some(self.clock.now());
            self.notifier.wake(Work::Hashing);
        }
    }

    /// The closed file whose hash has been owed for longest.
    pub fn next_closed(&self) -> Option<OwedHash> {
        self.owed(self.oldest_closed_beyond(0)?)
    }

    /// Which file that is, if more than `most` are closed.
    pub fn oldest_closed_beyond(&self, most: usize) -> Option<Backing> {
        let closed = self.iter().filter_map(|(backing, written)| Some((written.closed?, backing)));
        let closed = Vec::from_iter(closed);
        let (_, oldest) = closed.iter().min_by_key(|(closed, _)| *closed)?;
        (closed.len() > most).then_some(*oldest)
    }

    /// The work of hashing a file, if recording its hash now would mean reading much.
    pub fn costly(&mut self, backing: Backing) -> Option<OwedHash> {
        if self.is_cheap(backing) { None } else { self.owed(backing) }
    }

    fn owed(&self, backing: Backing) -> Option<OwedHash> {
        let BeingWritten { file, last_change, closed, hasher, hashed, .. } = self.get(backing)?;
        let due = closed.map_or_else(|| self.clock.now(), |closed| closed + QUIET);
        Some(OwedHash {
            backing,
            file: file.readable(),
            last_change: *last_change,
            due,
            is_known: hasher.as_ref().is_some_and(|hasher| hasher.finish().is_some())
                || hashed.is_some(),
            hashed: None,
        })
    }

    /// Takes in a hash from outside the lock. False if the file has been written since, or could not
    /// be read.
    pub fn accept(&mut self, owed: OwedHash, is_untouched: IsUntouched) -> bool {
        let is_current = |written: &&mut BeingWritten| written.last_change == owed.last_change;
        let Some(written) = self.written.get_mut(&owed.backing).filter(is_current) else {
            return false;
        };
        written.closed = written.closed.map(|_| self.clock.now());
        if owed.is_known {
            return true;
        }
        (written.hasher, written.hashed) = (None, owed.hashed);
        written.record.foreign |=
            !Stat::of(&owed.file).is_ok_and(|now| is_untouched(written.view, &now));
        written.hashed.is_some()
    }

    /// Has `record` write the file's `write` record, if one is owed. After a failure it still is.
    pub fn pay(
        &mut self,
        backing: Backing,
        is_untouched: IsUntouched,
        record: impl FnOnce(&Event) -> io::Result<()>,
    ) -> io::Result<Option<Recorded>> {
        let Some(written) = self.written.get_mut(&backing) else { return Ok(None) };
        let file = written.file.readable();
        let mut stat = Stat::of(&file)?;
        let known = written.hashed.take().or_else(|| Hashed::by(written.hasher.take()?));
        let hashed = match known.filter(|known| known.size == stat.size) {
            Some(known) => known,
            None => {
                let hashed = hash_to_resume(&file)?;
                stat = Stat::of(&file)?;
                written.record.foreign |= !is_untouched(written.view, &stat);
                hashed
            }
        };
        let &mut Hashed { hash, size, .. } = written.hashed.insert(hashed);
        (written.record.blake3, written.record.size) = (Some(hash.to_string()), Some(size));
        record(&written.record)?;
        let BeingWritten { view, record, hashed, .. } =
            self.written.remove(&backing).expect("it was there");
        match hashed.and_then(|hashed| hashed.hasher) {
            Some(hasher) if size > LARGE && is_untouched(view, &stat) => {
                self.resumable.truncate(MOST_RESUMABLE - 1);
                self.resumable.push_front((backing, stat.stamp(), hasher));
            }
            Some(mut hasher) => {
                *hasher = Hasher::default();
                self.spare = Some(hasher);
            }
            None => {}
        }
        Ok(Some(Recorded { view, path: record.path, digest: (hash, size) }))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::epoch::Epoch;
    use crate::fs::parts::clock::StillClock;
    use crate::fs::parts::notifier::NoNotifier;

    #[test]
    fn a_hash_from_outside_the_lock_counts_only_if_nothing_was_written_meanwhile() {
        let mut hashing = Hashing::new(Arc::new(NoNotifier), StillClock::new());
        let (backing, file) = (Backing::Held(1), Arc::new(tempfile::tempfile().unwrap()));
        let mut content = vec![1; 2 * LARGE as usize];
        file.write_all_at(&content, 0).unwrap();
        let writable = Writable::Held(file.clone(), Epoch::default().lease());
        hashing.begin(ViewId(1), (backing, writable), &Stat::of(&file).unwrap(), Event::default());

        let mut overtaken = hashing.costly(backing).unwrap();
        overtaken.hash();
        content[0] = 2;
        file.write_all_at(&[2], 0).unwrap();
        hashing.wrote(backing, Some(0), &[2], 2 * LARGE);
        assert!(!hashing.accept(overtaken, &|_, _| true));

        let mut current = hashing.costly(backing).unwrap();
        current.hash();
        assert!(hashing.accept(current, &|_, _| true) && hashing.is_cheap(backing));
        assert!(hashing.pay(backing, &|_, _| true, |_| Err(io::Error::other("full"))).is_err());
        let recorded = hashing.pay(backing, &|_, _| true, |_| Ok(())).unwrap().unwrap();
        assert_eq!(recorded.digest.0, blake3::hash(&content));
        assert!(!hashing.is_owed(backing));
    }
}
