//! One request of one view, while it has the lock.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use rustix::io::Errno;

use crate::fs::lock::{Locked, Shared};
use crate::fs::parts::{Access, ClaimId, ClaimKind, LARGE_FILE, NodeId, Parts, Ruling, ViewId};
use crate::gate::Grounds;
use crate::path::RelPath;
use crate::policy::{Context, Policy};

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
    claim: Option<Claim>,
}

/// What a large request has while it may let go of the lock.
struct Claim {
    id: ClaimId,
    /// The view's policy when the claim was made.
    policy: Arc<Policy>,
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
        self.wait_while(|parts| paths(parts).iter().any(|path| parts.claims.block(path, access)))
    }

    fn wait_while(&mut self, is_claimed: impl Fn(&Parts) -> bool) -> io::Result<()> {
        let view = self.view;
        let is_blocked = |parts: &Parts| {
            !parts.claims.is_empty() && parts.views.get(view).is_some() && is_claimed(parts)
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
        self.wait_for_node_and(access, id, |_| None)
    }

    /// Waits for a node, and for one more path.
    pub(super) fn wait_for_node_and(
        &mut self,
        access: Access,
        id: NodeId,
        other: impl Fn(&Parts) -> Option<RelPath>,
    ) -> io::Result<()> {
        let view = self.view;
        self.wait_while(|parts| {
            let mut paths = names_of(parts, view, id).into_iter().chain(other(parts));
            access == Access::Change && parts.claims.block_node(view, id)
                || paths.any(|path| parts.claims.block(&path, access))
        })
    }

    /// Says that the request has much to do. It has waited for `paths`, and has changed nothing yet.
    /// A request has one claim, so a second call does nothing.
    ///
    /// From here on [`Self::slowly`] and [`Self::pause`] release the lock. The claimed paths hold
    /// still meanwhile, but the verdicts on them may not: [`Self::grounds`] sees to that.
    pub(super) fn claim(&mut self, kind: ClaimKind, paths: Vec<RelPath>) -> io::Result<()> {
        if self.waiting == Waiting::Never {
            return Err(io::Error::other(MustWait));
        }
        if self.claim.is_none() {
            let id = self.locked.claims.add(Some(self.view), kind, paths.into_iter().collect());
            self.claim = Some(Claim { id, policy: self.views[self.view].policy().clone() });
        }
        Ok(())
    }

    /// Claims the node and its names, if its file is large.
    pub(super) fn claim_if_large(&mut self, id: NodeId) -> io::Result<()> {
        self.claim_if_large_with(id, None)
    }

    /// As [`Self::claim_if_large`], with one more path.
    pub(super) fn claim_if_large_with(
        &mut self,
        id: NodeId,
        other: Option<RelPath>,
    ) -> io::Result<()> {
        if self.views[self.view].nodes.get(id)?.last.stored() <= LARGE_FILE {
            return Ok(());
        }
        self.claim(
            ClaimKind::Entries,
            names_of(self, self.view, id).into_iter().chain(other).collect(),
        )?;
        // An open file may have no name, and can still be written.
        if let Some(claim) = &self.claim {
            self.locked.claims.add_node(claim.id, id);
        }
        Ok(())
    }

    /// The grounds for a change to the paths of these rulings. The gate refuses it if one does not
    /// pass. Use them before the lock is next released.
    ///
    /// While a large request was outside the lock, an approval, a commit or an edit on the host may
    /// have named one of its paths, or a hint may have made its view stricter. It then fails with
    /// `ESTALE`, and the next attempt is judged afresh.
    pub(super) fn grounds<'r>(
        &mut self,
        rulings: impl IntoIterator<Item = &'r Ruling>,
    ) -> io::Result<Vec<Grounds>> {
        let passes = Vec::from_iter(rulings.into_iter().filter_map(Ruling::pass));
        if let Some(claim) = &self.claim {
            let is_new_policy = !Arc::ptr_eq(&claim.policy, self.views[self.view].policy());
            self.locked.follow_names();
            let around = self.judge.surroundings(&self.holding);
            for pass in &passes {
                let is_in_doubt = is_new_policy || around.named(pass.path()).is_some();
                if is_in_doubt && !self.rule(self.view, pass.path(), pass.shape())?.passes() {
                    return Err(Errno::STALE.into());
                }
            }
        }
        Ok(passes.into_iter().map(Grounds::Passed).collect())
    }

    pub(super) fn has_claim(&self) -> bool {
        self.claim.is_some()
    }

    /// Does work on so many bytes: outside the lock, if they are many and the request has a claim.
    pub(super) fn slowly<T>(&mut self, bytes: u64, work: impl FnOnce() -> T) -> T {
        if bytes > LARGE_FILE { self.unlocked_if_claimed(work) } else { work() }
    }

    pub(super) fn unlocked_if_claimed<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if self.has_claim() { self.locked.unlocked(work) } else { work() }
    }

    /// Lets others in now and then, if the request has a claim.
    pub(super) fn pause(&mut self) {
        if self.has_claim() {
            self.locked.pause();
        }
    }
}

/// Every name under which a change to the node would show.
fn names_of(parts: &Parts, view: ViewId, id: NodeId) -> Vec<RelPath> {
    let Ok(node) = parts.views[view].nodes.get(id) else { return Vec::new() };
    let objects =
        [Some(node.backing), node.written_file()].into_iter().filter_map(|file| file?.object());
    let held = objects.filter_map(|object| parts.holding.object(object).ok());
    let held_names = held.flat_map(|object| &object.names).map(|(_, path)| path);
    // The host may have moved the file to a name that the kernel has not asked for.
    let moved = node.paths.is_empty().then(|| parts.locate(view, id).ok()?.0).flatten();
    node.paths.iter().chain(held_names).cloned().chain(moved).collect()
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            // Its ruling is old by now, so a lease that rests on that serves no later write.
            self.epoch.advance();
            self.locked.end_claim(claim.id);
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
