//! Changing a file's content. A descriptor carries no lasting right: each write is checked against
//! where the file is now.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, ReadWriteFlags};

use super::gate::Ruling;
use super::locks::Locks;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place, present};
use super::target::Target;
use super::{Caller, Core, Notice, ViewId};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Stat;

/// How often a log or a large database is saved while it stays open. If the host writes it too, it
/// would otherwise be copied for each line or transaction.
const MOST_SAVES_OF_SHARED: usize = 8;
const LARGE_DATABASE: u64 = 1 << 20;

/// What a change does to the content that a file has.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Empties,
    Edits,
    Appends,
}

impl Effect {
    /// The size of a file of `before` bytes, once `len` more have gone to `offset`.
    fn size_after(self, before: u64, offset: u64, len: u64) -> u64 {
        if self == Self::Appends { before + len } else { before.max(offset + len) }
    }

    /// Whether it builds on what others wrote: an append destroys nothing, and a program that takes
    /// locks has been shown their writes.
    fn cooperates(self, locks: &Locks, size: u64) -> bool {
        match self {
            Self::Empties => false,
            Self::Edits => locks.hands_over() && size > LARGE_DATABASE,
            Self::Appends => true,
        }
    }
}

/// Leave to write to a file, good until a name changes.
#[derive(Clone)]
pub struct Grant {
    pub file: Arc<File>,
    pub backing: Backing,
    path: Option<RelPath>,
    nlink: u32,
    epoch: u64,
}

impl Core {
    /// The file that a write to the node goes to, with the intent on record and anybody else's
    /// version saved.
    fn writable(&mut self, caller: &Caller, id: NodeId, effect: Effect) -> io::Result<Grant> {
        let view = caller.view;
        let before =
            self.views[view].nodes.get(id)?.open.as_ref().and_then(|open| open.grant.clone());
        if let Some(grant) = &before
            && self.still_holds(view, id, grant, effect)
        {
            return Ok(grant.clone());
        }

        if before.is_none() {
            self.spare_descriptor()?;
        }
        let verdicts = self.rule_node(caller, id, Op::Open, None)?;
        let ruling = verdicts.rulings.first();
        let keeps_content = effect != Effect::Empties;
        let open = |core: &mut Self| match core.prepare(caller, id, &verdicts, keeps_content)? {
            Target::Held(object, file) => Ok((file, core.holding.stat(object)?)),
            Target::Real(permit) => {
                let there = Backing::Real(present(core.tree.stat(permit.path())?)?.id);
                let reusable =
                    before.clone().filter(|old| old.backing == there).map(|old| old.file);
                let file =
                    reusable.map_or_else(|| core.tree.open_to_write(&permit).map(Arc::new), Ok)?;
                // The host may have put another file there since the verdict.
                let now = Stat::of(&file)?;
                let same = Backing::Real(now.id) == core.views[view].nodes.get(id)?.backing;
                same.then_some((file, now)).ok_or(Errno::STALE.into())
            }
        };
        let found = verdicts.found;
        let in_place =
            found.place != Place::Real || ruling.is_some_and(|first| first.is(Verdict::Pass));
        let is_announced = in_place && self.goes_on_writing(view, id, found, effect);
        let (file, stat) = match ruling {
            Some(ruling) if !is_announced => {
                let links = verdicts.links();
                let intent = Event { links, ..self.event(caller, Op::Open, ruling) };
                match ruling.permit() {
                    Some(permit) => {
                        self.note_takeover(view, id, &found.stat)?;
                        self.replacing(view, &permit, intent, |core, saved| {
                            let (file, stat) = open(core)?;
                            // Only the version that was saved may count as the view's own.
                            let as_saved = saved.stat.filter(|saved| saved.id == stat.id);
                            core.note_written(view, &as_saved.unwrap_or(stat));
                            Ok((file, stat))
                        })?
                    }
                    None => self.recorded(&intent, open)?,
                }
            }
            _ => open(self)?,
        };
        let grant = self.grant(caller, id, ruling.cloned(), file, stat)?;
        if let Some(dirty) = self.dirty.get_mut(&grant.backing).filter(|_| ruling.is_some()) {
            dirty.also_named(verdicts.links());
        }
        Ok(grant)
    }

