//! One view, from mounting to its last record.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};

use crate::bytes::show;
use crate::daemon::background::Bells;
use crate::daemon::protocol::{MountRequest, Mounted};
use crate::daemon::{boundary, mountpoint, rules, run_state};
use crate::error::{Error, Result};
use crate::fs::{FileSystem, ViewHandle, ViewId, jobs};
use crate::fuse::{self, Callers, Invalidator, MountConfig, Session};
use crate::journal::{Event, Process};
use crate::policy::Options;
use crate::project::Project;

/// How long an unmounted view may take to answer its last requests and flush.
const DRAIN: Duration = Duration::from_secs(60);
/// How long the end of a run waits for that. The next run waits meanwhile.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Mount {
    pub at: Mounted,
    pub view: ViewId,
    /// The `seq` of its `mount` record.
    pub run: u64,
    pub options: Options,
    pub allow_other: bool,
    pub invalidator: Arc<Invalidator>,
    pub callers: Arc<Callers>,
    /// It comes and goes with the runs that share it.
    pub for_runs: bool,
    /// Says how the run ended, then closes.
    ended: Receiver<Result<()>>,
}

impl Mount {
    /// `on_end` runs once the view has gone and its run is on record.
    pub(super) fn start(
        project: &Project,
        core: &FileSystem,
        bells: &Bells,
        request: &MountRequest,
        by: &Arc<Process>,
        on_end: impl FnOnce(ViewId) + Send + 'static,
    ) -> Result<Self> {
        let MountRequest { at, options, outside, allow_other, .. } = request;
        core.look_outside(outside.clone());
        let first = Event {
            process: Some(by.clone()),
            detail: Some(show(&at.mountpoint).into()),
            ..Event::default()
        };
        // No reload may come between reading the rules and adding the view.
        let mut job = core.job();
        let view = jobs::mount(&mut job, at.view, rules::load(project, options)?, first)?;
        drop(job);
        let handle = ViewHandle::new(core, view);
        let run = handle.run();
        let for_runs = at.mountpoint.starts_with(mountpoint::of_runs(project));
        if for_runs {
            let crate::jail::Account { uid, gid, .. } = crate::jail::Account::of_user();
            handle.set_user_inside(crate::tree::Owner { uid, gid });
        }
        let config = MountConfig {
            project_root: &project.root,
            mountpoint: &at.mountpoint,
            source: project.mount_source(at.view),
            allow_other: *allow_other,
        };
        // Each jail records its own boundary.
        let described = |session| {
            if !for_runs {
                boundary::of_mount(core, run, options, at)?;
            }
            Ok(session)
        };
        let session = Session::mount(&handle, config)
            .and_then(described)
            .inspect_err(|_| drop(jobs::unmount(&mut core.job(), view)))?;
        let ((bell, rung), (end, ended)) = (bounded(1), bounded(1));
        let _ = bell.try_send(());
        bells.lock().insert(view, bell);
        let (invalidator, notices) = (session.invalidator.clone(), session.invalidator.clone());
        thread::spawn(move || notices.attend(&rung));
        let (core, bells, callers) = (core.clone(), bells.clone(), session.callers.clone());
        // Each jail keeps its own work, and what a person saves in an editor is no agent's.
        let journal = (!for_runs && at.view.is_confined()).then(|| project.journal_dir());
        thread::spawn(move || {
            session.serve();
            bells.lock().remove(&view);
            if let Some(Err(error)) = journal.map(|journal| keep_views_work(&core, &journal, run)) {
                log::warn!("{error}");
            }
            let flushed = jobs::unmount(&mut core.job(), view);
            on_end(view);
            let _ = end.send(flushed);
        });
        let (at, options, allow_other) = (at.clone(), options.clone(), *allow_other);
        Ok(Self { at, view, run, options, allow_other, invalidator, callers, for_runs, ended })
    }

    /// For the view of a run, whose jail may still be dying. If something else keeps the view, it
    /// stays gated and ends by itself later.
    pub fn detach(&self, project: &Project) -> Result<()> {
        if crate::mounts::is_mountpoint(&self.at.mountpoint)? {
            fuse::unmount(&project.root, &self.at.mountpoint, true)?;
        }
        self.ended.recv_timeout(LINGER).unwrap_or(Ok(()))
    }

    pub fn unmount(&self, project: &Project) -> Result<()> {
        let paused = self.invalidator.pause();
        fuse::unmount(&project.root, &self.at.mountpoint, false)?;
        drop(paused);
        match self.ended.recv_timeout(DRAIN) {
            Ok(flushed) => flushed,
            Err(error) if error.is_disconnected() => Ok(()),
            Err(_) => Err(Error::new(format_args!(
                "{} is unmounted here, but still in use elsewhere",
                show(&self.at.mountpoint)
            ))
            .hint("stop the container that has it; the daemon stays up, and gates it, until then")),
        }
    }
}

/// Unmounts the project's views, or the one named, that no daemon serves. `live` are served.
pub fn clear_dead(
    project: &Project,
    which: Option<&Mounted>,
    live: &[Mount],
) -> Result<Vec<Mounted>> {
    let mut gone = Vec::new();
    for listed in project.views()? {
        let at = Mounted { mountpoint: listed.mountpoint, view: listed.side };
        if which.is_none_or(|which| *which == at) && live.iter().all(|mount| mount.at != at) {
            fuse::unmount(&project.root, &at.mountpoint, true)?;
            gone.push(at);
        }
    }
    if which.is_none() && !live.iter().any(|mount| mount.for_runs) {
        run_state::clear(project)?;
    }
    Ok(gone)
}

fn keep_views_work(core: &FileSystem, journal: &std::path::Path, run: u64) -> Result<()> {
    jobs::settle(&mut core.job())?;
    let mut follower = crate::work::Follower::new(journal, run)?;
    crate::fs::keep_work(core, &mut follower, run, |kept| Event { run: Some(run), ..kept })
}
