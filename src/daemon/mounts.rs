//! The daemon's views, from mounting to their last record.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;

use super::host::Bells;
use super::{MountRequest, Mounted, rules};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::fs::{Core, ViewId};
use crate::fuse::{self, Invalidator, MountConfig, Session};
use crate::journal::{Event, Process};
use crate::policy::Options;
use crate::project::Project;

/// How long an unmounted view may take to answer its last requests and flush.
const DRAIN: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Mount {
    pub at: Mounted,
    pub view: ViewId,
    pub options: Options,
    pub invalidator: Arc<Invalidator>,
    /// Says how the run ended, then closes.
    ended: Receiver<Result<()>>,
}

impl Mount {
    /// `on_end` runs once the view has gone and its run is on record.
    pub fn start(
        project: &Project,
        core: &Arc<Mutex<Core>>,
        bells: &Bells,
        request: &MountRequest,
        by: &Arc<Process>,
        on_end: impl FnOnce(ViewId) + Send + 'static,
    ) -> Result<Self> {
        let MountRequest { at, options, allow_other } = request;
        let policy = rules::load(project, options)?;
        let first = Event {
            process: Some(by.clone()),
            detail: Some(show(&at.mountpoint).into()),
            ..Event::default()
        };
        let view = core.lock().add_view(at.view, policy, first)?;
        let config = MountConfig {
            project_root: &project.root,
            mountpoint: &at.mountpoint,
            source: project.mount_source(at.view),
            read_only: options.read_only,
            allow_other: *allow_other,
        };
        let session = Session::mount(core, view, config)
            .inspect_err(|_| drop(core.lock().remove_view(view)))?;
        let ((bell, rung), (end, ended)) = (bounded(1), bounded(1));
        let _ = bell.try_send(());
        bells.lock().insert(view, bell);
        let (invalidator, notices) = (session.invalidator.clone(), session.invalidator.clone());
        thread::spawn(move || rung.iter().for_each(|()| notices.flush()));
        let (core, bells) = (core.clone(), bells.clone());
        thread::spawn(move || {
            session.serve();
            bells.lock().remove(&view);
            let flushed = core.lock().remove_view(view);
            on_end(view);
            let _ = end.send(flushed);
        });
        Ok(Self { at: at.clone(), view, options: options.clone(), invalidator, ended })
    }

    pub fn unmount(&self, project: &Project) -> Result<()> {
        fuse::unmount(&project.root, &self.at.mountpoint, false)?;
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
    let listed =
        project.views()?.into_iter().map(|it| Mounted { mountpoint: it.mountpoint, view: it.side });
    let dead = listed.filter(|it| {
        which.is_none_or(|which| which == it) && live.iter().all(|live| live.at != *it)
    });
    dead.map(|it| fuse::unmount(&project.root, &it.mountpoint, true).map(|()| it)).collect()
}
