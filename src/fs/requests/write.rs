//! Changing a file's content.

use std::io;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::request::Request;
use super::stand_ins;
use super::writable::destination;
use crate::content::{ContentChange, ReadFile, read_up_to};
use crate::fs::parts::{Access, Caller, NodeId, Notice, Parts, ViewId, style_sheets};
use crate::fs::steps::hashes::end_earlier_writing;
use crate::fs::steps::record;
use crate::fs::steps::unasked::writing_handle_closed;
use crate::holding::Backing;
use crate::path::RelPath;
use crate::policy::Inspector;
use crate::policy::inspect::style_sheet::is_style_sheet;
use crate::store::Want;
use crate::tree::Stat;

/// Writes at `offset`, or at the end if there is none. It calls `written` once the file has the
/// data, so that the writer can go on while that is hashed.
pub fn write(
    request: &mut Request,
    handle: u64,
    offset: Option<u64>,
    data: &[u8],
    written: impl FnOnce(),
) -> io::Result<()> {
    let change = ContentChange::write(offset, data);
    let (caller, id) = &begin(request, handle, &change)?;
    stand_ins::refuse_data(request, caller, *id, offset, data)?;
    let sheets = sheets_gaining_code(request, caller, *id, offset, data)?;
    let done = change_content(request, caller, *id, &change, written);
    request.judge.style_sheets.end_gaining_code(&sheets);
    done?;
    // Older kernels leave other readers' pages alone after a direct write.
    let view = &mut request.views[caller.view];
    if view.handle(handle).is_ok_and(|(handle, open)| handle.direct && open.uses_pages()) {
        view.notices.add(Notice::Inode(*id));
    }
    Ok(())
}

pub fn fallocate(
    request: &mut Request,
    handle: u64,
    mode: FallocateFlags,
    offset: u64,
    len: u64,
) -> io::Result<()> {
    let change = ContentChange::Allocate { mode, offset, len };
    let (caller, id) = begin(request, handle, &change)?;
    let to = destination(request, &caller, id, &change)?;
    if !to.backing.is_real() && !mode.contains(FallocateFlags::PUNCH_HOLE) {
        // An allocation could take a whole disk in one call.
        if len > request.limit.bytes() {
            return record::refuse_room(request, to.path.as_ref());
        }
        record::take_room(request, to.path.as_ref(), len)?;
    }
    change_content(request, &caller, id, &change, || ()).map(drop)
}

/// The caller has waited for the node.
pub fn truncate(request: &mut Request, caller: &Caller, id: NodeId, size: u64) -> io::Result<()> {
    end_earlier_writing(request, caller.view, id)?;
    let sheet = if size == 0 { sheet_content(request, caller.view, id) } else { None };
    let backing = change_content(request, caller, id, &ContentChange::Resize(size), || ())?;
    if let (Backing::Real(_), Some(content)) = (backing, sheet) {
        request.judge.style_sheets.note_emptied(backing, content);
    }
    if !request.views[caller.view].nodes.get(id)?.has_writers() {
        writing_handle_closed(request, caller.view, backing);
    }
    Ok(())
}

/// Returns who opened the handle, and its node. The first write to a large file saves or copies it.
fn begin(
    request: &mut Request,
    handle: u64,
    change: &ContentChange,
) -> io::Result<(Caller, NodeId)> {
    let view = request.view();
    let handle = request.views[view].handles.get(handle)?;
    let (caller, id) = (handle.writer.clone().ok_or(Errno::BADF)?, handle.node);
    request.wait_for_node(Access::Change, id)?;
    let node = request.views[view].nodes.get(id)?;
    let file = node.written_file().unwrap_or(node.backing);
    let is_in_place = match file.object() {
        Some(object) => {
            let is_being_written =
                node.written_file().is_some() || request.hashing.is_written_by(file, view);
            is_being_written && request.holding.want(object) < Want::Always
        }
        None => {
            let keeps_what_is_wanted = || {
                request.views[view].written.want(&node.last, caller.process.jail) < Want::Always
                    || change.only_appends(node.last.size)
                    || request.hashing.get(file).is_some_and(|written| written.is_shared())
            };
            node.own && request.hashing.is_written_by(file, view) && keeps_what_is_wanted()
        }
    };
    if !is_in_place {
        request.claim_if_large(id)?;
    }
    Ok((caller, id))
}

