//! The daemon's side of a run, from its first record to its last. Runs at the same time share one
//! agent view, which the first mounts and the last unmounts.

use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;

use super::ask::Desk;
use super::desktop::Listener;
use super::grants::{Grants, Recorder};
use super::jailed::Jail;
use super::mounts::Mount;
use super::server::{Daemon, REQUEST_LIMIT};
use super::servers::SocketTables;
use super::socket::{self, Step};
use super::{
    Begun, MountRequest, Mounted, RunRequest, RunSummary, boundary, keys, published, run_state,
    sensitive,
};
use crate::error::{Doing, Error, Result};
use crate::jail::upstream::Upstream;
use crate::jail::{Entrance, Network, Placeholders, Recorded, Sockets};
use crate::journal::{Event, Op, Process, process};
use crate::mask;
use crate::version::Side;

/// How much of a command is recorded. A whole prompt may be an argument.
const COMMAND_LIMIT: usize = 64 << 10;
/// How many of the paths that landed a summary names.
const LANDED_NAMED: usize = 10;

impl Daemon {
    /// Serves a run's control connection until it closes.
    pub(super) fn run(self: &Arc<Self>, control: &UnixStream, run: &RunRequest, by: &Arc<Process>) {
        mask::learn(&run.variables);
        mask::learn(&Upstream::of(&run.environment).secrets());
        let answering = self.answering.read();
        let (number, view, begun) = match self.begin(run, by) {
            Some(Ok(begun)) => begun,
            Some(Err(error)) => return drop(socket::send(control, &Err::<(), _>(error))),
            None => return,
        };
        self.start_notifying(Listener::Run(number), run.notify.as_ref());
        let recording = begun.recording.clone();
        // If `holdfs run` has gone, the next read says so.
        let _ = socket::send(control, &Ok::<_, Error>(begun));
        drop(answering);
        let status = self.attend_jail(control, number, &view);
        self.stop_notifying(Listener::Run(number));
        let status = status.inspect_err(|error| log::warn!("{error}"));
        let _answering = self.answering.read();
        let closed = self.close_evidence(number, recording);
        if let Some(summary) = self.end(number, &view, status.ok().flatten(), closed) {
            let _ = socket::send(control, &summary);
        }
    }

