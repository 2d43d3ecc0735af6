//! Extended attributes. A view has only `user.*`: the others grant capabilities or, as ACLs, change
//! the mode behind the gate's back.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::XattrFlags;
use rustix::io::Errno;

use super::nodes::{Backing, NodeId};
use super::resolve::{Place, present};
use super::target::Target;
use super::{Caller, Core, ViewId};
use crate::journal::{Event, Op};
use crate::policy::{Builtin, RuleInfo, Verdict};
use crate::tree::inode::link_to;

/// The kernel's limit on a value, and on a list of names.
const LIMIT: usize = 64 << 10;

fn is_user(name: &[u8]) -> bool {
    name.starts_with(b"user.")
}

impl Core {
    fn inode(&mut self, view: ViewId, id: NodeId) -> io::Result<Option<Arc<File>>> {
        let (path, _) = self.locate(view, id)?;
        let node = self.views[view].nodes.get(id)?;
        if let Backing::Held(object) = node.backing {
            return self.holding.file(object).map(Some);
        }
        let Some(path) = path else { return Ok(node.open.as_ref().map(|open| open.file.clone())) };
        match present(self.shown(self.views[view].side, &path)?)?.place {
            Place::Held(object, _) => self.holding.file(object).map(Some),
            Place::Real => self.tree.peek(&path).map(|file| Some(file.into())),
            Place::Implied => Ok(None),
        }
    }

    pub fn getxattr(&mut self, view: ViewId, id: NodeId, name: &[u8]) -> io::Result<Vec<u8>> {
        let file = if is_user(name) { self.inode(view, id)? } else { None }.ok_or(Errno::NODATA)?;
        let mut value = Vec::with_capacity(LIMIT);
        rustix::fs::getxattr(link_to(&file), name, rustix::buffer::spare_capacity(&mut value))?;
        Ok(value)
    }

    /// The names, each followed by a NUL.
    pub fn listxattr(&mut self, view: ViewId, id: NodeId) -> io::Result<Vec<u8>> {
        let mut names = Vec::with_capacity(LIMIT);
        if let Some(file) = self.inode(view, id)? {
            rustix::fs::listxattr(link_to(&file), rustix::buffer::spare_capacity(&mut names))?;
        }
        Ok(names
            .split_inclusive(|&b| b == 0)
            .filter(|name| is_user(name))
            .flatten()
            .copied()
            .collect())
    }

    /// Sets an attribute, or removes it if there is no value.
    pub fn setxattr(
        &mut self,
        caller: &Caller,
        id: NodeId,
        name: &[u8],
        value: Option<&[u8]>,
        flags: XattrFlags,
    ) -> io::Result<()> {
        let mut verdicts = self.rule_node(caller, id, Op::Xattr, None)?;
        if !is_user(name) && value.is_none() {
            return Err(Errno::NODATA.into());
        }
        if name.starts_with(b"security.") {
            if let Some(ruling) = verdicts.rulings.first_mut() {
                (ruling.decision.verdict, ruling.decision.rule) =
                    (Verdict::Deny, RuleInfo::builtin(Builtin::Attribute));
                self.admit(caller, Op::Xattr, ruling)?;
            }
            return Err(self.forbid(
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
        self.alter(caller, id, &verdicts, describe, |core, target| {
            let file = match target {
                Target::Real(permit) => Arc::new(core.tree.handle(&permit)?),
                Target::Held(_, file) => file,
            };
            Ok(match value {
                Some(value) => rustix::fs::setxattr(link_to(&file), name, value, flags),
                None => rustix::fs::removexattr(link_to(&file), name),
            }?)
        })
    }
}
