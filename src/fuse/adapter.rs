//! Turns fuser's callbacks into calls on the core. No semantics live here.
//!
//! `copy_file_range` is left unanswered on purpose: the kernel then copies through `write`, which
//! is gated and hashed.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use fuser::*;
use parking_lot::Mutex;
use rustix::fs::FlockOperation;

use super::callers::Callers;
use super::convert::{self, errno};
use super::linger::{Linger, Turn};
use super::mime::Script;
use super::mount::Invalidator;
use super::waits::{self, Waits};
use crate::fs::{self, Caller, Changes, Core, ViewId};
use crate::sys::RangeLock;
use crate::tree;
use crate::version::{Kind, Shape};

pub struct Adapter {
    core: Arc<Mutex<Core>>,
    view: ViewId,
    callers: Arc<Callers>,
    buffer: Mutex<Vec<u8>>,
    waits: Waits,
    pub linger: Arc<Linger>,
    /// Set once the view is mounted, before any request is served.
    pub invalidator: Arc<OnceLock<Arc<Invalidator>>>,
    script: Arc<Script>,
    /// The kernel can list a directory without opening it.
    no_opendir: bool,
}

impl Adapter {
    pub fn new(
        core: Arc<Mutex<Core>>,
        view: ViewId,
        callers: Arc<Callers>,
        script: Arc<Script>,
    ) -> Self {
        Self {
            core,
            view,
            callers,
            buffer: Mutex::default(),
            waits: Waits::default(),
            linger: Arc::default(),
            invalidator: Arc::default(),
            script,
            no_opendir: false,
        }
    }

    fn caller(&self, request: &Request) -> Caller {
        let user = || tree::Owner::of_this_process();
        let owner = request
            .uid()
            .zip(request.gid())
            .map_or_else(user, |(uid, gid)| tree::Owner { uid, gid });
        Caller { view: self.view, owner, process: self.callers.get(request.pid(), owner.uid) }
    }

    /// Runs what goes on the record, having looked at `/proc` before taking the lock.
    fn change<T>(&self, request: &Request, change: impl FnOnce(&mut Core, &Caller) -> T) -> T {
        let caller = self.caller(request);
        change(&mut self.core.lock(), &caller)
    }

    fn core<T>(&self, call: impl FnOnce(&mut Core, ViewId) -> T) -> T {
        call(&mut self.core.lock(), self.view)
    }

    fn failed_read(&self, request: &Request, node: INodeNo, error: &io::Error) {
        self.change(request, |core, caller| core.note_failed_read(caller, node.0, error));
    }

    /// Whether the request is only an echo of a change, which must not be made again.
    fn is_mime(&self, request: &Request) -> bool {
        self.script.is_mime(request.pid())
    }

    fn mime_make(&self, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        convert::entry(reply, self.core(|core, view| core.lookup(view, parent.0, name.as_bytes())));
    }

    fn sync(&self, node: INodeNo, reply: ReplyEmpty) {
        let flush = self.core(|core, view| core.fsync(view, node.0));
        waits::aside(move || convert::empty(reply, flush.and_then(|it| it.run())));
    }

