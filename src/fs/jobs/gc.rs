//! Drops old content from the store, old recordings, savepoints, and the journal's oldest segments.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::old_records::{Need, SegmentAges, Spare};
use super::queue::held;
use super::settle::settle_queue;
use super::thin::{Thinned, Uses};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::holding::Change;
use crate::journal::{self, Event, Maker, Op, Process, Reader, SharedJournal};
use crate::own_files;
use crate::project::Project;
use crate::store::{Blob, Measurement, Store, bytes_in};
use crate::version::Hash;

/// What to drop. Content goes if either bound says so.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// Content that was last saved, and recordings and runs that ended, before this.
    pub before: Option<Timestamp>,
    /// The oldest content and records, until at most this many bytes are left of the store and of
    /// the segments that nothing needs.
    pub max_size: Option<u64>,
    /// A new size limit.
    pub limit: Option<u64>,
    pub dry_run: bool,
    /// The first record that has yet to be forwarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsent: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    pub dropped: usize,
    pub freed: u64,
    /// The bytes that stay in the store, and how many of them the queue needs.
    pub left: u64,
    pub needed: u64,
    /// The bytes of held and private files.
    pub holding: u64,
    pub limit: u64,
    /// How many savepoints go.
    #[serde(default)]
    pub savepoints: usize,
    #[serde(default)]
    pub journal: SweptJournal,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SweptJournal {
    /// The last record that goes.
    pub through: Option<u64>,
    pub freed: u64,
    pub left: u64,
    /// What keeps more from going, and the first record that it needs.
    pub kept_for: Option<(u64, Need)>,
    /// Why the segments that were chosen are still there.
    pub failure: Option<Error>,
}

/// The store's content, and when each was last saved.
struct Ages {
    blobs: HashMap<Hash, Blob>,
    /// By file name.
    recordings: HashMap<OsString, Recording>,
    holding: u64,
    uses: Uses,
    segments: SegmentAges,
}

struct Recording {
    path: PathBuf,
    size: u64,
    written: Timestamp,
    /// Once it is complete.
    blake3: Option<String>,
}

fn recordings(project: &Project) -> io::Result<HashMap<OsString, Recording>> {
    let files = match fs::read_dir(project.recordings_dir()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashMap::new()),
        files => files?,
    };
    let describe = |file: io::Result<fs::DirEntry>| {
        let (file, blake3) = (file?, None);
        let meta = file.metadata()?;
        let written = Timestamp::try_from(meta.modified()?).map_err(io::Error::other)?;
        Ok((file.file_name(), Recording { path: file.path(), size: meta.len(), written, blake3 }))
    };
    files.map(describe).collect()
}

impl Ages {
    fn read(project: &Project) -> Result<Self> {
        let blobs = Store::open(&project.store_dir())?.blobs().doing("list the store")?;
        let mut ages = Self {
            blobs: blobs.into_iter().map(|blob| (blob.hash, blob)).collect(),
            recordings: recordings(project).doing("list the recordings")?,
            holding: bytes_in(&project.holding_dir().join("objects")),
            uses: Uses::default(),
            segments: SegmentAges::list(&project.journal_dir())?,
        };
        ages.read_journal(project).map(|()| ages)
    }

    /// Content that the store has already is not written again, so only the journal knows when it
    /// was last saved.
    fn read_journal(&mut self, project: &Project) -> Result<()> {
        Reader::new(&project.journal_dir()).each(|record| {
            self.segments.note(&record);
            if record.event.is_restated() {
                return;
            }
            if let (Op::Recording, Some(name)) = (record.event.op, &record.event.recording)
                && let Some(recording) = self.recordings.get_mut(OsStr::new(name))
            {
                recording.blake3.clone_from(&record.event.blake3);
            }
            self.uses.note(&record, &self.blobs);
            let new = record.event.content_hash();
            for hash in new.into_iter().chain(record.event.old.map(|old| old.blake3)) {
                if let Some(blob) = self.blobs.get_mut(&hash)
                    && let Ok(time) = record.time.parse::<Timestamp>()
                {
                    blob.saved = blob.saved.max(time);
                }
            }
        })
    }

    /// The agent's savepoints go before any other content does for the sake of a size.
    fn thin(&self, needed: &HashSet<Hash>, sweep: &Sweep) -> Thinned {
        if sweep.before.is_none() && sweep.max_size.is_none() {
            return Thinned::default();
        }
        let is_enough = |unneeded: &HashSet<Hash>| {
            let stays =
                |blob: &&Blob| needed.contains(&blob.hash) || !goes_anyway(blob, unneeded, sweep);
            let left = || self.blobs.values().filter(stays).map(|blob| blob.on_disk).sum::<u64>();
            sweep.max_size.is_none_or(|most| left() <= most)
        };
        self.uses.thin(Timestamp::now(), sweep.before, is_enough)
    }

