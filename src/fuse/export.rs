//! A file or directory of the host, served read-only to a jail. Going through the daemon is what
//! lets each read be recorded, and the grant be taken back from a running jail.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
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
use crate::content::ReadFile;
use crate::error::{Doing, Error, Result};
use crate::fs::{Attr, ROOT};
use crate::journal::Process;
use crate::path::RelPath;
use crate::tree::{DirEntry, Stat, Tree};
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
    tree: Arc<Mutex<Tree>>,
    state: Arc<Mutex<State>>,
    notifier: Arc<Mutex<Notifier>>,
    project_root: PathBuf,
    mountpoint: PathBuf,
    source: PathBuf,
    path: PathBuf,
}

struct Server {
    tree: Arc<Mutex<Tree>>,
    /// For a single file, its name in the base, whose other entries are not served.
    only: Option<RelPath>,
    hidden: Vec<PathBuf>,
    callers: Arc<Callers>,
    on_read: Box<OnRead>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The host's path of the root node.
    base: PathBuf,
    /// The jail's grants. They may lie around the base, within it or elsewhere.
    granted: Vec<PathBuf>,
    /// Each node's path and lookup count.
    nodes: HashMap<u64, (RelPath, u64)>,
    ids: HashMap<RelPath, u64>,
    files: HashMap<u64, (RelPath, ReadFile)>,
    listings: HashMap<u64, (RelPath, Vec<DirEntry>)>,
    last_number: u64,
    read: HashSet<RelPath>,
    /// The threads that have been refused.
    refused: HashSet<u32>,
}

impl State {
    fn on_host(&self, path: &RelPath) -> PathBuf {
        self.base.join(path.as_os_str()).components().collect()
    }

    fn is_granted(&self, path: &RelPath) -> bool {
        let path = self.on_host(path);
        self.granted.iter().any(|granted| path.starts_with(granted))
    }

    /// Whether it is granted, or is a directory on the way to what is.
    fn is_reachable(&self, path: &RelPath) -> bool {
        let full = self.on_host(path);
        self.is_granted(path) || self.granted.iter().any(|granted| granted.starts_with(&full))
    }

    fn path(&self, node: INodeNo) -> io::Result<RelPath> {
        Ok(self.nodes.get(&node.0).ok_or(rustix::io::Errno::STALE)?.0.clone())
    }

    /// The path of a node whose content may be read.
    fn granted_path(&self, node: INodeNo) -> io::Result<RelPath> {
        let path = self.path(node)?;
        if self.is_granted(&path) { Ok(path) } else { Err(rustix::io::Errno::ACCESS.into()) }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Export {
    /// Serves what is granted of `source`, which is canonical, but nothing at or beneath `hidden`.
    /// A failure of `on_read` is the open's.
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
        let state = State { base: base.into(), nodes, last_number: ROOT, ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let tree = Arc::new(Mutex::new(Tree::plain(base).doing(&serving)?));
        let server = Server {
            tree: tree.clone(),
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
            tree,
            state,
            notifier,
            project_root: project_root.into(),
            mountpoint: mountpoint.into(),
            source: source.into(),
            path,
        })
    }

    /// What to bind at the source's own path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn source(&self) -> &Path {
        &self.source
    }

    /// Serves what is at the source's path now. The host may have replaced a directory there.
    pub fn reopen(&self) -> Result<()> {
        let (base, source) = (self.state.lock().base.clone(), show(&self.source));
        if self.source.is_dir() != (base == self.source) {
            return Err(Error::new(format_args!("the jail has {source} as another kind of file"))
                .hint("give a copy under another name"));
        }
        *self.tree.lock() = Tree::plain(&base).doing(format_args!("serve {source}"))?;
        Ok(())
    }

    /// From now on a request for anything else fails. Files that are open or mapped do so once the
    /// result is purged.
    pub fn set_granted(&self, granted: Vec<PathBuf>) -> Stale {
        let mut state = self.state.lock();
        if state.granted == granted {
            return Stale::new(&self.notifier, Vec::new());
        }
        let mut nodes: Vec<_> =
            state.nodes.iter().map(|(id, node)| (*id, node.0.clone())).collect();
        nodes.retain(|(_, path)| state.is_reachable(path));
        state.granted = granted;
        nodes.retain(|(_, path)| !state.is_granted(path));
        let ended: HashSet<_> = nodes.iter().map(|(_, path)| path).collect();
        state.files.retain(|_, (path, _)| !ended.contains(path));
        state.listings.retain(|_, (path, _)| !ended.contains(path));
        state.read.clear();
        state.refused.clear();
        Stale::new(&self.notifier, nodes.iter().map(|(id, _)| *id).collect())
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        self.set_granted(Vec::new()).purge();
        if let Err(error) = super::unmount(&self.project_root, &self.mountpoint, true) {
            log::warn!("{error}");
        }
    }
}

