//! Reads and writes of a kernel that does not say when it opens or closes a file.
//!
//! That saves two requests for each file, and a file in the kernel's pages then costs none at all.
//! Only a draft's view can afford it: it shares no locks with the host, and nothing of it lands at
//! a close. Each request here opens a handle, uses it and closes it. So it meets the same checks
//! and leaves the same records as in any other view, with these differences:
//!
//! - A refusal comes at the read or the write, and not at the open.
//! - A file is hashed once it has gone quiet, or before anything moves, shows or lands it.
//! - Any file may still be open, so one that loses its name is [kept](keep_open).

use std::io;

use super::open::{close_handle, open_to_read, open_to_write};
use super::read;
use super::request::{Request, must_wait};
use crate::content::ReadFile;
use crate::fs::parts::{Attr, Caller, NodeId, Notice, Opened, Parts, ViewId};
use crate::fs::steps::hashes::end_earlier_writing;
use crate::fs::steps::keep_open::{self, keep_until_forgotten};
use crate::holding::Backing;
use crate::journal::Process;
use crate::path::RelPath;

/// Processes may share a descriptor, as make's do for a log, and a record for each of their turns
/// would flood the journal. So only this many get one before the file has gone quiet.
const MOST_TURNS: u8 = 8;

/// The file to read the node's content from.
pub fn reader(request: &mut Request, caller: &Caller, id: NodeId) -> io::Result<ReadFile> {
    let view = caller.view;
    let Opened { handle, .. } = open_to_read(request, caller, id, caller.process.pid)?;
    let file = read::reader(request, handle);
    let this = &mut request.views[view];
    if this.handles.get(handle)?.secret.is_some() || this.nodes.get(id)?.stand_in.is_some() {
        // The next reader must come here too, to be checked and recorded.
        this.notices.add(Notice::Inode(id));
    }
    close_handle(request, view, handle);
    if may_be_replaced_unseen(request, view, id) {
        keep_until_forgotten(request, view, id);
    }
    file
}

/// Whether the node is a file of the host's. A program that has it open or mapped must be able to go
/// on with it, and holdfs hears too late that the host has replaced it.
fn may_be_replaced_unseen(parts: &Parts, view: ViewId, id: NodeId) -> bool {
    let view = &parts.views[view];
    view.nodes.get(id).is_ok_and(|node| {
        matches!(node.backing, Backing::Real(file) if parts.descriptors.may_stay_open(file))
            && node.paths.iter().any(|path| !parts.tree.is_fixed(path))
            && parts.descriptors.may_keep(view.kept_open.count())
    })
}

/// Who changes a file's content.
pub enum Author {
    /// Whoever opened this handle.
    Opener(u64),
    Caller(Caller, NodeId),
    /// Somebody who stored to a mapping. The kernel does not say who, so this caller has no process.
    Mapping(Caller, NodeId),
}

impl Author {
    /// Gives `change` a handle through which to make one change.
    pub fn change(
        &self,
        request: &mut Request,
        change: impl FnOnce(&mut Request, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let (caller, id) = match self {
            Self::Opener(handle) => return change(request, *handle),
            Self::Caller(caller, id) | Self::Mapping(caller, id) => (caller, *id),
        };
        let backing = request.views[caller.view].nodes.get(id)?.backing;
        let writer = request.hashing.get(backing).and_then(|written| written.process());
        let caller = match (self, writer) {
            // Most likely it is whoever has just made the file or given it its size.
            (Self::Mapping(..), Some(process)) => &Caller { process, ..caller.clone() },
            (_, writer) => {
                take_turn(request, caller, id, writer.as_deref())?;
                caller
            }
        };
        let changed = open_to_write(request, caller, id, caller.process.pid, libc::O_WRONLY)
            .and_then(|Opened { handle, .. }| {
                let changed = change(request, handle);
                close_handle(request, caller.view, handle);
                changed
            });
        if changed.as_ref().is_err_and(|error| !must_wait(error)) {
            // The kernel's pages have the data already, and no open would drop them.
            request.views[caller.view].notices.add(Notice::Inode(id));
        }
        changed
    }
}

/// The caller is about to write. `earlier` has done so last, if the file has not gone quiet since.
fn take_turn(
    parts: &mut Parts,
    caller: &Caller,
    id: NodeId,
    earlier: Option<&Process>,
) -> io::Result<()> {
    let turns = &mut parts.views[caller.view].nodes.get_mut(id)?.turns;
    let Some(earlier) = earlier else {
        *turns = 0;
        return Ok(());
    };
    if earlier.jail == caller.process.jail && (*earlier == *caller.process || *turns >= MOST_TURNS)
    {
        return Ok(());
    }
    *turns = turns.saturating_add(1);
    end_earlier_writing(parts, caller.view, id)
}

/// Closes the handle of a file that has just been made, since the kernel may never release it.
pub fn made(request: &mut Request, (attr, opened): (Attr, Opened)) -> (Attr, Opened) {
    let view = request.view();
    if request.views[view].hears_opens() {
        return (attr, opened);
    }
    if request.views[view].nodes.get(attr.node).is_ok_and(|node| node.paths.is_empty()) {
        keep_until_forgotten(request, view, attr.node);
    }
    close_handle(request, view, opened.handle);
    // No file has the handle 0.
    (attr, Opened { handle: 0, direct: false, keep_cache: true })
}

/// The view is about to remove or replace the file at `path`.
pub fn before_removal(parts: &mut Parts, view: ViewId, path: &RelPath) {
    keep_open::before_removal(parts, path);
    let this = &parts.views[view];
    let kept = this.nodes.at(path.as_bytes()).filter(|id| this.kept_open.has(*id));
    if let Some(object) = kept.and_then(|id| this.nodes.get(id).ok()?.backing.object()) {
        // Mostly nobody has it open, and the kernel forgets it at once.
        parts.holding.save_when_closed(object);
    }
}
