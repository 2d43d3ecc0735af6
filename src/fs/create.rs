//! The operations that add a name.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::base::Base;
use super::gate::{Ruling, removable};
use super::handles::Backed;
use super::nodes::{Backing, Node, NodeId};
use super::resolve::{Found, Place, present};
use super::{Attr, Caller, Core, Opened, ViewId};
use crate::holding::Holding;
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::{Blueprint, Stat, inode};
use crate::version::{Kind, Shape, Side};

impl Core {
    /// `mkdir`, `mknod` and `symlink`.
    pub fn make(
        &mut self,
        caller: &Caller,
        parent: NodeId,
        name: &[u8],
        shape: Shape,
        target: &[u8],
    ) -> io::Result<Attr> {
        let (ruling, found, _) = self.make_at(caller, parent, name, shape, target)?;
        self.enter(caller.view, &ruling.path, found)
    }

    /// Makes a file and opens it.
    pub fn create(
        &mut self,
        caller: &Caller,
        parent: NodeId,
        name: &[u8],
        mode: u32,
        flags: i32,
    ) -> io::Result<(Attr, Opened)> {
        self.spare_descriptor()?;
        let made = self.make_at(caller, parent, name, Shape { kind: Kind::File, mode }, b"");
        let (ruling, found, file) = made.map_err(|error| match error.kind() {
            // The host was quicker. The kernel looks again, and opens what is there.
            io::ErrorKind::AlreadyExists if flags & libc::O_EXCL == 0 => Errno::STALE.into(),
            _ => error,
        })?;
        let attr = self.enter(caller.view, &ruling.path, found)?;
        let source = Backed { file: file.clone(), stat: found.stat };
        let opened =
            self.add_handle(caller, attr.node, source, flags, ruling.permit().is_some())?;
        self.grant(caller, attr.node, Some(ruling), file, found.stat)?;
        Ok((attr, opened))
    }

    /// A file with no name is in the holding area until a link gives it one, and a verdict.
    pub fn tmpfile(
        &mut self,
        caller: &Caller,
        mode: u32,
        flags: i32,
    ) -> io::Result<(Attr, Opened)> {
        self.spare_descriptor()?;
        let shape = Shape { kind: Kind::File, mode };
        if self.views[caller.view].policy.options().read_only {
            let ruling = self.rule(caller.view, &RelPath::root(), shape)?;
            self.admit(caller, Op::Create, &ruling)?;
        }
        let (object, file) = self.holding.create(Blueprint::empty(shape, caller.owner))?;
        // The kernel takes one link off as it makes the file.
        let stat = Stat { nlink: 1, ..self.holding.stat(object)? };
        let nodes = &mut self.views[caller.view].nodes;
        let id = nodes.add(Backing::Held(object), stat);
        nodes.share(id);
        Ok((
            self.hand_over(caller.view, id, stat)?,
            self.add_handle(caller, id, Backed { file, stat }, flags, true)?,
        ))
    }

    /// A lookup has found nothing in `dir`, so the name may be made next. This uses the time that
    /// the caller takes to wake.
    pub fn expect_name_in(&mut self, view: ViewId, dir: NodeId) {
        let is_held = |dir: &Node| Holding::object_of(dir.last.id).is_some();
        if self.views[view].wrote && self.views[view].nodes.get(dir).is_ok_and(is_held) {
            self.holding.prepare_blank();
        }
    }

    /// The ruling on a free name.
    fn claim(
        &mut self,
        caller: &Caller,
        op: Op,
        parent: NodeId,
        name: &[u8],
        shape: Shape,
    ) -> io::Result<Ruling> {
        let path = self.child(caller.view, parent, name)?;
        self.follow_names_for(&path);
        let side = self.views[caller.view].side;
        if self.resolve(side, &path)?.is_some() {
            return Err(Errno::EXIST.into());
        }
        let mut ruling = self.rule(caller.view, &path, shape)?;
        // The real tree has nothing there, so a file that the host makes from now on is a conflict.
        if self.holding.entry(side, path.as_bytes()).is_none() && !self.is_hidden(side, &path) {
            ruling.base = Base::Seen(None);
        }
        self.admit(caller, op, &ruling)?;
        Ok(ruling)
    }

