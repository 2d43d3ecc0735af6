//! Mounting a view, and telling its kernel what to forget and what its watchers have missed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use fuser::{Config, INodeNo, MountOption, Notifier, SessionACL};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::callers::Callers;
use super::inotify_replay::{Job, Replayer, Script};
use super::processes::Processes;
use super::stale::Stale;
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::fs::{NodeId, Notice, ROOT, SecretGrants, ViewHandle};
use crate::path::RelPath;

/// How many echoes may keep a notice waiting.
const BATCH: usize = 64;
/// After a batch, echoes rest for twice as long as it took, within these bounds.
const LEAST_REST: Duration = Duration::from_millis(10);
const MOST_REST: Duration = Duration::from_millis(100);
/// In a view without opens, each read of a secret brings a notice that drops its pages. If that came
/// before the reader had copied them, the kernel would read again, and so on. It must come soon all
/// the same, since no other reader is recorded until then.
const READERS_LEAD: Duration = Duration::from_millis(1);

pub struct MountConfig<'a> {
    pub project_root: &'a Path,
    pub mountpoint: &'a Path,
    /// The name in the mount table.
    pub source: String,
    pub allow_other: bool,
}

/// A mounted view. One thread serves it, so requests are handled in the order of their making.
pub struct Session {
    session: fuser::Session<Adapter>,
    pub invalidator: Arc<Invalidator>,
    pub callers: Arc<Callers>,
}

impl Session {
    pub fn mount(view: &ViewHandle, how: MountConfig) -> Result<Self> {
        let mut config = Config::default();
        config.acl = if how.allow_other { SessionACL::All } else { SessionACL::Owner };
        config.mount_options = vec![
            MountOption::FSName(how.source),
            MountOption::Subtype("holdfs".into()),
            MountOption::DefaultPermissions,
            MountOption::NoDev,
            MountOption::NoSuid,
            // Even with `--read-only`: a write that the kernel refused would not be on the record.
            MountOption::RW,
        ];
        let script = Arc::new(Script::default());
        let callers = Callers::new(Processes::new(view.core().journal().clone(), view.run()));
        let adapter = Adapter::new(view.clone(), callers.clone(), script.clone());
        let (linger, for_locks) = (adapter.linger.clone(), adapter.invalidator.clone());
        let pages = adapter.pages.clone();
        let session = fuser::Session::new(adapter, how.mountpoint, &config);
        let session = session.map_err(|cause| {
            let said = cause.to_string();
            let error = Error::new(format_args!(
                "cannot mount {}: {}",
                show(how.mountpoint),
                said.trim_end()
            ));
            match super::fusermount(how.project_root) {
                Err(missing) if !rustix::process::geteuid().is_root() => missing,
                _ if said.contains("user_allow_other") => {
                    error.hint("add the line `user_allow_other` to /etc/fuse.conf")
                }
                _ => error.hint("`holdfs doctor` checks this machine"),
            }
        })?;
        if let Ok(device) = session.as_fd().try_clone_to_owned() {
            linger.device.get_or_init(|| device);
        }
        pages.send_through(session.notifier());
        view.start_echoes();
        let replayer = Replayer::start(script, how.mountpoint.into());
        let notifier = Mutex::new(session.notifier());
        let (secrets, revoker) = (view.secret_grants(), Arc::new(session.notifier().into()));
        let invalidator =
            Arc::new(Invalidator { view: view.clone(), notifier, replayer, secrets, revoker });
        for_locks.get_or_init(|| invalidator.clone());
        Ok(Self { session, invalidator, callers })
    }

    /// Answers requests until the view is unmounted.
    pub fn serve(self) {
        if let Err(error) = self.session.run() {
            log::error!("a view stopped: {error}");
        }
    }
}

pub struct Invalidator {
    view: ViewHandle,
    notifier: Mutex<Notifier>,
    replayer: Replayer,
    secrets: SecretGrants,
    /// For revoked secrets. Whoever has `notifier` may be waiting for the core.
    revoker: Arc<Mutex<Notifier>>,
}

impl Invalidator {
    /// Replaces the secrets that the view may read. It waits for nothing.
    pub fn set_secret_grants(&self, paths: BTreeSet<RelPath>) -> Stale {
        Stale::new(&self.revoker, self.secrets.replace(paths))
    }

    /// Returns once the kernel has forgotten all that was outdated when it was called. The kernel
    /// takes locks that a request may hold, so the caller must not have the core's lock, and no
    /// request but one for a file lock, during which the kernel holds none, may wait for the caller.
    pub fn flush(&self) {
        self.send_notices(&self.notifier.lock());
    }

    /// Has the kernel write back a file's mapped pages, then forget its pages and attributes. The
    /// caller is bound as for [`Self::flush`].
    pub(super) fn drop_pages(&self, node: NodeId) {
        // An error means that the view has gone.
        let _ = self.notifier.lock().inval_inode(INodeNo(node), 0, 0);
    }

    /// Sends notices and echoes whenever `bell` rings, until it closes.
    pub fn attend(&self, bell: &Receiver<()>) {
        if self.forgets_absence() {
            self.view.allow_absence();
        }
        let lead = if self.view.hears_opens() { Duration::ZERO } else { READERS_LEAD };
        while bell.recv().is_ok() {
            std::thread::sleep(lead);
            while let Some(took) = self.send_batch() {
                let rested = Instant::now() + (2 * took).clamp(LEAST_REST, MOST_REST);
                while Instant::now() < rested && bell.recv_deadline(rested).is_ok() {
                    self.flush();
                }
            }
        }
    }

    /// Some kernels take the notice about a missing name, and go on believing that it is missing.
    fn forgets_absence(&self) -> bool {
        let notifier = self.notifier.lock();
        let Ok(name) = crate::tree::temp_name() else { return false };
        let is_asked = || self.replayer.perform(Job::Probe(name.clone()));
        is_asked() && notifier.expire_entry(INodeNo(ROOT), name.as_ref()).is_ok() && is_asked()
    }

    /// Returns how long the echoes took, if there were any.
    fn send_batch(&self) -> Option<Duration> {
        let notifier = self.notifier.lock();
        let echoes = self.view.take_echoes(BATCH);
        // Whoever hears an echo must find the change.
        self.send_notices(&notifier);
        if echoes.is_empty() {
            return None;
        }
        let start = Instant::now();
        self.replayer.perform(Job::Echo(echoes));
        Some(start.elapsed())
    }

    fn send_notices(&self, notifier: &Notifier) {
        let notices = self.view.take_notices();
        for notice in notices {
            // An error means that the kernel has forgotten it already, or that the view has gone.
            let _ = match notice {
                Notice::Inode(node) => notifier.inval_inode(INodeNo(node), 0, 0),
                // Invalidating also detaches whatever is mounted on the name, so expire if we can.
                Notice::Entry(parent, name) => {
                    let (parent, name) = (INodeNo(parent), OsStr::from_bytes(&name));
                    notifier.expire_entry(parent, name).or_else(|error| {
                        match error.raw_os_error() {
                            Some(libc::ENOTSUP) => notifier.inval_entry(parent, name),
                            _ => Err(error),
                        }
                    })
                }
            };
        }
    }

    /// Keeps any notice or echo from being sent. A process cannot exit while the kernel has a notice
    /// waiting on a request that will get no answer, and an echo keeps the mount busy.
    pub fn pause(&self) -> impl Sized {
        (self.notifier.lock(), self.revoker.lock())
    }
}
