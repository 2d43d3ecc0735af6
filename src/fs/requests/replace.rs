//! Saves each version that somebody else wrote or a savepoint has, before a view replaces or removes it.

use std::io;

use rustix::io::Errno;

use super::request::Request;
use super::slow;
use crate::fs::parts::{LARGE_FILE, Parts, Ruling, ViewId};
use crate::fs::steps::record;
use crate::gate::{Applied, Mutation};
use crate::journal::Event;
use crate::path::RelPath;
use crate::store::Want;
use crate::tree::Stat;
use crate::version::{Kind, Version};

/// How often a file is saved again because the host wrote it during the save. After that the
/// operation goes ahead, or a view could never remove a log that the host keeps appending to.
const RETRIES: usize = 3;

/// Saves what the real tree has at the first ruling's path, then records `intent` and has the gate
/// replace or remove it. `mutation` is told what is there. Also returns the attributes of that.
pub fn replacing<'m>(
    request: &mut Request,
    rulings: &[&Ruling],
    mut intent: Event,
    mutation: impl Fn(Option<Stat>) -> Mutation<'m>,
) -> io::Result<(Applied, Option<Stat>)> {
    let path = rulings[0].path();
    // What was written under this name so far belongs before `intent` on the record.
    slow::record_hashes_within(request, path)?;
    let mut retries = RETRIES;
    loop {
        let stat = save_old(request, rulings[0], &mut intent)?;
        let grounds = request.grounds(rulings.iter().copied())?;
        let saved = (retries > 0).then_some(stat);
        let result = record::real_unless_changed(request, &intent, mutation(stat), &grounds, saved);
        let is_stale =
            result.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::STALE));
        if !is_stale || retries == 0 || request.tree.expect(path, stat.as_ref()).is_ok() {
            return result.map(|applied| (applied, stat));
        }
        retries -= 1;
    }
}

/// Whether `want` is reason enough to save the file. A savepoint that no person asked for neither copies a
/// large file, nor has a write refused at the size limit.
pub fn must_save(parts: &mut Parts, want: Want, stat: &Stat) -> bool {
    match want {
        Want::No => false,
        Want::IfSmall => stat.stored() <= LARGE_FILE && !parts.limit.is_reached(),
        Want::Always | Want::Theirs => true,
    }
}

/// Returns the path's attributes. If its version has to be saved, that becomes the intent's `old`.
fn save_old(
    request: &mut Request,
    ruling: &Ruling,
    intent: &mut Event,
) -> io::Result<Option<Stat>> {
    (intent.old, intent.own) = (None, false);
    let (path, store) = (ruling.path(), &request.shared().store);
    let Some(mut stat) = request.tree.stat(path)? else { return Ok(None) };
    let written = &request.views[request.view()].written;
    let want = written.want(&stat, intent.jail);
    intent.extends.take_if(|_| !written.is_own(&stat));
    if intent.extends.is_some() || !must_save(request, want, &stat) {
        return Ok(Some(stat));
    }
    let version = match stat.shape.kind {
        Kind::File => {
            record::take_room(request, Some(path), stat.stored())?;
            let file = request.gate.open_despite_mode(ruling.pass().ok_or(Errno::PERM)?)?;
            stat = Stat::of(&file)?;
            let (hash, size) = request.slowly(stat.stored(), || store.put(&file))?;
            Version::new(stat.shape, size, hash)
        }
        Kind::Symlink => {
            let target = request.tree.read_link(path)?;
            store.put_bytes(&target)?;
            Version::of(stat.shape, &target)
        }
        _ => Version::of(stat.shape, b""),
    };
    (intent.old, intent.own) = (Some(version), want != Want::Theirs);
    Ok(Some(stat))
}

/// The view has changed the times of the file that had `before` and is now at `path`, but not its
/// content. If it was the view's own, it stays so.
pub fn note_touched(parts: &mut Parts, view: ViewId, before: &Stat, path: &RelPath) {
    if parts.views.has_left(view, before)
        && let Ok(Some(now)) = parts.tree.stat_quickly(path)
        && (now.id, now.size) == (before.id, before.size)
    {
        parts.views[view].written.note_touched(&now);
    }
}
