//! One request of one view, while it has the lock.

use std::io;
use std::ops::{Deref, DerefMut};

use rustix::io::Errno;

use crate::fs::lock::{LARGE_FILE, Locked, Shared};
use crate::fs::parts::{Access, ClaimId, ClaimKind, NodeId, Parts, ViewId};
use crate::path::RelPath;

/// Whether the thread that makes a request may be kept waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// The view's own thread, which all its other requests need.
    Never,
    AsNeeded,
}

/// It is good for one operation.
pub struct Request<'a> {
    locked: Locked<'a>,
    view: ViewId,
    waiting: Waiting,
    claim: Option<ClaimId>,
}

#[derive(Debug, thiserror::Error)]
#[error("the request has to wait")]
struct MustWait;

/// Whether the request has done nothing, and must be made again with [`Waiting::AsNeeded`].
pub fn must_wait(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<MustWait>())
}

impl<'a> Request<'a> {
    pub(in crate::fs) fn new(
        shared: &'a Shared,
        view: ViewId,
        waiting: Waiting,
    ) -> io::Result<Self> {
        let request = Self { locked: shared.lock(), view, waiting, claim: None };
        request.check_view().map(|()| request)
    }

    fn check_view(&self) -> io::Result<()> {
        self.views.get(self.view).map(drop).ok_or(Errno::NOTCONN.into())
    }

    pub(super) fn view(&self) -> ViewId {
        self.view
    }

    pub(super) fn shared(&self) -> &'a Shared {
        self.locked.shared()
    }

    /// Waits until no claim is in the way of `paths`, which may be others once a claim has ended.
    pub(super) fn wait_for(
        &mut self,
        access: Access,
        paths: impl Fn(&Parts) -> Vec<RelPath>,
    ) -> io::Result<()> {
        let view = self.view;
        let is_blocked = |parts: &Parts| {
            !parts.claims.is_empty()
                && parts.views.get(view).is_some()
                && paths(parts).iter().any(|path| parts.claims.block(path, access))
        };
        if !is_blocked(self) {
            return Ok(());
        }
        if self.waiting == Waiting::Never {
            return Err(io::Error::other(MustWait));
        }
        self.locked.wait_while(is_blocked);
        self.check_view()
    }

    /// Waits for a name in a directory, and returns its path.
    pub(super) fn wait_for_name(
        &mut self,
        access: Access,
        parent: NodeId,
        name: &[u8],
    ) -> io::Result<RelPath> {
        let view = self.view;
        self.wait_for(access, |parts| Vec::from_iter(parts.views[view].child(parent, name)))?;
        self.views[view].child(parent, name)
    }

    pub(super) fn wait_for_node(&mut self, access: Access, id: NodeId) -> io::Result<()> {
        let view = self.view;
        self.wait_for(access, |parts| names_of(parts, view, id))
    }

    /// Says that the request has much to do. It has waited for `paths`, and has changed nothing yet.
    pub(super) fn claim(&mut self, kind: ClaimKind, paths: Vec<RelPath>) -> io::Result<()> {
        if self.waiting == Waiting::Never {
            return Err(io::Error::other(MustWait));
        }
        if self.claim.is_none() {
            self.claim =
                Some(self.locked.claims.add(Some(self.view), kind, paths.into_iter().collect()));
        }
        Ok(())
    }

    /// Claims the node's names, if its file is large.
    pub(super) fn claim_if_large(&mut self, id: NodeId) -> io::Result<()> {
        if self.views[self.view].nodes.get(id)?.last.stored() <= LARGE_FILE {
            return Ok(());
        }
        self.claim(ClaimKind::Entries, names_of(self, self.view, id))
    }

    pub(super) fn has_claim(&self) -> bool {
        self.claim.is_some()
    }

    /// Does work on so many bytes: outside the lock, if they are many and the request has a claim.
    pub(super) fn slowly<T>(&mut self, bytes: u64, work: impl FnOnce() -> T) -> T {
        if self.has_claim() && bytes > LARGE_FILE { self.locked.unlocked(work) } else { work() }
    }

    /// Lets others in now and then, if the request has a claim.
    pub(super) fn pause(&mut self) {
        if self.has_claim() {
            self.locked.pause();
        }
    }
}

/// Every name under which a change to the node would show.
pub(super) fn names_of(parts: &Parts, view: ViewId, id: NodeId) -> Vec<RelPath> {
    let Ok(node) = parts.views[view].nodes.get(id) else { return Vec::new() };
    let objects =
        [Some(node.backing), node.written_file()].into_iter().filter_map(|file| file?.object());
    let held = objects.filter_map(|object| parts.holding.object(object).ok());
    let held_names = held.flat_map(|object| &object.names).map(|(_, path)| path);
    node.paths.iter().chain(held_names).cloned().collect()
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim {
            self.locked.end_claim(claim);
        }
    }
}

/// The parts' type has no name outside `fs`, where a request is only something to pass on.
impl Deref for Request<'_> {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.locked
    }
}

impl DerefMut for Request<'_> {
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.locked
    }
}
