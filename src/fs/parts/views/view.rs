//! One mount: who it is, and its open files.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::echoes::Echoes;
use super::handles::{Handle, Handles};
use super::kept_open::KeptOpen;
use super::nodes::{NodeId, Nodes};
use super::notices::Notices;
use super::open::Open;
use super::reads::Reads;
use super::reloads::Reloads;
use super::secrets::Secrets;
use super::written::Written;
use crate::content::ReadFile;
use crate::fs::parts::caller::{Caller, ViewId};
use crate::fs::parts::judge::Ruling;
use crate::fs::parts::notifier::Notifier;
use crate::holding::{Backing, present};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::Policy;
use crate::tree::{Owner, Stat, is_landing_name};
use crate::version::Side;

const NAME_MAX: usize = 255;

pub struct View {
    id: ViewId,
    side: Side,
    policy: Arc<Policy>,
    run: u64,
    user_inside: Owner,
    hears_opens: bool,
    pub nodes: Nodes,
    pub handles: Handles,
    pub kept_open: KeptOpen,
    pub notices: Notices,
    pub echoes: Echoes,
    pub secrets: Secrets,
    pub reads: Reads,
    pub written: Written,
    pub(super) reloads: Reloads,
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
    pub file: ReadFile,
    pub stat: Stat,
}

impl Backed {
    pub fn by(file: impl Into<ReadFile>) -> io::Result<Self> {
        let file = file.into();
        Ok(Self { stat: Stat::of(&file)?, file })
    }
}

/// What closing a handle leaves to do.
pub struct Closed {
    pub node: NodeId,
    pub backing: Backing,
    /// The file that its writers wrote to, if the last of them has gone.
    pub written: Option<Backing>,
    /// The node's descriptor, if nobody has it open now and nobody wrote through it.
    pub only_read: Option<ReadFile>,
}

impl View {
    pub(super) fn new(
        id: ViewId,
        side: Side,
        policy: Arc<Policy>,
        run: u64,
        root: Stat,
        notifier: Arc<dyn Notifier>,
    ) -> Self {
        Self {
            id,
            side,
            policy,
            run,
            user_inside: Owner::of_this_process(),
            hears_opens: true,
            nodes: Nodes::new(root),
            handles: Handles::default(),
            kept_open: KeptOpen::default(),
            notices: Notices::new(id, notifier),
            echoes: Echoes::default(),
            secrets: Secrets::default(),
            reads: Reads::default(),
            written: Written::default(),
            reloads: Reloads::default(),
        }
    }

    pub fn id(&self) -> ViewId {
        self.id
    }

    pub fn side(&self) -> Side {
        self.side
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub(super) fn set_policy(&mut self, policy: Arc<Policy>) {
        self.policy = policy;
    }

    /// The `seq` of its `mount` record.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// Who the user is to the programs in the view. A jail has another id for root.
    pub fn user_inside(&self) -> Owner {
        self.user_inside
    }

    pub fn set_user_inside(&mut self, user: Owner) {
        self.user_inside = user;
    }

    /// Whether its kernel says when it opens and closes a file.
    pub fn hears_opens(&self) -> bool {
        self.hears_opens
    }

    /// Call it before the view's first request.
    pub fn stop_hearing_opens(&mut self) {
        self.hears_opens = false;
    }

    /// A record that says only which view it is about.
    pub fn event(&self, op: Op) -> Event {
        Event { op, view: Some(self.side), run: Some(self.run), ..Event::default() }
    }

    /// A record that also says who asks.
    pub fn event_of(&self, caller: &Caller, op: Op) -> Event {
        Event { jail: caller.process.jail, process: Some(caller.process.clone()), ..self.event(op) }
    }

    /// A record that also has the ruling.
    pub fn ruled_event(&self, caller: &Caller, op: Op, ruling: &Ruling) -> Event {
        Event {
            path: Some(ruling.path().clone()),
            verdict: Some(ruling.decision().verdict()),
            rule: Some(ruling.rule().id.clone()),
            ..self.event_of(caller, op)
        }
    }

    pub fn dir_path(&self, dir: NodeId) -> io::Result<RelPath> {
        present(self.nodes.get(dir)?.paths.first().cloned())
    }

    pub fn child(&self, parent: NodeId, name: &[u8]) -> io::Result<RelPath> {
        if name.len() > NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        if is_landing_name(name) {
            return Err(Errno::NOENT.into());
        }
        Ok(self.dir_path(parent)?.join(name)?)
    }

    /// The kernel has forgotten `count` lookups of the node.
    pub fn forget(&mut self, id: NodeId, count: u64) {
        if self.nodes.forget(id, count) {
            self.notices.forget_directory(id);
        }
    }

    /// Opens a handle on its node.
    pub fn open(
        &mut self,
        Backed { file, stat }: Backed,
        mut handle: Handle,
    ) -> io::Result<Opened> {
        let node = self.nodes.get_mut(handle.node)?;
        if !self.side.is_confined() && handle.writer.is_none() && node.backing.is_real() {
            handle.approved = Some(Some(file.clone()));
        }
        let open = node.open.get_or_insert_with(|| Box::new(Open::new(file)));
        let keep_cache =
            node.cached.replace(stat.stamp()) == Some(stat.stamp()) || open.has_page_writers();
        open.add(handle.role());
        Ok(Opened { direct: handle.direct, handle: self.handles.add(handle), keep_cache })
    }

    pub fn close(&mut self, number: u64) -> Option<Closed> {
        let handle = self.handles.remove(number)?;
        let node = self.nodes.get_mut(handle.node).ok()?;
        let open = node.open.as_mut()?;
        open.remove(number, handle.role());
        let was_last_writer = handle.writer.is_some() && !open.has_writers();
        let lease = if open.has_writers() { None } else { open.lease.take() };
        let written = was_last_writer.then(|| lease.map_or(node.backing, |lease| lease.backing));
        let only_read =
            node.open.take_if(|open| open.is_unused()).and_then(|open| open.into_read_file());
        Some(Closed { node: handle.node, backing: node.backing, written, only_read })
    }

    pub fn handle(&self, number: u64) -> io::Result<(&Handle, &Open)> {
        let handle = self.handles.get(number)?;
        Ok((handle, self.nodes.get(handle.node)?.open.as_deref().ok_or(Errno::BADF)?))
    }

    /// Whether a handle is open for writing on this file.
    pub fn has_writer_on(&self, file: Backing) -> bool {
        let writers = self.handles.iter().filter(|handle| handle.writer.is_some());
        let mut nodes = writers.filter_map(|handle| self.nodes.get(handle.node).ok());
        nodes.any(|node| node.backing == file || node.written_file() == Some(file))
    }
}