    fn take_lock(
        &self,
        request: &Request,
        (handle, owner, kind): (FileHandle, fs::LockOwner, i32),
        sleep: bool,
        reply: ReplyEmpty,
        take: impl Fn(&std::fs::File) -> io::Result<()> + Send + 'static,
    ) {
        let locking = match self.core(|core, view| core.locking(view, handle.0, owner, kind)) {
            Ok(locking) => locking,
            Err(error) => return reply.error(errno(error)),
        };
        if !locking.writes_back && !locking.refreshes {
            let result = take(&locking.file);
            if !(sleep && waits::is_blocked(&result)) {
                return convert::empty(reply, result);
            }
        }
        // The kernel sends requests while it drops pages, so the view's thread must be free.
        let invalidator = self.invalidator.wait().clone();
        self.waits.answer(request.request_id(), reply, move |waiter| {
            if locking.writes_back {
                invalidator.drop_pages(locking.node);
            }
            if sleep { waiter.until(|| take(&locking.file)) } else { take(&locking.file) }?;
            if locking.refreshes {
                locking.watcher.iter().for_each(|watcher| watcher.wait());
                invalidator.flush();
                invalidator.drop_pages(locking.node);
            }
            Ok(())
        });
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Never the writeback cache, which would delay writes past the gate.
        let wanted = InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        for capability in wanted {
            let granted = config.add_capabilities(capability).is_ok();
            self.no_opendir |= granted && capability == InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        }
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.waits.interrupt(request);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _turn = Turn(&self.linger);
        let (parent, name) = (parent.0, name.as_bytes());
        // The answer goes out under the lock, so no notice that outdates it can come first.
        self.core(|core, view| {
            if self.is_mime(request) {
                return match self.script.answer_probe() {
                    Some(ttl) => convert::absent(reply, Some(ttl)),
                    None => convert::entry(reply, self.script.lookup(core, view, parent, name)),
                };
            }
            match core.lookup(view, parent, name) {
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) => {
                    convert::absent(reply, core.note_absent(view, parent, name));
                    core.expect_name_in(view, parent);
                }
                found => convert::entry(reply, found),
            }
        });
    }

    fn forget(&self, _: &Request, node: INodeNo, count: u64) {
        let _turn = Turn(&self.linger);
        self.core(|core, view| core.forget(view, node.0, count));
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let _turn = Turn(&self.linger);
        convert::attr(reply, self.core(|core, view| core.getattr(view, node.0)));
    }

    fn statx(
        &self,
        _: &Request,
        node: INodeNo,
        _: Option<FileHandle>,
        _: u32,
        _: StatxMask,
        reply: ReplyStatx,
    ) {
        let _turn = Turn(&self.linger);
        convert::statx(reply, self.core(|core, view| core.getattr(view, node.0)));
    }

    fn setattr(
        &self,
        request: &Request,
        node: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            return convert::attr(reply, self.core(|core, view| core.getattr(view, node.0)));
        }
        let changes = Changes {
            mode,
            uid,
            gid,
            size,
            atime: convert::when(atime),
            mtime: convert::when(mtime),
        };
        convert::attr(
            reply,
            self.change(request, |core, caller| core.setattr(caller, node.0, changes)),
        );
    }

    fn readlink(&self, request: &Request, node: INodeNo, reply: ReplyData) {
        let target = self.core(|core, view| core.readlink(view, node.0));
        convert::data(reply, target.inspect_err(|error| self.failed_read(request, node, error)));
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        if self.is_mime(request) {
            return self.mime_make(parent, name, reply);
        }
        let shape = Shape::from_raw(mode);
        convert::entry(
            reply,
            self.change(request, |core, caller| {
                core.make(caller, parent.0, name.as_bytes(), shape, b"")
            }),
        );
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            return self.mime_make(parent, name, reply);
        }
        let shape = Shape { kind: Kind::Dir, mode: mode & 0o7777 };
        convert::entry(
            reply,
            self.change(request, |core, caller| {
                core.make(caller, parent.0, name.as_bytes(), shape, b"")
            }),
        );
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            return self.mime_make(parent, name, reply);
        }
        let (name, target) = (name.as_bytes(), target.as_os_str().as_bytes());
        convert::entry(
            reply,
            self.change(request, |core, caller| {
                core.make(caller, parent.0, name, Shape::SYMLINK, target)
            }),
        );
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            return convert::empty(reply, self.script.remove());
        }
        convert::empty(
            reply,
            self.change(request, |core, caller| core.unlink(caller, parent.0, name.as_bytes())),
        );
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            return convert::empty(reply, self.script.remove());
        }
        convert::empty(
            reply,
            self.change(request, |core, caller| core.rmdir(caller, parent.0, name.as_bytes())),
        );
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let _turn = Turn(&self.linger);
        let (from, to) = ((parent.0, name.as_bytes()), (new_parent.0, new_name.as_bytes()));
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        convert::empty(
            reply,
            self.change(request, |core, caller| core.rename(caller, from, to, flags)),
        );
    }

    fn link(
        &self,
        request: &Request,
        node: INodeNo,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        let _turn = Turn(&self.linger);
        convert::entry(
            reply,
            self.change(request, |core, caller| {
                core.link(caller, node.0, parent.0, name.as_bytes())
            }),
        );
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let _turn = Turn(&self.linger);
        let (name, mode) = (name.as_bytes(), mode & 0o7777);
        convert::created(
            reply,
            self.change(request, |core, caller| core.create(caller, parent.0, name, mode, flags)),
        );
    }

    fn tmpfile(
        &self,
        request: &Request,
        _: INodeNo,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        convert::created(
            reply,
            self.change(request, |core, caller| core.tmpfile(caller, mode & 0o7777, flags)),
        );
    }

    fn open(
        &self,
        request: &Request,
        node: INodeNo,
        OpenFlags(flags): OpenFlags,
        _: bool,
        reply: ReplyOpen,
    ) {
        let _turn = Turn(&self.linger);
        if self.is_mime(request) {
            // No file has the handle 0, so its release does nothing.
            let flags = FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH;
            return reply.opened(FileHandle(0), flags);
        }
        let read_only = flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_RDONLY;
        if read_only && !self.callers.knows(request.pid()) {
            // Every reader is on the record, whether or not this read is.
            self.caller(request);
        }
        if read_only && let Some(it) = self.core(|core, view| core.reopen_to_read(view, node.0)) {
            return reply.opened(FileHandle(it.handle), convert::open_flags(it, true));
        }
        let opened = match read_only {
            true => self
                .change(request, |core, caller| core.open_to_read(caller, node.0, request.pid())),
            false => self.change(request, |core, caller| {
                core.open_to_write(caller, node.0, request.pid(), flags)
            }),
        };
        match opened {
            Ok(opened) => {
                reply.opened(FileHandle(opened.handle), convert::open_flags(opened, read_only))
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    fn read(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let _turn = Turn(&self.linger);
        let mut buffer = self.buffer.lock();
        let file = self.core(|core, view| core.reader(view, handle.0));
        let file = file.inspect_err(|error| self.failed_read(request, node, error));
        convert::data(reply, file.and_then(|file| convert::read(&file, offset, size, &mut buffer)));
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        OpenFlags(flags): OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let _turn = Turn(&self.linger);
        let appends = flags & libc::O_APPEND != 0 && !how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let (at, mut reply) = ((!appends).then_some(offset), Some(reply));
        let written = || reply.take().into_iter().for_each(|it| it.written(data.len() as u32));
        let result = self.core(|core, view| core.write(view, handle.0, at, data, written));
        if let (Err(error), Some(reply)) = (result, reply) {
            reply.error(errno(error));
        }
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
        let _turn = Turn(&self.linger);
        let holes = self.core(|core, view| core.holes(view, handle.0));
        convert::seek(reply, offset, whence, |from| holes?.seek(from));
    }

    fn fallocate(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let mode = rustix::fs::FallocateFlags::from_bits_retain(mode as u32);
        convert::empty(
            reply,
            self.core(|core, view| core.fallocate(view, handle.0, mode, offset, len)),
        );
    }

    fn flush(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        let _turn = Turn(&self.linger);
        self.core(|core, view| core.flush(view, handle.0, owner.0));
        reply.ok();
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
        let _turn = Turn(&self.linger);
        self.core(|core, view| core.release(view, handle.0));
        reply.ok();
    }

    fn fsync(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.sync(node, reply);
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.sync(node, reply);
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match self.no_opendir {
            true => reply.error(Errno::ENOSYS),
            false => reply.opened(FileHandle(0), FopenFlags::empty()),
        }
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        after: u64,
        mut reply: ReplyDirectory,
    ) {
        let _turn = Turn(&self.linger);
        let listing = match self.core(|core, view| core.readdir(view, node.0, after)) {
            Ok(listing) => listing,
            Err(error) => return reply.error(errno(error)),
        };
        for it in &listing[listing.partition_point(|it| it.cookie <= after)..] {
            if reply.add(
                INodeNo(it.ino),
                it.cookie,
                convert::file_type(it.kind),
                OsStr::from_bytes(&it.name),
            ) {
                break;
            }
        }
        reply.ok();
    }

    /// Python asks every file whether it is a terminal.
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

    fn statfs(&self, request: &Request, _: INodeNo, reply: ReplyStatfs) {
        if self.is_mime(request) {
            self.script.answer_knock();
        }
        match self.core(|core, _| core.tree().statfs()) {
            Ok(it) => reply.statfs(
                it.f_blocks,
                it.f_bfree,
                it.f_bavail,
                it.f_files,
                it.f_ffree,
                it.f_bsize as u32,
                255,
                it.f_frsize as u32,
            ),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn getxattr(&self, _: &Request, node: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        let _turn = Turn(&self.linger);
        convert::xattr(
            reply,
            room,
            self.core(|core, view| core.getxattr(view, node.0, name.as_bytes())),
        );
    }

    fn listxattr(&self, _: &Request, node: INodeNo, room: u32, reply: ReplyXattr) {
        convert::xattr(reply, room, self.core(|core, view| core.listxattr(view, node.0)));
    }

    fn setxattr(
        &self,
        request: &Request,
        node: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let flags = rustix::fs::XattrFlags::from_bits_retain(flags as u32);
        convert::empty(
            reply,
            self.change(request, |core, caller| {
                core.setxattr(caller, node.0, name.as_bytes(), Some(value), flags)
            }),
        );
    }

    fn removexattr(&self, request: &Request, node: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let flags = rustix::fs::XattrFlags::empty();
        convert::empty(
            reply,
            self.change(request, |core, caller| {
                core.setxattr(caller, node.0, name.as_bytes(), None, flags)
            }),
        );
    }

    fn getlk(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        pid: u32,
        reply: ReplyLock,
    ) {
        let file =
            self.core(|core, view| core.lock_file(view, handle.0, fs::LockOwner::Records(owner.0)));
        match file.and_then(|file| RangeLock { kind, start, end, pid }.blocker(&file)) {
            Ok(it) => reply.locked(it.start, it.end, it.kind, it.pid),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn setlk(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        pid: u32,
        sleep: bool,
        reply: ReplyEmpty,
    ) {
        let lock = RangeLock { kind, start, end, pid };
        self.take_lock(
            request,
            (handle, fs::LockOwner::Records(owner.0), kind),
            sleep,
            reply,
            move |file| lock.set(file),
        );
    }

    fn flock(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        kind: i32,
        _: u32,
        sleep: bool,
        reply: ReplyEmpty,
    ) {
        let operation = match kind {
            libc::F_RDLCK => FlockOperation::NonBlockingLockShared,
            libc::F_WRLCK => FlockOperation::NonBlockingLockExclusive,
            _ => FlockOperation::NonBlockingUnlock,
        };
        let take = move |file: &std::fs::File| Ok(rustix::fs::flock(file, operation)?);
        self.take_lock(request, (handle, fs::LockOwner::Flock(owner.0), kind), sleep, reply, take);
    }
}
