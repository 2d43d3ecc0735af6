//! The paths that large work has claimed, so that it can let go of the lock.
//!
//! A request that touches another thread's claim waits for it to end, and all others go on. So the
//! work sees its own paths as if it had kept the lock.

use std::collections::BTreeSet;
use std::thread::{self, ThreadId};

use super::caller::ViewId;
use super::views::{NodeId, WatchEvent};
use crate::path::RelPath;

/// Hashing or copying more than this takes milliseconds, and so is done under a claim.
pub const LARGE_FILE: u64 = 4 << 20;

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimKind {
    /// No view changes anything there. The sync of git needs no more.
    Writes,
    /// Nor does holdfs merge, land or drop an entry there by itself.
    Entries,
    /// Nor does a view look there, since it would see a move half done.
    Everything,
}

/// What somebody wants to do at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Change,
    /// Merge, land or drop an entry with nobody asking.
    Tidy,
    Look,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClaimId(u64);

struct Claim {
    id: ClaimId,
    owner: ThreadId,
    /// The view whose request has it. A job has none.
    view: Option<ViewId>,
    kind: ClaimKind,
    /// Each stands for everything beneath it too.
    paths: BTreeSet<RelPath>,
    /// The open file that the request is about, in its view.
    node: Option<NodeId>,
}

#[derive(Default)]
pub struct Claims {
    all: Vec<Claim>,
    last_id: u64,
    postponed: Vec<Postponed>,
}

/// Work that met a claim and could not wait for it. It is tried again when a claim ends.
#[derive(Debug, PartialEq)]
pub enum Postponed {
    /// A view's writer has finished with a held path.
    Tidying(ViewId, RelPath),
    /// The views have yet to hear this from the watcher.
    Report(RelPath, WatchEvent),
}

impl Claim {
    fn covers(&self, path: &RelPath) -> bool {
        let mut around = path.ancestor_bytes().chain([&b""[..], path.as_bytes()]);
        around.any(|dir| self.paths.contains(dir))
    }

    fn lies_beneath(&self, dir: &RelPath) -> bool {
        self.paths.range::<[u8], _>(dir.beneath().bounds()).next().is_some()
    }

    fn blocks(&self, path: &RelPath, access: Access) -> bool {
        match access {
            // Moving or removing a directory changes what is in it.
            Access::Change => self.covers(path) || self.lies_beneath(path),
            Access::Tidy => self.kind >= ClaimKind::Entries && self.blocks(path, Access::Change),
            Access::Look => self.kind == ClaimKind::Everything && self.covers(path),
        }
    }
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn of_others(&self) -> impl Iterator<Item = &Claim> {
        self.all.iter().filter(|claim| claim.owner != thread::current().id())
    }

    /// Whether another thread's claim is in the way.
    pub fn block(&self, path: &RelPath, access: Access) -> bool {
        self.of_others().any(|claim| claim.blocks(path, access))
    }

    /// Whether another thread has claimed this node of the view.
    pub fn block_node(&self, view: ViewId, node: NodeId) -> bool {
        self.of_others().any(|claim| (claim.view, claim.node) == (Some(view), Some(node)))
    }

    /// Whether another thread is halfway through moving `path`, or something above or beneath it.
    pub fn is_moving(&self, path: &RelPath) -> bool {
        self.of_others()
            .any(|claim| claim.kind == ClaimKind::Everything && claim.blocks(path, Access::Change))
    }

    pub fn postpone(&mut self, work: Postponed) {
        self.postponed.push(work);
    }

    pub fn take_postponed(&mut self) -> Vec<Postponed> {
        std::mem::take(&mut self.postponed)
    }

    pub fn overlap(&self, paths: &BTreeSet<RelPath>) -> bool {
        self.of_others().any(|claim| paths.iter().any(|path| claim.blocks(path, Access::Change)))
    }

    /// The large requests that other threads have under way, each as its claim and its view.
    pub fn of_requests(&self) -> impl Iterator<Item = (ClaimId, ViewId)> {
        self.of_others().filter_map(|claim| Some((claim.id, claim.view?)))
    }

    /// No other thread's claim may overlap `paths`.
    pub fn add(
        &mut self,
        view: Option<ViewId>,
        kind: ClaimKind,
        paths: BTreeSet<RelPath>,
    ) -> ClaimId {
        self.last_id += 1;
        let (id, owner) = (ClaimId(self.last_id), thread::current().id());
        self.all.push(Claim { id, owner, view, kind, paths, node: None });
        id
    }

    pub fn add_node(&mut self, id: ClaimId, node: NodeId) {
        self.all
            .iter_mut()
            .filter(|claim| claim.id == id)
            .for_each(|claim| claim.node = Some(node));
    }

    pub fn end(&mut self, id: ClaimId) {
        self.all.retain(|claim| claim.id != id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    /// Which of changing, tidying and looking at `at` another thread would have to wait for.
    fn blocked(claims: &Claims, at: &str) -> [bool; 3] {
        let ask =
            || [Access::Change, Access::Tidy, Access::Look].map(|how| claims.block(&path(at), how));
        thread::scope(|scope| scope.spawn(ask).join().unwrap())
    }

    #[test]
    fn a_claim_stops_other_threads_at_its_paths_and_nowhere_else() {
        for (kind, inside, above) in [
            (ClaimKind::Writes, [true, false, false], [true, false, false]),
            (ClaimKind::Entries, [true, true, false], [true, true, false]),
            (ClaimKind::Everything, [true, true, true], [true, true, false]),
        ] {
            let mut claims = Claims::default();
            let id = claims.add(None, kind, [path("a/b")].into());
            assert_eq!(["a/b", "a/b/c/d"].map(|at| blocked(&claims, at)), [inside; 2]);
            assert_eq!(["a", ""].map(|at| blocked(&claims, at)), [above; 2]);
            assert_eq!(["a/bc", "a/a", "b"].map(|at| blocked(&claims, at)), [[false; 3]; 3]);
            assert!(!claims.block(&path("a/b"), Access::Change), "its owner goes on");
            claims.end(id);
            assert_eq!(blocked(&claims, "a/b"), [false; 3]);
        }
    }

    #[test]
    fn a_claim_on_the_root_covers_everything() {
        let mut claims = Claims::default();
        claims.add(None, ClaimKind::Everything, [RelPath::root()].into());
        assert_eq!(["", "a", "a/b"].map(|at| blocked(&claims, at)), [[true; 3]; 3]);
    }
}
