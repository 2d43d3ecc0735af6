//! The threads that work for the core in the background: they hear of the host's edits, pass
//! notices to the kernel, hash files, sync git and make savepoints once all has gone quiet, scan what
//! was read and close what was removed. All sleep when there is nothing to do.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, select};
use indexmap::IndexMap;
use notify::event::{EventKind, EventKindMask, ModifyKind, RenameMode};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::barrier::{Barrier, MARKER};
use crate::content::ReadFile;
use crate::fs::{CatchUp, FileSystem, Notifier, ViewId, WatchEvent, Work, background};
use crate::path::RelPath;
use crate::project::Project;
use crate::tree::Layout;

/// Events are gathered for this long, since a burst of writes needs only one look.
const GATHER: Duration = Duration::from_millis(5);

/// The watcher's thread rests this long, so that a stream of writes need not wake it for each.
const DOZE: Duration = Duration::from_millis(5);
/// It works for at least this long between two rests.
const SHIFT: Duration = Duration::from_millis(1);
/// An event that comes this soon after the last was waiting already, so there is no time to rest.
const BACKLOG: Duration = Duration::from_micros(25);

/// What was read is scanned once no file has joined it for a moment, or has waited this long.
const SCANS_WAIT: Duration = Duration::from_secs(2);
const READS_PAUSE: Duration = Duration::from_millis(20);
/// The longest that a record waits in memory for others to share its line.
const RECORDS_WAIT: Duration = Duration::from_secs(1);

/// Out of the core's reserve of descriptors. Beyond this many, a request closes its own.
const MOST_CLOSING: usize = 32;

/// A path that may have changed, and how.
type Report = (RelPath, WatchEvent);

/// Wakes each view's notice thread.
pub type Bells = Arc<Mutex<HashMap<ViewId, Sender<()>>>>;

/// A thread's whole life. It sleeps until its bell rings.
type Worker = fn(&FileSystem, &Receiver<()>);

/// Each kind of work that has one thread here.
const WORKERS: [(Work, Worker); 7] = [
    (Work::Hashing, hash_quiet_files),
    (Work::Git, |core, bell| when_due(core, bell, background::sync_git_if_due)),
    (Work::Savepoint, |core, bell| when_due(core, bell, background::save_if_paused)),
    (Work::Scans, scan_what_was_read),
    (Work::Deletions, delete_unwanted),
    (Work::Compaction, |core, bell| bell.iter().for_each(|()| background::compact_index(core))),
    (Work::Records, write_gathered_records),
];

/// The core's end of the channels to those threads.
pub struct Wakers {
    root: PathBuf,
    /// Where `.git` is, if it is outside the project.
    layout: Option<Layout>,
    /// Without one, the kernel's caches are short-lived instead.
    watcher: Option<Mutex<RecommendedWatcher>>,
    /// Ends the watcher's rest.
    rouse: Sender<()>,
    barrier: Option<Arc<Barrier>>,
    view_bells: Bells,
    bells: Vec<(Work, Sender<()>)>,
    closing: Sender<ReadFile>,
}

/// What the watcher's thread passes on.
struct Reports {
    events: Receiver<Report>,
    /// Events were dropped, so everything must be looked at.
    overflowed: Arc<AtomicBool>,
    /// The barrier's marker was touched after the changes that `events` has by now.
    marked: Receiver<()>,
    passed: Sender<()>,
}

pub struct Background {
    reports: Reports,
    workers: Vec<(Worker, Receiver<()>)>,
    closing: Receiver<ReadFile>,
}

/// `held` is rung when a path is newly held.
pub fn new(project: &Project, view_bells: Bells, held: Sender<()>) -> (Wakers, Background) {
    let (root, marker) = (&project.root, project.state.join(MARKER));
    let ((mark, marked), (passed, on_passed)) = (bounded(1), bounded(1));
    let (queue, events) = bounded(16_384);
    let (mut bells, mut workers) = (vec![(Work::NewlyHeld, held)], Vec::new());
    for (work, worker) in WORKERS {
        let (ring, bell) = bounded(1);
        bells.push((work, ring));
        workers.push((worker, bell));
    }
    let (close, closing) = bounded(MOST_CLOSING);
    let overflowed = Arc::new(AtomicBool::new(false));
    let (base, lost) = (root.to_owned(), overflowed.clone());
    let layout = Layout::find(root);
    let outside = layout.clone();
    let name_of = move |path: &PathBuf| match path.strip_prefix(&base) {
        Ok(inside) => RelPath::new(inside.as_os_str().as_bytes()).ok(),
        Err(_) => outside.as_ref()?.name_of(path),
    };
    // `watch` waits for the thread that calls this while the core is locked, so it must not block.
    let report = move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            lost.store(true, Ordering::Relaxed);
            return drop(queue.try_send((RelPath::root(), WatchEvent::Came)));
        };
        let what = match event.kind {
            // Each end has had an event of its own.
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
            EventKind::Access(_)
            | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => {
                WatchEvent::Written
            }
            EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
                WatchEvent::Came
            }
            _ => WatchEvent::Went,
        };
        for path in event.paths.iter().filter_map(&name_of) {
            lost.fetch_or(queue.try_send((path, what)).is_err(), Ordering::Relaxed);
        }
    };
    let ((rouse, roused), mut last, mut rested) = (bounded(1), Instant::now(), Instant::now());
    let marker_paths = [marker.clone()];
    let on_event = move |event: notify::Result<notify::Event>| {
        if event.as_ref().is_ok_and(|event| event.paths == marker_paths) {
            let _ = mark.try_send(());
            return;
        }
        let may_rest = last.elapsed() > BACKLOG && rested.elapsed() > SHIFT;
        report(event);
        if may_rest {
            let _ = roused.recv_timeout(DOZE);
            rested = Instant::now();
        }
        last = Instant::now();
    };
    // Closing is the only sign of a write through a mapping.
    let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
    let config = notify::Config::default().with_follow_symlinks(false).with_event_kinds(kinds);
    let watcher = RecommendedWatcher::new(on_event, config);
    let mut watcher =
        watcher.inspect_err(|error| log::warn!("cannot watch the project: {error}")).ok();
    let barrier = watcher.as_mut().and_then(|watcher| {
        let barrier = Barrier::new(watcher, &marker, rouse.clone(), on_passed);
        barrier.inspect_err(|error| log::warn!("locks will not wait for the watcher: {error}")).ok()
    });
    let reports = Reports { events, overflowed, marked, passed };
    (
        Wakers {
            root: root.into(),
            layout,
            watcher: watcher.map(Mutex::new),
            rouse,
            barrier: barrier.map(Arc::new),
            view_bells,
            bells,
            closing: close,
        },
        Background { reports, workers, closing },
    )
}

