//! A command's side of the control socket.

use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::protocol::Status;
use super::protocol::{REVISION, Request};
use super::socket::{self, Lock};
use super::{requests, rules, views};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::fs::{FileSystem, NoNotifier, SystemClock};
use crate::jail::upstream::Upstream;
use crate::own_files;
use crate::policy::Options;
use crate::project::Project;

/// How long another command or a stopping daemon may keep the lock.
const PATIENCE: Duration = Duration::from_secs(120);

/// Has the daemon answer `request`. If none is up, a mount or a run starts one, and anything else
/// is done in this process.
pub fn call<T: DeserializeOwned>(project: &Project, request: &Request) -> Result<T> {
    converse(project, request).map(|(reply, _)| reply)
}

/// Also returns the connection, if it was a daemon that answered.
pub fn converse<T: DeserializeOwned>(
    project: &Project,
    request: &Request,
) -> Result<(T, Option<UnixStream>)> {
    let view_options = match request {
        Request::Mount(mount) => Some(&mount.options),
        Request::Run(run) => Some(&run.options),
        _ => None,
    };
    if let Some(options) = view_options {
        // What can be refused without any state is refused before there is any.
        rules::load(project, options)?;
        crate::fuse::check_device()?;
        crate::signing::Signer::load()?;
        project.create_state()?;
        check_revision(project, request, options)?;
    }
    if matches!(request, Request::Profile(_) | Request::Savepoint(_)) {
        project.create_state()?;
    }
    let alone = |reply| Ok((serde_json::from_value(reply).doing("read the reply")?, None));
    if !project.is_known() {
        return alone(requests::answer_without_state(project, request)?);
    }
    let (start, mut started) = (Instant::now(), None::<Child>);
    while start.elapsed() < PATIENCE {
        if let Some(stream) = socket::connect(project) {
            // No reply means that the daemon was on its way out.
            if let Some(reply) = ask(&stream, request)? {
                return reply.map(|reply| (reply, Some(stream)));
            }
        } else if started.as_mut().is_none_or(|daemon| !matches!(daemon.try_wait(), Ok(None)))
            && let Some(lock) = Lock::try_take(project)?
        {
            if let Request::Unmount(which) = request {
                return alone(socket::json(views::clear_dead(project, which.as_ref(), &[])?));
            }
            if view_options.is_none() {
                return alone(requests::answer_alone(project, request)?);
            }
            if started.is_some_and(|mut it| it.wait().is_ok_and(|it| !it.success())) {
                return Err(why_no_daemon(project, &lock));
            }
            drop(lock);
            started = Some(start_daemon(project)?);
            continue;
        }
        // Another process has the lock, and will soon either listen or let go.
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(kept_locked(project))
}

fn kept_locked(project: &Project) -> Error {
    Error::new(format_args!("another holdfs has kept {} locked", show(&project.state)))
        .hint("wait for it to finish, or stop it, and try again")
}

/// An older daemon would start the view, and ignore what it does not know of.
fn check_revision(project: &Project, request: &Request, options: &Options) -> Result<()> {
    let Some(stream) = socket::connect(project) else { return Ok(()) };
    let Some(reply) = ask::<u32>(&stream, &Request::Revision)? else { return Ok(()) };
    if reply.is_ok_and(|revision| revision >= REVISION) {
        return Ok(());
    }
    let older = "an older holdfs still serves this project";
    let remedy = "end its runs, and give `holdfs unmount`; held changes stay";
    let needs_more = matches!(request, Request::Run(run)
        if !run.services.is_empty() || Upstream::of(&run.environment).is_set());
    if !options.hide.is_empty() || needs_more {
        return Err(Error::new(format_args!("{older}, and it lacks what this needs")).hint(remedy));
    }
    log::warn!("{older}, so what is new in this version may not work: {remedy}");
    Ok(())
}

fn ask<T: DeserializeOwned>(stream: &UnixStream, request: &Request) -> Result<Option<Result<T>>> {
    if socket::send(stream, request).is_err() {
        return Ok(None);
    }
    let reply = socket::receive(stream, u64::MAX).doing("understand the daemon");
    reply.map_err(|error| error.hint("it may be another version of holdfs; unmount with that one"))
}

/// Returns once it listens or has failed: either closes its standard output.
fn start_daemon(project: &Project) -> Result<Child> {
    let log_path = project.state.join("daemon.log");
    let log = own_files::write(&log_path, b"").and_then(|()| own_files::open_to_append(&log_path));
    let log = log.map_or_else(|_| Stdio::null(), Stdio::from);
    let mut daemon = Command::new(std::env::current_exe().doing("find this program")?);
    daemon.args(project.as_options()).arg("daemon").current_dir("/");
    daemon.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log);
    if project.draft.is_some() {
        // Each draft has a daemon. By default glibc gives each thread a heap and keeps the large
        // blocks that are freed, which doubles a daemon's memory. See mallopt(3).
        daemon.env("MALLOC_ARENA_MAX", "1").env("MALLOC_MMAP_THRESHOLD_", "131072");
    }
    let mut daemon = daemon.spawn().doing("start the daemon")?;
    let mut output = daemon.stdout.take().expect("it is piped");
    std::io::copy(&mut output, &mut std::io::sink()).doing("wait for the daemon").map(|_| daemon)
}

/// Repeats the daemon's first steps, to give its error as our own.
fn why_no_daemon(project: &Project, lock: &Lock) -> Error {
    let tried = FileSystem::open(project, Arc::new(NoNotifier), Arc::new(SystemClock))
        .and_then(|_| socket::listen(project, lock));
    socket::remove(project);
    tried.err().unwrap_or_else(|| {
        Error::new("the daemon stopped")
            .hint(format_args!("see {}", show(&project.state.join("daemon.log"))))
    })
}

/// The lock of a draft in which no jail runs. None can start while this lives.
pub struct Idle {
    draft: Project,
    _lock: Lock,
}

impl Idle {
    /// Waits for a command, or for a daemon that is on its way out.
    pub fn take(draft: &Project) -> Result<Self> {
        let (name, start) = (draft.draft.as_deref().unwrap_or_default(), Instant::now());
        while start.elapsed() < PATIENCE {
            if let Some(lock) = Lock::try_take(draft)? {
                return Ok(Self { draft: draft.clone(), _lock: lock });
            }
            let status =
                socket::connect(draft).map(|stream| ask::<Status>(&stream, &Request::Glance));
            if let Some(Ok(Some(Ok(Status { jails, .. })))) = status
                && let Some(jail) = jails.first()
            {
                let (command, pid) = (jail.command.first().map_or("", String::as_str), jail.pid);
                return Err(Error::new(format_args!(
                    "the draft {name} is in use: {command} runs in it"
                ))
                .hint(format_args!("end that run first; its holdfs is process {pid}")));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(kept_locked(draft))
    }

    pub fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        serde_json::from_value(requests::answer_alone(&self.draft, request)?)
            .doing("read the reply")
    }
}
