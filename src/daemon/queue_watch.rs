//! Tells when something that the queue depends on may have changed, with or without a daemon.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::holding::Queue;
use crate::path::RelPath;
use crate::project::Project;
use crate::tree::Layout;

/// The least time between two requests for the queue.
const REFRESH: Duration = Duration::from_millis(300);
/// Beyond this many directories it polls. The daemon and the user's editor draw on the same limit.
const MOST_WATCHED: usize = 1000;
/// The holding area's index. It changes only by growing or by being replaced.
const INDEX: &str = "index.jsonl";
/// What the queue depends on at the top of the state directory. A request can write other files there.
const STATE_ENTRIES: [&str; 5] =
    ["control.sock", "holding", "journal", "project.json", "rules.ron"];

/// How long to wait after a request. A long queue takes long to work out, so it is asked for less often.
pub fn pause_after(request_took: Duration) -> Duration {
    REFRESH.max(request_took * 4)
}

/// Why a directory is watched, which says which of its events count.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A directory of the project or of git, or the one with the user's rules.
    Files,
    /// The state directory itself.
    State,
    /// A directory of the journal or the holding area.
    Records,
    /// The nearest directory above a state directory that does not exist yet.
    AboveState,
}

impl Role {
    fn events(self) -> WatchFlags {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB;
        match self {
            // Closing is the only sign of a write through a mapping.
            Self::Files => names | writes | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE_SELF,
            // With no daemon, each request opens these files for writing and closes them.
            Self::State | Self::Records => names | writes,
            Self::AboveState => names,
        }
    }
}

/// Knows whether the queue must be asked for again.
///
/// It reads inotify itself, and only between requests. So the kernel merges or drops the events of
/// a busy build, which a thread of the `notify` crate would have to wake for.
pub struct Watcher {
    project: Project,
    /// `None` if the user has no inotify instance left.
    inotify: Option<OwnedFd>,
    /// By watch descriptor.
    watches: HashMap<i32, Role>,
    /// Some change would cause no event, or the last request failed.
    must_poll: bool,
    /// How many more requests to make, even if no event comes.
    owed: u8,
    /// The index's inode and length before the last request.
    index: Option<(u64, u64)>,
}

impl Watcher {
    pub fn new(project: Project) -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { project, inotify, watches: HashMap::new(), must_poll: true, owed: 0, index: None }
    }

    /// Sleeps until a request is due, or until one of `others` has an event.
    pub fn wait(&mut self, others: &[PollFd]) {
        while !self.take_due()
            && let Some(inotify) = &self.inotify
        {
            let mut fds = vec![PollFd::new(inotify, PollFlags::IN)];
            fds.extend_from_slice(others);
            self.must_poll = rustix::io::retry_on_intr(|| poll(&mut fds, None)).is_err();
            if fds[1..].iter().any(|other| !other.revents().is_empty()) {
                return;
            }
        }
    }

    /// Makes one more request due, even if no event comes.
    pub fn ask_again(&mut self) {
        self.owed = self.owed.max(1);
    }

    /// Whether to ask for the queue now. The caller then asks, and passes the answer to `follow`.
    pub fn take_due(&mut self) -> bool {
        if self.read_events() {
            // The daemon may hear of the same event only after the first request.
            self.owed = 2;
        }
        let is_due = self.must_poll || self.owed > 0;
        self.owed = self.owed.saturating_sub(1);
        is_due
    }

    /// Empties inotify's queue. Returns whether anything that counts has happened.
    fn read_events(&mut self) -> bool {
        let Some(inotify) = &self.inotify else { return true };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut counts) = (inotify::Reader::new(inotify, &mut buffer), false);
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(error) => {
                    counts |= error != Errno::AGAIN;
                    break;
                }
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            counts |= match (self.watches.get(&event.wd()), name) {
                (None, _) => event.events().contains(ReadFlags::QUEUE_OVERFLOW),
                (Some(Role::State), Some(name)) => STATE_ENTRIES.iter().any(|entry| name == *entry),
                (Some(Role::Records), Some(name)) => name != INDEX,
                (Some(_), _) => true,
            };
        }
        // With no daemon, each request truncates the index to the length that it has already. So
        // its length tells whether it has changed, and its events do not.
        let index = fs::metadata(self.project.holding_dir().join(INDEX));
        let index = index.ok().map(|index| (index.ino(), index.len()));
        std::mem::replace(&mut self.index, index) != index || counts
    }

    /// Watches what this queue depends on. `None` stands for a request that failed.
    pub fn follow(&mut self, queue: Option<&Queue>) {
        self.must_poll = true;
        let (Some(inotify), Some(queue)) = (&self.inotify, queue) else { return };
        let mut watches = HashMap::new();
        let wanted = directories(&self.project, queue);
        if wanted.len() <= MOST_WATCHED {
            self.must_poll = false;
            for (dir, role) in wanted {
                match inotify::add_watch(inotify, dir, role.events() | WatchFlags::ONLYDIR) {
                    Ok(watch) => drop(watches.insert(watch, role)),
                    Err(_) => self.must_poll = true,
                }
            }
        }
        for unwanted in self.watches.keys().filter(|watch| !watches.contains_key(watch)) {
            // It fails only if the directory has gone, and its watch with it.
            let _ = inotify::remove_watch(inotify, *unwanted);
        }
        // A directory may have changed between the request and its first watch.
        if watches.keys().any(|watch| !self.watches.contains_key(watch)) {
            self.ask_again();
        }
        self.watches = watches;
    }
}