/// After a success `done` is called, before the data is hashed.
fn change_content(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    change: &ContentChange,
    done: impl FnOnce(),
) -> io::Result<Backing> {
    let to = destination(request, caller, id, change)?;
    let (backing, file) = (to.backing, to.file.clone());
    if let Backing::Held(object) = backing {
        record::take_room(request, to.path.as_ref(), change.data().len() as u64)?;
        request.holding.forget_digest(object);
    }
    let changed = to.change(change);
    // Once the writer goes on, it can prompt a write by the host, which must not count as the view's.
    let now = Stat::of(&file)?;
    if changed.is_ok() {
        done();
    }
    let offset = changed.as_ref().ok().copied().flatten();
    request.hashing.wrote(backing, offset, change.data(), now.size);
    if backing.is_real() {
        note_real_write(request, caller.view, change, offset, &now);
        if request.side(caller.view).is_confined() {
            request.pauses.agent_wrote();
        }
    }
    let node = request.views[caller.view].nodes.get_mut(id)?;
    if node.backing == backing {
        let was_cached = node.cached == Some(node.last.stamp());
        node.last = Stat { id: node.last.id, shape: node.last.shape, ..now };
        (node.own, node.times) = (true, None);
        let is_through_pages = node.open.as_ref().is_some_and(|open| !open.has_direct_writers());
        node.cached = (was_cached && is_through_pages).then(|| now.stamp());
    }
    changed.map(|_| backing)
}

/// Notes that the real file is the view's own, unless somebody else has written to it too.
fn note_real_write(
    parts: &mut Parts,
    view: ViewId,
    change: &ContentChange,
    offset: Option<u64>,
    now: &Stat,
) {
    let (backing, written) = (Backing::Real(now.id), &mut parts.views[view].written);
    // The times cannot show a write by the host that came during this one, but the size may.
    if let Some((offset, before)) = offset.zip(written.stamp_of(now.id)) {
        let start = if let ContentChange::Append(_) = change { before.size() } else { offset };
        if now.size != before.size().max(start + change.data().len() as u64) {
            parts.hashing.share(backing);
        }
    }
    if parts.hashing.get(backing).is_some_and(|file| !file.is_shared()) {
        written.note_written(now);
    }
}

/// The names under which an open node is a style sheet of the real tree, and its file.
fn real_sheet(
    parts: &Parts,
    view: ViewId,
    id: NodeId,
) -> Option<(Vec<RelPath>, Backing, &ReadFile)> {
    let node = parts.views[view].nodes.get(id).ok()?;
    let sheets = Vec::from_iter(node.paths.iter().filter(|path| is_style_sheet(path)).cloned());
    if sheets.is_empty() || !node.backing.is_real() {
        return None;
    }
    Some((sheets, node.backing, node.open.as_ref()?.file()))
}

fn sheet_content(parts: &Parts, view: ViewId, id: NodeId) -> Option<Vec<u8>> {
    read_up_to(real_sheet(parts, view, id)?.2, Inspector::LIMIT).ok()?
}

/// If the write would make a real style sheet load code, has it judged so, and returns its names.
/// The caller ends that once the write is done.
fn sheets_gaining_code(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    offset: Option<u64>,
    data: &[u8],
) -> io::Result<Vec<RelPath>> {
    let Some((sheets, backing, file)) = real_sheet(request, caller.view, id) else {
        return Ok(Vec::new());
    };
    let offset = offset.map_or_else(|| file.metadata().map(|file| file.len()), Ok)?;
    if !style_sheets::adds_code(&sheets, file, offset, data).unwrap_or(true) {
        return Ok(Vec::new());
    }
    // The host keeps the sheet that it had, not the start of one that it may never get.
    let begun = sheet_content(request, caller.view, id)
        .zip(request.judge.style_sheets.take_emptied(backing));
    if let Some((_, before)) = &begun {
        rewrite(request, caller, id, before)?;
    }
    request.judge.style_sheets.begin_gaining_code(&sheets);
    let rewritten = begun.iter().try_for_each(|(so_far, _)| rewrite(request, caller, id, so_far));
    rewritten.inspect_err(|_| request.judge.style_sheets.end_gaining_code(&sheets))?;
    Ok(sheets)
}

/// Makes `data` the whole content of a file that is open for writing.
fn rewrite(request: &mut Request, caller: &Caller, id: NodeId, data: &[u8]) -> io::Result<()> {
    change_content(request, caller, id, &ContentChange::Resize(0), || ())?;
    change_content(request, caller, id, &ContentChange::WriteAt(0, data), || ()).map(drop)
}
