//! Plays the kernel for one view: walks paths by lookup, makes the checks that the VFS makes
//! itself, and repeats a call once after `ESTALE`. It caches nothing.

use std::collections::BTreeMap;
use std::io;

use holdfs::fs::requests::{self, Changes, Request, Waiting, must_wait};
use holdfs::fs::{Attr, Caller, NodeId, ROOT, ViewHandle};
use holdfs::version::{Kind, Shape, Side};
use parking_lot::Mutex;
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use crate::files::{Files, Item, Op, split, within};
use crate::rig::Rig;

const THREAD: u32 = 1;

/// How many lookups of each node the kernel has yet to forget.
pub type Lookups = Mutex<BTreeMap<NodeId, u64>>;

pub struct Kernel<'a> {
    pub rig: &'a Rig,
    pub view: &'a ViewHandle,
    pub caller: &'a Caller,
    pub lookups: &'a Lookups,
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Kernel<'_> {
    /// Makes one request as the FUSE adapter does: at first without waiting. It gives `EAGAIN` if it
    /// would wait for work that the test has stopped.
    pub fn ask<T>(&self, call: impl Fn(&mut Request) -> io::Result<T>) -> io::Result<T> {
        let attempt = |waiting| call(&mut self.view.request(waiting)?);
        let before = self.rig.daemon.is_interleaving().then(|| self.rig.state());
        let result = attempt(Waiting::Never);
        if !result.as_ref().is_err_and(must_wait) {
            return result;
        }
        if let Some(before) = before {
            assert!(before == self.rig.state(), "a request that must wait has changed something");
        }
        if self.rig.daemon.has_stopped_work() {
            return Err(Errno::AGAIN.into());
        }
        attempt(Waiting::AsNeeded)
    }

    fn retry<T>(&self, call: impl Fn(&Self) -> io::Result<T>) -> Result<T, Errno> {
        match call(self).map_err(errno) {
            Err(Errno::STALE) => call(self).map_err(errno),
            result => result,
        }
    }

    fn count(&self, attr: Attr) -> Attr {
        *self.lookups.lock().entry(attr.node).or_default() += 1;
        attr
    }

    /// As under memory pressure, when no file is open.
    pub fn forget_all(&self) {
        let lookups = std::mem::take(&mut *self.lookups.lock());
        for (node, count) in lookups {
            requests::forget(&mut self.view.request(Waiting::Never).unwrap(), node, count);
        }
    }

    pub fn dir(&self, path: &str) -> io::Result<NodeId> {
        if path.is_empty() {
            return Ok(ROOT);
        }
        let dir = self.find(path)?.filter(|attr| attr.stat.is_dir());
        Ok(dir.ok_or(Errno::NOENT)?.node)
    }

    fn place<'p>(&self, path: &'p str) -> io::Result<(NodeId, &'p [u8])> {
        let (parent, name) = split(path);
        Ok((self.dir(parent)?, name.as_bytes()))
    }

    fn find(&self, path: &str) -> io::Result<Option<Attr>> {
        let (dir, name) = self.place(path)?;
        match self.ask(|request| requests::lookup(request, dir, name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => Ok(Some(self.count(found?))),
        }
    }

    fn get(&self, path: &str) -> io::Result<Attr> {
        Ok(self.find(path)?.ok_or(Errno::NOENT)?)
    }

    fn file(&self, path: &str) -> io::Result<NodeId> {
        Ok(Some(self.get(path)?)
            .filter(|attr| attr.stat.shape.kind == Kind::File)
            .ok_or(Errno::INVAL)?
            .node)
    }

    fn free<'p>(&self, path: &'p str) -> io::Result<(NodeId, &'p [u8])> {
        if self.find(path)?.is_some() { Err(Errno::EXIST.into()) } else { self.place(path) }
    }

    fn open_once(&self, path: &str, flags: i32) -> io::Result<u64> {
        if flags & libc::O_CREAT != 0 && self.find(path)?.is_none() {
            let (dir, name) = self.place(path)?;
            let (attr, opened) = self
                .ask(|request| requests::create(request, self.caller, dir, name, 0o644, flags))?;
            self.count(attr);
            return Ok(opened.handle);
        }
        let node = self.file(path)?;
        let opened = match flags {
            libc::O_RDONLY => {
                self.ask(|request| requests::open_to_read(request, self.caller, node, THREAD))
            }
            _ => self.ask(|request| {
                requests::open_to_write(request, self.caller, node, THREAD, flags & !libc::O_CREAT)
            }),
        };
        Ok(opened?.handle)
    }

    pub fn open(&self, path: &str, flags: i32) -> Result<u64, Errno> {
        self.retry(|kernel| kernel.open_once(path, flags))
    }

    /// Appends if there is no offset.
    pub fn write(
        &self,
        handle: u64,
        offset: Option<u64>,
        data: impl AsRef<[u8]>,
    ) -> Result<(), Errno> {
        self.ask(|request| requests::write(request, handle, offset, data.as_ref(), || ()))
            .map_err(errno)
    }

    pub fn read(&self, handle: u64) -> Result<String, Errno> {
        let file = self.ask(|request| requests::reader(request, handle)).map_err(errno)?;
        let mut content = vec![0; file.metadata().unwrap().len() as usize];
        file.read_exact_at(&mut content, 0).unwrap();
        Ok(String::from_utf8(content).unwrap())
    }

    pub fn close(&self, handle: u64) {
        requests::release(&mut self.view.request(Waiting::Never).unwrap(), handle);
    }

    pub fn run(&self, op: &Op) -> Result<(), Errno> {
        let (path, flags, offset, data) = match op {
            Op::Write(path, data) => (path, libc::O_CREAT | libc::O_TRUNC, Some(0), data),
            Op::Append(path, data) => (path, libc::O_APPEND, None, data),
            _ => return self.retry(|kernel| kernel.call(op)),
        };
        let handle = self.open(path, libc::O_WRONLY | flags)?;
        let written = self.write(handle, offset, data);
        self.close(handle);
        written
    }

    /// The operations that are one system call. Unlike [`Self::run`], it gives `ESTALE` as it comes.
    pub fn call(&self, op: &Op) -> io::Result<()> {
        op.paths().iter().try_for_each(|path| self.place(path).map(drop))?;
        match op {
            Op::Write(..) | Op::Append(..) => unreachable!("it needs a handle"),
            Op::Truncate(path, size) => {
                self.setattr(path, Changes { size: Some(*size as u64), ..Changes::default() })
            }
            Op::Chmod(path, mode) => {
                self.setattr(path, Changes { mode: Some(*mode), ..Changes::default() })
            }
            Op::Mkdir(path) => self.make(path, Shape::DIR, ""),
            Op::Symlink(path, target) => self.make(path, Shape::SYMLINK, target),
            Op::Unlink(path) => {
                let (dir, name) = self.victim(path, false)?;
                self.ask(|request| requests::unlink(request, self.caller, dir, name))
            }
            Op::Rmdir(path) => {
                let (dir, name) = self.victim(path, true)?;
                self.ask(|request| requests::rmdir(request, self.caller, dir, name))
            }
            Op::Link(from, to) => {
                let (node, (dir, name)) = (self.file(from)?, self.free(to)?);
                let attr =
                    self.ask(|request| requests::link(request, self.caller, node, dir, name))?;
                self.count(attr);
                Ok(())
            }
            Op::Rename(from, to) => self.rename(from, to, RenameFlags::empty()),
            Op::Exchange(from, to) => self.rename(from, to, RenameFlags::EXCHANGE),
        }
    }

    fn setattr(&self, path: &str, changes: Changes) -> io::Result<()> {
        let node = self.file(path)?;
        self.ask(|request| requests::setattr(request, self.caller, node, changes)).map(drop)
    }

    fn make(&self, path: &str, shape: Shape, target: &str) -> io::Result<()> {
        let (dir, name) = self.free(path)?;
        let attr = self.ask(|request| {
            requests::make(request, self.caller, dir, name, shape, target.as_bytes())
        })?;
        self.count(attr);
        Ok(())
    }

    fn victim<'p>(&self, path: &'p str, dir: bool) -> io::Result<(NodeId, &'p [u8])> {
        match (dir, self.get(path)?.stat.is_dir()) {
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            _ => self.place(path),
        }
    }

    fn rename(&self, from: &str, to: &str, flags: RenameFlags) -> io::Result<()> {
        let (source, target) = (self.get(from)?, self.find(to)?);
        if within(from, to) || within(to, from) {
            return Err(Errno::INVAL.into());
        }
        match target {
            Some(target) if target.node == source.node => return Ok(()),
            Some(_) if flags.is_empty() => drop(self.victim(to, source.stat.is_dir())?),
            None if !flags.is_empty() => return Err(Errno::NOENT.into()),
            _ => {}
        }
        let (from, to) = (self.place(from)?, self.place(to)?);
        self.ask(|request| requests::rename(request, self.caller, from, to, flags))
    }

    pub fn has(&self, path: &str) -> Result<bool, Errno> {
        match self.get(path).map_err(errno) {
            Err(Errno::NOENT) => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub fn text(&self, path: &str) -> Result<String, Errno> {
        let handle = self.open(path, libc::O_RDONLY)?;
        let text = self.read(handle);
        self.close(handle);
        text
    }

    /// Whether two paths are links to one inode.
    pub fn is_same_file(&self, a: &str, b: &str) -> bool {
        matches!((self.get(a), self.get(b)), (Ok(a), Ok(b)) if a.node == b.node)
    }

    /// All that the view shows.
    pub fn files(&self) -> Files {
        let (mut files, mut dirs) = (Files::new(), vec![String::new()]);
        while let Some(dir) = dirs.pop() {
            let node = self.dir(&dir).unwrap();
            for entry in &self.ask(|request| requests::readdir(request, node, 0)).unwrap()[2..] {
                let path = format!("{dir}/{}", str::from_utf8(&entry.name).unwrap());
                let path = path.trim_start_matches('/');
                let item = self.item(path).unwrap_or_else(|error| panic!("read {path}: {error}"));
                assert_eq!(item.version().kind, entry.kind, "the listed type of {path}");
                dirs.extend((item == Item::Dir).then(|| path.into()));
                files.insert(path.into(), item);
            }
        }
        files
    }

    fn item(&self, path: &str) -> Result<Item, Errno> {
        let stat = self.get(path).map_err(errno)?.stat;
        let text = match stat.shape.kind {
            Kind::Dir => return Ok(Item::Dir),
            Kind::Symlink => self.retry(|kernel| {
                let node = kernel.get(path)?.node;
                Ok(String::from_utf8(kernel.ask(|request| requests::readlink(request, node))?)
                    .unwrap())
            }),
            _ => self.text(path),
        };
        // A new gated file reads as empty, which shows as little of it as a refusal.
        let is_blank = text.as_deref() == Ok("")
            && stat.size == 0
            && self.caller.view == self.rig.view(Side::Ide).caller.view
            && !self.rig.disk.project.root.join(path).is_file();
        if text == Err(Errno::ACCESS) || is_blank {
            return Ok(Item::Unreadable(stat.shape));
        }
        let text = text?;
        assert_eq!(text.len() as u64, stat.size, "the size of {path}");
        Ok(match stat.shape.kind {
            Kind::Symlink => Item::Symlink(text),
            _ => Item::File(text, stat.shape.mode),
        })
    }
}
