//! A file or directory of the host, served read-only to a jail. Going through the daemon is what
//! lets each read be recorded, and the grant be taken back from a running jail.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fuser::*;
use parking_lot::Mutex;

use super::convert::{self, errno};
use super::{Callers, Stale};
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::fs::{Attr, ROOT};
use crate::journal::Process;
use crate::path::RelPath;
use crate::tree::{DirEntry, Tree};
use crate::version::Kind;

/// Nothing watches the source, so the kernel asks again this soon.
const TTL: Duration = Duration::from_millis(100);

/// A file's first open, or a process's first request after the grant has ended.
pub struct Reading<'a> {
    pub path: PathBuf,
    pub process: Arc<Process>,
    /// To be asked at the moment of recording, since the grant can end while that waits.
    pub is_granted: &'a dyn Fn() -> bool,
}

type OnRead = dyn Fn(Reading) -> io::Result<()> + Send + Sync;

pub struct Export {
    state: Arc<Mutex<State>>,
    notifier: Arc<Mutex<Notifier>>,
    project_root: PathBuf,
    mountpoint: PathBuf,
    path: PathBuf,
}

struct Server {
    tree: Tree,
    base: PathBuf,
    /// For a single file, its name in `base`, whose other entries are not served.
    only: Option<RelPath>,
    hidden: Vec<PathBuf>,
    callers: Arc<Callers>,
    on_read: Box<OnRead>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    revoked: bool,
    /// Each node's path and lookup count.
    nodes: HashMap<u64, (RelPath, u64)>,
    ids: HashMap<RelPath, u64>,
    files: HashMap<u64, File>,
    listings: HashMap<u64, Vec<DirEntry>>,
    last_number: u64,
    read: HashSet<RelPath>,
    /// The threads that have been refused.
    refused: HashSet<u32>,
}