    fn make_at(
        &mut self,
        caller: &Caller,
        parent: NodeId,
        name: &[u8],
        mut shape: Shape,
        target: &[u8],
    ) -> io::Result<(Ruling, Found, Arc<File>)> {
        let op = match shape.kind {
            Kind::Dir => Op::Mkdir,
            Kind::Symlink => Op::Symlink,
            _ => Op::Create,
        };
        let ruling = self.claim(caller, op, parent, name, shape)?;
        let mut event = Event { mode: Some(shape.mode), ..self.event(caller, op, &ruling) };
        if shape.kind == Kind::Symlink {
            event.blake3 = Some(blake3::hash(target).to_string());
            event.detail = Some(crate::bytes::encode(target).into());
        }
        let (mut owner, around) = (caller.owner, self.views[caller.view].nodes.get(parent)?.last);
        if around.shape.mode & libc::S_ISGID != 0 {
            owner.gid = around.owner.gid;
            shape.mode |= if shape.is_dir() { libc::S_ISGID } else { 0 };
        }
        let what = Blueprint { target, ..Blueprint::empty(shape, owner) };
        let (found, file) = self.put(caller, &ruling, event, what)?;
        if found.place == Place::Real {
            self.naming.note_mode(&ruling.path, shape);
        }
        self.changed(Some(caller.view), &ruling.path);
        Ok((ruling, found, file))
    }

