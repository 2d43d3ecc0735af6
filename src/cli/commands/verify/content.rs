//! Checks the store and the recordings against what the records say of them.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use crate::bytes::show;
use crate::cli::output::{self, Line, Out};
use crate::cli::progress::Progress;
use crate::cli::render::count;
use crate::error::{Error, Result};
use crate::journal::Content;
use crate::project::Project;
use crate::store::{Store, hash_file};
use crate::version::Hash;

/// How many absent files are kept in mind until a `gc` record accounts for them. It bounds memory.
const MOST_ABSENT: usize = 100_000;

pub struct Check {
    store: Store,
    recordings: PathBuf,
    /// The first record that names each.
    absent: HashMap<Hash, u64>,
    /// How often an absent file found no room there.
    unfollowed: usize,
    pub altered: Vec<Error>,
}

impl Check {
    pub fn new(project: &Project) -> Result<Self> {
        Ok(Self {
            store: Store::open(&project.store_dir())?,
            recordings: project.recordings_dir(),
            absent: HashMap::new(),
            unfollowed: 0,
            altered: Vec::new(),
        })
    }

    pub fn note(&mut self, seq: u64, content: Content) {
        match content {
            Content::Dropped(hash) => drop(self.absent.remove(&hash)),
            Content::Stored(hash) if self.store.path(&hash).exists() => {}
            Content::Stored(hash) => self.miss(seq, hash),
            Content::Recording(name, hash) => match self.recordings.join(name) {
                path if name.contains('/') || !path.is_file() => self.miss(seq, hash),
                path if File::open(&path)
                    .and_then(|it| hash_file(&it))
                    .is_ok_and(|it| it.0 == hash) => {}
                path => self.altered.push(Error::new(format_args!(
                    "{} does not match its hash in record {seq}",
                    show(&path)
                ))),
            },
        }
    }

    fn miss(&mut self, seq: u64, hash: Hash) {
        if self.absent.len() < MOST_ABSENT {
            self.absent.entry(hash).or_insert(seq);
        } else {
            self.unfollowed += 1;
        }
    }

    /// Hashes the store again, reports, and says whether nothing was altered.
    pub fn finish(self, out: &mut Out) -> Result<bool> {
        // A power loss can do this too, so it is not a failure.
        if let Some((hash, seq)) = self.absent.iter().min_by_key(|(_, seq)| **seq) {
            output::warning(&Error::new(format_args!(
                "the store lacks the content of {}, first {hash} of record {seq}",
                count(self.absent.len(), "record")
            )));
        }
        if self.unfollowed > 0 {
            let more = count(self.unfollowed, "more record");
            output::note(format_args!("it lacks that of {more}, which `gc` may have dropped"));
        }
        let mut progress = Progress::new("stored files", None);
        let store = self.store.verify(|| progress.step())?;
        drop(progress);
        self.altered.iter().for_each(output::error);
        for blob in &store.bad {
            output::error(&Error::new(format_args!("{} does not match its hash", show(blob))));
        }
        let is_intact = store.bad.is_empty() && self.altered.is_empty();
        if is_intact && self.absent.is_empty() {
            out.line(Line::from(format_args!(
                "content ok: {}",
                count(store.blobs as usize, "file")
            )));
        }
        Ok(is_intact)
    }
}
