//! Keeps a held file and the real one together, where an inspector can merge them: inert edits go
//! to the real tree, the host's come to the view, and only the rest waits.

use std::io;

use super::changes::changed;
use super::record;
use super::redundant::drop_if_redundant;
use crate::fs::parts::{Access, Parts, Ruling, ViewId};
use crate::gate::{Content, Grounds, Merged, Mutation, Swap};
use crate::holding::{Backing, Entry, ObjectId, Update};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Inspector, Verdict};
use crate::tree::{Blueprint, Owner};
use crate::version::{Kind, Shape, Side, Version};

/// A real file, or a base.
struct Text {
    content: Vec<u8>,
    version: Version,
}

/// The inspector that would merge a file held by this ruling.
pub fn merger(parts: &Parts, view: ViewId, ruling: &Ruling) -> Option<Inspector> {
    let inspector = parts.views[view].policy().inspect(ruling.rule());
    inspector.filter(|inspector| inspector.merges() && ruling.is(Verdict::Hold))
}

pub fn is_merged(parts: &Parts, side: Side, path: &RelPath) -> bool {
    parts.holding.layer(side).get(path.as_bytes()).is_some_and(|entry| entry.details.merged)
}

pub fn merged_paths(parts: &Parts) -> Vec<(RelPath, Inspector)> {
    let merged = parts.holding.entries().filter(|(_, _, entry)| entry.details.merged);
    merged
        .filter_map(|(_, path, entry)| Some((path.clone(), Inspector::of(&entry.rule)?)))
        .collect()
}

/// Merges what any view holds at `path`. What fails stays held, and is tried again later.
pub fn merge_at(parts: &mut Parts, path: &RelPath) {
    for side in Side::ALL {
        if is_merged(parts, side, path)
            && let Err(error) = merge(parts, side, path)
        {
            log::warn!("{path:?} stays held: {error}");
        }
    }
}

pub fn merge(parts: &mut Parts, side: Side, path: &RelPath) -> io::Result<()> {
    if !parts.claims.block(path, Access::Tidy)
        && let Some(entry) = parts.holding.layer(side).get(path.as_bytes()).cloned()
        && let Some(id) = entry.object
        && let Some(inspector) = ready_merger(parts, side, path, &entry, id)?
    {
        Merging { inspector, side, path, entry, id }.run(parts)?;
    }
    drop_if_redundant(parts, side, path).map(drop)
}

/// The entry's inspector, if the file stands by itself and nobody is writing it.
fn ready_merger(
    parts: &Parts,
    side: Side,
    path: &RelPath,
    entry: &Entry,
    id: ObjectId,
) -> io::Result<Option<Inspector>> {
    let (object, layer, held) =
        (parts.holding.object(id)?, parts.holding.layer(side), Backing::Held(id));
    let is_held = |dir| layer.get(dir).is_some_and(|entry| !entry.details.private);
    let is_alone = object.shape.kind == Kind::File
        && object.names.len() == 1
        && entry.binding().is_none()
        && !path.ancestor_bytes().any(is_held)
        && parts.tree.is_dir(&path.parent());
    if !is_alone
        || parts.hashing.is_owed(held)
        || side == Side::PERSON && parts.overwritten.has(path)
        || parts.views.iter().any(|view| view.has_writer_on(held))
    {
        return Ok(None);
    }
    let inspector = Inspector::of(&entry.rule);
    // A view that has been mounted since may have stricter options.
    for view in parts.views.iter().filter(|view| view.side() == side) {
        if merger(parts, view.id(), &parts.rule(view.id(), path, object.shape)?) != inspector {
            return Ok(None);
        }
    }
    Ok(inspector)
}

/// One merge of one held file.
struct Merging<'a> {
    inspector: Inspector,
    side: Side,
    path: &'a RelPath,
    entry: Entry,
    id: ObjectId,
}

