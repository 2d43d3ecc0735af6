//! Crossing the gate. It always copies, so no inode is ever on both sides, and open files follow
//! the copy.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::gate::{Ruling, removable};
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place, present};
use super::{Caller, Core, Notice, ViewId};
use crate::holding::ObjectId;
use crate::journal::Event;
use crate::path::RelPath;
use crate::tree::{Blueprint, Stat};
use crate::version::{Kind, Side};

/// The content of a file or symlink, ready to be copied.
pub struct Source {
    stat: Stat,
    target: Vec<u8>,
    content: Option<Arc<File>>,
    /// It is what the real tree has under the names that the copy gets.
    is_real: bool,
}

impl Source {
    pub fn open_file(stat: Stat, file: Arc<File>) -> Self {
        Self { stat, target: Vec::new(), content: Some(file), is_real: false }
    }

    pub fn blueprint(&self) -> Blueprint<'_> {
        Blueprint {
            shape: removable(self.stat.shape),
            owner: self.stat.owner,
            target: &self.target,
            content: self.content.as_deref(),
            mtime: Some(self.stat.mtime),
        }
    }

    /// For a file that is about to be truncated.
    pub fn emptied(stat: Stat) -> Self {
        Self { stat, target: Vec::new(), content: None, is_real: false }
    }
}

impl Core {
    pub(super) fn source(&mut self, path: Option<&RelPath>, found: Found) -> io::Result<Source> {
        let is_real = found.place == Place::Real;
        let mut source = Source { is_real, ..Source::emptied(found.stat) };
        match (found.stat.shape.kind, found.place) {
            (Kind::File, Place::Held(id, _)) => source.content = Some(self.holding.file(id)?),
            (Kind::File, _) => {
                self.claim_room(path, found.stat.stored())?;
                source.content = Some(Arc::new(self.tree.open(present(path)?)?));
            }
            (Kind::Symlink, Place::Held(id, _)) => {
                source.target = present(self.holding.read(id, u64::MAX)?)?
            }
            (Kind::Symlink, _) => source.target = self.tree.read_link(present(path)?)?,
            _ => {}
        }
        Ok(source)
    }

    /// Makes a copy of `found`, which is at `from`, at the ruling's path.
    pub(super) fn put_copy(
        &mut self,
        caller: &Caller,
        ruling: &Ruling,
        mut event: Event,
        from: Option<&RelPath>,
        found: Found,
    ) -> io::Result<(Found, Arc<File>)> {
        let mut ruling = ruling.clone();
        self.read_base(caller.view, &mut ruling)?;
        let source = self.source(from, found)?;
        if let Place::Held(object, _) = found.place {
            event = self.with_content(event, object)?;
        } else if source.content.is_some() {
            // The record comes first and has the copy's hash, so the content must hold still.
            let snapshot = self.holding.create(source.blueprint())?.0;
            let place = Place::Held(snapshot, self.views[caller.view].side);
            let made = self.put_copy(caller, &ruling, event, None, Found { place, ..found });
            self.holding.collect(snapshot);
            return made;
        }
        self.put(caller, &ruling, event, source.blueprint())
    }

    /// Adds an object's hash to the record of its getting a name.
    pub(super) fn with_content(&mut self, event: Event, object: ObjectId) -> io::Result<Event> {
        if self.holding.object(object)?.shape.is_dir() {
            return Ok(event);
        }
        let version = self.holding.version(object)?;
        Ok(Event { blake3: Some(version.blake3.to_string()), size: Some(version.size), ..event })
    }

