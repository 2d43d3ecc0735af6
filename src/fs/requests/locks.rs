//! File locks. They are taken outside the core's lock, on a descriptor that these functions give.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use super::descriptors::reserve;
use super::request::Request;
use crate::fs::parts::{Access, CatchUp, LockOwner, NodeId};
use crate::gate::{LockFile, Lockable};

/// How to take or release a lock.
pub struct Locking {
    pub file: Arc<LockFile>,
    pub node: NodeId,
    /// First, stores through the view's mappings must reach the real file.
    pub writes_back: bool,
    /// Afterwards, the kernel must forget the file's pages, and all that `watcher` reports. The
    /// watcher alone would not do: it hears nothing of a store through the host's mapping.
    pub refreshes: bool,
    pub watcher: Option<Arc<dyn CatchUp>>,
}

/// `kind` is `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
pub fn locking(
    request: &mut Request,
    handle: u64,
    owner: LockOwner,
    kind: i32,
) -> io::Result<Locking> {
    let file = lock_file(request, handle, owner)?;
    let (handle, open) = request.views[request.view()].handle(handle)?;
    let hands_over = open.locks.hands_over();
    Ok(Locking {
        file,
        node: handle.node,
        // A read lock can replace a write lock, and then lets the host's readers in.
        writes_back: hands_over && kind != libc::F_WRLCK && open.has_page_writers(),
        refreshes: hands_over && kind != libc::F_UNLCK,
        watcher: request.notifier.watcher(),
    })
}

/// The description on which to take `owner`'s locks.
pub fn lock_file(
    request: &mut Request,
    handle: u64,
    owner: LockOwner,
) -> io::Result<Arc<LockFile>> {
    let view = request.view();
    let id = request.views[view].handles.get(handle)?.node;
    request.wait_for_node(Access::Look, id)?;
    let locks = &request.views[view].handle(handle)?.1.locks;
    let has_subject = locks.has_subject();
    if !locks.knows(owner) {
        reserve(request, 2)?;
    }
    if !has_subject {
        choose_subject(request, id)?;
    }
    request.views[view]
        .nodes
        .get_mut(id)?
        .open
        .as_mut()
        .ok_or(Errno::BADF)?
        .locks
        .file_of(owner, handle)
}

fn choose_subject(request: &mut Request, id: NodeId) -> io::Result<()> {
    let view = request.view();
    let (path, stat) = request.locate(view, id)?;
    let ruling =
        path.map(|path| request.rule(view, &path, stat.shape.without_setid())).transpose()?;
    let passing = ruling.filter(|ruling| ruling.passes());
    let node = request.views[view].nodes.get_mut(id)?;
    let open = node.open.as_mut().ok_or(Errno::BADF)?;
    // A view must not be able to block the host's tools on a gated file.
    let is_gated = passing.is_none() && node.backing.is_real();
    open.locks.set_subject(if is_gated {
        Lockable::apart()?
    } else {
        Lockable::of(open.file().clone())
    });
    // SQLite locks its shared memory for each statement, and reads it under no lock. So dropping
    // those pages would cost much, and still not share them with the host.
    if passing.is_some_and(|ruling| !ruling.path().name().ends_with(b"-shm")) {
        open.locks.begin_handing_over();
    }
    Ok(())
}

/// A process that closes any descriptor of a file loses its `fcntl` locks on it.
pub fn flush(request: &mut Request, handle: u64, owner: u64) {
    let view = request.view();
    let view = &mut request.views[view];
    let node = view.handles.get(handle).and_then(|handle| view.nodes.get_mut(handle.node));
    if let Some(open) = node.ok().and_then(|node| node.open.as_mut()) {
        open.locks.release_owner(LockOwner::Records(owner));
    }
}