    /// The segments that nothing needs. `mounted` has the number of each view that is up.
    fn spare(&self, mounted: &[u64], queue: &[Change], thinned: &Thinned, sweep: &Sweep) -> Spare {
        let mounted = mounted.iter().map(|run| (*run, Need::MountedView));
        let held = queue.iter().filter_map(|change| self.segments.first_record_of(change));
        let saved =
            self.uses.kept(thinned).filter(|one| matches!(one.by, Maker::Person | Maker::Undo));
        let needs = mounted
            .chain(held.map(|seq| (seq, Need::HeldChange)))
            .chain(saved.map(|one| (one.number, Need::Savepoint)))
            .chain(sweep.unsent.map(|seq| (seq, Need::Forwarding)));
        self.segments.spare(needs)
    }
}

/// Whether the blob goes however small the store is.
fn goes_anyway(blob: &Blob, unneeded: &HashSet<Hash>, sweep: &Sweep) -> bool {
    unneeded.contains(&blob.hash) || sweep.before.is_some_and(|time| blob.saved < time)
}

/// The views go on meanwhile. Whatever they save stays, even if the store had it from long ago.
pub fn gc(job: &mut Job, project: &Project, sweep: &Sweep, by: &Arc<Process>) -> Result<Swept> {
    let shared = job.shared();
    let sweeping = shared.store.begin_sweep();
    // A large request may have saved something that it has not recorded yet.
    job.lock().wait_for_large_requests();
    settle_queue(job);
    let queue = held(job)?;
    let needed = needed_content(job, &queue);
    let ages = Ages::read(project)?;
    let parts = job.lock();
    let limit = sweep.limit.unwrap_or(parts.limit.bytes());
    let mounted = Vec::from_iter(parts.views.iter().map(|view| view.run()));
    drop(parts);
    let mut swept = Swept { holding: ages.holding, limit, ..Swept::default() };
    let thinned = ages.thin(&needed, sweep);
    let mut spare = ages.spare(&mounted, &queue, &thinned, sweep);
    let blobs = ages.blobs.into_values().collect();
    let blobs = choose_blobs(blobs, (&needed, &thinned.content), &mut spare, sweep, &mut swept);
    let harmed = ages.uses.harmed(&shared.store, &thinned, &blobs);
    swept.savepoints = thinned.dropped.len();
    let keep_from = spare.keep_from();
    let pruned_savepoints =
        ages.uses.kept(&thinned).filter(|one| Some(one.number) < keep_from).count();
    swept.journal = describe_journal(&spare, shared.journal.size().bytes(), sweep);
    let mut recordings = Vec::from_iter(ages.recordings);
    recordings.retain(|(_, recording)| {
        let is_over = recording.blake3.is_some() || mounted.is_empty();
        is_over && sweep.before.is_some_and(|time| recording.written < time)
    });
    swept.dropped += recordings.len();
    swept.freed += recordings.iter().map(|(_, recording)| recording.size).sum::<u64>();
    if sweep.dry_run {
        swept.savepoints += pruned_savepoints;
        return Ok(swept);
    }

    shared.store.remove_leftovers().doing("tidy the store")?;
    let record = |blake3, size| Event {
        op: Op::Gc,
        blake3,
        size: Some(size),
        process: Some(by.clone()),
        ..Event::default()
    };
    let drop_all = || {
        for Blob { hash, size, on_disk, .. } in blobs {
            let (path, record) = (shared.store.path(&hash), record(Some(hash.to_string()), size));
            shared.let_others_run();
            match sweeping.unless_saved(&hash, || drop_file(&shared.journal, &path, &record)) {
                Some(dropped) => drop(dropped?),
                // A view has saved the same content meanwhile, so it stays.
                None => {
                    swept.dropped -= 1;
                    swept.freed -= on_disk;
                    swept.left += on_disk;
                }
            }
        }
        for (name, Recording { path, size, blake3, .. }) in recordings {
            let recording = Some(name.to_string_lossy().into());
            drop_file(&shared.journal, &path, &Event { recording, ..record(blake3, size) })?;
        }
        // These come last, since on a full disk they need the room that the content has freed.
        let dropped = thinned.dropped.iter().map(|number| (*number, None));
        for (number, truncated) in dropped.chain(harmed.iter().map(|number| (*number, Some(true))))
        {
            let event = Event { savepoint: Some(number), truncated, size: None, ..record(None, 0) };
            shared.journal.append(&event).doing("write the journal")?;
        }
        shared.journal.seal().doing("write the journal")
    };
    let dropped = drop_all();
    let measurement = job.lock().limit.new_measurement();
    measure(job, measurement);
    dropped?;
    // This comes last too, and whatever stops it must not keep the limit from being raised.
    if let Some(keep_from) = keep_from {
        match journal::prune(&shared.journal, &project.journal_dir(), keep_from, by) {
            Ok(()) => swept.savepoints += pruned_savepoints,
            Err(error) => {
                swept.journal = SweptJournal { failure: Some(error), ..SweptJournal::default() }
            }
        }
    }
    swept.journal.left = shared.journal.size().bytes();
    sweep.limit.map_or(Ok(()), |bytes| job.lock().limit.set(bytes)).doing("save the limit")?;
    Ok(swept)
}

