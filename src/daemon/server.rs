//! The daemon's life: it takes the lock, answers its socket, and ends with its last view.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, Rlimit};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Desktop;
use super::access::Access;
use super::desktop::Listener;
use super::grants::Alarm;
use super::host::{self, Bells};
use super::mounts::{self, Mount};
use super::requests;
use super::socket::{self, Lock, json};
use super::{MountRequest, Mounted, Request, Status, past};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::forward;
use crate::fs::{Core, Outbox};
use crate::fuse;
use crate::journal::Process;
use crate::path::RelPath;
use crate::project::Project;
use crate::signing::Signer;
use crate::tree::FileId;

/// A daemon that nobody asks for a view within this time was started in vain.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
pub(super) const REQUEST_LIMIT: u64 = 64 << 20;

enum Stop {
    Signal,
    NoViews,
}

pub(super) struct Daemon {
    pub project: Project,
    pub core: Arc<Mutex<Core>>,
    pub outbox: Outbox,
    bells: Bells,
    /// `None` once the daemon has begun to stop.
    pub mounts: Mutex<Option<Vec<Mount>>>,
    /// The view that runs share. It is locked while a run begins or ends.
    pub run_view: Mutex<Option<Mount>>,
    pub access: Mutex<Access>,
    pub alarm: Alarm,
    /// The last one is notified.
    pub desktops: Mutex<Vec<(Listener, Desktop)>>,
    /// Read-locked for each request, so that the daemon's exit cuts no reply short.
    pub answering: RwLock<()>,
    stop: Sender<Stop>,
}

/// Serves the project until its last view is unmounted or a signal comes. With `first`, it mounts
/// that view itself and stays in the foreground, even where another daemon does the serving.
pub fn serve(
    project: &Project,
    first: Option<MountRequest>,
    ready: impl FnOnce(&Mounted),
) -> Result<()> {
    fuse::pin_fusermount(&project.root);
    prepare_process(first.is_none());
    if let Some(first) = &first {
        super::rules::load(project, &first.options)?;
        fuse::check_device()?;
    }
    let signer = Signer::load()?;
    project.create_state()?;
    let (stop, stopped) = bounded(4);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP]).doing("catch signals")?;
    let on_signal = stop.clone();
    thread::spawn(move || signals.forever().for_each(|_| drop(on_signal.try_send(Stop::Signal))));

    let Some(lock) = Lock::try_take(project)? else {
        return first.map_or(Ok(()), |first| attend(project, first, ready, &stopped));
    };
    let bells = Bells::default();
    let (ring_held, held) = bounded(1);
    let (host, background) = host::new(project, bells.clone(), ring_held);
    let core = Arc::new(Mutex::new(Core::open(project, Box::new(host))?));
    let notary = core.lock().notary();
    let outbox = core.lock().outbox();
    notary.sign_with(signer);
    let _forwarder = forward::start(project);
    background.start(&core);
    let listener = socket::listen(project, &lock)?;
    let (mounts, answering) = (Mutex::new(Some(Vec::new())), RwLock::new(()));
    let daemon = Arc::new(Daemon {
        project: project.clone(),
        core,
        outbox,
        bells,
        mounts,
        run_view: Mutex::default(),
        access: Mutex::default(),
        alarm: Alarm::new()?,
        desktops: Mutex::default(),
        answering,
        stop,
    });
    if let Some(first) = first {
        let this = Arc::new(Process::of_command(std::process::id()));
        ready(&daemon.mount(&first, &this).expect("it has only just started")?.at);
    } else {
        // The command that started the daemon waits for this pipe to close.
        let null = std::fs::File::create("/dev/null").doing("open /dev/null")?;
        rustix::stdio::dup2_stdout(null).doing("close standard output")?;
    }
    let (accepting, expiring) = (daemon.clone(), daemon.clone());
    let notifying = daemon.clone();
    thread::spawn(move || notifying.notify_desktops(&held));
    thread::spawn(move || expiring.expire_grants());
    thread::spawn(move || accepting.accept(&listener));

    let why = stopped.recv_timeout(FIRST_REQUEST).or_else(|_| {
        daemon.stop_if_idle(&mut daemon.mounts.lock());
        stopped.recv()
    });
    let flushed = if matches!(why, Ok(Stop::Signal)) { daemon.abandon_views() } else { Ok(()) };
    drop(daemon.answering.try_write_for(Duration::from_secs(1)));
    // Once no thread can write, the next daemon need not wait for this process to be torn down.
    if matches!(why, Ok(Stop::NoViews)) {
        std::mem::forget(daemon.core.lock());
    }
    if let Err(error) = notary.catch_up() {
        log::warn!("the latest records are not signed: {error}");
    }
    drop(lock);
    flushed
}