    /// Whether a write may use `grant` with no new verdict, record or save.
    fn still_holds(&mut self, view: ViewId, id: NodeId, grant: &Grant, effect: Effect) -> bool {
        if grant.epoch != self.epoch {
            return false;
        }
        match (grant.backing, &grant.path) {
            (_, None) => true,
            (Backing::Real(file), Some(path)) => match self.tree.stat(path) {
                Ok(Some(stat)) if (stat.id, stat.nlink) == (file, grant.nlink) => {
                    self.goes_on_writing(view, id, Found { stat, place: Place::Real }, effect)
                }
                _ => false,
            },
            (held, _) => self.dirty.contains_key(&held),
        }
    }

    /// Whether the view has announced its writing of `found`, and nothing in it needs saving.
    fn goes_on_writing(&mut self, view: ViewId, id: NodeId, found: Found, effect: Effect) -> bool {
        let is_own = found.place != Place::Real || self.is_own(view, &found.stat);
        let Some(dirty) = self.dirty.get_mut(&found.backing()).filter(|dirty| dirty.view == view)
        else {
            return false;
        };
        if is_own {
            return true;
        }
        let open = self.views[view].nodes.get(id).ok().and_then(|node| node.open.as_ref());
        let shares = open.is_some_and(|open| {
            open.takeovers >= MOST_SAVES_OF_SHARED
                && effect.cooperates(&open.locks, found.stat.size)
        });
        if shares {
            dirty.share();
            self.drop_outdated_pages(view, id, &found.stat);
        }
        shares
    }

    /// The view is about to write to a real file, which somebody else may have written last.
    fn note_takeover(&mut self, view: ViewId, id: NodeId, stat: &Stat) -> io::Result<()> {
        if !self.is_own(view, stat) {
            if let Some(open) = &mut self.views[view].nodes.get_mut(id)?.open {
                open.takeovers += 1;
            }
            self.drop_outdated_pages(view, id, stat);
            self.seal(Backing::Real(stat.id))?;
        }
        Ok(())
    }

    /// Once the view has written too, the watcher's report of another's write would look like no news.
    fn drop_outdated_pages(&mut self, view: ViewId, id: NodeId, stat: &Stat) {
        let Ok(node) = self.views[view].nodes.get_mut(id) else { return };
        if node.cached.unwrap_or(node.last.stamp()) != stat.stamp() {
            node.cached = None;
            self.notify(view, Notice::Inode(id));
        }
    }

    /// Lets the node's writers write to `file`, which has the attributes `stat`.
    pub(super) fn grant(
        &mut self,
        caller: &Caller,
        id: NodeId,
        ruling: Option<Ruling>,
        file: Arc<File>,
        stat: Stat,
    ) -> io::Result<Grant> {
        let backing = match crate::holding::Holding::object_of(stat.id) {
            Some(object) => Backing::Held(object),
            None => Backing::Real(stat.id),
        };
        if let Some(ruling) = &ruling {
            self.mark_dirty(caller, ruling, backing, file.clone(), &stat);
        }
        let grant = Grant {
            file,
            backing,
            path: ruling.map(|it| it.path),
            nlink: stat.nlink,
            epoch: self.epoch,
        };
        if let Some(open) = &mut self.views[caller.view].nodes.get_mut(id)?.open {
            open.grant = Some(grant.clone());
        }
        Ok(grant)
    }

    /// Runs `change` on the node's file. It returns the offset at which it wrote `data`, if that is
    /// all that it did. After a success `done` is called, before `data` is hashed.
    fn change_content(
        &mut self,
        caller: &Caller,
        id: NodeId,
        effect: Effect,
        change: impl FnOnce(&File) -> io::Result<Option<u64>>,
        data: &[u8],
        done: impl FnOnce(),
    ) -> io::Result<Backing> {
        let Grant { file, backing, path, .. } = self.writable(caller, id, effect)?;
        if let Backing::Held(object) = backing {
            self.claim_room(path.as_ref(), data.len() as u64)?;
            self.holding.set_digest(object, None);
        }
        let changed = change(&file);
        // Once the writer goes on, it can prompt a write by the host, which must not count as ours.
        let now = Stat::of(&file)?;
        if changed.is_ok() {
            done();
        }
        if let Some(dirty) = self.dirty.get_mut(&backing) {
            let offset = changed.as_ref().ok().copied().flatten();
            dirty.wrote(offset, data, now.size);
            // The times cannot show a write by the host that came during ours, but the size may.
            if let Some((offset, before)) = offset.zip(self.views[caller.view].written.get(&now.id))
                && effect.size_after(before.size(), offset, data.len() as u64) != now.size
                && matches!(backing, Backing::Real(_))
            {
                dirty.share();
            }
            if matches!(backing, Backing::Real(_)) && !dirty.is_shared() {
                self.note_written(caller.view, &now);
            }
        }
        let node = self.views[caller.view].nodes.get_mut(id)?;
        if node.backing == backing {
            let was_cached = node.cached == Some(node.last.stamp());
            node.last = Stat { id: node.last.id, shape: node.last.shape, ..now };
            (node.own, node.times) = (true, None);
            let through_pages =
                node.open.as_ref().is_some_and(|open| open.page_writers == open.writers);
            node.cached = (was_cached && through_pages).then(|| now.stamp());
        }
        changed.map(|_| backing)
    }