fn describe_journal(spare: &Spare, size: u64, sweep: &Sweep) -> SweptJournal {
    let is_too_large = sweep.max_size.is_some_and(|most| size.saturating_sub(spare.freed()) > most);
    let wanted_until = if is_too_large { Some(Timestamp::MAX) } else { sweep.before };
    SweptJournal {
        through: spare.keep_from().map(|first| first - 1),
        freed: spare.freed(),
        left: size.saturating_sub(spare.freed()),
        kept_for: wanted_until.and_then(|time| spare.obstacle(time)),
        failure: None,
    }
}

/// The blobs that go, the oldest first. It counts them, and those that stay, in `swept`. Segments
/// are chosen in their turn, so a run's records go only after the content that it last used.
fn choose_blobs(
    mut blobs: Vec<Blob>,
    (needed, unneeded): (&HashSet<Hash>, &HashSet<Hash>),
    spare: &mut Spare,
    sweep: &Sweep,
    swept: &mut Swept,
) -> Vec<Blob> {
    let most = sweep.max_size.unwrap_or(u64::MAX);
    sweep.before.into_iter().for_each(|time| spare.choose(time, 0));
    blobs.sort_by_key(|blob| (!unneeded.contains(&blob.hash), blob.saved, *blob.hash.as_bytes()));
    swept.left = blobs.iter().map(|blob| blob.on_disk).sum();
    blobs.retain(|blob| {
        if needed.contains(&blob.hash) {
            swept.needed += blob.on_disk;
            return false;
        }
        let goes = goes_anyway(blob, unneeded, sweep) || {
            spare.choose(blob.saved, most.saturating_sub(swept.left));
            swept.left + spare.left() > most
        };
        if goes {
            swept.dropped += 1;
            swept.freed += blob.on_disk;
            swept.left -= blob.on_disk;
        }
        goes
    });
    spare.choose(Timestamp::MAX, most.saturating_sub(swept.left));
    blobs
}

/// Returns the removed file, to be closed where no save waits for that.
fn drop_file(journal: &SharedJournal, path: &Path, event: &Event) -> Result<Option<File>> {
    let is_full = |error: &io::Error| {
        matches!(Errno::from_io_error(error), Some(Errno::NOSPC | Errno::DQUOT))
    };
    let is_recorded = match journal.append(event) {
        Err(error) if is_full(&error) => false,
        recorded => recorded.map(|_| true).doing("write the journal")?,
    };
    // Freeing a large file takes long, and falls to whoever closes it last. But on a full disk, the
    // record needs the room that the content frees.
    let open = if is_recorded { File::open(path).ok() } else { None };
    own_files::remove(path).doing(format_args!("remove {}", show(path)))?;
    if !is_recorded {
        journal.append(event).doing("write the journal")?;
    }
    Ok(open)
}

/// What held changes replace or are merged from, and the versions in commits that wait.
fn needed_content(job: &Job, queue: &[Change]) -> HashSet<Hash> {
    let edits = queue.iter().flat_map(|change| &change.edits);
    let parts = job.lock();
    let details = parts.holding.entries().map(|(_, _, entry)| &entry.details);
    let bases: Vec<_> = details
        .flat_map(|details| details.base.into_iter().chain(details.guarded.as_deref().copied()))
        .collect();
    drop(parts);
    edits
        .flat_map(|edit| [edit.old, edit.new])
        .flatten()
        .chain(bases)
        .map(|version| version.blake3)
        .collect()
}

fn measure(job: &Job, mut measurement: Measurement) {
    measurement.run();
    job.lock().limit.accept(measurement);
}

/// The size limit, if the state has reached it.
pub fn reached_limit(job: &Job) -> Option<u64> {
    let measurement = job.lock().limit.measurement();
    measurement.into_iter().for_each(|measurement| measure(job, measurement));
    let limit = &mut job.lock().limit;
    limit.is_reached().then_some(limit.bytes())
}

/// The same, if a write has been refused for it. This measures nothing otherwise.
pub fn refused_at_limit(job: &Job) -> Option<u64> {
    let has_refused = job.lock().limit.has_refused();
    if has_refused { reached_limit(job) } else { None }
}
