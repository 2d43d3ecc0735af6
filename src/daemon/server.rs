//! The daemon's life: it takes the lock, answers its socket, and ends with its last view.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use rustix::process::{Resource, Rlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::access::Access;
use super::background::{self, Bells};
use super::client::call;
use super::control::Control;
use super::notifications::Notifications;
use super::protocol::{MountRequest, Mounted, Request};
use super::rules;
use super::runs::Runs;
use super::socket::{self, Lock};
use super::views::Views;
use crate::error::{Doing, Result};
use crate::fs::{FileSystem, SystemClock, jobs};
use crate::journal::Process;
use crate::open;
use crate::project::Project;
use crate::signing::Signer;
use crate::{forward, fuse};

/// A daemon that nobody asks for a view within this time was started in vain.
const FIRST_REQUEST: Duration = Duration::from_secs(10);

enum Stop {
    Signal,
    NoViews,
}

/// How many files the daemon has open after a search of a large project.
const USUAL_DESCRIPTORS: u64 = 16 << 10;

/// Serves the project until its last view is unmounted or a signal comes. With `first`, it mounts
/// that view itself and stays in the foreground, even where another daemon does the serving.
pub fn serve(
    project: &Project,
    first: Option<MountRequest>,
    ready: impl FnOnce(&Mounted),
) -> Result<()> {
    fuse::pin_fusermount(&project.root);
    if first.is_none() {
        // It fails only for a process that leads its group, and so was not started by a command.
        let _ = rustix::process::setsid();
    }
    prepare_process();
    if let Some(first) = &first {
        rules::load(project, &first.options)?;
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
    let (wakers, background) = background::new(project, bells.clone(), ring_held);
    let core = FileSystem::open(project, Arc::new(wakers), Arc::new(SystemClock))?;
    rules::offer_next_policy(project, &mut core.job());
    let notary = core.journal().notary();
    notary.sign_with(signer);
    let _forwarder = forward::start(project);
    background.start(&core);
    let listener = socket::listen(project, &lock)?;

    let access = Arc::new(Access::new(core.clone())?);
    let notifications = Arc::new(Notifications::new(project, core.clone()));
    let served = project.clone();
    let on_empty = move || {
        socket::remove(&served);
        let _ = stop.try_send(Stop::NoViews);
    };
    let views = Arc::new(Views::new(
        project.clone(),
        core.clone(),
        bells,
        access.clone(),
        notifications.clone(),
        on_empty,
    ));
    let runs = Arc::new(Runs::new(
        project.clone(),
        core.clone(),
        access.clone(),
        views.clone(),
        notifications.clone(),
    ));
    let control = Arc::new(Control::new(
        project.clone(),
        core.clone(),
        access.clone(),
        views.clone(),
        runs.clone(),
    ));
    if let Some(first) = first {
        let this = Arc::new(Process::of_command(std::process::id()));
        ready(&views.mount(&first, &this).expect("it has only just started")?.at);
    } else {
        // The command that started the daemon waits for this pipe to close.
        let null = open::null().doing("open /dev/null")?;
        rustix::stdio::dup2_stdout(null).doing("close standard output")?;
    }
    let accepting = control.clone();
    thread::spawn(move || notifications.deliver(&held));
    thread::spawn(move || access.expire_grants());
    thread::spawn(move || accepting.accept(&listener));

    let why = stopped.recv_timeout(FIRST_REQUEST).or_else(|_| {
        views.close_if_unused();
        stopped.recv()
    });
    let end_runs = || {
        socket::remove(project);
        runs.abandon();
    };
    let flushed = if matches!(why, Ok(Stop::Signal)) { views.abandon(end_runs) } else { Ok(()) };
    control.finish_replies(Duration::from_secs(1));
    // Once no thread can write, the next daemon need not wait for this process to be torn down.
    if matches!(why, Ok(Stop::NoViews)) {
        jobs::unmount_all_and_stop(core.job(), [])?;
    }
    if let Err(error) = notary.catch_up() {
        log::warn!("the latest records are not signed: {error}");
    }
    drop(lock);
    flushed
}

fn prepare_process() {
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    // Once there are threads, the kernel stalls for milliseconds each time that it doubles the table
    // of descriptors. Taking a high one for a moment makes the table large now.
    let high = most.map_or(USUAL_DESCRIPTORS, |most| most.min(USUAL_DESCRIPTORS));
    drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), high as i32 - 1));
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
    let at: Mounted = call(project, &Request::Mount(request))?;
    ready(&at);
    while project.views()?.iter().any(|view| view.mountpoint == at.mountpoint) {
        if stopped.recv_timeout(Duration::from_millis(250)).is_ok() {
            return call::<Vec<Mounted>>(project, &Request::Unmount(Some(at))).map(drop);
        }
    }
    Ok(())
}