impl State {
    fn path(&self, node: INodeNo) -> io::Result<RelPath> {
        match self.nodes.get(&node.0) {
            _ if self.revoked => Err(rustix::io::Errno::ACCESS.into()),
            Some((path, _)) => Ok(path.clone()),
            None => Err(rustix::io::Errno::STALE.into()),
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Export {
    /// Serves `source`, which is canonical, but nothing at or beneath `hidden`. A failure of
    /// `on_read` is the open's.
    pub fn mount(
        project_root: &Path,
        source: &Path,
        mountpoint: &Path,
        hidden: Vec<PathBuf>,
        callers: Arc<Callers>,
        on_read: impl Fn(Reading) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let serving = format!("serve {}", show(source));
        let file = source.parent().zip(source.file_name()).filter(|_| !source.is_dir());
        let base = file.map_or(source, |(dir, _)| dir);
        let only =
            file.map(|(_, name)| RelPath::new(name.as_bytes())).transpose().doing(&serving)?;
        let nodes = HashMap::from([(ROOT, (RelPath::root(), 1))]);
        let state = Arc::new(Mutex::new(State { nodes, last_number: ROOT, ..State::default() }));
        let tree = Tree::plain(base).doing(&serving)?;
        let server = Server {
            tree,
            base: base.into(),
            only,
            hidden,
            callers,
            on_read: Box::new(on_read),
            state: state.clone(),
        };
        let mut config = Config::default();
        config.mount_options = vec![
            MountOption::FSName("holdfs-read".into()),
            MountOption::RO,
            MountOption::DefaultPermissions,
        ];
        let session = Session::new(server, mountpoint, &config).doing(&serving)?;
        let notifier = Arc::new(Mutex::new(session.notifier()));
        std::thread::spawn(move || {
            session.run().unwrap_or_else(|error| log::error!("an export stopped: {error}"))
        });
        let path = file.map_or_else(|| mountpoint.into(), |(_, name)| mountpoint.join(name));
        Ok(Self {
            state,
            notifier,
            project_root: project_root.into(),
            mountpoint: mountpoint.into(),
            path,
        })
    }

    /// What to bind at the source's own path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// From now on every request fails. Files that are open or mapped do so once the result is purged.
    pub fn revoke(&self) -> Stale {
        let mut state = self.state.lock();
        let was_revoked = std::mem::replace(&mut state.revoked, true);
        state.files.clear();
        let nodes = if was_revoked { Vec::new() } else { state.nodes.keys().copied().collect() };
        Stale::new(&self.notifier, nodes)
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        self.revoke().purge();
        if let Err(error) = super::unmount(&self.project_root, &self.mountpoint, true) {
            log::warn!("{error}");
        }
    }
}

impl Server {
    fn serves(&self, path: &RelPath) -> bool {
        let full = self.base.join(path.as_os_str());
        path.is_root()
            || self.only.as_ref().is_none_or(|only| only == path)
                && !self.hidden.iter().any(|it| full.starts_with(it))
    }

    fn attr(&self, node: u64, path: &RelPath) -> io::Result<Attr> {
        let stat = if self.serves(path) { self.tree.stat(path)? } else { None };
        let mut stat = stat.ok_or(rustix::io::Errno::NOENT)?;
        stat.id.ino = node;
        Ok(Attr { node, stat, ttl: TTL })
    }

    fn attributes(&self, request: &Request, node: INodeNo) -> io::Result<Attr> {
        self.note_refusal(request);
        self.state.lock().path(node).and_then(|path| self.attr(node.0, &path))
    }

    fn enter(&self, parent: INodeNo, name: &OsStr) -> io::Result<Attr> {
        let mut state = self.state.lock();
        let path = state.path(parent)?.join(name.as_bytes())?;
        let node = state.ids.get(&path).copied().unwrap_or_else(|| state.next_number());
        let attr = self.attr(node, &path)?;
        state.ids.insert(path.clone(), node);
        state.nodes.entry(node).or_insert((path, 0)).1 += 1;
        Ok(attr)
    }

    fn open_file(&self, request: &Request, node: INodeNo) -> io::Result<u64> {
        let path = self.state.lock().path(node)?;
        let file = self.tree.open(&path)?;
        if !self.state.lock().read.contains(&path) {
            self.tell(request, &path)?;
        }
        let mut state = self.state.lock();
        // The grant may have ended meanwhile.
        state.path(node)?;
        state.read.insert(path);
        let handle = state.next_number();
        state.files.insert(handle, file);
        Ok(handle)
    }

    fn tell(&self, request: &Request, path: &RelPath) -> io::Result<()> {
        let process = self.callers.get(request.pid(), request.uid().unwrap_or_default());
        let path = self.base.join(path.as_os_str()).components().collect();
        (self.on_read)(Reading { path, process, is_granted: &|| !self.state.lock().revoked })
    }

    /// After a revocation the kernel has no attributes, so it asks for them before anything else.
    fn note_refusal(&self, request: &Request) {
        let mut state = self.state.lock();
        if state.revoked && state.refused.insert(request.pid()) {
            drop(state);
            // The refusal stands whether or not it can be recorded.
            let _ = self.tell(request, &self.only.clone().unwrap_or_else(RelPath::root));
        }
    }

    fn open_dir(&self, node: INodeNo) -> io::Result<u64> {
        let mut state = self.state.lock();
        let path = state.path(node)?;
        let mut listing = self.tree.list(&path)?;
        listing.retain(|it| path.join(&it.name).is_ok_and(|child| self.serves(&child)));
        listing.extend([".", ".."].map(|name| DirEntry {
            name: name.into(),
            kind: Kind::Dir,
            ino: node.0,
        }));
        let handle = state.next_number();
        state.listings.insert(handle, listing);
        Ok(handle)
    }
}

fn opened(reply: ReplyOpen, handle: io::Result<u64>) {
    match handle {
        Ok(handle) => reply.opened(FileHandle(handle), FopenFlags::FOPEN_NOFLUSH),
        Err(error) => reply.error(errno(error)),
    }
}

impl Filesystem for Server {
    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.note_refusal(request);
        convert::entry(reply, self.enter(parent, name));
    }

    fn forget(&self, _: &Request, node: INodeNo, count: u64) {
        let State { nodes, ids, .. } = &mut *self.state.lock();
        let Some((path, lookups)) = nodes.get_mut(&node.0) else { return };
        *lookups = lookups.saturating_sub(count);
        if *lookups == 0 && node.0 != ROOT {
            ids.remove(path);
            nodes.remove(&node.0);
        }
    }

    fn getattr(&self, request: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        convert::attr(reply, self.attributes(request, node));
    }

    fn statx(
        &self,
        request: &Request,
        node: INodeNo,
        _: Option<FileHandle>,
        _: u32,
        _: StatxMask,
        reply: ReplyStatx,
    ) {
        convert::statx(reply, self.attributes(request, node));
    }

    fn lseek(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        let state = self.state.lock();
        let file = state.files.get(&handle.0).ok_or(rustix::io::Errno::ACCESS);
        convert::seek(reply, offset, whence, |from| Ok(rustix::fs::seek(file?, from)?));
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        convert::data(
            reply,
            self.state.lock().path(node).and_then(|path| self.tree.read_link(&path)),
        );
    }

    fn open(&self, request: &Request, node: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        opened(reply, self.open_file(request, node));
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let (state, mut buffer) = (self.state.lock(), Vec::new());
        match state.files.get(&handle.0) {
            Some(file) => convert::data(reply, convert::read(file, offset, size, &mut buffer)),
            None => reply.error(Errno::EACCES),
        }
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.state.lock().files.remove(&handle.0);
        reply.ok();
    }

    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        opened(reply, self.open_dir(node));
    }

    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let state = self.state.lock();
        let Some(listing) = state.listings.get(&handle.0).filter(|_| !state.revoked) else {
            return reply.error(Errno::EACCES);
        };
        for (it, next) in listing.iter().zip(1..).skip(offset as usize) {
            if reply.add(
                INodeNo(it.ino),
                next,
                convert::file_type(it.kind),
                OsStr::from_bytes(&it.name),
            ) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.state.lock().listings.remove(&handle.0);
        reply.ok();
    }

    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        reply.error(Errno::ENOTTY);
    }
}
