//! Records the hash of what was written.

use std::io;

use super::changes::changed;
use super::gather::gather;
use crate::fs::parts::{NodeId, OwedHash, Parts, ViewId};
use crate::git::Unseen;
use crate::holding::Backing;
use crate::journal::Event;
use crate::path::RelPath;
use crate::policy::Verdict;

/// Records the file's content as it is now, if it has been written since the last time.
pub fn record_hash(parts: &mut Parts, backing: Backing) -> io::Result<()> {
    let Parts { hashing, views, journal, notifier, unseen, holding, .. } = parts;
    let is_untouched = |view, stat: &_| !backing.is_real() || views.has_left(view, stat);
    let record = |record: &Event| {
        // A file stays held when the rules come to call its path private.
        if backing.object().is_some_and(|object| holding.is_held(object)) {
            journal.append(record)?;
        } else {
            gather(journal, &**notifier, record)?;
        }
        note_if_passed(unseen, record)
    };
    let Some(recorded) = hashing.pay(backing, &is_untouched, record)? else { return Ok(()) };
    match (backing, parts.views.get_mut(recorded.view)) {
        (Backing::Held(object), _) => parts.holding.set_digest(object, recorded.digest),
        (Backing::Real(file), Some(view)) => view.written.note_digest(file, recorded.digest),
        _ => {}
    }
    recorded.path.iter().for_each(|path| changed(parts, Some(recorded.view), path));
    Ok(())
}

/// In a view that does not hear of closes, another program begins to write or the file is being
/// truncated. What it has so far gets a record of its own, unless that means reading much.
pub fn end_earlier_writing(parts: &mut Parts, view: ViewId, id: NodeId) -> io::Result<()> {
    let backing = parts.views[view].nodes.get(id)?.backing;
    if !parts.views[view].hears_opens() && parts.hashing.is_cheap(backing) {
        record_hash(parts, backing)?;
    }
    Ok(())
}

/// For the files at and beneath `top`, before they change their names.
pub fn record_hashes_within(parts: &mut Parts, top: &RelPath) -> io::Result<()> {
    parts.hashing.within(top).into_iter().try_for_each(|backing| record_hash(parts, backing))
}

/// Takes in a hash from outside the lock. False if it is out of date.
pub fn accept_hash(parts: &mut Parts, owed: OwedHash) -> bool {
    let (Parts { hashing, views, .. }, backing) = (parts, owed.backing());
    hashing.accept(owed, &|view, stat| !backing.is_real() || views.has_left(view, stat))
}

/// Remembers content that reaches the host with nobody looking at it. Call it with each record of a
/// view's write that has the content's hash.
pub fn note_if_passed(unseen: &Unseen, event: &Event) -> io::Result<()> {
    // A landing with a proof in its detail is of content that the host's commits have.
    let has_passed = event.verdict == Some(Verdict::Pass) && event.detail.is_none();
    match event.content_hash() {
        Some(hash) if has_passed => unseen.note_passed(&[hash]),
        _ => Ok(()),
    }
}