    /// Makes something new at a path, on the side of the gate that the ruling says.
    pub(super) fn put(
        &mut self,
        caller: &Caller,
        ruling: &Ruling,
        mut event: Event,
        what: Blueprint,
    ) -> io::Result<(Found, Arc<File>)> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let Some(permit) = ruling.permit() else {
            return self.recorded(&event, |core| {
                let (object, file) = core.holding.create(what)?;
                let updates = core.hold(caller, ruling, Some(object));
                if let Err(error) = updates.and_then(|updates| core.holding.commit(updates)) {
                    drop(file);
                    core.holding.collect(object);
                    return Err(error);
                }
                core.touch_parent(view, &ruling.path);
                Ok((
                    Found { stat: core.holding.stat(object)?, place: Place::Held(object, side) },
                    file,
                ))
            });
        };
        // The mode tells a copy from a true rename or link.
        event.mode = Some(what.shape.mode);
        // A rename replaces what is there, and so does a new file under a held deletion.
        let uncover = self.unhold(side, &ruling.path);
        let replaces = event.op == Op::Rename || !uncover.is_empty();
        let file = if replaces || what.content.is_some() {
            self.replacing(view, &permit, event, |core, saved| match saved.stat {
                Some(_) if !replaces => Err(Errno::EXIST.into()),
                Some(dir) if dir.is_dir() && what.shape.is_dir() => {
                    let dir = core.tree.handle(&permit)?;
                    inode::chmod(&dir, what.shape.mode).map(|()| dir)
                }
                None if what.content.is_none() => core.tree.make(&permit, what),
                _ => core.tree.place(&permit, what, || saved.confirm(&core.tree)),
            })
        } else {
            self.recorded(&event, |core| core.tree.make(&permit, what))
        }?;
        let stat = Stat::of(&file)?;
        self.note_written(view, &stat);
        self.holding.commit(uncover)?;
        Ok((Found { stat, place: Place::Real }, Arc::new(file)))
    }

    /// Two names share an inode only on one side of the gate. Across it, the new name is a copy.
    pub fn link(
        &mut self,
        caller: &Caller,
        id: NodeId,
        parent: NodeId,
        name: &[u8],
    ) -> io::Result<Attr> {
        let path = self.child(caller.view, parent, name)?;
        self.guarding_link((caller.view, id), path, |core| core.add_link(caller, id, parent, name))
    }

    fn add_link(
        &mut self,
        caller: &Caller,
        id: NodeId,
        parent: NodeId,
        name: &[u8],
    ) -> io::Result<Attr> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let (from, stat) = self.locate(view, id)?;
        // The IDE view shows the approved file's mode, but a copy gets the held one's.
        let found = from.as_ref().map(|from| self.resolve(side, from)).transpose()?.flatten();
        let shape = removable(found.map_or(stat, |it| it.stat).shape);
        let ruling = self.claim(
            caller,
            Op::Link,
            parent,
            name,
            if from.is_some() { shape } else { stat.shape },
        )?;
        let event = Event { from: from.clone(), ..self.event(caller, Op::Link, &ruling) };
        let backing = self.views[view].nodes.get(id)?.backing;
        self.seal(backing)?;
        let source =
            from.as_ref().map(|from| self.resolve(side, from).and_then(present)).transpose()?;
        let mut source = match (source, backing) {
            (Some(source), _) => source,
            (None, Backing::Held(object)) => Found { stat, place: Place::Held(object, side) },
            (None, _) => return Err(Errno::NOENT.into()),
        };
        if let Some(from) = &from {
            self.reveal(caller, from, source)?;
        }
        if ruling.is(Verdict::Pass) {
            let from = from.as_ref().unwrap_or(&ruling.path);
            self.refuse_stand_in_name(caller, Op::Link, (from, source), &ruling.path)?;
        }
        let from_ruling = match (&from, source.place) {
            (Some(from), Place::Real) => Some(self.rule(view, from, shape)?),
            _ => None,
        };
        let from_permit = from_ruling.as_ref().and_then(Ruling::permit);
        // Between gated names the link is a true one, so the source has to be in the holding area.
        let is_gated = |it: &Ruling| it.is(Verdict::Hold) || it.is(Verdict::Private);
        if let Some(from) =
            from_ruling.filter(|it| side == Side::Agent && is_gated(it) && is_gated(&ruling))
        {
            let content = self.source(Some(&from.path), source)?;
            source = self.copy_up(caller, &[from], &content)?.0;
        }
        let uncovers = !self.unhold(side, &ruling.path).is_empty();
        let found = match (from_permit, ruling.permit(), source.own_object(side)) {
            (Some(from), Some(to), _) if !uncovers => {
                self.recorded(&event, |core| core.tree.link(&from, &to))?;
                self.note_touched(view, &source.stat, to.path());
                self.views[view].nodes.share(id);
                present(self.resolve(side, &ruling.path)?)?
            }
            (_, None, Some(object)) => {
                let event = self.with_content(event, object)?;
                self.recorded(&event, |core| {
                    core.holding.commit(core.hold(caller, &ruling, Some(object))?)?;
                    core.holding.bump_ctime(object)
                })?;
                self.touch_parent(view, &ruling.path);
                present(self.resolve(side, &ruling.path)?)?
            }
            _ => return self.link_copy(caller, id, &ruling, event, source, from),
        };
        self.changed(Some(view), &ruling.path);
        self.enter(view, &ruling.path, found)
    }

    fn link_copy(
        &mut self,
        caller: &Caller,
        id: NodeId,
        ruling: &Ruling,
        event: Event,
        source: Found,
        from: Option<RelPath>,
    ) -> io::Result<Attr> {
        let view = caller.view;
        let (found, file) = self.put_copy(caller, ruling, event, from.as_ref(), source)?;
        self.changed(Some(view), &ruling.path);
        if from.is_none() {
            // An unnamed file has only this name, so its open handles go with it.
            self.views[view].nodes.bind(id, &ruling.path);
            self.follow(view, id, found, Some(file))?;
        }
        let mut attr = self.enter(view, &ruling.path, found)?;
        if found.place != Place::Real && from.is_some() {
            // git checks that a link has its source's inode number.
            let source = self.views[view].nodes.get(id)?;
            attr.stat.id.ino = source.borrowed_ino.unwrap_or(source.last.id.ino);
            self.views[view].nodes.get_mut(attr.node)?.borrowed_ino = Some(attr.stat.id.ino);
        }
        Ok(attr)
    }
}
