//! Where a change to an existing file goes: into the real file, or into a copy.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::admit::admit;
use super::copy::{Source, copy_up};
use super::request::Request;
use super::{secrets, slow, stand_ins};
use crate::fs::parts::{Caller, NodeId, Parts, Ruling, ViewId};
use crate::fs::steps::changes::changed;
use crate::fs::steps::follow::follow;
use crate::gate::Applied;
use crate::holding::{Backing, Found, ObjectId, Place, present};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::version::{Shape, Side};

/// What the judge says of a change to a node, before anything is copied.
pub struct Target {
    node: NodeId,
    /// One for each name that the change would affect, the strictest first. An open file may have none.
    rulings: Vec<Ruling>,
    found: Found,
}

/// What a change does with the content that a file has.
#[derive(Clone, Copy, PartialEq)]
pub enum OldContent {
    Kept,
    Dropped,
}

impl Target {
    /// Rules on a node under each of its names, and refuses what the view may not do. `mode` is the
    /// one that it is about to get.
    pub fn rule(
        parts: &mut Parts,
        caller: &Caller,
        id: NodeId,
        op: Op,
        mode: Option<u32>,
    ) -> io::Result<Self> {
        let (view, side) = (caller.view, parts.side(caller.view));
        let (path, stat) = parts.locate(view, id)?;
        path.iter().for_each(|path| parts.follow_names_for(path));
        let (node, overlay) = (parts.views[view].nodes.get(id)?, parts.overlay(side));
        let Some(path) = path else {
            let place = match node.backing {
                Backing::Held(object) => Place::Held(object, side),
                _ if node.open.is_some() => Place::Real,
                _ => return Err(Errno::NOENT.into()),
            };
            return Ok(Self { node: id, rulings: Vec::new(), found: Found { stat, place } });
        };
        let found = match node.backing {
            Backing::Held(object)
                if parts.holding.object(object)?.names.contains(&(side, path.clone())) =>
            {
                Found { stat, place: Place::Held(object, side) }
            }
            _ => present(overlay.resolve(&path)?)?,
        };
        let is_link = |other: &&RelPath| {
            let is_same_file =
                |there: Option<Found>| there.is_some_and(|there| there.stat.id == stat.id);
            **other != path && found.is_real() && overlay.resolve(other).is_ok_and(is_same_file)
        };
        let shape = mode
            .map_or(found.stat.shape.without_setid(), |mode| Shape { mode, ..found.stat.shape });
        let paths = [&path].into_iter().chain(node.paths.iter().filter(is_link));
        let mut rulings =
            paths.map(|path| parts.rule(view, path, shape)).collect::<io::Result<Vec<_>>>()?;
        rulings.sort_by_key(|ruling| (!ruling.is(Verdict::Deny), ruling.passes()));
        // What is held stays held until a decision, a rename or a change of mode.
        let strictest = match overlay
            .entry(&path)
            .or_else(|| parts.overlay(Side::SHARED).entry(&path))
        {
            Some(entry) if !found.is_real() && rulings[0].passes() => Ruling::like(&path, entry),
            _ => rulings[0].clone(),
        };
        for ruling in &mut rulings {
            if ruling.follow(strictest.decision()) {
                ruling.set_tree(None);
            }
        }
        admit(parts, caller, op, &rulings[0])?;
        Ok(Self { node: id, rulings, found })
    }

    pub fn rulings(&self) -> &[Ruling] {
        &self.rulings
    }

    pub fn found(&self) -> Found {
        self.found
    }

    pub fn names(&self) -> Vec<RelPath> {
        self.rulings.iter().map(|ruling| ruling.path().clone()).collect()
    }

    /// Whether the strictest ruling has this verdict.
    pub fn is(&self, verdict: Verdict) -> bool {
        self.rulings.first().is_some_and(|ruling| ruling.is(verdict))
    }

    /// Whether the change goes to the real file.
    pub fn is_real(&self) -> bool {
        self.is(Verdict::Pass) && self.found.is_real()
    }

    /// The record of the change. A file with no name has none.
    pub fn event(&self, parts: &Parts, caller: &Caller, op: Op) -> Option<Event> {
        let (first, others) = self.rulings.split_first()?;
        let links = others.iter().map(|ruling| ruling.path().clone()).collect();
        Some(Event { links, ..parts.views[caller.view].ruled_event(caller, op, first) })
    }

    /// Refuses a change that would show a secret, or lose the values of a dotenv file.
    pub fn guard_secret(
        &self,
        parts: &mut Parts,
        caller: &Caller,
        old: OldContent,
    ) -> io::Result<()> {
        match (self.rulings.first(), old) {
            (None, OldContent::Kept) => {
                secrets::reveal_node(parts, caller, self.node, (None, self.found.stat)).map(drop)
            }
            (None, OldContent::Dropped) => Ok(()),
            (Some(first), OldContent::Kept) => {
                secrets::reveal(parts, caller, first.path(), self.found).map(drop)
            }
            (Some(first), OldContent::Dropped) => {
                stand_ins::keep_original(parts, caller, Op::Open, first.path())
            }
        }
    }

    /// The object for a change that does not go to the real file. This makes it if need be.
    pub fn held(
        &self,
        request: &mut Request,
        caller: &Caller,
        old: OldContent,
    ) -> io::Result<(ObjectId, Arc<File>)> {
        let (view, side, Self { node: id, rulings, found }) =
            (caller.view, request.side(caller.view), self);
        if let Some(object) = found.own_object(side) {
            return Ok((object, request.holding.file(object)?));
        }
        self.guard_secret(request, caller, old)?;
        let source = match (rulings.first(), &request.views[view].nodes.get(*id)?.open) {
            _ if old == OldContent::Dropped => Source::emptied(found.stat),
            (None, Some(open)) => Source::open_file(found.stat, open.file().clone()),
            (first, _) => Source::of(request, first.map(Ruling::path), *found)?,
        };
        slow::record_hash(request, found.backing())?;
        let (copy, file) = copy_up(request, caller, rulings, &source)?;
        // A node that has lost its names, or that the host has moved, is not found by its path.
        let node = request.views[view].nodes.get(*id)?;
        let is_unnamed = rulings.first().is_none_or(|first| !node.paths.contains(first.path()));
        if is_unnamed && node.backing != copy.backing() {
            follow(request, view, *id, copy, Some(file.clone().into()))?;
        }
        Ok((copy.own_object(side).expect("the copy is this view's"), file))
    }

    /// If the gate has given the names a copy of their own, the node follows it.
    pub fn follow_if_copied(
        &self,
        parts: &mut Parts,
        view: ViewId,
        applied: &Applied,
    ) -> io::Result<()> {
        if applied.is_copy {
            let (file, stat) = applied.stat()?;
            follow(parts, view, self.node, Found::real(stat), Some(file))?;
            self.rulings.iter().for_each(|ruling| changed(parts, Some(view), ruling.path()));
        }
        Ok(())
    }
}
