//! Opening and closing files.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::gate::removable;
use super::io::Grant;
use super::locks::Locks;
use super::lookup::Located;
use super::nodes::{Backing, NodeId};
use super::resolve::{Found, Place};
use super::{Caller, Core, ViewId};
use crate::journal::Op;
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::tree::Stat;
use crate::version::Side;

/// What a node has while any handle is open on it.
pub struct Open {
    /// The backing, open for reading at least.
    pub file: Arc<File>,
    pub grant: Option<Grant>,
    pub handles: usize,
    pub writers: usize,
    /// The writers that go through the kernel's pages.
    pub page_writers: usize,
    /// No writer has had it, so `file` is not open for writing unless it is a held one.
    pub only_read: bool,
    pub locks: Locks,
    /// How often a writer has found somebody else's version in the file.
    pub takeovers: usize,
    /// The view has taken its last name away, though a gated file is still in the real tree.
    pub removed: bool,
}

pub struct Handle {
    pub node: NodeId,
    /// Writes are put down to whoever opened the file: the kernel's own carry no process.
    pub writer: Option<Caller>,
    pub direct: bool,
    /// The secret that it is open on. Reading it needs a grant.
    pub secret: Option<RelPath>,
    /// In the IDE view, what a reader may see: the file that it opened, or nothing.
    pub approved: Option<Option<Arc<File>>>,
}

impl Handle {
    fn reader(node: NodeId, secret: Option<RelPath>) -> Self {
        Self { node, writer: None, direct: false, secret, approved: None }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Opened {
    pub handle: u64,
    /// Reads and writes go round the kernel's pages.
    pub direct: bool,
    /// Those pages are still true.
    pub keep_cache: bool,
}

/// A node's backing file, and its attributes when it was opened.
pub struct Backed {
    pub file: Arc<File>,
    pub stat: Stat,
}

impl Backed {
    pub fn by(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { stat: Stat::of(&file)?, file })
    }
}

fn writes(flags: i32) -> bool {
    flags & libc::O_ACCMODE != libc::O_RDONLY
}

impl Core {
    pub fn open_to_read(&mut self, caller: &Caller, id: NodeId, thread: u32) -> io::Result<Opened> {
        let view = caller.view;
        if let Some(stand_in) = self.open_stand_in(caller, id)? {
            return self.register(view, id, stand_in, Handle::reader(id, None));
        }
        let (source, named) = (self.open_backing(view, id, thread, true))
            .inspect_err(|error| self.note_failed_read(caller, id, error))?;
        let path = named.0.clone();
        let secret = self.reveal_node(caller, id, named)?;
        if let Some(path) = path.filter(|_| secret.is_none()) {
            self.note_read(caller, id, &path, &source)?;
        }
        self.register(view, id, source, Handle::reader(id, secret))
    }

    /// As [`Self::open_to_read`], if there is nothing to record, so that it does not matter who asks.
    pub fn reopen_to_read(&mut self, view: ViewId, id: NodeId) -> Option<Opened> {
        self.index_opening(view, id);
        if self.views[view].nodes.get(id).ok()?.stand_in.is_some() {
            return None;
        }
        let kept = self.views[view].nodes.kept.remove(&id);
        if kept.is_none() {
            self.take_descriptors(1).ok()?;
        }
        let (this, node) = (&self.views[view], self.views[view].nodes.get(id).ok()?);
        let path = node.paths.first().filter(|it| this.reads.has_seen(it, &node.last))?;
        let (source, _) = self.open_as_known(view, id, kept)?;
        let found = Found { stat: source.stat, place: Place::Real };
        if source.stat.stamp() != node.last.stamp()
            || self.secret(&this.policy, path, found).is_some()
        {
            return None;
        }
        self.register(view, id, source, Handle::reader(id, None)).ok()
    }

