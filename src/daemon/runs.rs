//! The daemon's side of a run, from its first record to its last. Runs at the same time share one
//! agent view, which the first mounts and the last unmounts.

use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::ask::Desk;
use super::desktop::Listener;
use super::grants::{Grants, Recorder};
use super::jailed::Jail;
use super::mounts::Mount;
use super::server::Daemon;
use super::socket::{self, Step};
use super::{Begun, MountRequest, Mounted, RunRequest, RunSummary, Target, run_state};
use crate::bytes::{encode, show};
use crate::error::{Doing, Error, Result};
use crate::fs::ViewId;
use crate::fuse::Export;
use crate::journal::{Event, Op, Process};
use crate::version::Side;

/// How much of a command is recorded. A whole prompt may be an argument.
const COMMAND_LIMIT: usize = 64 << 10;
/// How many of the paths that landed a summary names.
const LANDED_NAMED: usize = 10;

impl Daemon {
    /// Serves a run's control connection until it closes.
    pub(super) fn run(self: &Arc<Self>, control: &UnixStream, run: &RunRequest, by: &Arc<Process>) {
        let answering = self.answering.read();
        let (number, view, begun) = match self.begin(run, by) {
            Some(Ok(begun)) => begun,
            Some(Err(error)) => return drop(socket::send(control, &Err::<(), _>(error))),
            None => return,
        };
        self.start_notifying(Listener::Run(number), run.notify.as_ref());
        // If `holdfs run` has gone, the next read says so.
        let _ = socket::send(control, &Ok::<_, Error>(begun));
        drop(answering);
        let status = self.attend_jail(control, number, view.view);
        self.stop_notifying(Listener::Run(number));
        let status = status.inspect_err(|error| log::warn!("{error}"));
        let _answering = self.answering.read();
        if let Some(summary) = self.end(number, &view, status.ok().flatten()) {
            let _ = socket::send(control, &summary);
        }
    }

