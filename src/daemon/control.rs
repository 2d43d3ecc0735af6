//! Takes each command from the control socket to the part that answers it.

use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use serde_json::Value;

use super::access::Access;
use super::protocol::{Mounted, REQUEST_LIMIT, Request, Status};
use super::requests;
use super::runs::Runs;
use super::socket::{self, json};
use super::views::{Mount, Views};
use crate::error::{Doing, Error, Result};
use crate::fs::FileSystem;
use crate::journal::Process;
use crate::project::Project;

pub struct Control {
    project: Project,
    core: FileSystem,
    access: Arc<Access>,
    views: Arc<Views>,
    runs: Arc<Runs>,
    /// Read-locked for each request, so that the daemon's exit cuts no reply short.
    answering: RwLock<()>,
}

impl Control {
    pub fn new(
        project: Project,
        core: FileSystem,
        access: Arc<Access>,
        views: Arc<Views>,
        runs: Arc<Runs>,
    ) -> Self {
        Self { project, core, access, views, runs, answering: RwLock::new(()) }
    }

    /// Waits, for at most `patience`, until the requests in progress are answered.
    pub fn finish_replies(&self, patience: Duration) {
        drop(self.answering.try_write_for(patience));
    }

    /// Gives each connection its own thread.
    pub fn accept(self: Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming() {
            let control = self.clone();
            let started = stream
                .and_then(|stream| thread::Builder::new().spawn(move || control.converse(&stream)));
            if let Err(error) = started {
                log::warn!("cannot take a command: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn converse(&self, stream: &UnixStream) {
        let peer = rustix::net::sockopt::socket_peercred(stream).ok();
        let Some(peer) = peer.filter(|peer| peer.uid == rustix::process::geteuid()) else { return };
        let by = Process::of_command(peer.pid.as_raw_pid() as u32);
        let request = socket::receive(stream, REQUEST_LIMIT).doing("understand the request");
        if let Ok(Some(Request::Run(run))) = &request {
            return self.runs.serve(stream, run, &Arc::new(by), &self.answering);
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
    fn answer(&self, request: &Request, by: Process) -> Option<Result<Value>> {
        // Everything below can wait for the core, or for a thread that does.
        if let Request::Revoke(run, targets) = request {
            return Some(self.access.revoke(*run, targets, by).map(json));
        }
        let mounts = self.views.list()?;
        let by = &match request.decides().then(|| by.introduction()) {
            Some(event) => self.core.journal().lock().introduce(by, event),
            None => Arc::new(by),
        };
        if matches!(request, Request::Mount(_) | Request::Reload | Request::ApproveAlways(_))
            && let Err(error) = self.views.check_in_place()
        {
            return Some(Err(error));
        }
        Some(match request {
            Request::Mount(request) => self.views.mount(request, by)?.map(|mount| json(mount.at)),
            Request::Unmount(which) => self.unmount(which.as_ref()).map(json),
            Request::Grant(run, grants, user) => self.runs.grant(*run, grants, user, by).map(json),
            _ => {
                let status = Status {
                    pid: Some(std::process::id()),
                    mounts: mounts.iter().map(|mount| mount.at.clone()).collect(),
                    jails: self.access.jail_statuses(None),
                    mount_grants: self.access.mount_grants(),
                    refused_secrets: self.access.refused_secrets(None),
                    stood_in: self.access.stood_in(None),
                    ..Status::default()
                };
                let reply = requests::answer(&self.project, &self.core, request, by, status);
                // When the command returns, the views show what it did.
                mounts.iter().for_each(|mount| mount.invalidator.flush());
                reply
            }
        })
    }

    fn unmount(&self, which: Option<&Mounted>) -> Result<Vec<Mounted>> {
        let named = |mount: &Mount| which.is_none_or(|which| *which == mount.at);
        let (cleared, in_use) = self
            .runs
            .with_shared_view(|shared| (self.views.clear_dead(which), shared.is_some_and(named)));
        let (mut gone, live) = cleared?;
        for mount in live.iter().rev().filter(|mount| named(mount) && !mount.for_runs) {
            mount.unmount(&self.project)?;
            gone.push(mount.at.clone());
        }
        if in_use && gone.is_empty() {
            return Err(Error::new("a running jail is using the agent view")
                .hint("it is unmounted when the last run ends; `holdfs status` lists them"));
        }
        Ok(gone)
    }
}