    /// Nothing is copied or recorded until the first write, but a refusal comes now.
    pub fn open_to_write(
        &mut self,
        caller: &Caller,
        id: NodeId,
        thread: u32,
        flags: i32,
    ) -> io::Result<Opened> {
        let view = caller.view;
        let (source, (path, stat)) = self.open_backing(view, id, thread, false)?;
        path.iter().for_each(|path| self.follow_names_for(path));
        let secret = match flags & libc::O_TRUNC {
            0 => self.reveal_node(caller, id, (path.clone(), stat))?,
            _ => {
                path.iter().try_for_each(|path| self.keep_original(caller, Op::Open, path))?;
                None
            }
        };
        let reads = flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_RDWR
            && !self.is_own_version(view, id, &stat);
        if let Some(path) = path.as_ref().filter(|_| reads && secret.is_none()) {
            self.note_read(caller, id, path, &source)?;
        }
        let ruling = path.map(|path| self.rule(view, &path, removable(stat.shape))).transpose()?;
        if let Some(ruling) = &ruling {
            self.admit(caller, Op::Open, ruling)?;
        }
        self.end_stand_in(view, id, flags)?;
        let real = matches!(self.views[view].nodes.get(id)?.backing, Backing::Real(_));
        let held_by_ide = |path: &[u8]| self.holding.layer(Side::Ide).get(path).is_some();
        let passes = real
            && ruling.is_some_and(|it| it.is(Verdict::Pass) && !held_by_ide(it.path.as_bytes()));
        let opened = self.add_handle(caller, id, source, flags, passes)?;
        self.views[view].handles.entry(opened.handle).and_modify(|handle| handle.secret = secret);
        if flags & libc::O_TRUNC != 0 {
            self.truncate(caller, id, 0).inspect_err(|_| self.release(view, opened.handle))?;
        }
        Ok(opened)
    }

