//! A project in a temporary directory, with a core and both of its views.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;

use holdfs::fs::{
    Caller, FileSystem, NoNotifier, SystemClock, ViewHandle, WatchEvent, background, jobs,
};
use holdfs::holding::Change;
use holdfs::journal::{self, Content, Event, Process, Reader};
use holdfs::path::RelPath;
use holdfs::policy::{Options, Policy};
use holdfs::project::Project;
use holdfs::store::Store;
use holdfs::tree::Owner;
use holdfs::version::Side;
use tempfile::TempDir;

use crate::files::{Files, Item};
use crate::kernel::{Kernel, Lookups};

pub const SIDES: [Side; 2] = [Side::Agent, Side::Ide];

pub struct Rig {
    pub core: FileSystem,
    views: [(ViewHandle, Caller, Lookups); 2],
    pub disk: Disk,
}

/// What outlives a core.
pub struct Disk {
    pub project: Project,
    _dir: TempDir,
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
        let dir = TempDir::new().unwrap();
        let project = Project { root: dir.path().join("project"), state: dir.path().join("state") };
        fs::create_dir(&project.root).unwrap();
        project.create_state().unwrap();
        let disk = Disk { project, _dir: dir };
        files.iter().for_each(|(path, item)| disk.put(path, Some(item)));
        Self::start(disk)
    }

    pub fn start(disk: Disk) -> Self {
        let core =
            FileSystem::open(&disk.project, Arc::new(NoNotifier), Arc::new(SystemClock)).unwrap();
        let policy = Arc::new(Policy::new(&Options::default(), &[], None).unwrap());
        let views = SIDES.map(|side| {
            let view =
                jobs::mount(&mut core.job(), side, policy.clone(), Event::default()).unwrap();
            let caller = Caller { view, owner: Owner::of_this_process(), process: process() };
            (ViewHandle::new(&core, view), caller, Lookups::default())
        });
        Self { core, views, disk }
    }

    /// Ends the core as a signal would: nothing is closed, sealed or flushed.
    pub fn kill(self) -> Disk {
        self.disk
    }

    pub fn view(&self, side: Side) -> Kernel<'_> {
        let (view, caller, lookups) = &self.views[side as usize];
        Kernel { view, caller, lookups }
    }

    /// An edit on the host, and the watcher's report of it.
    pub fn host(&self, path: &str, item: Option<&Item>) {
        self.disk.put(path, item);
        let event = if item.is_some() { WatchEvent::Came } else { WatchEvent::Went };
        background::host_reported(&self.core, [(RelPath::new(path).unwrap(), event)]);
    }

    pub fn queue(&self) -> Vec<Change> {
        let mut job = self.core.job();
        jobs::settle_queue(&mut job);
        jobs::queue(&mut job).unwrap().held
    }

    pub fn approve(&self, id: &str) -> holdfs::error::Result<Change> {
        jobs::approve(&mut self.core.job(), &[id.into()], &process())?.remove(0)
    }

    pub fn reject(&self, id: &str) {
        jobs::reject(&mut self.core.job(), &[id.into()], &process()).unwrap().remove(0).unwrap();
    }
}

impl Disk {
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

    /// All that the real tree has.
    pub fn files(&self) -> Files {
        let (mut files, mut dirs) = (Files::new(), vec![self.project.root.clone()]);
        while let Some(dir) = dirs.pop() {
            for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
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
