//! Drops old content from the store, and old recordings.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Core;
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::journal::{Event, Op, Process, Reader};
use crate::project::Project;
use crate::store::{Blob, Store, bytes_in};
use crate::version::{Hash, Side};

/// What to drop. Content goes if either bound says so.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// Content that was last saved, and recordings that ended, before this.
    pub before: Option<Timestamp>,
    /// The oldest content, until the store has at most this many bytes.
    pub max_size: Option<u64>,
    /// A new size limit.
    pub limit: Option<u64>,
    pub dry_run: bool,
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
}

/// The store's content, and when each was last saved. Reading it takes no lock, so the views go on
/// meanwhile. What they add to the store is not in it, and so stays.
pub struct Ages {
    blobs: HashMap<Hash, Blob>,
    /// By file name.
    recordings: HashMap<OsString, Recording>,
    holding: u64,
    reader: Reader,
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
    pub fn read(project: &Project) -> Result<Self> {
        let blobs = Store::open(&project.store_dir())?.blobs().doing("list the store")?;
        let mut ages = Self {
            blobs: blobs.into_iter().map(|it| (it.hash, it)).collect(),
            recordings: recordings(project).doing("list the recordings")?,
            holding: bytes_in(&project.holding_dir().join("objects")),
            reader: Reader::new(&project.journal_dir()),
        };
        ages.catch_up().map(|()| ages)
    }

    /// Content that the store has already is not written again, so only the journal knows when it
    /// was last saved.
    fn catch_up(&mut self) -> Result<()> {
        self.reader.each(|record| {
            if let (Op::Recording, Some(name)) = (record.event.op, &record.event.recording)
                && let Some(recording) = self.recordings.get_mut(OsStr::new(name))
            {
                recording.blake3.clone_from(&record.event.blake3);
            }
            let new = record.event.content_hash();
            for hash in new.into_iter().chain(record.event.old.map(|it| it.blake3)) {
                if let Some(blob) = self.blobs.get_mut(&hash)
                    && let Ok(time) = record.time.parse::<Timestamp>()
                {
                    blob.saved = blob.saved.max(time);
                }
            }
        })
    }
}

impl Core {
    pub fn gc(&mut self, mut ages: Ages, sweep: &Sweep, by: &Arc<Process>) -> Result<Swept> {
        let needed = self.needed_content()?;
        ages.catch_up()?;
        let mut blobs: Vec<_> = ages.blobs.into_values().collect();
        blobs.sort_by_key(|it| (it.saved, *it.hash.as_bytes()));
        let mut swept = Swept {
            left: blobs.iter().map(|it| it.on_disk).sum(),
            holding: ages.holding,
            limit: sweep.limit.unwrap_or(self.limit.bytes()),
            ..Swept::default()
        };
        let mut doomed = Vec::new();
        for blob in blobs {
            if needed.contains(&blob.hash) {
                swept.needed += blob.on_disk;
            } else if sweep.before.is_some_and(|time| blob.saved < time)
                || sweep.max_size.is_some_and(|most| swept.left > most)
            {
                swept.dropped += 1;
                swept.freed += blob.on_disk;
                swept.left -= blob.on_disk;
                let (blake3, size) = (Some(blob.hash.to_string()), Some(blob.size));
                doomed.push((
                    self.store.path(&blob.hash),
                    Event { blake3, size, ..Event::default() },
                ));
            }
        }
        for (name, Recording { path, size, written, blake3 }) in ages.recordings {
            let is_over = blake3.is_some() || self.views.ids().is_empty();
            if is_over && sweep.before.is_some_and(|time| written < time) {
                swept.dropped += 1;
                swept.freed += size;
                let recording = Some(name.to_string_lossy().into());
                doomed.push((
                    path,
                    Event { recording, blake3, size: Some(size), ..Event::default() },
                ));
            }
        }
        if sweep.dry_run {
            return Ok(swept);
        }
        self.limit.forget();
        self.store.remove_leftovers().doing("tidy the store")?;
        for (path, event) in doomed {
            self.drop_file(&path, &Event { op: Op::Gc, process: Some(by.clone()), ..event })?;
        }
        self.journal.seal().doing("write the journal")?;
        sweep.limit.map_or(Ok(()), |bytes| self.limit.set(bytes)).doing("save the limit")?;
        Ok(swept)
    }

    fn drop_file(&mut self, path: &Path, event: &Event) -> Result<()> {
        // Another `gc` may have been quicker.
        if !path.exists() {
            return Ok(());
        }
        let is_full =
            |it: &io::Error| matches!(Errno::from_io_error(it), Some(Errno::NOSPC | Errno::DQUOT));
        // On a full disk, the record needs the room that the content frees.
        let is_recorded = match self.journal.append(event) {
            Err(error) if is_full(&error) => false,
            recorded => recorded.map(|_| true).doing("write the journal")?,
        };
        fs::remove_file(path).doing(format_args!("remove {}", show(path)))?;
        if !is_recorded {
            self.journal.append(event).doing("write the journal")?;
        }
        Ok(())
    }

    /// What held changes replace or are merged from, and the versions in commits that wait.
    fn needed_content(&mut self) -> Result<HashSet<Hash>> {
        let edits = self.held()?.into_iter().flat_map(|change| change.edits);
        let entries = [Side::Agent, Side::Ide].map(|side| self.holding.layer(side).iter());
        let bases = entries.into_iter().flatten().map(|(_, it)| &it.terms);
        let bases = bases.flat_map(|it| [it.base, it.guarded.as_deref().copied()]);
        Ok(edits
            .flat_map(|it| [it.old, it.new])
            .chain(bases)
            .flatten()
            .map(|it| it.blake3)
            .collect())
    }
}
