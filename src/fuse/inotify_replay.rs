//! Acts out echoes through a view, so that the kernel raises inotify events for them.
//!
//! One thread makes the system calls. The adapter knows it by its id, and answers what would change
//! something from here, without acting. That is all that the id earns.

#![expect(clippy::disallowed_methods, reason = "calls go to a view, which answers without acting")]

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::fs::requests::{self, Request};
use crate::fs::{Attr, Echo, Gone, NodeId};
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// What the thread is doing.
#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    Looking,
    /// Asking whether the mount point still leads to this view.
    Knocking,
    /// Asking for a name that is missing, to see whether the request comes.
    Probing,
    Making,
    /// With whether the kernel has been handed the node to remove.
    Removing(Gone, bool),
}

/// What the thread and the adapter share.
#[derive(Default)]
pub struct Script {
    /// 0 while there is no such thread.
    thread: AtomicU32,
    step: Mutex<Step>,
}

impl Script {
    /// A request's thread is 0 if it is the kernel's, or outside our namespace.
    pub fn is_replaying(&self, thread: u32) -> bool {
        thread != 0 && thread == self.thread.load(Ordering::SeqCst)
    }

    pub fn answer_knock(&self) {
        *self.step.lock() = Step::Looking;
    }

    /// For how long the kernel is to remember that the name is missing, if the lookup is a probe.
    pub fn answer_probe(&self) -> Option<Duration> {
        let mut step = self.step.lock();
        matches!(*step, Step::Probing).then(|| {
            *step = Step::Looking;
            Duration::from_secs(3600)
        })
    }

    pub fn lookup(&self, core: &mut Request, parent: NodeId, name: &[u8]) -> io::Result<Attr> {
        let step = *self.step.lock();
        match step {
            Step::Making if requests::may_seem_free(core, parent, name) => Err(Errno::NOENT.into()),
            Step::Removing(gone, _) => {
                *self.step.lock() = Step::Removing(gone, true);
                requests::lookup_gone(core, gone)
            }
            _ => requests::lookup(core, parent, name),
        }
    }

    /// If the kernel did not ask for the name, it has a live file there, and must keep it.
    pub fn remove(&self) -> io::Result<()> {
        match *self.step.lock() {
            Step::Removing(_, true) => Ok(()),
            _ => Err(Errno::BUSY.into()),
        }
    }

    /// Returns the step as the adapter left it. A call that fails only costs its event.
    fn during<T>(&self, step: Step, call: impl FnOnce() -> T) -> Step {
        *self.step.lock() = step;
        call();
        std::mem::take(&mut *self.step.lock())
    }

    /// Returns whether the view was asked.
    fn perform(&self, mountpoint: &Path, job: Job) -> bool {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Ok(root) = fs::open(mountpoint, flags, Mode::empty()) else { return false };
        // Anywhere but in this view, the calls would take effect.
        if let Step::Knocking = self.during(Step::Knocking, || fs::fstatfs(&root)) {
            return false;
        }
        match job {
            Job::Echo(echoes) => self.echo(&root, &echoes),
            Job::Probe(name) => {
                let look = || fs::statat(&root, name, AtFlags::SYMLINK_NOFOLLOW);
                return !matches!(self.during(Step::Probing, look), Step::Probing);
            }
        }
        true
    }

    fn echo(&self, root: &OwnedFd, echoes: &[Echo]) {
        for Echo { path, gone, made, now } in echoes {
            if let Ok(dir) = open(root, &path.parent(), OFlags::PATH | OFlags::DIRECTORY) {
                if let Some(gone) = *gone {
                    let mut flags = AtFlags::empty();
                    flags.set(AtFlags::REMOVEDIR, gone.kind == Kind::Dir);
                    self.during(Step::Removing(gone, false), || {
                        fs::unlinkat(&dir, path.name(), flags)
                    });
                }
                if let Some(shape) = now.filter(|_| *made) {
                    self.during(Step::Making, || make(&dir, path.name(), shape.kind));
                }
            }
            if let Some(shape) = *now {
                let _ = modify(root, path, shape);
            }
        }
    }
}

/// It never leaves the view.
fn open(root: &OwnedFd, path: &RelPath, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let path: &[u8] = if path.is_root() { b"." } else { path.as_bytes() };
    let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    fs::openat2(root, path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), within)
}

fn make(dir: &OwnedFd, name: &[u8], kind: Kind) -> rustix::io::Result<()> {
    let node = |kind| fs::mknodat(dir, name, kind, Mode::empty(), 0);
    match kind {
        Kind::Dir => fs::mkdirat(dir, name, Mode::empty()),
        Kind::Symlink => fs::symlinkat(".", dir, name),
        Kind::File => node(FileType::RegularFile),
        Kind::Fifo => node(FileType::Fifo),
        Kind::Socket => node(FileType::Socket),
        Kind::Device => Ok(()),
    }
}

fn modify(root: &OwnedFd, path: &RelPath, shape: Shape) -> rustix::io::Result<()> {
    let file = open(root, path, OFlags::PATH)?;
    let touch = |access| {
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let times =
            Timestamps { last_access: time(access), last_modification: time(fs::UTIME_NOW) };
        fs::utimensat(&file, "", &times, AtFlags::EMPTY_PATH)
    };
    // One time raises IN_MODIFY, but only the owner may set it. Both raise IN_ATTRIB.
    touch(fs::UTIME_OMIT).or_else(|_| touch(fs::UTIME_NOW))?;
    // For IN_CLOSE_WRITE. A program cannot be started while it is open for writing.
    if shape.kind == Kind::File && shape.mode & 0o111 == 0 {
        open(root, path, OFlags::WRONLY | OFlags::NONBLOCK)?;
    }
    Ok(())
}

pub enum Job {
    Echo(Vec<Echo>),
    /// Looks up a missing name in the root, which the kernel is then to remember.
    Probe(String),
}

/// The thread, which ends when this is dropped.
pub struct Replayer {
    jobs: Sender<Job>,
    done: Receiver<bool>,
}

impl Replayer {
    pub fn start(script: Arc<Script>, mountpoint: PathBuf) -> Self {
        let ((jobs, waiting), (finish, done)) = (bounded(1), bounded(1));
        // If the daemon is killed, this thread waits for its answer until /dev/fuse is closed. So
        // it must not be among those that keep the device open.
        crate::sys::spawn_without_descriptors(move || {
            let id = rustix::thread::gettid().as_raw_pid() as u32;
            script.thread.store(id, Ordering::SeqCst);
            for job in waiting {
                let _ = finish.send(script.perform(&mountpoint, job));
            }
            script.thread.store(0, Ordering::SeqCst);
        });
        Self { jobs, done }
    }

    /// Returns whether the view was asked, once the thread has nothing open in it.
    pub fn perform(&self, job: Job) -> bool {
        self.jobs.send(job).is_ok() && self.done.recv() == Ok(true)
    }
}