    /// `None` if the daemon is stopping.
    fn begin(
        self: &Arc<Self>,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Option<Result<(u64, Mount, Begun)>> {
        if let Err(error) = self.check_in_place() {
            return Some(Err(error));
        }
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
            _ if view.options.hide != options.hide => Err(Error::new(
                "another run of this project hides other files",
            )
            .hint("runs share one view: give the same --hide options, or wait for it to end")),
            _ if view.options != *options => {
                Err(Error::new("another run of this project has other policy options")
                    .hint("runs share one view: give the same options, or wait for it to end"))
            }
            Ok(false) => Err(Error::new("the view of the running jails was unmounted by hand")
                .hint("end them, and try again")),
            mounted => mounted.and_then(|_| self.check_hidden(view)).map(|()| view.clone()),
        })
    }

    /// A view keeps the rules that it began with, and a rule file may hide more by now.
    fn check_hidden(&self, view: &Mount) -> Result<()> {
        let wanted = super::rules::load(&self.project, &view.options)?;
        let enforced = self.core.lock().policy_of(view.view);
        if enforced.is_some_and(|policy| policy.hides_all_of(&wanted)) {
            return Ok(());
        }
        Err(Error::new("a rule file now hides files that another run of this project can read")
            .hint(
                "runs share one view: apply the rules with `holdfs reload`, or wait for it to end",
            ))
    }

    fn start_jail(
        &self,
        view: &Mount,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Result<(u64, Begun)> {
        let granted = request.grants();
        let command =
            process::command(request.command.iter().map(|it| it.as_bytes()), COMMAND_LIMIT);
        let run = view.run;
        let mut core = self.core.lock();
        // The time keeps it apart from those of a journal that was set aside.
        let name =
            |number| format!("{number}-{}.cast", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let recording = request.records.then(|| name(core.next_seq()));
        let start = Event {
            recording: recording.clone(),
            op: Op::Start,
            run: Some(run),
            process: Some(by.clone()),
            command: Some(command.clone()),
            env: Some(request.env_names()),
            grants: Some(granted.iter().map(|grant| grant.target.to_string()).collect()),
            origins: Some(request.origins.clone().into_map()),
            ..Event::default()
        };
        let number = core.record(start).doing("write the journal")?;
        drop(core);
        let recorder = Recorder { core: self.core.clone(), run, jail: Some(number) };
        let grants = Grants::new(recorder.clone(), view.view, granted);
        let mut jail = Jail::new(grants, by.pid, command, request.passed());
        let (reads, placeholders) = self.equip(&mut jail, view, request).inspect_err(|error| {
            drop(record_end(&recorder, None, Some(error.message.clone()), true));
        })?;
        self.with_access(|access| access.jails.insert(number, jail));
        run_state::remember_refused(&self.project, &[], &[]);
        Ok((number, Begun { view: view.at.mountpoint.clone(), reads, recording, placeholders }))
    }

    /// Prepares what a new jail is granted. Returns where each `--read` grant is served, and what
    /// stands for the keys.
    fn equip(
        &self,
        jail: &mut Jail,
        view: &Mount,
        request: &RunRequest,
    ) -> Result<(Vec<PathBuf>, Option<Placeholders>)> {
        let placeholders = keys::begin(jail, &request.services, &request.environment)?;
        published::check_no_loop(&Vec::from_iter(jail.grants.targets()))?;
        jail.proxy.set_upstream(Upstream::of(&request.environment));
        let surroundings = jail.surroundings(&self.project);
        let means =
            surroundings.prepare(jail.grants.list(), &request.environment, jail.grants.means())?;
        jail.grants.equip(means);
        let mut reads = Vec::new();
        for (index, source) in request.reads.iter().enumerate() {
            let export = self.export(view, surroundings.recorder.clone(), index, source)?;
            reads.push(export.path().to_owned());
            jail.add_export(Arc::new(export));
        }
        Ok((reads, placeholders))
    }

    /// Sleeps until the jail connects or `holdfs run` speaks. Returns the exit
    /// status, or `None` if the connection closed without one.
    fn attend_jail(
        self: &Arc<Self>,
        control: &UnixStream,
        number: u64,
        view: &Mount,
    ) -> Result<Option<u8>> {
        let parts = |jail: &Jail| (jail.proxy.clone(), jail.grants.recorder.clone());
        let parts = self.access.lock().jails.get(&number).map(parts);
        let Some((proxy, recorder)) = parts else { return Ok(None) };
        let desk = Desk::new(self.clone(), number, view.view);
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
                    let enforced = socket::receive(control, REQUEST_LIMIT);
                    let Some(enforced) = enforced.doing("hear from `holdfs run`")? else {
                        return Ok(None);
                    };
                    let attached = <[_; 2]>::try_from(fds)
                        .map_err(|_| Error::new("the jail's sockets did not reach the daemon"))
                        .and_then(|[web, ask]| {
                            let unblock = |fd| rustix::io::ioctl_fionbio(fd, true);
                            unblock(&web).and(unblock(&ask)).doing("listen in the jail")?;
                            // A listener has the credentials of the process that made it.
                            let init = socket_peercred(&ask).doing("find the jail")?.pid;
                            let init = init.as_raw_pid() as u32;
                            view.callers.census.add_jail(number, init);
                            let entrance = Entrance::of(init).doing("find the jail's mounts")?;
                            let tables = SocketTables::of(init).doing("find the jail's servers")?;
                            let ask = UnixListener::from(ask);
                            let sockets =
                                Sockets::accept(&ask).doing("reach the jail's network")?;
                            self.change_jail(number, |jail| {
                                jail.entrance = Some(entrance.into());
                                jail.socket_tables = Some(tables);
                                jail.sockets.get_or_init(|| sockets);
                            });
                            self.start_network(number)?;
                            listeners = Some((web.into(), ask));
                            boundary::of_jail(&recorder, &view.options, enforced)
                        });
                    let _ = socket::send(control, &attached);
                }
            }
        }
    }

    /// Serves the clients in a new jail that do not use the proxy variables.
    fn start_network(&self, number: u64) -> Result<()> {
        let parts = |jail: &Jail| (jail.proxy.clone(), jail.sockets.clone());
        let parts = self.access.lock().jails.get(&number).map(parts);
        if let Some((proxy, sockets)) = parts {
            let network = Network::start(proxy, sockets)?;
            self.change_jail(number, |jail| jail.network = Some(network));
        }
        Ok(())
    }

    /// Records what can be known only once the jail has gone. Other runs do not wait for it.
    fn close_evidence(&self, number: u64, recording: Option<String>) -> Result<()> {
        let recorder = self.access.lock().jails.get(&number).map(|it| it.grants.recorder.clone());
        let Some(recorder) = recorder else { return Ok(()) };
        let path = recording.as_ref().map(|name| self.project.recordings_dir().join(name));
        // There is none if the jail could not be made.
        if let Some(Ok(Recorded { hash, size, truncated })) = path.map(|it| Recorded::close(&it)) {
            let (blake3, size, truncated) =
                (Some(hash.to_string()), Some(size), truncated.then_some(true));
            let event =
                Event { op: Op::Recording, recording, blake3, size, truncated, ..Event::default() };
            recorder.record(event).doing("write the journal")?;
        }
        sensitive::search(&self.project, &recorder)
    }

    /// `None` if the daemon is stopping, and has ended the run itself.
    fn end(
        &self,
        number: u64,
        view: &Mount,
        status: Option<u8>,
        closed: Result<()>,
    ) -> Option<Result<RunSummary>> {
        let mut shared = self.run_view.lock();
        let refused_secrets = self.refused_secrets(Some(view.view));
        let stood_in = self.stood_in(Some(view.view));
        let refused_to_git = Vec::from_iter(self.core.lock().refused_to_git(view.view));
        let mut jail = self.with_access(|access| access.jails.remove(&number))?;
        jail.close();
        view.callers.census.remove_jail(number);
        let refused_hosts = jail.proxy.refused();
        run_state::remember_refused(&self.project, &refused_hosts, &stood_in);
        let queue = self.core.lock().queue();
        let mut hints = self.core.lock().hints().to_vec();
        hints.retain(|it| it.run == view.run);
        let mut landed = self.core.lock().landed_since(view.view, number);
        let state_full = self.core.lock().refused_at_limit();
        let killed = status.is_none().then(|| "`holdfs run` failed or was killed".into());
        let recorded =
            record_end(&jail.grants.recorder, status, killed, closed.is_ok()).and(closed);
        let released = self.release_view(&mut shared);
        let landed_count = landed.len();
        landed.truncate(LANDED_NAMED);
        Some(recorded.and(released).and(queue).map(|queue| RunSummary {
            landed_count,
            landed,
            held: queue.held,
            git_notes: queue.notes,
            refused_hosts,
            proxy_failures: jail.proxy.upstream_failures(),
            key_problems: jail.keys.problems(&jail.proxy.refused()),
            hints,
            state_full,
            refused_secrets,
            stood_in,
            refused_to_git,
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
            let searched = sensitive::search(&self.project, &jail.grants.recorder).is_ok();
            let why = Some("the daemon was stopped".into());
            if let Err(error) = record_end(&jail.grants.recorder, None, why, searched) {
                log::warn!("{error}");
            }
        }
    }
}

/// `detail`: why there is no exit status. `searched`: the `sensitive` records are complete.
fn record_end(
    recorder: &Recorder,
    status: Option<u8>,
    detail: Option<String>,
    searched: bool,
) -> Result<()> {
    let truncated = (!searched).then_some(true);
    let end = Event { op: Op::End, status, detail, truncated, ..Event::default() };
    recorder.record(end).map(drop).doing("write the journal")
}
