//! Content cannot be masked. So when a jail ends, what was written or saved meanwhile is searched for
//! the values of passed variables, and the hashes of what has them go on the record.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;

use crate::content::ReadFile;
use crate::content::{NonZero, hash_file};
use crate::daemon::recorder::Recorder;
use crate::error::{Doing, Result};
use crate::fs::{FileSystem, jobs};
use crate::journal::{Event, Op, Reader, follow_move};
use crate::mask::{self, Mask};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::project::Project;
use crate::store::Store;
use crate::version::Hash;

/// The core is locked only to open each file.
pub fn search(project: &Project, core: &FileSystem, recorder: &Recorder) -> Result<()> {
    let Some(masks) = mask::known() else { return Ok(()) };
    let start = recorder.id().number();
    jobs::settle_all(&mut core.job())?;
    let (hashes, mut paths) = named_since(project, start)?;
    paths.extend(core.held_since(start));
    let mut search = Search { mask: &masks.text, recorder, found: HashMap::new() };
    // The files come first, since one that is replaced meanwhile goes to the store.
    for path in paths {
        let versions = core.open_versions(&path);
        for file in versions {
            search.look(&file, Some(&path)).doing(format_args!("search {path}"))?;
        }
    }
    let store = Store::open(&project.store_dir())?;
    let mut stored = hashes.iter().filter_map(|hash| store.get(hash).ok());
    stored.try_for_each(|file| search.look(&file, None)).doing("search the store")
}

/// The content that records name, and where the files that reached the real tree are by now.
fn named_since(project: &Project, start: u64) -> Result<(HashSet<Hash>, BTreeSet<RelPath>)> {
    let (mut hashes, mut paths) = (HashSet::new(), BTreeSet::<RelPath>::new());
    let mut reader = Reader::at(&project.journal_dir(), start)?;
    while let Some(record) = reader.next_record(drop)? {
        let new = record.event.content_hash();
        follow_move(&mut paths, &record.event);
        let Event { op, path, from, verdict, old, .. } = record.event;
        hashes.extend(new.into_iter().chain(old.map(|it| it.blake3)));
        let lands = verdict == Some(Verdict::Pass) && op != Op::Read || op == Op::Approve;
        // A bundle may take from the real tree what a held edit would have replaced.
        let is_replaced = op == Op::Kept && old.is_some();
        if lands || is_replaced {
            paths.extend(path.into_iter().chain(from));
        }
    }
    Ok((hashes, paths))
}

struct Search<'a> {
    mask: &'a Mask,
    recorder: &'a Recorder,
    /// The content that is on the record, with each path at which it is.
    found: HashMap<Hash, HashSet<RelPath>>,
}

impl Search<'_> {
    fn look(&mut self, file: &ReadFile, path: Option<&RelPath>) -> io::Result<()> {
        let names = self.mask.names_in(NonZero::of(file)?)?;
        if names.is_empty() {
            return Ok(());
        }
        let (hash, size) = hash_file(file)?;
        let is_new = !self.found.contains_key(&hash);
        let known_paths = self.found.entry(hash).or_default();
        if path.is_some_and(|path| known_paths.insert(path.clone())) || is_new {
            self.recorder.record(Event {
                op: Op::Sensitive,
                path: path.cloned(),
                blake3: Some(hash.to_string()),
                size: Some(size),
                env: Some(names),
                ..Event::default()
            })?;
        }
        Ok(())
    }
}
