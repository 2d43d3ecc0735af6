//! The daemon's side of a run, from its first record to its last. Runs at the same time share one
//! agent view, which the first mounts and the last unmounts.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use super::desk::Desk;
use super::{attendant, reads, sensitive};
use crate::daemon::access::{Access, Jail};
use crate::daemon::notifications::{Notifications, Subscriber};
use crate::daemon::protocol::{
    Begun, Grant, MountRequest, Mounted, RunRequest, RunSummary, Target,
};
use crate::daemon::recorder::{Recorder, RunId};
use crate::daemon::views::{Mount, Views};
use crate::daemon::{rules, run_state, socket};
use crate::error::{Doing, Error, Result};
use crate::fs::questions::Questions;
use crate::fs::{FileSystem, SecretsAskedFor, ViewHandle, jobs, keep_work};
use crate::jail::upstream::Upstream;
use crate::jail::{Bounds, Placeholders, Recorded};
use crate::journal::{Event, Op, Process, process};
use crate::mask;
use crate::project::Project;
use crate::user_environment::UserEnvironment;
use crate::version::Side;
use crate::work::{Follower, Summary};

/// How much of a command is recorded. A whole prompt may be an argument.
const COMMAND_LIMIT: usize = 64 << 10;

pub struct Runs {
    project: Project,
    core: FileSystem,
    questions: Arc<Questions>,
    access: Arc<Access>,
    views: Arc<Views>,
    notifications: Arc<Notifications>,
    /// The view that runs share. It is locked while a run begins or ends.
    shared_view: Mutex<Option<Mount>>,
}

/// Whether the search for passed values ended well, so that the `sensitive` records are complete.
#[derive(PartialEq)]
enum Evidence {
    Complete,
    Incomplete,
}

impl Evidence {
    fn after(search: &Result<()>) -> Self {
        if search.is_ok() { Self::Complete } else { Self::Incomplete }
    }
}

impl Runs {
    pub fn new(
        project: Project,
        core: FileSystem,
        access: Arc<Access>,
        views: Arc<Views>,
        notifications: Arc<Notifications>,
    ) -> Self {
        let questions = Arc::new(Questions::new(&core));
        Self {
            project,
            core,
            questions,
            access,
            views,
            notifications,
            shared_view: Mutex::default(),
        }
    }

    /// No run begins or ends while `act` runs.
    pub fn with_shared_view<T>(&self, act: impl FnOnce(Option<&Mount>) -> T) -> T {
        act(self.shared_view.lock().as_ref())
    }