impl Notifier for Wakers {
    fn watch(&self, dir: &RelPath) -> bool {
        let path = if dir.is_root() { self.root.clone() } else { self.root.join(dir.as_os_str()) };
        let outside = self.layout.as_ref().and_then(|layout| layout.sources(dir));
        let Some(watcher) = &self.watcher else { return false };
        let _ = self.rouse.try_send(());
        let mut paths = outside.unwrap_or_else(|| vec![path]).into_iter();
        paths.all(|path| watcher.lock().watch(&path, RecursiveMode::NonRecursive).is_ok())
    }

    fn wake(&self, work: Work) {
        // A bell that is full has been rung.
        let ring = |bell: &Sender<()>| bell.try_send(()).unwrap_or_default();
        if let Work::Notices(view) = work {
            self.view_bells.lock().get(&view).into_iter().for_each(ring);
        } else {
            let found = self.bells.iter().find(|(kind, _)| *kind == work);
            ring(&found.expect("each kind of work has a thread").1);
        }
    }

    fn close_soon(&self, file: ReadFile) {
        let _ = self.closing.try_send(file);
    }

    fn watcher(&self) -> Option<Arc<dyn CatchUp>> {
        Some(self.barrier.clone()?)
    }
}

impl Background {
    pub fn start(self, core: &FileSystem) {
        let Self { reports, workers, closing } = self;
        thread::spawn(move || close_removed_files(&closing));
        for (worker, bell) in workers {
            let core = core.clone();
            thread::spawn(move || worker(&core, &bell));
        }
        let core = core.clone();
        thread::spawn(move || pass_on_events(&core, &reports));
    }
}

fn pass_on_events(core: &FileSystem, Reports { events, overflowed, marked, passed }: &Reports) {
    loop {
        let woken = select! {
            recv(events) -> event => event.map(Some),
            recv(marked) -> mark => mark.map(|()| None),
        };
        let Ok(first) = woken else { return };
        // Somebody waits at the barrier, so there is no time to gather more.
        let is_marked = first.is_none() || marked.recv_timeout(GATHER).is_ok();
        let mut batch: IndexMap<RelPath, WatchEvent> = IndexMap::new();
        let waiting = events.try_iter().take(events.len());
        for (path, event) in first.into_iter().chain(waiting) {
            // The first coming or going tells whether the name was there before.
            let known = batch.entry(path).or_insert(event);
            if *known == WatchEvent::Written {
                *known = event;
            }
        }
        if overflowed.swap(false, Ordering::Relaxed) {
            batch.insert(RelPath::root(), WatchEvent::Came);
        }
        background::host_reported(core, batch);
        if is_marked {
            let _ = passed.try_send(());
        }
    }
}

fn close_removed_files(closing: &Receiver<ReadFile>) {
    while let Ok(first) = closing.recv() {
        thread::sleep(GATHER);
        drop(first);
        closing.try_iter().for_each(drop);
    }
}

fn hash_quiet_files(core: &FileSystem, bell: &Receiver<()>) {
    while bell.recv().is_ok() {
        while let Some(mut owed) = background::next_owed_hash(core) {
            match owed.due().checked_duration_since(Instant::now()) {
                Some(wait) => thread::sleep(wait),
                None => {
                    owed.hash();
                    background::record_owed_hash(core, owed);
                }
            }
        }
    }
}

fn scan_what_was_read(core: &FileSystem, bell: &Receiver<()>) {
    while bell.recv().is_ok() {
        // A search opens many files, and should not have to share the cores and the lock meanwhile.
        let (start, mut before) = (Instant::now(), 0);
        while start.elapsed() < SCANS_WAIT {
            thread::sleep(READS_PAUSE);
            let now = background::count_unscanned(core);
            if now == before {
                break;
            }
            before = now;
        }
        background::scan_what_was_read(core);
    }
}

/// `work` does what is due, and says when more will be.
fn when_due(core: &FileSystem, bell: &Receiver<()>, work: fn(&FileSystem) -> Option<Instant>) {
    while bell.recv().is_ok() {
        while let Some(due) = work(core) {
            // Rung or not, the core knows what is due.
            let _ = bell.recv_deadline(due);
        }
    }
}

fn delete_unwanted(core: &FileSystem, bell: &Receiver<()>) {
    for () in bell {
        background::delete_unwanted(core);
        thread::sleep(GATHER);
    }
}

fn write_gathered_records(core: &FileSystem, bell: &Receiver<()>) {
    for () in bell {
        thread::sleep(RECORDS_WAIT);
        background::write_gathered_records(core);
    }
}
