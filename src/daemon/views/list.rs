//! The list of mounted views. When it becomes empty it closes for good, and the daemon stops.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::mount::{self, Mount};
use crate::bytes::show;
use crate::daemon::access::Access;
use crate::daemon::background::Bells;
use crate::daemon::notifications::{Notifications, Subscriber};
use crate::daemon::protocol::{MountRequest, Mounted};
use crate::error::{Doing, Error, Result};
use crate::fs::{FileSystem, jobs};
use crate::fuse;
use crate::journal::Process;
use crate::path::RelPath;
use crate::project::{Draft, Project};
use crate::tree::FileId;

pub struct Views {
    project: Project,
    core: FileSystem,
    bells: Bells,
    access: Arc<Access>,
    notifications: Arc<Notifications>,
    /// `None` once the daemon has begun to stop.
    mounts: Mutex<Option<Vec<Mount>>>,
    on_empty: Box<dyn Fn() + Send + Sync>,
}

impl Views {
    /// `on_empty` is called when the list closes because no view is left.
    pub fn new(
        project: Project,
        core: FileSystem,
        bells: Bells,
        access: Arc<Access>,
        notifications: Arc<Notifications>,
        on_empty: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let (mounts, on_empty) = (Mutex::new(Some(Vec::new())), Box::new(on_empty));
        Self { project, core, bells, access, notifications, mounts, on_empty }
    }

    /// `None` if the daemon is stopping.
    pub fn list(&self) -> Option<Vec<Mount>> {
        self.mounts.lock().clone()
    }

    /// The views follow a project that is moved, but rules, watches and jails go by its path.
    pub fn check_in_place(&self) -> Result<()> {
        let root = &self.project.root;
        if self.project.draft.is_some() {
            Draft::of(&self.project)?.check_open()?;
        }
        let served = self.core.tree().host().stat(&RelPath::root()).doing("find the project")?;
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

    /// `None` if the daemon is stopping.
    pub fn mount(
        self: &Arc<Self>,
        request: &MountRequest,
        by: &Arc<Process>,
    ) -> Option<Result<Mount>> {
        let mut guard = self.mounts.lock();
        let (mounts, at) = (guard.as_mut()?, &request.at);
        let differs = |mount: &&Mount| mount.at.view == at.view && mount.options != request.options;
        if let Some(other) = mounts.iter().find(differs) {
            let error = Error::new(format_args!(
                "the {} view is mounted already, with other policy options",
                at.view.name()
            ));
            let first = if other.for_runs { "end the run" } else { "`holdfs unmount`" };
            return Some(Err(error.hint(format_args!("give the same options, or {first} first"))));
        }
        // The view of an earlier run may be listed still, though it has left its mount point.
        if let Some(mount) = mounts.iter().find(|mount| mount.at == *at && !mount.for_runs) {
            if request.allow_other && !mount.allow_other {
                let error = Error::new("the view is mounted there already, without --allow-other");
                return Some(
                    Err(error.hint("`holdfs unmount` first, or name another mount point")),
                );
            }
            self.notifications.subscribe(Subscriber::Mount(mount.view), request.notify.as_ref());
            return Some(Ok(mount.clone()));
        }
        let views = self.clone();
        let on_end = move |view| {
            let mut guard = views.mounts.lock();
            guard.iter_mut().for_each(|mounts| mounts.retain(|mount| mount.view != view));
            views.access.remove_view(view);
            views.notifications.unsubscribe(Subscriber::Mount(view));
            views.close_if_empty(&mut guard);
        };
        let started = Mount::start(&self.project, &self.core, &self.bells, request, by, on_end);
        let mounted = started.inspect(|mount| {
            self.admit(mount);
            self.notifications.subscribe(Subscriber::Mount(mount.view), request.notify.as_ref());
            mounts.push(mount.clone());
        });
        self.close_if_empty(&mut guard);
        Some(mounted)
    }

    /// Lets a new mount be granted secrets, if it is one that hides them.
    fn admit(&self, mount: &Mount) {
        if !mount.at.view.is_confined() {
            return;
        }
        self.access.add_view(mount.view, mount.run, mount.invalidator.clone());
        // The view of the runs has the grants of their jails instead.
        if !mount.for_runs {
            self.access.add_mount(mount.run, mount.at.clone());
        }
    }

    /// Unmounts the dead views, or the one named. Returns them, and the views that are served. No
    /// run may be starting.
    pub fn clear_dead(&self, which: Option<&Mounted>) -> Result<(Vec<Mounted>, Vec<Mount>)> {
        // While no view is being mounted, what is not on the list is dead.
        let guard = self.mounts.lock();
        let live = guard.clone().unwrap_or_default();
        Ok((mount::clear_dead(&self.project, which, &live)?, live))
    }

    /// Has the daemon stop, unless a view is mounted.
    pub fn close_if_unused(&self) {
        self.close_if_empty(&mut self.mounts.lock());
    }

    fn close_if_empty(&self, mounts: &mut Option<Vec<Mount>>) {
        if mounts.take_if(|mounts| mounts.is_empty()).is_some() {
            (self.on_empty)();
        }
    }

    /// Ends the views now, though processes may still be in them. `end_runs` is called first, once
    /// no view can be added. The core stays locked, so nothing happens after the last record.
    pub fn abandon(&self, end_runs: impl FnOnce()) -> Result<()> {
        let mounts = self.mounts.lock().take().unwrap_or_default();
        end_runs();
        for mount in &mounts {
            if let Err(error) = fuse::unmount(&self.project.root, &mount.at.mountpoint, true) {
                log::warn!("{error}");
            }
            std::mem::forget(mount.invalidator.pause());
        }
        jobs::unmount_all_and_stop(self.core.job(), mounts.iter().map(|mount| mount.view))
    }
}