/// The directories in which a change can alter this queue.
fn directories(project: &Project, queue: &Queue) -> Vec<(PathBuf, Role)> {
    let mut files = real_directories(&project.root, shown_paths(queue));
    let commits = queue.held.iter().flat_map(|change| &change.commits);
    let noted = queue.notes.iter().map(|note| &note.repository);
    let repositories: BTreeSet<_> =
        commits.map(|commits| &commits.repository).chain(noted).collect();
    for repository in &repositories {
        add_git_directories(&project.root, repository, &mut files);
    }
    if !repositories.is_empty() {
        // With no daemon, each request judges the commits by the rule files.
        let [for_all_projects, _] = project.rule_files();
        files.extend(for_all_projects.parent().filter(|dir| dir.is_dir()).map(Path::to_owned));
    }
    let mut all: Vec<_> = files.into_iter().map(|dir| (dir, Role::Files)).collect();
    let holding = project.holding_dir();
    let records = [project.journal_dir(), holding.join("objects"), holding];
    all.extend(records.into_iter().filter(|dir| dir.is_dir()).map(|dir| (dir, Role::Records)));
    if let Some(nearest) = project.state.ancestors().find(|dir| dir.is_dir()) {
        let role = if nearest == project.state { Role::State } else { Role::AboveState };
        all.push((nearest.to_owned(), role));
    }
    all
}

/// A host's edit to one of these makes a conflict, or changes a file that a change names.
fn shown_paths(queue: &Queue) -> impl Iterator<Item = &RelPath> {
    queue.held.iter().flat_map(|change| {
        change.paths().chain(&change.tree).chain(change.named.iter().map(|named| &named.path))
    })
}

/// The directories of the real tree that are at or above these paths. It follows no symlink.
fn real_directories<'a>(
    root: &Path,
    paths: impl Iterator<Item = &'a RelPath>,
) -> BTreeSet<PathBuf> {
    let (mut found, mut others) = (BTreeSet::new(), HashSet::new());
    for path in paths {
        found.insert(root.to_owned());
        let mut place = root.to_owned();
        for name in Path::new(path.as_os_str()) {
            place.push(name);
            if found.contains(&place) {
                continue;
            }
            if others.contains(&place) || !place.symlink_metadata().is_ok_and(|stat| stat.is_dir())
            {
                others.insert(place);
                break;
            }
            found.insert(place.clone());
        }
    }
    found
}

/// Adds a git directory, and the directories that have its refs.
fn add_git_directories(root: &Path, repository: &RelPath, found: &mut BTreeSet<PathBuf>) {
    let outside = Layout::find(root).and_then(|layout| layout.sources(repository));
    for git_dir in outside.unwrap_or_else(|| vec![root.join(repository.as_os_str())]) {
        let mut unread = vec![git_dir.join("refs"), git_dir.join("reftable")];
        while found.len() <= MOST_WATCHED
            && let Some(dir) = unread.pop()
        {
            if dir.symlink_metadata().is_ok_and(|stat| stat.is_dir()) {
                let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
                let dirs =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                unread.extend(dirs.map(|entry| entry.path()));
                found.insert(dir);
            }
        }
        if git_dir.is_dir() {
            found.insert(git_dir);
        }
    }
    found.extend(real_directories(root, [repository].into_iter()));
}
