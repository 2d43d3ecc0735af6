//! Extended attributes. A view has only `user.*`: the others grant capabilities or, as ACLs, change
//! the mode behind the gate's back.

use std::io;

use rustix::buffer::spare_capacity;
use rustix::fs::XattrFlags;
use rustix::io::Errno;

use super::admit::{admit, forbid};
use super::attributes::alter;
use super::request::Request;
use super::target::Target;
use crate::content::{ReadFile, link_to};
use crate::fs::parts::{Access, Caller, NodeId};
use crate::holding::{Backing, Place, present};
use crate::journal::{Event, Op};
use crate::policy::Builtin;
use crate::tree::Alteration;

/// The kernel's limit on a value, and on a list of names.
const LIMIT: usize = 64 << 10;

fn is_user(name: &[u8]) -> bool {
    name.starts_with(b"user.")
}

/// The inode that has the node's attributes, if any does.
fn inode(request: &mut Request, id: NodeId) -> io::Result<Option<ReadFile>> {
    request.wait_for_node(Access::Look, id)?;
    let view = request.view();
    let (path, _) = request.locate(view, id)?;
    let node = request.views[view].nodes.get(id)?;
    let object = match (node.backing, path) {
        (Backing::Held(object), _) => object,
        (_, None) => return Ok(node.open.as_ref().map(|open| open.file().clone())),
        (_, Some(path)) => match present(request.overlay_of(view).shown(&path)?)?.place {
            Place::Held(object, _) => object,
            Place::Real => return request.tree.inode(&path).map(Some),
            Place::Implied => return Ok(None),
        },
    };
    Ok(Some(request.holding.file(object)?.into()))
}

pub fn getxattr(request: &mut Request, id: NodeId, name: &[u8]) -> io::Result<Vec<u8>> {
    let file = if is_user(name) { inode(request, id)? } else { None }.ok_or(Errno::NODATA)?;
    let mut value = Vec::with_capacity(LIMIT);
    rustix::fs::getxattr(link_to(&file), name, spare_capacity(&mut value))?;
    Ok(value)
}

/// The names, each followed by a NUL.
pub fn listxattr(request: &mut Request, id: NodeId) -> io::Result<Vec<u8>> {
    let mut names = Vec::with_capacity(LIMIT);
    if let Some(file) = inode(request, id)? {
        rustix::fs::listxattr(link_to(&file), spare_capacity(&mut names))?;
    }
    Ok(names.split_inclusive(|&b| b == 0).filter(|name| is_user(name)).flatten().copied().collect())
}

/// Sets an attribute, or removes it if there is no value.
pub fn setxattr(
    request: &mut Request,
    caller: &Caller,
    id: NodeId,
    name: &[u8],
    value: Option<&[u8]>,
    flags: XattrFlags,
) -> io::Result<()> {
    request.wait_for_node(Access::Change, id)?;
    request.claim_if_large(id)?;
    let target = Target::rule(request, caller, id, Op::Xattr, None)?;
    if !is_user(name) && value.is_none() {
        return Err(Errno::NODATA.into());
    }
    if name.starts_with(b"security.") {
        if let Some(mut ruling) = target.rulings().first().cloned() {
            ruling.deny(Builtin::Attribute);
            admit(request, caller, Op::Xattr, &ruling)?;
        }
        return Err(forbid(
            request,
            caller,
            Op::Xattr,
            id,
            "no file may have a security attribute",
        ));
    }
    if !is_user(name) {
        return Err(Errno::OPNOTSUPP.into());
    }
    let describe = Event {
        op: Op::Xattr,
        detail: Some(crate::bytes::encode(name).into()),
        ..Event::default()
    };
    alter(request, caller, &target, Alteration::Extended { name, value, flags }, describe)
}
