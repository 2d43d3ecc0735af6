//! Changing a file's mode, owner, size and times.

use std::io;
use std::time::SystemTime;

use super::gate::removable;
use super::nodes::{NodeId, ROOT, Times};
use super::resolve::Place;
use super::target::{Target, Verdicts};
use super::{Attr, Caller, Core};
use crate::journal::{Event, Op};
use crate::policy::Verdict;
use crate::tree::inode::{self, When};
use crate::tree::{Owner, Stat};
use crate::version::{Kind, Shape};

#[derive(Debug, Default, Clone, Copy)]
pub struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: When,
    pub mtime: When,
}

impl Core {
    pub fn setattr(&mut self, caller: &Caller, id: NodeId, changes: Changes) -> io::Result<Attr> {
        let Changes { mode, uid, gid, size, atime, mtime } = changes;
        if let Some(size) = size {
            self.truncate(caller, id, size)?;
        }
        if uid.is_some() || gid.is_some() {
            self.chown(caller, id, uid, gid)?;
        }
        if let Some(mode) = mode {
            self.chmod(caller, id, mode & 0o7777)?;
        }
        // A truncation has set the time already.
        if atime != When::Unchanged
            || mtime != When::Unchanged && (size.is_none() || mtime != When::Now)
        {
            self.set_times(caller, id, atime, mtime)?;
        }
        let attr = self.getattr(caller.view, id)?;
        self.views[caller.view].nodes.get_mut(id)?.own = true;
        Ok(attr)
    }

    /// Records and makes a change that leaves the content alone.
    pub(super) fn alter(
        &mut self,
        caller: &Caller,
        id: NodeId,
        verdicts: &Verdicts,
        describe: Event,
        change: impl FnOnce(&mut Self, Target) -> io::Result<()>,
    ) -> io::Result<()> {
        let act = |core: &mut Self| {
            let target = core.prepare(caller, id, verdicts, true)?;
            change(core, target)
        };
        let Some(ruling) = verdicts.rulings.first() else { return act(self) };
        let (Event { op, mode, old_mode, detail, .. }, links) = (describe, verdicts.links());
        let event = Event { mode, old_mode, detail, links, ..self.event(caller, op, ruling) };
        self.recorded(&event, act)?;
        self.note_touched(caller.view, &verdicts.found.stat, &ruling.path);
        self.changed(Some(caller.view), &ruling.path);
        Ok(())
    }

    fn chmod(&mut self, caller: &Caller, id: NodeId, mode: u32) -> io::Result<()> {
        let view = caller.view;
        let verdicts = self.rule_node(caller, id, Op::Chmod, Some(mode))?;
        let was = verdicts.found.stat.shape;
        if verdicts.rulings.is_empty() && removable(Shape { mode, ..was }).mode != mode {
            return Err(self.forbid(caller, Op::Chmod, id, "no file may be setuid or setgid"));
        }
        // Tools set the mode that a file has already all the time, and that must not copy it.
        let copies = verdicts.found.own_object(self.views[view].side).is_none()
            && !verdicts.rulings.first().is_some_and(|it| it.is(Verdict::Pass));
        if was.mode == mode && (copies || id == ROOT) {
            return Ok(());
        }
        if id == ROOT {
            return Err(self.forbid(caller, Op::Chmod, id, "the project keeps its own mode"));
        }
        self.seal(verdicts.found.backing())?;
        let describe =
            Event { op: Op::Chmod, mode: Some(mode), old_mode: Some(was.mode), ..Event::default() };
        self.alter(caller, id, &verdicts, describe, |core, target| match target {
            Target::Real(permit) => inode::chmod(&core.tree.handle(&permit)?, mode),
            Target::Held(object, _) => {
                let owner = core.holding.object(object)?.owner;
                core.holding.set_attributes(object, Shape { mode, ..was }, owner)
            }
        })?;
        for ruling in verdicts.rulings.iter().filter(|ruling| ruling.is(Verdict::Pass)) {
            self.naming.note_mode(&ruling.path, Shape { mode, ..was });
        }
        // A file that was held for its mode alone lands when it loses that mode.
        for path in verdicts.rulings.iter().map(|it| &it.path) {
            let verdict = |shape| self.rule(view, path, shape).map(|it| it.decision.verdict);
            let freed = was.kind == Kind::File
                && verdicts.found.stat.nlink == 1
                && (verdict(was)?, verdict(Shape { mode, ..was })?)
                    == (Verdict::Hold, Verdict::Pass);
            self.review(view, path)?;
            if freed {
                self.land_unasked(view, path)?;
            }
        }
        Ok(())
    }

    fn chown(
        &mut self,
        caller: &Caller,
        id: NodeId,
        uid: Option<u32>,
        gid: Option<u32>,
    ) -> io::Result<()> {
        let verdicts = self.rule_node(caller, id, Op::Chown, None)?;
        let Stat { shape, owner: was, .. } = verdicts.found.stat;
        let owner = Owner { uid: uid.unwrap_or(was.uid), gid: gid.unwrap_or(was.gid) };
        let passes = verdicts.rulings.first().is_some_and(|it| it.is(Verdict::Pass)) && id != ROOT;
        // An approval binds no owner, so a gated file of the real tree cannot get a new one.
        if verdicts.found.place == Place::Real
            && !passes
            && !verdicts.rulings.first().is_some_and(|it| it.is(Verdict::Private))
        {
            let why = "a gated file keeps its owner";
            return if owner == was {
                Ok(())
            } else {
                Err(self.forbid(caller, Op::Chown, id, why))
            };
        }
        let describe = Event {
            op: Op::Chown,
            detail: Some(format!("{}:{}", owner.uid, owner.gid)),
            ..Event::default()
        };
        self.alter(caller, id, &verdicts, describe, |core, target| match target {
            Target::Real(permit) => inode::chown(&core.tree.handle(&permit)?, uid, gid),
            Target::Held(object, _) => core.holding.set_attributes(object, removable(shape), owner),
        })
    }

    fn set_times(
        &mut self,
        caller: &Caller,
        id: NodeId,
        atime: When,
        mtime: When,
    ) -> io::Result<()> {
        let view = caller.view;
        let verdicts = self.rule_node(caller, id, Op::Utimes, None)?;
        let (ruling, stat) = (verdicts.rulings.first(), verdicts.found.stat);
        let uncopied = verdicts.found.own_object(self.views[view].side).is_none();
        // `touch Makefile` is no change to decide on, so the view alone remembers it. Git touches
        // the packs that it uses, which must not copy them.
        if let Some(ruling) = ruling.filter(|it| {
            uncopied
                && (it.is(Verdict::Hold)
                    || it.is_git_state()
                    || stat.is_dir() && !it.is(Verdict::Pass))
        }) {
            self.journal.append(&self.event(caller, Op::Utimes, ruling))?;
            let shown = self.getattr(view, id)?.stat;
            let times = Times {
                atime: atime.or(shown.atime),
                mtime: mtime.or(shown.mtime),
                ctime: SystemTime::now(),
            };
            self.views[view].nodes.get_mut(id)?.times = Some(Box::new(times));
            return Ok(());
        }
        self.alter(
            caller,
            id,
            &verdicts,
            Event { op: Op::Utimes, ..Event::default() },
            |core, target| match target {
                Target::Real(permit) => inode::set_times(&core.tree.handle(&permit)?, atime, mtime),
                Target::Held(_, file) => inode::set_times(&file, atime, mtime),
            },
        )?;
        self.views[view].nodes.get_mut(id)?.times = None;
        Ok(())
    }
}
