//! The operations that take a name away.

use std::io;

use rustix::io::Errno;

use super::gate::{Ruling, removable};
use super::nodes::NodeId;
use super::resolve::{Found, Place, present};
use super::{Caller, Core};
use crate::holding::Update;
use crate::journal::Op;
use crate::path::RelPath;
use crate::policy::{Builtin, Verdict};
use crate::version::Side;

impl Core {
    pub fn unlink(&mut self, caller: &Caller, parent: NodeId, name: &[u8]) -> io::Result<()> {
        self.remove(caller, parent, name, false)
    }

    pub fn rmdir(&mut self, caller: &Caller, parent: NodeId, name: &[u8]) -> io::Result<()> {
        self.remove(caller, parent, name, true)
    }

    fn remove(
        &mut self,
        caller: &Caller,
        parent: NodeId,
        name: &[u8],
        dir: bool,
    ) -> io::Result<()> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let path = self.child(view, parent, name)?;
        self.follow_names_for(&path);
        let found = present(self.resolve(side, &path)?)?;
        self.check_removable(side, &path, found, dir)?;
        let ruling = self.rule_leaving(caller, &path, found)?;
        self.admit(caller, if dir { Op::Rmdir } else { Op::Unlink }, &ruling)?;
        self.keep_original(caller, Op::Unlink, &path)?;
        self.seal(found.backing())?;
        self.vacate(caller, ruling, found, true)?;
        self.views[view].nodes.remove(&path);
        self.changed(Some(view), &path);
        Ok(())
    }

    pub(super) fn check_removable(
        &self,
        side: Side,
        path: &RelPath,
        found: Found,
        dir: bool,
    ) -> io::Result<()> {
        match (dir, found.stat.is_dir()) {
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            (true, true) if !self.list(side, path)?.is_empty() => Err(Errno::NOTEMPTY.into()),
            _ => Ok(()),
        }
    }

    /// The ruling on taking `found` away from `path`. What counts is the real file, if there is
    /// one: removing a source file that the view has made executable is an ordinary deletion.
    pub(super) fn rule_leaving(
        &self,
        caller: &Caller,
        path: &RelPath,
        found: Found,
    ) -> io::Result<Ruling> {
        let side = self.views[caller.view].side;
        let real =
            if found.place == Place::Real { Some(found.stat) } else { self.real(side, path)? };
        let ruling = self.rule(caller.view, path, removable(real.unwrap_or(found.stat).shape))?;
        Ok(match self.holding.entry(side, path.as_bytes()) {
            // The view has never seen the real file that it would delete.
            Some((_, entry))
                if ruling.is(Verdict::Pass)
                    && self.tree.version(path)?.is_none_or(|now| Some(now) != entry.terms.base) =>
            {
                Ruling::like(path, entry)
            }
            _ => ruling,
        })
    }

    /// Takes `found` away from the ruling's path. A directory is empty in the view. A change to the
    /// holding area alone is recorded only if `record` says so.
    pub(super) fn vacate(
        &mut self,
        caller: &Caller,
        mut ruling: Ruling,
        found: Found,
        record: bool,
    ) -> io::Result<()> {
        let (view, side, path) = (caller.view, self.views[caller.view].side, ruling.path.clone());
        let op = if found.stat.is_dir() { Op::Rmdir } else { Op::Unlink };
        let real =
            if found.place == Place::Real { Some(found.stat) } else { self.real(side, &path)? };
        if ruling.is(Verdict::Pass)
            && real.is_some_and(|it| it.is_dir())
            && !self.tree.list(&path)?.is_empty()
        {
            // It goes when the gated files that are still in it go.
            let inside =
                self.holding.layer(side).beneath(&path).filter(|(_, entry)| !entry.is_mask());
            match inside.map(|(_, entry)| entry).min_by_key(|entry| entry.terms.private) {
                Some(entry) => ruling.decision = Ruling::like(&path, entry).decision,
                None => ruling.hold(Builtin::HeldParent),
            }
            ruling.decision.tree = None;
        }
        let mut event = self.event(caller, op, &ruling);
        if let Some((permit, real)) = ruling.permit().zip(real) {
            let pin = self.pin(&path, &real);
            self.replacing(view, &permit, event, |core, _| {
                core.tree.remove(&permit, real.shape.kind)
            })?;
            pin.into_iter().for_each(|it| self.host.close_soon(it));
            if real.nlink == 1 || real.is_dir() {
                self.views[view].written.remove(&real.id);
            }
            return self.holding.commit(self.leave(caller, &ruling, false)?);
        }
        if let (Place::Held(object, _), false) = (found.place, ruling.is(Verdict::Private)) {
            event = self.with_content(event, object)?;
        }
        let commit =
            |core: &mut Self| core.holding.commit(core.leave(caller, &ruling, real.is_some())?);
        if record { self.recorded(&event, commit) } else { commit(self) }?;
        self.touch_parent(view, &path);
        Ok(())
    }

    /// The updates after which the view has nothing at the ruling's path.
    pub(super) fn leave(
        &self,
        caller: &Caller,
        ruling: &Ruling,
        real_stays: bool,
    ) -> io::Result<Vec<Update>> {
        let (side, path) = (self.views[caller.view].side, &ruling.path);
        let other = self.holding.layer(if side == Side::Ide { Side::Agent } else { Side::Ide });
        let superseded =
            side == Side::Agent && self.holding.layer(side).get(path.as_bytes()).is_none();
        let mut updates = if real_stays {
            self.hold(caller, ruling, None)?
        } else if !superseded && other.holds_within(path) {
            let mut mask = ruling.clone();
            mask.hold(Builtin::HeldParent);
            self.hold(caller, &mask, None)?
        } else {
            self.unhold(side, path)
        };
        // One opaque deletion stands for a whole private tree, whatever the host adds to it.
        let whole = ruling.is(Verdict::Private) && ruling.decision.tree.is_some();
        let side = self.holding.home(side, path);
        let inside = self.holding.layer(side).beneath(path);
        let inside: Vec<_> =
            inside.filter(|(_, it)| it.terms.private && (whole || !real_stays)).collect();
        if let Some(Update::Set(_, _, entry)) = updates.first_mut() {
            entry.terms.opaque |= whole;
        }
        updates.extend(inside.into_iter().map(|(path, _)| Update::Unset(side, path.clone())));
        Ok(updates)
    }
}
