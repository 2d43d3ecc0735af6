//! Where a change to an existing file goes: into the real file, or into a copy.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::cross::Source;
use super::gate::{Ruling, removable};
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place, present};
use super::{Caller, Core, ViewId};
use crate::holding::ObjectId;
use crate::journal::Op;
use crate::path::RelPath;
use crate::policy::{Decision, Verdict};
use crate::tree::{Permit, Stat};
use crate::version::{Shape, Side};

/// Where a change to a node goes.
pub enum Target {
    Real(Permit),
    Held(ObjectId, Arc<File>),
}

/// What the gate says of a change to a node, before anything is copied.
pub struct Verdicts {
    /// One for each name that the change would affect, the strictest first.
    pub rulings: Vec<Ruling>,
    pub found: Found,
}

impl Verdicts {
    /// The names that change along with the first.
    pub fn links(&self) -> Vec<RelPath> {
        self.rulings.iter().skip(1).map(|it| it.path.clone()).collect()
    }
}

impl Core {
    /// Rules on a node under each of its names. `mode` is the one that it is about to get.
    pub(super) fn rule_node(
        &mut self,
        caller: &Caller,
        id: NodeId,
        op: Op,
        mode: Option<u32>,
    ) -> io::Result<Verdicts> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let (path, stat) = self.locate(view, id)?;
        path.iter().for_each(|path| self.follow_names_for(path));
        let node = self.views[view].nodes.get(id)?;
        let Some(path) = path else {
            let place = match node.backing {
                Backing::Held(object) => Place::Held(object, side),
                _ if node.open.is_some() => Place::Real,
                _ => return Err(Errno::NOENT.into()),
            };
            return Ok(Verdicts { rulings: Vec::new(), found: Found { stat, place } });
        };
        let found = match node.backing {
            Backing::Held(object)
                if self.holding.object(object)?.names.contains(&(side, path.clone())) =>
            {
                Found { stat, place: Place::Held(object, side) }
            }
            _ => present(self.resolve(side, &path)?)?,
        };
        let is_link = |other: &&RelPath| {
            **other != path
                && found.place == Place::Real
                && self
                    .resolve(side, other)
                    .is_ok_and(|it| it.is_some_and(|it| it.stat.id == stat.id))
        };
        let shape =
            mode.map_or(removable(found.stat.shape), |mode| Shape { mode, ..found.stat.shape });
        let paths = [&path].into_iter().chain(node.paths.iter().filter(is_link));
        let mut rulings =
            paths.map(|path| self.rule(view, path, shape)).collect::<io::Result<Vec<_>>>()?;
        rulings.sort_by_key(|it| (!it.is(Verdict::Deny), it.is(Verdict::Pass)));
        // What is held stays held until a decision, a rename or a change of mode.
        let strictest = match self
            .holding
            .entry(side, path.as_bytes())
            .or_else(|| self.holding.entry(Side::Agent, path.as_bytes()))
        {
            Some((_, entry)) if found.place != Place::Real && rulings[0].is(Verdict::Pass) => {
                Ruling::like(&path, entry)
            }
            _ => rulings[0].clone(),
        };
        for ruling in rulings.iter_mut().filter(|it| it.is(Verdict::Pass)) {
            ruling.decision = Decision { tree: None, ..strictest.decision.clone() };
        }
        self.admit(caller, op, &rulings[0])?;
        Ok(Verdicts { rulings, found })
    }

    /// Makes the copy, if any, that a change needs. `content`: it keeps what the file has.
    pub(super) fn prepare(
        &mut self,
        caller: &Caller,
        id: NodeId,
        verdicts: &Verdicts,
        content: bool,
    ) -> io::Result<Target> {
        let (view, Verdicts { rulings, found }) = (caller.view, verdicts);
        if let Some(object) = found.own_object(self.views[view].side) {
            return Ok(Target::Held(object, self.holding.file(object)?));
        }
        match rulings.first() {
            Some(ruling) if content => drop(self.reveal(caller, &ruling.path, *found)?),
            Some(ruling) => self.keep_original(caller, Op::Open, &ruling.path)?,
            None => {}
        }
        let permits: Option<Vec<Permit>> = rulings.iter().map(Ruling::permit).collect();
        if let Some(permits) = permits.filter(|it| !it.is_empty() && found.place == Place::Real) {
            if !found.stat.is_dir() && found.stat.nlink as usize > permits.len() {
                self.unshare(view, id, &permits, *found)?;
            }
            return Ok(Target::Real(permits[0].clone()));
        }
        let source = match (rulings.first(), &self.views[view].nodes.get(id)?.open) {
            _ if !content => Source::emptied(found.stat),
            (None, Some(open)) => Source::open_file(found.stat, open.file.clone()),
            (ruling, _) => self.source(ruling.map(|it| &it.path), *found)?,
        };
        self.seal(found.backing())?;
        let (copy, file) = self.copy_up(caller, rulings, &source)?;
        // A node that has lost its names, or that the host has moved, is not found by its path.
        let node = self.views[view].nodes.get(id)?;
        let unnamed = rulings.first().is_none_or(|it| !node.paths.contains(&it.path));
        if unnamed && node.backing != copy.backing() {
            self.follow(view, id, copy, Some(file.clone()))?;
        }
        let object = copy.own_object(self.views[view].side).expect("the copy is this view's");
        Ok(Target::Held(object, file))
    }

    /// Gives the known names a copy of their own. The inode's other names may be gated, or outside
    /// the project, and must not change with these.
    fn unshare(
        &mut self,
        view: ViewId,
        id: NodeId,
        permits: &[Permit],
        found: Found,
    ) -> io::Result<()> {
        let original = self.tree.open_to_save(&permits[0])?;
        let before = Stat::of(&original)?;
        let source = Source::open_file(found.stat, Arc::new(original));
        // The copy must not replace what the host writes while it is being made.
        let is_unchanged = || self.tree.expect(permits[0].path(), Some(&before));
        let file = self.tree.place(&permits[0], source.blueprint(), is_unchanged)?;
        permits[1..].iter().try_for_each(|other| self.tree.link_over(&permits[0], other))?;
        let copy = Found { stat: Stat::of(&file)?, place: Place::Real };
        self.follow(view, id, copy, Some(Arc::new(file)))?;
        permits.iter().for_each(|permit| self.changed(Some(view), permit.path()));
        Ok(())
    }
}
