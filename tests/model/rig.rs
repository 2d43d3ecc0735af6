//! A project in a temporary directory, with a core and both of its views.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::ops::ControlFlow;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use holdfs::fs::{Caller, FileSystem, ViewHandle, WatchEvent, jobs};
use holdfs::holding::Change;
use holdfs::journal::{self, Content, Event, Process, Reader};
use holdfs::path::RelPath;
use holdfs::policy::{Options, Policy};
use holdfs::project::Project;
use holdfs::store::Store;
use holdfs::tree::Owner;
use holdfs::version::Side;
use rustix::io::Errno;
use tempfile::TempDir;

use crate::daemon::{Daemon, Report, Watches};
use crate::files::{Files, Item};
use crate::kernel::{Kernel, Lookups};

pub const SIDES: [Side; 2] = [Side::Agent, Side::Ide];

/// Compiling the rules takes longer than most sequences.
pub static POLICY: LazyLock<Arc<Policy>> =
    LazyLock::new(|| Policy::new(&Options::default(), &[], None).unwrap().into());

pub struct Rig {
    pub core: FileSystem,
    pub daemon: Arc<Daemon>,
    views: [(ViewHandle, Caller, Lookups); 2],
    pub disk: Disk,
}

/// What outlives a core.
pub struct Disk {
    pub project: Project,
    watches: Watches,
    _dir: Arc<TempDir>,
}

/// When the work in between has run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timing {
    During,
    /// It had to wait for the other work.
    Parked,
    /// The other work ended before it had let go of the lock so often.
    After,
}

/// The inode, size, mode and time of each file.
pub type Stamps = BTreeMap<PathBuf, (u64, u64, u32, SystemTime)>;

/// Of all that is at or beneath `tops`.
pub fn stamps(tops: impl IntoIterator<Item = PathBuf>) -> Stamps {
    let (mut stamps, mut todo) = (Stamps::new(), Vec::from_iter(tops));
    while let Some(path) = todo.pop() {
        let Ok(meta) = path.symlink_metadata() else { continue };
        if meta.is_dir() {
            todo.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        }
        stamps.insert(path, (meta.ino(), meta.len(), meta.mode(), meta.modified().unwrap()));
    }
    stamps
}

pub fn process() -> Arc<Process> {
    Arc::new(Process {
        pid: 1,
        uid: Owner::of_this_process().uid,
        exe: "test".into(),
        ..Process::default()
    })
}

pub fn name(path: &RelPath) -> String {
    String::from_utf8(path.as_bytes().into()).unwrap()
}

impl Rig {
    pub fn new(files: &Files) -> Self {
        Self::start(Disk::new(files, Watches::Refused))
    }

    pub fn start(disk: Disk) -> Self {
        Self::start_with(disk, &POLICY)
    }

    pub fn start_with(disk: Disk, policy: &Arc<Policy>) -> Self {
        let daemon = Arc::new(Daemon::new(disk.watches));
        let core = FileSystem::open(&disk.project, daemon.clone(), daemon.clone()).unwrap();
        let views = SIDES.map(|side| {
            let view =
                jobs::mount(&mut core.job(), side, policy.clone(), Event::default()).unwrap();
            let caller = Caller { view, owner: Owner::of_this_process(), process: process() };
            (ViewHandle::new(&core, view), caller, Lookups::default())
        });
        Self { core, daemon, views, disk }
    }

    /// Ends the core as a signal would: nothing is closed, sealed or flushed.
    pub fn kill(self) -> Disk {
        self.disk
    }