    fn open_backing(
        &mut self,
        view: ViewId,
        id: NodeId,
        thread: u32,
        to_read: bool,
    ) -> io::Result<(Backed, Located)> {
        self.spare_descriptor()?;
        let sent_back = &mut self.views[view].sent_back;
        let retry = sent_back
            .iter()
            .position(|it| *it == thread)
            .and_then(|at| sent_back.remove(at))
            .is_some();
        let opened = self.try_open_backing(view, id, retry, to_read);
        if !retry
            && opened.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::STALE))
        {
            self.views[view].sent_back.truncate(63);
            self.views[view].sent_back.push_front(thread);
        }
        opened
    }

    fn try_open_backing(
        &mut self,
        view: ViewId,
        id: NodeId,
        retry: bool,
        to_read: bool,
    ) -> io::Result<(Backed, Located)> {
        self.views[view].nodes.kept.remove(&id);
        if let Some(opened) = self.open_as_known(view, id, None) {
            return Ok(opened);
        }
        let (path, stat) = self.locate(view, id)?;
        let node = self.views[view].nodes.get(id)?;
        // The watcher's report is still on its way: the kernel has an old size, or an old file.
        let outdated =
            (node.last.size, node.last.shape) != (stat.size, stat.shape) || path.is_none();
        if outdated && !retry {
            return Err(Errno::STALE.into());
        }
        if to_read && node.unreadable {
            return Err(self.veil(view, id, path.as_ref()));
        }
        let file = match (&node.open, node.backing, path.clone()) {
            (Some(open), ..) => Backed::by(open.file.clone()),
            (_, Backing::Held(object), _) => Backed::by(self.holding.file(object)?),
            (_, Backing::Real(expected), Some(path)) => {
                let file = match self.tree.open(&path) {
                    Err(error) if !to_read && error.kind() == io::ErrorKind::PermissionDenied => {
                        let permit = self.rule(view, &path, stat.shape)?.permit().ok_or(error)?;
                        self.tree.open_to_write(&permit)
                    }
                    file => file,
                }?;
                Some(Backed::by(file.into())?)
                    .filter(|it| it.stat.id == expected)
                    .ok_or(Errno::STALE.into())
            }
            _ => Err(Errno::STALE.into()),
        };
        Ok((file?, (path, stat)))
    }

    /// The common case, a real file that is as the kernel knows it, needs no look before the open.
    fn open_as_known(
        &self,
        view: ViewId,
        id: NodeId,
        kept: Option<Arc<File>>,
    ) -> Option<(Backed, Located)> {
        let (side, node) = (self.views[view].side, self.views[view].nodes.get(id).ok()?);
        let (Backing::Real(expected), [path], None) = (node.backing, &node.paths[..], &node.open)
        else {
            return None;
        };
        if self.holding.entry(side, path.as_bytes()).is_some() || self.is_hidden(side, path) {
            return None;
        }
        let source = Backed::by(kept.or_else(|| Some(self.tree.open(path).ok()?.into()))?).ok()?;
        let Stat { id, size, shape, nlink, .. } = source.stat;
        let located = (Some(path.clone()), source.stat);
        let is_known = (id, size, shape) == (expected, node.last.size, node.last.shape);
        (is_known && nlink > 0 && !node.unreadable).then_some((source, located))
    }

    /// `open`: the view may read what the handle writes.
    pub(super) fn add_handle(
        &mut self,
        caller: &Caller,
        id: NodeId,
        source: Backed,
        flags: i32,
        open: bool,
    ) -> io::Result<Opened> {
        let (view, side) = (caller.view, self.views[caller.view].side);
        let node = self.views[view].nodes.get(id)?;
        let is_swap = matches!(node.backing, Backing::Held(_)) && !node.unreadable;
        let veiled = side == Side::Ide && !open && !is_swap;
        let alone = node.open.as_ref().is_none_or(|it| it.handles == it.writers - it.page_writers);
        let handle = Handle {
            node: id,
            secret: None,
            writer: (writes(flags) || flags & (libc::O_TRUNC | libc::O_CREAT) != 0)
                .then(|| caller.clone()),
            direct: veiled || alone && flags & libc::O_ACCMODE == libc::O_WRONLY,
            approved: veiled
                .then(|| matches!(node.backing, Backing::Real(_)).then(|| source.file.clone())),
        };
        self.register(view, id, source, handle)
    }

    fn register(
        &mut self,
        view: ViewId,
        id: NodeId,
        Backed { file, stat }: Backed,
        mut handle: Handle,
    ) -> io::Result<Opened> {
        let stamp = stat.stamp();
        let view = &mut self.views[view];
        let node = view.nodes.get_mut(id)?;
        if view.side == Side::Ide && handle.writer.is_none() {
            handle.approved = matches!(node.backing, Backing::Real(_)).then(|| Some(file.clone()));
        }
        let new = || Open {
            file,
            grant: None,
            handles: 0,
            writers: 0,
            page_writers: 0,
            only_read: true,
            locks: Locks::default(),
            takeovers: 0,
            removed: false,
        };
        let open = node.open.get_or_insert_with(|| Box::new(new()));
        let keep_cache = node.cached.replace(stamp) == Some(stamp) || open.page_writers > 0;
        open.handles += 1;
        open.only_read &= handle.writer.is_none();
        open.writers += usize::from(handle.writer.is_some());
        open.page_writers += usize::from(handle.writer.is_some() && !handle.direct);
        let opened = Opened { handle: view.next_handle, direct: handle.direct, keep_cache };
        view.handles.insert(view.next_handle, handle);
        view.next_handle += 1;
        Ok(opened)
    }

    pub(super) fn handle(&self, view: ViewId, handle: u64) -> io::Result<(&Handle, &Open)> {
        let view = &self.views[view];
        let handle = view.handles.get(&handle).ok_or(Errno::BADF)?;
        Ok((handle, view.nodes.get(handle.node)?.open.as_deref().ok_or(Errno::BADF)?))
    }

    /// The file to read from, outside the lock.
    pub fn reader(&self, view: ViewId, handle: u64) -> io::Result<Arc<File>> {
        let (handle, open) = self.handle(view, handle)?;
        if handle.secret.as_ref().is_some_and(|path| !self.views[view].secrets.is_granted(path)) {
            return Err(Errno::ACCESS.into());
        }
        match &handle.approved {
            None => Ok(open.file.clone()),
            Some(_) if self.is_real(view, handle.node) => Ok(open.file.clone()),
            Some(approved) => approved.clone().ok_or(Errno::ACCESS.into()),
        }
    }

    /// Whether the node is on a real file, which anybody may read.
    fn is_real(&self, view: ViewId, id: NodeId) -> bool {
        self.views[view].nodes.get(id).is_ok_and(|node| matches!(node.backing, Backing::Real(_)))
    }

    pub fn release(&mut self, view: ViewId, number: u64) {
        let Some(handle) = self.views[view].handles.remove(&number) else { return };
        let Ok(node) = self.views[view].nodes.get_mut(handle.node) else { return };
        let Some(open) = node.open.as_mut() else { return };
        open.locks.release_handle(number);
        open.handles -= 1;
        open.writers -= usize::from(handle.writer.is_some());
        open.page_writers -= usize::from(handle.writer.is_some() && !handle.direct);
        let written = open.grant.take_if(|_| open.writers == 0).map(|grant| grant.backing);
        let last_writer = handle.writer.is_some() && open.writers == 0;
        let closed = node.open.take_if(|open| open.handles == 0);
        let (backing, read) = (node.backing, closed.filter(|it| it.only_read).map(|it| it.file));
        let id = handle.node;
        drop(handle);
        // A store through a mapping can arrive after FLUSH, so only RELEASE seals the hash.
        if last_writer {
            self.closed(written.unwrap_or(backing));
        }
        self.views[view].nodes.forget(id, 0);
        if let Some(file) = read {
            self.keep_or_close(view, id, file);
        }
        for backing in written.into_iter().chain([backing]) {
            if let Backing::Held(object) = backing {
                self.holding.collect(object);
            }
        }
    }
}
