//! Plays the kernel for one view: walks paths by lookup, makes the checks that the VFS makes
//! itself, and repeats a call once after `ESTALE`. It caches nothing.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileExt;

use holdfs::fs::{Attr, Caller, Changes, Core, NodeId, ROOT};
use holdfs::version::{Kind, Shape};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use crate::files::{Files, Item, Op, split, within};

const THREAD: u32 = 1;

/// How many lookups of each node the kernel has yet to forget.
pub type Lookups = BTreeMap<NodeId, u64>;

pub struct Kernel<'a> {
    pub core: &'a mut Core,
    pub caller: &'a Caller,
    pub lookups: &'a mut Lookups,
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Kernel<'_> {
    fn retry<T>(&mut self, call: impl Fn(&mut Self) -> io::Result<T>) -> Result<T, Errno> {
        match call(self).map_err(errno) {
            Err(Errno::STALE) => call(self).map_err(errno),
            result => result,
        }
    }

    fn count(&mut self, attr: Attr) -> Attr {
        *self.lookups.entry(attr.node).or_default() += 1;
        attr
    }

    /// As under memory pressure, when no file is open.
    pub fn forget_all(&mut self) {
        for (node, count) in std::mem::take(self.lookups) {
            self.core.forget(self.caller.view, node, count);
        }
    }

    fn dir(&mut self, path: &str) -> io::Result<NodeId> {
        if path.is_empty() {
            return Ok(ROOT);
        }
        let dir = self.find(path)?.filter(|it| it.stat.is_dir());
        Ok(dir.ok_or(Errno::NOENT)?.node)
    }

    fn place<'p>(&mut self, path: &'p str) -> io::Result<(NodeId, &'p [u8])> {
        let (parent, name) = split(path);
        Ok((self.dir(parent)?, name.as_bytes()))
    }

    fn find(&mut self, path: &str) -> io::Result<Option<Attr>> {
        let (dir, name) = self.place(path)?;
        match self.core.lookup(self.caller.view, dir, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => Ok(Some(self.count(found?))),
        }
    }

    fn get(&mut self, path: &str) -> io::Result<Attr> {
        Ok(self.find(path)?.ok_or(Errno::NOENT)?)
    }

    fn file(&mut self, path: &str) -> io::Result<NodeId> {
        Ok(Some(self.get(path)?)
            .filter(|it| it.stat.shape.kind == Kind::File)
            .ok_or(Errno::INVAL)?
            .node)
    }

    fn free<'p>(&mut self, path: &'p str) -> io::Result<(NodeId, &'p [u8])> {
        if self.find(path)?.is_some() { Err(Errno::EXIST.into()) } else { self.place(path) }
    }

    fn open_once(&mut self, path: &str, flags: i32) -> io::Result<u64> {
        if flags & libc::O_CREAT != 0 && self.find(path)?.is_none() {
            let (dir, name) = self.place(path)?;
            let (attr, opened) = self.core.create(self.caller, dir, name, 0o644, flags)?;
            self.count(attr);
            return Ok(opened.handle);
        }
        let node = self.file(path)?;
        let opened = match flags {
            libc::O_RDONLY => self.core.open_to_read(self.caller, node, THREAD),
            _ => self.core.open_to_write(self.caller, node, THREAD, flags & !libc::O_CREAT),
        };
        Ok(opened?.handle)
    }

    pub fn open(&mut self, path: &str, flags: i32) -> Result<u64, Errno> {
        self.retry(|it| it.open_once(path, flags))
    }

    /// Appends if there is no offset.
    pub fn write(&mut self, handle: u64, offset: Option<u64>, data: &str) -> Result<(), Errno> {
        self.core.write(self.caller.view, handle, offset, data.as_bytes(), || ()).map_err(errno)
    }

    pub fn read(&mut self, handle: u64) -> Result<String, Errno> {
        let file = self.core.reader(self.caller.view, handle).map_err(errno)?;
        let mut content = vec![0; file.metadata().unwrap().len() as usize];
        file.read_exact_at(&mut content, 0).unwrap();
        Ok(String::from_utf8(content).unwrap())
    }

    pub fn close(&mut self, handle: u64) {
        self.core.release(self.caller.view, handle);
    }

    pub fn run(&mut self, op: &Op) -> Result<(), Errno> {
        let (path, flags, offset, data) = match op {
            Op::Write(path, data) => (path, libc::O_CREAT | libc::O_TRUNC, Some(0), data),
            Op::Append(path, data) => (path, libc::O_APPEND, None, data),
            _ => return self.retry(|it| it.call(op)),
        };
        let handle = self.open(path, libc::O_WRONLY | flags)?;
        let written = self.write(handle, offset, data);
        self.close(handle);
        written
    }

    /// The operations that are one system call.
    fn call(&mut self, op: &Op) -> io::Result<()> {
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
                self.core.unlink(self.caller, dir, name)
            }
            Op::Rmdir(path) => {
                let (dir, name) = self.victim(path, true)?;
                self.core.rmdir(self.caller, dir, name)
            }
            Op::Link(from, to) => {
                let (node, (dir, name)) = (self.file(from)?, self.free(to)?);
                let attr = self.core.link(self.caller, node, dir, name)?;
                self.count(attr);
                Ok(())
            }
            Op::Rename(from, to) => self.rename(from, to, RenameFlags::empty()),
            Op::Exchange(from, to) => self.rename(from, to, RenameFlags::EXCHANGE),
        }
    }

    fn setattr(&mut self, path: &str, changes: Changes) -> io::Result<()> {
        let node = self.file(path)?;
        self.core.setattr(self.caller, node, changes).map(drop)
    }

    fn make(&mut self, path: &str, shape: Shape, target: &str) -> io::Result<()> {
        let (dir, name) = self.free(path)?;
        let attr = self.core.make(self.caller, dir, name, shape, target.as_bytes())?;
        self.count(attr);
        Ok(())
    }

    fn victim<'p>(&mut self, path: &'p str, dir: bool) -> io::Result<(NodeId, &'p [u8])> {
        match (dir, self.get(path)?.stat.is_dir()) {
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            _ => self.place(path),
        }
    }

    fn rename(&mut self, from: &str, to: &str, flags: RenameFlags) -> io::Result<()> {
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
        self.core.rename(self.caller, from, to, flags)
    }

    /// Whether two paths are links to one inode.
    pub fn is_same_file(&mut self, a: &str, b: &str) -> bool {
        matches!((self.get(a), self.get(b)), (Ok(a), Ok(b)) if a.node == b.node)
    }

    /// All that the view shows.
    pub fn files(&mut self) -> Files {
        let (mut files, mut dirs) = (Files::new(), vec![String::new()]);
        while let Some(dir) = dirs.pop() {
            let node = self.dir(&dir).unwrap();
            for entry in &self.core.readdir(self.caller.view, node, 0).unwrap()[2..] {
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

    fn item(&mut self, path: &str) -> Result<Item, Errno> {
        let stat = self.get(path).map_err(errno)?.stat;
        let text = match stat.shape.kind {
            Kind::Dir => return Ok(Item::Dir),
            Kind::Symlink => self.retry(|it| {
                let node = it.get(path)?.node;
                Ok(String::from_utf8(it.core.readlink(it.caller.view, node)?).unwrap())
            }),
            _ => self.open(path, libc::O_RDONLY).and_then(|handle| {
                let text = self.read(handle);
                self.close(handle);
                text
            }),
        };
        if text == Err(Errno::ACCESS) {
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