    /// Copies a file into the holding area under all of `rulings`' paths, which may be none.
    pub(super) fn copy_up(
        &mut self,
        caller: &Caller,
        rulings: &[Ruling],
        source: &Source,
    ) -> io::Result<(Found, Arc<File>)> {
        let mut rulings = rulings.to_vec();
        if !source.is_real {
            rulings.iter_mut().try_for_each(|ruling| self.read_base(caller.view, ruling))?;
        }
        let (object, file) = self.holding.create(source.blueprint())?;
        let mut hold_all = || {
            let mut updates = Vec::new();
            for ruling in &mut rulings {
                if source.is_real {
                    self.take_base_from(caller.view, ruling, object, &source.stat)?;
                }
                updates.extend(self.hold(caller, ruling, Some(object))?);
            }
            self.holding.commit(updates)
        };
        if let Err(error) = hold_all() {
            drop(file);
            self.holding.collect(object);
            return Err(error);
        }
        self.epoch += 1;
        let place = Place::Held(object, self.views[caller.view].side);
        let found = Found { stat: self.holding.stat(object)?, place };
        for ruling in rulings {
            self.follow_everywhere(&ruling.path, source.stat, found, Some(caller.view))?;
        }
        Ok((found, file))
    }

    /// Points a node, and whoever has it open, at another file with the same content.
    pub(super) fn follow(
        &mut self,
        view: ViewId,
        id: NodeId,
        to: Found,
        file: Option<Arc<File>>,
    ) -> io::Result<()> {
        let veiled = self.is_veiled(self.views[view].side, to.backing());
        let node = self.views[view].nodes.get(id)?;
        // Whoever has a stand-in open keeps it, and the name gets a new node.
        if node.stand_in.is_some() && node.open.is_some() {
            for path in node.paths.clone() {
                self.views[view].nodes.unbind(&path);
            }
            return Ok(());
        }
        let file = match (file, to.place) {
            _ if node.open.is_none() => None,
            (Some(file), _) => Some(file),
            (None, Place::Held(object, _)) => Some(self.holding.file(object)?),
            (None, _) => Some(Arc::new(self.tree.open(present(node.paths.first())?)?)),
        };
        let nodes = &mut self.views[view].nodes;
        nodes.unshare(id);
        nodes.kept.remove(&id);
        let node = nodes.get_mut(id)?;
        node.stand_in = None;
        let left = std::mem::replace(&mut node.backing, to.backing());
        // A writer can still put bytes in the kernel's pages before the gate sees them.
        node.unreadable = veiled || node.unreadable && node.has_writers();
        (node.last, node.own, node.cached, node.borrowed_ino, node.times) =
            (to.stat, false, None, None, None);
        if let Some((open, file)) = node.open.as_mut().zip(file) {
            (open.file, open.grant, open.only_read) = (file, None, false);
        }
        if let Backing::Held(_) = to.backing() {
            nodes.share(id);
        }
        self.withhold_if_secret(view, id);
        self.style_sheets.forget(left);
        if let Backing::Held(object) = left {
            self.holding.collect(object);
        }
        Ok(())
    }

    /// Has every view's node for the file that `was` at `path` follow it to `to`, if that is what
    /// the view shows there now. The other views' kernels hear of it.
    pub(super) fn follow_everywhere(
        &mut self,
        path: &RelPath,
        was: Stat,
        to: Found,
        origin: Option<ViewId>,
    ) -> io::Result<()> {
        for view in self.views.ids() {
            let (side, nodes) = (self.views[view].side, &self.views[view].nodes);
            let Some(id) = nodes.at(path.as_bytes()) else { continue };
            let node = nodes.get(id)?;
            // Those who write through the kernel's pages cannot stay on the approved file's inode.
            let writes_pages =
                origin == Some(view) && node.open.as_ref().is_some_and(|it| it.page_writers > 0);
            let shows = self.shown(side, path)?.is_some_and(|now| now.backing() == to.backing());
            if node.last.id != was.id || !(shows || writes_pages) {
                continue;
            }
            let ino = node.borrowed_ino.unwrap_or(was.id.ino);
            let keeps_number =
                to.place != Place::Real && (was.nlink == 1 || was.is_dir() || node.paths.len() > 1);
            self.follow(view, id, to, None)?;
            self.views[view].nodes.get_mut(id)?.borrowed_ino = keeps_number.then_some(ino);
            if origin != Some(view) || side == Side::Ide {
                self.notify(view, Notice::Inode(id));
            }
        }
        self.changed(origin, path);
        Ok(())
    }
}
