//! Opening and closing files.

use std::io;

use rustix::io::Errno;

use super::admit::{admit, note_failed_read};
use super::descriptors::{PER_REQUEST, keep_or_close, reserve};
use super::request::Request;
use super::write::truncate;
use super::{git_stand_ins, secrets, stand_ins, unapproved};
use crate::content::ReadFile;
use crate::fs::parts::{
    Access, Backed, Caller, Handle, Located, NodeId, Opened, Parts, ViewId, Work,
};
use crate::fs::steps::changes::announce_deletions;
use crate::fs::steps::gather::gather;
use crate::fs::steps::unasked::writing_handle_closed;
use crate::fs::steps::{git_writes, scans};
use crate::holding::{Backing, Found};
use crate::journal::{Event, Op};
use crate::origins;
use crate::path::RelPath;
use crate::policy::{RuleClass, Verdict};
use crate::tree::Stat;
use crate::version::Kind;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Reading,
    Writing,
}

/// Whether what a handle writes is for its view to read at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    Pass,
    AreGated,
}

/// Opens a file whose read needs no record, so that it does not matter who asks. `None` for any other.
pub fn reopen_to_read(request: &mut Request, id: NodeId) -> io::Result<Option<Opened>> {
    let view = request.view();
    request.wait_for_node(Access::Look, id)?;
    if git_stand_ins::refused_path(request, view, id).is_some() {
        return Ok(None);
    }
    if git_writes::index_to_mark(request, view, id).is_some() {
        request.wait_for_node(Access::Change, id)?;
        let index = git_writes::index_to_mark(request, view, id);
        index.iter().for_each(|index| git_writes::before_index_read(request, view, index));
    }
    Ok(reopen(request, view, id))
}

fn reopen(parts: &mut Parts, view: ViewId, id: NodeId) -> Option<Opened> {
    if parts.views[view].nodes.get(id).ok()?.stand_in.is_some() {
        return None;
    }
    let kept = parts.views[view].nodes.take_kept(id);
    if kept.is_none() {
        reserve(parts, 1).ok()?;
    }
    let (this, node) = (&parts.views[view], parts.views[view].nodes.get(id).ok()?);
    let path = node.paths.first().filter(|path| this.reads.has_seen(path, &node.last))?;
    let (source, _) = open_as_known(parts, view, id, kept)?;
    let is_secret = || {
        parts.judge.secret(this.policy(), &parts.holding, path, Found::real(source.stat)).is_some()
    };
    if source.stat.stamp() != node.last.stamp() || is_secret() {
        return None;
    }
    parts.views[view].open(source, Handle::reader(id, None)).ok()
}

/// `thread` is the caller's, by which a second try is known.
pub fn open_to_read(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    thread: u32,
) -> io::Result<Opened> {
    request.wait_for_node(Access::Look, id)?;
    if let Some(stand_in) = git_stand_ins::open(request, caller, id)? {
        return request.views[caller.view].open(stand_in, Handle::reader(id, None));
    }
    if let Some(stand_in) = stand_ins::open(request, caller, id)? {
        return request.views[caller.view].open(stand_in, Handle::reader(id, None));
    }
    if request.views[caller.view].nodes.get(id)?.withheld {
        return open_withheld(request, caller.view, id, thread)
            .inspect_err(|error| note_failed_read(request, caller, id, error));
    }
    let (source, located) = open_backing(request, caller.view, id, thread, Purpose::Reading)
        .inspect_err(|error| note_failed_read(request, caller, id, error))?;
    let path = located.0.clone();
    let secret = secrets::reveal_node(request, caller, id, located)?;
    if let (Some(path), None) = (path, &secret) {
        note_read(request, caller, id, &path, &source)?;
    }
    request.views[caller.view].open(source, Handle::reader(id, secret))
}

fn open_withheld(parts: &mut Parts, view: ViewId, id: NodeId, thread: u32) -> io::Result<Opened> {
    let (source, _) = open_backing(parts, view, id, thread, Purpose::Reading)?;
    let handle = unapproved::reader_handle(parts, view, id)?;
    parts.views[view].nodes.get_mut(id)?.cached = None;
    parts.views[view].open(source, handle)
}