    fn writer(&self, view: ViewId, handle: u64) -> io::Result<(Caller, NodeId)> {
        let (handle, _) = self.handle(view, handle)?;
        Ok((handle.writer.clone().ok_or(Errno::BADF)?, handle.node))
    }

    /// Writes at `offset`, or at the end if there is none. It calls `written` once the file has the
    /// data, so that the writer can go on while that is hashed.
    pub fn write(
        &mut self,
        view: ViewId,
        handle: u64,
        offset: Option<u64>,
        data: &[u8],
        written: impl FnOnce(),
    ) -> io::Result<()> {
        self.refuse_stand_in_data((view, handle), offset, data)?;
        let write = |core: &mut Self| core.write_data(view, handle, offset, data, written);
        self.guarding_sheet((view, handle), offset, data, write)
    }

    /// Makes `data` the whole content of a file that is open for writing.
    pub(super) fn rewrite(&mut self, view: ViewId, handle: u64, data: &[u8]) -> io::Result<()> {
        let (caller, id) = self.writer(view, handle)?;
        self.resize(&caller, id, 0)?;
        self.write_data(view, handle, Some(0), data, || ())
    }

    fn write_data(
        &mut self,
        view: ViewId,
        handle: u64,
        offset: Option<u64>,
        data: &[u8],
        written: impl FnOnce(),
    ) -> io::Result<()> {
        let (caller, id) = self.writer(view, handle)?;
        let write = |file: &File| match offset {
            Some(offset) => file.write_all_at(data, offset).map(|()| Some(offset)),
            None => append(file, data).map(Some),
        };
        let effect = if offset.is_some() { Effect::Edits } else { Effect::Appends };
        self.change_content(&caller, id, effect, write, data, written)?;
        // Older kernels leave other readers' pages alone after a direct write.
        let (handle, open) = self.handle(view, handle)?;
        if handle.direct && open.handles > open.writers - open.page_writers {
            self.notify(view, Notice::Inode(id));
        }
        Ok(())
    }

    pub fn fallocate(
        &mut self,
        view: ViewId,
        handle: u64,
        mode: FallocateFlags,
        offset: u64,
        len: u64,
    ) -> io::Result<()> {
        let (caller, id) = self.writer(view, handle)?;
        let Grant { backing, path, .. } = self.writable(&caller, id, Effect::Edits)?;
        if matches!(backing, Backing::Held(_)) && !mode.contains(FallocateFlags::PUNCH_HOLE) {
            self.claim_all_room(path.as_ref(), len)?;
        }
        let allocate =
            |file: &File| Ok(rustix::fs::fallocate(file, mode, offset, len).map(|()| None)?);
        self.change_content(&caller, id, Effect::Edits, allocate, &[], || ()).map(drop)
    }

    fn resize(&mut self, caller: &Caller, id: NodeId, size: u64) -> io::Result<Backing> {
        let effect = if size > 0 { Effect::Edits } else { Effect::Empties };
        let resize = |file: &File| file.set_len(size).map(|()| None);
        self.change_content(caller, id, effect, resize, &[], || ())
    }

    pub(super) fn truncate(&mut self, caller: &Caller, id: NodeId, size: u64) -> io::Result<()> {
        let sheet = if size == 0 { self.sheet_content(caller.view, id) } else { None };
        let backing = self.resize(caller, id, size)?;
        self.sheet_emptied(backing, sheet);
        if !self.views[caller.view].nodes.get(id)?.has_writers() {
            self.closed(backing);
        }
        Ok(())
    }
}

/// The kernel's idea of the end is out of date if the host appends too. Returns where it wrote.
fn append(file: &File, data: &[u8]) -> io::Result<u64> {
    let mut rest = data;
    while !rest.is_empty() {
        rest =
            &rest[rustix::io::pwritev2(file, &[IoSlice::new(rest)], 0, ReadWriteFlags::APPEND)?..];
    }
    Ok(file.metadata()?.len().saturating_sub(data.len() as u64))
}