    /// `None` if the daemon is stopping.
    fn begin(
        self: &Arc<Self>,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Option<Result<(u64, Mount, Begun)>> {
        let mut shared = self.run_view.lock();
        let view = match self.share_view(shared.as_ref(), request, by)? {
            Ok(view) => shared.insert(view).clone(),
            Err(error) => return Some(Err(error)),
        };
        let started = self.start_jail(&view, request, by);
        if started.is_err() {
            drop(self.release_view(&mut shared));
        }
        Some(started.map(|(number, begun)| (number, view, begun)))
    }

    fn share_view(
        self: &Arc<Self>,
        shared: Option<&Mount>,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Option<Result<Mount>> {
        let options = &request.options;
        self.core.lock().look_outside(request.outside.clone());
        let Some(view) = shared else {
            let mount = |mountpoint| {
                let at = Mounted { mountpoint, view: Side::Agent };
                let request = MountRequest {
                    at,
                    options: options.clone(),
                    outside: request.outside.clone(),
                    allow_other: false,
                    notify: None,
                };
                self.mount(&request, by)
            };
            return run_state::prepare(&self.project).map(mount).unwrap_or_else(|it| Some(Err(it)));
        };
        Some(match crate::mounts::is_mountpoint(&view.at.mountpoint) {
            _ if view.options != *options => {
                Err(Error::new("another run of this project has other policy options")
                    .hint("runs share one view: give the same options, or wait for it to end"))
            }
            Ok(false) => Err(Error::new("the view of the running jails was unmounted by hand")
                .hint("end them, and try again")),
            mounted => mounted.map(|_| view.clone()),
        })
    }

    fn start_jail(
        &self,
        view: &Mount,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Result<(u64, Begun)> {
        let (targets, mut room) = (request.targets(), COMMAND_LIMIT);
        let command = request.command.iter().map_while(|argument| {
            let kept = &argument.as_bytes()[..argument.len().min(room)];
            let mark = if kept.len() < argument.len() { "…" } else { "" };
            let text = (room > 0).then(|| format!("{}{mark}", encode(kept)));
            room = room.saturating_sub(kept.len() + 1);
            text
        });
        let command: Vec<_> = command.collect();
        let run = view.run;
        let start = Event {
            op: Op::Start,
            run: Some(run),
            process: Some(by.clone()),
            command: Some(command.clone()),
            env: Some(request.env_names.clone()),
            grants: Some(targets.iter().map(Target::to_string).collect()),
            ..Event::default()
        };
        let number = self.core.lock().record(start).doing("write the journal")?;
        let recorder = Recorder { core: self.core.clone(), run, jail: Some(number) };
        let grants = Grants::new(recorder.clone(), view.view, targets);
        let jail = self
            .export_reads(Jail::new(grants, by.pid, command), request)
            .inspect_err(|error| drop(record_end(&recorder, Err(&error.message))))?;
        let reads = jail.exports.iter().map(|(_, export)| export.path().to_owned()).collect();
        self.with_access(|access| access.jails.insert(number, jail));
        run_state::remember_refused(&self.project, &[]);
        Ok((number, Begun { view: view.at.mountpoint.clone(), reads }))
    }

    fn export_reads(&self, mut jail: Jail, request: &RunRequest) -> Result<Jail> {
        let (root, states) = (&self.project.root, self.project.state.with_file_name(""));
        for (index, source) in request.reads.iter().enumerate() {
            let recorder = jail.grants.recorder.clone();
            let at =
                run_state::mountpoint(&self.project, &format!("{}-{index}", recorder.number()))?;
            let hidden = vec![root.clone(), states.components().collect()];
            let export = Export::mount(root, source, &at, hidden, move |path, process| {
                let (detail, process) = (Some(show(&path).into()), Some(process));
                recorder
                    .record(Event { op: Op::Read, detail, process, ..Event::default() })
                    .map(drop)
            })?;
            jail.exports.push((source.clone(), export));
        }
        Ok(jail)
    }

    /// Sleeps until the jail connects or `holdfs run` speaks. Returns the exit
    /// status, or `None` if the connection closed without one.
    fn attend_jail(
        self: &Arc<Self>,
        control: &UnixStream,
        number: u64,
        view: ViewId,
    ) -> Result<Option<u8>> {
        let proxy = self.access.lock().jails.get(&number).map(|it| it.proxy.clone());
        let Some(proxy) = proxy else { return Ok(None) };
        let desk = Desk::new(self.clone(), number, view);
        let mut listeners = None::<(TcpListener, UnixListener)>;
        loop {
            let mut fds = vec![PollFd::new(control, PollFlags::IN)];
            if let Some((web, ask)) = &listeners {
                fds.extend([PollFd::new(web, PollFlags::IN), PollFd::new(ask, PollFlags::IN)]);
            }
            rustix::io::retry_on_intr(|| poll(&mut fds, None)).doing("wait for the jail")?;
            let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            if let Some((web, ask)) = &listeners {
                let taken = [
                    ready[1].then(|| web.accept().and_then(|(client, _)| proxy.serve(client))),
                    ready[2].then(|| ask.accept().and_then(|(client, _)| desk.serve(client))),
                ];
                if let Some(error) = taken.into_iter().flatten().find_map(Result::err) {
                    // The listener stays readable while descriptors are short.
                    log::warn!("cannot take a connection from a jail: {error}");
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
            if !ready[0] {
                continue;
            }
            match socket::receive_step(control).doing("hear from `holdfs run`")? {
                None => return Ok(None),
                Some((Step::End(status), _)) => return Ok(Some(status)),
                Some((Step::Attach, fds)) => {
                    let attached = <[_; 2]>::try_from(fds)
                        .map_err(|_| Error::new("the jail's sockets did not reach the daemon"))
                        .and_then(|[web, ask]| {
                            let unblock = |fd| rustix::io::ioctl_fionbio(fd, true);
                            unblock(&web).and(unblock(&ask)).doing("listen in the jail")?;
                            listeners = Some((web.into(), ask.into()));
                            Ok(())
                        });
                    let _ = socket::send(control, &attached);
                }
            }
        }
    }

    /// `None` if the daemon is stopping, and has ended the run itself.
    fn end(&self, number: u64, view: &Mount, status: Option<u8>) -> Option<Result<RunSummary>> {
        let mut shared = self.run_view.lock();
        let refused_secrets = self.refused_secrets(Some(view.view));
        let mut jail = self.with_access(|access| access.jails.remove(&number))?;
        jail.close();
        let refused_hosts = jail.proxy.refused();
        run_state::remember_refused(&self.project, &refused_hosts);
        let queue = self.core.lock().queue();
        let mut hints = self.core.lock().hints().to_vec();
        hints.retain(|it| it.run == view.run);
        let mut landed = self.core.lock().landed_since(view.view, number);
        let state_full = self.core.lock().refused_at_limit();
        let recorded = record_end(&jail.grants.recorder, status.ok_or("`holdfs run` was killed"));
        let released = self.release_view(&mut shared);
        let landed_count = landed.len();
        landed.truncate(LANDED_NAMED);
        Some(recorded.and(released).and(queue).map(|queue| RunSummary {
            landed_count,
            landed,
            held: queue.held,
            refused_hosts,
            hints,
            state_full,
            refused_secrets,
        }))
    }

    /// Unmounts the shared view if no jail is left.
    fn release_view(&self, shared: &mut Option<Mount>) -> Result<()> {
        let Some(view) = shared.take_if(|_| self.access.lock().jails.is_empty()) else {
            return self.core.lock().flush_journal();
        };
        view.detach(&self.project)?;
        run_state::clear(&self.project)
    }

    /// For a daemon that must stop now.
    pub(super) fn abandon_jails(&self) {
        let jails = std::mem::take(&mut self.access.lock().jails);
        for mut jail in jails.into_values() {
            jail.close();
            if let Err(error) = record_end(&jail.grants.recorder, Err("the daemon was stopped")) {
                log::warn!("{error}");
            }
        }
    }
}

/// `how`: the exit status, or why there is none.
fn record_end(recorder: &Recorder, how: Result<u8, &str>) -> Result<()> {
    let (status, detail) = (how.ok(), how.err().map(String::from));
    let end = Event { op: Op::End, status, detail, ..Event::default() };
    recorder.record(end).map(drop).doing("write the journal")
}
