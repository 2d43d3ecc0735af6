//! Turns fuser's callbacks into requests on the core. No semantics live here.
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
use rustix::fs::{FallocateFlags, FlockOperation, XattrFlags};

use super::callers::Callers;
use super::convert::{self, errno};
use super::inotify_replay::Script;
use super::linger::{Linger, Turn};
use super::mount::Invalidator;
use super::pages::Pages;
use super::serving::{ask, park, serve};
use super::waits::{self, Waits};
use crate::content::ReadFile;
use crate::fs::requests::unopened::{self, Author};
use crate::fs::requests::{self, Changes, Locking, Waiting, must_wait};
use crate::fs::{self, Caller, ViewHandle};
use crate::gate::LockFile;
use crate::sys::RangeLock;
use crate::version::{Kind, Shape};

pub struct Adapter {
    view: ViewHandle,
    callers: Arc<Callers>,
    buffer: Mutex<Vec<u8>>,
    waits: Waits,
    pub linger: Arc<Linger>,
    /// Set once the view is mounted, before any request is served.
    pub invalidator: Arc<OnceLock<Arc<Invalidator>>>,
    pub pages: Arc<Pages>,
    script: Arc<Script>,
    /// The kernel can list a directory without opening it.
    no_opendir: bool,
    /// The kernel reads and writes files [without opening them](requests::unopened). This is settled
    /// before the first request, so it can be read without the core's lock.
    no_open: bool,
}

impl Adapter {
    pub fn new(view: ViewHandle, callers: Arc<Callers>, script: Arc<Script>) -> Self {
        Self {
            no_open: view.try_doing_without_opens(),
            view,
            callers,
            buffer: Mutex::default(),
            waits: Waits::default(),
            linger: Arc::default(),
            invalidator: Arc::default(),
            pages: Arc::default(),
            script,
            no_opendir: false,
        }
    }

    fn caller(&self, request: &Request) -> Caller {
        self.callers.of(self.view.id(), request)
    }

    fn author(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        how: WriteFlags,
    ) -> Author {
        if !self.no_open {
            Author::Opener(handle.0)
        } else if how.contains(WriteFlags::FUSE_WRITE_CACHE) {
            Author::Mapping(self.callers.unknown(self.view.id()), node.0)
        } else {
            Author::Caller(self.caller(request), node.0)
        }
    }

    /// Whether the request is only an echo of a change, which must not be made again.
    fn is_echo(&self, request: &Request) -> bool {
        self.script.is_replaying(request.pid())
    }

    /// Makes anything but an open file.
    fn make(
        &self,
        request: &Request,
        (INodeNo(parent), name): (INodeNo, &OsStr),
        shape: Shape,
        target: &[u8],
        reply: ReplyEntry,
    ) {
        let (name, target) = (name.as_bytes().to_vec(), target.to_vec());
        if self.is_echo(request) {
            return serve(&self.view, reply, convert::entry, move |core| {
                requests::lookup(core, parent, &name)
            });
        }
        let caller = self.caller(request);
        serve(&self.view, reply, convert::entry, move |core| {
            requests::make(core, &caller, parent, &name, shape, &target)
        });
    }

    fn attributes(&self, INodeNo(node): INodeNo, reply: ReplyAttr) {
        serve(&self.view, reply, convert::attr, move |core| requests::getattr(core, node));
    }

    fn sync(&self, INodeNo(node): INodeNo, reply: ReplyEmpty) {
        let flush = ask(&self.view, |core| requests::fsync(core, node));
        waits::aside(move || convert::empty(reply, flush.and_then(|flush| flush.run())));
    }

