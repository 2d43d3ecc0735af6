//! Keeps a person's held save before their editor replaces it. The editor cannot read that save, so
//! the next one may lack its edit. `steps/saves.rs` merges the two.

use std::io;

use super::request::Request;
use super::slow;
use crate::content::ContentChange;
use crate::fs::parts::{Caller, Earlier, LARGE_FILE};
use crate::fs::steps::record;
use crate::fs::steps::saves::is_git;
use crate::holding::{Backing, Entry, ObjectId, Shelved};
use crate::path::RelPath;
use crate::version::{Kind, Side, Version};

/// A writer is about to make its first change to the file at `path`.
pub fn before_write(
    request: &mut Request,
    caller: &Caller,
    path: &RelPath,
    change: &ContentChange,
) -> io::Result<()> {
    let Some((entry, object)) = held_save(request, path) else { return Ok(()) };
    // An append destroys nothing. After git's write it must still be noted, as the person's work.
    if matches!(change, ContentChange::Append(_)) && !is_git(entry.details.process.as_deref()) {
        return Ok(());
    }
    let earlier = keep(request, caller, path, entry, object)?;
    earlier.into_iter().for_each(|earlier| request.overwritten.note(earlier));
    Ok(())
}

pub fn before_unlink(request: &mut Request, caller: &Caller, path: &RelPath) -> io::Result<()> {
    before_removal(request, caller, path, None)
}

pub fn before_rename(
    request: &mut Request,
    caller: &Caller,
    from: &RelPath,
    to: &RelPath,
) -> io::Result<()> {
    if let Some((entry, object)) = held_save(request, to) {
        let earlier = keep(request, caller, to, entry, object)?;
        earlier.into_iter().for_each(|earlier| request.overwritten.note(earlier));
    }
    before_removal(request, caller, from, Some(to))
}

/// Git saves by removing the file and making it again, and vim by renaming it to a backup.
fn before_removal(
    request: &mut Request,
    caller: &Caller,
    path: &RelPath,
    new_name: Option<&RelPath>,
) -> io::Result<()> {
    let Some((entry, object)) = held_save(request, path) else { return Ok(()) };
    // Any other new file may be a temporary one, whose next use has nothing to do with this one.
    let is_backed_up = new_name.is_some_and(|name| name.as_bytes().starts_with(path.as_bytes()));
    // Git takes a person's new file for an ignored one, and checks another out over it.
    let is_checked_out_over = caller.process.is_git() && !is_git(entry.details.process.as_deref());
    if entry.details.base.is_none() && !is_backed_up && !is_checked_out_over
        || request.holding.stat(object)?.stored() > LARGE_FILE
    {
        return Ok(());
    }
    let earlier = keep(request, caller, path, entry, object)?;
    earlier.into_iter().for_each(|earlier| request.overwritten.note_removed(earlier));
    Ok(())
}

/// The file that the person's view holds at `path`, if this request is from that view.
fn held_save(request: &Request, path: &RelPath) -> Option<(Entry, ObjectId)> {
    if request.side(request.view()) != Side::PERSON {
        return None;
    }
    let entry = request.overlay(Side::PERSON).own_entry(path)?;
    let is_file = request.holding.object(entry.object?).ok()?.shape.kind == Kind::File;
    (is_file && entry.waits()).then_some((entry.clone(), entry.object?))
}

/// Puts the save into the store. Returns it if a later one has to be merged with it.
fn keep(
    request: &mut Request,
    caller: &Caller,
    path: &RelPath,
    Entry { rule, details, .. }: Entry,
    object: ObjectId,
) -> io::Result<Option<Earlier>> {
    let stat = request.holding.stat(object)?;
    if stat.size == 0 {
        return Ok(None);
    }
    slow::record_hash(request, Backing::Held(object))?;
    let known = request.holding.object(object)?.known_version();
    if !known.is_some_and(|known| request.store.has(&known.blake3, known.size)) {
        record::take_room(request, Some(path), stat.stored())?;
    }
    let (store, file) = (&request.shared().store, request.holding.files().open(object)?);
    let (hash, size) = request.slowly(stat.stored(), || store.put(&file))?;
    let version = Version::new(stat.shape, size, hash);
    request.unflushed.add(&version);

    let could_read_it = !request.overlay(Side::PERSON).must_not_read(Backing::Held(object));
    // Git writes whole versions from its commits, and has the earlier one there too.
    let is_checkout =
        is_git(details.process.as_deref()) && caller.process.is_git() && !path.is_in_git();
    if could_read_it || is_checkout {
        return Ok(None);
    }
    let save = Shelved {
        path: path.clone(),
        base: details.base,
        version,
        rule,
        process: details.process,
        is_save: true,
    };
    Ok(Some(Earlier { save, replaced_by: caller.process.clone() }))
}
