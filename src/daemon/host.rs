//! The threads that work for the core in the background: they hear of the host's edits, pass
//! notices to the kernel, hash files and sync git once they have gone quiet, scan what was read and
//! close what was removed. All sleep when there is nothing to do.

use std::collections::HashMap;
use std::fs::File;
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
use crate::fs::{CatchUp, Core, Hint, Host, ViewId};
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

/// Out of the core's reserve of descriptors. Beyond this many, a request closes its own.
const MOST_CLOSING: usize = 32;

/// A path that may have changed, and how.
type Report = (RelPath, Hint);

/// Wakes each view's notice thread.
pub type Bells = Arc<Mutex<HashMap<ViewId, Sender<()>>>>;

pub struct DaemonHost {
    root: PathBuf,
    /// Where `.git` is, if it is outside the project.
    layout: Option<Layout>,
    /// Without one, the kernel's caches are short-lived instead.
    watcher: Option<RecommendedWatcher>,
    /// Ends the watcher's rest.
    rouse: Sender<()>,
    barrier: Option<Arc<Barrier>>,
    bells: Bells,
    deferred: Sender<()>,
    git: Sender<()>,
    scans: Sender<()>,
    held: Sender<()>,
    closing: Sender<File>,
}

/// What the watcher's thread passes on.
struct Reports {
    hints: Receiver<Report>,
    /// Hints were dropped, so everything must be looked at.
    overflowed: Arc<AtomicBool>,
    /// The barrier's marker was touched after the changes that `hints` has by now.
    marked: Receiver<()>,
    passed: Sender<()>,
}

pub struct Background {
    reports: Reports,
    deferred: Receiver<()>,
    git: Receiver<()>,
    scans: Receiver<()>,
    closing: Receiver<File>,
}

/// `held` is rung when a path is newly held.
pub fn new(project: &Project, bells: Bells, held: Sender<()>) -> (DaemonHost, Background) {
    let (root, marker) = (&project.root, project.state.join(MARKER));
    let ((mark, marked), (passed, on_passed)) = (bounded(1), bounded(1));
    let ((hint, hints), (defer, deferred)) = (bounded(16_384), bounded(1));
    let (ring_git, git) = bounded(1);
    let (ring_scans, scans) = bounded(1);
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
            return drop(hint.try_send((RelPath::root(), Hint::Came)));
        };
        let what = match event.kind {
            // Each end has had an event of its own.
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
            EventKind::Access(_)
            | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => Hint::Written,
            EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
                Hint::Came
            }
            _ => Hint::Went,
        };
        for path in event.paths.iter().filter_map(&name_of) {
            lost.fetch_or(hint.try_send((path, what)).is_err(), Ordering::Relaxed);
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
    let reports = Reports { hints, overflowed, marked, passed };
    (
        DaemonHost {
            root: root.into(),
            layout,
            watcher,
            rouse,
            barrier: barrier.map(Arc::new),
            bells,
            deferred: defer,
            git: ring_git,
            held,
            scans: ring_scans,
            closing: close,
        },
        Background { reports, deferred, git, scans, closing },
    )
}

impl Host for DaemonHost {
    fn watch(&mut self, dir: &RelPath) -> bool {
        let path = if dir.is_root() { self.root.clone() } else { self.root.join(dir.as_os_str()) };
        let outside = self.layout.as_ref().and_then(|layout| layout.sources(dir));
        let Some(watcher) = &mut self.watcher else { return false };
        let _ = self.rouse.try_send(());
        let mut paths = outside.unwrap_or_else(|| vec![path]).into_iter();
        paths.all(|path| watcher.watch(&path, RecursiveMode::NonRecursive).is_ok())
    }

    fn notices_waiting(&mut self, view: ViewId) {
        if let Some(bell) = self.bells.lock().get(&view) {
            // If it is full, it has been rung.
            let _ = bell.try_send(());
        }
    }

    fn seal_deferred(&mut self) {
        let _ = self.deferred.try_send(());
    }