impl Server {
    fn serves(&self, path: &RelPath) -> bool {
        let full = self.state.lock().on_host(path);
        path.is_root()
            || self.only.as_ref().is_none_or(|only| only == path)
                && !self.hidden.iter().any(|hidden| full.starts_with(hidden))
    }

    /// After a revocation the kernel has no attributes, so it asks for them before anything else.
    /// That is where a refusal is recorded.
    fn stat(&self, request: &Request, path: &RelPath) -> io::Result<Stat> {
        let mut state = self.state.lock();
        if !state.is_reachable(path) {
            let is_first = state.refused.insert(request.pid());
            drop(state);
            if is_first {
                // The refusal stands whether or not it can be recorded.
                let _ = self.tell(request, self.only.as_ref().unwrap_or(path));
            }
            return Err(rustix::io::Errno::ACCESS.into());
        }
        drop(state);
        let stat = if self.serves(path) { self.tree.lock().stat(path)? } else { None };
        Ok(stat.ok_or(rustix::io::Errno::NOENT)?)
    }

    fn attributes(&self, request: &Request, node: INodeNo) -> io::Result<Attr> {
        let path = self.state.lock().path(node)?;
        Ok(attr(node.0, self.stat(request, &path)?))
    }

    fn enter(&self, request: &Request, parent: INodeNo, name: &OsStr) -> io::Result<Attr> {
        let path = self.state.lock().path(parent)?.join(name.as_bytes())?;
        let stat = self.stat(request, &path)?;
        let mut state = self.state.lock();
        let node = state.ids.get(&path).copied().unwrap_or_else(|| state.next_number());
        state.ids.insert(path.clone(), node);
        state.nodes.entry(node).or_insert((path, 0)).1 += 1;
        Ok(attr(node, stat))
    }

    fn open_file(&self, request: &Request, node: INodeNo) -> io::Result<u64> {
        let path = self.state.lock().granted_path(node)?;
        let file = self.tree.lock().open(&path)?;
        if !self.state.lock().read.contains(&path) {
            self.tell(request, &path)?;
        }
        let mut state = self.state.lock();
        // The grant may have ended meanwhile.
        state.granted_path(node)?;
        state.read.insert(path.clone());
        let handle = state.next_number();
        state.files.insert(handle, (path, file));
        Ok(handle)
    }

    fn tell(&self, request: &Request, path: &RelPath) -> io::Result<()> {
        let process = self.callers.process(request.pid(), request.uid().unwrap_or_default());
        let on_host = self.state.lock().on_host(path);
        let is_granted = &|| self.state.lock().is_granted(path);
        (self.on_read)(Reading { path: on_host, process, is_granted })
    }

    fn open_dir(&self, node: INodeNo) -> io::Result<u64> {
        let path = self.state.lock().granted_path(node)?;
        let mut listing = self.tree.lock().list(&path)?;
        listing.retain(|entry| path.join(&entry.name).is_ok_and(|child| self.serves(&child)));
        listing.extend([".", ".."].map(|name| DirEntry {
            name: name.into(),
            kind: Kind::Dir,
            ino: node.0,
        }));
        let mut state = self.state.lock();
        // The grant may have ended meanwhile.
        state.granted_path(node)?;
        let handle = state.next_number();
        state.listings.insert(handle, (path, listing));
        Ok(handle)
    }
}

fn attr(node: u64, mut stat: Stat) -> Attr {
    stat.id.ino = node;
    Attr { node, stat, ttl: TTL }
}

fn opened(reply: ReplyOpen, handle: io::Result<u64>) {
    match handle {
        Ok(handle) => reply.opened(FileHandle(handle), FopenFlags::FOPEN_NOFLUSH),
        Err(error) => reply.error(errno(error)),
    }
}

impl Filesystem for Server {
    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        convert::entry(reply, self.enter(request, parent, name));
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
        let file =
            state.files.get(&handle.0).map(|(_, file)| file).ok_or(rustix::io::Errno::ACCESS);
        convert::seek(reply, offset, whence, |from| file?.seek(from));
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        convert::data(
            reply,
            self.state.lock().granted_path(node).and_then(|path| self.tree.lock().read_link(&path)),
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
            Some((_, file)) => convert::data(reply, convert::read(file, offset, size, &mut buffer)),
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
        let Some((_, listing)) = state.listings.get(&handle.0) else {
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