    pub fn view(&self, side: Side) -> Kernel<'_> {
        let (view, caller, lookups) = &self.views[side as usize];
        Kernel { rig: self, view, caller, lookups }
    }

    /// An edit on the host, and the watcher's report of it.
    pub fn host(&self, path: &str, item: Option<&Item>, when: Report) {
        self.disk.put(path, item);
        let event = if item.is_some() { WatchEvent::Came } else { WatchEvent::Went };
        self.daemon.report(&self.core, path, event, when);
    }

    pub fn wait(&self, milliseconds: u64) {
        self.daemon.wait(&self.core, Duration::from_millis(milliseconds));
    }

    /// Runs `between` when `work` lets go of the lock for the time with the number `at`. If it cannot
    /// run there, it runs afterwards.
    pub fn meanwhile<A: Send, B>(
        &self,
        at: usize,
        work: impl FnOnce() -> A + Send,
        between: impl Fn() -> Result<B, Errno>,
    ) -> (A, Result<B, Errno>, Timing) {
        Self::finish(self.daemon.interleave(at, work, || ControlFlow::Break(between())), between)
    }

    /// As [`Self::meanwhile`], but it counts only the releases at which `has_begun` holds.
    pub fn meanwhile_once<A: Send, B>(
        &self,
        has_begun: impl Fn() -> bool,
        at: usize,
        work: impl FnOnce() -> A + Send,
        between: impl Fn() -> Result<B, Errno>,
    ) -> (A, Result<B, Errno>, Timing) {
        let mut releases = 0..;
        let when_due = || {
            if has_begun() && releases.next() == Some(at) {
                ControlFlow::Break(between())
            } else {
                ControlFlow::Continue(())
            }
        };
        Self::finish(self.daemon.interleave(0, work, when_due), between)
    }

    fn finish<A, B>(
        interleaved: (A, Option<Result<B, Errno>>),
        between: impl Fn() -> Result<B, Errno>,
    ) -> (A, Result<B, Errno>, Timing) {
        match interleaved {
            (done, None) => (done, between(), Timing::After),
            (done, Some(Err(Errno::AGAIN))) => (done, between(), Timing::Parked),
            (done, Some(result)) => (done, result, Timing::During),
        }
    }

    /// It differs after any change to the journal, the real tree or the holding area.
    pub fn state(&self) -> (u64, Stamps) {
        let (project, next_record) = (&self.disk.project, self.core.journal().lock().next_seq());
        (next_record, stamps([project.root.clone(), project.holding_dir()]))
    }

    pub fn queue(&self) -> Vec<Change> {
        let mut job = self.core.job();
        jobs::settle_queue(&mut job);
        jobs::queue(&mut job).unwrap().held
    }

    pub fn approve(&self, id: &str) -> holdfs::error::Result<Change> {
        jobs::approve(&mut self.core.job(), &[id.into()], &[], &process())?.remove(0)
    }

    pub fn try_reject(&self, id: &str) -> holdfs::error::Result<Change> {
        jobs::reject(&mut self.core.job(), &[id.into()], &[], None, &process())?.remove(0)
    }

    pub fn reject(&self, id: &str) {
        self.try_reject(id).unwrap();
    }
}

impl Disk {
    pub fn new(files: &Files, watches: Watches) -> Self {
        let dir = TempDir::new().unwrap();
        let project = Project::new(dir.path().join("project"), dir.path().join("state"));
        fs::create_dir(&project.root).unwrap();
        project.create_state().unwrap();
        let disk = Self { project, watches, _dir: dir.into() };
        files.iter().for_each(|(path, item)| disk.put(path, Some(item)));
        disk
    }

    /// For one of this project's drafts.
    pub fn of_draft(&self, draft: &Project) -> Self {
        Self { project: draft.clone(), watches: self.watches, _dir: self._dir.clone() }
    }

    /// Puts a new inode, or nothing, in place of whatever the real tree has at `path`.
    pub fn put(&self, path: &str, item: Option<&Item>) {
        let path = self.project.root.join(path);
        match path.symlink_metadata() {
            Ok(old) if old.is_dir() => fs::remove_dir_all(&path).unwrap(),
            Ok(_) => fs::remove_file(&path).unwrap(),
            Err(_) => {}
        }
        let made = match item {
            None => return,
            Some(Item::Symlink(target)) => return symlink(target, path).unwrap(),
            Some(Item::File(text, mode)) => fs::write(&path, text).map(|()| *mode),
            Some(_) => fs::create_dir(&path).map(|()| 0o755),
        };
        fs::set_permissions(path, Permissions::from_mode(made.unwrap())).unwrap();
    }

    /// All that the real tree has outside `.git`.
    pub fn files(&self) -> Files {
        let (mut files, mut dirs) = (Files::new(), vec![self.project.root.clone()]);
        while let Some(dir) = dirs.pop() {
            let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
            for entry in entries.filter(|entry| entry.file_name() != ".git") {
                let (path, meta) = (entry.path(), entry.metadata().unwrap());
                let item = if meta.is_dir() {
                    dirs.push(path.clone());
                    Item::Dir
                } else if meta.is_symlink() {
                    Item::Symlink(fs::read_link(&path).unwrap().display().to_string())
                } else {
                    let text = fs::read_to_string(&path).unwrap();
                    Item::File(text, meta.permissions().mode() & 0o7777)
                };
                let path = path.strip_prefix(&self.project.root).unwrap();
                files.insert(path.display().to_string(), item);
            }
        }
        files
    }

    pub fn events(&self) -> Vec<Event> {
        let mut reader = Reader::new(&self.project.journal_dir());
        std::iter::from_fn(|| reader.next_record(|bad| panic!("{bad}")).unwrap())
            .map(|record| record.event)
            .collect()
    }

    pub fn store(&self) -> Store {
        Store::open(&self.project.store_dir()).unwrap()
    }

    /// The chain is whole, and the store has all that the records say was displaced.
    pub fn verify(&self) {
        let store = self.store();
        let verified = journal::verify(&self.project.journal_dir(), |head, content| {
            if let Some(Content::Stored(hash)) = content {
                assert!(store.get(&hash).is_ok(), "record {} lost its content", head.seq);
            }
            Ok(())
        });
        assert!(!verified.unwrap().torn);
        assert!(store.verify(|| ()).unwrap().bad.is_empty());
    }
}