/// Nothing is copied or recorded until the first write, but a refusal comes now.
pub fn open_to_write(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    thread: u32,
    flags: i32,
) -> io::Result<Opened> {
    let (view, truncates) = (caller.view, flags & libc::O_TRUNC != 0);
    request.wait_for_node(Access::Change, id)?;
    if truncates {
        request.claim_if_large(id)?;
    }
    let (source, (path, stat)) = open_backing(request, view, id, thread, Purpose::Writing)?;
    path.iter().for_each(|path| request.follow_names_for(path));
    let secret = if truncates {
        path.iter()
            .try_for_each(|path| stand_ins::keep_original(request, caller, Op::Open, path))?;
        None
    } else {
        secrets::reveal_node(request, caller, id, (path.clone(), stat))?
    };
    let may_read = flags & libc::O_ACCMODE == libc::O_RDWR && !truncates && secret.is_none();
    if let Some(path) = &path
        && may_read
        && !is_own_version(request, view, id, &stat)
    {
        note_read(request, caller, id, path, &source)?;
    }
    let ruling =
        path.map(|path| request.rule(view, &path, stat.shape.without_setid())).transpose()?;
    ruling.iter().try_for_each(|ruling| admit(request, caller, Op::Open, ruling))?;
    stand_ins::end(request, view, id, flags)?;
    let passes = request.views[view].nodes.get(id)?.backing.is_real()
        && ruling.is_some_and(|ruling| {
            // A view reads back its own copy of a cache, as it does a passing file.
            let is_cache = ruling.is(Verdict::Private)
                && !ruling.is_git_state()
                && ruling.rule().class() != RuleClass::WriteOnly;
            (ruling.passes() || is_cache)
                && request.overlay_of(view).own_entry(ruling.path()).is_none()
        });
    let writes = if passes { Writes::Pass } else { Writes::AreGated };
    let handle = Handle { secret, ..new_handle(request, caller, id, &source, flags, writes)? };
    let opened = request.views[view].open(source, handle)?;
    if truncates {
        truncate(request, caller, id, 0)
            .inspect_err(|_| close_handle(request, view, opened.handle))?;
    }
    Ok(opened)
}

/// The handle for an open with these flags, of a node whose file is `source`.
pub fn new_handle(
    parts: &Parts,
    caller: &Caller,
    id: NodeId,
    source: &Backed,
    flags: i32,
    writes: Writes,
) -> io::Result<Handle> {
    let node = parts.views[caller.view].nodes.get(id)?;
    let is_swap_file = !node.backing.is_real() && !node.withheld;
    // Such a view must not find its own unapproved bytes in the kernel's pages.
    let is_withheld =
        !parts.side(caller.view).is_confined() && writes == Writes::AreGated && !is_swap_file;
    let is_alone = parts.views[caller.view].hears_opens()
        && node.open.as_ref().is_none_or(|open| !open.uses_pages());
    let access = flags & libc::O_ACCMODE;
    Ok(Handle {
        node: id,
        secret: None,
        writer: (access != libc::O_RDONLY || flags & (libc::O_TRUNC | libc::O_CREAT) != 0)
            .then(|| caller.clone()),
        direct: is_withheld || is_alone && access == libc::O_WRONLY,
        approved: is_withheld.then(|| node.backing.is_real().then(|| source.file.clone())),
    })
}

fn open_backing(
    parts: &mut Parts,
    view: ViewId,
    id: NodeId,
    thread: u32,
    purpose: Purpose,
) -> io::Result<(Backed, Located)> {
    reserve(parts, PER_REQUEST)?;
    parts.views[view].nodes.take_kept(id);
    // The kernel tries an open again once, and a read or a write never.
    let is_last_try =
        !parts.views[view].hears_opens() || parts.views[view].handles.take_sent_back(thread);
    if let Some(opened) = open_as_known(parts, view, id, None) {
        return Ok(opened);
    }
    let opened = parts.locate(view, id).and_then(|(path, stat)| {
        let last = parts.views[view].nodes.get(id)?.last;
        // The watcher's report is still on its way: the kernel has an old size, or an old file.
        let is_outdated = (last.size, last.shape) != (stat.size, stat.shape) || path.is_none();
        if is_outdated && !is_last_try {
            return Err(Errno::STALE.into());
        }
        let located = (path, stat);
        Ok((open_located(parts, view, id, &located, purpose)?, located))
    });
    let is_stale =
        opened.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::STALE));
    if is_stale && !is_last_try {
        parts.views[view].handles.send_back(thread);
    }
    opened
}

fn open_located(
    parts: &mut Parts,
    view: ViewId,
    id: NodeId,
    (path, stat): &Located,
    purpose: Purpose,
) -> io::Result<Backed> {
    let node = parts.views[view].nodes.get(id)?;
    match (&node.open, node.backing, path) {
        (Some(open), ..) => Backed::by(open.file().clone()),
        (_, Backing::Held(object), _) => Backed::by(parts.holding.file(object)?),
        (_, Backing::Real(expected), Some(path)) => {
            let file = match parts.tree.open(path) {
                // A file may be writable and not readable.
                Err(error)
                    if purpose == Purpose::Writing
                        && error.kind() == io::ErrorKind::PermissionDenied =>
                {
                    parts
                        .gate
                        .open_despite_mode(parts.rule(view, path, stat.shape)?.pass().ok_or(error)?)
                }
                file => file,
            }?;
            Some(Backed::by(file)?)
                .filter(|opened| opened.stat.id == expected)
                .ok_or(Errno::STALE.into())
        }
        _ => Err(Errno::STALE.into()),
    }
}

