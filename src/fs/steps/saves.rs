//! Merges an editor's save of a gated file with its earlier ones, which it could not read. A save
//! that cannot be merged goes on the shelf, and is an alternative in the queue.

use std::io;

use super::changes::changed;
use crate::content::ContentChange;
use crate::fs::parts::{Access, Earlier, Parts};
use crate::holding::{Backing, Entry, ObjectId, Shelved, Update};
use crate::journal::{Event, Op, Process};
use crate::path::RelPath;
use crate::policy::{Inspector, Verdict};
use crate::text::merge;
use crate::tree::{Alteration, When};
use crate::version::{Kind, Shape, Side, Version};

/// An editor that saves as one types would otherwise fill the queue. Older ones stay in the store.
const MOST_SHELVED: usize = 3;

pub fn is_git(process: Option<&Process>) -> bool {
    process.is_some_and(Process::is_git)
}

/// Whether what `side` has at `path` must stay in the queue for the sake of another save.
pub fn has_other_saves(parts: &Parts, side: Side, path: &RelPath) -> bool {
    side == Side::PERSON
        && (parts.overwritten.has(path) || parts.shelf.saves_of(path).next().is_some())
}

/// A save of `path` may be complete. While it has a writer or a claim, this does nothing.
pub fn finish(parts: &mut Parts, path: &RelPath) -> io::Result<()> {
    let entry = parts.overlay(Side::PERSON).own_entry(path).filter(|entry| entry.waits()).cloned();
    let object = entry.as_ref().and_then(|entry| entry.object);
    let is_being_written = object.map(Backing::Held).is_some_and(|held| {
        parts.hashing.is_owed(held) || parts.views.iter().any(|view| view.has_writer_on(held))
    });
    if is_being_written || parts.claims.block(path, Access::Tidy) {
        return Ok(());
    }
    let shelved = Vec::from_iter(parts.shelf.saves_of(path).cloned());
    let overwritten = parts.overwritten.take(path);
    let mut left = shelved.clone();
    left.extend(overwritten.iter().map(|earlier| earlier.save.clone()));
    let merged = match entry.zip(object) {
        Some((entry, object)) => note_writer(parts, path, &entry, overwritten.last())
            .and_then(|()| merge_into(parts, (path, &entry, object), &mut left)),
        None => Ok(()),
    };
    let versions = |saves: &[Shelved]| Vec::from_iter(saves.iter().map(|save| save.version));
    if versions(&left) != versions(&shelved) {
        left.drain(..left.len().saturating_sub(MOST_SHELVED.max(shelved.len())));
        parts.shelf.update(|one| one.is_save && one.path == *path, left)?;
        parts.epoch.advance();
    }
    merged
}

/// The entry names whoever last put their own work into it. Git replaces only what is all git's.
fn note_writer(
    parts: &mut Parts,
    path: &RelPath,
    entry: &Entry,
    earlier: Option<&Earlier>,
) -> io::Result<()> {
    let Some(Earlier { save, replaced_by }) = earlier else { return Ok(()) };
    let process =
        if replaced_by.is_git() { save.process.clone() } else { Some(replaced_by.clone()) };
    if process == entry.details.process {
        return Ok(());
    }
    let mut entry = entry.clone();
    entry.details.ancestry = process.as_ref().map(|process| process.ancestry.clone());
    entry.details.process = process;
    parts.holding.commit(vec![Update::Set(Side::PERSON, path.clone(), entry)])
}

/// Merges what it can of `saves` into the held file, and leaves the others in `saves`.
fn merge_into(
    parts: &mut Parts,
    (path, entry, object): (&RelPath, &Entry, ObjectId),
    saves: &mut Vec<Shelved>,
) -> io::Result<()> {
    let later = parts.holding.version(object)?;
    saves.retain(|save| save.version != later);
    if saves.is_empty() || later.kind != Kind::File {
        return Ok(());
    }
    let Some(base) = base_text(parts, path, entry.details.base) else { return Ok(()) };
    let Some(saved) = parts.holding.files().read(object, merge::LIMIT)? else { return Ok(()) };
    let (mut text, mut mode, mut left) = (saved.clone(), later.mode, Vec::new());
    for save in saves.iter().rev() {
        let earlier = parts
            .store
            .read(save.version, merge::LIMIT)
            .filter(|_| save.base == entry.details.base);
        match earlier.and_then(|earlier| merge_texts(path, entry, &base, &earlier, &text)) {
            Some(merged) => (text, mode) = (merged, merge_modes(save, mode)),
            None => left.insert(0, save.clone()),
        }
    }
    if text != saved || mode != later.mode {
        // The save as the editor made it can be brought back too.
        parts.store.put_bytes(&saved)?;
        rewrite(parts, (path, entry, object), &text, Shape { mode, ..later.shape() })?;
    }
    *saves = left;
    Ok(())
}

fn merge_texts(
    path: &RelPath,
    entry: &Entry,
    base: &[u8],
    earlier: &[u8],
    later: &[u8],
) -> Option<Vec<u8>> {
    let by_inspector = || {
        let merge = Inspector::of(&entry.rule)?.merge(path, Some(base), earlier, Some(later))?;
        (merge.base == merge.real).then_some(merge.held)
    };
    merge::saves(base, earlier, later).or_else(by_inspector)
}

/// An editor that saves by renaming copies the mode that it sees, which lacks a held `chmod`.
fn merge_modes(earlier: &Shelved, later: u32) -> u32 {
    let seen = earlier.base.map_or(earlier.version.mode & !0o111, |base| base.mode);
    if later == seen { earlier.version.mode } else { later }
}

/// What the editor could read when it made both saves.
fn base_text(parts: &Parts, path: &RelPath, base: Option<Version>) -> Option<Vec<u8>> {
    let Some(base) = base else { return Some(Vec::new()) };
    let real = parts.tree.read(path, merge::LIMIT).ok().flatten();
    real.filter(|real| blake3::hash(real) == base.blake3)
        .or_else(|| parts.store.read(base, merge::LIMIT))
}

/// Changes the held file in place and keeps its time, or the editor would take it for a new one.
fn rewrite(
    parts: &mut Parts,
    (path, entry, object): (&RelPath, &Entry, ObjectId),
    text: &[u8],
    shape: Shape,
) -> io::Result<()> {
    let view = parts.views.iter().find(|view| view.side() == Side::PERSON);
    let (origin, event) = (view.map(|view| view.id()), view.map(|view| view.event(Op::Write)));
    let event = Event {
        op: Op::Write,
        path: Some(path.clone()),
        view: Some(Side::PERSON),
        verdict: Some(Verdict::Hold),
        rule: Some(entry.rule.id.clone()),
        mode: Some(shape.mode),
        detail: Some("merged with an earlier save".into()),
        ..event.unwrap_or_default()
    };
    parts.journal.append(&event.with_content(Version::of(shape, text)))?;
    let (file, mtime) = (parts.holding.file(object)?, parts.holding.stat(object)?.mtime);
    parts.holding.forget_digest(object);
    ContentChange::WriteAt(0, text).apply(&file)?;
    ContentChange::Resize(text.len() as u64).apply(&file)?;
    let times = Alteration::Times { atime: When::Unchanged, mtime: When::At(mtime) };
    parts.holding.alter(object, times)?;
    parts.holding.alter(object, Alteration::Mode(shape.mode))?;
    changed(parts, origin, path);
    Ok(())
}