impl Merging<'_> {
    fn run(self, parts: &mut Parts) -> io::Result<()> {
        let Self { inspector, path, .. } = self;
        let Some(held) = parts.holding.files().read(self.id, Inspector::LIMIT)? else {
            return Ok(());
        };
        let Some((base, real)) = self.base_and_real(parts)? else { return Ok(()) };
        let (held_shape, owner) =
            parts.holding.object(self.id).map(|held| (held.shape, held.owner))?;
        let base_content = base.as_ref().map(|base| &base.content[..]);
        let real_text = real.as_ref().map(|real| (real.version.shape(), &real.content[..]));
        let Some((merge, proof)) =
            Merged::prove(inspector, path, base_content, (held_shape, &held), real_text)
        else {
            return Ok(());
        };
        // The real file keeps its mode, and the view follows it unless it has chosen another.
        let real_shape = real_text.map_or(held_shape, |(shape, _)| shape);
        let has_kept_mode = base.is_some_and(|base| base.version.shape() == held_shape);
        let shape = if has_kept_mode { real_shape } else { held_shape };
        let rewrites = merge.held != held || shape != held_shape;
        // Whoever has the view's lock may have read the file, and would write the host's edits away.
        let is_locked = |lock| parts.holding.entries_at(&lock).any(|(_, entry)| !entry.is_gone());
        if rewrites && inspector.lock(path).is_some_and(is_locked) {
            return Ok(());
        }
        if let Some((proof, content)) = proof.zip(merge.real) {
            self.land(parts, proof, real.as_ref(), (&content, real_shape, owner))?;
        }
        let mut next = self.entry.clone();
        next.details.base = merge.base.as_ref().map(|base| Version::of(real_shape, base));
        if next.details.base == self.entry.details.base && !rewrites {
            return Ok(());
        }
        merge.base.iter().try_for_each(|base| parts.store.put_bytes(base).map(drop))?;
        if rewrites {
            let detail = Some("merged with the real file".into());
            let event =
                self.event(parts, Op::Write, Verdict::Hold, Version::of(shape, &merge.held));
            parts.journal.append(&Event { detail, ..event })?;
            next.object =
                Some(parts.holding.create(Blueprint::with_text(shape, owner, &merge.held))?.0);
        }
        let made = next.object;
        let committed = parts.holding.commit(vec![Update::Set(self.side, path.clone(), next)]);
        made.into_iter().for_each(|object| parts.holding.collect(object));
        changed(parts, None, path);
        committed
    }

    /// `None` if either is there but is no file that an inspector could read.
    fn base_and_real(&self, parts: &Parts) -> io::Result<Option<(Option<Text>, Option<Text>)>> {
        let real = match parts.tree.stat(self.path)?.map(|stat| stat.shape) {
            None => None,
            Some(shape) => match parts.tree.read(self.path, Inspector::LIMIT)? {
                Some(content) if shape.kind == Kind::File => {
                    Some(Text { version: Version::of(shape, &content), content })
                }
                _ => return Ok(None),
            },
        };
        let Some(version) = self.entry.details.base else { return Ok(Some((None, real))) };
        let saved = parts.store.read(version, Inspector::LIMIT);
        Ok(saved.map(|content| (Some(Text { content, version }), real)))
    }

    fn land(
        &self,
        parts: &mut Parts,
        proof: Merged,
        real: Option<&Text>,
        (content, shape, owner): (&[u8], Shape, Owner),
    ) -> io::Result<()> {
        let (path, lock) = (self.path, self.inspector.lock(self.path));
        let old_content = real.map(|real| &real.content[..]);
        if self.inspector == Inspector::GitConfig {
            crate::git::remote::note_added(old_content.unwrap_or_default(), content)?;
        }
        if let Some(lock) = &lock {
            parts.gate.remove_own_lock(lock)?;
            if parts.tree.stat(lock)?.is_some() {
                return Err(io::Error::other(format!("the host has {lock}")));
            }
        }
        old_content
            .into_iter()
            .chain([content])
            .try_for_each(|text| parts.store.put_bytes(text).map(drop))?;
        let (old, new) = (real.map(|real| real.version), Version::of(shape, content));
        let process = self.entry.details.process.clone();
        let event = Event { old, process, ..self.event(parts, Op::Land, Verdict::Pass, new) };
        let swap = Swap { path, from: old, to: Some(new), content: Content::Bytes(content), owner };
        let mutation = Mutation::Swap { swap, lock: lock.as_ref() };
        record::real(parts, &event, mutation, &[Grounds::Merged(proof)]).map(drop)
    }

    fn event(&self, parts: &Parts, op: Op, verdict: Verdict, new: Version) -> Event {
        Event {
            op,
            path: Some(self.path.clone()),
            verdict: Some(verdict),
            rule: Some(self.entry.rule.id.clone()),
            mode: Some(new.mode),
            view: Some(self.side),
            run: parts.views.run_of_side(self.side),
            ..Event::default()
        }
        .with_content(new)
    }
}