    /// As [`Access::grant`], and gives the jails the outside paths among the grants. Those
    /// may have symlinks in them.
    pub fn grant(
        &self,
        run: Option<u64>,
        grants: &[Grant],
        user: &UserEnvironment,
        by: &Arc<Process>,
    ) -> Result<Vec<(u64, Grant)>> {
        let (mut grants, mut places) = (grants.to_vec(), Vec::new());
        for grant in &mut grants {
            if let Target::Read(path) = &mut grant.target {
                let place = Bounds::of(&self.project)?.readable(path)?;
                path.clone_from(&place.path);
                places.push(place);
            }
        }
        // No run begins or ends meanwhile.
        let view = self.shared_view.lock();
        let made = self.access.grant(run, &grants, user, by)?;
        let Some(view) = &*view else { return Ok(made) };
        let mut failure = None;
        for place in &places {
            let target = Target::Read(place.path.clone());
            for (number, _) in made.iter().filter(|(_, grant)| grant.target == target) {
                if let Err(error) =
                    reads::hand_over(&self.project, &self.access, view, *number, place)
                {
                    self.access.revoke(
                        Some(*number),
                        std::slice::from_ref(&target),
                        (**by).clone(),
                    )?;
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(made), Err)
    }

    /// Serves a run's control connection until it closes. `answering` is read-locked while
    /// `holdfs run` waits for the first reply and for the last.
    pub fn serve(
        &self,
        control: &UnixStream,
        run: &RunRequest,
        by: &Arc<Process>,
        answering: &RwLock<()>,
    ) {
        mask::learn(&run.variables);
        mask::learn(&Upstream::of(&run.environment).secrets());
        let beginning = answering.read();
        let (number, view, begun) = match self.begin(run, by) {
            Some(Ok(begun)) => begun,
            Some(Err(error)) => return drop(socket::send(control, &Err::<(), _>(error))),
            None => return,
        };
        self.notifications.subscribe(Subscriber::Run(number), run.notify.as_ref());
        let recording = begun.recording.clone();
        // If `holdfs run` has gone, the next read says so.
        let _ = socket::send(control, &Ok::<_, Error>(begun));
        drop(beginning);
        let desk = Desk::new(
            self.project.clone(),
            self.questions.clone(),
            self.access.clone(),
            number,
            ViewHandle::new(&self.core, view.view),
        );
        let status = attendant::attend(&self.core, &self.access, &desk, &view, number, control);
        self.notifications.unsubscribe(Subscriber::Run(number));
        let status = status.inspect_err(|error| log::warn!("{error}"));
        let _ending = answering.read();
        // The search for passed values covers what is kept.
        let follower = self.keep_work(number, &view).inspect_err(|error| log::warn!("{error}"));
        let closed = self.close_evidence(number, recording);
        if let Some(summary) = self.end(number, &view, status.ok().flatten(), closed, follower.ok())
        {
            let _ = socket::send(control, &summary);
        }
    }

    /// `None` if the daemon is stopping.
    fn begin(
        &self,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Option<Result<(u64, Mount, Begun)>> {
        if let Err(error) = self.views.check_in_place() {
            return Some(Err(error));
        }
        let mut shared = self.shared_view.lock();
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
        &self,
        shared: Option<&Mount>,
        request: &RunRequest,
        by: &Arc<Process>,
    ) -> Option<Result<Mount>> {
        let options = &request.options;
        self.core.look_outside(request.outside.clone());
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
                self.views.mount(&request, by)
            };
            return run_state::prepare(&self.project)
                .map(mount)
                .unwrap_or_else(|error| Some(Err(error)));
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
        let wanted = rules::load(&self.project, &view.options)?;
        let enforced = ViewHandle::new(&self.core, view.view).policy();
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
            process::command(request.command.iter().map(|word| word.as_bytes()), COMMAND_LIMIT);
        let run = view.run;
        let mut journal = self.core.journal().lock();
        // The time keeps it apart from those of a journal that was set aside.
        let name =
            |number| format!("{number}-{}.cast", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let recording = request.records.then(|| name(journal.next_seq()));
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
        let number = journal.append(&start).doing("write the journal")?;
        drop(journal);
        let recorder = Recorder::new(self.core.journal().clone(), RunId::of_jail(run, number));
        let mut jail =
            Jail::new(&self.project, recorder.clone(), view.view, request, by.pid, command);
        let (reads, placeholders) = self.equip(&mut jail, view, request).inspect_err(|error| {
            drop(record_end(&recorder, None, Some(error.message.clone()), Evidence::Complete));
        })?;
        self.access.add_jail(jail);
        run_state::remember_refused(&self.project, &[], &[]);
        let (view, has_sign_in) = (view.at.mountpoint.clone(), request.sign_in.is_some());
        Ok((number, Begun { view, reads, recording, placeholders, has_sign_in }))
    }

    /// Prepares what a new jail is granted. Returns where each `--read` grant is served, and what
    /// stands for the keys.
    fn equip(
        &self,
        jail: &mut Jail,
        view: &Mount,
        request: &RunRequest,
    ) -> Result<(Vec<PathBuf>, Option<Placeholders>)> {
        let placeholders = jail.prepare_services(request)?;
        let mut reads = Vec::new();
        for (index, source) in request.reads.iter().enumerate() {
            let export = reads::export(&self.project, view, jail.recorder(), index, source)?;
            reads.push(export.path().to_owned());
            jail.add_export(Arc::new(export));
        }
        Ok((reads, placeholders))
    }

    /// Returns the journal's reader, which has come as far as the jail's last change.
    fn keep_work(&self, number: u64, view: &Mount) -> Result<Follower> {
        // Only then does the journal have the jail's last writes.
        jobs::settle(&mut self.core.job())?;
        let mut follower = Follower::new(&self.project.journal_dir(), view.run)?;
        // Without a jail the daemon is stopping, and has ended the run itself.
        if self.access.with_jail(number, |_| ()).is_some() {
            let (run, jail) = (Some(view.run), Some(number));
            keep_work(&self.core, &mut follower, number, |kept| Event { run, jail, ..kept })?;
        }
        Ok(follower)
    }

    /// Records what can be known only once the jail has gone. Other runs do not wait for it.
    fn close_evidence(&self, number: u64, recording: Option<String>) -> Result<()> {
        let Some(recorder) = self.access.with_jail(number, Jail::recorder) else { return Ok(()) };
        let path = recording.as_ref().map(|name| self.project.recordings_dir().join(name));
        // There is none if the jail could not be made.
        if let Some(Ok(Recorded { hash, size, truncated })) =
            path.map(|path| Recorded::close(&path))
        {
            let (blake3, size, truncated) =
                (Some(hash.to_string()), Some(size), truncated.then_some(true));
            let event =
                Event { op: Op::Recording, recording, blake3, size, truncated, ..Event::default() };
            recorder.record(event).doing("write the journal")?;
        }
        sensitive::search(&self.project, &self.core, &recorder)
    }

    /// `None` if the daemon is stopping, and has ended the run itself.
    fn end(
        &self,
        number: u64,
        view: &Mount,
        status: Option<u8>,
        closed: Result<()>,
        follower: Option<Follower>,
    ) -> Option<Result<RunSummary>> {
        let mut shared = self.shared_view.lock();
        let refused_secrets = self.access.refused_secrets(Some(view.view));
        let stood_in = self.access.stood_in(Some(view.view));
        let refused_to_git =
            Vec::from_iter(self.core.ungranted(Some(view.view), SecretsAskedFor::RefusedToGit));
        let mut jail = self.access.remove_jail(number)?;
        jail.close();
        view.callers.processes.remove_jail(number);
        let refused_hosts = jail.proxy().refused();
        run_state::remember_refused(&self.project, &refused_hosts, &stood_in);
        let mut job = self.core.job();
        jobs::settle_queue(&mut job);
        let (queue, state_full) = (jobs::queue(&mut job), jobs::refused_at_limit(&job));
        drop(job);
        let mut hints = self.core.hints();
        hints.retain(|hint| hint.run == view.run);
        let killed = status.is_none().then(|| "`holdfs run` failed or was killed".into());
        let recorded =
            record_end(&jail.recorder(), status, killed, Evidence::after(&closed)).and(closed);
        let released = self.release_view(&mut shared);
        drop(shared);
        let account = follower.and_then(|mut follower| follower.account(number).ok()?);
        Some(recorded.and(released).and(queue).map(|queue| RunSummary {
            work:
                account.map(|account| {
                    Summary::of(&account.finish(Some(self.core.tree()), &queue.held))
                }),
            held: queue.held,
            git_notes: queue.notes,
            refused_hosts,
            proxy_failures: jail.proxy().upstream_failures(),
            key_problems: jail.key_problems(),
            hints,
            state_full,
            refused_secrets,
            stood_in,
            refused_to_git,
        }))
    }

    /// Unmounts the shared view if no jail is left.
    fn release_view(&self, shared: &mut Option<Mount>) -> Result<()> {
        let Some(view) = shared.take_if(|_| !self.access.has_jails()) else {
            return jobs::flush_journal(&mut self.core.job());
        };
        view.detach(&self.project)?;
        run_state::clear(&self.project)
    }

    /// Ends every run, for a daemon that must stop now.
    pub fn abandon(&self) {
        for mut jail in self.access.take_jails() {
            jail.close();
            let searched = sensitive::search(&self.project, &self.core, &jail.recorder());
            let why = Some("the daemon was stopped".into());
            if let Err(error) = record_end(&jail.recorder(), None, why, Evidence::after(&searched))
            {
                log::warn!("{error}");
            }
        }
    }
}

/// Writes a jail's last record. `detail` says why there is no exit status.
fn record_end(
    recorder: &Recorder,
    status: Option<u8>,
    detail: Option<String>,
    evidence: Evidence,
) -> Result<()> {
    let truncated = (evidence == Evidence::Incomplete).then_some(true);
    let end = Event { op: Op::End, status, detail, truncated, ..Event::default() };
    recorder.record(end).map(drop).doing("write the journal")
}