    fn git_due(&mut self) {
        let _ = self.git.try_send(());
    }

    fn scans_waiting(&mut self) {
        let _ = self.scans.try_send(());
    }

    fn newly_held(&mut self) {
        let _ = self.held.try_send(());
    }

    fn close_soon(&mut self, file: File) {
        let _ = self.closing.try_send(file);
    }

    fn watcher(&self) -> Option<Arc<dyn CatchUp>> {
        Some(self.barrier.clone()?)
    }
}

impl Background {
    pub fn start(self, core: &Arc<Mutex<Core>>) {
        let Self { reports, deferred, git, scans, closing } = self;
        thread::spawn(move || close_removed_files(&closing));
        let for_scans = core.clone();
        thread::spawn(move || scan_what_was_read(&for_scans, &scans));
        let (for_hints, for_hashes, for_git) = (core.clone(), core.clone(), core.clone());
        thread::spawn(move || sync_quiet_git(&for_git, &git));
        thread::spawn(move || pass_on_hints(&for_hints, &reports));
        thread::spawn(move || hash_quiet_files(&for_hashes, &deferred));
    }
}

fn pass_on_hints(core: &Mutex<Core>, Reports { hints, overflowed, marked, passed }: &Reports) {
    loop {
        let woken = select! {
            recv(hints) -> hint => hint.map(Some),
            recv(marked) -> mark => mark.map(|()| None),
        };
        let Ok(first) = woken else { return };
        // Somebody waits at the barrier, so there is no time to gather more.
        let is_marked = first.is_none() || marked.recv_timeout(GATHER).is_ok();
        let mut batch: IndexMap<RelPath, Hint> = IndexMap::new();
        let waiting = hints.try_iter().take(hints.len());
        for (path, hint) in first.into_iter().chain(waiting) {
            // The first coming or going tells whether the name was there before.
            let known = batch.entry(path).or_insert(hint);
            if *known == Hint::Written {
                *known = hint;
            }
        }
        if overflowed.swap(false, Ordering::Relaxed) {
            batch.insert(RelPath::root(), Hint::Came);
        }
        // Handing the lock to and fro for each would cost a busy view more than the work does.
        for some in Vec::from_iter(batch).chunks(32) {
            let mut core = core.lock();
            some.iter().for_each(|(path, hint)| core.host_reported(path, *hint));
        }
        if is_marked {
            let _ = passed.try_send(());
        }
    }
}

fn close_removed_files(closing: &Receiver<File>) {
    while let Ok(first) = closing.recv() {
        thread::sleep(GATHER);
        drop(first);
        closing.try_iter().for_each(drop);
    }
}

fn hash_quiet_files(core: &Mutex<Core>, deferred: &Receiver<()>) {
    while deferred.recv().is_ok() {
        loop {
            let Some(mut quiet) = core.lock().next_quiet() else { break };
            match quiet.due().checked_duration_since(Instant::now()) {
                Some(wait) => thread::sleep(wait),
                None => {
                    quiet.hash();
                    core.lock().seal_quiet(quiet);
                }
            }
        }
    }
}

fn scan_what_was_read(core: &Mutex<Core>, bell: &Receiver<()>) {
    while bell.recv().is_ok() {
        // A search opens many files, and should not have to share the lock for each.
        thread::sleep(GATHER);
        let mut scans = core.lock().next_scans();
        while !scans.is_empty() {
            scans.iter_mut().for_each(|scan| scan.run());
            let mut locked = core.lock();
            scans.into_iter().for_each(|scan| locked.scanned(scan));
            scans = locked.next_scans();
        }
    }
}

fn sync_quiet_git(core: &Mutex<Core>, bell: &Receiver<()>) {
    while bell.recv().is_ok() {
        loop {
            let Some(due) = core.lock().sync_git_when_quiet() else { break };
            // Rung or not, the core knows what is due.
            let _ = bell.recv_deadline(due);
        }
    }
}
