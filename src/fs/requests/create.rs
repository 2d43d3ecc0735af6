//! The operations that make something new.

use std::io;

use rustix::io::Errno;

use super::admit::admit;
use super::descriptors::{PER_REQUEST, reserve};
use super::lookup::{enter, hand_over};
use super::open::{Writes, new_handle};
use super::put::{Made, put};
use super::request::Request;
use super::writable::lease_to_writers;
use crate::fs::parts::{Access, Attr, Backed, Caller, NodeId, Opened, Parts, Ruling};
use crate::fs::steps::changes::changed;
use crate::holding::Backing;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::tree::{Blueprint, Stat};
use crate::version::{Kind, Shape};

/// `mkdir`, `mknod` and `symlink`.
pub fn make(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
    shape: Shape,
    target: &[u8],
) -> io::Result<Attr> {
    let path = request.wait_for_name(Access::Change, parent, name)?;
    let (_, made) = make_at(request, caller, (parent, &path), shape, target)?;
    enter(request, caller.view, &path, made.found)
}

/// Makes a file and opens it.
pub fn create(
    request: &mut Request,
    caller: &Caller,
    parent: NodeId,
    name: &[u8],
    mode: u32,
    flags: i32,
) -> io::Result<(Attr, Opened)> {
    let (view, path) = (caller.view, request.wait_for_name(Access::Change, parent, name)?);
    reserve(request, PER_REQUEST)?;
    let made = make_at(request, caller, (parent, &path), Shape { kind: Kind::File, mode }, b"");
    let (ruling, Made { found, file, writable }) = made.map_err(|error| match error.kind() {
        // The host was quicker. The kernel looks again, and opens what is there.
        io::ErrorKind::AlreadyExists if flags & libc::O_EXCL == 0 => Errno::STALE.into(),
        _ => error,
    })?;
    let attr = enter(request, view, &path, found)?;
    let source = Backed { file, stat: found.stat };
    let writes = if ruling.passes() { Writes::Pass } else { Writes::AreGated };
    let handle = new_handle(request, caller, attr.node, &source, flags, writes)?;
    let opened = request.views[view].open(source, handle)?;
    let record = request.views[view].ruled_event(caller, Op::Write, &ruling);
    lease_to_writers(
        request,
        view,
        attr.node,
        writable.expect("it is a file"),
        &found.stat,
        Some(record),
    )?;
    Ok((attr, opened))
}

/// A file with no name is in the holding area until a link gives it one, and a verdict.
pub fn tmpfile(
    request: &mut Request,
    caller: &Caller,
    mode: u32,
    flags: i32,
) -> io::Result<(Attr, Opened)> {
    reserve(request, PER_REQUEST)?;
    let (view, shape) = (caller.view, Shape { kind: Kind::File, mode });
    if request.views[view].policy().options().read_only {
        let ruling = request.rule(view, &RelPath::root(), shape)?;
        admit(request, caller, Op::Create, &ruling)?;
    }
    let (object, file) = request.holding.create(Blueprint::empty(shape, caller.owner))?;
    // The kernel takes one link off as it makes the file.
    let stat = Stat { nlink: 1, ..request.holding.stat(object)? };
    let nodes = &mut request.views[view].nodes;
    let id = nodes.add(Backing::Held(object), stat);
    nodes.share(id);
    let (attr, source) = (hand_over(request, view, id, stat)?, Backed { file: file.into(), stat });
    let handle = new_handle(request, caller, id, &source, flags, Writes::Pass)?;
    Ok((attr, request.views[view].open(source, handle)?))
}

/// The ruling on a name that must be free. It refuses what the view may not do.
pub fn rule_free_name(
    parts: &mut Parts,
    caller: &Caller,
    op: Op,
    path: &RelPath,
    shape: Shape,
) -> io::Result<Ruling> {
    parts.follow_names_for(path);
    let overlay = parts.overlay_of(caller.view);
    if overlay.resolve(path)?.is_some() {
        return Err(Errno::EXIST.into());
    }
    let mut ruling = parts.rule(caller.view, path, shape)?;
    // The real tree has nothing there, so a file that the host makes from now on is a conflict.
    if overlay.entry(path).is_none() && !overlay.hides_real(path) {
        ruling.set_base(None);
    }
    admit(parts, caller, op, &ruling)?;
    Ok(ruling)
}

fn make_at(
    request: &mut Request,
    caller: &Caller,
    (parent, path): (NodeId, &RelPath),
    mut shape: Shape,
    target: &[u8],
) -> io::Result<(Ruling, Made)> {
    let op = match shape.kind {
        Kind::Dir => Op::Mkdir,
        Kind::Symlink => Op::Symlink,
        _ => Op::Create,
    };
    let ruling = rule_free_name(request, caller, op, path, shape)?;
    let view = &request.views[caller.view];
    let mut event = Event { mode: Some(shape.mode), ..view.ruled_event(caller, op, &ruling) };
    if shape.kind == Kind::Symlink {
        event.blake3 = Some(blake3::hash(target).to_string());
        event.detail = Some(crate::bytes::encode(target).into());
    }
    let (mut owner, around) = (caller.owner, view.nodes.get(parent)?.last);
    if around.shape.mode & libc::S_ISGID != 0 {
        owner.gid = around.owner.gid;
        shape.mode |= if shape.is_dir() { libc::S_ISGID } else { 0 };
    }
    let made = put(request, caller, &ruling, event, Blueprint::with_text(shape, owner, target))?;
    if made.found.is_real() {
        request.judge.names.note_mode(path, shape);
        request.views[caller.view].written.note_made(made.found.stat.id);
    }
    request.views[caller.view].notices.note_present(parent, path.name());
    changed(request, Some(caller.view), path);
    Ok((ruling, made))
}