/// The common case, a real file that is as the kernel knows it, needs no look before the open.
fn open_as_known(
    parts: &Parts,
    view: ViewId,
    id: NodeId,
    kept: Option<ReadFile>,
) -> Option<(Backed, Located)> {
    let (overlay, node) = (parts.overlay_of(view), parts.views[view].nodes.get(id).ok()?);
    let (Backing::Real(expected), [path], None) = (node.backing, &node.paths[..], &node.open)
    else {
        return None;
    };
    if overlay.entry(path).is_some() || overlay.hides_real(path) {
        return None;
    }
    let source = Backed::by(kept.or_else(|| parts.tree.open(path).ok())?).ok()?;
    let stat @ Stat { id, size, shape, nlink, .. } = source.stat;
    let is_known = (id, size, shape) == (expected, node.last.size, node.last.shape);
    (is_known && nlink > 0 && !node.withheld).then(|| (source, (Some(path.clone()), stat)))
}

/// A writer that comes back to its own file reads no news, and must not pay for a scan each time.
fn is_own_version(parts: &Parts, view: ViewId, id: NodeId, stat: &Stat) -> bool {
    parts.views[view].nodes.get(id).is_ok_and(|node| {
        !node.backing.is_real()
            || parts.hashing.is_written_by(node.backing, view)
            || parts.views.has_left(view, stat)
    })
}

/// Puts the first read of each version of a file on the record, and has its text scanned. Opening
/// counts as reading, since the kernel may answer the reads from its own pages.
fn note_read(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    path: &RelPath,
    Backed { file, stat }: &Backed,
) -> io::Result<()> {
    let (view, this) = (caller.view, &parts.views[caller.view]);
    if path.is_in_git() || this.reads.has_seen(path, stat) || stat.shape.kind != Kind::File {
        return Ok(());
    }
    let backing = this.nodes.get(id)?.backing;
    // Without opens, a program that reads back what it writes would come here after each write.
    // Its first read counts all the same, since the file may have somebody else's text too.
    if !this.hears_opens()
        && parts.hashing.is_written_by(backing, view)
        && this.reads.has_seen_any_version(path)
    {
        return Ok(());
    }
    // A view that is not confined reads nothing held but its swap files, and is refused no secret.
    let is_secret =
        || parts.judge.secret(this.policy(), &parts.holding, path, Found::real(*stat)).is_some();
    if !this.side().is_confined() && (!backing.is_real() || is_secret()) {
        return Ok(());
    }
    // The next verdict depends on the scan, and the open fails if there can be none.
    let is_scanned = !parts.judge.is_dependency(path);
    let is_urgent = is_scanned && this.policy().awaits_hint();
    let flags = if is_urgent { origins::scan(file, stat.size)? } else { Vec::new() };
    let (object, jail, process) =
        (backing.object(), caller.process.jail, Some(caller.process.clone()));
    let seen =
        Event { object, jail, process, ..scans::read_event(parts, view, Op::Seen, path, stat) };
    // A full disk must not stop reads. The next open tries again.
    if gather(&parts.journal, &*parts.notifier, &seen).is_ok() {
        parts.views[view].reads.note_seen(path, stat);
    }
    scans::note_flags(parts, view, path, stat, flags);
    if is_scanned && !is_urgent && parts.views[view].reads.queue_scan(path, backing, *stat) {
        parts.notifier.wake(Work::Scans);
    }
    Ok(())
}

/// It never waits, so it stays in order with the view's later requests.
pub fn release(request: &mut Request, handle: u64) {
    let view = request.view();
    close_handle(request, view, handle);
}

/// The kernel has forgotten `count` lookups of the node. After the last, nobody can have it open.
pub fn forget(request: &mut Request, id: NodeId, count: u64) {
    let view = request.view();
    let this = &mut request.views[view];
    this.forget(id, count);
    if this.nodes.get(id).is_ok_and(|node| node.is_forgotten())
        && let Some(handle) = this.kept_open.take(id)
    {
        close_handle(request, view, handle);
    }
}

pub fn close_handle(parts: &mut Parts, view: ViewId, handle: u64) {
    let Some(closed) = parts.views[view].close(handle) else { return };
    // A store through a mapping can arrive after FLUSH, so only RELEASE records the hash.
    closed.written.into_iter().for_each(|written| writing_handle_closed(parts, view, written));
    parts.views[view].forget(closed.node, 0);
    closed.only_read.into_iter().for_each(|file| keep_or_close(parts, view, closed.node, file));
    for object in closed.written.into_iter().chain([closed.backing]).filter_map(Backing::object) {
        parts.holding.collect(object);
    }
    announce_deletions(parts);
}
