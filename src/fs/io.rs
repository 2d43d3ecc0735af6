//! Changing a file's content. A descriptor carries no lasting right: each write is checked against
//! where the file is now.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, ReadWriteFlags};

use super::gate::Ruling;
use super::nodes::{Backing, NodeId};
use super::resolve::{Place, present};
use super::target::Target;
use super::{Caller, Core, Notice, ViewId};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Stat;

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
    /// The file that a write to the node goes to, with the intent on record.
    fn writable(&mut self, caller: &Caller, id: NodeId, content: bool) -> io::Result<Grant> {
        let view = caller.view;
        let before =
            self.views[view].nodes.get(id)?.open.as_ref().and_then(|open| open.grant.clone());
        let unchanged = |grant: &Grant| match (grant.backing, &grant.path) {
            (Backing::Real(file), Some(path)) => self
                .tree
                .stat(path)
                .is_ok_and(|now| now.is_some_and(|now| (now.id, now.nlink) == (file, grant.nlink))),
            _ => true,
        };
        let recorded =
            |grant: &Grant| grant.path.is_none() || self.dirty.contains_key(&grant.backing);
        if let Some(grant) =
            before.clone().filter(|it| it.epoch == self.epoch && recorded(it) && unchanged(it))
        {
            return Ok(grant);
        }

        if before.is_none() {
            self.spare_descriptor()?;
        }
        let verdicts = self.rule_node(caller, id, Op::Open, None)?;
        let ruling = verdicts.rulings.first();
        let open = |core: &mut Self| match core.prepare(caller, id, &verdicts, content)? {
            Target::Held(object, file) => Ok((file, core.holding.stat(object)?)),
            Target::Real(permit) => {
                let now = present(core.tree.stat(permit.path())?)?;
                let reusable =
                    before.filter(|it| it.backing == Backing::Real(now.id)).map(|it| it.file);
                let file =
                    reusable.map_or_else(|| core.tree.open_to_write(&permit).map(Arc::new), Ok)?;
                // The host may have put another file there since the verdict.
                let same =
                    Backing::Real(Stat::of(&file)?.id) == core.views[view].nodes.get(id)?.backing;
                same.then_some((file, now)).ok_or(Errno::STALE.into())
            }
        };
        let in_place = |it: &Ruling| it.is(Verdict::Pass) || verdicts.found.place != Place::Real;
        let announced = |it: &Ruling| {
            let by_this_run =
                self.dirty.get(&verdicts.found.backing()).is_some_and(|dirty| dirty.view == view);
            in_place(it) && by_this_run
        };
        let (file, stat) = match ruling.filter(|it| !announced(it)) {
            None => open(self)?,
            Some(ruling) => {
                let old = ruling
                    .permit()
                    .map(|permit| self.save_old(view, &permit))
                    .transpose()?
                    .flatten();
                let links = verdicts.links();
                self.recorded(&Event { old, links, ..self.event(caller, Op::Open, ruling) }, open)?
            }
        };
        let grant = self.grant(caller, id, ruling.cloned(), file, stat)?;
        if let Some(dirty) = self.dirty.get_mut(&grant.backing).filter(|_| ruling.is_some()) {
            dirty.also_named(verdicts.links());
        }
        Ok(grant)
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
    /// all that it did.
    fn change_content(
        &mut self,
        caller: &Caller,
        id: NodeId,
        content: bool,
        change: impl FnOnce(&File) -> io::Result<Option<u64>>,
        data: &[u8],
    ) -> io::Result<Backing> {
        let Grant { file, backing, path, .. } = self.writable(caller, id, content)?;
        if let Backing::Held(object) = backing {
            self.claim_room(path.as_ref(), data.len() as u64)?;
            self.holding.set_digest(object, None);
        }
        let changed = change(&file);
        let now = Stat::of(&file)?;
        if let Some(dirty) = self.dirty.get_mut(&backing) {
            dirty.wrote(changed.as_ref().ok().copied().flatten(), data, now.size);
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
        let (caller, id) = self.writer(view, handle)?;
        let write = |file: &File| match offset {
            Some(offset) => file.write_all_at(data, offset).map(|()| Some(offset)),
            None => append(file, data).map(Some),
        };
        let write = |file: &File| write(file).inspect(|_| written());
        self.change_content(&caller, id, true, write, data)?;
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
        let Grant { backing, path, .. } = self.writable(&caller, id, true)?;
        if matches!(backing, Backing::Held(_)) && !mode.contains(FallocateFlags::PUNCH_HOLE) {
            self.claim_all_room(path.as_ref(), len)?;
        }
        let allocate =
            |file: &File| Ok(rustix::fs::fallocate(file, mode, offset, len).map(|()| None)?);
        self.change_content(&caller, id, true, allocate, &[]).map(drop)
    }

    pub(super) fn truncate(&mut self, caller: &Caller, id: NodeId, size: u64) -> io::Result<()> {
        let backing = self.change_content(
            caller,
            id,
            size > 0,
            |file| file.set_len(size).map(|()| None),
            &[],
        )?;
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