    fn take_lock(
        &self,
        request: &Request,
        (FileHandle(handle), owner, kind): (FileHandle, fs::LockOwner, i32),
        sleep: bool,
        reply: ReplyEmpty,
        take: impl Fn(&LockFile) -> io::Result<()> + Send + 'static,
    ) {
        let (waits, invalidator) = (self.waits.clone(), self.invalidator.wait().clone());
        let id = request.request_id();
        let answer = move |reply: ReplyEmpty, locking: io::Result<Locking>| {
            let locking = match locking {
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
            waits.answer(id, reply, move |waiter| {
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
        };
        serve(&self.view, reply, answer, move |core| requests::locking(core, handle, owner, kind));
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Never the writeback cache, which would delay writes past the gate.
        let mut wanted = InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        // Without these the kernel keeps the locks itself, and truncates with a request of its own.
        if !self.no_open {
            wanted |= InitFlags::FUSE_ATOMIC_O_TRUNC
                | InitFlags::FUSE_POSIX_LOCKS
                | InitFlags::FUSE_FLOCK_LOCKS;
        }
        self.pages.check_kernel(config);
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
        let (parent, name) = (parent.0, name.as_bytes().to_vec());
        if self.is_echo(request) {
            if let Some(ttl) = self.script.answer_probe() {
                return convert::absent(reply, Some(ttl));
            }
            let script = self.script.clone();
            return serve(&self.view, reply, convert::entry, move |core| {
                script.lookup(core, parent, &name)
            });
        }
        let Ok(mut core) = self.view.request(Waiting::Never) else {
            return reply.error(Errno::ENOTCONN);
        };
        if requests::depends_on_caller(&core, parent, &name) {
            drop(core);
            let caller = self.caller(request);
            return serve(&self.view, reply, convert::entry, move |core| {
                requests::lookup_by(core, &caller, parent, &name)
            });
        }
        match requests::lookup(&mut core, parent, &name) {
            Err(error) if must_wait(&error) => {
                park(&self.view, reply, convert::entry, move |core| {
                    requests::lookup(core, parent, &name)
                });
            }
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => {
                convert::absent(reply, requests::note_absent(&mut core, parent, &name));
            }
            found => convert::entry(reply, found),
        }
    }

    fn forget(&self, _: &Request, node: INodeNo, count: u64) {
        let _turn = Turn(&self.linger);
        if let Ok(mut core) = self.view.request(Waiting::Never) {
            requests::forget(&mut core, node.0, count);
        }
    }

    /// Under one lock, since a job may have it between any two turns.
    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        let _turn = Turn(&self.linger);
        if let Ok(mut core) = self.view.request(Waiting::Never) {
            nodes.iter().for_each(|node| requests::forget(&mut core, node.ino().0, node.nlookup()));
        }
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let _turn = Turn(&self.linger);
        self.attributes(node, reply);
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
        serve(&self.view, reply, convert::statx, move |core| requests::getattr(core, node.0));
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
        if self.is_echo(request) {
            return self.attributes(node, reply);
        }
        let changes = Changes {
            mode,
            uid,
            gid,
            size,
            atime: convert::when(atime),
            mtime: convert::when(mtime),
        };
        let caller = self.caller(request);
        serve(&self.view, reply, convert::attr, move |core| {
            requests::setattr(core, &caller, node.0, changes)
        });
    }

    fn readlink(&self, request: &Request, node: INodeNo, reply: ReplyData) {
        match ask(&self.view, |core| requests::readlink(core, node.0)) {
            Ok(target) => reply.data(&target),
            // Only a failure goes on the record, so only then does it matter who asks.
            Err(_) => {
                let caller = self.caller(request);
                serve(&self.view, reply, convert::data, move |core| {
                    requests::readlink(core, node.0).inspect_err(|error| {
                        if !must_wait(error) {
                            requests::note_failed_read(core, &caller, node.0, error);
                        }
                    })
                });
            }
        }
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
        self.make(request, (parent, name), Shape::from_raw(mode), b"", reply);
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
        let shape = Shape { kind: Kind::Dir, mode: mode & 0o7777 };
        self.make(request, (parent, name), shape, b"", reply);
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
        self.make(request, (parent, name), Shape::SYMLINK, target.as_os_str().as_bytes(), reply);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = Turn(&self.linger);
        if self.is_echo(request) {
            return convert::empty(reply, self.script.remove());
        }
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        serve(&self.view, reply, convert::empty, move |core| {
            requests::unlink(core, &caller, parent.0, &name)
        });
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = Turn(&self.linger);
        if self.is_echo(request) {
            return convert::empty(reply, self.script.remove());
        }
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        serve(&self.view, reply, convert::empty, move |core| {
            requests::rmdir(core, &caller, parent.0, &name)
        });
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
        let (name, new_name) = (name.as_bytes().to_vec(), new_name.as_bytes().to_vec());
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        let caller = self.caller(request);
        serve(&self.view, reply, convert::empty, move |core| {
            requests::rename(core, &caller, (parent.0, &name), (new_parent.0, &new_name), flags)
        });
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
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        serve(&self.view, reply, convert::entry, move |core| {
            requests::link(core, &caller, node.0, parent.0, &name)
        });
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
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        serve(&self.view, reply, convert::created, move |core| {
            requests::create(core, &caller, parent.0, &name, mode & 0o7777, flags)
                .map(|made| unopened::made(core, made))
        });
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
        let caller = self.caller(request);
        serve(&self.view, reply, convert::created, move |core| {
            requests::tmpfile(core, &caller, mode & 0o7777, flags)
                .map(|made| unopened::made(core, made))
        });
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
        if self.no_open {
            // After this answer the kernel sends no more opens.
            return reply.error(Errno::ENOSYS);
        }
        if self.is_echo(request) {
            // No file has the handle 0, so its release does nothing.
            let flags = FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH;
            return reply.opened(FileHandle(0), flags);
        }
        let (node, thread) = (node.0, request.pid());
        if flags & (libc::O_ACCMODE | libc::O_TRUNC) != libc::O_RDONLY {
            let caller = self.caller(request);
            return serve(&self.view, reply, convert::opened_to_write, move |core| {
                requests::open_to_write(core, &caller, node, thread, flags)
            });
        }
        // Every reader is on the record, whether or not this read is.
        let stranger = (!self.callers.knows(thread)).then(|| self.caller(request));
        let reopen = |core: &mut requests::Request| {
            Ok(requests::reopen_to_read(core, node)?
                .map(|opened| self.pages.offer(core, node, opened)))
        };
        if let Ok(Some(opened)) = ask(&self.view, reopen) {
            return convert::opened_to_read(reply, Ok(opened));
        }
        let (caller, pages) =
            (stranger.unwrap_or_else(|| self.caller(request)), self.pages.clone());
        serve(&self.view, reply, convert::opened_to_read, move |core| {
            let opened = requests::reopen_to_read(core, node)?
                .map_or_else(|| requests::open_to_read(core, &caller, node, thread), Ok)?;
            Ok(pages.offer(core, node, opened))
        });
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
        let send = move |reply, file: io::Result<ReadFile>, buffer: &mut Vec<u8>| {
            convert::data(reply, file.and_then(|file| convert::read(&file, offset, size, buffer)));
        };
        let file = if self.no_open {
            let caller = self.caller(request);
            let reader =
                move |core: &mut requests::Request| unopened::reader(core, &caller, node.0);
            match ask(&self.view, &reader) {
                Err(error) if must_wait(&error) => {
                    let answer = move |reply, file| send(reply, file, &mut Vec::new());
                    return park(&self.view, reply, answer, reader);
                }
                file => file,
            }
        } else {
            ask(&self.view, |core| requests::reader(core, handle.0)).inspect_err(|error| {
                let caller = self.caller(request);
                if let Ok(mut core) = self.view.request(Waiting::Never) {
                    requests::note_failed_read(&mut core, &caller, node.0, error);
                }
            })
        };
        // The core's lock is free while the disk is read. A notice waits for the kernel's pages, which
        // stay locked until this answer.
        send(reply, file, &mut self.buffer.lock());
    }

    fn write(
        &self,
        request: &Request,
        node: INodeNo,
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
        let (at, len, mut reply) = ((!appends).then_some(offset), data.len() as u32, Some(reply));
        let written = || reply.take().into_iter().for_each(|reply| reply.written(len));
        let author = self.author(request, node, handle, how);
        let result = ask(&self.view, |core| {
            author.change(core, |core, handle| requests::write(core, handle, at, data, written))
        });
        let (Err(error), Some(reply)) = (result, reply) else { return };
        if !must_wait(&error) {
            return reply.error(errno(error));
        }
        let data = data.to_vec();
        park(&self.view, reply, convert::written, move |core| {
            author.change(core, |core, handle| requests::write(core, handle, at, &data, || ()))?;
            Ok(len)
        });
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
        if self.no_open {
            // A mapping may have pages where the file has a hole. So all of the file counts as data.
            return reply.error(Errno::ENOSYS);
        }
        let holes = ask(&self.view, |core| requests::holes(core, handle.0));
        convert::seek(reply, offset, whence, |from| holes?.seek(from));
    }

    fn fallocate(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let mode = FallocateFlags::from_bits_retain(mode as u32);
        let author = self.author(request, node, handle, WriteFlags::empty());
        serve(&self.view, reply, convert::empty, move |core| {
            author.change(core, |core, handle| requests::fallocate(core, handle, mode, offset, len))
        });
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
        if self.no_open {
            return reply.error(Errno::ENOSYS);
        }
        if let Ok(mut core) = self.view.request(Waiting::Never) {
            requests::flush(&mut core, handle.0, owner.0);
        }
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
        if let Ok(mut core) = self.view.request(Waiting::Never) {
            requests::release(&mut core, handle.0);
        }
        reply.ok();
    }

    fn fsync(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.sync(node, reply);
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.sync(node, reply);
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        if self.no_opendir {
            return reply.error(Errno::ENOSYS);
        }
        reply.opened(FileHandle(0), FopenFlags::empty());
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        after: u64,
        reply: ReplyDirectory,
    ) {
        let _turn = Turn(&self.linger);
        let answer = move |reply, listing| convert::listing(reply, after, listing);
        serve(&self.view, reply, answer, move |core| requests::readdir(core, node.0, after));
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
        if self.is_echo(request) {
            self.script.answer_knock();
        }
        convert::statfs(reply, self.view.core().tree().statfs());
    }

    fn getxattr(&self, _: &Request, node: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        let _turn = Turn(&self.linger);
        let name = name.as_bytes().to_vec();
        let answer = move |reply, value| convert::xattr(reply, room, value);
        serve(&self.view, reply, answer, move |core| requests::getxattr(core, node.0, &name));
    }

    fn listxattr(&self, _: &Request, node: INodeNo, room: u32, reply: ReplyXattr) {
        let answer = move |reply, value| convert::xattr(reply, room, value);
        serve(&self.view, reply, answer, move |core| requests::listxattr(core, node.0));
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
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        let (value, flags) = (value.to_vec(), XattrFlags::from_bits_retain(flags as u32));
        serve(&self.view, reply, convert::empty, move |core| {
            requests::setxattr(core, &caller, node.0, &name, Some(&value), flags)
        });
    }

    fn removexattr(&self, request: &Request, node: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (caller, name) = (self.caller(request), name.as_bytes().to_vec());
        serve(&self.view, reply, convert::empty, move |core| {
            requests::setxattr(core, &caller, node.0, &name, None, XattrFlags::empty())
        });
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
        let owner = fs::LockOwner::Records(owner.0);
        serve(&self.view, reply, convert::lock, move |core| {
            requests::lock_file(core, handle.0, owner)?.blocker(RangeLock { kind, start, end, pid })
        });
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
            move |file| file.set(lock),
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
        let take = move |file: &LockFile| file.flock(operation);
        self.take_lock(request, (handle, fs::LockOwner::Flock(owner.0), kind), sleep, reply, take);
    }
}