fn prepare_process(detach: bool) {
    if detach {
        // It fails only for a process that leads its group, and so was not started by a command.
        let _ = rustix::process::setsid();
    }
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    // A dead thread would leave requests unanswered, or the core half changed. A dead daemon fails closed.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Has the daemon that is up mount the view, and waits as if it were our own.
fn attend(
    project: &Project,
    request: MountRequest,
    ready: impl FnOnce(&Mounted),
    stopped: &Receiver<Stop>,
) -> Result<()> {
    let at: Mounted = super::call(project, &Request::Mount(request))?;
    ready(&at);
    while project.views()?.iter().any(|view| view.mountpoint == at.mountpoint) {
        if stopped.recv_timeout(Duration::from_millis(250)).is_ok() {
            return super::call::<Vec<Mounted>>(project, &Request::Unmount(Some(at))).map(drop);
        }
    }
    Ok(())
}

impl Daemon {
    fn accept(self: Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming() {
            let daemon = self.clone();
            let started = stream
                .and_then(|stream| thread::Builder::new().spawn(move || daemon.converse(&stream)));
            if let Err(error) = started {
                log::warn!("cannot take a command: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn converse(self: &Arc<Self>, stream: &UnixStream) {
        let peer = rustix::net::sockopt::socket_peercred(stream).ok();
        let Some(peer) = peer.filter(|peer| peer.uid == rustix::process::geteuid()) else { return };
        let by = Process::of_command(peer.pid.as_raw_pid() as u32);
        let request = socket::receive(stream, REQUEST_LIMIT).doing("understand the request");
        if let Ok(Some(Request::Run(run))) = &request {
            return self.run(stream, run, &Arc::new(by));
        }
        let _answering = self.answering.read();
        let reply =
            match request {
                Ok(Some(request)) => self.answer(&request, by),
                Ok(None) => Some(Err(Error::new(format_args!(
                    "a request has at most {REQUEST_LIMIT} bytes"
                )))),
                Err(error) => Some(Err(error
                    .hint("the daemon may be another version of holdfs; unmount with that one"))),
            };
        if let Some(reply) = reply {
            // The command may have been interrupted.
            let _ = socket::send(stream, &reply);
        }
    }

    /// `None` if the daemon is stopping: the command then tries again without it.
    fn answer(self: &Arc<Self>, request: &Request, by: Process) -> Option<Result<Value>> {
        // Everything below can wait for the core, or for a thread that does.
        if let Request::Revoke(run, targets) = request {
            return Some(self.revoke(*run, targets, by).map(json));
        }
        let mounts = self.mounts.lock().clone()?;
        let by = &match request.decides().then(|| by.introduction()) {
            Some(event) => self.core.lock().introduce(by, event),
            None => Arc::new(by),
        };
        if matches!(request, Request::Mount(_) | Request::Reload | Request::ApproveAlways(_))
            && let Err(error) = self.check_in_place()
        {
            return Some(Err(error));
        }
        Some(match request {
            Request::Mount(request) => self.mount(request, by)?.map(|mount| json(mount.at)),
            Request::Unmount(which) => self.unmount(which.as_ref()).map(json),
            Request::Sign => {
                let mut core = self.core.lock();
                let (flushed, notary) = (core.flush_journal(), core.notary());
                // ssh-agent may take its time, and the views must not wait for it.
                drop(core);
                flushed.and_then(|()| notary.catch_up()).map(json)
            }
            Request::Grant(run, grants, user) => self.grant(*run, grants, user, by).map(json),
            _ => {
                let status = Status {
                    pid: Some(std::process::id()),
                    mounts: mounts.iter().map(|it| it.at.clone()).collect(),
                    jails: self.jail_statuses(),
                    mount_grants: self.mount_grants(),
                    refused_secrets: self.refused_secrets(None),
                    stood_in: self.stood_in(None),
                    ..Status::default()
                };
                let (project, core) = (&self.project, || self.core.lock());
                let reply = match request {
                    Request::Undo(_) | Request::Gc(_) => past::answer(project, core, request, by),
                    _ => requests::answer(project, &mut core(), request, by, status),
                };
                // When the command returns, the views show what it did.
                mounts.iter().for_each(|it| it.invalidator.flush());
                reply
            }
        })
    }

    /// The views follow a project that is moved, but rules, watches and jails go by its path.
    pub(super) fn check_in_place(&self) -> Result<()> {
        let root = &self.project.root;
        let served = self.core.lock().tree().stat(&RelPath::root()).doing("find the project")?;
        let at_root =
            std::fs::metadata(root).ok().map(|dir| FileId { dev: dir.dev(), ino: dir.ino() });
        if at_root == served.map(|stat| stat.id) {
            return Ok(());
        }
        Err(Error::new(format_args!(
            "the project was moved from {} while it was in use",
            show(root)
        ))
        .hint("end its runs, and give `holdfs unmount`; held changes stay"))
    }

    pub(super) fn mount(
        self: &Arc<Self>,
        request: &MountRequest,
        by: &Arc<Process>,
    ) -> Option<Result<Mount>> {
        let mut guard = self.mounts.lock();
        let (mounts, at) = (guard.as_mut()?, &request.at);
        let differs = |it: &&Mount| it.at.view == at.view && it.options != request.options;
        if let Some(other) = mounts.iter().find(differs) {
            let error = Error::new(format_args!(
                "the {} view is mounted already, with other policy options",
                at.view.name()
            ));
            let first = if other.for_runs { "end the run" } else { "`holdfs unmount`" };
            return Some(Err(error.hint(format_args!("give the same options, or {first} first"))));
        }
        // The view of an earlier run may be listed still, though it has left its mount point.
        if let Some(mount) = mounts.iter().find(|it| it.at == *at && !it.for_runs) {
            if request.allow_other && !mount.allow_other {
                let error = Error::new("the view is mounted there already, without --allow-other");
                return Some(
                    Err(error.hint("`holdfs unmount` first, or name another mount point")),
                );
            }
            self.start_notifying(Listener::Mount(mount.view), request.notify.as_ref());
            return Some(Ok(mount.clone()));
        }
        let daemon = self.clone();
        let on_end = move |view| {
            let mut guard = daemon.mounts.lock();
            guard.iter_mut().for_each(|mounts| mounts.retain(|it| it.view != view));
            daemon.access.lock().remove_view(view);
            daemon.stop_notifying(Listener::Mount(view));
            daemon.stop_if_idle(&mut guard);
        };
        let started = Mount::start(&self.project, &self.core, &self.bells, request, by, on_end);
        let mounted = started.inspect(|mount| {
            self.admit(mount);
            self.start_notifying(Listener::Mount(mount.view), request.notify.as_ref());
            mounts.push(mount.clone());
        });
        self.stop_if_idle(&mut guard);
        Some(mounted)
    }

    fn unmount(&self, which: Option<&Mounted>) -> Result<Vec<Mounted>> {
        // With no run starting and no view being mounted, what is not listed is dead.
        let (run_view, guard) = (self.run_view.lock(), self.mounts.lock());
        let mounts = guard.clone().unwrap_or_default();
        let mut gone = mounts::clear_dead(&self.project, which, &mounts)?;
        let named = |mount: &Mount| which.is_none_or(|which| *which == mount.at);
        let in_use = run_view.as_ref().is_some_and(named);
        drop((run_view, guard));
        for mount in mounts.iter().rev().filter(|it| named(it) && !it.for_runs) {
            mount.unmount(&self.project)?;
            gone.push(mount.at.clone());
        }
        if in_use && gone.is_empty() {
            return Err(Error::new("a running jail is using the agent view")
                .hint("it is unmounted when the last run ends; `holdfs status` lists them"));
        }
        Ok(gone)
    }

    fn stop_if_idle(&self, mounts: &mut Option<Vec<Mount>>) {
        if mounts.take_if(|mounts| mounts.is_empty()).is_some() {
            socket::remove(&self.project);
            let _ = self.stop.try_send(Stop::NoViews);
        }
    }

    /// Ends the runs now, though processes may still be in the views. The core stays locked, so
    /// nothing happens after the last record.
    fn abandon_views(&self) -> Result<()> {
        let mounts = self.mounts.lock().take().unwrap_or_default();
        socket::remove(&self.project);
        self.abandon_jails();
        for mount in &mounts {
            if let Err(error) = fuse::unmount(&self.project.root, &mount.at.mountpoint, true) {
                log::warn!("{error}");
            }
            std::mem::forget(mount.invalidator.pause());
        }
        let mut core = self.core.lock();
        let flushed: Vec<_> = mounts.iter().map(|mount| core.remove_view(mount.view)).collect();
        std::mem::forget(core);
        flushed.into_iter().collect()
    }
}
