//! The work on whole files that a request may need. With a claim, each is done outside the lock.

use std::io;

use super::request::Request;
use crate::content::hash_file;
use crate::fs::steps::hashes;
use crate::holding::{Backing, ObjectId};
use crate::path::RelPath;
use crate::tree::Blueprint;
use crate::version::Version;

/// Records the hash of a file that has been written, if that is still owed.
pub fn record_hash(request: &mut Request, backing: Backing) -> io::Result<()> {
    if request.has_claim()
        && let Some(mut owed) = request.hashing.costly(backing)
    {
        request.unlocked_if_claimed(|| owed.hash());
        hashes::accept_hash(request, owed);
    }
    hashes::record_hash(request, backing)
}

pub fn record_hashes_within(request: &mut Request, top: &RelPath) -> io::Result<()> {
    request.hashing.within(top).into_iter().try_for_each(|backing| record_hash(request, backing))
}

/// What the real tree has at `path`, hashed afresh.
pub fn real_version(request: &mut Request, path: &RelPath) -> io::Result<Option<Version>> {
    let tree = &request.shared().tree;
    let size =
        if request.has_claim() { tree.stat(path)?.map_or(0, |stat| stat.stored()) } else { 0 };
    request.slowly(size, || tree.version(path))
}

pub fn held_version(request: &mut Request, id: ObjectId) -> io::Result<Version> {
    let object = request.holding.object(id)?;
    if request.has_claim() && object.known_version().is_none() {
        let (file, writes) = (request.holding.files().open(id)?, object.writes());
        let digest = request.slowly(file.metadata()?.len(), || hash_file(&file))?;
        request.holding.set_digest_unless_written(id, writes, digest);
    }
    request.holding.version(id)
}

/// Makes an object with no name yet. The caller collects it if it never gets one.
pub fn create_object(
    request: &mut Request,
    what: Blueprint,
) -> io::Result<(ObjectId, std::sync::Arc<std::fs::File>)> {
    let size = match what.content {
        Some(content) if request.has_claim() => content.metadata()?.len(),
        _ => 0,
    };
    let unfilled = request.holding.begin_object()?;
    let filled = request.slowly(size, || unfilled.fill(what));
    request.holding.finish_object(unfilled, what, filled)
}
