//! Lands the held files that an inspector shows to be inert.

use std::io;

use super::nodes::Backing;
use super::{Core, ViewId};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::inspect::lock::is_lock;
use crate::policy::{Inspector, Verdict, stand_in};
use crate::tree::SwapError;
use crate::version::{Kind, Side};

impl Core {
    /// Looks at a held path whose writer has finished with it.
    pub(super) fn review(&mut self, view: ViewId, path: &RelPath) -> io::Result<()> {
        let Some(side) = self.views.get_mut(view).map(|it| it.side) else { return Ok(()) };
        if self.holding.layer(side).get(path.as_bytes()).is_none_or(|it| it.terms.private) {
            return Ok(());
        }
        if self.is_merged(side, path) {
            return self.merge(side, path);
        }
        if self.drop_if_moot(side, path)? {
            return self.review_locks(view, path);
        }
        self.land_if_inert(view, path)
    }

    /// Looks at files that were sealed before their close had reached us, and so get no review then.
    pub(super) fn review_sealed(&mut self, sealed: Vec<(ViewId, RelPath)>) {
        for (view, path) in sealed {
            // A record that a full disk delayed can outlive its view. The file then stays held.
            if self.views.get(view).is_none() {
                continue;
            }
            if let Err(error) = self.land_if_inert(view, &path) {
                log::warn!("cannot review {path:?}: {error}");
            }
        }
    }

    fn land_if_inert(&mut self, view: ViewId, path: &RelPath) -> io::Result<()> {
        if !self.is_inert(view, path)? {
            return Ok(());
        }
        if !self.tree.is_dir(&path.parent()) {
            self.land_unasked(view, &path.parent())?;
        }
        self.land_unasked(view, path)?;
        self.review_locks(view, path)
    }

    /// A lock file may have waited only for its manifest.
    fn review_locks(&mut self, view: ViewId, manifest: &RelPath) -> io::Result<()> {
        let side = self.views[view].side;
        for lock in self.holding.held_locks(side, &self.tree, manifest) {
            let object = self.holding.layer(side).get(lock.as_bytes()).and_then(|it| it.object);
            if object.is_some_and(|id| !self.dirty.contains_key(&Backing::Held(id))) {
                self.land_if_inert(view, &lock)?;
            }
        }
        Ok(())
    }

    /// Whether the view has merely made `dir`, in a directory that the real tree has.
    fn is_new_directory(&self, side: Side, dir: &RelPath) -> io::Result<bool> {
        let Some(entry) = self.holding.layer(side).get(dir.as_bytes()) else { return Ok(false) };
        let (Some(id), terms) = (entry.object, &entry.terms) else { return Ok(false) };
        let shape = self.holding.object(id)?.shape;
        Ok(shape.is_dir()
            && shape.mode & !0o2775 == 0
            && !terms.private
            && (terms.base, terms.tree, terms.group) == (None, None, None)
            && self.tree.is_dir(&dir.parent()))
    }

    fn is_inert(&mut self, view: ViewId, path: &RelPath) -> io::Result<bool> {
        let side = self.views[view].side;
        let Some(entry) = self.holding.layer(side).get(path.as_bytes()).cloned() else {
            return Ok(false);
        };
        let (Some(id), None) = (entry.object, entry.binding()) else { return Ok(false) };
        let (base, shape) = (entry.terms.base, self.holding.object(id)?.shape);
        let policy = self.views[view].policy.clone();
        let lands_whole = |it: Inspector| !it.merges() && it.reads(path);
        if shape.kind != Kind::File
            || entry.terms.private
            || !policy.inspect(&entry.rule).is_some_and(lands_whole)
        {
            return Ok(false);
        }
        let ruling = self.rule(view, path, shape)?;
        let inspector = policy.inspect(&ruling.decision.rule).filter(|_| ruling.is(Verdict::Hold));
        // Only the permission bits that a umask takes away may differ.
        let same_mode = base
            .is_none_or(|base| base.kind == Kind::File && (base.mode ^ shape.mode) & !0o066 == 0);
        let plain = inspector.is_some_and(|inspector| shape.mode & !inspector.allowed_mode() == 0)
            || base.is_some_and(|base| base.shape() == shape);
        let Some(inspector) = inspector.filter(|_| same_mode && plain) else { return Ok(false) };
        let has_place = self.tree.is_dir(&path.parent())
            || inspector.makes_directory(path) && self.is_new_directory(side, &path.parent())?;
        // Alone, it would not match the manifest that the host has.
        let waits_for_manifest = is_lock(path)
            && self.holding.companions(side, &self.tree).iter().any(|(_, lock)| lock == path);
        if !has_place || waits_for_manifest {
            return Ok(false);
        }
        let old = self.tree.read(path, Inspector::LIMIT)?;
        let new = self.holding.read(id, Inspector::LIMIT)?;
        let old_is_base = old.as_deref().map(blake3::hash) == base.map(|base| base.blake3);
        Ok(old_is_base && new.is_some_and(|new| inspector.is_inert(path, old.as_deref(), &new)))
    }

    /// Lands a held file whose verdict has become `pass`, or that an inspector has cleared. In a
    /// conflict it stays held.
    pub(super) fn land_unasked(&mut self, view: ViewId, path: &RelPath) -> io::Result<()> {
        let (side, run) = (self.views[view].side, self.views[view].run);
        let Some(entry) = self.holding.layer(side).get(path.as_bytes()).cloned() else {
            return Ok(());
        };
        let Some(id) = entry.object else { return Ok(()) };
        if self.holding.object(id)?.shape.kind == Kind::File
            && stand_in::is_in_file(path, &*self.holding.file(id)?)?
        {
            return Ok(());
        }
        let event = Event {
            op: Op::Land,
            path: Some(path.clone()),
            verdict: Some(Verdict::Pass),
            rule: Some(entry.rule.id.clone()),
            mode: Some(self.holding.object(id)?.shape.mode),
            old: entry.terms.base,
            view: Some(side),
            run: Some(run),
            process: entry.terms.process,
            ..Event::default()
        };
        let event = self.with_content(event, id)?;
        let landed = self.recorded(&event, |core| {
            match core.holding.land_unasked(&core.tree, path, entry.terms.base, id) {
                Ok(()) => Ok(()),
                Err(SwapError::Io(error)) => Err(error),
                Err(other) => Err(io::Error::other(other)),
            }
        });
        if let Err(error) = landed {
            log::warn!("{path:?} stays held: {error}");
            return Ok(());
        }
        self.let_go(side, std::slice::from_ref(path))
    }
}
