//! Keeps a run's work when it ends, so that it can be shown after the files have changed again.

use std::collections::HashMap;
use std::io;

use super::file_system::FileSystem;
use super::jobs;
use crate::error::{Doing, Result};
use crate::holding::{Change, ObjectId};
use crate::journal::Event;
use crate::path::RelPath;
use crate::version::{Hash, Kind};
use crate::work::{File, Follower, State};

/// In bytes: the largest file that is kept, and the most for one run.
const LARGEST: u64 = 8 << 20;
const MOST: u64 = 256 << 20;

/// Where some content may be.
enum Place {
    Real(RelPath, Kind),
    Held(ObjectId),
}

/// Writes the `kept` records of the jail or view `number`, and copies the versions that it leaves
/// into the store. `complete` adds to a record whose it is. The views go on meanwhile.
pub fn keep_work(
    core: &FileSystem,
    follower: &mut Follower,
    number: u64,
    complete: impl Fn(Event) -> Event,
) -> Result<()> {
    // Other jobs wait for this one, so most of the journal is read before it begins.
    follower.catch_up()?;
    let mut job = core.job();
    jobs::settle_queue(&mut job);
    let queue = jobs::held(&job)?;
    let Some(account) = follower.account(number)? else { return Ok(()) };
    for kept in account.observe(core.tree(), &queue) {
        core.journal().append(&complete(kept)).doing("write the journal")?;
    }
    drop(job);
    let Some(account) = follower.account(number)? else { return Ok(()) };
    let files = account.finish(Some(core.tree()), &queue).files;
    let mut missing = missing(core, &files, &queue);
    // Source files are small, so they are kept even where a build's output is not.
    missing.sort_by_key(|(size, _)| *size);
    let mut total = 0;
    for (size, place) in missing {
        total += size;
        if size > LARGEST || total > MOST || !has_room(core, size) {
            break;
        }
        match copy(core, &place) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => break,
            // The host, or another run, may have removed it or taken its permissions away.
            Err(error) => log::warn!("a version that run {number} left is not kept: {error}"),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// The content that the store lacks, each with its size.
fn missing(core: &FileSystem, files: &[File], queue: &[Change]) -> Vec<(u64, Place)> {
    let mut found = HashMap::<Hash, (u64, Place)>::new();
    let edits = queue.iter().flat_map(|change| &change.edits);
    let held: HashMap<_, _> = edits.filter_map(|edit| Some((edit.new?.blake3, edit))).collect();
    let in_holding = |hash: &Hash| {
        let edit = held.get(hash)?;
        Some((edit.new?.size, Place::Held(edit.object?)))
    };
    let in_tree = |path: &RelPath, state: State| {
        let kind = if matches!(state, State::Link(_)) { Kind::Symlink } else { Kind::File };
        Some((core.tree().stat(path).ok()??.size, Place::Real(path.clone(), kind)))
    };
    for step in files.iter().flat_map(|file| &file.steps) {
        let edit = &step.edit;
        // What a held edit would replace is still in the real tree.
        for (path, state) in [(edit.source_path(), edit.old), (&edit.path, edit.new)] {
            let Some(hash) = state.hash() else { continue };
            if !core.shared().store.path(&hash).exists() {
                found.extend(
                    in_holding(&hash).or_else(|| in_tree(path, state)).map(|at| (hash, at)),
                );
            }
        }
    }
    found.into_values().collect()
}

fn has_room(core: &FileSystem, size: u64) -> bool {
    let limit = &mut core.shared().lock().limit;
    let has_room = !limit.is_reached();
    if has_room {
        limit.charge(size);
    }
    has_room
}

/// The store names content by what it has copied, so a file that has changed does no harm.
fn copy(core: &FileSystem, place: &Place) -> io::Result<()> {
    let shared = core.shared();
    match place {
        Place::Real(path, kind) => shared.store.put_real(&shared.tree, path, *kind),
        Place::Held(object) => shared.store.put(&shared.objects.open(*object)?).map(drop),
    }
}
